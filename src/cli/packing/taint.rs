//! Finds the values that a chart puts into a Secret, however it encodes them: they are those whose change shows there.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    secrets::{is_secret, secret_texts},
    values::{leaves, take_values},
};
use crate::render::{Rendered, without_kept};

/// Renders the chart with these values.
type Print<'a> = &'a dyn Fn(Value) -> Option<Rendered>;

/// By default, those that look secret.
#[derive(Default)]
pub struct SecretValues {
    /// What the chart's Secrets hold.
    texts: Vec<String>,
    /// Of the values that decide what they hold.
    pointers: BTreeSet<String>,
}

impl SecretValues {
    /// `printed` are objects that the chart has printed before.
    pub(super) fn find(values: &Value, printed: &[Value], print: Print<'_>) -> Self {
        let mut found = Self { texts: secret_texts(printed), pointers: BTreeSet::new() };
        let Some(rendered) = print(values.clone()) else { return found };
        found.texts.extend(secret_texts(&secrets(&rendered).map(|(secret, _)| secret).collect::<Vec<_>>()));
        let Some(before) = steady_data(&rendered).filter(|data| !data.is_empty()) else { return found };

        let mut rest = values.clone();
        found.take_from(&mut rest);
        let changed = leaves(&rest).into_iter().map(|(pointer, value)| (pointer, altered(value), value));
        let suspects: Vec<_> =
            changed.filter(|(_, new, old)| new != *old).map(|(pointer, new, _)| (pointer, new)).collect();
        // Halving spares most renderings, since few values reach a Secret.
        let mut groups = Vec::from_iter(Some(&suspects[..]).filter(|all| !all.is_empty()));
        while let Some(group) = groups.pop() {
            let mut trial = values.clone();
            for (pointer, new) in group {
                trial.pointer_mut(pointer).into_iter().for_each(|value| value.clone_from(new));
            }
            match (print(trial).as_ref().and_then(steady_data), group) {
                (Some(after), _) if after == before => {}
                // One that the chart takes in no other form is a choice among few, and no secret.
                (after, [(pointer, _)]) => found.pointers.extend(after.map(|_| pointer.clone())),
                _ => groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
            }
        }
        found
    }

    /// Takes them out of `values`, and returns them.
    pub(super) fn take_from(&self, values: &mut Value) -> Value {
        take_values(values, &|pointer, key, value| {
            self.pointers.contains(pointer) || is_secret(key, value, &self.texts)
        })
    }
}

/// Each with the pointers to its random fields.
fn secrets(rendered: &Rendered) -> impl Iterator<Item = (Value, &[String])> {
    let bodies = rendered.bodies.iter().filter(|body| body.key.kind().is("", "Secret"));
    bodies.filter_map(|body| Some((serde_json::from_slice(&body.json).ok()?, &body.keep[..])))
}

/// The data of the Secrets, whatever they are called, without what is random. `None` if the chart has failed.
fn steady_data(rendered: &Rendered) -> Option<BTreeSet<String>> {
    let data = secrets(rendered).map(|(secret, keep)| without_kept(&secret, keep)["data"].to_string());
    (!rendered.bodies.is_empty()).then(|| data.collect())
}

/// Another value of the same form, so that a schema is likely to take it.
fn altered(value: &Value) -> Value {
    match value {
        Value::String(text) => {
            let mut chars: Vec<char> = text.chars().collect();
            if let Some(last) = chars.iter_mut().rfind(|c| c.is_alphanumeric()) {
                let pair = if last.is_numeric() { ['1', '2'] } else { ['a', 'b'] };
                *last = pair[usize::from(*last == pair[0])];
            }
            String::from_iter(chars).into()
        }
        Value::Number(number) => number.as_i64().map_or(1.into(), |number| number.wrapping_add(1).into()),
        Value::Array(items) => items.iter().map(altered).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), altered(value))).collect(),
        Value::Null | Value::Bool(_) => value.clone(),
    }
}
