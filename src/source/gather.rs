//! Collects all that a plain source takes from outside its spec. The daemon and the CLI differ only in who supplies it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fmt::Display,
    sync::Arc,
};

use super::{
    download::{Download, Fetched, Login, flux_trouble, unavailable},
    entries::{CheckedEntry, Origin},
    references::{MAX_REFERENCES, Reference, in_entry, missing, named_by, not_found},
};
use crate::{
    api::Reason,
    model::{Failure, Hash, Inputs, ObjectKey},
    render::{TemplateObject, within},
};

pub type Objects = Vec<Arc<TemplateObject>>;

/// Each answer is `None` while it is on its way.
pub trait Supplier {
    /// The host objects that the reference finds, if any.
    fn objects(&mut self, reference: &Reference) -> Result<Option<Objects>, Failure>;
    fn download(&mut self, download: Download) -> Result<Option<Arc<Fetched>>, Failure>;
    /// Files that stand in for the artifact of every Flux source.
    fn local_artifact(&self) -> Option<Arc<Fetched>> {
        None
    }
}

#[derive(Default)]
pub struct Gathered {
    /// For each entry of `from`.
    pub found: Vec<Objects>,
    /// What those name, under `references: true`.
    pub referenced: Objects,
    /// For each entry of `content`; `None` if something of it is lacking.
    pub supplies: Vec<Option<Supply>>,
    /// Of the references.
    pub inputs: Inputs,
    pub warnings: Vec<String>,
    /// Host objects that must be there, and are not.
    pub missing: Vec<Failure>,
    pub failure: Option<Failure>,
    /// Something is still on its way.
    pub is_pending: bool,
}

pub struct Supply {
    pub archive: Archive,
    /// Changes whenever the archive does, and tells nothing of what that holds.
    pub version: Hash,
    /// Secrets hold the archive.
    pub is_in_secrets: bool,
    /// What Flux calls the artifact.
    pub artifact_revision: Option<String>,
    /// For each of the entry's `values`.
    pub values: Objects,
}

pub enum Archive {
    Parts(Objects),
    Fetched(Arc<Fetched>),
}

impl Supply {
    fn of(archive: Archive, version: Hash) -> Self {
        let is_secret = |part: &Arc<TemplateObject>| part.key().kind().is("", "Secret");
        let is_in_secrets = matches!(&archive, Archive::Parts(parts) if parts.iter().any(is_secret));
        Self { archive, version, is_in_secrets, artifact_revision: None, values: Vec::new() }
    }
}

impl Gathered {
    /// `inline` are the source's own objects, which no reference need bring. Everything is asked for, whatever fails.
    pub(super) fn of(
        from: &[Reference],
        entries: &[CheckedEntry],
        inline: &[ObjectKey],
        supplier: &mut dyn Supplier,
    ) -> Self {
        let mut gathered = Self::default();
        for (index, reference) in from.iter().enumerate() {
            let found = gathered.take(supplier.objects(reference).map_err(|why| in_entry(index, &why)));
            if found.as_ref().is_some_and(|found| found.is_empty() && !reference.optional) {
                gathered.missing.push(in_entry(index, &missing(&reference.query)));
            }
            gathered.found.push(found.unwrap_or_default());
        }
        gathered.add_referenced(from, inline, supplier);
        for entry in entries {
            let supply = gathered.supply(entry, supplier);
            gathered.supplies.push(supply);
        }
        gathered
    }

    /// What keeps the source from being built.
    pub fn fault(&self) -> Option<&Failure> {
        self.missing.first().or(self.failure.as_ref())
    }

    /// Each once.
    pub fn templates(&self) -> Objects {
        let mut seen = HashSet::new();
        self.found.iter().flatten().chain(&self.referenced).filter(|it| seen.insert(it.key())).cloned().collect()
    }

    /// About the size of all archives, compressed.
    pub fn archive_bytes(&self) -> usize {
        let bytes = |supply: &Supply| match &supply.archive {
            Archive::Parts(parts) => parts.iter().map(|part| part.bytes()).sum(),
            Archive::Fetched(fetched) => fetched.bytes.len(),
        };
        self.supplies.iter().flatten().map(bytes).sum()
    }

    fn add_referenced(&mut self, from: &[Reference], inline: &[ObjectKey], supplier: &mut dyn Supplier) {
        let mut named: BTreeMap<ObjectKey, (bool, String)> = BTreeMap::new();
        for index in (0..from.len()).filter(|index| from[*index].takes_named) {
            for workload in self.found[index].clone() {
                for (key, is_optional) in self.take(named_by(&workload).map(Some)).unwrap_or_default() {
                    let field =
                        format!("from[{index}]: named by {}/{}", workload.key().kind().kind, workload.key().name());
                    let known = named.entry(key).or_insert((true, field.clone()));
                    if known.0 && !is_optional {
                        *known = (false, field);
                    }
                }
            }
        }
        let given: BTreeSet<&ObjectKey> = self.found.iter().flatten().map(|it| it.key()).chain(inline).collect();
        named.retain(|key, _| !given.contains(key));
        if named.len() > MAX_REFERENCES {
            let message = format!("from: the workloads name more than {MAX_REFERENCES} objects");
            self.failure.get_or_insert(Failure::new(Reason::TooLarge, message));
            return;
        }
        for (key, (is_optional, field)) in named {
            let found = self.one(supplier, &Reference::to(&key, is_optional), field, Reason::TemplateMissing);
            self.referenced.extend(found);
        }
        if from.iter().any(|reference| reference.takes_named) {
            let keys = self.referenced.iter().map(|object| object.key().to_string());
            self.inputs.add(Hash::of_bytes(b"references"), Hash::of_parts(keys));
        }
    }

    fn supply(&mut self, entry: &CheckedEntry, supplier: &mut dyn Supplier) -> Option<Supply> {
        let field = &entry.field;
        let values = entry.values.iter().enumerate().map(|(index, (reference, _))| {
            self.one(supplier, reference, format_args!("{field}.helm.valuesFrom[{index}]"), Reason::TemplateMissing)
        });
        let values: Vec<_> = values.collect();
        let supply = self.archive(entry, supplier)?;
        Some(Supply { values: values.into_iter().collect::<Option<_>>()?, ..supply })
    }

    /// A supply without its values.
    fn archive(
        &mut self,
        CheckedEntry { field, origin, .. }: &CheckedEntry,
        supplier: &mut dyn Supplier,
    ) -> Option<Supply> {
        const LACKING: Reason = Reason::ContentUnavailable;
        let (mut version, mut artifact_revision) = (Hash::default(), None);
        let (field, download) = match origin {
            Origin::Archive { parts, .. } => {
                let part = |part| self.one(supplier, part, format_args!("{field}.archive"), LACKING);
                let parts: Objects = parts.iter().map(part).collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
                let version = Hash::of_parts(parts.iter().map(|part| part.stored));
                return Some(Supply::of(Archive::Parts(parts), version));
            }
            Origin::Chart { repository, name, version, secret } => {
                let login = match secret {
                    Some(secret) => {
                        let secret = self.one(supplier, secret, format_args!("{field}.chart.secretRef"), LACKING)?;
                        Login::read(&secret, repository)
                    }
                    None => Ok(Login::default()),
                };
                let (repository, name, version) = (repository.clone(), name.clone(), version.clone());
                (format!("{field}.chart"), login.map(|login| Download::Chart { repository, name, version, login }))
            }
            Origin::Flux(reference) => {
                let field = format!("{field}.flux");
                if let Some(local) = supplier.local_artifact() {
                    let is_absent =
                        supplier.objects(reference).is_ok_and(|found| found.is_some_and(|it| it.is_empty()));
                    self.warnings.extend(is_absent.then(|| format!("{field}: {}", not_found(&reference.query))));
                    return Some(Supply::of(Archive::Fetched(local), version));
                }
                let source = self.one(supplier, reference, &field, LACKING)?;
                let stale = |cause| format!("{field}: {cause} for {}, so its last artifact is used", source.key());
                self.warnings.extend(flux_trouble(&source).map(stale));
                version = Hash::of_json(&source.status()["artifact"]["revision"]);
                artifact_revision = source.status()["artifact"]["revision"].as_str().map(String::from);
                (field, Download::of_flux(&source))
            }
        };
        let fetched = download.and_then(|download| supplier.download(download));
        let fetched = self.take(fetched.map_err(|failure| within(field, failure)))?;
        Some(Supply { artifact_revision, ..Supply::of(Archive::Fetched(fetched), version) })
    }

    /// `lacking` is the reason if a required object is not there.
    fn one(
        &mut self,
        supplier: &mut dyn Supplier,
        reference: &Reference,
        field: impl Display,
        lacking: Reason,
    ) -> Option<Arc<TemplateObject>> {
        let found = supplier.objects(reference).map_err(|failure| match failure.reason {
            Reason::KindNotServed => unavailable(format!("{field}: {}", failure.message)),
            _ => within(&field, failure),
        });
        let found = self.take(found)?.pop();
        if found.is_none() && !reference.optional {
            self.missing.push(Failure::new(lacking, format!("{field}: {}", not_found(&reference.query))));
        }
        found
    }

    fn take<T>(&mut self, answer: Result<Option<T>, Failure>) -> Option<T> {
        self.is_pending |= matches!(answer, Ok(None));
        answer.map_err(|failure| self.failure.get_or_insert(failure)).ok()?
    }
}
