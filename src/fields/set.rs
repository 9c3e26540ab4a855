//! Field sets, as `managedFields` holds them in `fieldsV1`.
//!
//! A field set is a tree. `f:NAME` is a field of a map, `k:{...}` a list item by its keys, `v:JSON` an
//! item of a set, and `.` the node itself. A node without children is owned whole.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value};

use super::path::Step;

pub(super) fn is_leaf(node: &Value) -> bool {
    node.as_object().is_some_and(Map::is_empty)
}

pub(super) fn child<'a>(node: &'a Value, field: &str) -> Option<&'a Value> {
    node.get(format!("f:{field}"))
}

/// The nodes of a list's items, by their identity.
pub(super) fn item_nodes(node: &Value) -> HashMap<Value, &Value> {
    node.as_object().into_iter().flatten().filter_map(|(name, node)| Some((identity(name)?, node))).collect()
}

fn identity(name: &str) -> Option<Value> {
    serde_json::from_str(name.strip_prefix("k:").or_else(|| name.strip_prefix("v:"))?).ok()
}

/// How the items of one list are told apart. With no keys, it is a set.
pub(super) struct ListKeys(BTreeSet<String>);

impl ListKeys {
    /// `None` if none of the list's `nodes` has an item, as is so for an atomic list.
    pub fn of<'a>(nodes: impl Iterator<Item = &'a Value>) -> Option<Self> {
        let names = nodes.filter_map(Value::as_object).flat_map(Map::keys);
        let mut items = names.filter_map(|name| Some((name.starts_with("k:"), identity(name)?))).peekable();
        items.peek()?;
        let keys = items.filter_map(|(has_keys, identity)| match identity {
            Value::Object(keys) if has_keys => Some(keys.into_iter().map(|(key, _)| key)),
            _ => None,
        });
        Some(Self(keys.flatten().collect()))
    }

    pub fn contains(&self, field: &str) -> bool {
        self.0.contains(field)
    }

    pub fn identity(&self, item: &Value) -> Value {
        match item.as_object().filter(|_| !self.0.is_empty()) {
            Some(map) => {
                let key = |name: &String| Some((name.clone(), map.get(name).filter(|it| !it.is_null())?.clone()));
                Value::Object(self.0.iter().filter_map(key).collect())
            }
            None => item.clone(),
        }
    }

    /// For each item of a manifest's list, its place among `identities`. No place is given twice.
    /// `is_default` says whether an identity has, for a key, what the server gives to an item without it.
    pub fn locate(
        &self,
        items: &[Value],
        identities: &[Value],
        is_default: impl Fn(&Value, &str) -> bool,
    ) -> Vec<Option<usize>> {
        let mut free: HashMap<&Value, usize> = identities.iter().enumerate().rev().map(|(at, it)| (it, at)).collect();
        let own: Vec<Value> = items.iter().map(|item| self.identity(item)).collect();
        let mut places: Vec<_> = own.iter().map(|identity| free.remove(identity)).collect();

        // A key that the manifest leaves out, such as a port's protocol, has the server's default.
        let mut free: HashSet<usize> = free.into_values().collect();
        for (place, own) in places.iter_mut().zip(&own).filter(|(place, _)| place.is_none()) {
            let is_partial = |given: &&Map<_, _>| given.values().filter(|value| **value != "").count() < self.0.len();
            let Some(given) = own.as_object().filter(is_partial) else { continue };
            let has = |identity: &Value, key: &String| match given.get(key).filter(|value| **value != "") {
                Some(value) => identity[key] == *value,
                None => is_default(identity, key),
            };
            let fits = |at: &&usize| self.0.iter().all(|key| has(&identities[**at], key));
            *place = free.iter().filter(fits).min().copied();
            free.retain(|at| Some(*at) != *place);
        }
        places
    }
}

/// Moves the subtree at `path` out of `node`, into a field set of its own.
pub(super) fn split_off(node: &mut Value, path: &[Step]) -> Option<Value> {
    let (step, rest) = path.split_first()?;
    let map = node.as_object_mut()?;
    let name = match step {
        Step::Field(name) => format!("f:{name}"),
        Step::Item { identity: wanted, .. } => map.keys().find(|name| identity(name).as_ref() == Some(wanted))?.clone(),
    };
    let part = if rest.is_empty() { map.remove(&name)? } else { split_off(map.get_mut(&name)?, rest)? };
    // A node that lost its last child must not read as owned whole.
    if map.get(&name).is_some_and(is_leaf) {
        map.remove(&name);
    }
    Some(Value::Object(Map::from_iter([(name, part)])))
}

pub(super) fn unite(into: &mut Value, other: Value) {
    let (Value::Object(into), Value::Object(other)) = (into, other) else { return };
    for (name, node) in other {
        match into.get_mut(&name) {
            Some(existing) => unite(existing, node),
            None => drop(into.insert(name, node)),
        }
    }
}
