//! Walks a revision through its stages.
//!
//! Only a member's own answer about this revision moves the rollout on or resets a soak. What has
//! been opened stays open for that revision, whatever happens to the members afterwards.

use std::time::Duration;

use jiff::Timestamp;

use super::input::{Clock, Gate, Input, Member};
use crate::{
    api::{REST, Reason, Rollout, RolloutStatus, Stage, State},
    model::{Cluster, Failure},
    source::settings,
};

/// Moves the rollout on as far as it can go, and closes the gates of the members that it has not reached.
pub(super) fn advance(
    input: &Input<'_>,
    rollout: &Rollout,
    gates: &mut [Gate],
    clock: &mut Clock,
) -> Result<RolloutStatus, Failure> {
    let rest = Stage { name: REST.to_owned(), ..Stage::default() };
    let groups = groups(input.members, rollout, &rest)?;
    let mut progress = Progress::resume(input, &groups);
    // With nobody to judge it, a revision would pass every stage and later reach all members at once.
    if input.members.iter().any(|member| !member.suspended) {
        while progress.step(input, &groups, clock) {}
    }
    for (position, group) in groups.iter().enumerate() {
        for (index, member) in &group.members {
            if let Some(wait) = progress.wait(input, &groups, position, member)
                && let Some(gate) = gates.get_mut(*index)
                && !is_misconfigured(gate)
            {
                *gate = wait;
            }
        }
    }
    Ok(RolloutStatus {
        revision: input.revision.to_owned(),
        stage: groups.get(progress.position).map(|group| group.stage.name.clone()),
        soak_start: progress.soak_start,
        awaiting_approval: progress.awaiting_approval,
        started: progress.started,
    })
}

/// A fault in `dependsOn` is worth knowing of before the member's turn comes.
fn is_misconfigured(gate: &Gate) -> bool {
    matches!(gate, Gate::Wait(cause) if cause.reason != Reason::DependencyNotReady)
}

/// A stage, with its members and their indices. Suspended members are among them, and never counted.
struct Group<'a> {
    stage: &'a Stage,
    soak: Duration,
    members: Vec<(usize, &'a Member<'a>)>,
}

fn groups<'a>(members: &'a [Member<'a>], rollout: &'a Rollout, rest: &'a Stage) -> Result<Vec<Group<'a>>, Failure> {
    let by_stage = by_stage(rollout, members.iter().enumerate(), |(_, member)| member.cluster);
    let group = |(index, (stage, members)): (usize, (&'a Stage, _))| {
        Ok(Group { stage, soak: settings::soak(index, stage.soak.as_deref())?, members })
    };
    rollout.stages.iter().chain([rest]).zip(by_stage).enumerate().map(group).collect()
}

/// The index of the first stage that a cluster matches. One that matches none goes last, after all stages.
pub fn stage_of(rollout: &Rollout, cluster: &Cluster) -> usize {
    let joins = |stage: &Stage| stage.choice.matches(&cluster.name, &cluster.labels);
    rollout.stages.iter().position(joins).unwrap_or(rollout.stages.len())
}

/// Sorts the placed members into one list for each stage, and a last one for the rest.
pub fn by_stage<T>(
    rollout: &Rollout,
    placed: impl IntoIterator<Item = T>,
    cluster: impl Fn(&T) -> &Cluster,
) -> Vec<Vec<T>> {
    let mut stages: Vec<Vec<T>> = (0..=rollout.stages.len()).map(|_| Vec::new()).collect();
    for member in placed {
        if let Some(stage) = stages.get_mut(stage_of(rollout, cluster(&member))) {
            stage.push(member);
        }
    }
    stages
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Unknown,
    Ready,
    /// Being written, or written and not healthy.
    Updating,
    /// It cannot be written.
    Stuck,
}

impl Health {
    fn of(member: &Member<'_>) -> Self {
        match (&member.dependencies, member.result) {
            (Gate::Wait(_), _) => Self::Stuck,
            (Gate::Unsure, _) | (_, None) => Self::Unknown,
            (_, Some(result)) if result.ready => Self::Ready,
            (_, Some(result)) if matches!(result.state, State::Retrying | State::Failed) => Self::Stuck,
            _ => Self::Updating,
        }
    }
}

/// Whether stages are Ready enough. Several are as good as the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Readiness {
    Good,
    Unknown,
    Bad,
}

impl Readiness {
    fn of_first(groups: &[Group<'_>], count: usize) -> Self {
        groups.iter().take(count).map(Group::readiness).max().unwrap_or(Self::Good)
    }
}

impl Group<'_> {
    fn active(&self) -> impl Iterator<Item = &Member<'_>> {
        self.members.iter().map(|(_, member)| *member).filter(|member| !member.suspended)
    }

    fn tolerance(&self) -> usize {
        usize::try_from(self.stage.max_not_ready).unwrap_or(usize::MAX)
    }

    fn readiness(&self) -> Readiness {
        let count = |wanted: &[Health]| self.active().filter(|member| wanted.contains(&Health::of(member))).count();
        let not_ready = count(&[Health::Updating, Health::Stuck]);
        if not_ready > self.tolerance() {
            Readiness::Bad
        } else if not_ready + count(&[Health::Unknown]) > self.tolerance() {
            Readiness::Unknown
        } else {
            Readiness::Good
        }
    }

    /// A stage that would get nothing new, as after a revert, needs no approval.
    fn may_start(&self, input: &Input<'_>) -> bool {
        let approved = input.approval.and_then(|text| text.trim().split_once('@'));
        !self.stage.approval
            || approved == Some((&self.stage.name, input.revision))
            || self.members.iter().all(|(_, member)| member.has_revision)
    }
}

#[derive(Default)]
struct Progress {
    /// The stage in progress; past the last once the rollout is complete.
    position: usize,
    /// That stage has not started.
    awaiting_approval: bool,
    soak_start: Option<Timestamp>,
    started: Vec<String>,
}

impl Progress {
    fn before(position: usize, groups: &[Group<'_>]) -> Self {
        let awaiting_approval = groups.get(position).is_some_and(|group| group.stage.approval);
        Self { position, awaiting_approval, ..Self::default() }
    }

    /// A new revision starts from the first stage, and so does one whose stage has been edited away.
    fn resume(input: &Input<'_>, groups: &[Group<'_>]) -> Self {
        let stored = input.rollout.filter(|stored| stored.revision == input.revision);
        let resumed = stored.and_then(|stored| {
            let Some(stage) = &stored.stage else { return Some(Self::before(groups.len(), groups)) };
            Some(Self {
                position: groups.iter().position(|group| group.stage.name == *stage)?,
                awaiting_approval: stored.awaiting_approval,
                soak_start: stored.soak_start,
                started: stored.started.clone(),
            })
        });
        resumed.unwrap_or_else(|| Self::before(0, groups))
    }

    /// Works on the stage in progress. True if it has passed.
    fn step(&mut self, input: &Input<'_>, groups: &[Group<'_>], clock: &mut Clock) -> bool {
        let Some(group) = groups.get(self.position) else { return false };
        let earlier = Readiness::of_first(groups, self.position);
        if self.awaiting_approval {
            if earlier == Readiness::Bad {
                self.fall_back(groups);
            }
            if earlier != Readiness::Good || !group.may_start(input) {
                return false;
            }
            self.awaiting_approval = false;
        }
        if earlier == Readiness::Good {
            self.give_turns(group);
        }
        let all_started = group.active().all(|member| self.has_turn(group, member));
        match if all_started { earlier.max(group.readiness()) } else { Readiness::Bad } {
            Readiness::Bad => self.soak_start = None,
            Readiness::Unknown => {}
            Readiness::Good => {
                if group.members.is_empty() || clock.has_passed(*self.soak_start.get_or_insert(clock.now), group.soak) {
                    *self = Self::before(self.position + 1, groups);
                    return true;
                }
            }
        }
        false
    }

    /// What was to be approved has gone bad, so the stage before has to pass again. It stays open.
    fn fall_back(&mut self, groups: &[Group<'_>]) {
        let mut earlier = groups.iter().enumerate().take(self.position);
        let Some((position, group)) = earlier.rfind(|(_, group)| !group.members.is_empty()) else { return };
        let limited = group.active().filter(|_| group.stage.max_concurrent.is_some());
        let started = limited.map(|member| member.cluster.name.clone()).collect();
        *self = Self { position, started, ..Self::default() };
    }

    fn has_turn(&self, group: &Group<'_>, member: &Member<'_>) -> bool {
        group.stage.max_concurrent.is_none() || member.has_revision || self.started.contains(&member.cluster.name)
    }

    /// Fills the free places of `maxConcurrent`, by name.
    fn give_turns(&mut self, group: &Group<'_>) {
        let Some(limit) = group.stage.max_concurrent else { return };
        let (started, queue): (Vec<_>, Vec<_>) = group.active().partition(|member| self.has_turn(group, member));
        let unfinished = started.iter().filter(|member| Health::of(member) != Health::Ready).count();
        // A member whose failure is tolerated must not keep the others from their turn for ever.
        let excused = started.iter().filter(|member| Health::of(member) == Health::Stuck).take(group.tolerance());
        let free = usize::try_from(limit).unwrap_or(usize::MAX).saturating_sub(unfinished - excused.count());
        self.started.extend(queue.iter().take(free).map(|member| member.cluster.name.clone()));
    }

    /// Why a member of the stage at `position` must wait. The words depend only on what is stored,
    /// so a restart does not change them.
    fn wait(&self, input: &Input<'_>, groups: &[Group<'_>], position: usize, member: &Member<'_>) -> Option<Gate> {
        let (current, own) = (groups.get(self.position)?, &groups.get(position)?.stage.name);
        let revision = input.revision;
        if member.has_revision || position < self.position {
            None
        } else if position > self.position {
            let message = format!("stage {own} gets revision {revision} after stage {}", current.stage.name);
            Some(Gate::wait(Reason::RolloutPending, message))
        } else if self.awaiting_approval {
            Some(Gate::wait(Reason::ApprovalPending, format!("stage {own} waits for approval of revision {revision}")))
        } else {
            let limit = current.stage.max_concurrent.filter(|_| !self.has_turn(current, member))?;
            let message = format!("waits for its turn in stage {own}, where maxConcurrent is {limit}");
            Some(Gate::wait(Reason::RolloutPending, message))
        }
    }
}
