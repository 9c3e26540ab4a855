//! A parsed schema.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::definition::expr::Pattern;

/// A type with its markers. Named types are written out.
#[derive(Debug)]
pub struct Field {
    pub shape: Shape,
    pub(super) required: bool,
    pub(super) immutable: bool,
    pub(super) default: Option<Value>,
    /// The `validation` markers.
    pub(super) rules: Vec<String>,
    pub(super) pattern: Option<Pattern>,
    /// The markers that OpenAPI has too, under their names there.
    pub(super) keywords: serde_json::Map<String, Value>,
}

#[derive(Debug)]
pub enum Shape {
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

pub(super) const LIST_TYPE: &str = "x-kubernetes-list-type";
pub(super) const LIST_KEYS: &str = "x-kubernetes-list-map-keys";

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
    pub(super) fn new(shape: Shape) -> Self {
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
    pub(super) fn is_demanded(&self) -> bool {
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

    pub(super) fn list_keys(&self) -> impl Iterator<Item = &str> {
        self.keywords.get(LIST_KEYS).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    pub(super) fn keyword(&self, name: &str) -> Option<&str> {
        self.keywords.get(name).and_then(Value::as_str)
    }

    pub(super) fn bound(&self, name: &str) -> Option<f64> {
        self.keywords.get(name).and_then(Value::as_f64)
    }

    pub(super) fn is_scalar(&self) -> bool {
        matches!(self.shape, Shape::String | Shape::Integer | Shape::Boolean | Shape::Float)
    }
}
