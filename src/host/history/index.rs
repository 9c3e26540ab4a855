//! Which revisions are stored, by a watch of their Secrets' metadata.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::Value;

use super::secrets::Item;
use crate::model::{Failure, Meta, SourceKey};

#[derive(Default)]
pub struct Index {
    /// `None` until the first list has ended. After one has succeeded, what was last seen stands.
    pub listed: Option<Result<(), Failure>>,
    /// By the UID of their source.
    shelves: HashMap<Arc<str>, Shelf>,
    /// While a list is under way: the Secrets that it has not named yet, each with that UID.
    unseen: BTreeMap<Box<str>, Arc<str>>,
}

/// One source's Secrets.
pub struct Shelf {
    pub source: SourceKey,
    /// By name.
    pub items: BTreeMap<Box<str>, Item>,
    /// Those whose deletion has been asked for.
    pub leaving: BTreeSet<Box<str>>,
}

/// A source whose shelf has changed, with its UID.
pub type Changed = (SourceKey, Arc<str>);

impl Index {
    pub fn shelf(&self, uid: &str) -> Option<&Shelf> {
        self.shelves.get(uid)
    }

    pub fn shelf_mut(&mut self, uid: &str) -> Option<&mut Shelf> {
        self.shelves.get_mut(uid)
    }

    /// The revision's Secret, or else the name of one that it needs and that is not there.
    pub fn find<'a>(&'a self, uid: &str, name: &'a str) -> Result<&'a Item, &'a str> {
        let get = |name| {
            self.shelf(uid).filter(|it| !it.leaving.contains(name)).and_then(|it| it.items.get(name)).ok_or(name)
        };
        let item = get(name)?;
        item.parts.iter().try_for_each(|part| get(part).map(drop)).map(|()| item)
    }

    pub fn sources(&self) -> Vec<Changed> {
        self.shelves.iter().map(|(uid, shelf)| (shelf.source.clone(), uid.clone())).collect()
    }

    pub fn start_list(&mut self) {
        let names =
            self.shelves.iter().flat_map(|(uid, shelf)| shelf.items.keys().map(|name| (name.clone(), uid.clone())));
        self.unseen = names.collect();
    }

    pub fn finish_list(&mut self) -> Vec<Changed> {
        self.listed = Some(Ok(()));
        std::mem::take(&mut self.unseen).iter().filter_map(|(name, uid)| self.remove(uid, name)).collect()
    }

    pub fn observe(&mut self, secret: &Value) -> Option<Changed> {
        let (source, uid, item) = Item::read(secret)?;
        self.unseen.remove(secret.name());
        let new = || Shelf { source, items: BTreeMap::new(), leaving: BTreeSet::new() };
        let shelf = self.shelves.entry(uid.into()).or_insert_with(new);
        let earlier = shelf.items.insert(secret.name().into(), item.clone());
        (earlier != Some(item)).then(|| (shelf.source.clone(), uid.into()))
    }

    pub fn remove(&mut self, uid: &str, name: &str) -> Option<Changed> {
        let shelf = self.shelves.get_mut(uid)?;
        shelf.items.remove(name)?;
        shelf.leaving.remove(name);
        let changed = (shelf.source.clone(), uid.into());
        if shelf.items.is_empty() {
            self.shelves.remove(uid);
        }
        Some(changed)
    }
}

impl Shelf {
    /// Takes the revisions that are not `kept` as leaving and, if `with_parts`, the parts that no revision names.
    pub fn clear_out(&mut self, is_kept: impl Fn(&str) -> bool, with_parts: bool) -> Vec<Box<str>> {
        let is_named = |name: &str| self.items.values().any(|item| item.parts.iter().any(|part| **part == *name));
        let goes = |name: &str, item: &Item| match &item.revision {
            _ if self.leaving.contains(name) => false,
            Some(revision) => !is_kept(revision),
            None => with_parts && !is_named(name),
        };
        let names: Vec<Box<str>> =
            self.items.iter().filter(|(name, item)| goes(name, item)).map(|(name, _)| name.clone()).collect();
        self.leaving.extend(names.iter().cloned());
        names
    }
}
