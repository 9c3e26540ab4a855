//! SimpleSchema: the compact way in which a definition describes an instance's `spec`.

mod check;
mod markers;
mod openapi;
mod parse;
mod rules;
mod values;

use std::collections::BTreeMap;

use serde_json::Value;

pub(super) use check::check;
pub use check::{Violation, violations};
pub(super) use parse::parse;

use super::expr::Pattern;

/// A type with its markers. Named types are written out.
#[derive(Debug)]
pub(super) struct Field {
    pub shape: Shape,
    required: bool,
    immutable: bool,
    default: Option<Value>,
    /// The `validation` markers.
    rules: Vec<String>,
    pattern: Option<Pattern>,
    /// The markers that OpenAPI has too, under their names there.
    keywords: serde_json::Map<String, Value>,
}

#[derive(Debug)]
pub(super) enum Shape {
    String,
    Integer,
    Boolean,
    Float,
    /// Only a CRD of fedsync's own has this: a field that takes any JSON.
    Any,
    /// A mapping that keeps unknown fields.
    Object,
    List(Box<Field>),
    Map(Box<Field>),
    Mapping(BTreeMap<String, Field>),
}

const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";

impl Shape {
    /// Its OpenAPI type.
    pub fn name(&self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Boolean => "boolean",
            Self::Float => "number",
            Self::Any => "any",
            Self::List(_) => "array",
            Self::Object | Self::Map(_) | Self::Mapping(_) => "object",
        }
    }
}

impl Field {
    fn new(shape: Shape) -> Self {
        Self {
            shape,
            required: false,
            immutable: false,
            default: None,
            rules: Vec::new(),
            pattern: None,
            keywords: serde_json::Map::new(),
        }
    }

    /// Whether an instance has to give it.
    fn is_demanded(&self) -> bool {
        self.required && self.default.is_none()
    }

    /// The field at `path`, passing through lists. `None` inside an `object`, where anything goes;
    /// the error is the length of the first prefix of `path` that cannot exist.
    pub fn find(&self, path: &[&str]) -> Result<Option<&Self>, usize> {
        let mut field = self;
        for (index, name) in path.iter().enumerate() {
            while let Shape::List(item) = &field.shape {
                field = item;
            }
            field = match &field.shape {
                Shape::Object => return Ok(None),
                Shape::Map(value) => value,
                Shape::Mapping(fields) => fields.get(*name).ok_or(index + 1)?,
                _ => return Err(index + 1),
            };
        }
        Ok(Some(field))
    }
}
