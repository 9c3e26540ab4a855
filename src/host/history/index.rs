//! Which revisions are stored, by a watch of their Secrets' metadata.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::Value;

use super::secrets::RevisionSecret;
use crate::model::{Failure, Meta, SourceKey};

#[derive(Default)]
pub struct Index {
    /// `None` until the first list has ended. After one has succeeded, what was last seen stands.
    pub listed: Option<Result<(), Failure>>,
    /// By the UID of their source.
    by_source: HashMap<Arc<str>, SourceSecrets>,
    /// While a list is under way: the Secrets that it has not named yet, each with that UID.
    unseen: BTreeMap<Box<str>, Arc<str>>,
}

/// One source's Secrets.
pub struct SourceSecrets {
    pub source: SourceKey,
    /// By name.
    pub items: BTreeMap<Box<str>, RevisionSecret>,
    /// Those whose deletion has been asked for.
    pub leaving: BTreeSet<Box<str>>,
}

/// A source whose Secrets have changed, with its UID.
pub type Changed = (SourceKey, Arc<str>);

impl Index {
    pub fn secrets(&self, uid: &str) -> Option<&SourceSecrets> {
        self.by_source.get(uid)
    }

    pub fn secrets_mut(&mut self, uid: &str) -> Option<&mut SourceSecrets> {
        self.by_source.get_mut(uid)
    }

    /// The revision's Secret, or else the name of one that it needs and that is not there.
    pub fn find<'a>(&'a self, uid: &str, name: &'a str) -> Result<&'a RevisionSecret, &'a str> {
        let get = |name| {
            self.secrets(uid).filter(|it| !it.leaving.contains(name)).and_then(|it| it.items.get(name)).ok_or(name)
        };
        let item = get(name)?;
        item.parts.iter().try_for_each(|part| get(part).map(drop)).map(|()| item)
    }

    pub fn sources(&self) -> Vec<Changed> {
        self.by_source.iter().map(|(uid, secrets)| (secrets.source.clone(), uid.clone())).collect()
    }

    pub fn start_list(&mut self) {
        let names = self
            .by_source
            .iter()
            .flat_map(|(uid, secrets)| secrets.items.keys().map(|name| (name.clone(), uid.clone())));
        self.unseen = names.collect();
    }

    pub fn finish_list(&mut self) -> Vec<Changed> {
        self.listed = Some(Ok(()));
        std::mem::take(&mut self.unseen).iter().filter_map(|(name, uid)| self.remove(uid, name)).collect()
    }

    pub fn observe(&mut self, secret: &Value) -> Option<Changed> {
        let (source, uid, item) = RevisionSecret::read(secret)?;
        self.unseen.remove(secret.name());
        let new = || SourceSecrets { source, items: BTreeMap::new(), leaving: BTreeSet::new() };
        let secrets = self.by_source.entry(uid.into()).or_insert_with(new);
        let earlier = secrets.items.insert(secret.name().into(), item.clone());
        (earlier != Some(item)).then(|| (secrets.source.clone(), uid.into()))
    }

    pub fn remove(&mut self, uid: &str, name: &str) -> Option<Changed> {
        let secrets = self.by_source.get_mut(uid)?;
        secrets.items.remove(name)?;
        secrets.leaving.remove(name);
        let changed = (secrets.source.clone(), uid.into());
        if secrets.items.is_empty() {
            self.by_source.remove(uid);
        }
        Some(changed)
    }
}

impl SourceSecrets {
    /// Takes the revisions that are not `kept` as leaving and, if `with_parts`, the parts that no revision names.
    pub fn clear_out(&mut self, is_kept: impl Fn(&str) -> bool, with_parts: bool) -> Vec<Box<str>> {
        let is_named = |name: &str| self.items.values().any(|item| item.parts.iter().any(|part| **part == *name));
        let goes = |name: &str, item: &RevisionSecret| match &item.revision {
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
