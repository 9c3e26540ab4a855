//! What rendering asks of a member, and what it gives back.

use std::{collections::BTreeMap, fmt, sync::Arc};

use bytes::Bytes;
use serde_json::Value;

use super::traits::Traits;
use crate::model::{Failure, GroupKind, Hash, Inputs, ObjectKey, Query};

/// What is known about the member that is being rendered for.
pub trait Member {
    /// Whether the kind is namespaced there; `None` if the member is not known to serve it.
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool>;
    /// Whether an object of this kind would be a source there: the member is the host, and a definition names the kind.
    fn is_instance_kind(&mut self, _kind: &GroupKind) -> bool {
        false
    }
    /// The live copy, once it holds this body. Asked only for bodies with `read` set.
    fn copy(&mut self, body: &Body) -> Option<Value>;
    /// The objects that match, sorted; `Ok(None)` until they have been read.
    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure>;
}

/// One wanted copy.
#[derive(Clone, PartialEq)]
pub struct Body {
    pub key: ObjectKey,
    pub version: Arc<str>,
    /// Canonical JSON, without fedsync's marks.
    pub json: Bytes,
    /// Of the content, leaving out the `keep` paths.
    pub hash: Hash,
    /// Of the whole body, if `hash` leaves `createOnly` fields out.
    pub create_only_hash: u64,
    /// The memory that it takes once parsed.
    pub tree: u32,
    /// `json` is the revision's own, so keeping it costs nothing.
    pub is_shared: bool,
    /// The longest chain of dependencies below it in the graph.
    pub depth: u16,
    /// JSON Pointers whose live value stands once the copy exists.
    pub keep: Vec<String>,
    /// An expression reads the live copy.
    pub read: bool,
    /// It is a Secret, or may hold values read from one.
    pub sensitive: bool,
    /// `fedsync.io/on-immutable: Recreate`.
    pub recreate: bool,
    /// `spec.replicas`, unless it is among the `keep` paths.
    pub replicas: Option<i64>,
    /// Its replicas are a share of a split.
    pub split: bool,
    /// It comes from the host object of the same identity.
    pub is_template: bool,
    /// A `health` rule judges it, so kstatus does not.
    pub has_health_rule: bool,
    /// That rule, or the `readyWhen` of its resource in a definition, does not hold.
    pub fails_health_rule: bool,
    /// Another source's copy will do, if it has the same content.
    pub is_shareable: bool,
    pub coming: Coming,
    /// `None` stands for the default.
    pub traits: Option<Arc<Traits>>,
}

/// For a member that stays at an earlier revision: what the revision that it waits for makes of an object.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Coming {
    /// It has the same content, or none is waited for.
    #[default]
    Same,
    /// It has other content, whose hash starts so.
    Other(u32),
    /// It lacks the object, or is not known.
    Absent,
    /// Only it has the object. The body is a claim, and is not written.
    Only,
}

impl Body {
    pub fn traits(&self) -> &Traits {
        static NONE: Traits = Traits { wave: None, hook: None, release: None, draw: None, configs: Vec::new() };
        self.traits.as_deref().unwrap_or(&NONE)
    }

    /// Whether the two are equal and share their JSON, which is found without reading it.
    pub(super) fn is(&self, other: &Self) -> bool {
        let bare = |body: &Self| Self { json: Bytes::new(), ..body.clone() };
        self.json.as_ptr_range() == other.json.as_ptr_range() && bare(self) == bare(other)
    }
}

/// Leaves the content out, since it may be a Secret's.
impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("key", &self.key).field("version", &self.version).finish_non_exhaustive()
    }
}

/// Something that went wrong with one resource, or with all.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// Such as `ConfigMap/settings`, or a resource id; empty if it concerns the whole source.
    pub object: String,
    pub failure: Failure,
}

/// A source as rendered for one member.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rendered {
    /// In the order of the source. No two have the same key.
    pub bodies: Vec<Body>,
    pub problems: Vec<Problem>,
    /// One line for each resource whose inputs are not there yet.
    pub waiting: Vec<String>,
    /// One line for each `readyWhen` that does not hold.
    pub unready: Vec<String>,
    pub warnings: Vec<String>,
    pub outputs: Option<Value>,
    /// What was read from the member that decides which objects there are.
    pub inputs: Inputs,
    /// Some object has a wave or is a hook, perhaps one that failed to render.
    pub is_staged: bool,
    /// The revision that the member waits for may have objects that are not among the bodies.
    pub lacks_claims: bool,
}

impl Rendered {
    /// Of a source that fails as a whole.
    pub fn failed(failure: Failure) -> Self {
        Self { problems: vec![Problem { object: String::new(), failure }], ..Self::default() }
    }

    /// Adds what the revision that the member waits for renders to, if that is known.
    pub(super) fn claim(&mut self, coming: Option<Self>) {
        self.lacks_claims = !coming.as_ref().is_some_and(Self::is_complete);
        let coming = coming.into_iter().flat_map(|coming| coming.bodies);
        let mut coming: BTreeMap<ObjectKey, Body> = coming.map(|body| (body.key.clone(), body)).collect();
        for body in &mut self.bodies {
            body.coming = match coming.remove(&body.key) {
                Some(other) if other.hash == body.hash => Coming::Same,
                Some(other) => Coming::Other(other.hash.prefix()),
                None => Coming::Absent,
            };
        }
        self.bodies.extend(coming.into_values().map(|body| Body { coming: Coming::Only, ..body }));
    }

    /// Only a complete render may cause deletions.
    pub fn is_complete(&self) -> bool {
        self.problems.is_empty() && self.waiting.is_empty() && !self.lacks_claims
    }
}
