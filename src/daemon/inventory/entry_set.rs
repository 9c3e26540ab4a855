//! The entries of one inventory in one namespace.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{entry::InventoryEntry, feed::InventoryFeed, formats::Format, listing::Listing};
use crate::{
    api::{LabelSelector, MemberOrigin},
    config::InventoryConfig,
    daemon::in_use::Providers,
    model::Failure,
};

pub struct EntrySet {
    pub inventory: Arc<InventoryConfig>,
    pub providers: Option<Arc<Providers>>,
    pub namespace: String,
    /// By the object's name.
    pub entries: BTreeMap<String, InventoryEntry>,
    pub knowledge: Knowledge,
    /// Why it cannot be followed.
    pub fault: Option<Failure>,
}

/// What follows from an entry not being in the set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Knowledge {
    /// Nothing: it has never been listed.
    Unlisted,
    /// It was not there when the set could last be followed.
    Stale,
    Current,
}

impl EntrySet {
    pub fn new(inventory: Arc<InventoryConfig>, providers: Option<Arc<Providers>>, namespace: String) -> Self {
        Self { inventory, providers, namespace, entries: BTreeMap::new(), knowledge: Knowledge::Unlisted, fault: None }
    }

    /// That of the entries, and then that of the Secrets beside them, if there are any.
    pub fn feeds(&self) -> Vec<InventoryFeed> {
        let feed = |format, selector| InventoryFeed { format, namespace: self.namespace.clone(), selector };
        let beside = Format::beside(&self.inventory).map(|format| feed(format, LabelSelector::default()));
        [feed(Format::Entries(self.inventory.kind), self.inventory.selector.clone())]
            .into_iter()
            .chain(beside)
            .collect()
    }

    /// Whether the object is of its kind and namespace.
    pub fn could_hold(&self, origin: &MemberOrigin) -> bool {
        origin.namespace == self.namespace && origin.kind == self.inventory.kind.entry_kind().1
    }

    /// Makes anew the entries whose objects have changed.
    pub fn refresh(&mut self, all: &BTreeMap<InventoryFeed, Listing>) {
        let listings: Vec<&Listing> = self.feeds().iter().filter_map(|feed| all.get(feed)).collect();
        self.fault = listings.iter().find_map(|listing| listing.fault()).cloned();
        let Some((own, beside)) = listings.split_first().filter(|_| listings.iter().all(|it| it.has_listed())) else {
            return;
        };
        self.knowledge = if own.is_current() { Knowledge::Current } else { Knowledge::Stale };
        let secrets = beside.iter().flat_map(|listing| listing.objects().iter().rev());
        let secrets: HashMap<&str, _> = secrets.map(|(name, secret)| (&*secret.cluster, (name, secret))).collect();
        self.entries.retain(|name, _| own.objects().contains_key(name));
        for (name, object) in own.objects() {
            let secret = secrets.get(name.as_str());
            let is_same = |entry: &InventoryEntry| {
                Arc::ptr_eq(&entry.object, object)
                    && entry.secret.as_ref().map(|(_, it)| Arc::as_ptr(it)) == secret.map(|(_, it)| Arc::as_ptr(it))
            };
            if !self.entries.get(name).is_some_and(is_same) {
                let secret = secret.map(|&(name, secret)| (name.clone(), secret.clone()));
                let entry = InventoryEntry::new(
                    &self.inventory,
                    self.providers.as_deref(),
                    self.origin(name),
                    object.clone(),
                    secret,
                );
                self.entries.insert(name.clone(), entry);
            }
        }
    }

    fn origin(&self, name: &str) -> Arc<MemberOrigin> {
        let (inventory, kind) = (self.inventory.name.clone(), self.inventory.kind.entry_kind().1.into());
        Arc::new(MemberOrigin { inventory, kind, namespace: self.namespace.clone(), name: name.into() })
    }
}
