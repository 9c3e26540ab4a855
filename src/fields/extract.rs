//! Reads back from a live object the manifest that fedsync applied.
//!
//! If that has the hash in the stamp, the copy is right, and neither its content need be kept nor its source
//! be rendered to find out.

use serde_json::{Map, Value};

use super::set::{ListKeys, child, is_leaf, item_nodes};
use crate::api::marks;

pub struct Extracted {
    /// The live values of fedsync's fields, in the live order, without its marks.
    pub manifest: Value,
    /// The object holds nothing else, not even a default.
    pub is_all: bool,
}

/// `fields` is the `fieldsV1` of fedsync's entry.
pub fn extract(object: &Value, fields: &Value) -> Extracted {
    let (mut manifest, mut is_all) = (Map::new(), true);
    for (name, value) in object.as_object().into_iter().flatten() {
        let taken = match name.as_str() {
            "status" => None,
            "apiVersion" | "kind" => Some(value.clone()),
            "metadata" => Some(metadata(value, child(fields, name).unwrap_or(&Value::Null), &mut is_all)),
            _ => field(value, child(fields, name), &mut is_all),
        };
        manifest.extend(taken.map(|value| (name.clone(), value)));
    }
    Extracted { manifest: manifest.into(), is_all }
}

fn metadata(live: &Value, node: &Value, is_all: &mut bool) -> Value {
    let mut metadata = Map::new();
    for (name, value) in live.as_object().into_iter().flatten() {
        let taken = match name.as_str() {
            "name" | "namespace" => Some(value.clone()),
            "finalizers" => field(value, child(node, name), is_all),
            "labels" | "annotations" => field(value, child(node, name), is_all).and_then(without_marks),
            _ => None,
        };
        metadata.extend(taken.map(|value| (name.clone(), value)));
    }
    metadata.into()
}

fn without_marks(mut value: Value) -> Option<Value> {
    let map = value.as_object_mut()?;
    let own = [marks::FEDERATION, marks::OWNER, marks::STAMP, marks::CONFIG, marks::EARLIER_CONTENT, marks::TAKEN_OVER];
    map.retain(|key, _| !own.contains(&key.as_str()));
    (!map.is_empty()).then_some(value)
}

fn field(live: &Value, node: Option<&Value>, is_all: &mut bool) -> Option<Value> {
    *is_all &= node.is_some();
    let node = node?;
    Some(match live {
        _ if is_leaf(node) => live.clone(),
        Value::Object(map) => {
            let taken = |(name, value): (&String, _)| Some((name.clone(), field(value, child(node, name), is_all)?));
            Value::Object(map.iter().filter_map(taken).collect())
        }
        Value::Array(list) => {
            let (keys, nodes) = (ListKeys::of([node].into_iter())?, item_nodes(node));
            list.iter().filter_map(|item| field(item, nodes.get(&keys.identity(item)).copied(), is_all)).collect()
        }
        _ => live.clone(),
    })
}
