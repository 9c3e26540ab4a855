//! Reads SimpleSchema into [`Field`]s.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::{Field, Shape, check::check, fill, markers};
use crate::definition::{
    Error, excerpt,
    expr::{Meter, Pattern},
    fields,
    limits::{PATTERNS, SCHEMA_DEPTH, SCHEMA_SIZE, STEP_BYTES},
};

/// Reads a definition's `schema.spec`, given its `schema.types`.
pub fn parse(spec: Option<&Value>, types: Option<&Value>) -> Result<Field, Error> {
    let none = Map::new();
    let (spec, types) = (mapping(spec, "schema.spec", &none)?, mapping(types, "schema.types", &none)?);
    if spec.contains_key("federation") {
        return Err(Error::at("schema.spec.federation", "the name federation is reserved for placement"));
    }
    let mut parser = Parser { types, open: Vec::new(), size: 0, patterns: BTreeMap::new(), meter: Meter::default() };
    let spec = parser.mapping(spec, "schema.spec", 0)?;
    // A type that nothing uses yet is checked too.
    for name in types.keys() {
        let path = fields::join("schema.types", name);
        if built_in(name).is_some() {
            return Err(Error::at(path, "a built-in type has this name"));
        }
        parser.named(name, &path, 0)?;
    }
    Ok(spec)
}

fn mapping<'a>(
    value: Option<&'a Value>,
    path: &str,
    none: &'a Map<String, Value>,
) -> Result<&'a Map<String, Value>, Error> {
    value.map_or(Some(none), Value::as_object).ok_or_else(|| Error::at(path, "must be a mapping"))
}

fn built_in(name: &str) -> Option<Shape> {
    Some(match name {
        "string" => Shape::String,
        "integer" => Shape::Integer,
        "boolean" => Shape::Boolean,
        "float" => Shape::Float,
        "object" => Shape::Object,
        _ => return None,
    })
}

struct Parser<'a> {
    types: &'a Map<String, Value>,
    /// The named types that are being written out.
    open: Vec<&'a str>,
    size: usize,
    patterns: BTreeMap<String, Pattern>,
    /// Pays for checking defaults.
    meter: Meter,
}

impl<'a> Parser<'a> {
    fn grow(&mut self, steps: usize, path: &str, depth: usize) -> Result<(), Error> {
        self.size += steps;
        if self.size > SCHEMA_SIZE {
            return Err(Error::at(path, format!("the schema is larger than {SCHEMA_SIZE} steps")));
        }
        if depth > SCHEMA_DEPTH || self.open.len() > SCHEMA_DEPTH {
            return Err(Error::at(path, format!("the schema is more than {SCHEMA_DEPTH} levels deep")));
        }
        Ok(())
    }

    fn field(&mut self, value: &Value, path: &str, depth: usize) -> Result<Field, Error> {
        match value {
            Value::Object(map) => self.mapping(map, path, depth),
            Value::String(text) => self.marked(text, path, depth),
            _ => Err(Error::at(path, "must be a mapping, or a type such as `string | default=\"a\"`")),
        }
    }

    fn mapping(&mut self, map: &Map<String, Value>, path: &str, depth: usize) -> Result<Field, Error> {
        self.grow(1, path, depth)?;
        let mut children = BTreeMap::new();
        for (name, value) in map {
            self.grow(name.len() / STEP_BYTES, path, depth)?;
            children.insert(name.clone(), self.field(value, &fields::join(path, name), depth + 1)?);
        }
        let fills_itself =
            children.values().any(|child| child.default.is_some()) && !children.values().any(Field::is_demanded);
        let default = fills_itself.then(|| Value::Object(Map::new()));
        Ok(Field { default, ..Field::new(Shape::Mapping(children)) })
    }

    fn marked(&mut self, text: &str, path: &str, depth: usize) -> Result<Field, Error> {
        // Markers are dense: each few bytes can be a choice or an element of a default.
        self.grow(text.len() / 16, path, depth)?;
        let (name, markers) = text.split_once('|').unwrap_or((text, ""));
        let mut field = self.typed(name.trim(), path, depth)?;
        let mut seen = BTreeSet::new();
        for (key, value) in markers::split(markers).map_err(|problem| Error::at(path, problem))? {
            let blame = |problem| Error::at(path, format_args!("marker {}: {problem}", excerpt(key)));
            if !seen.insert(key) && !matches!(key, "listMapKey" | "validation") {
                return Err(blame("is given twice".to_owned()));
            }
            match key {
                "pattern" => field.pattern = Some(self.pattern(&value).map_err(blame)?),
                // Parsing a rule is slow, so it counts for more.
                "validation" => self.grow(value.len() / 4, path, depth)?,
                _ => {}
            }
            markers::mark(&mut field, key, value).map_err(blame)?;
        }
        markers::check_markers(&field).map_err(|problem| Error::at(path, problem))?;
        if let Some(mut value) = field.default.clone() {
            // The API server never sees a default, so it is checked here.
            fill(&field, &mut value, &mut self.meter).map_err(|fault| fault.at(path))?;
            check(&field, &value, "default", &mut self.meter).map_err(|fault| fault.at(path))?;
        }
        Ok(field)
    }

    fn pattern(&mut self, source: &str) -> Result<Pattern, String> {
        if let Some(known) = self.patterns.get(source) {
            return Ok(known.clone());
        }
        if self.patterns.len() == PATTERNS {
            return Err(format!("the schema has more than {PATTERNS} patterns"));
        }
        let pattern = Pattern::new(source)?;
        self.patterns.insert(source.into(), pattern.clone());
        Ok(pattern)
    }

    fn typed(&mut self, name: &str, path: &str, depth: usize) -> Result<Field, Error> {
        self.grow(1, path, depth)?;
        if let Some(item) = name.strip_prefix("[]") {
            return Ok(Field::new(Shape::List(Box::new(self.typed(item, path, depth + 1)?))));
        }
        if let Some(value) = name.strip_prefix("map[string]") {
            return Ok(Field::new(Shape::Map(Box::new(self.typed(value, path, depth + 1)?))));
        }
        match built_in(name) {
            Some(shape) => Ok(Field::new(shape)),
            None => self.named(name, path, depth),
        }
    }

    fn named(&mut self, name: &str, path: &str, depth: usize) -> Result<Field, Error> {
        let Some((name, value)) = self.types.get_key_value(name) else {
            return Err(Error::at(path, format!("unknown type `{}`", excerpt(name))));
        };
        if self.open.contains(&name.as_str()) {
            let cycle = excerpt(&format!("{} -> {name}", self.open.join(" -> ")));
            return Err(Error::at(path, format!("types form a cycle: {cycle}")));
        }
        self.open.push(name);
        let field = self.field(value, &fields::join("schema.types", name), depth);
        self.open.pop();
        field
    }
}
