//! Sources, members and definitions as the host shows them, and where each one stands.

use serde::Serialize;
use serde_json::Value;

use super::terminal::Tone;
pub use crate::source::key_of;
use crate::{
    api::{ClusterStatus, Condition, DefinitionStatus, MemberStatus, Reason, SourceStatus, State},
    model::{Meta, Resource, SourceKey},
    source::status_of,
};

/// A source without its spec, which may be large.
#[derive(Debug, Clone)]
pub struct Source {
    pub key: SourceKey,
    pub generation: i64,
    pub deleting: bool,
    pub status: SourceStatus,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Member {
    pub name: String,
    #[serde(flatten)]
    pub status: MemberStatus,
}

#[derive(Debug, Clone)]
pub struct Definition {
    pub name: String,
    pub spec: Value,
    pub status: DefinitionStatus,
}

/// How much attention something needs, the most first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Standing {
    /// It is not tried again until something changes.
    Failed,
    Blocked,
    Waiting,
    Suspended,
    Ready,
}

impl Standing {
    pub fn of_reason(reason: Reason) -> Self {
        match reason {
            Reason::Suspended => Self::Suspended,
            _ if !crate::plan::is_fault(reason) => Self::Waiting,
            _ if reason.class() == crate::api::Class::Terminal => Self::Failed,
            _ => Self::Blocked,
        }
    }

    pub fn of_entry(entry: &ClusterStatus) -> Self {
        match (entry.state, entry.reason) {
            (State::Failed, _) => Self::Failed,
            (State::Suspended, _) => Self::Suspended,
            (_, Some(reason)) => Self::of_reason(reason),
            (State::Retrying, None) => Self::Blocked,
            (State::Synced, None) if entry.ready => Self::Ready,
            _ => Self::Waiting,
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Failed | Self::Blocked => Tone::Bad,
            Self::Waiting | Self::Suspended => Tone::Wait,
            Self::Ready => Tone::Good,
        }
    }
}

/// One word for where a source stands in a member.
pub fn entry_word(entry: &ClusterStatus) -> String {
    match (entry.reason, entry.state) {
        (Some(reason), _) => reason.to_string(),
        (None, State::Synced) if entry.ready => "Ready".into(),
        (None, state) => format!("{state:?}"),
    }
}

/// A condition's reason, if it is one of [`Reason`].
pub fn known_reason(condition: &Condition) -> Option<Reason> {
    Reason::ALL.iter().copied().find(|reason| reason.as_str() == condition.reason)
}

fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == kind)
}

impl Source {
    pub fn read(object: &Value) -> Self {
        Self {
            key: key_of(object),
            generation: object.generation(),
            deleting: object.is_deleting(),
            status: status_of(object),
        }
    }

    /// Whether the status answers the spec as it is now.
    pub fn is_current(&self) -> bool {
        self.status.observed_generation == self.generation && !self.status.conditions.is_empty()
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        find(&self.status.conditions, kind)
    }

    /// Whether a condition is true of the spec as it is now.
    pub fn is(&self, kind: &str) -> bool {
        !self.deleting && self.is_current() && self.condition(kind).is_some_and(|found| found.status == "True")
    }

    pub fn entry(&self, member: &str) -> Option<&ClusterStatus> {
        self.status.clusters.iter().find(|entry| entry.name == member)
    }

    /// What holds back the source as a whole, if no member's entry already says so.
    pub fn own_trouble(&self) -> Option<(Reason, &Condition)> {
        let ready = self.condition("Ready").filter(|ready| ready.status != "True")?;
        let reason = known_reason(ready)?;
        self.status.clusters.iter().all(|entry| entry.reason != Some(reason)).then_some((reason, ready))
    }

    pub fn standing(&self) -> Standing {
        if self.is("Ready") {
            return Standing::Ready;
        }
        let entries = self.status.clusters.iter().map(Standing::of_entry);
        let own = self.own_trouble().map(|(reason, _)| Standing::of_reason(reason));
        match entries.chain(own).min() {
            Some(worst) if worst != Standing::Ready && (self.is_current() || self.deleting) => worst,
            _ => Standing::Waiting,
        }
    }

    /// One word for where it stands.
    pub fn word(&self) -> &str {
        match self.condition("Ready") {
            _ if self.deleting => "Deleting",
            Some(_) if self.is("Ready") => "Ready",
            Some(ready) if self.is_current() => &ready.reason,
            _ => "Pending",
        }
    }
}

impl Member {
    pub fn read(object: &Value) -> Self {
        Self { name: object.name().into(), status: status_of(object) }
    }

    /// The `Ready` condition, unless it is true.
    pub fn outage(&self) -> Option<&Condition> {
        find(&self.status.conditions, "Ready").filter(|ready| ready.status != "True")
    }

    /// A `MemberCluster` outlives its registration while copies were left there.
    pub fn is_registered(&self) -> bool {
        self.outage().is_none_or(|ready| ready.reason != crate::plan::UNREGISTERED)
    }

    pub fn standing(&self) -> (Standing, String) {
        let (standing, word) = match self.outage() {
            Some(ready) if known_reason(ready).is_some() => (Standing::Blocked, ready.reason.as_str()),
            Some(ready) => (Standing::Waiting, ready.reason.as_str()),
            None if self.status.conditions.is_empty() => (Standing::Waiting, "Pending"),
            None => (Standing::Ready, "Ready"),
        };
        let marks = [(true, word), (self.status.suspended, "Suspended"), (self.status.drained, "Drained")];
        let words: Vec<&str> = marks.iter().filter(|(holds, _)| *holds).map(|(_, word)| *word).collect();
        (if words.len() > 1 { standing.min(Standing::Suspended) } else { standing }, words.join(","))
    }
}

impl Definition {
    pub fn read(object: &Value) -> Self {
        Self { name: object.name().into(), spec: object["spec"].clone(), status: status_of(object) }
    }

    /// The `Ready` condition, unless it is true.
    pub fn trouble(&self) -> Option<&Condition> {
        find(&self.status.conditions, "Ready").filter(|ready| ready.status != "True")
    }

    /// Its kind, once the host serves it.
    pub fn served(&self) -> Option<Resource> {
        let (plural, group) = self.status.crd.split_once('.')?;
        let schema = &self.spec["schema"];
        let (version, kind) = (schema["apiVersion"].as_str()?, schema["kind"].as_str()?);
        Some(Resource::new(group, version, kind, plural, schema["scope"] != "Cluster"))
    }
}
