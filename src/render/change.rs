//! One override, evaluated for one member.

use serde_json::Value;

use super::{
    clean::OWN_MARKS,
    json::items,
    not_allowed,
    patch::{self, Carried},
    place::identify,
};
use crate::model::{Extent, Failure, ObjectKey};

/// Even an empty override takes time to apply, so each use counts for this much.
const LEAST_BYTES: usize = 256;

pub(super) struct EvaluatedOverride {
    merge: Option<Value>,
    patch: Value,
    pub bytes: usize,
    pub tree: usize,
}

impl EvaluatedOverride {
    pub fn new(merge: Option<Value>, patch: Value) -> Self {
        let extents = merge.iter().chain([&patch]).map(Extent::of);
        let (bytes, tree) = extents.fold((0, 0), |(bytes, tree), extent| (bytes + extent.bytes, tree + extent.tree));
        Self { merge, patch, bytes: bytes.max(LEAST_BYTES), tree: tree.max(LEAST_BYTES) }
    }

    pub fn apply(&self, key: &ObjectKey, object: &mut Value, carried: &mut Carried) -> Result<(), Failure> {
        self.merge.iter().for_each(|merge| patch::merge(object, merge));
        patch::apply(object, items(&self.patch), carried)?;
        if identify(object).ok().as_ref() != Some(key) {
            return Err(not_allowed("may not change an object's group, kind, namespace or name"));
        }
        let is_set =
            |mark: &&&str| ["labels", "annotations"].iter().any(|map| object["metadata"][map].get(**mark).is_some());
        OWN_MARKS.iter().find(is_set).map_or(Ok(()), |mark| Err(not_allowed(format!("may not set {mark}"))))
    }
}
