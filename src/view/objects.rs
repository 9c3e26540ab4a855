//! Sources, members and definitions as the host shows them, and where each one stands.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::severity::Severity;
use crate::{
    api::{
        ClusterChoice, ClusterStatus, Condition, DefinitionStatus, Labels, MemberStatus, Reason, Settings,
        SourceStatus, State, marks,
    },
    model::{Cluster, Meta, Resource, SourceKey},
    plan::{Record, unfold},
    source::{Instance, key_of, status_of},
};

/// A source without its content, which may be large.
#[derive(Debug, Clone)]
pub struct SourceView {
    pub key: SourceKey,
    pub generation: i64,
    pub deleting: bool,
    pub labels: Labels,
    pub finalizers: Vec<String>,
    /// `None` for an instance, which has its definition's.
    pub settings: Option<Box<Settings>>,
    /// An instance's own placement.
    pub narrowed: Option<ClusterChoice>,
    /// It has `from`, and no `content` beside it.
    pub has_only_templates: bool,
    pub status: SourceStatus,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct MemberView {
    pub name: String,
    #[serde(flatten)]
    pub status: MemberStatus,
    /// Its annotation says so. `status.drained` may be the config file's word.
    #[serde(skip)]
    pub asks_for_drain: bool,
}

#[derive(Debug, Clone)]
pub struct DefinitionView {
    pub name: String,
    pub generation: i64,
    pub spec: Value,
    pub status: DefinitionStatus,
}

/// One word for where a source stands in a member.
fn entry_word(entry: &ClusterStatus) -> String {
    match (entry.reason, entry.state) {
        (Some(reason), _) => reason.to_string(),
        (None, State::Synced) if entry.ready => "Ready".into(),
        (None, state) => format!("{state:?}"),
    }
}

fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == kind)
}

impl SourceView {
    pub fn read(object: &Value) -> Self {
        let mut status: SourceStatus = status_of(object);
        if !status.folded.is_empty() {
            unfold(&mut status, &Record::read(object).members.iter().cloned().collect(), |_| true);
            status.folded.clear();
        }
        status.clusters.sort_by(|one, other| one.name.cmp(&other.name));
        let key = key_of(object);
        let (settings, narrowed) = match key.is_plain() {
            true => (Settings::deserialize(&object["spec"]).ok().map(Box::new), None),
            false => (None, Instance::read(object).federation().and_then(|own| own.placement.clone())),
        };
        let (generation, deleting, labels) = (object.generation(), object.is_deleting(), object.labels());
        let finalizers = object.finalizers().map(String::from).collect();
        let has = |list: &str| key.is_plain() && !object["spec"][list][0].is_null();
        let has_only_templates = has("from") && !has("content");
        Self { key, generation, deleting, labels, finalizers, settings, narrowed, has_only_templates, status }
    }

    /// Whether the status answers the spec as it is now.
    pub fn is_current(&self) -> bool {
        self.status.observed_generation == self.generation && !self.status.conditions.is_empty()
    }

    /// Whether the members' entries still count. An edit outdates them, but a deletion does not.
    pub fn do_entries_hold(&self) -> bool {
        self.is_current() || self.deleting
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        find(&self.status.conditions, kind)
    }

    /// Whether a condition is true of the spec as it is now.
    pub fn is(&self, kind: &str) -> bool {
        !self.deleting && self.is_current() && self.condition(kind).is_some_and(|found| found.status == "True")
    }

    /// The `DeletesHeld` condition, while the source itself holds copies.
    pub fn hold(&self) -> Option<&Condition> {
        self.condition(crate::plan::DELETES_HELD).filter(|held| held.status == "True")
    }

    pub fn entry(&self, member: &str) -> Option<&ClusterStatus> {
        self.status.entry(member)
    }

    /// What people call a revision of it; empty if the status does not say.
    pub fn version_of(&self, revision: &str) -> &str {
        match self.status.history.iter().find(|entry| entry.revision == revision) {
            _ if !revision.is_empty() && self.status.revision == revision => &self.status.version,
            entry => entry.map_or("", |entry| &entry.version),
        }
    }

    /// Where it stands in a member. An entry from before the last edit is not known to hold any more.
    pub fn standing_in(&self, entry: &ClusterStatus) -> (Severity, String) {
        match self.do_entries_hold() {
            true => (Severity::of_entry(entry), entry_word(entry)),
            false => (Severity::Waiting, "Pending".into()),
        }
    }

    /// What holds back the source as a whole, if no member's entry already says so.
    pub fn own_trouble(&self) -> Option<(Reason, &Condition)> {
        let ready = self.condition("Ready").filter(|ready| ready.status != "True")?;
        let reason = ready.known_reason()?;
        self.status.clusters.iter().all(|entry| entry.reason != Some(reason)).then_some((reason, ready))
    }

    pub fn severity(&self) -> Severity {
        if self.is("Ready") {
            return Severity::Ready;
        }
        let entries = self.status.clusters.iter().map(Severity::of_entry);
        let own = self.own_trouble().map(|(reason, _)| Severity::of_reason(reason));
        match entries.chain(own).min() {
            Some(worst) if worst != Severity::Ready && self.do_entries_hold() => worst,
            _ => Severity::Waiting,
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

impl MemberView {
    pub fn read(object: &Value) -> Self {
        let asks_for_drain = object.annotation(marks::DRAIN) == Some("true");
        Self { name: object.name().into(), status: status_of(object), asks_for_drain }
    }

    /// An inventory lists its cluster, which is a member under another name. No selector chooses it.
    pub fn stands_by(&self) -> bool {
        let is_duplicate = self.outage().is_some_and(|ready| ready.known_reason() == Some(Reason::DuplicateCluster));
        is_duplicate && self.status.origin.is_some() && self.status.kinds.is_empty()
    }

    /// The version of its agent, if it has one.
    pub fn agent(&self) -> Option<&str> {
        self.status.agent.as_ref().map(|agent| match (agent.id.as_str(), agent.version.as_str()) {
            ("", _) => "awaited",
            (_, "") => "unknown",
            (_, version) => version,
        })
    }

    /// What has registered it.
    pub fn origin(&self) -> String {
        self.status
            .origin
            .as_ref()
            .map_or("the config file".into(), |it| format!("{it}, of the inventory {}", it.inventory))
    }

    /// The `Ready` condition, unless it is true.
    pub fn outage(&self) -> Option<&Condition> {
        find(&self.status.conditions, "Ready").filter(|ready| ready.status != "True")
    }

    /// As selectors see it.
    pub fn cluster(&self) -> Cluster {
        Cluster { name: self.name.clone(), labels: self.status.labels.clone() }
    }

    /// A `MemberCluster` outlives its registration while copies were left there.
    pub fn is_registered(&self) -> bool {
        self.outage().is_none_or(|ready| ready.reason != crate::plan::UNREGISTERED)
    }

    pub fn severity(&self) -> (Severity, String) {
        let (severity, word) = match self.outage() {
            Some(ready) if ready.known_reason().is_some() => (Severity::Blocked, ready.reason.as_str()),
            Some(ready) => (Severity::Waiting, ready.reason.as_str()),
            None if self.status.conditions.is_empty() => (Severity::Waiting, "Pending"),
            None => (Severity::Ready, "Ready"),
        };
        let marks = [(true, word), (self.status.suspended, "Suspended"), (self.status.drained, "Drained")];
        let words: Vec<&str> = marks.iter().filter(|(holds, _)| *holds).map(|(_, word)| *word).collect();
        let frozen = if self.status.frozen.is_some() { ",Frozen" } else { "" };
        (if words.len() > 1 { severity.min(Severity::Suspended) } else { severity }, words.join(",") + frozen)
    }
}

impl DefinitionView {
    pub fn read(object: &Value) -> Self {
        let (name, generation) = (object.name().into(), object.generation());
        Self { name, generation, spec: object["spec"].clone(), status: status_of(object) }
    }

    /// Whether the status answers the spec as it is now.
    pub fn is_current(&self) -> bool {
        self.status.observed_generation == self.generation && !self.status.conditions.is_empty()
    }

    pub fn severity(&self) -> (Severity, &str) {
        match self.trouble() {
            _ if !self.is_current() => (Severity::Waiting, "Pending"),
            Some(ready) => (ready.known_reason().map_or(Severity::Waiting, Severity::of_reason), &ready.reason),
            None => (Severity::Ready, "Ready"),
        }
    }

    pub fn serves(&self, source: &SourceKey) -> bool {
        self.served().is_some_and(|resource| resource.kind == *source.kind())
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
