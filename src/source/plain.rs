//! A `FederatedResource` or a `ClusterFederatedResource`.

use std::sync::Arc;

use serde_json::Value;

use super::{
    cleanup::Cleanup,
    object::parse,
    references::{Reference, references},
    settings::without_content,
};
use crate::{
    api::{Settings, SourceSpec},
    model::{Failure, SourceKey, canonical},
    render::{Revision, TemplateObject},
};

/// A parsed `spec`. Each part is read on its own, so a source whose content is at fault can still be deleted.
pub struct Plain<'a> {
    raw: &'a Value,
    spec: Result<SourceSpec, Failure>,
}

pub enum PlainContent {
    Inline(Revision),
    /// It has `from`, so its revision waits for the templates.
    Templated(Templated),
}

/// What building a revision again needs, when a template changes. The spec is kept as JSON, which is smaller.
pub struct Templated {
    spec: Box<[u8]>,
    references: Vec<Reference>,
}

impl<'a> Plain<'a> {
    pub fn read(spec: &'a Value) -> Self {
        Self { raw: spec, spec: parse(spec) }
    }

    /// For a spec that is not even parsed.
    pub fn refused(spec: &'a Value, failure: Failure) -> Self {
        Self { raw: spec, spec: Err(failure) }
    }

    pub fn cleanup(&self) -> Cleanup {
        Cleanup::read(self.raw)
    }

    /// Without what only rendering needs.
    pub fn settings(&self) -> Result<Settings, Failure> {
        self.spec.as_ref().map(|spec| without_content(&spec.settings)).map_err(Clone::clone)
    }

    pub fn content(&self, key: &SourceKey, generation: i64) -> Result<PlainContent, Failure> {
        match self.spec.as_ref().map_err(Clone::clone)? {
            spec if spec.from.is_empty() => Revision::plain(key, generation, spec, &[]).map(PlainContent::Inline),
            _ => self.for_later(key).map(PlainContent::Templated),
        }
    }

    /// Builds nothing yet, even if there are no templates to wait for.
    pub fn for_later(&self, key: &SourceKey) -> Result<Templated, Failure> {
        let references = references(key, &self.spec.as_ref().map_err(Clone::clone)?.from)?;
        Ok(Templated { spec: canonical(self.raw).into(), references })
    }
}

impl Templated {
    pub fn references(&self) -> &[Reference] {
        &self.references
    }

    /// `templates` are all that its references found.
    pub fn revision(
        &self,
        key: &SourceKey,
        generation: i64,
        templates: &[Arc<TemplateObject>],
    ) -> Result<Revision, Failure> {
        let spec = parse(&serde_json::from_slice(&self.spec).unwrap_or_default())?;
        Revision::plain(key, generation, &spec, templates)
    }
}
