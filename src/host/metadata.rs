//! The version and finalizers of a host object, as known from its watch or from our own writes.

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::Value;

use crate::{api::marks::FINALIZER, model::Meta};

#[derive(Debug, Default)]
pub struct Metadata {
    pub uid: Arc<str>,
    pub version: CompactString,
    pub deleting: bool,
    pub finalizer: bool,
    /// Those of other controllers.
    other_finalizers: Box<[String]>,
    /// Versions that our writes have replaced, and that the watch may still deliver. Each write
    /// is guarded by the version before it, so no other version can be older than `version`.
    superseded: Vec<CompactString>,
}

impl Metadata {
    /// Takes what a watch delivered. False if it is no news.
    pub fn observe(&mut self, object: &Value) -> bool {
        let version = object.resource_version();
        if *self.uid == *object.uid() {
            if self.superseded.iter().any(|old| **old == *version) {
                return false;
            }
            if *self.version == *version {
                self.superseded = Vec::new();
                return false;
            }
        }
        *self = Self {
            uid: object.uid().into(),
            version: version.into(),
            deleting: object.is_deleting(),
            finalizer: object.finalizers().any(|name| name == FINALIZER),
            other_finalizers: object.finalizers().filter(|name| *name != FINALIZER).map(Into::into).collect(),
            superseded: Vec::new(),
        };
        true
    }

    /// A new list begins, and no earlier event can follow. If it has a version that was replaced, the host was restored.
    pub fn start_list(&mut self) {
        self.superseded = Vec::new();
    }

    /// Takes the reply to a write that was guarded by `guard`. False if the watch is already ahead.
    pub fn advance(&mut self, guard: &str, reply: &Value) -> bool {
        if *self.version != *guard {
            return false;
        }
        let version = reply.resource_version();
        if !version.is_empty() && version != guard {
            self.superseded.push(std::mem::replace(&mut self.version, version.into()));
        }
        true
    }

    /// Whether it is being deleted with `--cascade=orphan`.
    pub fn orphans_dependents(&self) -> bool {
        self.deleting && self.other_finalizers.iter().any(|name| name == "orphan")
    }

    /// `metadata.finalizers`, with or without ours.
    pub fn finalizers(&self, ours: bool) -> Value {
        self.other_finalizers.iter().map(String::as_str).chain(ours.then_some(FINALIZER)).collect()
    }
}
