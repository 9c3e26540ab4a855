//! What is kept of a live object: enough to judge ownership, drift, removal and health.

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::Value;

use super::{Marks, Values, deadline::MissedDeadline, failed_hook};
use crate::{
    api::{DeletionPolicy, Reason, marks},
    fields::Managers,
    model::{Failure, Hint, Meta, ObjectKey, SourceKey, Stamp, Uid, fingerprint, own_policy},
    render::{self, Body, HookProgress},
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
    /// Changes with anything but the status.
    pub content_hash: u64,
    pub values: Values,
    /// `None` stands for the default.
    rare: Option<Box<RareFields>>,
}

/// What most copies do not have, and so take no room for.
#[derive(Debug, Default, PartialEq)]
struct RareFields {
    unhealthy: Option<Box<Failure>>,
    missed_deadline: Option<Box<MissedDeadline>>,
    last_writer: Option<Box<str>>,
    allocated: Option<Box<Allocated>>,
    body: Option<Arc<[u8]>>,
    marks: Option<Box<Marks>>,
}

/// The state in which an object was judged. A write to any other state is refused.
#[derive(Debug, Clone, PartialEq)]
pub struct Preconditions {
    pub uid: Uid,
    pub resource_version: CompactString,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Holder {
    Source(SourceKey, Stamp),
    Federation(Box<str>),
    Nobody { orphaned_from: Option<Box<str>> },
}

/// What a Service or a claim has been given in the member, and its replacement may need.
#[derive(Debug, Default, PartialEq)]
pub struct Allocated {
    pub ips: Vec<String>,
    pub node_ports: Vec<String>,
    pub load_balancer: bool,
    pub storage_class: String,
}

impl LiveCopy {
    pub fn new(federation: &str, key: &ObjectKey, object: &Value) -> Self {
        let managers = Managers::of(object);
        let entries = || managers.iter().map(|manager| manager.entry);
        let scaler = entries().find(|entry| entry["subresource"] == "scale");
        // An entry for the scale subresource has no time, and counts as the newest.
        let others =
            entries().filter(|entry| entry["manager"] != marks::FIELD_MANAGER && entry["subresource"] != "status");
        let last_writer = others.max_by_key(|entry| entry["time"].as_str().unwrap_or("~"));
        let (holder, content_hash) = (holder(federation, key, object), content(object));
        let stamp = if let Holder::Source(_, stamp) = &holder { Some(stamp) } else { None };
        let marks = Marks::read(key, object);
        let unhealthy = match marks.hook {
            None => render::unhealthy(key.kind(), object),
            Some((_, HookProgress::Running)) => Some(Failure::new(Reason::NotReady, "the hook has not completed")),
            Some((_, HookProgress::Failed)) => Some(failed_hook()),
            Some((_, HookProgress::Succeeded)) => None,
        };
        let rare = RareFields {
            unhealthy: unhealthy.map(Box::new),
            missed_deadline: MissedDeadline::of(key.kind(), object).map(Box::new),
            marks: (marks != Marks::default()).then(|| marks.into()),
            last_writer: last_writer.and_then(|entry| entry["manager"].as_str()).map(Box::from),
            allocated: Allocated::of(key, &object["spec"]).map(Box::new),
            body: None,
        };
        Self {
            version: Preconditions::of(object),
            values: Values::new(object, &managers, stamp, content_hash),
            holder,
            watched: object.label(marks::FEDERATION) == Some(federation),
            terminating: object.is_deleting(),
            suspended: object.annotation(marks::SUSPEND) == Some("true"),
            deletion_policy: own_policy(object),
            replicas: object["spec"]["replicas"].as_i64(),
            scaled_by_autoscaler: scaler.is_some_and(|entry| entry["manager"] == "kube-controller-manager"),
            content_hash,
            rare: (rare != RareFields::default()).then(|| rare.into()),
        }
    }

    pub fn unhealthy(&self) -> Option<&Failure> {
        self.rare.as_ref()?.unhealthy.as_deref()
    }

    /// Takes in what only the `earlier` state of the same object tells about its health.
    pub fn follow_health(&mut self, earlier: &Self) {
        let earlier = earlier.rare.as_ref().and_then(|rare| rare.missed_deadline.as_deref());
        if let (Some(rare), Some(earlier)) = (&mut self.rare, earlier)
            && let Some(deadline) = rare.missed_deadline.as_deref_mut().filter(|it| it.repeats(earlier))
        {
            *deadline = *earlier;
            rare.unhealthy.iter_mut().for_each(|failure| failure.hint = Hint::None);
        }
    }

    pub fn marks(&self) -> Marks {
        self.rare.as_ref().and_then(|rare| rare.marks.as_deref()).copied().unwrap_or_default()
    }

    /// The other field manager that wrote it last.
    pub fn last_writer(&self) -> Option<&str> {
        self.rare.as_ref()?.last_writer.as_deref()
    }

    pub fn allocated(&self) -> Option<&Allocated> {
        self.rare.as_ref()?.allocated.as_deref()
    }

    /// The whole object, if an expression reads it.
    pub fn body(&self) -> Option<&Arc<[u8]>> {
        self.rare.as_ref()?.body.as_ref()
    }

    pub fn keep_body(&mut self, body: Arc<[u8]>) {
        self.rare.get_or_insert_default().body = Some(body);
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

/// Whether `want` is other content than `source` last wrote to `live`.
pub fn is_edit(source: &SourceKey, live: Option<&LiveCopy>, want: &Body) -> bool {
    live.and_then(|live| live.stamp_of(source)).is_none_or(|stamp| stamp.content != want.hash)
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
