//! The definitions that are at hand, compiled, and what each manifest is to fedsync.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{nulls::without_nulls, schema, size::too_large};
use crate::{
    api::{self, FEDERATED_DEFINITION, GROUP, MEMBER_CLUSTER, MEMBER_INVENTORY, VERSION},
    definition,
    model::{GroupKind, Meta, SourceKey, canonical, kind_of},
    source::{self, Compiled, DefinitionInput},
};

/// A definition that the host would accept.
pub struct Served {
    pub compiled: Arc<Compiled>,
    /// Some object that it writes or reads is a Secret.
    pub handles_secrets: bool,
    pub crd: Value,
    /// Its `spec.federation`.
    pub federation: Value,
}

struct Declared {
    kind: Option<definition::Kind>,
    served: Result<Served, String>,
}

pub struct Library {
    /// By the definition's name.
    entries: BTreeMap<String, Declared>,
    own_crds: Vec<Value>,
}

pub enum Role<'a> {
    Plain,
    /// With its definition's name.
    Instance(&'a str, &'a Result<Served, String>),
    Definition,
    /// It may serve as a template.
    Other,
}

impl Library {
    /// Of two definitions with one name or one kind, the earlier counts.
    pub fn new<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let all: Vec<&Value> =
            objects.into_iter().filter(|object| kind_of(object).is(GROUP, FEDERATED_DEFINITION)).collect();
        let mut specs: Vec<(&str, Value)> = Vec::new();
        for object in &all {
            if specs.iter().all(|(name, _)| *name != object.name()) {
                specs.push((object.name(), without_nulls(&object["spec"])));
            }
        }
        // A file has no status, but the host's version of the same definition does.
        let served_crd = |name: &str| {
            let mut versions = all.iter().filter(|object| object.name() == name);
            versions.find_map(|object| object["status"]["crd"].as_str()).unwrap_or_default()
        };
        let texts: Vec<Vec<u8>> = specs.iter().map(|(_, spec)| canonical(spec)).collect();
        let inputs = specs.iter().zip(&texts).map(|((name, _), spec)| DefinitionInput {
            name,
            spec,
            served_crd: served_crd(name),
            refused: false,
        });
        let mut compiled = source::compile(&inputs.collect::<Vec<_>>());
        let entries = specs.iter().filter_map(|(name, spec)| {
            let served = compiled.remove(*name)?.map(|compiled| Served::new(compiled, spec));
            let served = served.map_err(|failure| failure.message.to_string());
            Some((name.to_string(), Declared { kind: definition::kind_of(spec).ok(), served }))
        });
        Self { entries: entries.collect(), own_crds: api::crds() }
    }

    pub fn definition(&self, name: &str) -> Option<&Result<Served, String>> {
        self.entries.get(name).map(|entry| &entry.served)
    }

    pub fn role(&self, object: &Value) -> Role<'_> {
        let kind = kind_of(object);
        match self.serving(&kind) {
            Some((name, entry)) => Role::Instance(name, &entry.served),
            None if SourceKey::new(kind.clone(), "", "").is_plain() => Role::Plain,
            None if kind.is(GROUP, FEDERATED_DEFINITION) => Role::Definition,
            None => Role::Other,
        }
    }

    pub fn is_source(&self, object: &Value) -> bool {
        matches!(self.role(object), Role::Plain | Role::Instance(..))
    }

    /// The identity that the host would give a source. `namespace` is for one that names none.
    pub fn key(&self, object: &Value, namespace: &str) -> SourceKey {
        let kind = kind_of(object);
        let namespaced = match self.serving(&kind).and_then(|(_, entry)| entry.kind.as_ref()) {
            Some(served) => served.namespaced,
            None => &*kind.kind == api::FEDERATED_RESOURCE,
        };
        let namespace = if object.namespace().is_empty() { namespace } else { object.namespace() };
        SourceKey::new(kind, if namespaced { namespace } else { "" }, object.name())
    }

    /// Whether the manifest claims to be of a kind that fedsync serves, rightly or not.
    pub fn is_meant_for_fedsync(&self, object: &Value) -> bool {
        let kind = kind_of(object);
        let is_own_name = self.own_crds.iter().any(|crd| crd["spec"]["names"]["kind"] == *kind.kind);
        is_own_name || &*kind.group == GROUP || self.serving(&kind).is_some()
    }

    /// What the host's API server would refuse, or drop. Types that ignore unknown fields cannot tell.
    pub fn check_schema(&self, object: &Value) -> Vec<String> {
        let kind = kind_of(object);
        let own = self.own_crds.iter().find(|crd| crd["spec"]["names"]["kind"] == *kind.kind);
        let crd = match (self.role(object), own) {
            (Role::Instance(_, Ok(served)), _) => &served.crd,
            (Role::Instance(..), _) => return Vec::new(),
            _ if &*kind.kind == MEMBER_CLUSTER => {
                return vec!["fedsync makes these; clusters go into its config file".into()];
            }
            _ if &*kind.kind == MEMBER_INVENTORY => {
                return vec!["fedsync makes these; inventories go into its config file".into()];
            }
            (_, Some(crd)) => crd,
            (_, None) => {
                let kinds: Vec<_> =
                    self.own_crds.iter().filter_map(|crd| crd["spec"]["names"]["kind"].as_str()).collect();
                return vec![format!("kind: {GROUP}/{VERSION} has only {}", kinds.join(", "))];
            }
        };
        let (spec, text) = (&crd["spec"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let api_version = format!("{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
        if object["apiVersion"] != *api_version {
            return vec![format!("apiVersion: must be {api_version}")];
        }
        let faults = schema::check(object, &spec["versions"][0]["schema"]["openAPIV3Schema"]);
        faults.into_iter().chain(too_large(object)).collect()
    }

    /// Of two definitions of a kind, the one that compiled serves it.
    fn serving(&self, kind: &GroupKind) -> Option<(&String, &Declared)> {
        let serves =
            |(_, entry): &(&String, &Declared)| entry.kind.as_ref().is_some_and(|own| kind.is(&own.group, &own.kind));
        self.entries.iter().filter(serves).min_by_key(|(_, entry)| entry.served.is_err())
    }
}

impl Served {
    fn new(compiled: Arc<Compiled>, spec: &Value) -> Self {
        let writes = compiled.blueprint.definition().kinds().iter().any(|(_, kind)| kind == "Secret");
        let mut resources = spec["resources"].as_array().into_iter().flatten();
        let handles_secrets = writes || resources.any(|resource| resource["externalRef"]["kind"] == "Secret");
        Self {
            crd: serde_json::from_str(&compiled.crd).unwrap_or_default(),
            compiled,
            handles_secrets,
            federation: spec["federation"].clone(),
        }
    }
}
