//! Which definitions one definition's compiled form depends on: those that it nests, and rivals for its kind.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::definition_entry::DefinitionEntry;

pub struct Nesting<'a> {
    all: &'a BTreeMap<Arc<str>, DefinitionEntry>,
    /// By the name of a CRD, the definitions that name it or are served by it.
    by_crd: HashMap<String, Vec<&'a Arc<str>>>,
}

impl<'a> Nesting<'a> {
    pub fn new(all: &'a BTreeMap<Arc<str>, DefinitionEntry>) -> Self {
        let mut by_crd: HashMap<_, Vec<_>> = HashMap::new();
        for (name, entry) in all {
            for crd in [entry.crd().to_owned(), entry.served_crd()].into_iter().filter(|crd| !crd.is_empty()) {
                by_crd.entry(crd).or_default().push(name);
            }
        }
        Self { all, by_crd }
    }

    /// The definition and those that it depends on, however deeply. Of two of one kind, the one that keeps it is first.
    pub fn of(&self, name: &'a Arc<str>) -> Vec<&'a DefinitionEntry> {
        let (mut pending, mut seen) = (vec![name], BTreeSet::from([name]));
        while let Some(entry) = pending.pop().and_then(|name| self.all.get(name)) {
            let crds = entry.nested_crds().chain([entry.crd()]);
            pending.extend(crds.filter_map(|crd| self.by_crd.get(crd)).flatten().filter(|other| seen.insert(**other)));
        }
        let mut found: Vec<_> = seen.into_iter().filter_map(|name| self.all.get(name)).collect();
        found.sort_by_key(|entry| (entry.crd(), entry.rank()));
        found
    }
}
