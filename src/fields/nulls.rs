//! A null in a manifest means "absent", except where the kind keeps nulls.
//!
//! An apply does not see it so: it stores `"0"` for a null quantity, and refuses a null in a custom resource's string.
//! Nulls are dropped only on the way out, so that the hash in a stamp stays that of the manifest.

use serde_json::Value;

use super::{
    kinds::Kind,
    path::{Path, Step},
};

/// Drops the nulls that are known to mean "absent". Returns whether the server must be asked about others.
pub fn drop_known_nulls(body: &mut Value) -> bool {
    fn visit(value: &mut Value, kind: Kind, path: &mut Path, left: &mut bool) {
        match value {
            Value::Object(map) => map.retain(|name, value| {
                if !matches!(value, Value::Null | Value::Object(_) | Value::Array(_)) && *value != "" {
                    return true;
                }
                path.0.push(Step::Field(name.clone()));
                let stays = !kind.drops(path, value);
                *left |= stays && value.is_null();
                visit(value, kind, path, left);
                path.0.pop();
                stays
            }),
            Value::Array(list) => {
                path.0.push(Step::Item { identity: Value::Null, index: 0 });
                list.iter_mut().for_each(|item| visit(item, kind, path, left));
                path.0.pop();
            }
            _ => {}
        }
    }
    let (kind, mut left) = (Kind::of(body), false);
    visit(body, kind, &mut Path::default(), &mut left);
    left && !kind.is_built_in
}

/// Drops the nulls that `stored` lacks, which is what a dry run of a create or a patch made of `body`.
pub fn drop_pruned_nulls(body: &mut Value, stored: &Value) {
    match body {
        Value::Object(map) => map.retain(|name, value| {
            drop_pruned_nulls(value, &stored[name]);
            !value.is_null() || stored.get(name) == Some(&Value::Null)
        }),
        Value::Array(list) => {
            let stored = stored.as_array().map_or(&[][..], Vec::as_slice);
            for (index, item) in list.iter_mut().enumerate() {
                // Others' items may stand in between.
                let became = stored.iter().skip(index).find(|other| has_scalars_of(other, item)).or(stored.get(index));
                drop_pruned_nulls(item, became.unwrap_or(&Value::Null));
            }
        }
        _ => {}
    }
}

fn has_scalars_of(stored: &Value, item: &Value) -> bool {
    let is_scalar = |value: &Value| matches!(value, Value::String(_) | Value::Number(_) | Value::Bool(_));
    item.as_object().into_iter().flatten().all(|(name, value)| !is_scalar(value) || stored[name] == *value)
}
