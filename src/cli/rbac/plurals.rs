//! The name by which RBAC knows each kind, and its scope.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    inputs::Inputs,
    uses::{Uses, defined_by},
};
use crate::{
    cli::shared::kinds,
    definition,
    model::{GroupKind, Resource, is_dns_label, is_dns_subdomain},
};

pub struct Plural {
    pub name: String,
    /// `None` for a guess.
    pub namespaced: Option<bool>,
}

#[derive(Default)]
pub struct Plurals(BTreeMap<GroupKind, Plural>);

impl Plurals {
    pub async fn find<'a>(inputs: &Inputs, uses: impl Iterator<Item = &'a Uses> + Clone) -> Self {
        let wanted: BTreeSet<&GroupKind> = uses.clone().flat_map(|it| &it.kinds).map(|(kind, ..)| kind).collect();
        let mut known: Vec<Resource> = uses.flat_map(|uses| uses.defined.clone()).collect();
        known.extend(inputs.offline.objects.iter().filter_map(defined_by));
        let (mut plurals, mut asked) = (BTreeMap::new(), BTreeSet::new());
        // Whoever may edit a source may edit its record, and must not get a wildcard into a role.
        for kind in wanted.into_iter().filter(|kind| kind.group.is_empty() || is_dns_subdomain(&kind.group)) {
            let built_in = kinds::plural(kind).map(|name| Plural { name, namespaced: kinds::is_namespaced(kind) });
            let is_missing = built_in.is_none() && known.iter().all(|resource| resource.kind != *kind);
            if let Some(host) = inputs.host.as_ref().filter(|_| is_missing && asked.insert(&kind.group)) {
                known.extend(host.client.discover(&kind.group).await.unwrap_or_default());
            }
            let plural = built_in.unwrap_or_else(|| match known.iter().find(|resource| resource.kind == *kind) {
                Some(found) => Plural { name: found.plural.to_string(), namespaced: Some(found.namespaced) },
                None => Plural { name: definition::plural(&kind.kind.to_ascii_lowercase()), namespaced: None },
            });
            plurals.extend(is_dns_label(&plural.name).then(|| (kind.clone(), plural)));
        }
        Self(plurals)
    }

    /// `None` for a kind that no server can have.
    pub fn get(&self, kind: &GroupKind) -> Option<&Plural> {
        self.0.get(kind)
    }

    pub fn notes(&self) -> Vec<String> {
        let guessed = self.0.iter().filter(|(_, plural)| plural.namespaced.is_none());
        let note = |(kind, Plural { name, .. }): (&GroupKind, &Plural)| {
            format!("warning: no CRD of {kind} is at hand, so its scope and its plural, {name}, are a guess")
        };
        guessed.map(note).collect()
    }
}
