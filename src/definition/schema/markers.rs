//! The `key=value` markers after a type: their syntax, and what each sets on a field.

use serde_json::{Number, Value};

use super::{Field, LIST_KEYS, LIST_TYPE, Shape};
use crate::definition::excerpt;

/// Splits `text` into markers. Whitespace separates them, except in quotes and brackets.
pub fn split(text: &str) -> Result<Vec<(&str, String)>, String> {
    let mut markers = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let word = rest.split(char::is_whitespace).next().unwrap_or(rest);
        let Some((key, tail)) = rest.split_once('=').filter(|_| word.contains('=')) else {
            return Err(format!("marker `{}` has no =value", excerpt(word)));
        };
        let value = match tail.strip_prefix('"') {
            Some(quoted) => take_quoted(quoted),
            None => take_bare(tail),
        };
        let (value, tail) = value.map_err(|problem| format!("marker {}: {problem}", excerpt(key)))?;
        markers.push((key, value));
        rest = tail.trim_start();
    }
    Ok(markers)
}

fn take_quoted(text: &str) -> Result<(String, &str), &'static str> {
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match c {
            '"' if rest.is_empty() || rest.starts_with(char::is_whitespace) => return Ok((value, rest)),
            '"' => return Err("text follows the closing quote"),
            '\\' if rest.starts_with(['"', '\\']) => value.extend(chars.next()),
            _ => value.push(c),
        }
    }
    Err("a quote is not closed")
}

fn take_bare(text: &str) -> Result<(String, &str), &'static str> {
    let (mut depth, mut quoted) = (0usize, false);
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if c.is_whitespace() && depth == 0 && !quoted {
            break;
        }
        value.push(c);
        match c {
            '\\' => value.extend(chars.next()),
            '"' => quoted = !quoted,
            '[' | '{' if !quoted => depth += 1,
            ']' | '}' if !quoted => depth = depth.checked_sub(1).ok_or("a bracket is not opened")?,
            _ => {}
        }
    }
    if depth > 0 || quoted { Err("a bracket or quote is not closed") } else { Ok((value, chars.as_str())) }
}

/// Sets one marker.
pub(super) fn mark(marked: &mut Field, key: &str, text: String) -> Result<(), String> {
    use Shape::{Float, Integer, List};
    let (keyword, value) = match (key, &marked.shape) {
        ("required", _) => return flag(&text).map(|on| marked.required = on),
        ("immutable", _) => return flag(&text).map(|on| marked.immutable = on),
        ("default", shape) => return default(shape, text).map(|value| marked.default = Some(value)),
        ("validation", _) => return super::rules::check(&text).map(|()| marked.rules.push(text)),
        ("description", _) | ("pattern", Shape::String) => (key, Value::String(text)),
        ("minimum" | "maximum", Integer) => (key, whole(&text)?),
        ("minimum" | "maximum", Float) => (key, number(&text)?),
        ("minLength" | "maxLength", Shape::String) | ("minItems" | "maxItems", List(_)) => {
            (key, text.parse::<u32>().map_err(|_| "must be a count")?.into())
        }
        ("enum", Shape::String) => (key, choices(&text, |choice| Ok(choice.into()))?),
        ("enum", Integer) => (key, choices(&text, whole)?),
        ("listType", List(_)) if matches!(&*text, "atomic" | "set" | "map") => (LIST_TYPE, text.into()),
        ("listType", List(_)) => return Err("must be atomic, set or map".into()),
        ("uniqueItems", List(_)) if flag(&text)? => (LIST_TYPE, "set".into()),
        ("uniqueItems", List(_)) => return Ok(()),
        ("listMapKey", List(_)) => {
            let keys = marked.list_keys().chain([text.as_str()]);
            (LIST_KEYS, keys.map(Value::from).collect())
        }
        (
            "minimum" | "maximum" | "pattern" | "minLength" | "maxLength" | "enum" | "minItems" | "maxItems"
            | "listType" | "listMapKey" | "uniqueItems",
            shape,
        ) => return Err(format!("does not apply to type {}", shape.name())),
        _ => return Err("unknown marker".into()),
    };
    marked.keywords.insert(keyword.into(), value);
    Ok(())
}

/// Refuses markers that contradict each other.
pub(super) fn check_markers(marked: &Field) -> Result<(), String> {
    for (low, high) in [("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems")] {
        if marked.bound(low).zip(marked.bound(high)).is_some_and(|(low, high)| low > high) {
            return Err(format!("{low} is above {high}"));
        }
    }
    let Shape::List(item) = &marked.shape else {
        return Ok(());
    };
    if (marked.keyword(LIST_TYPE) == Some("map")) != marked.list_keys().next().is_some() {
        return Err("listType=map and listMapKey need each other".into());
    }
    for key in marked.list_keys() {
        let field = match &item.shape {
            Shape::Mapping(fields) => fields.get(key),
            _ => None,
        };
        if !field.is_some_and(|field| field.is_scalar() && (field.required || field.default.is_some())) {
            return Err(format!(
                "listMapKey {} must be a scalar field of the items that is required or has a default",
                excerpt(key)
            ));
        }
    }
    Ok(())
}

fn flag(text: &str) -> Result<bool, String> {
    text.parse().map_err(|_| "must be true or false".into())
}

fn whole(text: &str) -> Result<Value, String> {
    text.parse::<i64>().map(Value::from).map_err(|_| format!("`{}` is not an integer", excerpt(text)))
}

fn number(text: &str) -> Result<Value, String> {
    let number = text.parse().ok().and_then(Number::from_f64).map(Value::Number);
    whole(text).ok().or(number).ok_or_else(|| "must be a number".into())
}

fn default(shape: &Shape, text: String) -> Result<Value, String> {
    match shape {
        Shape::String => Ok(Value::String(text)),
        _ => serde_json::from_str(&text).map_err(|_| format!("must be JSON of type {}", shape.name())),
    }
}

fn choices(text: &str, choice: fn(&str) -> Result<Value, String>) -> Result<Value, String> {
    let each = |text: &str| match text.trim() {
        "" => Err("a choice is empty".into()),
        text => choice(text),
    };
    text.split(',').map(each).collect()
}
