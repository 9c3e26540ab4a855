//! Reads and sets the identity of rendered objects, and makes a nested instance look like a stored one.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::expr::Fault;

/// The marks by which fedsync knows its copies.
const MARKS: [&str; 3] = ["fedsync.io/federation", "fedsync.io/owner", "fedsync.io/stamp"];

/// Refuses metadata that would forge fedsync's marks.
pub(super) fn refuse_marks(metadata: &Value) -> Result<(), String> {
    let holds =
        |mark| ["labels", "annotations"].iter().any(|map| metadata.get(map).and_then(|map| map.get(mark)).is_some());
    match MARKS.into_iter().find(|mark| holds(*mark)) {
        Some(mark) => Err(format!("{mark} is set by fedsync only")),
        None => Ok(()),
    }
}

/// The outputs, with the `state` and the `Ready` condition that definitions written for kro read.
pub(super) fn nested_status(ready: bool, outputs: Option<Value>) -> Value {
    let mut status = outputs.unwrap_or_else(|| json!({}));
    if let Some(status) = status.as_object_mut() {
        let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
        status.entry("state").or_insert(if ready { "ACTIVE" } else { "IN_PROGRESS" }.into());
        status.entry("conditions").or_insert(json!([condition]));
    }
    status
}

/// A nested instance is stored nowhere, so its UID follows from its parent's and its own name.
pub(super) fn derived_uid(parent: &str, kind: &str, namespace: Option<&str>, name: &str) -> String {
    let hash = Sha256::digest([parent, kind, namespace.unwrap_or(""), name].join("/"));
    let mut bytes = hash.iter().map(|byte| format!("{byte:02x}"));
    [4, 2, 2, 2, 6].map(|count| bytes.by_ref().take(count).collect::<String>()).join("-")
}

pub(super) fn metadata_text<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object.get("metadata")?.get(key)?.as_str().filter(|text| !text.is_empty())
}

pub(super) fn set_metadata(object: &mut Value, key: &str, value: Option<&str>) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        match value {
            Some(value) => metadata.insert(key.into(), value.into()),
            None => metadata.remove(key),
        };
    }
}

pub(super) fn name_of(object: &Value) -> Result<&str, Fault> {
    metadata_text(object, "name").ok_or_else(|| Fault::invalid("the name must be a string, and not empty"))
}

pub(super) fn namespace_of(object: &Value) -> Result<Option<&str>, Fault> {
    match object.pointer("/metadata/namespace") {
        None | Some(Value::Null | Value::String(_)) => Ok(metadata_text(object, "namespace")),
        Some(_) => Err(Fault::invalid("the namespace must be a string")),
    }
}
