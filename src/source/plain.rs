//! A `FederatedResource` or a `ClusterFederatedResource`.

use serde_json::Value;

use super::{
    cleanup::Cleanup,
    entries::{CheckedEntry, entries},
    gather::{Gathered, Supplier},
    object::parse,
    references::{Reference, references},
    settings::without_content,
};
use crate::{
    api::{DEFAULT_HISTORY_LIMIT, Settings, SourceSpec},
    model::{Failure, Meta, ObjectKey, SourceKey, canonical, kind_of},
    render::{Parts, Revision, default_namespace, flatten},
};

/// A parsed `spec`. Each part is read on its own, so a source whose content is at fault can still be deleted.
pub struct Plain<'a> {
    raw: &'a Value,
    spec: Result<SourceSpec, Failure>,
}

pub enum PlainContent {
    Inline(Revision),
    /// It has `from` or `content`, so its revision waits for those.
    Templated(Templated),
}

/// What building a revision again needs, when a template changes. The spec is kept as JSON, which is smaller.
pub struct Templated {
    spec: Box<[u8]>,
    from: Vec<Reference>,
    entries: Vec<CheckedEntry>,
    /// The keys of its inline objects, if it has `references`.
    inline: Vec<ObjectKey>,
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
        let spec = self.spec.as_ref().map_err(Clone::clone)?;
        let history_limit = spec.settings.history_limit.or((!spec.content.is_empty()).then_some(DEFAULT_HISTORY_LIMIT));
        Ok(Settings { history_limit, ..without_content(&spec.settings) })
    }

    pub fn content(&self, key: &SourceKey, generation: i64) -> Result<PlainContent, Failure> {
        match self.spec.as_ref().map_err(Clone::clone)? {
            spec if spec.from.is_empty() && spec.content.is_empty() => {
                Revision::plain(key, generation, spec, Parts::default()).map(PlainContent::Inline)
            }
            _ => self.for_later(key).map(PlainContent::Templated),
        }
    }

    /// Builds nothing yet, even if there are no templates to wait for.
    pub fn for_later(&self, key: &SourceKey) -> Result<Templated, Failure> {
        let spec = self.spec.as_ref().map_err(Clone::clone)?;
        let (from, entries, default) =
            (references(key, &spec.from)?, entries(key, &spec.content)?, default_namespace(key, spec)?);
        let inline = from.iter().any(|reference| reference.takes_named).then(|| flatten(&spec.resources));
        let inline = inline.into_iter().flatten().map(|(_, it)| {
            ObjectKey::new(kind_of(it), if it.namespace().is_empty() { default } else { it.namespace() }, it.name())
        });
        Ok(Templated { spec: canonical(self.raw).into(), inline: inline.collect(), from, entries })
    }
}

impl Templated {
    /// The entries of `from`.
    pub fn from(&self) -> &[Reference] {
        &self.from
    }

    pub fn entries(&self) -> &[CheckedEntry] {
        &self.entries
    }

    /// The host objects that it reads, as far as its spec alone tells.
    pub fn references(&self) -> Vec<Reference> {
        self.from.iter().chain(self.entries.iter().flat_map(CheckedEntry::references)).cloned().collect()
    }

    pub fn gather(&self, supplier: &mut dyn Supplier) -> Gathered {
        Gathered::of(&self.from, &self.entries, &self.inline, supplier)
    }

    pub fn spec(&self) -> Result<SourceSpec, Failure> {
        parse(&self.raw())
    }

    /// The length of the spec, as JSON.
    pub fn bytes(&self) -> usize {
        self.spec.len()
    }

    /// The spec as it was written.
    pub fn raw(&self) -> Value {
        serde_json::from_slice(&self.spec).unwrap_or_default()
    }
}
