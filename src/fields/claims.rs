//! Who claims one place in an object.

use serde_json::Value;
use smallvec::SmallVec;

use super::{
    managers::{Manager, Role},
    path::{Path, Step},
    set::{ListKeys, child, is_leaf, item_nodes},
};

/// The managers that claim a place or something inside it, each with its node there.
pub(super) type Claims<'a> = SmallVec<[(Manager<'a>, &'a Value); 2]>;

pub(super) fn claims_to_field<'a>(claims: &Claims<'a>, name: &str) -> Claims<'a> {
    claims.iter().filter_map(|(it, node)| Some((*it, child(node, name)?))).collect()
}

/// Collects the largest places in `value` that fedsync claims and nobody else does.
pub(super) fn find_own_parts(value: &Value, claims: &Claims<'_>, path: &mut Path, found: &mut Vec<Path>) {
    if !is_ours(claims) {
        return;
    }
    if claims.iter().all(|(it, _)| it.role == Role::Ours || !has_a_say(it)) {
        return found.push(path.clone());
    }
    let mut enter = |step: Step, value: &Value, claims: Claims<'_>| {
        path.0.push(step);
        find_own_parts(value, &claims, path, found);
        path.0.pop();
    };
    for (name, value) in value.as_object().into_iter().flatten() {
        enter(Step::Field(name.clone()), value, claims_to_field(claims, name));
    }
    let (Value::Array(list), Some(keys)) = (value, list_keys(claims)) else { return };
    let nodes: Vec<_> = claims.iter().map(|(manager, node)| (*manager, item_nodes(node))).collect();
    for (index, item) in list.iter().enumerate() {
        let identity = keys.identity(item);
        let claims = nodes.iter().filter_map(|(it, all)| Some((*it, *all.get(&identity)?))).collect();
        enter(Step::Item { identity, index }, item, claims);
    }
}

pub(super) fn is_ours(claims: &Claims<'_>) -> bool {
    claims.iter().any(|(manager, _)| manager.role == Role::Ours)
}

pub(super) fn has_a_say(manager: &Manager<'_>) -> bool {
    !matches!(manager.role, Role::Restorer | Role::OwnPatch)
}

/// Whether it is claimed, and only as a whole.
pub(super) fn is_atomic(claims: &Claims<'_>) -> bool {
    !claims.is_empty() && claims.iter().all(|(_, node)| is_leaf(node))
}

pub(super) fn list_keys(claims: &Claims<'_>) -> Option<ListKeys> {
    ListKeys::of(claims.iter().map(|(_, node)| *node))
}
