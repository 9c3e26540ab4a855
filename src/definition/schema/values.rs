//! Gives values their defaults, where no API server does.

use serde_json::Value;

use super::{Field, Shape};
use crate::definition::expr::{Fault, Meter, Val};
use crate::definition::fields::join;

/// Gives every absent field of `value` its default.
pub fn fill(schema: &Field, value: &mut Value, meter: &mut Meter) -> Result<(), Fault> {
    match (&schema.shape, value) {
        (Shape::List(item), Value::Array(items)) => items.iter_mut().try_for_each(|value| fill(item, value, meter)),
        (Shape::Map(item), Value::Object(map)) => map.values_mut().try_for_each(|value| fill(item, value, meter)),
        (Shape::Mapping(fields), Value::Object(map)) => {
            meter.pay(fields.len())?;
            map.retain(|_, value| !value.is_null());
            for (name, field) in fields {
                if let Some(default) = field.default.as_ref().filter(|_| !map.contains_key(name)) {
                    meter.pay(Val::from_json(default)?.size())?;
                    meter.pay_bytes(name.len())?;
                    map.insert(name.clone(), default.clone());
                }
                if let Some(value) = map.get_mut(name) {
                    fill(field, value, meter)?;
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The first key in a template for this field that the schema lacks.
pub fn unknown_key(schema: &Field, template: &Value, path: &str) -> Option<String> {
    match (&schema.shape, template) {
        (Shape::List(item), Value::Array(items)) => {
            items.iter().enumerate().find_map(|(index, value)| unknown_key(item, value, &format!("{path}[{index}]")))
        }
        (Shape::Map(item), Value::Object(map)) => {
            map.iter().find_map(|(name, value)| unknown_key(item, value, &join(path, name)))
        }
        (Shape::Mapping(fields), Value::Object(map)) => map.iter().find_map(|(name, value)| match fields.get(name) {
            Some(field) => unknown_key(field, value, &join(path, name)),
            None => Some(join(path, name)),
        }),
        _ => None,
    }
}
