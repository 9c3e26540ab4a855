//! The sources that some manifests would change, each as it is and as it would be.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::{
    api::{ClusterStatus, SourceStatus, State},
    cli::preview::{Clusters, Draft, Offline, Placement},
    model::{Failure, GroupKind, Meta, ObjectKey, Query, Resource, SourceKey, kind_of},
    plan::Survey,
};

/// A source, and where it goes.
pub struct Placed {
    pub draft: Draft,
    pub placements: Vec<Placement>,
    pub survey: Survey,
}

pub struct Edit {
    pub key: SourceKey,
    /// Empty if the host has no such source.
    pub uid: String,
    pub stored_generation: i64,
    /// Once the files are applied.
    pub generation: i64,
    /// `None` if the host has no such source, or one that does not build.
    pub old: Option<Placed>,
    pub new: Result<Placed, Failure>,
    /// The members that may hold its copies.
    pub holders: BTreeSet<String>,
    pub status: SourceStatus,
    /// What the members' sections leave unknown.
    pub gaps: Vec<String>,
}

/// An object whose effect on the members the user can see only in part, or not at all.
pub struct HostEdit {
    pub key: SourceKey,
    /// `None` if there is no source to send to the host.
    pub resource: Option<Resource>,
    pub stored: Option<Value>,
    pub object: Value,
    /// What is unknown, and why.
    pub gaps: Vec<String>,
    /// What would fail in any member.
    pub failures: Vec<Failure>,
    /// The files may change what it gives the members, even if they leave the object as it is.
    pub has_other_inputs: bool,
    /// Any of its values may go into a Secret.
    pub is_secret: bool,
}

pub struct Edits {
    /// In the order of the files, after the sources that only follow a template or a definition.
    pub list: Vec<Edit>,
    /// Sources that the files leave alone, and that may be waiting for an object which an edit lets go of.
    pub waiting: Vec<Edit>,
    pub on_host: Vec<HostEdit>,
    /// The user may not list them, and so is advised nothing that takes the fleet's credentials.
    pub members_are_hidden: bool,
    pub sources: KnownSources,
    /// The kinds that definitions name.
    pub instance_kinds: BTreeSet<GroupKind>,
    pub fleet: Clusters,
    pub offline: Offline,
    pub warnings: Vec<String>,
}

/// All sources on the host, once the files are applied.
#[derive(Default)]
pub struct KnownSources {
    pub keys: HashSet<SourceKey>,
    /// The kinds that could not be listed in full.
    pub hidden: BTreeSet<GroupKind>,
    /// Without the definitions it is not known which kinds of instance there are.
    pub definitions_are_hidden: bool,
    /// What they ask of the host as templates.
    pub queries: Vec<Query>,
}

impl Edits {
    pub fn concern(&self, member: &str) -> bool {
        self.list.iter().any(|edit| edit.concerns(member))
    }
}

impl HostEdit {
    pub fn new(key: SourceKey, stored: Option<Value>, object: Value) -> Self {
        let (resource, gaps, failures) = Default::default();
        Self { key, resource, stored, object, gaps, failures, has_other_inputs: false, is_secret: false }
    }

    /// A template or a definition, of which it is not known what follows it.
    pub fn unfollowed(object: &Value, why: &str) -> Self {
        let key = SourceKey::new(kind_of(object), object.namespace(), object.name());
        let gaps = vec![format!("whether this changes or deletes anything in members is unknown: {why}")];
        Self { gaps, has_other_inputs: true, ..Self::new(key, None, Value::Null) }
    }
}

impl KnownSources {
    /// False only if the source is known not to exist.
    pub fn may_contain(&self, key: &SourceKey) -> bool {
        self.keys.contains(key) || self.hidden.contains(key.kind()) || (self.definitions_are_hidden && !key.is_plain())
    }

    pub fn use_as_template(&self, key: &ObjectKey, object: &Value) -> bool {
        let labels = object.labels();
        self.queries
            .iter()
            .any(|query| query.kind == *key.kind() && query.matches(key.namespace(), key.name(), &labels))
    }
}

impl Placed {
    pub fn placement(&self, member: &str) -> Option<&Placement> {
        self.placements.iter().find(|placement| placement.cluster.name == member)
    }
}

impl Edit {
    pub fn placed(&self) -> Option<&Placed> {
        self.new.as_ref().ok()
    }

    /// What its status says of a member.
    pub fn entry(&self, member: &str) -> Option<&ClusterStatus> {
        self.status.entry(member)
    }

    pub fn is_unsynced_in(&self, member: &str) -> bool {
        self.entry(member).is_some_and(|entry| entry.state != State::Synced)
    }

    pub fn held_in(&self, member: &str) -> bool {
        self.holders.contains(member)
    }

    pub fn concerns(&self, member: &str) -> bool {
        self.held_in(member) || self.new.as_ref().map_or(true, |new| new.placement(member).is_some())
    }

    /// Values that the old definition took from a Secret may stand in any of its copies.
    pub fn may_expose_old_secrets(&self) -> bool {
        let fingerprint = self.new.as_ref().ok().map(|new| new.draft.revision.fingerprint());
        self.old
            .as_ref()
            .is_some_and(|old| old.draft.handles_secrets && Some(old.draft.revision.fingerprint()) != fingerprint)
    }
}
