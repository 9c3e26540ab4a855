//! Finds the fields that a chart makes by chance or by the clock, from two renderings with equal inputs.

use serde_json::Value;

use super::keep::SET_ONCE;

/// JSON Pointers to the narrowest parts of `one` that `other` has otherwise.
pub fn differences(one: &Value, other: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare(one, other, "", &mut found);
    found
}

fn compare(one: &Value, other: &Value, pointer: &str, found: &mut Vec<String>) {
    match (one, other) {
        _ if one == other => {}
        (Value::Object(one), Value::Object(other)) if one.keys().eq(other.keys()) => {
            for ((key, one), other) in one.iter().zip(other.values()) {
                compare(one, other, &below(pointer, key), found);
            }
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            for (index, (one, other)) in one.iter().zip(other).enumerate() {
                compare(one, other, &format!("{pointer}/{index}"), found);
            }
        }
        _ => found.push(pointer.into()),
    }
}

/// The `keep` pointers for the `generated` values, wherever overrides have moved them. One that an override has
/// replaced is random no longer.
pub(super) fn locate(generated: &[(String, Value)], object: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (pointer, value) in generated {
        match object.pointer(pointer) {
            Some(there) if there == value => found.push(pointer.clone()),
            Some(there) if value.is_object() && there.is_object() => found.push(pointer.clone()),
            _ if value.is_string() => search(object, value, "", &mut found),
            _ => {}
        }
    }
    found.retain(|pointer| may_be_kept(pointer));
    found.iter().map(|pointer| format!("{SET_ONCE}{pointer}")).collect()
}

/// Whether the live value can stand there. An object's identity cannot, nor the maps that hold fedsync's marks.
pub fn may_be_kept(pointer: &str) -> bool {
    match pointer.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["metadata", "labels" | "annotations", _] => true,
        [] | ["apiVersion" | "kind" | "metadata", ..] => false,
        _ => true,
    }
}

fn search(object: &Value, wanted: &Value, pointer: &str, found: &mut Vec<String>) {
    match object {
        _ if object == wanted => found.push(pointer.into()),
        Value::Object(map) => map.iter().for_each(|(key, inner)| search(inner, wanted, &below(pointer, key), found)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| search(item, wanted, &format!("{pointer}/{index}"), found)),
        _ => {}
    }
}

/// The JSON Pointer to `key` in the map at `pointer`.
pub fn below(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_narrowest_part_that_differs_is_found_and_followed_through_overrides() {
        let object = |salt: &str| json!({"data": {"a/b": salt, "same": 1}, "keys": {salt: 1}, "env": [{"value": format!("{salt}!")}]});
        let (one, found) = (object("x"), differences(&object("x"), &object("y")));
        assert_eq!(found, ["/data/a~1b", "/env/0/value", "/keys"]);

        let generated: Vec<_> = found.into_iter().map(|it| (it.clone(), one.pointer(&it).unwrap().clone())).collect();
        let overridden =
            json!({"data": {"a/b": "chosen"}, "keys": {"x": 1}, "env": [{"value": "new"}, {"value": "x!"}]});
        assert_eq!(locate(&generated, &overridden), ["?/env/1/value", "?/keys"]);
    }
}
