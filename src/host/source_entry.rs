//! One source as the host stores it, in a compact form, with what it takes to build its revision again.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{agenda::Agenda, kinds::InstanceConfig, metadata::Metadata, templates::Templates};
use crate::{
    api::{Settings, marks},
    model::{Hash, Meta, SourceKey},
    plan::{Content, Life, Source},
    source::{Instance, Plain, PlainContent, Reference, Templated},
};

pub struct SourceEntry {
    pub source: Source,
    pub metadata: Metadata,
    /// The list that last named it.
    pub epoch: u32,
    recipe: Recipe,
    /// Its revision must be built again.
    stale: bool,
}

enum Recipe {
    /// The revision is built once for each edit.
    Inline,
    Templated(Templated),
    /// With the fingerprint of the definition that it was last built from.
    Instance(Instance, Option<Hash>),
}

/// What a new version of a source's object has brought.
pub struct Update {
    /// Its spec differs, or an instance's labels or annotations do.
    pub edited: bool,
    /// Its deletion has begun, and waits for our finalizer.
    pub deleted: bool,
}

/// Sources tend to come in runs with equal settings, which then share them.
#[derive(Default)]
pub struct SharedSettings(Arc<Settings>);

impl SharedSettings {
    fn share(&mut self, settings: Settings) -> Arc<Settings> {
        if *self.0 != settings {
            self.0 = Arc::new(settings);
        }
        self.0.clone()
    }
}

impl SourceEntry {
    pub fn new(key: SourceKey, uid: &str) -> Self {
        let source = Source::new(key, uid);
        Self { source, metadata: Metadata::default(), epoch: 0, recipe: Recipe::Inline, stale: false }
    }

    /// Takes all of the object but its status. `None` if this version is known already.
    pub fn observe(
        &mut self,
        object: &Value,
        shared: &mut SharedSettings,
        templates: &mut Templates,
        agenda: &mut Agenda,
    ) -> Option<Update> {
        if !self.metadata.observe(object) {
            return None;
        }
        let source = &mut self.source;
        let mut edited = std::mem::replace(&mut source.spec.generation, object.generation()) != object.generation();
        let deleted = object.is_deleting() && !source.is_deleting();
        if self.metadata.orphans_dependents() {
            source.life = Life::Uninstalling;
        } else if deleted {
            source.life = Life::CheckingUninstall(None);
        }
        self.read_marks(object);
        if !self.source.key.is_plain() {
            edited |= self.read_instance(object, edited);
        } else if edited {
            self.read_plain(&object["spec"], shared, templates, agenda);
        }
        Some(Update { edited, deleted: deleted && self.metadata.finalizer })
    }

    pub fn references(&self) -> &[Reference] {
        match &self.recipe {
            Recipe::Templated(templated) => templated.references(),
            _ => &[],
        }
    }

    pub fn mark_stale(&mut self) {
        self.stale = true;
    }

    /// Whether the stored status says that the current revision is Synced.
    pub fn is_updated(&self) -> bool {
        let status = &self.source.status;
        !self.stale
            && self.source.spec.revision().is_some_and(|revision| revision.id() == status.revision)
            && status.conditions.iter().any(|condition| condition.r#type == "Synced" && condition.status == "True")
    }

    /// Builds the revision if it is stale. If no edit is behind a change, returns what is, as the metrics call it.
    pub fn build(&mut self, config: Option<&InstanceConfig>, templates: &Templates) -> Option<&'static str> {
        if !std::mem::take(&mut self.stale) {
            return None;
        }
        let source = &mut self.source;
        match &mut self.recipe {
            Recipe::Inline => None,
            Recipe::Templated(templated) => {
                let content = match templates.resolve(&source.key, templated.references()) {
                    Ok(Some(found)) => templated.revision(&source.key, source.spec.generation, &found).into(),
                    Ok(None) => Content::Unknown,
                    Err(failure) => Content::failed(failure),
                };
                source.set_content(content).then_some("template")
            }
            Recipe::Instance(instance, built_from) => {
                let config = config?;
                source.spec.cleanup = config.cleanup.clone();
                source.spec.instance = instance.federation().cloned().map(Box::new);
                let mut redefined = false;
                let built = config.compiled.clone().and_then(|compiled| {
                    source.spec.settings = Some(compiled.settings.clone());
                    redefined = built_from.replace(compiled.fingerprint).is_some_and(|old| old != compiled.fingerprint);
                    instance.revision(&source.key, &compiled)
                });
                if redefined {
                    source.changed_unasked();
                }
                source.set_content(built.into());
                redefined.then_some("definition")
            }
        }
    }

    fn read_marks(&mut self, object: &Value) {
        let source = &mut self.source;
        source.spec.retry = object.annotation(marks::RETRY).map(Into::into);
        source.spec.approve = object.annotation(marks::APPROVE).map(Into::into);
        let names = object.annotation(marks::MEMBERS).unwrap_or_default().split(',').map(str::trim);
        let names: BTreeSet<&str> = names.filter(|name| !name.is_empty()).collect();
        source.record.members = names.into_iter().map(Into::into).collect();
        source.record.finalizer = self.metadata.finalizer;
        // The version has moved on, so no write that was guarded by an earlier one can still land.
        source.record.releasing.clear();
    }

    /// True if its revision must be built again.
    fn read_instance(&mut self, object: &Value, edited: bool) -> bool {
        let instance = Instance::read(object);
        let built_from = match &self.recipe {
            Recipe::Instance(known, _) if *known == instance && !edited => return false,
            Recipe::Instance(_, built_from) => *built_from,
            _ => None,
        };
        (self.recipe, self.stale) = (Recipe::Instance(instance, built_from), true);
        true
    }

    fn read_plain(&mut self, raw: &Value, shared: &mut SharedSettings, templates: &mut Templates, agenda: &mut Agenda) {
        let (plain, source) = (Plain::read(raw), &mut self.source);
        source.spec.cleanup = plain.cleanup();
        source.spec.settings = plain.settings().ok().map(|settings| shared.share(settings));
        let mut recipe = Recipe::Inline;
        if !source.is_deleting() {
            let content = match plain.content(&source.key, source.spec.generation) {
                Ok(PlainContent::Inline(revision)) => Ok(revision).into(),
                Ok(PlainContent::Templated(templated)) => {
                    templates.subscribe(&source.key, templated.references(), agenda);
                    recipe = Recipe::Templated(templated);
                    Content::Unknown
                }
                Err(failure) => Content::failed(failure),
            };
            source.set_content(content);
        }
        self.stale = matches!(recipe, Recipe::Templated(_));
        if let Recipe::Templated(old) = std::mem::replace(&mut self.recipe, recipe) {
            templates.unsubscribe(&self.source.key, old.references(), self.references(), agenda);
        }
    }
}
