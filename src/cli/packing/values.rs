//! Walks a chart's values. A leaf is what is no map, so a list is one leaf.

use serde_json::{Map, Value};

use crate::render::below;

/// Each leaf, after its JSON Pointer.
pub fn leaves(values: &Value) -> Vec<(String, &Value)> {
    fn walk<'a>(value: &'a Value, pointer: String, found: &mut Vec<(String, &'a Value)>) {
        match value {
            Value::Object(map) => map.iter().for_each(|(key, inner)| walk(inner, below(&pointer, key), found)),
            _ => found.push((pointer, value)),
        }
    }
    let mut found = Vec::new();
    walk(values, String::new(), &mut found);
    found
}

pub fn pointers(values: &Value) -> Vec<String> {
    leaves(values).into_iter().map(|(pointer, _)| pointer).collect()
}

/// Takes out of `values`, and returns, the leaves that are `chosen` by their pointer, key and value.
pub fn take_values(values: &mut Value, chosen: &dyn Fn(&str, &str, &Value) -> bool) -> Value {
    take_below(values, "", chosen)
}

fn take_below(values: &mut Value, pointer: &str, chosen: &dyn Fn(&str, &str, &Value) -> bool) -> Value {
    let mut taken = Map::new();
    if let Value::Object(map) = values {
        map.retain(|key, value| {
            let (pointer, had_entries) =
                (below(pointer, key), value.as_object().is_some_and(|inner| !inner.is_empty()));
            let part = match value {
                Value::Object(_) => {
                    Some(take_below(value, &pointer, chosen)).filter(|it| *it != Value::Object(Map::new()))
                }
                _ => chosen(&pointer, key, value).then(|| value.take()),
            };
            let stays = part.is_none() || (had_entries && *value != Value::Object(Map::new()));
            taken.extend(part.map(|part| (key.clone(), part)));
            stays
        });
    }
    taken.into()
}
