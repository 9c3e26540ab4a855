//! Reads from a stored status why a source is not Ready, leaving out what a worker's gauges or `fedsync_rollouts` show.
//!
//! Each cause is to raise one alert. docs/reference/alerts.md has the table.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{
    api::{ClusterStatus, Condition, Reason, SourceStatus, State},
    plan::{DELETES_HELD, is_fault},
    recovery::is_of_host,
    telemetry::Unready,
};

#[derive(Debug, Default)]
pub struct Causes {
    /// Faults that the host has found.
    pub problems: BTreeSet<Reason>,
    /// What is wrong only if it lasts, and since when.
    pub waits: Vec<(Unready, Timestamp)>,
}

/// Where the cause of an entry that is not Ready is counted.
#[derive(PartialEq)]
enum Counted {
    Problem(Reason),
    Wait,
    /// In `fedsync_blocked_copies`.
    Blocked,
    Held,
}

impl Causes {
    pub fn of(status: &SourceStatus, is_instance: bool) -> Self {
        let mut causes = Self::default();
        let is_held = condition(&status.conditions, DELETES_HELD, "True").is_some();
        let Some(ready) = condition(&status.conditions, "Ready", "False") else {
            causes.problems.extend(is_held.then_some(Reason::DeletesHeld));
            return causes;
        };
        let since = |name, value| condition(&status.conditions, name, value).unwrap_or(ready).last_transition_time;
        let whole = fault_of_whole(status, ready);
        causes.problems.extend(whole);

        let unready = || status.clusters.iter().filter(|entry| !entry.ready);
        let has_failed_stage = status.rollout.as_ref().is_some_and(|rollout| rollout.failure.is_some());
        let has_other_cause = unready().any(|entry| entry.reason != Some(Reason::RolloutPending));
        let is_explained = |entry: &ClusterStatus| match entry.reason {
            Some(Reason::RolloutPending) => has_failed_stage || has_other_cause,
            Some(Reason::NotReady | Reason::ApprovalPending) => has_failed_stage,
            _ => false,
        };
        let mut is_blocked = false;
        for entry in unready() {
            match counted(entry, whole.map(|_| &*ready.message), is_instance) {
                Counted::Problem(reason) => drop(causes.problems.insert(reason)),
                Counted::Blocked => is_blocked = true,
                Counted::Wait if !is_explained(entry) => {
                    let series = Unready { member: entry.name.to_string(), state: entry.state, reason: label(entry) };
                    causes.waits.push((series, entry.since.unwrap_or_else(|| since("Synced", "False"))));
                }
                Counted::Wait | Counted::Held => {}
            }
        }
        // A hold for a refused replacement or a mistyped placement ends with that fault.
        if is_held && !is_blocked && causes.problems.is_empty() {
            causes.problems.insert(Reason::DeletesHeld);
        }
        let of_source = |state, reason| Unready { member: String::new(), state, reason };
        if status.rollback.as_ref().is_some_and(|rollback| rollback.failure.is_none()) {
            causes.waits.push((of_source(State::Failed, Reason::RolledBack.as_str()), since("Stalled", "True")));
        } else if status.clusters.is_empty() && whole.is_none() && status.rollback.is_none() && !has_failed_stage {
            let (state, reason) =
                if ready.reason == "Removing" { (State::Removing, "Removing") } else { (State::Pending, "Pending") };
            causes.waits.push((of_source(state, reason), ready.last_transition_time));
        }
        causes
    }
}

pub fn condition<'a>(conditions: &'a [Condition], name: &str, status: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == name && condition.status == status)
}

/// The reason of `Ready`, unless that only quotes a member's entry.
fn fault_of_whole(status: &SourceStatus, ready: &Condition) -> Option<Reason> {
    let reason = ready.known_reason().filter(|reason| is_fault(*reason))?;
    let is_quoted = |entry: &ClusterStatus| {
        entry.reason == Some(reason) && ready.message.strip_prefix(&*entry.name).is_some_and(|it| it.starts_with(": "))
    };
    let is_of_rollout = matches!(reason, Reason::RolloutFailed | Reason::RolledBack);
    (!is_of_rollout && !status.clusters.iter().any(is_quoted)).then_some(reason)
}

/// `whole` is the message of the fault that stands against the source as a whole.
fn counted(entry: &ClusterStatus, whole: Option<&str>, is_instance: bool) -> Counted {
    use Reason::*;
    let Some(reason) = entry.reason.filter(|reason| is_fault(*reason)) else { return Counted::Wait };
    // Only a worker names an object. A folded entry has lost its own.
    let names_object = !entry.object.is_empty() || entry.is_folded;
    match (entry.state, reason) {
        (_, DeletesHeld) => Counted::Held,
        (State::Synced | State::Waiting, QuotaExceeded) | (State::Removing, Terminating) => Counted::Wait,
        (State::Waiting, _) | (_, UnknownCluster | TemplateMissing | ContentUnavailable) => Counted::Problem(reason),
        _ if names_object => Counted::Blocked,
        (State::Removing, _) => Counted::Wait,
        _ if whole == Some(&entry.message) || is_of_host(&entry.message) => Counted::Problem(reason),
        // A worker evaluates an instance's expressions, whereas the host renders charts.
        (State::Failed, RenderFailed) if is_instance => Counted::Blocked,
        (State::Failed, _) => Counted::Problem(reason),
        _ => Counted::Wait,
    }
}

/// As a condition would give it.
fn label(entry: &ClusterStatus) -> &'static str {
    match (entry.reason, entry.state) {
        (Some(reason), _) => reason.as_str(),
        (None, State::Removing) => "Removing",
        (None, State::Synced) => Reason::NotReady.as_str(),
        (None, _) => "Pending",
    }
}
