//! Reads a Kubernetes object held as JSON. What is absent reads as empty.

use serde_json::Value;

use super::{GroupKind, ObjectKey, split_api_version};
use crate::api::{DeletionPolicy, Labels, marks};

/// Where a workload has its replicas.
pub const REPLICAS: &str = "/spec/replicas";

pub trait Meta {
    /// A string field of `metadata`.
    fn meta(&self, field: &str) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn labels(&self) -> Labels;
    fn generation(&self) -> i64;
    fn finalizers(&self) -> impl Iterator<Item = &str>;

    fn name(&self) -> &str {
        self.meta("name")
    }

    fn namespace(&self) -> &str {
        self.meta("namespace")
    }

    fn uid(&self) -> &str {
        self.meta("uid")
    }

    fn resource_version(&self) -> &str {
        self.meta("resourceVersion")
    }

    fn is_deleting(&self) -> bool {
        !self.meta("deletionTimestamp").is_empty()
    }
}

impl Meta for Value {
    fn meta(&self, field: &str) -> &str {
        self["metadata"][field].as_str().unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn labels(&self) -> Labels {
        let labels = self["metadata"]["labels"].as_object().into_iter().flatten();
        labels.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
    }

    fn generation(&self) -> i64 {
        self["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    fn finalizers(&self) -> impl Iterator<Item = &str> {
        self["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }
}

pub fn kind_of(object: &Value) -> GroupKind {
    let (group, _) = split_api_version(object["apiVersion"].as_str().unwrap_or_default());
    GroupKind::new(group, object["kind"].as_str().unwrap_or_default())
}

/// Whether a HorizontalPodAutoscaler scales the workload `key`, given that they share a namespace.
pub fn scales(autoscaler: &Value, key: &ObjectKey) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let same_group =
        target["apiVersion"].as_str().is_none_or(|version| split_api_version(version).0 == &*key.kind().group);
    same_group && target["kind"] == *key.kind().kind && target["name"] == key.name()
}

/// A copy's own `fedsync.io/deletion-policy`. A value that is not understood errs towards keeping it.
pub fn own_policy(copy: &Value) -> Option<DeletionPolicy> {
    let policy = copy.annotation(marks::DELETION_POLICY)?;
    Some(if policy == "Delete" { DeletionPolicy::Delete } else { DeletionPolicy::Orphan })
}

/// What happens to a copy of `kind` when an owner with `default` lets go.
pub fn deletion_policy(kind: &GroupKind, own: Option<DeletionPolicy>, default: DeletionPolicy) -> DeletionPolicy {
    own.unwrap_or(if kind.holds_data() { DeletionPolicy::Orphan } else { default })
}

pub fn drop_managed_fields(object: &mut Value) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
}
