//! What is kept of a live object: enough to judge ownership, drift, removal and health.

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::Value;

use crate::{
    api::{DeletionPolicy, marks},
    model::{Failure, Meta, ObjectKey, SourceKey, Stamp, canonical, fingerprint, own_policy},
    render,
};

#[derive(Debug)]
pub struct LiveCopy {
    pub version: Preconditions,
    pub holder: Holder,
    /// It has our label, so the watch tells when it changes.
    pub watched: bool,
    pub terminating: bool,
    /// `fedsync.io/suspend`.
    pub suspended: bool,
    pub deletion_policy: Option<DeletionPolicy>,
    pub replicas: Option<i64>,
    /// Kubernetes' own autoscaler was the last to scale it.
    pub scaled_by_autoscaler: bool,
    pub unhealthy: Option<Box<Failure>>,
    /// The other field manager that wrote it last.
    pub last_writer: Option<Box<str>>,
    /// Changes with anything but the status.
    pub content_hash: u64,
    /// Changes when a field that we set does: another writer takes the field out of our
    /// `managedFields` entry. While it stays the same, so does `drift`.
    pub owned_fields_hash: u64,
    pub drift: DriftCheck,
    pub allocated: Option<Box<Allocated>>,
    /// The whole object, if an expression reads it.
    pub body: Option<Arc<[u8]>>,
}

/// The state in which an object was judged. A write to any other state is refused.
#[derive(Debug, Clone, PartialEq)]
pub struct Preconditions {
    pub uid: Box<str>,
    pub resource_version: CompactString,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Holder {
    Source(SourceKey, Stamp),
    Federation(Box<str>),
    Nobody { orphaned_from: Option<Box<str>> },
}

/// Whether the object still holds the content that its stamp names.
#[derive(Debug, Clone, PartialEq)]
pub enum DriftCheck {
    /// Not compared yet. Holds the `fieldsV1` of our entry.
    Unchecked(Arc<[u8]>),
    Drifted,
    /// Only `spec.replicas` differs, which may be an autoscaler's doing.
    OtherReplicas,
    Intact,
}

/// What a Service or a claim has been given in the member, and its replacement may need.
#[derive(Debug, Default)]
pub struct Allocated {
    pub ips: Vec<String>,
    pub node_ports: Vec<String>,
    pub load_balancer: bool,
    pub storage_class: String,
}

impl LiveCopy {
    pub fn new(federation: &str, key: &ObjectKey, object: &Value) -> Self {
        let entries = || managers(object);
        let scaler = entries().find(|entry| entry["subresource"] == "scale");
        // An entry for the scale subresource has no time, and counts as the newest.
        let others =
            entries().filter(|entry| entry["manager"] != marks::FIELD_MANAGER && entry["subresource"] != "status");
        let last_writer = others.max_by_key(|entry| entry["time"].as_str().unwrap_or("~"));
        let mut fields = our_fields(object).clone();
        mark_emptied(&mut fields, object, &entries().map(|entry| &entry["fieldsV1"]).collect::<Vec<_>>());
        Self {
            version: Preconditions::of(object),
            holder: holder(federation, key, object),
            watched: object.label(marks::FEDERATION) == Some(federation),
            terminating: object.is_deleting(),
            suspended: object.annotation(marks::SUSPEND) == Some("true"),
            deletion_policy: own_policy(object),
            replicas: object["spec"]["replicas"].as_i64(),
            scaled_by_autoscaler: scaler.is_some_and(|entry| entry["manager"] == "kube-controller-manager"),
            unhealthy: render::unhealthy(key.kind(), object).map(Box::new),
            last_writer: last_writer.and_then(|entry| entry["manager"].as_str()).map(Box::from),
            content_hash: content(object),
            owned_fields_hash: Self::owned_fields_hash(object),
            drift: DriftCheck::Unchecked(canonical(&fields).into()),
            allocated: Allocated::of(key, &object["spec"]).map(Box::new),
            body: None,
        }
    }

    pub fn owned_fields_hash(object: &Value) -> u64 {
        fingerprint((object.uid(), object.annotation(marks::STAMP), our_fields(object), &object["spec"]["replicas"]))
    }

    pub fn owner(&self) -> Option<&SourceKey> {
        match &self.holder {
            Holder::Source(owner, _) => Some(owner),
            _ => None,
        }
    }

    /// The stamp, if `source` is the owner.
    pub fn stamp_of(&self, source: &SourceKey) -> Option<&Stamp> {
        match &self.holder {
            Holder::Source(owner, stamp) if owner == source => Some(stamp),
            _ => None,
        }
    }
}

impl Preconditions {
    pub fn of(object: &Value) -> Self {
        Self { uid: object.uid().into(), resource_version: object.resource_version().into() }
    }
}

impl Allocated {
    fn of(key: &ObjectKey, spec: &Value) -> Option<Self> {
        let items = |field: &str| spec[field].as_array().into_iter().flatten();
        if key.kind().is("", "Service") {
            let ports = items("ports").map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
            Some(Self {
                ips: items("clusterIPs").filter_map(Value::as_str).map(Into::into).collect(),
                node_ports: ports.filter(|port| port.is_number()).map(Value::to_string).collect(),
                load_balancer: spec["type"] == "LoadBalancer",
                ..Self::default()
            })
        } else {
            let class = spec["storageClassName"].as_str().filter(|_| key.kind().is("", "PersistentVolumeClaim"))?;
            Some(Self { storage_class: class.into(), ..Self::default() })
        }
    }
}

fn managers(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn our_fields(object: &Value) -> &Value {
    let ours = managers(object).find(|entry| entry["manager"] == marks::FIELD_MANAGER && entry["operation"] == "Apply");
    ours.map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

/// A free-form map that lost its last field of ours is recorded like an atomic map that we own whole.
/// It shows in the map being empty, or in some manager owning a field inside it.
fn mark_emptied(ours: &mut Value, live: &Value, all: &[&Value]) {
    let Some(fields) = ours.as_object_mut() else { return };
    let has_fields = |entry: &&Value| entry.as_object().is_some_and(|entry| !entry.is_empty());
    if fields.is_empty() && live.as_object().is_some_and(|map| map.is_empty() || all.iter().any(has_fields)) {
        fields.insert(".".into(), Value::Object(Default::default()));
    }
    for (key, inner) in fields {
        if let Some(live) = key.strip_prefix("f:").and_then(|name| live.get(name)).filter(|live| live.is_object()) {
            mark_emptied(inner, live, &all.iter().map(|entry| &entry[key]).collect::<Vec<_>>());
        }
    }
}

fn holder(federation: &str, key: &ObjectKey, object: &Value) -> Holder {
    if let Some((owner, stamp)) = Stamp::read(federation, key, object) {
        return Holder::Source(owner, stamp);
    }
    match object.label(marks::FEDERATION) {
        Some(other) if other != federation => Holder::Federation(other.into()),
        _ => Holder::Nobody { orphaned_from: object.annotation(marks::ORPHANED_FROM).map(Box::from) },
    }
}

fn content(object: &Value) -> u64 {
    let fields = object.as_object().into_iter().flatten();
    let fields: Vec<_> =
        fields.filter(|(name, _)| !matches!(name.as_str(), "status" | "metadata" | "apiVersion")).collect();
    let metadata =
        ["uid", "labels", "annotations", "finalizers", "deletionTimestamp"].map(|name| &object["metadata"][name]);
    fingerprint((fields, metadata))
}
