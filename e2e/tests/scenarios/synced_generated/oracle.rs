//! Says whether a copy is what creating its manifest would give. It reads no `managedFields`: it knows what the other
//! writer did because it watched, and has its own list of what Kubernetes merges and what it takes whole.

use std::collections::BTreeMap;

use fedsync_e2e::*;

/// The values of an object, by path. One that is set and replaced whole counts as one value.
pub type Leaves = BTreeMap<String, Value>;

/// What another writer left at each path that it changed; `None` where it removed a value.
pub type Touched = BTreeMap<String, Option<Value>>;

const MERGED_LISTS: [&str; 9] =
    ["containers", "initContainers", "env", "ports", "volumes", "webhooks", "parts", "tags", "finalizers"];
const WHOLE_MAPS: [&str; 9] =
    ["selector", "nodeSelector", "podSelector", "objectSelector", "roleRef", "fieldRef", "whole", "resource", "port"];

/// The member chooses these, so two creations differ in them.
const ALLOCATED: [&str; 5] = ["/clusterIP", "/clusterIPs", "/nodePort", "/healthCheckNodePort", "controller-uid"];

pub fn leaves(object: &Value) -> Leaves {
    let mut content = merged(object.clone(), json!({"apiVersion": null, "kind": null, "status": null}));
    content["metadata"] =
        json!({"labels": object["metadata"]["labels"], "annotations": object["metadata"]["annotations"]});
    // It is one field in a Gadget's two versions.
    if let Some(spec) = content.get_mut("spec").and_then(Value::as_object_mut).filter(|_| object["kind"] == "Gadget") {
        spec.remove("capacity").map(|value| spec.insert("size".into(), value));
    }
    let mut found = Leaves::new();
    collect("", &content, &mut found);
    // The server counts a DaemonSet's templates there.
    let is_mark = |path: &str| path.contains("/fedsync.io/") || path.ends_with("template.generation");
    let is_jobs = |path: &str| object["kind"] == "Job" && path == "/spec/selector";
    found.retain(|path, _| !is_mark(path) && !is_jobs(path) && !ALLOCATED.iter().any(|end| path.ends_with(end)));
    found
}

fn collect(path: &str, value: &Value, found: &mut Leaves) {
    let name = path.rsplit('/').next().unwrap_or_default();
    match value {
        Value::Null if !keeps_nulls(path) => {}
        Value::Object(map) if !map.is_empty() && !WHOLE_MAPS.contains(&name) => {
            map.iter().for_each(|(key, value)| collect(&format!("{path}/{key}"), value, found));
        }
        Value::Array(list) if !list.is_empty() && MERGED_LISTS.contains(&name) => {
            list.iter().for_each(|item| collect(&format!("{path}/{}", identity(item)), item, found));
        }
        _ => drop(found.insert(path.into(), value.clone())),
    }
}

fn identity(item: &Value) -> String {
    match item.get("containerPort").or(item.get("port")) {
        Some(port) => format!("[{port} {}]", item["protocol"].as_str().unwrap_or("TCP")),
        None => format!("[{}]", text(item.get("name").unwrap_or(item))),
    }
}

fn keeps_nulls(path: &str) -> bool {
    path == "/spec/nullable" || path.starts_with("/spec/free/")
}

/// The manifest as the manual reads it: a null is absent, and a Secret's `stringData` is data.
pub fn as_meant(manifest: &Value) -> Value {
    fn strip(path: &str, value: &mut Value) {
        match value {
            Value::Object(map) => map.retain(|key, value| {
                strip(&format!("{path}/{key}"), value);
                !value.is_null() || keeps_nulls(&format!("{path}/{key}"))
            }),
            Value::Array(list) => list.iter_mut().for_each(|item| strip(path, item)),
            _ => {}
        }
    }
    let mut manifest = manifest.clone();
    strip("", &mut manifest);
    manifest
}

pub fn touched(before: &Value, after: &Value) -> Touched {
    let (before, after) = (leaves(before), leaves(after));
    let changed = before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path));
    changed.map(|path| (path.clone(), after.get(path).cloned())).collect()
}

/// Whoever applies a manifest owns all that it sets, also the values that were there already. An empty map
/// keeps its defaults, which are what `first`, fedsync's manifest, has not set.
pub fn shared(applied: &Value, after: &Value, first: &Value) -> Touched {
    let (applied, first) = (values_set(applied), values_set(first));
    let is_default = |path: &String| !first.contains_key(path) && applied.keys().any(|map| is_below(path, map));
    let theirs = leaves(after).into_iter().filter(|(path, _)| applied.contains_key(path) || is_default(path));
    theirs.map(|(path, value)| (path, Some(value))).collect()
}

pub struct Expected<'a> {
    pub manifest: &'a Value,
    /// What the server makes of creating it.
    pub created: &'a Value,
    pub touched: &'a Touched,
    /// What the server makes of an object in the copy's place.
    pub try_out: &'a dyn Fn(&Value) -> Option<Value>,
}

impl Expected<'_> {
    /// Each way in which `live` is wrong.
    pub fn faults(&self, live: &Value) -> Vec<String> {
        let (set, created, found) = (values_set(self.manifest), leaves(self.created), leaves(live));
        let stays = |path: &&String| self.touched.get(*path).is_some_and(|left| left.as_ref() == found.get(*path));
        let of_others: Vec<_> = found.keys().filter(stays).collect();
        let is_their_key = |path: &str| {
            let (item, name) = path.rsplit_once('/').unwrap_or_default();
            let is_key = item.ends_with(']') && ["name", "port", "containerPort", "protocol"].contains(&name);
            is_key && !created.contains_key(path) && of_others.iter().any(|it| is_below(it, item))
        };
        let mut wrong = Vec::new();
        for path in created.keys().chain(found.keys().filter(|path| !created.contains_key(*path))) {
            let (wanted, is) = (created.get(path), found.get(path));
            let is_others = self.touched.get(path).is_some_and(|left| left.as_ref() == is) && !is_decided(&set, path);
            // A map or a list that is empty in one of them shows in the other by what is in it, if at all.
            let is_bare = |value: Option<&Value>| value.is_none_or(is_empty) && !set.contains_key(path);
            let is_filled = is.is_none() && wanted.is_some_and(is_empty) && found.keys().any(|it| is_below(it, path));
            let is_same = wanted == is || (is_bare(wanted) && is_bare(is));
            if !(is_same || is_others || is_their_key(path) || is_filled) {
                wrong.push(path);
            }
        }
        // What the server puts back when all of it is taken away follows from what the other writer has set.
        if !wrong.is_empty() && !of_others.is_empty() {
            let mut bare = live.clone();
            wrong.iter().filter(|path| !set.contains_key(**path)).for_each(|path| put(&mut bare, path, None));
            let refilled = (self.try_out)(&bare).map(|refilled| leaves(&refilled)).unwrap_or_default();
            let was_taken = |path: &String| found.contains_key(path) && !leaves(&bare).contains_key(path);
            wrong.retain(|path| !was_taken(path) || refilled.get(*path) != found.get(*path));
        }
        let describe =
            |path: &&String| format!("{path} is {}, not {}", shown(found.get(*path)), shown(created.get(*path)));
        let mut faults = wrong.iter().map(describe).collect();
        disorder("", &as_meant(self.manifest), live, &mut faults);
        faults
    }

    /// What the other writer added, the manifest says nothing of, and `live` has lost.
    pub fn losses(&self, live: &Value) -> Vec<String> {
        let (set, found) = (values_set(self.manifest), leaves(live));
        let added = self.touched.iter().filter(|(_, left)| left.as_ref().is_some_and(|left| !is_empty(left)));
        let lost = added.filter(|(path, left)| !is_decided(&set, path) && found.get(*path) != left.as_ref());
        // The server itself drops or overwrites what does not go with the manifest's values.
        let could_stay = |(path, left): &(&String, &Option<Value>)| {
            let mut with = live.clone();
            put(&mut with, path, left.as_ref());
            !leaves(&with).contains_key(*path)
                || (self.try_out)(&with).is_none_or(|it| leaves(&it).get(*path) == left.as_ref())
        };
        lost.filter(could_stay).map(|(path, _)| path.clone()).collect()
    }
}

/// Sets the value at `path`, or removes it with each map that it leaves empty. It adds no item to a list.
fn put(object: &mut Value, path: &str, value: Option<&Value>) {
    let (name, rest) = path[1..].find('/').map_or((&path[1..], ""), |end| (&path[1..=end], &path[end + 1..]));
    match (object, value) {
        (Value::Array(list), _) if !rest.is_empty() => {
            list.iter_mut().filter(|item| identity(item) == name).for_each(|item| put(item, rest, value));
        }
        (Value::Object(map), Some(value)) if rest.is_empty() => drop(map.insert(name.into(), value.clone())),
        (Value::Object(map), None) if rest.is_empty() => drop(map.remove(name)),
        (Value::Object(map), _) if !rest.starts_with("/[") || map.contains_key(name) => {
            put(map.entry(name).or_insert(json!({})), rest, value);
            map.retain(|key, it| key != name || !is_empty(it));
        }
        _ => {}
    }
}

fn values_set(manifest: &Value) -> Leaves {
    let set = leaves(&as_meant(manifest)).into_iter();
    // A Secret's empty `data` is left out before it is written.
    let set = set.filter(|(path, value)| manifest["kind"] != "Secret" || path.contains("metadata") || !is_empty(value));
    set.map(|(path, value)| (path.replace("/stringData/", "/data/"), value)).collect()
}

/// Whether the manifest sets the path, something inside it, or a value around it.
fn is_decided(set: &Leaves, path: &str) -> bool {
    let is_open = |other: &str| other == "/spec" || other.contains("/metadata");
    set.keys().any(|other| other == path || is_below(other, path) || (is_below(path, other) && !is_open(other)))
}

fn disorder(path: &str, manifest: &Value, live: &Value, faults: &mut Vec<String>) {
    match manifest {
        Value::Object(map) => {
            map.iter().for_each(|(key, it)| disorder(&format!("{path}/{key}"), it, &live[key], faults))
        }
        Value::Array(list) if MERGED_LISTS.iter().any(|name| path.ends_with(name)) => {
            let place = |item: &Value| items(live).iter().position(|other| identity(other) == identity(item));
            if !list.iter().map(place).is_sorted() {
                faults.push(format!("{path} is in another order"));
            }
            for (item, place) in list.iter().filter_map(|item| Some((item, place(item)?))) {
                disorder(&format!("{path}/{}", identity(item)), item, &live[place], faults);
            }
        }
        _ => {}
    }
}

fn is_below(path: &str, other: &str) -> bool {
    path.strip_prefix(other).is_some_and(|rest| rest.starts_with('/'))
}

fn is_empty(value: &Value) -> bool {
    *value == json!({}) || *value == json!([])
}

fn shown(value: Option<&Value>) -> String {
    value.map_or("absent".into(), Value::to_string)
}
