//! Says when a stage has failed: by its members' own word, or by `rollout.timeout`.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    input::{Clock, Gate, Member},
    stages::{Group, Health, Readiness},
};
use crate::{
    api::{RolloutStatus, StageFailure},
    model::printable,
    protocol::Cause,
};

/// A stage that has started, with those of its members that have had their turn.
pub(super) struct Started<'a> {
    pub group: &'a Group<'a>,
    pub members: Vec<&'a Member<'a>>,
}

/// Sets or clears the failure of a rollout in which these stages have started.
pub(super) fn judge(status: &mut RolloutStatus, stages: &[Started<'_>], timeout: Option<Duration>, clock: &mut Clock) {
    let is_undecided = |failure: &StageFailure| {
        let mut members = stages.iter().filter(|it| it.group.stage.name == failure.stage).flat_map(|it| &it.members);
        members.any(|member| Health::of(member) == Health::Unknown)
    };
    if status.failure.as_ref().is_some_and(is_undecided) {
        return;
    }
    let overdue = timeout.filter(|timeout| is_overdue(status, *timeout, clock));
    let failure = stages.iter().find_map(failed).or_else(|| stages.iter().find_map(|stage| late(stage, overdue?)));
    if status.failure.is_some() && failure.is_none() {
        (status.counting_since, status.counted_seconds) = (None, 0);
    }
    status.failure = failure;
}

/// Stops the clock of `rollout.timeout`.
pub fn stop_counting(status: &mut RolloutStatus, now: Timestamp) {
    if let Some(since) = status.counting_since.take() {
        let seconds = u32::try_from(now.duration_since(since).as_secs()).unwrap_or_default();
        status.counted_seconds = status.counted_seconds.saturating_add(seconds);
    }
}

pub(super) fn is_overdue(status: &RolloutStatus, timeout: Duration, clock: &mut Clock) -> bool {
    let left = timeout.saturating_sub(Duration::from_secs(status.counted_seconds.into()));
    left.is_zero() || status.counting_since.is_some_and(|since| clock.has_passed(since, left))
}

fn failed(stage: &Started<'_>) -> Option<StageFailure> {
    let failed = stage.members.iter().filter_map(|member| Some((*member, Some(member.result?.lasting_failure()?))));
    let failed: Vec<_> = failed.collect();
    describe(stage, "has failed", &failed).filter(|_| failed.len() > stage.group.tolerance())
}

/// Only a member that is known not to be Ready makes a stage late, or a restart after the deadline would fail it.
fn late(stage: &Started<'_>, timeout: Duration) -> Option<StageFailure> {
    let has_queue = stage.members.len() < stage.group.active().count();
    let lagging = stage.members.iter().filter(|member| matches!(Health::of(member), Health::Updating | Health::Stuck));
    let with_cause = lagging.map(|member| match &member.dependencies {
        Gate::Wait(cause) => (*member, Some(cause)),
        _ => (*member, member.result.and_then(|result| result.cause.as_ref())),
    });
    let what = format!("is not Ready after {}", humantime::format_duration(timeout));
    describe(stage, &what, &with_cause.collect::<Vec<_>>())
        .filter(|_| has_queue || stage.group.readiness() == Readiness::Bad)
}

fn describe(stage: &Started<'_>, what: &str, members: &[(&Member<'_>, Option<&Cause>)]) -> Option<StageFailure> {
    let ((member, cause), others) = members.split_first()?;
    let words = cause.iter().flat_map(|cause| [&*cause.object, &*cause.message]).filter(|words| !words.is_empty());
    let first = words.fold(member.cluster.name.clone(), |line, words| format!("{line}: {words}"));
    let more = if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
    let stage = stage.group.stage.name.clone();
    Some(StageFailure { message: printable(&format!("stage {stage} {what}: {first}{more}")), stage })
}
