//! Sums a status up as conditions, in the way that kstatus reads them.

use super::{clock::Now, note::Note, severity::urgency, source::Source};
use crate::{
    api::{ClusterStatus, Condition, Reason, State},
    model::printable,
};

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

pub(super) fn of_source(source: &Source, clusters: &[ClusterStatus], now: Now) -> Vec<Condition> {
    let whole = objection(source, clusters);
    let why = |test: fn(&ClusterStatus) -> bool| match &whole {
        Some((_, why)) => Some(why.clone()),
        None => worst(clusters.iter().filter(|entry| test(entry))),
    };
    let unsynced = why(|entry| entry.state != State::Synced);
    let unready = why(|entry| !entry.ready);
    let states: Vec<State> = match &whole {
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
    conditions
}

/// What stands against the source as a whole.
fn objection(source: &Source, clusters: &[ClusterStatus]) -> Option<(State, Why)> {
    if let Some(failure) = &source.placement.failure {
        return Some((Note::from(&**failure).state, Why::new(failure.reason, &failure.message)));
    }
    if !clusters.is_empty() {
        None
    } else if source.is_deleting() {
        let refusal = source.record.refusal.as_ref().map(|failure| Why::new(failure.reason, &failure.message));
        Some((State::Removing, refusal.unwrap_or(Why::new("Removing", "the source is being deleted"))))
    } else if source.spec.revision().is_none() {
        Some((State::Pending, Why::new("Pending", "the source's inputs have not been read yet")))
    } else if source.placement.wants_none {
        None
    } else {
        Some((State::Retrying, Why::new(Reason::NoClusters, "the placement chooses no registered, undrained cluster")))
    }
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
    let mut message = match entry.object.as_str() {
        "" => format!("{}: {text}", entry.name),
        object => format!("{}: {object}: {text}", entry.name),
    };
    match entries.count() {
        0 | 1 => {}
        2 => message += " (and 1 more cluster)",
        count => message += &format!(" (and {} more clusters)", count - 1),
    }
    Some(Why::new(entry.reason.map_or(reason, Reason::as_str), printable(&message)))
}
