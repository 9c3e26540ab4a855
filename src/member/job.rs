//! What a worker asks its driver to do, and what comes back.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Notify;

use super::{found::Found, recipe::Recipe};
use crate::{
    model::{Access, Apis, Failure, Hash, ObjectKey, Query, Resource, SourceKey, Stamp},
    protocol::{Report, Summary},
    rules::{Baseline, Marks, Preconditions, Purpose},
    runtime::Watch,
};

#[derive(Debug, Clone)]
pub enum Job {
    /// Is the member healthy, and which cluster is it?
    Probe {
        number: u64,
    },
    Discover {
        group: Box<str>,
    },
    ReadApis,
    Review {
        access: Arc<Access>,
    },
    Lookup {
        query: Query,
        resource: Box<Resource>,
    },
    Object(Box<ObjectJob>),
}

#[derive(Debug, Clone)]
pub struct ObjectJob {
    pub key: ObjectKey,
    pub resource: Resource,
    pub identity: Option<Arc<str>>,
    pub operation: Operation,
    pub source: SourceKey,
    pub content: Content,
    /// Notified if what the request was decided on changes. One that still waits for memory is then not sent.
    pub recalled: Arc<Notify>,
}

/// The body that is wanted of the object; empty if none is.
#[derive(Debug, Clone, Default)]
pub struct Content {
    pub hash: Hash,
    pub json: Bytes,
    /// What makes `json`, if that is not at hand.
    pub recipe: Option<Arc<Recipe>>,
    /// The memory that it takes once parsed.
    pub tree: usize,
}

#[derive(Debug, Clone)]
pub enum Operation {
    Get,
    Apply(Box<Apply>),
    Delete(Preconditions),
    /// Changes only the marks, to orphan a copy or to pass it to another source.
    PatchMarks {
        preconditions: Preconditions,
        labels: Value,
        annotations: Value,
    },
}

#[derive(Debug, Clone)]
pub struct Apply {
    pub federation: Arc<str>,
    pub owner: SourceKey,
    pub stamp: Stamp,
    /// The object to change. Without one, the write can only create.
    pub preconditions: Option<Preconditions>,
    pub purpose: Purpose,
    /// It is a dry run, to find out what the member makes of the body.
    pub verifies: bool,
    /// The object holds more than fedsync's own fields.
    pub reads_first: bool,
    pub keep: Vec<String>,
    pub marks: WriteMarks,
    pub create_namespace: bool,
    /// Delete the object if an immutable field stands in the way.
    pub recreate: bool,
    pub sensitive: bool,
}

/// What a write puts on the copy besides its body and its stamp.
#[derive(Debug, Clone, Copy, Default)]
pub struct WriteMarks {
    pub always: Marks,
    /// The new `fedsync.io/config`, if the write turns out to change the data.
    pub if_changed: Option<Timestamp>,
}

#[derive(Debug)]
pub enum Outcome {
    Probe {
        number: u64,
        result: Result<Identity, Failure>,
    },
    Discover {
        group: Box<str>,
        result: Result<Vec<Resource>, Failure>,
    },
    Apis(Result<Apis, Failure>),
    Review {
        access: Arc<Access>,
        result: Result<Rights, Failure>,
    },
    Lookup {
        query: Query,
        result: Result<Found, Failure>,
    },
    /// With the content's JSON, for comparing the object with it.
    Object {
        key: ObjectKey,
        result: ObjectOutcome,
        content: Content,
    },
    Render(Arc<Recipe>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Identity {
    /// Empty if the credentials may not read it.
    pub uid: String,
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rights {
    Allowed,
    Denied,
    /// A fingerprint of all the rules, where no single review tells.
    Rules(u64),
}

/// How a job on an object ended.
#[derive(Debug)]
pub enum ObjectOutcome {
    /// The object as it now is.
    Present(Value),
    /// The member accepted the `content` that has this hash.
    Applied {
        object: Value,
        warnings: Vec<String>,
        content: Hash,
        baseline: Baseline,
    },
    /// The same, in a dry run.
    Verified {
        content: Hash,
        baseline: Baseline,
    },
    Absent,
    /// A delete was accepted. The object `lingers` if finalizers or a grace period keep it.
    Deleted {
        lingers: bool,
    },
    Failed(Failure),
    /// It may have landed, or may yet.
    Unknown(Failure),
    /// It was recalled before anything was sent.
    Unsent,
}

/// Names one run of a watch. Events of an earlier run are ignored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchId(pub u64);

#[derive(Debug)]
pub enum Output {
    Report(SourceKey, Report),
    Summary(Box<Summary>),
    Watch(WatchId, Box<Watch>),
    Unwatch(WatchId),
    /// To be made, whatever becomes of the connection.
    Render(Arc<Recipe>),
    /// Drop every request and connection, probes aside. No outcome follows for them.
    Disconnect,
    ReloadCredentials,
}
