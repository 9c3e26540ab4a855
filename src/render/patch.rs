//! The two ways in which an override changes an object. No error quotes a value.

use std::collections::HashMap;

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    failed,
    limits::{check_memory, check_object, check_rules},
    within,
};
use crate::model::{Extent, Failure};

/// RFC 7386, except that lists whose items have distinct names merge by name.
pub(super) fn merge(target: &mut Value, patch: &Value) {
    match (&mut *target, patch) {
        (Value::Object(map), Value::Object(changes)) => {
            for (field, change) in changes {
                if change.is_null() {
                    map.remove(field);
                } else {
                    merge(map.entry(field).or_insert(Value::Null), change);
                }
            }
        }
        (_, Value::Object(_)) => {
            *target = Value::Object(Map::new());
            merge(target, patch);
        }
        (Value::Array(list), Value::Array(changes)) if !changes.is_empty() && positions(changes).is_some() => {
            let Some(positions) = positions(list) else { return list.clone_from(changes) };
            for change in changes {
                match change["name"].as_str().and_then(|name| list.get_mut(*positions.get(name)?)) {
                    Some(item) => merge(item, change),
                    None => {
                        let mut item = Value::Null;
                        merge(&mut item, change);
                        list.push(item);
                    }
                }
            }
        }
        _ => target.clone_from(patch),
    }
}

/// Where each name stands, if every item has one of its own.
fn positions(list: &[Value]) -> Option<HashMap<String, usize>> {
    let named = list.iter().enumerate().map(|(index, item)| Some((item["name"].as_str()?.to_owned(), index)));
    named.collect::<Option<HashMap<_, _>>>().filter(|names| names.len() == list.len())
}

/// What patches have put into one object, so that one which doubles it again and again is stopped before it is built.
pub(super) struct Carried {
    pub bytes: usize,
    /// The trees that were copied, and the most that may be.
    pub copied: usize,
    pub limit: usize,
}

/// Applies an RFC 6902 patch.
pub(super) fn apply(object: &mut Value, operations: &[Value], carried: &mut Carried) -> Result<(), Failure> {
    check_rules("patch", operations.len())?;
    operations.iter().enumerate().try_for_each(|(index, operation)| {
        apply_one(object, operation, carried).map_err(|failure| within(format_args!("patch[{index}]"), failure))
    })
}

fn apply_one(object: &mut Value, written: &Value, carried: &mut Carried) -> Result<(), Failure> {
    let operation = PatchOperation::deserialize(written).map_err(|_| {
        failed("needs op (add, remove, replace, move, copy or test), a path that starts with /, and its value or from")
    })?;
    let incoming = match &operation {
        PatchOperation::Add(add) => Some(&add.value),
        PatchOperation::Replace(replace) => Some(&replace.value),
        PatchOperation::Copy(copy) => object.pointer(copy.from.as_str()),
        PatchOperation::Move(shift) => object.pointer(shift.from.as_str()),
        PatchOperation::Remove(_) | PatchOperation::Test(_) => None,
    };
    if let Some(extent) = incoming.map(Extent::of) {
        carried.bytes += extent.bytes;
        check_object(Extent { bytes: carried.bytes, depth: extent.depth + operation.path().count(), ..extent })?;
        if matches!(operation, PatchOperation::Copy(_)) {
            carried.copied += extent.tree;
            check_memory("what is copied", carried.copied, carried.limit)?;
        }
    }
    json_patch::patch_unsafe(object, std::slice::from_ref(&operation))
        .map_err(|error| failed(format!("cannot {} {}: {}", super::json::text(&written["op"]), error.path, error.kind)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{
        api::Reason,
        render::tests::{any_json, seeded},
    };

    #[test]
    fn lists_merge_by_name_only_where_names_are_distinct() {
        let (a, b) = (json!({"name": "a", "x": 1, "y": 1}), json!({"name": "b"}));
        for (mut target, patch, expected) in [
            (json!({"a": 1, "b": {"c": 1}}), json!({"a": null, "b": {"d": 2}}), json!({"b": {"c": 1, "d": 2}})),
            (json!([a, b]), json!([{"name": "a", "x": 2, "y": null}]), json!([{"name": "a", "x": 2}, b])),
            (json!([a]), json!([{"name": "b", "x": null}]), json!([a, b])),
            (json!([a, a]), json!([b]), json!([b])),
            (json!([a]), json!([b, b]), json!([b, b])),
            (json!([a]), json!([]), json!([])),
            (json!([1, 2]), json!([3]), json!([3])),
        ] {
            merge(&mut target, &patch);
            assert_eq!(target, expected, "{patch}");
        }
    }

    #[test]
    fn a_patch_that_doubles_or_deepens_the_object_is_stopped() {
        let doubling: Vec<_> =
            (0..200).map(|n| json!({"op": "copy", "from": "/a", "path": format!("/a/{n}")})).collect();
        let deepening = [
            json!({"op": "add", "path": "/b", "value": {}}),
            json!({"op": "move", "from": "/a", "path": "/b/a"}),
            json!({"op": "move", "from": "/b", "path": "/a"}),
        ];
        for operations in [doubling, deepening.iter().cycle().take(900).cloned().collect()] {
            let failure = apply(
                &mut json!({"a": {"text": "x".repeat(100)}}),
                &operations,
                &mut Carried { bytes: 0, copied: 0, limit: usize::MAX },
            )
            .unwrap_err();
            assert_eq!(failure.reason, Reason::TooLarge, "{}", failure.message);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn repeating_a_merge_settles(mut target in any_json(), patch in any_json()) {
            merge(&mut target, &patch);
            merge(&mut target, &patch);
            let settled = target.clone();
            merge(&mut target, &patch);
            prop_assert_eq!(target, settled);
        }

        #[test]
        fn without_names_it_is_rfc_7386(mut target in any_json(), patch in any_json()) {
            let patch: Value = serde_json::from_str(&patch.to_string().replace("\"name\"", "\"title\"")).unwrap();
            let mut expected = target.clone();
            json_patch::merge(&mut expected, &patch);
            merge(&mut target, &patch);
            prop_assert_eq!(target, expected);
        }
    }
}
