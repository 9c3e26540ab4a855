//! Checks an object against a CRD's schema, as an API server with strict field validation would.
//! No message quotes a value.

use serde_json::{Map, Value};

use crate::{api::check_label, config::is_object_name, model::Meta, view::text::some_of};

const METADATA: &[&str] = &[
    "name",
    "namespace",
    "labels",
    "annotations",
    "finalizers",
    "ownerReferences",
    "generateName",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// Each fault, as `field: cause`.
pub fn check(object: &Value, schema: &Value) -> Vec<String> {
    let mut faults = Faults(Vec::new());
    faults.metadata(object);
    let mut content = object.as_object().cloned().unwrap_or_default();
    content.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status"));
    faults.fields("", &content, schema);
    faults.0
}

struct Faults(Vec<String>);

impl Faults {
    fn add(&mut self, path: &str, why: impl std::fmt::Display) {
        self.0.push(format!("{}: {why}", path.trim_start_matches('.')));
    }

    fn metadata(&mut self, object: &Value) {
        const RULE: &str =
            "must be a string of lower-case letters, digits, '-' or '.', with a letter or digit at each end";
        let metadata = &object["metadata"];
        if metadata["name"].is_null() {
            self.add("metadata.name", "is required");
        } else if !is_object_name(object.name()) {
            self.add("metadata.name", RULE);
        }
        if !metadata["namespace"].is_null() && metadata["namespace"] != "" && !is_object_name(object.namespace()) {
            self.add("metadata.namespace", RULE);
        }
        for key in metadata.as_object().into_iter().flat_map(Map::keys).filter(|key| !METADATA.contains(&key.as_str()))
        {
            self.add(&format!("metadata.{key}"), unknown(key, METADATA.iter().copied().take(4)));
        }
        for why in object.labels().iter().filter_map(|(key, value)| check_label(key, value).err()) {
            self.add("metadata.labels", why);
        }
    }

    fn value(&mut self, path: &str, value: &Value, schema: &Value) {
        let expected = match schema["type"].as_str() {
            Some("object") if !value.is_object() => Some("an object"),
            Some("array") if !value.is_array() => Some("a list"),
            Some("string") if !value.is_string() => Some("a string"),
            Some("boolean") if !value.is_boolean() => Some("true or false"),
            Some("integer") if !value.is_i64() => Some("a whole number"),
            Some("number") if !value.is_number() => Some("a number"),
            _ => None,
        };
        if let Some(expected) = expected {
            let hint = if schema["type"] == "string" && (value.is_number() || value.is_boolean()) {
                "; put it in quotes"
            } else {
                ""
            };
            return self.add(path, format_args!("expected {expected}, found {}{hint}", describe(value)));
        }
        if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
            self.add(path, format_args!("must be one of {}", some_of(allowed.iter().map(Value::to_string), 10)));
        }
        match value {
            Value::Object(fields) => self.fields(path, fields, schema),
            Value::Array(items) => {
                self.bounds(path, items.len() as f64, [&schema["minItems"], &schema["maxItems"]], " items");
                for (index, item) in items.iter().enumerate() {
                    if schema["uniqueItems"] == true || schema["x-kubernetes-list-type"] == "set" {
                        items.iter().take(index).position(|earlier| earlier == item).into_iter().for_each(|first| {
                            self.add(&format!("{path}[{index}]"), format_args!("repeats item {first}"));
                        });
                    }
                    self.value(&format!("{path}[{index}]"), item, &schema["items"]);
                }
            }
            Value::String(text) => {
                self.bounds(
                    path,
                    text.chars().count() as f64,
                    [&schema["minLength"], &schema["maxLength"]],
                    " characters",
                );
                let pattern = schema["pattern"].as_str().and_then(|pattern| regex::Regex::new(pattern).ok());
                if let Some(pattern) = pattern.filter(|pattern| !pattern.is_match(text)) {
                    self.add(path, format_args!("must match {pattern}"));
                }
            }
            Value::Number(number) => {
                let most = if schema["format"] == "int32" && schema["maximum"].is_null() {
                    &i32::MAX.into()
                } else {
                    &schema["maximum"]
                };
                self.bounds(path, number.as_f64().unwrap_or_default(), [&schema["minimum"], most], "");
            }
            _ => {}
        }
    }

    /// A null counts as absent, since the server drops it.
    fn fields(&mut self, path: &str, fields: &Map<String, Value>, schema: &Value) {
        let known = &schema["properties"];
        for (key, value) in fields {
            let path = format!("{path}.{key}");
            match known.get(key).or(schema.get("additionalProperties")) {
                Some(_) if value.is_null() => {}
                Some(schema) => self.value(&path, value, schema),
                None if schema["x-kubernetes-preserve-unknown-fields"] == true || !schema.is_object() => {}
                None => {
                    self.add(&path, unknown(key, known.as_object().into_iter().flat_map(Map::keys).map(String::as_str)))
                }
            }
        }
        for key in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if fields.get(key).is_none_or(Value::is_null) && known[key].get("default").is_none() {
                self.add(&format!("{path}.{key}"), "is required");
            }
        }
    }

    fn bounds(&mut self, path: &str, amount: f64, [least, most]: [&Value; 2], unit: &str) {
        let verb = if unit.is_empty() { "be" } else { "have" };
        if let Some(least) = least.as_f64().filter(|least| amount < *least) {
            self.add(path, format_args!("must {verb} at least {least}{unit}"));
        }
        if let Some(most) = most.as_f64().filter(|most| amount > *most) {
            self.add(path, format_args!("must {verb} at most {most}{unit}"));
        }
    }
}

fn unknown<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.filter(|name| *name != "status").collect();
    let folded = |text: &str| text.to_lowercase().replace(['-', '_'], "").trim_end_matches('s').to_owned();
    match known.iter().find(|name| folded(name) == folded(key)) {
        Some(near) => format!("unknown field; did you mean {near}?"),
        None if known.is_empty() => "unknown field".into(),
        None => format!("unknown field; the fields here are {}", some_of(known, 20)),
    }
}

fn describe(value: &Value) -> &'static str {
    match value {
        Value::Null => "nothing",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}
