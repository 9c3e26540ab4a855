//! The host drops a field that is null, as `overrides:` with nothing after it is.

use serde_json::Value;

/// A source's or a definition's settings as the host would store them. Free-form fields keep their nulls.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, value)| !value.is_null() || *key == "value");
            let is_free = |key: &str| matches!(key, "schema" | "resources" | "merge" | "value" | "values");
            kept.map(|(key, value)| (key, if is_free(key) { value.clone() } else { without_nulls(value) })).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
