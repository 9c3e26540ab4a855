//! Sources that the host does not have, while some member holds copies of them.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::model::SourceKey;

#[derive(Default)]
pub struct MissingSources {
    /// The members that have reported copies, or have been told that the source is missing.
    holders: HashMap<SourceKey, BTreeSet<Arc<str>>>,
    /// The sources whose kind is not listed yet, so that they may exist after all.
    undecided: BTreeSet<SourceKey>,
}

impl MissingSources {
    pub fn add(&mut self, key: &SourceKey, member: &Arc<str>) {
        self.holders.entry(key.clone()).or_default().insert(member.clone());
    }

    pub fn add_undecided(&mut self, key: SourceKey) {
        self.undecided.insert(key);
    }

    pub fn take_undecided(&mut self) -> BTreeSet<SourceKey> {
        std::mem::take(&mut self.undecided)
    }

    pub fn holders(&self, key: &SourceKey) -> impl Iterator<Item = &Arc<str>> + use<'_> {
        self.holders.get(key).into_iter().flatten()
    }

    /// The source has appeared. Returns its holders.
    pub fn remove(&mut self, key: &SourceKey) -> BTreeSet<Arc<str>> {
        self.holders.remove(key).unwrap_or_default()
    }

    pub fn forget_member(&mut self, member: &str) {
        self.holders.retain(|_, members| !members.remove(member) || !members.is_empty());
    }
}
