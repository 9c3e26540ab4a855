//! The stages of a rollout with their members, and how well each stands.

use std::time::Duration;

use super::input::{Gate, Input, Member};
use crate::{
    api::{Rollout, Stage, State},
    model::{Cluster, Failure},
    source::settings,
};

/// Ends the approval that lets a rollout go on without a stage whose members are all suspended or gone. It is needed
/// only if the stage was approved, and had started.
pub const SKIP: &str = "@skip";

/// How the message of a member that waits for such a stage starts.
pub fn nobody_judges(stage: &str) -> String {
    format!("every member of stage {stage} ")
}

/// A stage, with its members and their indices. Suspended members are among them, and never counted.
pub(super) struct Group<'a> {
    pub stage: &'a Stage,
    pub soak: Duration,
    pub members: Vec<(usize, &'a Member<'a>)>,
}

pub(super) fn groups<'a>(
    members: &'a [Member<'a>],
    rollout: &'a Rollout,
    rest: &'a Stage,
) -> Result<Vec<Group<'a>>, Failure> {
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
pub(super) enum Health {
    Unknown,
    Ready,
    /// Being written, or written and not healthy.
    Updating,
    /// It cannot be written, or a workload has failed there.
    Stuck,
}

impl Health {
    pub fn of(member: &Member<'_>) -> Self {
        match (&member.dependencies, member.result) {
            (Gate::Wait(_), _) => Self::Stuck,
            (Gate::Unsure, _) | (_, None) => Self::Unknown,
            (_, Some(result)) if result.ready => Self::Ready,
            (_, Some(result)) if matches!(result.state, State::Retrying | State::Failed) => Self::Stuck,
            (_, Some(result)) if result.lasting_failure().is_some() => Self::Stuck,
            _ => Self::Updating,
        }
    }
}

/// Whether stages are Ready enough. Several are as good as the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Readiness {
    Good,
    Unknown,
    Bad,
}

impl Readiness {
    pub fn of_first(groups: &[Group<'_>], count: usize) -> Self {
        groups.iter().take(count).map(Group::readiness).max().unwrap_or(Self::Good)
    }
}

impl Group<'_> {
    pub fn active(&self) -> impl Iterator<Item = &Member<'_>> {
        self.members.iter().map(|(_, member)| *member).filter(|member| !member.suspended)
    }

    /// It has members, and none of them can judge a revision.
    pub fn is_suspended(&self) -> bool {
        !self.members.is_empty() && self.active().next().is_none()
    }

    pub fn has_revision(&self) -> bool {
        self.members.iter().all(|(_, member)| member.has_revision)
    }

    pub fn tolerance(&self) -> usize {
        usize::try_from(self.stage.max_not_ready).unwrap_or(usize::MAX)
    }

    pub fn readiness(&self) -> Readiness {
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
    pub fn may_start(&self, input: &Input<'_>) -> bool {
        !self.stage.approval || self.approval(input).is_some() || self.has_revision()
    }

    /// Whether the rollout may go on without it. The approval that started it has not approved that.
    pub fn may_be_skipped(&self, input: &Input<'_>) -> bool {
        let has_started = self.stage.approval
            && (self.members.is_empty() || self.members.iter().any(|(_, member)| member.has_revision));
        self.approval(input).is_some_and(|rest| rest == SKIP || !has_started)
    }

    /// What follows the revision, if the approval is for this stage and revision.
    fn approval<'a>(&self, input: &Input<'a>) -> Option<&'a str> {
        let (stage, rest) = input.approval?.trim().split_once('@')?;
        rest.strip_prefix(input.revision).filter(|rest| stage == self.stage.name && ["", SKIP].contains(rest))
    }
}
