//! Fingerprints the part of a live object that decides which objects an instance makes.
//!
//! The fingerprints are stored. If their method changed, every edit that spans the upgrade would
//! count as unasked.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::expr::Need;
use crate::{api::marks, model::Hash};

/// By resource id, with `outer.inner` inside a nested definition. Most definitions have none.
pub(super) type Readings = BTreeMap<String, Reading>;

/// These change with any write, so they count only where an expression names them.
const VOLATILE: [&[&str]; 3] =
    [&["metadata", "resourceVersion"], &["metadata", "generation"], &["metadata", "managedFields"]];
/// It holds a hash of the copy's content, which may be a Secret's data.
const STAMP: [&str; 3] = ["metadata", "annotations", marks::STAMP];

/// What the expressions that decide the set of objects read of one resource.
#[derive(Debug)]
pub(super) struct Reading {
    need: Need,
    /// The paths that hold a Secret's data, or what is made from it.
    secret: Vec<Vec<String>>,
}

impl Reading {
    pub fn new(need: Need, secret: &[Vec<&str>]) -> Self {
        Self { need, secret: secret.iter().map(|path| path.iter().map(ToString::to_string).collect()).collect() }
    }

    /// The name and the value of the input. `asked` is the manifest or the `externalRef` as rendered. It goes
    /// into the name, so that what an edit of it brings about counts as part of that edit.
    pub fn input(&self, id: &str, mut asked: Value, mut live: Value) -> (Hash, Hash) {
        for path in &self.secret {
            erase(&mut asked, path);
            erase(&mut live, path);
        }
        erase(&mut live, &STAMP);
        VOLATILE.iter().filter(|path| !self.need.names(path)).for_each(|path| erase(&mut live, path));
        // Under `namespaceSelector`, one manifest stands for an object in each namespace.
        let name = json!(["read", id, asked, live["metadata"]["namespace"]]);
        (Hash::of_json(&name), Hash::of_json(&self.need.select(&live)))
    }
}

/// Removes what lies at `path`, from each element of the lists on the way.
fn erase(value: &mut Value, path: &[impl AsRef<str>]) {
    match (value, path) {
        (value, []) => *value = Value::Null,
        (Value::Array(items), _) => items.iter_mut().for_each(|item| erase(item, path)),
        (Value::Object(map), [key]) => drop(map.remove(key.as_ref())),
        (Value::Object(map), [key, rest @ ..]) => map.get_mut(key.as_ref()).into_iter().for_each(|it| erase(it, rest)),
        _ => {}
    }
}
