//! Builds a `MemberCluster`'s status. What the worker does not know yet keeps its stored value.

use super::{
    clock::Now,
    conditions::{Conditions, Why},
    roster::Enrolled,
};
use crate::{
    api::{BlockerStatus, Condition, MemberStatus},
    protocol::{Admission, Summary},
};

/// The reason of a member that is no longer registered, and has copies in it.
pub const UNREGISTERED: &str = "Unregistered";

/// How the outage of a member without its inventory's entry starts.
pub const ENTRY_VANISHED: &str = "its entry has vanished";
/// Part of what is said of a member whose inventory has never been listed.
pub const INVENTORY_UNKNOWN: &str = "that has not been listed";

/// The status of a registered member.
pub fn member_status(
    stored: &MemberStatus,
    member: &Enrolled,
    summary: Option<&Summary>,
    admission: &Admission,
    now: Now,
) -> MemberStatus {
    let mut status = with_summary(stored, summary);
    status.labels = member.cluster.labels.clone();
    status.origin.clone_from(&member.origin);
    status.suspended = member.suspended && !member.is_suspending;
    status.drained = member.drained;
    status.frozen = member.freeze.as_deref().cloned();
    match admission {
        Admission::Granted { uid } => status.uid = uid.clone(),
        // A stored UID is a claim to the cluster at the next start.
        Admission::Duplicate { .. } => status.uid.clear(),
        Admission::Pending => {}
    }
    let maker = Conditions { stored: &stored.conditions, generation: 0, now };
    // One that stood by in the last process does so until it is known not to be a duplicate.
    let is_undecided = |it: &&Summary| {
        member.stands_by && *admission == Admission::Pending && (it.failure.is_some() || !it.uid.is_empty())
    };
    if let Some(summary) = summary.filter(|it| !is_undecided(it) && !it.is_only_of_agent()) {
        let failure = member.duplicate.as_ref().or(summary.failure.as_ref());
        status.conditions = vec![maker.unless("Ready", failure.map(|why| Why::new(why.reason, &why.message)))];
    } else if ready_condition(stored).is_none_or(|ready| ready.reason == UNREGISTERED) {
        status.conditions = vec![maker.make("Ready", "Unknown", Why::new("Connecting", "no answer yet"))];
    }
    status
}

/// The status of a member that is no longer registered; `None` if nothing was left in it.
pub fn unregistered_status(stored: &MemberStatus, last: Option<&Summary>, now: Now) -> Option<MemberStatus> {
    let mut status = with_summary(stored, last);
    // Stored counts lag behind, so only the worker's own count proves that a kind has no copies.
    // A blocker may be a list that is refused.
    let counted = last.is_some_and(|summary| {
        summary.totals.as_ref().is_some_and(|totals| totals.listed && totals.blockers.is_empty())
            && summary.failure.is_none()
    });
    if status.counts.copies == 0 && (counted || status.kinds.is_empty()) && status.agent.is_none() {
        return None;
    }
    let place = status.origin.as_ref().map_or("the config file".into(), |it| format!("the inventory {}", it.inventory));
    let rest = match status.agent {
        Some(_) => "its agent has not let go; if that cannot answer, uninstall it and run `fedsync unjoin`",
        None => "its copies were left in it; register it again, or delete this object",
    };
    let message = format!("the cluster has left {place}, and {rest}");
    let maker = Conditions { stored: &stored.conditions, generation: 0, now };
    status.conditions = vec![maker.make("Ready", "False", Why::new(UNREGISTERED, message))];
    status.blockers.clear();
    (status.frozen, status.config_refused) = (None, None);
    Some(status)
}

/// Whether two statuses differ in more than numbers and examples, which may wait for a quiet moment.
pub fn differs_in_kind(old: &MemberStatus, new: &MemberStatus) -> bool {
    let causes = |status: &MemberStatus| {
        let mut causes: Vec<_> =
            status.blockers.iter().map(|blocker| (blocker.reason, blocker.scope.clone())).collect();
        causes.sort();
        (causes, status.strays.is_some(), status.held_deletes.is_some())
    };
    let rest = |status: &MemberStatus| MemberStatus {
        counts: Default::default(),
        blockers: Vec::new(),
        strays: None,
        held_deletes: None,
        ..status.clone()
    };
    causes(old) != causes(new) || rest(old) != rest(new)
}

/// Whether two statuses differ in nothing but `counts`.
pub fn differs_in_counts_only(old: &MemberStatus, new: &MemberStatus) -> bool {
    *old == MemberStatus { counts: old.counts, ..new.clone() }
}

pub fn ready_condition(status: &MemberStatus) -> Option<&Condition> {
    status.conditions.iter().find(|condition| condition.r#type == "Ready")
}

fn with_summary(stored: &MemberStatus, summary: Option<&Summary>) -> MemberStatus {
    let mut status = stored.clone();
    let Some(summary) = summary else { return status };
    if !summary.version.is_empty() {
        status.version = summary.version.clone();
    }
    if summary.kinds_version > 0 {
        status.kinds = summary.kinds.clone();
    }
    if let Some(totals) = &summary.totals {
        let dated = |blocker: &BlockerStatus| {
            let same = |old: &&BlockerStatus| old.reason == blocker.reason && old.scope == blocker.scope;
            let since = stored.blockers.iter().find(same).map_or(blocker.since, |old| old.since);
            let since = jiff::Timestamp::from_second(since.as_second()).unwrap_or(since);
            BlockerStatus { since, ..blocker.clone() }
        };
        status.counts.blocked = totals.counts.blocked;
        status.blockers = totals.blockers.iter().map(dated).collect();
        if totals.listed {
            status.counts = totals.counts;
            status.strays = totals.strays.clone();
            status.held_deletes = totals.held_deletes.clone();
        }
    }
    status
}
