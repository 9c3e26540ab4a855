//! Which states and reasons need attention, and which first.

use crate::api::{ClusterStatus, Reason, SourceStatus, State};

/// Whether the reason is something gone wrong, and not a wait.
pub fn is_fault(reason: Reason) -> bool {
    use Reason::*;
    !matches!(
        reason,
        NotReady
            | InputsPending
            | DependencyNotReady
            | DependentsRemain
            | RolloutPending
            | ApprovalPending
            | Frozen
            | Suspended
    )
}

/// The worst state among a source's members.
pub fn worst_state(status: &SourceStatus) -> State {
    let worst = status.clusters.iter().map(|entry| entry.state).min_by_key(|state| severity(*state));
    let holds = |name: &str| status.conditions.iter().any(|c| c.r#type == name && c.status == "True");
    worst.unwrap_or(match (holds("Synced"), holds("Stalled")) {
        (true, _) => State::Synced,
        (_, true) => State::Failed,
        _ => State::Pending,
    })
}

/// Sorts the entries that need attention first.
pub(super) fn urgency(entry: &ClusterStatus) -> (bool, u8, bool, bool) {
    // Later stages wait because of a frozen member.
    (!entry.reason.is_some_and(is_fault), severity(entry.state), entry.ready, entry.reason != Some(Reason::Frozen))
}

fn severity(state: State) -> u8 {
    match state {
        State::Failed => 0,
        State::Retrying => 1,
        State::Removing => 2,
        State::Pending => 3,
        State::Waiting => 4,
        State::Suspended => 5,
        State::Synced => 6,
    }
}
