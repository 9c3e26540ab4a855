//! Makes the Events that mark a failure or a recovery, by comparing a status with the one before it.

use serde_json::{Value, json};

use crate::{
    api::{ClusterStatus, Condition, Reason, SourceStatus, State, with_version},
    model::{Hash, Resource, printable},
    plan::{DELETES_HELD, Now, is_fault},
};

#[derive(Debug, PartialEq)]
pub struct Notice {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

/// At most one of each sort, however many members are concerned.
pub fn of_source(old: &SourceStatus, new: &SourceStatus) -> Vec<Notice> {
    let fault = |entry: &ClusterStatus| entry.reason.filter(|reason| is_fault(*reason) && !is_outage(entry));
    let before = |entry: &ClusterStatus| fault(old.entry(&entry.name)?);
    let mut notices = Vec::from_iter(of_hold(old, new));
    let failed = new.clusters.iter().find_map(|entry| {
        let reason = fault(entry).filter(|reason| Some(*reason) != before(entry))?;
        Some(warning(reason.as_str(), format!("{}: {}", entry.name, entry.message)))
    });
    notices.extend(failed.filter(|failed| notices.iter().all(|notice| notice.reason != failed.reason)));
    let healed = |entry: &&ClusterStatus| entry.state == State::Synced && fault(entry).is_none();
    let recovered = new.clusters.iter().filter(healed).find_map(|entry| Some((entry, before(entry)?)));
    notices.extend(recovered.map(|(entry, reason)| recovery(format!("{}: recovered from {reason}", entry.name))));
    notices.extend(of_revision(old, new));
    if new.clusters.is_empty() {
        notices.extend(of_conditions(&old.conditions, &new.conditions).filter(|notice| notice.warning));
    }
    notices
}

/// A stage that has failed or recovered, and a rollback that has started.
fn of_revision(old: &SourceStatus, new: &SourceStatus) -> Vec<Notice> {
    let failure = |status: &SourceStatus| {
        let of_rollout = status.rollout.as_ref().and_then(|it| Some((it.revision.clone(), it.failure.clone()?)));
        of_rollout.or_else(|| status.rollback.as_ref().and_then(|it| Some((it.from.to_string(), it.failure.clone()?))))
    };
    let mut notices = Vec::new();
    match (failure(old), failure(new)) {
        (before, Some((revision, failure))) => {
            let is_known = before
                .is_some_and(|(earlier, _)| earlier == revision || (old.rollback.is_some() && new.rollback.is_some()));
            let message = format!("revision {}: {}", with_version(&new.history, &revision), failure.message);
            notices.extend((!is_known).then(|| warning(Reason::RolloutFailed.as_str(), message)));
        }
        (Some((revision, failure)), None) => {
            let has_recovered =
                old.rollback.is_none() && new.rollout.as_ref().is_some_and(|it| it.revision == revision);
            notices.extend(has_recovered.then(|| recovery(format!("stage {} no longer fails", failure.stage))));
        }
        (None, None) => {}
    }
    let started = new.rollback.as_ref().filter(|new| old.rollback.as_ref().is_none_or(|old| old.to != new.to));
    notices.extend(started.map(|rollback| {
        let [from, to] = [&rollback.from, &rollback.to].map(|id| with_version(&new.history, id));
        warning(Reason::RolledBack.as_str(), format!("revision {from} is rolled back to {to}"))
    }));
    notices
}

/// A member's outage is one event, on its `MemberCluster`, even if a write meets it before a probe does.
fn is_outage(entry: &ClusterStatus) -> bool {
    match entry.reason {
        Some(Reason::Unreachable | Reason::Unauthorized | Reason::CredentialsUnavailable) => true,
        // A server may fail on one object alone.
        Some(Reason::ServerError) => entry.object.is_empty(),
        _ => false,
    }
}

/// A hold of the source's own that was not there before, or is of other copies.
fn of_hold(old: &SourceStatus, new: &SourceStatus) -> Option<Notice> {
    let is_held = |condition: &&Condition| condition.r#type == DELETES_HELD;
    let (before, after) = (old.conditions.iter().find(is_held), new.conditions.iter().find(is_held)?);
    let is_another =
        old.held_deletes.as_ref().zip(new.held_deletes.as_ref()).is_some_and(|(old, new)| old.id != new.id);
    (before.is_none() || is_another).then(|| warning(&after.reason, after.message.clone()))
}

/// By the `Ready` condition.
pub fn of_conditions(old: &[Condition], new: &[Condition]) -> Option<Notice> {
    let is_ready = |condition: &&Condition| condition.r#type == "Ready";
    let fails = |condition: &&Condition| {
        condition.status == "False" && !matches!(condition.reason.as_str(), "Pending" | "Removing")
    };
    let (before, after) = (old.iter().find(is_ready).filter(fails), new.iter().find(is_ready)?);
    if fails(&after) {
        before.is_none_or(|before| before.reason != after.reason).then(|| warning(&after.reason, after.message.clone()))
    } else {
        before.filter(|_| after.status == "True").map(|before| recovery(format!("recovered from {}", before.reason)))
    }
}

impl Notice {
    /// The core/v1 Event about an object of the kind `resource`.
    pub fn event(&self, resource: &Resource, namespace: &str, name: &str, uid: &str, now: Now) -> Value {
        let unique = Hash::of_parts([uid, &self.message, &now.wall.to_string()]);
        let stem = name.get(..name.floor_char_boundary(200)).unwrap_or_default().trim_end_matches(['-', '.']);
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": format!("{stem}.{unique}"),
                "namespace": if namespace.is_empty() { "default" } else { namespace },
            },
            "involvedObject": {
                "apiVersion": resource.api_version(),
                "kind": resource.kind.kind,
                "namespace": namespace,
                "name": name,
                "uid": uid,
            },
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": printable(&self.message),
            "source": {"component": "fedsync"},
            "firstTimestamp": now.stamp(),
            "lastTimestamp": now.stamp(),
            "count": 1,
        })
    }
}

fn warning(reason: &str, message: String) -> Notice {
    Notice { warning: true, reason: reason.into(), message }
}

fn recovery(message: String) -> Notice {
    Notice { warning: false, reason: "Recovered".into(), message }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_no_event_of_a_source_even_if_a_write_meets_it_first() {
        use Reason::*;
        let status = |state, reason, object: &str| SourceStatus {
            clusters: vec![ClusterStatus {
                name: "a".into(),
                state,
                reason,
                object: object.into(),
                ..Default::default()
            }],
            ..Default::default()
        };
        let synced = status(State::Synced, None, "");
        for (reason, object, events) in [
            (Unreachable, "", 0),
            (Unreachable, "ConfigMap/app", 0),
            (Unauthorized, "ConfigMap/app", 0),
            (CredentialsUnavailable, "ConfigMap/app", 0),
            (ServerError, "", 0),
            (ServerError, "ConfigMap/app", 1),
            (QuotaExceeded, "ConfigMap/app", 1),
        ] {
            let failed = status(State::Retrying, Some(reason), object);
            let counts = (of_source(&synced, &failed).len(), of_source(&failed, &synced).len());
            assert_eq!(counts, (events, events), "{reason} {object}");
        }
    }
}
