//! Writes a schema as OpenAPI. Defaults are left out, so that none is ever stored in an instance.
//! Descriptions tell of them instead.

use serde_json::{Map, Value, json};

use super::{Field, LIST_TYPE, Shape, rules};
use crate::definition::excerpt;

/// The schema of a whole instance whose `spec` this is.
pub fn instance_schema(parent: &Field) -> Value {
    let mut schema = json!({"type": "object", "properties": {"spec": openapi(parent, false)}});
    if matches!(&parent.shape, Shape::Mapping(fields) if fields.values().any(Field::is_demanded)) {
        set(&mut schema, "required", json!(["spec"]));
    }
    let mut rules = Vec::new();
    immutability(parent, &mut vec!["spec"], &mut rules);
    set(&mut schema, "x-kubernetes-validations", Value::Array(rules));
    schema
}

/// `is_item`: whether it is an element of a list or map, which no rule above it can reach.
fn openapi(parent: &Field, is_item: bool) -> Value {
    let mut schema = Value::Object(parent.keywords.clone());
    set(&mut schema, "type", parent.shape.name().into());
    if let Some(description) = with_default(parent) {
        set(&mut schema, "description", description.into());
    }
    match &parent.shape {
        Shape::Object => set(&mut schema, "x-kubernetes-preserve-unknown-fields", true.into()),
        Shape::List(item) => set(&mut schema, "items", item_schema(parent, item)),
        Shape::Map(value) => set(&mut schema, "additionalProperties", openapi(value, true)),
        Shape::Mapping(fields) => {
            let demanded = fields.iter().filter(|(_, field)| field.is_demanded());
            set(&mut schema, "required", demanded.map(|(name, _)| name.as_str()).collect());
            let properties = fields.iter().map(|(name, field)| (name.clone(), openapi(field, false)));
            set(&mut schema, "properties", Value::Object(properties.collect::<Map<_, _>>()));
        }
        _ => {}
    }
    let mut validations: Vec<Value> = parent.rules.iter().map(|rule| validation(parent, rule)).collect();
    if is_item {
        immutability(parent, &mut Vec::new(), &mut validations);
    }
    set(&mut schema, "x-kubernetes-validations", Value::Array(validations));
    schema
}

/// The description of a field that has a default. A mapping's `{}` says no more than its fields do.
fn with_default(field: &Field) -> Option<String> {
    let is_told = |default: &&Value| !matches!(field.shape, Shape::Mapping(_)) || **default != json!({});
    let default = format!("Default: {}", excerpt(&field.default.as_ref().filter(is_told)?.to_string()));
    let own = field.keyword("description").filter(|own| !own.is_empty());
    Some(own.map(|own| format!("{own}\n\n")).unwrap_or_default() + &default)
}

fn item_schema(parent: &Field, item: &Field) -> Value {
    let mut schema = openapi(item, true);
    if parent.keyword(LIST_TYPE) == Some("set") && item.shape.name() == "object" {
        set(&mut schema, "x-kubernetes-map-type", "atomic".into());
    }
    // The API server tells items apart by their keys, so these defaults it has to store.
    for key in parent.list_keys() {
        let default = item.find(&[key]).ok().flatten().and_then(|field| field.default.clone());
        let property = schema.get_mut("properties").and_then(|all| all.get_mut(key));
        if let Some((property, default)) = property.zip(default) {
            set(property, "default", default);
        }
    }
    schema
}

fn validation(parent: &Field, rule: &str) -> Value {
    let message = format!("failed rule: {}", excerpt(rule.trim()));
    json!({"rule": rules::with_defaults(rule, parent), "message": message})
}

/// A rule on a field runs only while the field is there both before and after, so immutability
/// is checked from above, where leaving a field out cannot get round it.
fn immutability<'a>(parent: &'a Field, path: &mut Vec<&'a str>, found: &mut Vec<Value>) {
    if parent.immutable {
        let name = if path.is_empty() { "the value".into() } else { excerpt(&path.join(".")) };
        found.push(json!({"rule": rules::unchanged(path, parent), "message": format!("{name} is immutable")}));
    }
    if let Shape::Mapping(fields) = &parent.shape {
        for (name, field) in fields {
            path.push(name);
            immutability(field, path, found);
            path.pop();
        }
    }
}

/// Sets a keyword, unless its value is an empty list.
fn set(schema: &mut Value, keyword: &str, value: Value) {
    if let Some(schema) = schema.as_object_mut().filter(|_| !value.as_array().is_some_and(Vec::is_empty)) {
        schema.insert(keyword.into(), value);
    }
}
