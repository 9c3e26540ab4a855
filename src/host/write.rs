//! One write to one of fedsync's objects on the host. Each names the resourceVersion that it was decided on.

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::{Map, Value, json};

use super::{events::Notice, metadata::Metadata};
use crate::{
    api::{DefinitionStatus, GROUP, MEMBER_CLUSTER, MemberStatus, SourceStatus, VERSION},
    model::{Refusal, Resource, SourceKey},
    plan::{Now, Record, as_stored},
    runtime::Request,
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WriteTarget {
    Source(SourceKey),
    Definition(Arc<str>),
    Member(Arc<str>),
}

#[derive(Debug)]
pub struct Write {
    pub target: WriteTarget,
    pub uid: Arc<str>,
    /// The resourceVersion that it was decided on.
    pub guard: CompactString,
    pub change: WriteBody,
    /// To be recorded once it has landed.
    pub events: Vec<Value>,
    resource: Resource,
    finalizers: Value,
}

#[derive(Debug)]
pub enum WriteBody {
    /// A source's record, and the finalizer unless it has no members.
    Record(Record),
    Finalizer(bool),
    SourceStatus(SourceStatus),
    DefinitionStatus(DefinitionStatus),
    /// With the version of the kinds in it.
    MemberStatus(MemberStatus, u64),
    /// These two have annotations.
    CreateMember(Map<String, Value>),
    Annotate(Map<String, Value>),
    Delete,
}

impl WriteTarget {
    fn namespace(&self) -> &str {
        match self {
            Self::Source(key) => key.namespace(),
            Self::Definition(_) | Self::Member(_) => "",
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Source(key) => key.name(),
            Self::Definition(name) | Self::Member(name) => name,
        }
    }
}

impl Write {
    pub fn new(target: WriteTarget, resource: Resource, metadata: &Metadata, change: WriteBody) -> Self {
        let finalizers = match &change {
            WriteBody::Record(record) => metadata.finalizers(!record.members.is_empty()),
            WriteBody::Finalizer(wanted) => metadata.finalizers(*wanted),
            _ => Value::Null,
        };
        let (uid, guard) = (metadata.uid.clone(), metadata.version.clone());
        Self { target, uid, guard, change, events: Vec::new(), resource, finalizers }
    }

    pub fn with_events(mut self, notices: impl IntoIterator<Item = Notice>, now: Now) -> Self {
        let (namespace, name) = (self.target.namespace(), self.target.name());
        self.events.extend(notices.into_iter().map(|it| it.event(&self.resource, namespace, name, &self.uid, now)));
        self
    }

    pub fn is_status(&self) -> bool {
        matches!(self.change, WriteBody::SourceStatus(_) | WriteBody::DefinitionStatus(_) | WriteBody::MemberStatus(..))
    }

    /// Whether the refusal says that the object is gone.
    pub fn finds_nothing(&self, refusal: &Refusal) -> bool {
        refusal.is_not_found(&self.resource, self.target.name())
    }

    /// Whether the object has changed or gone since the write was decided, which its watch is about to tell.
    pub fn is_stale(&self, refusal: &Refusal) -> bool {
        refusal.code() == Some(409) || self.finds_nothing(refusal)
    }

    pub fn path(&self) -> String {
        self.resource.object(self.target.namespace(), self.target.name())
    }

    pub fn body(&self) -> Value {
        let status = |status: Value| {
            json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": self.guard},
                {"op": "add", "path": "/status", "value": status},
            ])
        };
        match &self.change {
            WriteBody::Record(record) => json!({"metadata": {
                "resourceVersion": self.guard,
                "finalizers": self.finalizers,
                "annotations": record.annotations(),
            }}),
            WriteBody::Finalizer(_) => {
                json!({"metadata": {"resourceVersion": self.guard, "finalizers": self.finalizers}})
            }
            WriteBody::SourceStatus(value) => status(json!(as_stored(value))),
            WriteBody::DefinitionStatus(value) => status(json!(value)),
            WriteBody::MemberStatus(value, _) => status(json!(value)),
            WriteBody::Annotate(annotations) => {
                json!({"metadata": {"resourceVersion": self.guard, "annotations": annotations}})
            }
            WriteBody::CreateMember(annotations) => json!({
                "apiVersion": format!("{GROUP}/{VERSION}"),
                "kind": MEMBER_CLUSTER,
                "metadata": {"name": self.target.name(), "annotations": annotations},
                "spec": {},
            }),
            WriteBody::Delete => json!({"preconditions": {"uid": self.uid, "resourceVersion": self.guard}}),
        }
    }

    pub fn request(&self) -> Request {
        let (path, body) = (self.path(), self.body());
        match &self.change {
            WriteBody::CreateMember(_) => Request::post(self.resource.collection(""), &body).metadata_only(),
            WriteBody::Delete => Request::delete(path, &body),
            _ if self.is_status() => Request::json_patch(format!("{path}/status"), &body).metadata_only(),
            _ => Request::merge_patch(path, &body).metadata_only(),
        }
    }
}
