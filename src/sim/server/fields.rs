//! Server-side apply and `managedFields`. A field set is a tree of `f:NAME` keys, whose leaves are `{}`.

use serde_json::{Map, Value, json};

/// What `live` becomes when `manager` applies `body` with force.
pub fn apply(live: &Value, body: &Value, manager: &str) -> Value {
    let mut entries = entries(live);
    let own = entries.iter().position(|entry| entry["manager"] == manager && entry["operation"] == "Apply");
    let mut dropped = own.map_or(json!({}), |index| entries.remove(index)["fieldsV1"].take());
    let set = changed(&Value::Null, body);
    subtract(&mut dropped, &set);
    entries.iter().for_each(|entry| subtract(&mut dropped, &entry["fieldsV1"]));

    let mut next = live.clone();
    remove(&mut next, &dropped);
    json_patch::merge(&mut next, body);
    let taken = changed(live, &next);
    entries.iter_mut().for_each(|entry| subtract(&mut entry["fieldsV1"], &taken));
    entries.insert(own.unwrap_or(0), entry(manager, "Apply", &body["apiVersion"], set));
    store(&mut next, entries);
    next
}

/// Records that `manager` has turned `live` into `next`, by any write but an apply.
pub fn update(live: &Value, next: &mut Value, manager: &str) {
    let (taken, removed) = (changed(live, next), changed(next, live));
    let mut entries = entries(next);
    entries.iter_mut().for_each(|entry| subtract(&mut entry["fieldsV1"], &removed));
    match entries.iter_mut().find(|entry| entry["manager"] == manager && entry["operation"] == "Update") {
        Some(entry) => json_patch::merge(&mut entry["fieldsV1"], &taken),
        None => entries.push(entry(manager, "Update", &next["apiVersion"], taken)),
    }
    store(next, entries);
}

fn entries(object: &Value) -> Vec<Value> {
    object["metadata"]["managedFields"].as_array().cloned().unwrap_or_default()
}

fn entry(manager: &str, operation: &str, api_version: &Value, fields: Value) -> Value {
    let mut entry = json!({"manager": manager, "operation": operation, "fieldsType": "FieldsV1"});
    (entry["apiVersion"], entry["fieldsV1"]) = (api_version.clone(), fields);
    entry
}

fn store(object: &mut Value, mut entries: Vec<Value>) {
    entries.retain(|entry| !is_leaf(&entry["fieldsV1"]));
    object["metadata"]["managedFields"] = entries.into();
}

/// The fields that `after` has, and `before` lacks or has another value in.
fn changed(before: &Value, after: &Value) -> Value {
    fn walk(before: &Value, after: &Value, recorded: &[&str]) -> Option<Value> {
        let Some(map) = after.as_object().filter(|map| !map.is_empty()) else {
            return (before != after && !(before.is_object() && after.is_object())).then(|| Map::new().into());
        };
        let fields = map.iter().filter(|(name, _)| recorded.is_empty() || recorded.contains(&name.as_str()));
        let set: Map<_, _> = fields
            .filter_map(|(name, value)| {
                let is_metadata = !recorded.is_empty() && name == "metadata";
                let below: &[&str] = if is_metadata { &["labels", "annotations", "finalizers"] } else { &[] };
                let inner = walk(&before[name], value, below)?;
                Some((format!("f:{name}"), inner))
            })
            .collect();
        (!set.is_empty()).then(|| set.into())
    }
    walk(before, after, &["metadata", "data", "spec"]).unwrap_or(Map::new().into())
}

fn subtract(set: &mut Value, other: &Value) {
    let Some(fields) = set.as_object_mut() else { return };
    fields.retain(|name, inner| {
        let Some(other) = other.get(name) else { return true };
        subtract(inner, other);
        !is_leaf(inner)
    });
}

fn remove(object: &mut Value, set: &Value) {
    let Some(fields) = object.as_object_mut() else { return };
    for (name, inner) in set.as_object().into_iter().flatten() {
        let Some(name) = name.strip_prefix("f:") else { continue };
        if is_leaf(inner) {
            fields.remove(name);
        } else if let Some(value) = fields.get_mut(name) {
            remove(value, inner);
        }
    }
}

fn is_leaf(set: &Value) -> bool {
    set.as_object().is_none_or(Map::is_empty)
}
