//! Builds a stored revision again, within the bounds that hold for its source today.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    build::{keep, revision},
    stored::{Body, Object, StoredRevision},
};
use crate::{
    api::Settings,
    model::{Failure, Hash, SourceKey, WeakMap},
    render::{Blueprint, Revision, TemplateObject},
    runtime::{Budget, Charge},
    source::{
        self, Archive, Cost, DefinitionInput, DefinitionTexts, Fetched, Gathered, Objects, Plain, Supply, unavailable,
    },
};

/// What shapes a render and is no part of a revision, so that it stays current.
#[derive(Clone, PartialEq)]
pub struct CurrentSettings {
    /// These settings, by name.
    settings: [(&'static str, Value); 4],
    /// For an instance, the id of its definition.
    definition: Option<String>,
}

/// The earlier definitions that are in use. All instances of one share it.
#[derive(Clone, Default)]
pub struct Blueprints(Arc<WeakMap<Hash, Blueprint>>);

pub struct Restored {
    pub revision: Revision,
    pub has_older_definition: bool,
    /// Stands for its memory in the budget.
    pub charge: Option<Charge>,
}

/// What [`restore`] takes besides the revision.
pub struct RestoreInputs<'a> {
    pub source: &'a SourceKey,
    pub current_settings: &'a CurrentSettings,
    /// Those of [`StoredRevision::secrets`], as they are now.
    pub secrets: &'a Objects,
    pub blueprints: &'a Blueprints,
    pub budget: &'a Budget,
}

impl CurrentSettings {
    pub fn new(settings: &Settings, definition: Option<&Blueprint>) -> Self {
        let settings = [
            ("placement", json!({"clusters": [], "namespaceSelector": settings.placement.namespace_selector})),
            ("replicas", json!(settings.replicas.as_ref().map(|replicas| json!({"target": replicas.target})))),
            ("restartOnChange", json!(settings.restart_on_change)),
            ("unconfined", json!(definition.is_some_and(|definition| !definition.is_confined()))),
        ];
        Self { settings, definition: definition.map(|definition| definition.id().into()) }
    }

    fn apply(&self, settings: Option<&mut Value>, target: SplitTarget) {
        let Some(settings) = settings.and_then(Value::as_object_mut) else { return };
        for (name, value) in &self.settings {
            match (*name, target) {
                ("replicas", SplitTarget::Stored) => None,
                ("replicas", SplitTarget::None) => settings.remove(*name),
                _ => settings.insert(name.to_string(), value.clone()),
            };
        }
    }
}

/// Which `replicas.target` an old revision is built with.
#[derive(Clone, Copy)]
enum SplitTarget {
    Present,
    Stored,
    None,
}

/// The workload may have been renamed since, or not have been split then. What a chart holds is not known yet.
fn with_fitting_target<T>(
    build: impl Fn(SplitTarget) -> Result<(Revision, T), Failure>,
) -> Result<(Revision, T), Failure> {
    let mut built = build(SplitTarget::Present)?;
    for target in [SplitTarget::Stored, SplitTarget::None] {
        if built.0.charts().is_empty() && built.0.total_replicas().is_err() {
            built = build(target)?;
        }
    }
    Ok(built)
}

/// `archives` are the files that were stored beside it.
pub fn restore(
    stored: StoredRevision,
    archives: Vec<Vec<u8>>,
    around: &RestoreInputs<'_>,
) -> Result<Restored, Failure> {
    let (revision, has_older_definition, bytes) = match stored.body {
        Body::Plain { spec, templates, referenced, inputs, content } => {
            let cost = Cost::of(&spec, around.budget.limits())?;
            let supplies = content.into_iter().zip(archives).map(|(entry, bytes)| {
                let urls = entry.urls.iter().map(|url| url.parse()).collect::<Result<_, _>>();
                let urls = urls.map_err(|_| unavailable("the address of its chart cannot be read"))?;
                Ok(Some(Supply {
                    archive: Archive::Fetched(Arc::new(Fetched { bytes, urls, _charge: None })),
                    version: entry.version,
                    is_in_secrets: entry.is_in_secrets,
                    artifact_revision: None,
                    values: around.objects(&entry.values)?,
                }))
            });
            let gathered = Gathered {
                found: vec![around.objects(&templates)?],
                referenced: around.objects(&referenced)?,
                supplies: supplies.collect::<Result<_, Failure>>()?,
                inputs,
                ..Gathered::default()
            };
            let bytes = cost.kept + gathered.templates().iter().map(|template| template.bytes()).sum::<usize>();
            let (revision, ()) = with_fitting_target(|target| {
                let mut spec = spec.clone();
                around.current_settings.apply(Some(&mut spec), target);
                let templated = Plain::read(&spec).for_later(around.source)?;
                if gathered.supplies.len() != templated.entries().len() {
                    return Err(unavailable("it lacks some of its content"));
                }
                Ok((revision(&templated, (around.source, stored.generation), &gathered, around.budget)?, ()))
            })?;
            (revision, false, bytes)
        }
        Body::Instance { object, definitions } => {
            let (revision, is_older) = with_fitting_target(|target| {
                let blueprint = around.blueprint(definitions.clone(), target)?;
                let is_older = around.current_settings.definition.as_deref() != Some(blueprint.id());
                Ok((Revision::instance(around.source, &blueprint, &object)?, is_older))
            })?;
            (revision, is_older, 0)
        }
    };
    let revision = revision.with_id(&stored.label.revision);
    Ok(Restored { revision, has_older_definition, charge: keep(around.budget, bytes)? })
}

impl RestoreInputs<'_> {
    fn objects(&self, stored: &[Object]) -> Result<Objects, Failure> {
        let restored = |object: &Object| match object {
            Object::Whole(object) => Some(Arc::new(TemplateObject::restored(object))),
            _ => self.secrets.iter().find(|secret| Some(secret.key()) == object.secret().as_ref()).cloned(),
        };
        stored
            .iter()
            .map(restored)
            .collect::<Option<_>>()
            .ok_or_else(|| unavailable("a Secret of it has not been read"))
    }

    fn blueprint(
        &self,
        DefinitionTexts { name, mut all }: DefinitionTexts,
        target: SplitTarget,
    ) -> Result<Arc<Blueprint>, Failure> {
        for (_, text, _) in all.iter_mut().filter(|(other, ..)| *other == name) {
            let mut spec: Value = serde_json::from_str(text).unwrap_or_default();
            self.current_settings.apply(spec.get_mut("federation"), target);
            *text = spec.to_string();
        }
        let id = Hash::of_parts(all.iter().flat_map(|(name, spec, crd)| [name, spec, crd]).chain([&name]));
        if let Some(known) = self.blueprints.0.get(&id) {
            return Ok(known);
        }
        let inputs = all.iter().map(|(name, spec, served_crd)| DefinitionInput {
            name,
            spec: spec.as_bytes(),
            served_crd,
            refused: false,
        });
        let compiled = source::compile(&inputs.collect::<Vec<_>>()).remove(&name);
        let blueprint = compiled.unwrap_or_else(|| Err(unavailable("it lacks its definition")))?.blueprint.clone();
        self.blueprints.0.insert(id, &blueprint);
        Ok(blueprint)
    }
}
