//! Walks a value along its schema, and finds where it does not fit.
//!
//! It serves both a nested instance, which no API server ever sees, and a manifest that none has seen yet.

use serde_json::{Map, Value};

use super::{Field, LIST_TYPE, Shape};
use crate::definition::{
    expr::{Fault, Meter, Pattern},
    fields::join,
};

/// One way in which a value does not fit.
#[derive(Debug, PartialEq)]
pub enum Violation {
    /// Both are OpenAPI's names of types, or `null`.
    Type {
        expected: &'static str,
        found: &'static str,
    },
    NotInEnum(Vec<Value>),
    /// The keyword, such as `minLength`, and its value.
    Below(&'static str, f64),
    Above(&'static str, f64),
    Pattern(String),
    UnknownField {
        name: String,
        known: Vec<String>,
    },
    Required,
    /// The index of the item that it equals.
    Repeats(usize),
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    /// A key that the schema does not name, and so a part of the value.
    Key(&'a str),
    Index(usize),
}

enum Purpose<'a> {
    /// The work is paid for, and the first violation ends it.
    Render(&'a mut Meter),
    /// As an API server would: it drops nulls, and refuses repeated items of a set.
    Admit(&'a mut Vec<(String, Violation)>),
}

struct Walk<'a> {
    root: &'a str,
    path: Vec<Step<'a>>,
    purpose: Purpose<'a>,
}

/// Checks a value that has its defaults. It may come from a Secret, so the fault quotes nothing of it.
pub fn check(field: &Field, value: &Value, path: &str, meter: &mut Meter) -> Result<(), Fault> {
    Walk { root: path, path: Vec::new(), purpose: Purpose::Render(meter) }.value(field, value)
}

/// All that an API server with strict field validation would refuse, each with its path. CEL rules are left out.
pub fn violations(openapi: &Value, value: &Value) -> Vec<(String, Violation)> {
    let (field, mut found) = (read_openapi(openapi), Vec::new());
    // Only a render can fail.
    let _ = Walk { root: "", path: Vec::new(), purpose: Purpose::Admit(&mut found) }.value(&field, value);
    found
}

impl<'a> Walk<'a> {
    fn value(&mut self, field: &'a Field, value: &'a Value) -> Result<(), Fault> {
        self.pay(|meter| meter.pay(1))?;
        let (expected, found) = (field.shape.name(), type_name(value));
        if expected != found && !matches!((&field.shape, value), (Shape::Any, _) | (Shape::Float, Value::Number(_))) {
            return self.report(Violation::Type { expected, found });
        }
        if let Some(choices) = field.keywords.get("enum").and_then(Value::as_array) {
            self.pay(|meter| meter.pay(choices.len() / 8))?;
            if !choices.contains(value) {
                self.report(Violation::NotInEnum(choices.clone()))?;
            }
        }
        match (&field.shape, value) {
            (_, Value::String(text)) => self.text(field, text),
            (_, Value::Number(number)) => {
                self.bounds(field, number.as_f64().unwrap_or_default(), ["minimum", "maximum"])
            }
            (Shape::List(item), Value::Array(items)) => self.list(field, item, items),
            (Shape::Map(item), Value::Object(map)) => {
                let drops_nulls = matches!(self.purpose, Purpose::Admit(_));
                let mut entries = map.iter().filter(|(_, value)| !(drops_nulls && value.is_null()));
                entries.try_for_each(|(key, value)| self.at(Step::Key(key), |walk| walk.value(item, value)))
            }
            (Shape::Mapping(fields), Value::Object(map)) => {
                for (name, value) in map {
                    match fields.get(name) {
                        Some(_) if value.is_null() => {}
                        Some(inner) => self.at(Step::Field(name), |walk| walk.value(inner, value))?,
                        None if field.keywords.contains_key(KEEPS_UNKNOWN) => {}
                        None => {
                            let unknown =
                                Violation::UnknownField { name: name.clone(), known: fields.keys().cloned().collect() };
                            self.at(Step::Key(name), |walk| walk.report(unknown))?;
                        }
                    }
                }
                let mut missing = fields
                    .iter()
                    .filter(|(name, inner)| inner.is_demanded() && map.get(*name).is_none_or(Value::is_null));
                missing.try_for_each(|(name, _)| self.at(Step::Field(name), |walk| walk.report(Violation::Required)))
            }
            _ => Ok(()),
        }
    }

    fn text(&mut self, field: &Field, text: &str) -> Result<(), Fault> {
        self.pay(|meter| meter.pay_bytes(text.len()))?;
        self.bounds(field, text.chars().count() as f64, ["minLength", "maxLength"])?;
        let matches = match (&field.pattern, &mut self.purpose) {
            (None, _) => true,
            (Some(pattern), Purpose::Render(meter)) => pattern.is_match(text, meter)?,
            (Some(pattern), Purpose::Admit(_)) => pattern.is_match_unmetered(text),
        };
        if matches {
            Ok(())
        } else {
            self.report(Violation::Pattern(field.keyword("pattern").unwrap_or_default().into()))
        }
    }

    fn list(&mut self, field: &Field, item: &'a Field, items: &'a [Value]) -> Result<(), Fault> {
        self.bounds(field, items.len() as f64, ["minItems", "maxItems"])?;
        let is_set = field.keyword(LIST_TYPE) == Some("set") || field.keywords.get("uniqueItems") == Some(&true.into());
        let checks_repeats = is_set && matches!(self.purpose, Purpose::Admit(_));
        for (index, value) in items.iter().enumerate() {
            let mut earlier = items.iter().take(if checks_repeats { index } else { 0 });
            let first = earlier.position(|earlier| earlier == value);
            self.at(Step::Index(index), |walk| {
                first.map_or(Ok(()), |first| walk.report(Violation::Repeats(first)))?;
                walk.value(item, value)
            })?;
        }
        Ok(())
    }

    fn bounds(&mut self, field: &Field, amount: f64, [low, high]: [&'static str; 2]) -> Result<(), Fault> {
        match (field.bound(low), field.bound(high)) {
            (Some(bound), _) if amount < bound => self.report(Violation::Below(low, bound)),
            (_, Some(bound)) if amount > bound => self.report(Violation::Above(high, bound)),
            _ => Ok(()),
        }
    }

    fn at(&mut self, step: Step<'a>, work: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        self.path.push(step);
        let outcome = work(self);
        self.path.pop();
        outcome
    }

    fn pay(&mut self, charge: impl FnOnce(&mut Meter) -> Result<(), Fault>) -> Result<(), Fault> {
        match &mut self.purpose {
            Purpose::Render(meter) => charge(meter),
            Purpose::Admit(_) => Ok(()),
        }
    }

    fn report(&mut self, violation: Violation) -> Result<(), Fault> {
        let Purpose::Admit(found) = &mut self.purpose else {
            return Err(Fault::Invalid(without_values(self.root, &self.path, &violation)));
        };
        let steps = self.path.iter().map(|step| match step {
            Step::Field(name) | Step::Key(name) => format!(".{name}"),
            Step::Index(index) => format!("[{index}]"),
        });
        found.push((steps.collect::<String>().trim_start_matches('.').into(), violation));
        Ok(())
    }
}

/// A violation in words that hold no key and no value of the user's.
fn without_values(root: &str, steps: &[Step<'_>], violation: &Violation) -> String {
    let (problem, steps) = match violation {
        Violation::Type { expected, .. } => (format!("must be of type {expected}"), steps),
        Violation::NotInEnum(_) => ("is not one of its enum".into(), steps),
        Violation::Below(keyword, bound) => (format!("is below {keyword}={bound}"), steps),
        Violation::Above(keyword, bound) => (format!("is above {keyword}={bound}"), steps),
        Violation::Pattern(_) => ("does not match the pattern".into(), steps),
        Violation::UnknownField { .. } => {
            ("has a field that its schema lacks".into(), steps.split_last().map_or(steps, |(_, parent)| parent))
        }
        Violation::Required => ("is required".into(), steps),
        Violation::Repeats(first) => (format!("repeats item {first}"), steps),
    };
    let path = steps.iter().fold(root.to_owned(), |path, step| match step {
        Step::Field(name) => join(&path, name),
        Step::Key(_) => path + "[...]",
        Step::Index(index) => format!("{path}[{index}]"),
    });
    format!("{path} {problem}")
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// Reads a CRD's structural schema.
fn read_openapi(schema: &Value) -> Field {
    let property = |(name, property): (&String, &Value)| {
        let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|given| given == name));
        (name.clone(), Field { required, ..read_openapi(property) })
    };
    let shape = match schema["type"].as_str() {
        Some("string") => Shape::String,
        Some("integer") => Shape::Integer,
        Some("boolean") => Shape::Boolean,
        Some("number") => Shape::Float,
        Some("array") => Shape::List(Box::new(read_openapi(&schema["items"]))),
        Some("object") => match schema.get("additionalProperties") {
            Some(value) => Shape::Map(Box::new(read_openapi(value))),
            None => Shape::Mapping(schema["properties"].as_object().into_iter().flatten().map(property).collect()),
        },
        _ => Shape::Any,
    };
    let own = schema.as_object().into_iter().flatten().filter(|(_, value)| !value.is_object());
    let mut keywords: Map<String, Value> = own.map(|(key, value)| (key.clone(), value.clone())).collect();
    if schema["format"] == "int32" {
        keywords.entry("maximum").or_insert(i32::MAX.into());
    }
    let pattern = schema["pattern"].as_str().and_then(|source| Pattern::new(source).ok());
    Field { default: schema.get("default").cloned(), pattern, keywords, ..Field::new(shape) }
}
