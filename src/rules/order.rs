//! The order of one source's requests in a member: writes go by tier, then removals in reverse.

use crate::render::Tier;

/// One object that a source writes or removes.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub writes: bool,
    pub tier: Tier,
    /// In the source's graph, as stamped on the copy.
    pub depth: u16,
    /// It has not been tried yet. One that has failed holds nothing up, since it may fail for good.
    pub first_attempt: bool,
    /// If it is a custom resource, what follows waits until it has vanished: its controller may be next in line.
    pub awaited: bool,
}

/// Which steps may go now.
#[derive(Debug, Default)]
pub struct Turn {
    writing: Option<Tier>,
    removing: Option<(u16, Tier)>,
}

impl Turn {
    pub fn of(steps: impl Iterator<Item = Step>) -> Self {
        let mut turn = Self::default();
        for step in steps {
            if step.writes && step.first_attempt {
                turn.writing = Some(turn.writing.map_or(step.tier, |tier| tier.min(step.tier)));
            } else if !step.writes && (step.first_attempt || (step.awaited && step.tier == Tier::Custom)) {
                turn.removing = turn.removing.max(Some((step.depth, step.tier)));
            }
        }
        turn
    }

    /// `all_known` says that every copy has been listed: one that has not might have to go first.
    pub fn allows(&self, step: Step, all_known: bool) -> bool {
        match step {
            Step { first_attempt: false, .. } => true,
            Step { writes: true, tier, .. } => Some(tier) <= self.writing,
            Step { depth, tier, .. } => all_known && self.writing.is_none() && Some((depth, tier)) >= self.removing,
        }
    }
}
