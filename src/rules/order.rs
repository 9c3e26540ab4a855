//! The order of one source's requests in a member: writes go by tier, then removals by wave and tier, in reverse.

use crate::render::Tier;

/// One object that a source writes or removes.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub writes: bool,
    pub tier: Tier,
    /// As [`super::Marks::removal_wave`] gives it.
    pub wave: i32,
    /// In the source's graph, as stamped on the copy.
    pub depth: u16,
    /// It has not been tried yet. One that has failed holds nothing up, since it may fail for good.
    pub first_attempt: bool,
    /// Earlier waves wait until it has vanished. If it is a custom resource, so does all that follows, since its
    /// controller may be next in line.
    pub awaited: bool,
    /// It may not vanish before what uses it has, so no wave waits for that.
    pub holds_data: bool,
}

/// Which steps may go now.
#[derive(Debug, Default)]
pub struct Turn {
    writing: Option<Tier>,
    removing: Option<(i32, u16, Tier)>,
}

impl Turn {
    pub fn of(steps: impl Iterator<Item = Step>) -> Self {
        let mut turn = Self::default();
        for step in steps {
            if step.writes && step.first_attempt {
                turn.writing = Some(turn.writing.map_or(step.tier, |tier| tier.min(step.tier)));
            } else if !step.writes && (step.first_attempt || (step.awaited && step.tier == Tier::Custom)) {
                turn.removing = turn.removing.max(Some((step.wave, step.depth, step.tier)));
            } else if !step.writes && step.awaited && !step.holds_data {
                turn.removing = turn.removing.max(Some((step.wave, 0, Tier::Foundation)));
            }
        }
        turn
    }

    /// `all_known` says that every copy has been listed: one that has not might have to go first.
    pub fn allows(&self, step: Step, all_known: bool) -> bool {
        match step {
            Step { first_attempt: false, .. } => true,
            Step { writes: true, tier, .. } => Some(tier) <= self.writing,
            Step { wave, depth, tier, .. } => {
                all_known && self.writing.is_none() && Some((wave, depth, tier)) >= self.removing
            }
        }
    }
}
