//! A compiled definition with its compiled `spec.federation`, shared by all its instances.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde_json::json;

use super::{content::ContentHashes, rules::Rules};
use crate::{
    api::DefinitionFederation,
    definition::Definition,
    model::{Failure, GroupKind, Hash, split_api_version},
};

pub struct Blueprint {
    pub(super) definition: Arc<Definition>,
    pub(super) rules: Rules,
    pub(super) kinds: Vec<GroupKind>,
    pub(super) size: usize,
    pub(super) hashes: ContentHashes,
    id: String,
}

impl Blueprint {
    pub fn new(definition: Arc<Definition>, federation: &DefinitionFederation) -> Result<Blueprint, Failure> {
        let is_confined = definition.kind().namespaced && !federation.unconfined;
        let has_secret = kinds_of(&definition).iter().any(|kind| kind.is("", "Secret"));
        let rules = Rules::new(&federation.settings, "spec.federation", is_confined, has_secret)?;

        // A definition counts by all of its text: it has no version that its instances could share.
        let graph = Hash::of_bytes(&definition.fingerprint());
        let overrides = ContentHashes::of(&json!(federation.settings.overrides));
        let hashes = ContentHashes::of_parts(&[ContentHashes { public: graph, exact: graph }, rules.hashes, overrides]);
        Ok(Self::with_rules(definition, rules, hashes))
    }

    pub(super) fn with_rules(definition: Arc<Definition>, rules: Rules, hashes: ContentHashes) -> Self {
        let (kinds, size) = (kinds_of(&definition), definition.size());
        Self { definition, rules, kinds, size, hashes, id: hashes.public.short() }
    }

    /// The definition's `status.revision`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether its instances keep to their own namespaces.
    pub fn is_confined(&self) -> bool {
        self.rules.is_confined
    }

    pub fn definition(&self) -> &Arc<Definition> {
        &self.definition
    }
}

fn kinds_of(definition: &Definition) -> Vec<GroupKind> {
    let kind = |(api_version, kind): &(String, String)| GroupKind::new(split_api_version(api_version).0, kind);
    BTreeSet::from_iter(definition.kinds().iter().map(kind)).into_iter().collect()
}

impl fmt::Debug for Blueprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blueprint({}@{})", self.definition.kind().kind, self.id)
    }
}
