//! Gives values their defaults, where no API server does.

use serde_json::Value;

use super::{Field, Shape};
use crate::definition::expr::{Fault, Meter, Val};
use crate::definition::fields::join;

impl Field {
    /// Gives every absent field of `value` its default.
    pub fn fill(&self, value: &mut Value, meter: &mut Meter) -> Result<(), Fault> {
        match (&self.shape, value) {
            (Shape::List(item), Value::Array(items)) => items.iter_mut().try_for_each(|value| item.fill(value, meter)),
            (Shape::Map(item), Value::Object(map)) => map.values_mut().try_for_each(|value| item.fill(value, meter)),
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
                        field.fill(value, meter)?;
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The first key in a template for this field that the schema lacks.
    pub fn unknown_key(&self, template: &Value, path: &str) -> Option<String> {
        match (&self.shape, template) {
            (Shape::List(item), Value::Array(items)) => {
                items.iter().enumerate().find_map(|(index, value)| item.unknown_key(value, &format!("{path}[{index}]")))
            }
            (Shape::Map(item), Value::Object(map)) => {
                map.iter().find_map(|(name, value)| item.unknown_key(value, &join(path, name)))
            }
            (Shape::Mapping(fields), Value::Object(map)) => {
                map.iter().find_map(|(name, value)| match fields.get(name) {
                    Some(field) => field.unknown_key(value, &join(path, name)),
                    None => Some(join(path, name)),
                })
            }
            _ => None,
        }
    }
}
