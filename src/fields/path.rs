//! Names a place in an object. A list item is named by its keys, so the name outlasts a change of order.

use serde_json::{Map, Value};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Path(pub(super) Vec<Step>);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Field(String),
    Item {
        /// The map of its keys or, in a set, its value.
        identity: Value,
        /// Its place in the manifest's list. One that the manifest lacks has its place in the live list.
        index: usize,
    },
}

impl Path {
    pub fn find<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(object, |value, step| match step {
            Step::Field(name) => value.get(name),
            Step::Item { identity, .. } => value.as_array()?.iter().find(|item| has_identity(item, identity)),
        })
    }

    pub fn remove(&self, object: &mut Value) -> Option<()> {
        let (last, parents) = self.0.split_last()?;
        let parent = parents.iter().try_fold(object, |value, step| match step {
            Step::Field(name) => value.get_mut(name),
            Step::Item { identity, .. } => value.as_array_mut()?.iter_mut().find(|item| has_identity(item, identity)),
        })?;
        match last {
            Step::Field(name) => drop(parent.as_object_mut()?.remove(name)),
            Step::Item { identity, .. } => parent.as_array_mut()?.retain(|item| !has_identity(item, identity)),
        }
        Some(())
    }

    /// Puts `value` into the manifest that the path was found with. A new item moves those after it, so
    /// longer paths must go first.
    pub fn insert(&self, manifest: &mut Value, value: Value) -> Option<()> {
        fn field<'a>(map: &'a mut Value, name: &str) -> Option<&'a mut Value> {
            if map.is_null() {
                *map = Map::new().into();
            }
            Some(map.as_object_mut()?.entry(name).or_insert(Value::Null))
        }
        let (last, parents) = self.0.split_last()?;
        let parent = parents.iter().try_fold(manifest, |value, step| match step {
            Step::Field(name) => field(value, name),
            Step::Item { index, .. } => value.get_mut(index),
        })?;
        match (last, parent) {
            (Step::Field(name), parent) => *field(parent, name)? = value,
            (Step::Item { index, .. }, Value::Array(list)) => list.insert(list.len().min(*index), value),
            (Step::Item { .. }, parent) => *parent = vec![value].into(),
        }
        Some(())
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// Such as `spec.containers[name=web].env`. The keys of items are values, which may be `sensitive`.
    pub fn show(&self, sensitive: bool) -> String {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let step = |step: &Step| match step {
            Step::Field(name) => format!(".{name}"),
            Step::Item { index, .. } if sensitive => format!("[{index}]"),
            Step::Item { identity: Value::Object(keys), .. } => {
                let keys: Vec<_> = keys.iter().map(|(key, value)| format!("{key}={}", plain(value))).collect();
                format!("[{}]", keys.join(","))
            }
            Step::Item { identity, .. } => format!("[{}]", plain(identity)),
        };
        self.0.iter().map(step).collect::<String>().trim_start_matches('.').to_owned()
    }

    /// Whether this is the place that `pattern` names, or lies inside it.
    pub(super) fn is_within(&self, pattern: &[&str]) -> bool {
        self.0.len() >= pattern.len() && self.agrees_with(pattern)
    }

    /// Whether the place that `pattern` names lies inside this one.
    pub(super) fn leads_to(&self, pattern: &[&str]) -> bool {
        self.0.len() < pattern.len() && self.agrees_with(pattern)
    }

    /// In a pattern, `*` stands for any item, and a name that ends in `/` for any that starts so.
    fn agrees_with(&self, pattern: &[&str]) -> bool {
        self.0.iter().zip(pattern).all(|(step, wanted)| match step {
            Step::Field(name) => name == wanted || (wanted.ends_with('/') && name.starts_with(wanted)),
            Step::Item { .. } => *wanted == "*",
        })
    }
}

fn has_identity(item: &Value, identity: &Value) -> bool {
    match identity {
        Value::Object(keys) => keys.iter().all(|(key, value)| item[key] == *value),
        _ => item == identity,
    }
}
