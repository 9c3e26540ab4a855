//! A revision cut to one member, as plain data for its agent. There it renders as the whole revision would.
//!
//! Overrides for other members are left out, and what `expand` computes is computed here, since an expression may
//! hold every member's value. Agents of other releases read this, so a field may be added and none may change.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{
    blueprint::Blueprint,
    bundle::Bundle,
    content::{ContentHashes, Expand, Expandable, Form, Manifest, cluster_variable},
    failed,
    json::{pack, unpack},
    parts::Content,
    place::identify,
    revision::{Origin, Revision},
    rules::{Override, Rules},
    traits::Provenance,
};
use crate::{
    api::{ClusterChoice, CreateOnly, HealthRule, LabelSelector, Settings, Target, is_default},
    definition::{Budget, compile_all},
    model::{Cluster, Extent, Failure, Hash, ObjectKey, SourceKey},
};

#[derive(Serialize, Deserialize)]
pub struct CutRevision {
    id: String,
    body: CutBody,
}

#[derive(Serialize, Deserialize)]
enum CutBody {
    Plain(Box<CutPlain>),
    /// The blueprint travels by itself, once for all its instances.
    Instance {
        blueprint: String,
        instance: Box<RawValue>,
    },
    Awaiting {
        runs: Box<CutRevision>,
        coming: Option<Box<CutRevision>>,
    },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct CutPlain {
    manifests: Vec<CutManifest>,
    rules: CutRules,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// Why it may lack objects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    doubts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    referenced: Vec<ObjectKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    apis: Option<Hash>,
}

#[derive(Serialize, Deserialize)]
enum CutManifest {
    Literal {
        object: Box<RawValue>,
        #[serde(default, skip_serializing_if = "is_default")]
        is_template: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        provenance: Option<Box<Provenance>>,
    },
    Expanded {
        key: ObjectKey,
        is_staged: bool,
        value: CutValue,
    },
}

#[derive(Serialize, Deserialize)]
struct CutValue {
    json: Result<Box<RawValue>, Failure>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct CutRules {
    /// `None` stands in the place of another member's, so that messages count as the source does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    overrides: Vec<Option<CutOverride>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    create_only: Vec<CreateOnly>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    health: Vec<HealthRule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    split: Option<Target>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<LabelSelector>,
    is_confined: bool,
    #[serde(skip_serializing_if = "is_default")]
    restarts: bool,
}

#[derive(Serialize, Deserialize)]
struct CutOverride {
    target: Target,
    merge: Option<CutValue>,
    patch: CutValue,
    may_copy: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CutBlueprint {
    /// As [`crate::definition::Definition::texts`] has them.
    specs: Vec<String>,
    rules: CutRules,
}

/// One member, and what its expressions may still spend.
struct Cutter<'a> {
    cluster: &'a Cluster,
    variable: Value,
    budget: Budget,
}

impl CutRevision {
    /// `name_of` gives the name under which a blueprint travels.
    pub fn new(revision: &Revision, cluster: &Cluster, name_of: &mut dyn FnMut(&Arc<Blueprint>) -> String) -> Self {
        let body = match &revision.origin {
            Origin::Awaiting { runs, coming } => CutBody::Awaiting {
                runs: Self::new(runs, cluster, name_of).into(),
                coming: coming.as_ref().map(|coming| Self::new(coming, cluster, name_of).into()),
            },
            Origin::Instance { blueprint, instance, .. } => {
                CutBody::Instance { blueprint: name_of(blueprint), instance: raw(instance) }
            }
            Origin::Plain { .. } | Origin::Charted { .. } => {
                let (mut cutter, content) = (Cutter::new(cluster), revision.content());
                let own = content.into_iter().flat_map(|content| content.warnings.clone());
                CutBody::Plain(Box::new(CutPlain {
                    manifests: revision.manifests().map(|manifest| cutter.manifest(manifest)).collect(),
                    rules: cutter.rules(revision.rules()),
                    warnings: own.chain(revision.bundles().flat_map(Bundle::warnings)).collect(),
                    doubts: revision.bundles().filter_map(|bundle| bundle.doubt.clone()).collect(),
                    referenced: content.into_iter().flat_map(|content| content.referenced.clone()).collect(),
                    apis: if let Origin::Charted { apis, .. } = revision.origin { apis } else { None },
                }))
            }
        };
        Self { id: revision.id().into(), body }
    }

    /// Takes out what differs between two renderings of one chart, so that they can be compared.
    pub fn forget_random_values(&mut self) {
        let manifests = match &mut self.body {
            CutBody::Plain(plain) => &mut plain.manifests,
            CutBody::Instance { .. } => return,
            CutBody::Awaiting { runs, coming } => {
                return [runs].into_iter().chain(coming).for_each(|half| half.forget_random_values());
            }
        };
        for manifest in manifests {
            let CutManifest::Literal { object, provenance: Some(provenance), .. } = manifest else { continue };
            provenance.draw = 0;
            if !provenance.generated.is_empty() {
                let mut value = unpack(object.get().as_bytes());
                for (pointer, random) in &mut provenance.generated {
                    value.pointer_mut(pointer).into_iter().chain([random]).for_each(|it| *it = Value::Null);
                }
                *object = raw(&pack(&value));
            }
        }
    }

    /// `digest` is of all that it holds, or of something that holds it.
    pub fn restore(
        self,
        owner: &SourceKey,
        digest: Hash,
        blueprints: &BTreeMap<String, Result<Arc<Blueprint>, Failure>>,
    ) -> Result<Arc<Revision>, Failure> {
        let exact = Hash::of_parts([digest.as_ref(), self.id.as_bytes()]);
        let whole = |origin| Revision::new(owner, ContentHashes { public: exact, exact }, None, origin);
        Ok(match self.body {
            CutBody::Awaiting { runs, coming } => {
                let coming = coming.map(|coming| coming.restore(owner, exact, blueprints)).transpose()?;
                runs.restore(owner, digest, blueprints)?.awaiting(coming.as_ref()).into()
            }
            CutBody::Instance { blueprint, instance } => {
                let blueprint = blueprints.get(&blueprint).ok_or_else(|| failed("it lacks its definition"))?.clone()?;
                let instance = Bytes::copy_from_slice(instance.get().as_bytes());
                let tree = Extent::of(&unpack(&instance)).tree;
                whole(Origin::Instance { blueprint, instance, tree }).with_id(&self.id).into()
            }
            CutBody::Plain(plain) => {
                let CutPlain { manifests, rules, warnings, doubts, referenced, apis } = *plain;
                let inline = manifests.into_iter().map(CutManifest::restore).collect::<Result<_, _>>()?;
                let doubted = |doubt| {
                    let mut bundle = Bundle::new("", "", Provenance::default(), exact);
                    bundle.doubt = Some(doubt);
                    bundle
                };
                let (bundles, referenced) =
                    (doubts.into_iter().map(doubted).collect(), referenced.into_iter().collect());
                let content = Content { bundles, referenced, warnings, ..Content::default() };
                let content = (!content.is_empty() || !content.warnings.is_empty()).then(|| content.into());
                let rules = rules.restore("spec", exact)?.shared();
                let plain = whole(Origin::Plain { inline, templates: Box::default(), rules, content });
                let plain = Arc::new(plain.with_id(&self.id));
                if apis.is_some() { plain.charted(Vec::new(), apis).into() } else { plain }
            }
        })
    }
}

impl CutBlueprint {
    pub fn new(blueprint: &Blueprint, cluster: &Cluster) -> Self {
        let specs = blueprint.definition.texts().into_iter().map(String::from).collect();
        Self { specs, rules: Cutter::new(cluster).rules(&blueprint.rules) }
    }

    pub fn restore(self, digest: Hash) -> Result<Arc<Blueprint>, Failure> {
        let read = |(place, text): (usize, &String)| (place.to_string(), unpack(text.as_bytes()));
        let specs: Vec<(String, Value)> = self.specs.iter().enumerate().map(read).collect();
        let named: Vec<(&str, &Value)> = specs.iter().map(|(name, spec)| (name.as_str(), spec)).collect();
        let compiled = compile_all(&named, &[]).remove("0").ok_or_else(|| failed("it lacks its definition"))?;
        let definition = compiled.map_err(|error| failed(error.message))?;
        let hashes = ContentHashes { public: digest, exact: digest };
        Ok(Blueprint::with_rules(definition, self.rules.restore("spec.federation", digest)?, hashes).into())
    }
}

impl<'a> Cutter<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, variable: cluster_variable(cluster), budget: Budget::default() }
    }

    fn manifest(&mut self, manifest: &Manifest) -> CutManifest {
        let Manifest { key, content, is_template, is_staged, provenance, .. } = manifest;
        if let Some(json) = manifest.json() {
            return CutManifest::Literal {
                object: raw(json),
                is_template: *is_template,
                provenance: provenance.clone(),
            };
        }
        let object = content.value(|| &self.variable, &mut self.budget);
        let key = object.as_ref().ok().and_then(|object| identify(object).ok()).unwrap_or_else(|| key.clone());
        CutManifest::Expanded { key, is_staged: *is_staged, value: CutValue::new(content, object) }
    }

    fn rules(&mut self, rules: &Rules) -> CutRules {
        let mut overrides = Vec::new();
        for index in rules.overrides_for(self.cluster) {
            let Override { target, merge, patch, may_copy, .. } = &rules.overrides[index];
            let mut value = |part: &Expandable| CutValue::new(part, part.value(|| &self.variable, &mut self.budget));
            let (merge, patch) = (merge.as_ref().map(&mut value), value(patch));
            overrides.resize_with(index, || None);
            overrides.push(Some(CutOverride { target: target.clone(), merge, patch, may_copy: *may_copy }));
        }
        let health = rules.health.iter().map(|rule| HealthRule {
            target: rule.target.clone(),
            ready_when: rule.ready_when.iter().map(|predicate| predicate.text().into()).collect(),
        });
        CutRules {
            overrides,
            create_only: rules.create_only.clone(),
            health: health.collect(),
            split: rules.split.clone(),
            namespaces: rules.namespaces.clone(),
            is_confined: rules.is_confined,
            restarts: rules.restarts,
        }
    }
}

impl CutManifest {
    fn restore(self) -> Result<Manifest, Failure> {
        match self {
            Self::Literal { object, is_template, provenance } => {
                let (object, provenance) = (unpack(object.get().as_bytes()), provenance.map(|it| *it));
                Ok(Manifest { is_template, ..Manifest::new(object, Expand::No, provenance, "an object")? })
            }
            Self::Expanded { key, is_staged, value } => Ok(Manifest {
                key,
                content: value.restore(),
                untouched: None,
                replicas: None,
                is_template: false,
                is_staged,
                provenance: None,
            }),
        }
    }
}

impl CutValue {
    fn new(written: &Expandable, value: Result<Value, Failure>) -> Self {
        let json = value.map(|value| to_raw_value(&value).unwrap_or_default());
        Self { json, warnings: written.warnings().to_vec() }
    }

    fn restore(self) -> Expandable {
        let json = self.json.map(|json| Bytes::copy_from_slice(json.get().as_bytes()));
        let tree = json.as_ref().map_or(0, |json| Extent::of(&unpack(json)).tree);
        Expandable { form: Form::Evaluated((json, self.warnings).into()), tree }
    }
}

impl CutRules {
    fn restore(self, field: &'static str, digest: Hash) -> Result<Rules, Failure> {
        let Self { overrides, create_only, health, split, namespaces, is_confined, restarts } = self;
        let mut settings = Settings { create_only, health, restart_on_change: restarts, ..Settings::default() };
        settings.placement.namespace_selector = namespaces;
        let mut rules = Rules::new(&settings, field, is_confined, false)?;
        if !overrides.is_empty() || split.is_some() {
            rules.hashes.exact = digest;
        }
        let restored = |entry: Option<CutOverride>| match entry {
            Some(CutOverride { target, merge, patch, may_copy }) => {
                let (merge, patch) = (merge.map(CutValue::restore), patch.restore());
                Override { choice: ClusterChoice::default(), target, merge, patch, may_copy }
            }
            None => Override {
                choice: ClusterChoice { clusters: Some(Vec::new()), cluster_selector: None },
                target: Target::default(),
                merge: None,
                patch: Expandable { form: Form::Literal(Bytes::from_static(b"[]")), tree: 0 },
                may_copy: false,
            },
        };
        Ok(Rules { overrides: overrides.into_iter().map(restored).collect(), split, ..rules })
    }
}

/// `json` is from [`pack`].
fn raw(json: &[u8]) -> Box<RawValue> {
    serde_json::from_slice(json).unwrap_or_default()
}
