//! What an adoption removes. A dry run cannot show it, since the daemon first takes over the old tool's fields.

use serde_json::Value;

use crate::{api::marks::FIELD_MANAGER, fields};

/// The maps in which a server fills in no defaults: each in an object, and in a field set.
const MAPS: [(&str, &str); 4] = [
    ("/data", "/f:data"),
    ("/binaryData", "/f:binaryData"),
    ("/metadata/labels", "/f:metadata/f:labels"),
    ("/metadata/annotations", "/f:metadata/f:annotations"),
];
/// The exception: the server puts it back on a Namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// An object with no other fields than these loses nothing that is not listed.
const LISTED: [&str; 5] = ["f:metadata", "f:data", "f:binaryData", "f:stringData", "f:type"];
const WARNING: &str = "other fields that the former tool set and the source does not are removed too, and not listed";

/// Takes out of `result`, the dry run of `body` on `live`, what adoption would remove. Warns if there may be more.
pub fn predict_removals(live: &Value, body: &Value, result: &mut Value) -> Option<&'static str> {
    let entries = fields::take_over(live, body)?;
    let is_ours = |entry: &&Value| entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply";
    let (ours, others): (Vec<&Value>, Vec<&Value>) = entries.as_array()?.iter().partition(is_ours);
    for (map, set) in MAPS {
        let Some(values) = result.pointer_mut(map).and_then(Value::as_object_mut) else { continue };
        values.retain(|key, _| {
            let owns = |entry: &&Value| {
                entry["fieldsV1"].pointer(set).is_some_and(|set| set.get(format!("f:{key}")).is_some())
            };
            let sets = |map: &str| body.pointer(map).is_some_and(|map| !map[key].is_null());
            let is_wanted = sets(map) || (map == "/data" && sets("/stringData")) || key == NAME_LABEL;
            is_wanted || !ours.iter().any(owns) || others.iter().any(owns)
        });
    }
    let mut taken = ours.iter().filter_map(|entry| entry["fieldsV1"].as_object()).flat_map(|fields| fields.keys());
    taken.any(|field| !LISTED.contains(&field.as_str())).then_some(WARNING)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::fields, *};

    #[test]
    fn what_only_the_old_tool_set_is_removed() {
        let entry = |manager, fields| json!({"manager": manager, "operation": "Update", "fieldsV1": fields});
        let old = json!({
            "f:data": {"f:kept": {}, "f:plain": {}, "f:gone": {}, "f:shared": {}},
            "f:metadata": {"f:labels": {"f:a/b": {}}},
        });
        let mut live = json!({
            "data": {"kept": "1", "plain": "2", "gone": "3", "shared": "4", "foreign": "5"},
            "metadata": {
                "labels": {"a/b": "c"},
                "managedFields": [entry("old", old), entry("other", json!({"f:data": {"f:shared": {}, "f:foreign": {}}}))],
            },
        });
        let body = json!({"data": {"kept": "1"}, "stringData": {"plain": "2"}});
        let mut result = live.clone();
        assert_eq!(predict_removals(&live, &body, &mut result), None);
        assert_eq!(
            json!(fields::between(Some(&live), &result)),
            json!([{"path": "data.gone", "old": "3"}, {"path": "metadata.labels.a/b", "old": "c"}])
        );

        live["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"] = json!({"f:paused": {}});
        assert_eq!(predict_removals(&live, &body, &mut result), Some(WARNING));
    }
}
