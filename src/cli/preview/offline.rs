//! Stands for a member that cannot be asked: it holds what it is sent, and the objects in the files.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    cli::shared::kinds,
    model::{Failure, GroupKind, Meta, Query, kind_of},
    render::{Body, Member},
};

pub struct Offline {
    /// Those that are neither sources nor definitions.
    pub objects: Vec<Value>,
    /// From the CRDs among the objects and inside the sources.
    scopes: HashMap<GroupKind, bool>,
}

impl Offline {
    /// `namespace` is given to the namespaced objects that name none, as kubectl would.
    pub fn new<'a>(library: &super::Library, manifests: impl IntoIterator<Item = &'a Value>, namespace: &str) -> Self {
        let (mut objects, mut scopes) = (Vec::new(), HashMap::new());
        for manifest in manifests {
            let inner = manifest["spec"]["resources"].as_array().into_iter().flatten();
            scopes.extend(inner.chain([manifest]).filter(|object| kind_of(object).is_crd()).map(scope_of));
            if matches!(library.role(manifest), super::Role::Other) {
                objects.push(manifest.clone());
            }
        }
        let mut offline = Self { objects: Vec::new(), scopes };
        for mut object in objects {
            let is_unplaced = object.namespace().is_empty() && offline.scope(&kind_of(&object)) != Some(false);
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut).filter(|_| is_unplaced) {
                metadata.insert("namespace".into(), namespace.into());
            }
            offline.objects.push(object);
        }
        offline
    }

    pub fn scope(&self, kind: &GroupKind) -> Option<bool> {
        kinds::is_namespaced(kind).or_else(|| self.scopes.get(kind).copied())
    }
}

/// The kind that a CRD defines, and whether it is namespaced.
pub(super) fn scope_of(crd: &Value) -> (GroupKind, bool) {
    let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    (GroupKind::new(text("/spec/group"), text("/spec/names/kind")), text("/spec/scope") != "Cluster")
}

impl Member for &Offline {
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool> {
        self.scope(kind)
    }

    fn copy(&mut self, body: &Body) -> Option<Value> {
        serde_json::from_slice(&body.json).ok()
    }

    /// Finding nothing here says nothing about a real member, so it reads as not yet known.
    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        let matches = |object: &&Value| {
            kind_of(object) == query.kind && query.matches(object.namespace(), object.name(), &object.labels())
        };
        let mut found: Vec<Value> = self.objects.iter().filter(matches).cloned().collect();
        found.sort_by(|one, other| (one.namespace(), one.name()).cmp(&(other.namespace(), other.name())));
        Ok(Some(found).filter(|found| !found.is_empty()))
    }
}
