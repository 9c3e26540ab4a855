//! Checks an object against a CRD's schema, as an API server with strict field validation would.
//! No message quotes a value.

use serde_json::{Map, Value};

use crate::{
    api::check_label,
    definition::{Violation, violations},
    model::{Meta, is_dns_subdomain},
    view::text::some_of,
};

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
    for (path, violation) in violations(schema, &content.into()) {
        faults.add(&path, in_words(&violation));
    }
    faults.0
}

struct Faults(Vec<String>);

impl Faults {
    fn add(&mut self, path: &str, why: impl std::fmt::Display) {
        self.0.push(format!("{path}: {why}"));
    }

    fn metadata(&mut self, object: &Value) {
        const RULE: &str =
            "must be a string of lower-case letters, digits, '-' or '.', with a letter or digit at each end";
        let metadata = &object["metadata"];
        if metadata["name"].is_null() {
            self.add("metadata.name", "is required");
        } else if !is_dns_subdomain(object.name()) {
            self.add("metadata.name", RULE);
        }
        if !metadata["namespace"].is_null() && metadata["namespace"] != "" && !is_dns_subdomain(object.namespace()) {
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
}

fn in_words(violation: &Violation) -> String {
    let bound = |keyword: &str, side: &str, bound: &f64| match keyword {
        "minLength" | "maxLength" => format!("must have {side} {bound} characters"),
        "minItems" | "maxItems" => format!("must have {side} {bound} items"),
        _ => format!("must be {side} {bound}"),
    };
    match violation {
        Violation::Type { expected, found } => {
            let wanted = match *expected {
                "boolean" => "true or false",
                "integer" => "a whole number",
                other => describe(other),
            };
            let needs_quotes = *expected == "string" && matches!(*found, "integer" | "number" | "boolean");
            format!(
                "expected {wanted}, found {}{}",
                describe(found),
                if needs_quotes { "; put it in quotes" } else { "" }
            )
        }
        Violation::NotInEnum(allowed) => {
            format!("must be one of {}", some_of(allowed.iter().map(Value::to_string), 10))
        }
        Violation::Below(keyword, least) => bound(keyword, "at least", least),
        Violation::Above(keyword, most) => bound(keyword, "at most", most),
        Violation::Pattern(pattern) => format!("must match {pattern}"),
        Violation::UnknownField { name, known } => unknown(name, known.iter().map(String::as_str)),
        Violation::Required => "is required".into(),
        Violation::Repeats(first) => format!("repeats item {first}"),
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

fn describe(type_name: &str) -> &'static str {
    match type_name {
        "boolean" => "a boolean",
        "integer" | "number" => "a number",
        "string" => "a string",
        "array" => "a list",
        "object" => "an object",
        _ => "nothing",
    }
}
