//! Builds a source's status. Given the same meaning it builds the stored one, so nothing is written at rest.

use super::{Answer, Content, Note, Now, Slot, Source, conditions};
use crate::api::{ClusterStatus, Reason, SourceStatus, State, Totals};

/// The most bytes that a status takes as JSON.
pub const STATUS_LIMIT: usize = 256 << 10;
/// Of those, what is set aside for conditions and totals.
const RESERVED: usize = 16 << 10;

/// How far the members have answered, which decides how soon the status is worth writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Settled,
    /// Some are silent, and there is a failure to show.
    Failing,
    Awaited,
}

pub fn progress(source: &Source) -> Progress {
    let heard = |slot: &Slot| slot.note.is_some() || slot.answer != Answer::Silent;
    let fails = |slot: &Slot| {
        let reported = || Some(slot.standing()?.cause.as_ref()?.reason);
        slot.note.as_ref().map(|note| note.reason).or_else(reported).is_some_and(is_fault)
    };
    if source.slots.iter().all(heard) && !is_unknown(source) {
        Progress::Settled
    } else if !source.outlook.refused.is_empty() || source.slots.iter().any(fails) {
        Progress::Failing
    } else {
        Progress::Awaited
    }
}

pub fn status(source: &Source, now: Now) -> SourceStatus {
    let stored = &source.status;
    let same_generation = stored.observed_generation == source.generation;
    if is_unknown(source) && same_generation {
        return stored.clone();
    }
    let present = |slot: &&Slot| !slot.is_gone();
    let mut clusters: Vec<_> = source.slots.iter().filter(present).map(|slot| entry(source, slot)).collect();
    let refused = source.outlook.refused.iter().filter(|(name, _)| source.slot(name).filter(present).is_none());
    clusters.extend(refused.map(|(name, note)| noted(ClusterStatus { name: name.into(), ..Default::default() }, note)));
    clusters.sort_by(|a, b| a.name.cmp(&b.name));
    for entry in &mut clusters {
        let earlier = source.stored(&entry.name).filter(|old| old.reason == entry.reason).and_then(|old| old.since);
        entry.since = entry.reason.map(|_| earlier.unwrap_or(now.stamp()));
    }
    let count = |test: fn(&ClusterStatus) -> bool| {
        u32::try_from(clusters.iter().filter(|entry| test(entry)).count()).unwrap_or(u32::MAX)
    };
    let (rollout, split) = source.spread();
    SourceStatus {
        observed_generation: source.generation,
        revision: revision(source).into(),
        conditions: conditions::of_source(source, &clusters, now),
        totals: Totals {
            clusters: count(|_| true),
            synced: count(|entry| entry.state == State::Synced),
            ready: count(|entry| entry.ready),
        },
        clusters: cut(clusters, size(&rollout) + size(&split)),
        rollout: rollout.cloned().map(Box::new),
        split: split.to_vec(),
        held_deletes: None,
    }
}

/// Where the source stands in one member, apart from `since`. One that has not answered keeps its
/// stored entry while that is about the same content.
pub fn entry(source: &Source, slot: &Slot) -> ClusterStatus {
    let leaving = source.is_deleting() || slot.is_removing();
    let mut entry = ClusterStatus {
        name: (*slot.member).into(),
        state: if leaving { State::Removing } else { State::Pending },
        revision: slot.written.clone(),
        replicas: slot.share,
        pruned_generation: slot.pruned_generation,
        held_deletes: slot.held,
        ..ClusterStatus::default()
    };
    let stored = source.stored(&slot.member);
    if let Some(note) = &slot.note {
        // The copies are as they were, and so is what was read from them.
        entry.outputs = stored.and_then(|stored| stored.outputs.clone());
        return noted(entry, note);
    }
    if let Some(standing) = slot.standing() {
        entry.state = standing.state;
        entry.ready = standing.ready;
        entry.warnings = standing.warnings.clone();
        entry.outputs = standing.outputs.clone();
        if let Some(cause) = &standing.cause {
            entry.reason = Some(cause.reason);
            entry.object = cause.object.clone();
            entry.message = cause.message.to_string();
        }
        if slot.adoption_denied {
            entry.warnings.push("adopt is ignored: no tenancy rule with allowAdopt covers this cluster".into());
        }
        return entry;
    }
    let same_content = source.status.observed_generation == source.generation
        && source.status.revision == revision(source)
        && stored.is_some_and(|stored| stored.replicas == slot.share && (stored.state == State::Removing) == leaving);
    match stored {
        Some(stored) if same_content && (stored.state != State::Synced || *slot.written == *revision(source)) => {
            ClusterStatus { pruned_generation: entry.pruned_generation, held_deletes: slot.held, ..stored.clone() }
        }
        _ => ClusterStatus { outputs: stored.and_then(|stored| stored.outputs.clone()), ..entry },
    }
}

/// Whether the reason is something gone wrong, and not a wait.
pub fn is_fault(reason: Reason) -> bool {
    use Reason::*;
    !matches!(
        reason,
        NotReady | InputsPending | DependencyNotReady | DependentsRemain | RolloutPending | ApprovalPending | Suspended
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
pub(super) fn urgency(entry: &ClusterStatus) -> (bool, u8, bool) {
    (!entry.reason.is_some_and(is_fault), severity(entry.state), entry.ready)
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

fn is_unknown(source: &Source) -> bool {
    matches!(source.content, Content::Unknown) && source.outlook.failure.is_none() && !source.is_deleting()
}

fn revision(source: &Source) -> &str {
    match source.revision() {
        Some(revision) => revision.id(),
        None if source.status.observed_generation == source.generation => &source.status.revision,
        None => "",
    }
}

fn noted(entry: ClusterStatus, note: &Note) -> ClusterStatus {
    ClusterStatus { state: note.state, reason: Some(note.reason), message: note.message.to_string(), ..entry }
}

/// Keeps the list within the limit. Held deletions stay first, since only their entry remembers them.
fn cut(mut clusters: Vec<ClusterStatus>, taken: usize) -> Vec<ClusterStatus> {
    let mut room = (STATUS_LIMIT - RESERVED).saturating_sub(taken);
    if clusters.iter().map(size).sum::<usize>() <= room {
        clusters.shrink_to_fit();
        return clusters;
    }
    clusters.sort_by_key(|entry| (entry.held_deletes == 0, urgency(entry)));
    clusters.retain_mut(|entry| {
        if size(entry) > room {
            entry.outputs = None;
            entry.warnings.clear();
        }
        room.checked_sub(size(entry)).map(|left| room = left).is_some()
    });
    clusters.sort_by(|a, b| a.name.cmp(&b.name));
    clusters
}

/// As JSON, with a comma.
fn size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len() + 1)
}
