//! What a prediction asks of one member. Nothing that is asked here changes it.

use std::sync::Arc;

use serde_json::Value;

use super::{edits::Edit, quota::Limit};
use crate::{
    api::MemberStatus,
    model::{Apis, Cluster, Failure, GroupKind, ObjectKey, Query, SourceKey},
    render::{Body, Rendered},
    rules::Purpose,
};

/// What the host and the config file say of a member.
pub struct MemberFacts {
    pub cluster: Arc<Cluster>,
    /// Its place among the registered clusters.
    pub index: usize,
    pub status: MemberStatus,
    pub federation: String,
    pub suspended: bool,
    pub drained: bool,
    pub is_host: bool,
    /// So there are no credentials to ask it with.
    pub has_agent: bool,
    /// `None` without the config file.
    pub max_deletes: Option<usize>,
}

/// One write, as the daemon would make it.
pub struct Apply<'a> {
    pub body: &'a Body,
    /// The body with the live values that it keeps.
    pub object: &'a Value,
    /// The object that has its name.
    pub stored: Option<&'a Value>,
    pub purpose: Purpose,
    pub identity: Option<Arc<str>>,
    pub create_namespace: bool,
    /// A refusal may quote a Secret's values.
    pub sensitive: bool,
}

pub trait DryRun {
    /// Whether the kind is namespaced there; `None` if that is not known.
    fn scope(&mut self, kind: &GroupKind) -> Option<bool>;
    /// What a chart is told of the member.
    fn apis(&mut self) -> Result<Apis, Failure>;
    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure>;
    /// Makes up for what this way of asking cannot find out.
    fn amend(&self, rendered: &mut Rendered, source: &SourceKey);
    /// The object that has the body's name.
    fn get(&mut self, body: &Body) -> Result<Option<Value>, Failure>;
    /// Objects among which are all the source's copies. `notes` takes what could not be searched.
    fn copies(&mut self, edit: &Edit, notes: &mut Vec<String>) -> Vec<(ObjectKey, Value)>;
    /// The object as it would be.
    fn apply(&mut self, apply: &Apply<'_>) -> Result<Value, Failure>;
    /// Whether only the existing object keeps this one from being created.
    fn check_recreatable(&mut self, apply: &Apply<'_>) -> Result<(), Failure>;
    /// Deletes the object, or changes its marks.
    fn remove(&mut self, key: &ObjectKey, deletes: bool, identity: Option<Arc<str>>) -> Result<(), Failure>;
    /// The limits on the number of such objects, each with the room that it has now.
    fn limits(&mut self, key: &ObjectKey) -> Vec<(Limit, i128)>;
}
