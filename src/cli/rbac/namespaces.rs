//! The namespaces that the roles are in. A Role cannot be applied before its namespace is there.
//!
//! To apply a bare Namespace takes away the labels that an earlier `kubectl apply` gave it, so one is printed only if a
//! status says that it is missing, or if there are only files to go by.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{inputs::Inputs, uses::Uses};
use crate::{
    api::marks,
    model::SourceKey,
    rules::orphan_note,
    view::{SourceView, names::full_name, namespaces::exists, text::some_of},
};

/// Every cluster has these namespaces.
const BUILT_IN: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

pub struct Namespaces<'a> {
    are_skipped: bool,
    /// Those sources that the host has.
    stored: Vec<SourceView>,
    /// Empty for all.
    members: &'a [String],
    needed: BTreeSet<String>,
    /// Those that are a source's objects, with the note that lets this source take each over.
    brought: BTreeMap<String, (SourceKey, Option<String>)>,
}

impl<'a> Namespaces<'a> {
    pub fn new(inputs: &Inputs, members: &'a [String], are_skipped: bool) -> Self {
        let stored = inputs.sources.iter().filter_map(|source| source.stored.as_ref()).map(SourceView::read).collect();
        Self { are_skipped, stored, members, needed: BTreeSet::new(), brought: BTreeMap::new() }
    }

    pub fn need(&mut self, name: &str) {
        self.needed.insert(name.into());
    }

    pub fn bring(&mut self, source: &SourceKey, uses: &Uses, federation: Option<&str>) {
        for name in uses.brought.iter().filter(|_| !uses.adopts) {
            let note = federation.map(|federation| orphan_note(federation, source));
            self.brought.entry(name.clone()).or_insert((source.clone(), note));
        }
    }

    /// Whether it is left for fedsync to create. One that may be another's is not marked for a source.
    pub fn must_stay_absent(&self, name: &str) -> bool {
        self.brought.get(name).is_some_and(|(_, note)| self.exists(name).is_none_or(|exists| !exists && note.is_none()))
    }

    /// `None` unless all the members are known to be alike in that.
    fn exists(&self, name: &str) -> Option<bool> {
        if self.are_skipped || BUILT_IN.contains(&name) {
            return Some(true);
        }
        let mut by_member: BTreeMap<&str, Option<bool>> = self.members.iter().map(|it| (it.as_str(), None)).collect();
        for (source, entry) in self.stored.iter().flat_map(|it| it.status.clusters.iter().map(move |entry| (it, entry)))
        {
            if self.members.is_empty() || by_member.contains_key(entry.name.as_str()) {
                let known = by_member.entry(&entry.name).or_default();
                *known = exists(source, entry, name).max(*known);
            }
        }
        by_member.into_values().reduce(|one, other| one.filter(|_| one == other))?
    }

    fn is_printed(&self, name: &str) -> bool {
        self.exists(name).map_or(self.stored.is_empty(), |exists| !exists)
    }

    pub fn objects(&self) -> Vec<Value> {
        let object = |name: &String| {
            let mut object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            if let Some((_, Some(note))) = self.brought.get(name) {
                object["metadata"]["annotations"] = json!({marks::ORPHANED_FROM: note});
            }
            object
        };
        self.needed.iter().filter(|name| self.is_printed(name)).map(object).collect()
    }

    pub fn notes(&self) -> Vec<String> {
        let brought = self.brought.iter().filter_map(|(name, (source, _))| {
            let start = format!("{}: it brings the namespace {name}", full_name(source));
            if self.must_stay_absent(name) {
                Some(format!("warning: {start}, which may be missing, so rights there are granted across the cluster"))
            } else {
                let is_printed = self.needed.contains(name) && self.is_printed(name);
                is_printed.then(|| format!("note: {start}, which is marked for it to take over"))
            }
        });
        let unsure = self.needed.iter().filter(|name| self.exists(name) != Some(true));
        let (printed, left): (Vec<_>, Vec<_>) = unsure.partition(|name| self.is_printed(name));
        let printed = (!printed.is_empty()).then(|| {
            format!(
                "warning: a bare Namespace is printed for {}. If the member has it, use --skip-namespaces: \
                 applying this removes the labels and annotations that `kubectl apply` has given it",
                some_of(printed, 5)
            )
        });
        let left = (!left.is_empty()).then(|| {
            format!(
                "note: the status does not say that the member has the namespace {}; if not, create it first",
                some_of(left, 5)
            )
        });
        brought.chain(printed).chain(left).collect()
    }
}
