//! Sums a status up as conditions, in the way that kstatus reads them.

use super::{
    clock::Now,
    hold::{and_more, approve_command},
    member_placement::MemberPlacement,
    note::Note,
    rollback::{self, CANNOT_ROLL_BACK},
    severity::urgency,
    source::Source,
    spec::Content,
};
use crate::{
    api::{ClusterStatus, Condition, CopySet, Reason, RollbackStatus, State, with_version},
    model::{Failure, printable},
    rules::Slip,
};

const NO_CLUSTERS: &str = "the placement chooses no registered, undrained cluster";
const UNREAD: &str = "the source's inputs have not been read yet";

/// Why a condition is not what it should be.
#[derive(Debug, Clone, PartialEq)]
pub struct Why {
    pub reason: String,
    pub message: String,
}

impl Why {
    pub fn new(reason: impl ToString, message: impl ToString) -> Self {
        Self { reason: reason.to_string(), message: message.to_string() }
    }
}

/// Makes conditions that keep their stored transition time while their status stands.
pub struct Conditions<'a> {
    pub stored: &'a [Condition],
    pub generation: i64,
    pub now: Now,
}

impl Conditions<'_> {
    pub fn make(&self, name: &str, status: &str, why: Why) -> Condition {
        let earlier = self.stored.iter().find(|old| old.r#type == name && old.status == status);
        Condition {
            r#type: name.into(),
            status: status.into(),
            reason: why.reason.into(),
            message: why.message,
            observed_generation: self.generation,
            last_transition_time: earlier.map_or(self.now.stamp(), |old| old.last_transition_time),
        }
    }

    /// True, with its own name as the reason, unless there is an objection.
    pub fn unless(&self, name: &str, objection: Option<Why>) -> Condition {
        match objection {
            Some(why) => self.make(name, "False", why),
            None => self.make(name, "True", Why::new(name, "")),
        }
    }
}

/// The type of the condition that a source has while it holds copies of its own accord.
pub const DELETES_HELD: &str = "DeletesHeld";

pub(super) fn of_source(
    source: &Source,
    clusters: &[ClusterStatus],
    held: Option<&CopySet>,
    blind: Option<&Failure>,
    now: Now,
) -> Vec<Condition> {
    let unsure = || blind.map(|failure| (State::Retrying, Why::new(failure.reason, &failure.message)));
    let whole = objection(source, clusters).or_else(unsure);
    let failed_stage = failed_stage(source).filter(|_| whole.is_none());
    let slip = slip(source);
    let why = |test: fn(&ClusterStatus) -> bool| {
        let of_whole = whole.as_ref().map(|(_, why)| why).or(slip.as_ref()).cloned();
        of_whole.or_else(|| worst(clusters.iter().filter(|entry| test(entry))))
    };
    let unsynced = why(|entry| entry.state != State::Synced).map(|why| failed_stage.clone().unwrap_or(why));
    let unready = failed_stage.clone().or_else(|| why(|entry| !entry.ready));
    let states: Vec<State> = match &whole {
        _ if failed_stage.is_some() => vec![State::Failed],
        Some((state, _)) => vec![*state],
        None => clusters.iter().filter(|entry| !entry.ready).map(|entry| entry.state).collect(),
    };

    let maker = Conditions { stored: &source.status.conditions, generation: source.spec.generation, now };
    let mut conditions = vec![maker.unless("Synced", unsynced), maker.unless("Ready", unready.clone())];
    if let Some(why) = unready {
        if states.contains(&State::Failed) {
            conditions.push(maker.make("Stalled", "True", why));
        } else if states.iter().any(|state| *state != State::Suspended) {
            conditions.push(maker.make("Reconciling", "True", why));
        }
    }
    let held = held_message(source, held).map(|message| Why::new(Reason::DeletesHeld, message));
    conditions.extend(held.map(|why| maker.make(DELETES_HELD, "True", why)));
    conditions
}

/// Says that the placement looks mistyped, if that keeps copies in some member.
fn slip(source: &Source) -> Option<Why> {
    let mut left = source.members.iter().filter(|member| member.is_held_by_slip());
    let first = left.next()?;
    let slip = first.slip?;
    let mut unknown = source.placement.refused.iter().filter(|(_, note)| note.reason == Reason::UnknownCluster);
    let fault = match (slip, unknown.next()) {
        (Slip::NoClusters, _) => NO_CLUSTERS.into(),
        (Slip::UnknownCluster, Some((name, _))) => format!("the placement names {name}, which is not registered"),
        (Slip::UnknownCluster, None) => "the placement names a cluster that is not registered".into(),
    };
    let (name, more, command) = (&first.name, and_more(1 + left.count()), approve_command(&source.key));
    let message =
        format!("{fault}, so the copies in {name}{more} are held; correct it, or release them with {command}");
    Some(Why::new(slip.reason(), printable(&message)))
}

/// The message of [`DELETES_HELD`]. The stored one stands until the members that it was about have answered.
fn held_message(source: &Source, held: Option<&CopySet>) -> Option<String> {
    let status = &source.status;
    let stored = status.conditions.iter().find(|it| it.r#type == DELETES_HELD).map(|it| it.message.clone());
    // A CRD without `heldDeletes` keeps only the condition, so any member that was not Synced may be one of them.
    let may_hold = |member: &MemberPlacement| {
        let was_unsynced = status.entry(&member.name).is_some_and(|entry| entry.state != State::Synced);
        let is_awaited = member.note.is_none() && !member.is_gone() && member.result().is_none_or(|it| !it.counted);
        was_unsynced && is_awaited && member.source_hold.is_none()
    };
    let only_condition = status.held_deletes.is_none() && status.observed_generation == source.spec.generation;
    if stored.is_some() && only_condition && source.members.iter().any(may_hold) {
        return stored;
    }
    let (held, cause) = (held?, source.hold.as_ref()?.cause(&source.members));
    if cause.is_none() && stored.is_some() && status.held_deletes.as_deref() == Some(held) {
        return stored;
    }
    let unheard = || {
        format!("copies are held in a cluster that has not answered; {} releases them", approve_command(&source.key))
    };
    // A CRD without `heldDeletes` shows the id only here.
    Some(printable(&format!("{}; {} held in all, with the id {}", cause.unwrap_or_else(unheard), held.count, held.id)))
}

/// What stands against the source as a whole.
fn objection(source: &Source, clusters: &[ClusterStatus]) -> Option<(State, Why)> {
    if let Some(failure) = &source.placement.failure {
        return Some((Note::from(&**failure).state, Why::new(failure.reason, &failure.message)));
    }
    if let Some(rollback) = source.rollback() {
        Some(rolled_back(source, rollback, clusters))
    } else if !clusters.is_empty() {
        None
    } else if source.is_deleting() {
        let refusal = source.record.refusal().map(|failure| Why::new(failure.reason, &failure.message));
        Some((State::Removing, refusal.unwrap_or(Why::new("Removing", "the source is being deleted"))))
    } else if source.spec.revision().is_none() {
        Some((State::Pending, Why::new("Pending", UNREAD)))
    } else if source.placement.wants_none {
        None
    } else {
        Some((State::Retrying, Why::new(Reason::NoClusters, NO_CLUSTERS)))
    }
}

fn failed_stage(source: &Source) -> Option<Why> {
    let message = &source.failed_stage()?.message;
    let fallback = source.ledger.as_ref().and_then(|ledger| rollback::fallback(ledger, source));
    let message = match fallback.as_ref().and_then(|it| Some((&it.to, &source.spec.stored(&it.to)?.built.content))) {
        Some((id, Content::Failed(why))) => format!("{message}; {CANNOT_ROLL_BACK} to revision {id}: {}", why.message),
        _ => message.clone(),
    };
    Some(Why::new(Reason::RolloutFailed, printable(&message)))
}

/// After an edit that has made no revision yet, it is the edit that a person waits to hear of.
fn rolled_back(source: &Source, rollback: &RollbackStatus, clusters: &[ClusterStatus]) -> (State, Why) {
    let history = source.ledger.as_ref().map_or(&[][..], |ledger| &ledger.entries);
    let [from, to] = [&rollback.from, &rollback.to].map(|id| with_version(history, id));
    let mut parts = vec![format!("revision {from} is rolled back to {to}")];
    parts.extend(rollback.failure.as_ref().map(|failure| failure.message.clone()));
    parts
        .extend(worst(clusters.iter().filter(|entry| !entry.ready)).map(|why| format!("not Ready in {}", why.message)));
    let (state, reason) = match &source.spec.own.content {
        Content::Unknown => {
            parts.insert(0, UNREAD.into());
            (State::Pending, "Pending")
        }
        Content::Failed(failure) if source.revision_id().is_empty() => {
            parts.insert(0, failure.message.to_string());
            (Note::from(&**failure).state, failure.reason.as_str())
        }
        Content::Failed(failure) => {
            parts.push(format!("the spec cannot be built at present: {}", failure.message));
            (State::Failed, Reason::RolledBack.as_str())
        }
        Content::Ready(_) => (State::Failed, Reason::RolledBack.as_str()),
    };
    (state, Why::new(reason, printable(&parts.join("; "))))
}

/// Quotes the entry that most needs attention, and counts the rest.
fn worst<'a>(entries: impl Iterator<Item = &'a ClusterStatus> + Clone) -> Option<Why> {
    let entry = entries.clone().min_by_key(|entry| urgency(entry))?;
    let (reason, fallback) = match entry.state {
        State::Removing => ("Removing", "its copies are being removed"),
        State::Synced => (Reason::NotReady.as_str(), "a copy is not healthy yet"),
        _ => ("Pending", "not written yet"),
    };
    let text = if entry.message.is_empty() { fallback } else { &entry.message };
    let message = match entry.object.as_str() {
        "" => format!("{}: {text}{}", entry.name, and_more(entries.count())),
        object => format!("{}: {object}: {text}{}", entry.name, and_more(entries.count())),
    };
    Some(Why::new(entry.reason.map_or(reason, Reason::as_str), printable(&message)))
}
