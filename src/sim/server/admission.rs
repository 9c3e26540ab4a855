//! Why a write is refused, in the order and the words of a real server.

use serde_json::Value;

use super::{
    http::Response,
    object::{Key, Kind, value_of},
    store::Store,
};

/// Checks that the object at `key` may become `next`.
pub fn admit(store: &Store, kind: &Kind, key: &Key, next: &Value) -> Result<(), Response> {
    let (name, metadata) = (&*key.name, &next["metadata"]);
    let given = |field: &str| metadata[field].as_str().filter(|text| !text.is_empty());
    let live = store.get(key);
    if let Some(live) = live {
        if given("resourceVersion").is_some_and(|version| version != live.meta("resourceVersion")) {
            return Err(Response::conflict(kind, name, "the object has been modified; please apply your changes"));
        }
        if given("uid").is_some_and(|uid| uid != live.uid()) {
            return Err(Response::invalid(kind, name, "metadata.uid", "Invalid value: \"\": field is immutable"));
        }
        let mut finalizers = metadata["finalizers"].as_array().into_iter().flatten();
        if live.is_deleting() && finalizers.any(|finalizer| !live.finalizers().contains(finalizer)) {
            let why = "Forbidden: no new finalizers can be added if the object is being deleted";
            return Err(Response::invalid(kind, name, "metadata.finalizers", why));
        }
    } else if given("uid").is_some() {
        return Err(Response::conflict(kind, name, "uid mismatch: no existing object was found"));
    } else if kind.namespaced && store.get(&Key::new("Namespace", "", key.namespace.clone())).is_none() {
        return Err(Response::not_found(store.kind("Namespace").unwrap(), &key.namespace));
    }
    if value_of(next) == "bad" {
        return Err(Response::invalid(kind, name, "value", "Invalid value: \"bad\": must be a number"));
    }
    if live.is_none() && key.kind == "ConfigMap" { check_quota(store, kind, key) } else { Ok(()) }
}

fn check_quota(store: &Store, kind: &Kind, key: &Key) -> Result<(), Response> {
    let Some((used, hard)) = store.quota_usage(&key.namespace) else { return Ok(()) };
    if used < hard {
        return Ok(());
    }
    let words = format!(
        "is forbidden: exceeded quota: quota, requested: configmaps=1, used: configmaps={used}, \
         limited: configmaps={hard}"
    );
    Err(Response::about(kind, &key.name, 403, "Forbidden", &words))
}
