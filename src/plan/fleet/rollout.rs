//! Walks a revision through its stages.
//!
//! Only a member's own answer about this revision moves the rollout on or resets a soak. What has
//! been opened stays open for that revision, whatever happens to the members afterwards.

use std::time::Duration;

use super::{
    input::{Clock, Gate, Input, Member},
    stages::{Group, Health, Readiness, groups, nobody_judges},
    verdict::{self, Started},
};
use crate::{
    api::{REST, Reason, Rollout, RolloutStatus, Stage},
    model::Failure,
    rules::Safeguard,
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
    let (groups, timeout) = (groups(input.members, rollout, &rest)?, settings::timeout(rollout)?);
    let mut progress = Progress::resume(input, &groups);
    progress.judge(timeout, clock);
    // With nobody to judge it, a revision would pass every stage and later reach all members at once.
    if input.members.iter().any(|member| !member.suspended) {
        while progress.step(input, clock) {}
    }
    progress.judge(timeout, clock);
    progress.keep_time(timeout, clock);
    for (position, group) in groups.iter().enumerate() {
        for (index, member) in &group.members {
            if let Some(wait) = progress.wait(position, member)
                && let Some(gate) = gates.get_mut(*index)
                && !is_misconfigured(gate)
            {
                *gate = wait;
            }
        }
    }
    Ok(progress.status)
}

/// A fault in `dependsOn` is worth knowing of before the member's turn comes.
fn is_misconfigured(gate: &Gate) -> bool {
    matches!(gate, Gate::Wait(cause) if !matches!(cause.reason, Reason::DependencyNotReady | Reason::Frozen))
}

/// Whether the stage has failed, and has no member left.
fn is_deserted(status: &RolloutStatus, group: &Group<'_>) -> bool {
    group.members.is_empty() && status.failure.as_ref().is_some_and(|failure| failure.stage == group.stage.name)
}

struct Progress<'a> {
    groups: &'a [Group<'a>],
    /// The stage in progress; past the last once the rollout is complete.
    position: usize,
    status: RolloutStatus,
}

impl<'a> Progress<'a> {
    /// Before the stage at `position`.
    fn at(position: usize, passed: Vec<String>, revision: &str, groups: &'a [Group<'a>]) -> Self {
        let stage = groups.get(position).map(|group| group.stage);
        let status = RolloutStatus {
            revision: revision.into(),
            stage: stage.map(|stage| stage.name.clone()),
            awaiting_approval: stage.is_some_and(|stage| stage.approval),
            passed: stage.map(|_| passed),
            ..RolloutStatus::default()
        };
        Self { groups, position, status }
    }

    /// A stage without members is not recorded as passed, so it is in the way once it has some.
    fn first_open(passed: &[String], groups: &[Group<'_>]) -> usize {
        let is_open = |group: &Group<'_>| !group.members.is_empty() && !passed.contains(&group.stage.name);
        groups.iter().position(is_open).unwrap_or(groups.len())
    }

    /// Goes on from the first stage that has not passed for this revision, however the stages have been edited.
    fn resume(input: &Input<'_>, groups: &'a [Group<'a>]) -> Self {
        let stored = input.rollout.filter(|stored| stored.revision == input.revision);
        if stored.is_some_and(|stored| stored.stage.is_none()) {
            return Self::at(groups.len(), Vec::new(), input.revision, groups);
        }
        let was_at = stored.and_then(|it| groups.iter().position(|group| Some(&group.stage.name) == it.stage.as_ref()));
        let before = groups.iter().take(was_at.unwrap_or(0)).filter(|group| !group.members.is_empty());
        let passed = stored.and_then(|stored| stored.passed.clone()).filter(|_| Safeguard::PassedStages.is_on());
        let passed = passed.unwrap_or_else(|| before.map(|group| group.stage.name.clone()).collect());
        let position = match Self::first_open(&passed, groups) {
            last if last == groups.len() && input.members.iter().all(|it| it.suspended) => was_at.unwrap_or(0),
            position => position,
        };
        // To take the members out of a stage that has failed does not make it pass.
        let is_deserted = |at: &usize| stored.zip(groups.get(*at)).is_some_and(|(it, group)| is_deserted(it, group));
        let position = was_at.filter(is_deserted).map_or(position, |at| at.min(position));
        let mut progress = Self::at(position, passed, input.revision, groups);
        if let Some(stored) = stored.filter(|_| was_at == Some(position)) {
            progress.status = RolloutStatus { passed: progress.status.passed, ..stored.clone() };
        }
        progress
    }

    /// Works on the stage in progress. True if it has passed.
    fn step(&mut self, input: &Input<'_>, clock: &mut Clock) -> bool {
        let Some((group, later)) = self.groups.get(self.position..).and_then(<[_]>::split_first) else { return false };
        let earlier = Readiness::of_first(self.groups, self.position);
        let is_unjudged =
            (group.is_suspended() || is_deserted(&self.status, group)) && !later.iter().all(Group::has_revision);
        if is_unjudged {
            (self.status.awaiting_approval, self.status.soak_start) = (true, None);
        }
        if self.status.awaiting_approval {
            if earlier == Readiness::Bad {
                self.fall_back();
            }
            let is_approved = if is_unjudged { group.may_be_skipped(input) } else { group.may_start(input) };
            if earlier != Readiness::Good || !is_approved {
                return false;
            }
            self.status.awaiting_approval = false;
        }
        if earlier == Readiness::Good && self.status.failure.is_none() {
            self.give_turns(group);
        }
        let all_started = group.active().all(|member| member.is_frozen() || self.has_turn(group, member));
        match if all_started { earlier.max(group.readiness()) } else { Readiness::Bad } {
            Readiness::Bad => self.status.soak_start = None,
            Readiness::Unknown => {}
            Readiness::Good => {
                if is_unjudged || clock.has_passed(*self.status.soak_start.get_or_insert(clock.now), group.soak) {
                    let mut passed = self.status.passed.take().unwrap_or_default();
                    passed.push(group.stage.name.clone());
                    *self = Self::at(Self::first_open(&passed, self.groups), passed, input.revision, self.groups);
                    return true;
                }
            }
        }
        false
    }

    /// What was to be approved has gone bad, so the stage before has to pass again. It stays open.
    fn fall_back(&mut self) {
        let mut earlier = self.groups.iter().enumerate().take(self.position);
        let Some((position, group)) = earlier.rfind(|(_, group)| group.active().next().is_some()) else { return };
        let mut passed = self.status.passed.take().unwrap_or_default();
        passed.retain(|name| *name != group.stage.name);
        *self = Self::at(position, passed, &self.status.revision, self.groups);
        let limited = group.active().filter(|_| group.stage.max_concurrent.is_some());
        self.status.started = limited.map(|member| member.cluster.name.clone()).collect();
        self.status.awaiting_approval = false;
    }

    fn has_turn(&self, group: &Group<'_>, member: &Member<'_>) -> bool {
        group.stage.max_concurrent.is_none()
            || member.has_revision
            || self.status.started.contains(&member.cluster.name)
    }

    /// Fills the free places of `maxConcurrent`, by name.
    fn give_turns(&mut self, group: &Group<'_>) {
        let Some(limit) = group.stage.max_concurrent else { return };
        let (started, queue): (Vec<_>, Vec<_>) = group.active().partition(|member| self.has_turn(group, member));
        let unfinished = started.iter().filter(|member| Health::of(member) != Health::Ready).count();
        // A member whose failure is tolerated must not keep the others from their turn for ever.
        let excused = started.iter().filter(|member| Health::of(member) == Health::Stuck).take(group.tolerance());
        let free = usize::try_from(limit).unwrap_or(usize::MAX).saturating_sub(unfinished - excused.count());
        let next = queue.iter().filter(|member| !member.is_frozen()).take(free);
        self.status.started.extend(next.map(|member| member.cluster.name.clone()));
    }

    /// The stages that are open, while the rollout lasts.
    fn started(&self) -> &'a [Group<'a>] {
        let count = self.position + usize::from(!self.status.awaiting_approval);
        self.groups.get(..count).filter(|_| self.status.stage.is_some()).unwrap_or_default()
    }

    fn judge(&mut self, timeout: Option<Duration>, clock: &mut Clock) {
        if self.groups.get(self.position).is_some_and(|group| is_deserted(&self.status, group)) {
            return;
        }
        let started = self.started().iter().enumerate().map(|(position, group)| {
            let has_turn = |member: &&Member<'_>| position < self.position || self.has_turn(group, member);
            Started { group, members: group.active().filter(has_turn).collect() }
        });
        let started: Vec<_> = started.collect();
        verdict::judge(&mut self.status, &started, timeout, clock);
    }

    /// Runs the clock of `timeout` while the stage is free to become Ready.
    fn keep_time(&mut self, timeout: Option<Duration>, clock: &mut Clock) {
        let Some(timeout) = timeout else {
            return (self.status.counting_since, self.status.counted_seconds) = (None, 0);
        };
        let is_at_work = self.groups.get(self.position).is_some_and(|group| group.active().next().is_some());
        let is_frozen = self.started().iter().flat_map(Group::active).any(Member::is_frozen);
        if is_at_work && !is_frozen && !self.status.awaiting_approval && self.status.soak_start.is_none() {
            self.status.counting_since.get_or_insert(clock.now);
            verdict::is_overdue(&self.status, timeout, clock);
        } else {
            verdict::stop_counting(&mut self.status, clock.now);
        }
    }

    /// Why a member of the stage at `position` must wait. The words depend only on what is stored,
    /// so a restart does not change them.
    fn wait(&self, position: usize, member: &Member<'_>) -> Option<Gate> {
        let (current, own) = (self.groups.get(self.position)?, &self.groups.get(position)?.stage.name);
        let (revision, stage) = (&self.status.revision, &current.stage.name);
        if member.has_revision || position < self.position {
            None
        } else if position > self.position && current.active().next().is_none() && self.status.awaiting_approval {
            let what = if current.is_suspended() { "is suspended; resume one" } else { "has left; bring one back" };
            let message =
                format!("{}{what}, or approve that revision {revision} goes on without them", nobody_judges(stage));
            Some(Gate::wait(Reason::ApprovalPending, message))
        } else if position > self.position {
            Some(Gate::wait(
                Reason::RolloutPending,
                format!("stage {own} gets revision {revision} after stage {stage}"),
            ))
        } else if self.status.awaiting_approval {
            Some(Gate::wait(Reason::ApprovalPending, format!("stage {own} waits for approval of revision {revision}")))
        } else {
            let limit =
                current.stage.max_concurrent.filter(|_| !member.is_frozen() && !self.has_turn(current, member))?;
            let message = format!("waits for its turn in stage {own}, where maxConcurrent is {limit}");
            Some(Gate::wait(Reason::RolloutPending, message))
        }
    }
}
