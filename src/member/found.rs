//! What one query found in a member, kept as text.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde_json::{Value, json};

use crate::{
    model::{Extent, Failure, Hash, Meta, Query, canonical, drop_managed_fields},
    runtime::{Budget, Charge, Room},
};

/// The most that one lookup may hold, in bytes. Each render parses it anew.
const SIZE_LIMIT: usize = 32 << 20;

type NamespacedName = (Box<str>, Box<str>);

/// Clones share it.
#[derive(Clone, Default)]
pub struct Found(Arc<Objects>);

#[derive(Default)]
struct Objects {
    json: BTreeMap<NamespacedName, Box<[u8]>>,
    tree: usize,
    hash: Hash,
    charges: Vec<Charge>,
}

/// A [`Found`] in the making.
#[derive(Default)]
pub struct Finding(Objects, Room);

impl Finding {
    pub fn add(&mut self, query: &Query, mut object: Value, budget: &Budget) -> Result<(), Failure> {
        if query.names_only && object.is_deleting() {
            return Ok(());
        }
        if query.names_only {
            object = json!({"metadata": {"namespace": object.namespace(), "name": object.name()}});
        }
        drop_managed_fields(&mut object);
        let json = canonical(&object);
        self.0.charges.extend(self.1.take(query, json.len(), SIZE_LIMIT, budget)?);
        self.0.tree += Extent::of(&object).tree;
        self.0.json.insert((object.namespace().into(), object.name().into()), json.into());
        Ok(())
    }

    pub fn finish(self) -> Found {
        Found(Arc::new(Objects { hash: Hash::of_parts(self.0.json.values()), ..self.0 }))
    }
}

impl Found {
    /// Sorted by namespace and name.
    pub fn objects(&self) -> Option<Vec<Value>> {
        self.0.json.values().map(|json| serde_json::from_slice(json).ok()).collect()
    }

    /// The namespace and name of each object.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.json.keys().map(|(namespace, name)| (&**namespace, &**name))
    }

    /// The memory that [`Self::objects`] takes.
    pub fn tree(&self) -> usize {
        self.0.tree
    }

    pub fn hash(&self) -> Hash {
        self.0.hash
    }
}

impl PartialEq for Found {
    fn eq(&self, other: &Self) -> bool {
        self.hash() == other.hash()
    }
}

/// Leaves the content out, since it may be a Secret's.
impl fmt::Debug for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Found({})", self.0.json.len())
    }
}
