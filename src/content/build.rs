//! Builds the revision of a plain source from what was gathered for it. It may take long, and does no I/O.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
};

use serde_json::Value;

use super::{
    archive::{Allowance, Files, UNPACKED_LIMIT, check_size, refused, too_large},
    digest::sha256,
    layout::{Layout, layout},
    package::package,
};
use crate::{
    api::{ARCHIVE_KEY, HelmSettings, Reason, SourceSpec},
    config::{
        self,
        input::{self, Author},
    },
    model::{Failure, Hash, SourceKey},
    render::{
        Bundle, Chart, ChartInputs, ChartSettings, Content, Parts, Provenance, Release, Revision, TemplateObject,
        default_namespace, within,
    },
    runtime::{Budget, Charge, NO_ROOM},
    source::{Archive, CheckedEntry, Gathered, Objects, Origin, Supply, Templated, data, unavailable},
};

/// The most memory for one document, where the process has no limit.
const TREE_LIMIT: usize = 256 << 20;
/// Content of at most this many bytes is never refused, or one tenant's large bundles could starve all others.
const FREE: usize = 256 << 10;

/// An entry whose supply is lacking is left out, so the caller must have checked [`Gathered::fault`].
pub fn revision(
    templated: &Templated,
    (key, generation): (&SourceKey, i64),
    gathered: &Gathered,
    budget: &Budget,
) -> Result<Revision, Failure> {
    let spec = templated.spec()?;
    let content = Content {
        referenced: gathered.referenced.iter().map(|object| object.key().clone()).collect(),
        inputs: gathered.inputs.clone(),
        warnings: gathered.warnings.clone(),
        ..Content::default()
    };
    let mut builder = Builder { spec: &spec, namespace: default_namespace(key, &spec)?, budget, content };
    for ((entry, written), supply) in templated.entries().iter().zip(&spec.content).zip(&gathered.supplies) {
        supply.iter().try_for_each(|supply| builder.add(entry, written.helm.as_ref(), supply))?;
    }
    let content = builder.content;
    Revision::plain(key, generation, &spec, Parts { templates: gathered.templates(), content })
}

struct Builder<'a> {
    spec: &'a SourceSpec,
    namespace: &'a str,
    budget: &'a Budget,
    content: Content,
}

impl Builder<'_> {
    fn add(&mut self, entry: &CheckedEntry, helm: Option<&HelmSettings>, supply: &Supply) -> Result<(), Failure> {
        let in_entry = |failure| within(&entry.field, failure);
        let mut allowance = allowance(self.budget);
        let files = whole(entry, &supply.archive).and_then(|bytes| Files::unpack(&bytes, &entry.path, &mut allowance));
        let is_in_secrets = supply.is_in_secrets;
        let secret_parts = is_in_secrets.then_some(supply.version);
        match files.and_then(|files| layout(files, &entry.path)).map_err(in_entry)? {
            Layout::Chart(files) => {
                let mut package = package(files, &mut allowance, tree_limit(self.budget)).map_err(in_entry)?;
                package.charge = keep(self.budget, package.archive.len())?.map(|charge| Box::new(charge) as _);
                if let Archive::Fetched(fetched) = &supply.archive {
                    package.urls = fetched.urls.clone();
                }
                self.name_version(package.version.as_ref().filter(|_| !is_in_secrets));
                self.content.inputs.add(entry.input_name(), secret_parts.unwrap_or(package.digest));
                let public = if secret_parts.is_some() { Hash::default() } else { package.digest };
                let inputs = ChartInputs { package, values: Vec::new(), public, secrets: secret_parts };
                self.add_chart(entry, &helm.cloned().unwrap_or_default(), &supply.values, inputs)
            }
            Layout::Manifests(_) if helm.is_some() || matches!(entry.origin, Origin::Chart { .. }) => {
                Err(in_entry(Failure::new(Reason::RenderFailed, "it has no Chart.yaml, so it is no chart for helm")))
            }
            Layout::Manifests(files) => {
                self.name_version(supply.artifact_revision.as_ref());
                self.add_bundle(entry, &files, supply.version, is_in_secrets)
            }
        }
    }

    fn name_version(&mut self, version: Option<&String>) {
        self.content.version = self.content.version.take().or(version.cloned());
    }

    fn add_chart(
        &mut self,
        entry: &CheckedEntry,
        helm: &HelmSettings,
        values: &Objects,
        mut inputs: ChartInputs,
    ) -> Result<(), Failure> {
        for (index, (object, (_, key))) in values.iter().zip(&entry.values).enumerate() {
            let (field, file) =
                (format!("{}.helm.valuesFrom[{index}]", entry.field), format!("{} {key}", object.key()));
            let lacking =
                || Failure::new(Reason::TemplateMissing, format!("{field}: {} has no key {key}", object.key()));
            let bytes = data(&object.object()?, key).ok_or_else(lacking)?;
            let maps = input::values(&bytes, &file, tree_limit(self.budget));
            inputs.values.extend(maps.map_err(|error| within(&field, unreadable(error, is_secret(object))))?);
            let version = if is_secret(object) { object.version() } else { Hash::of_bytes(&bytes) };
            self.content.inputs.add(Hash::of_parts(["values", &file]), version);
            if is_secret(object) {
                inputs.secrets =
                    Some(Hash::of_parts(inputs.secrets.into_iter().chain([version, Hash::of_parts([&file])])));
            } else {
                inputs.public = Hash::of_parts([inputs.public, version]);
            }
        }
        let (CheckedEntry { field, release_name, name, .. }, namespace) = (entry, self.namespace);
        let settings =
            ChartSettings { field, helm, release_name, namespace, name: *name, expands: self.spec.settings.expand };
        self.content.charts.push(Chart::new(settings, inputs)?);
        Ok(())
    }

    fn add_bundle(
        &mut self,
        entry: &CheckedEntry,
        files: &Files,
        version: Hash,
        is_secret: bool,
    ) -> Result<(), Failure> {
        let mut bundle = self.read_bundle(entry, files, is_secret.then_some(version), is_secret)?;
        if !is_secret && bundle.keys().any(|key| key.kind().is("", "Secret")) {
            drop(bundle);
            bundle = self.read_bundle(entry, files, Some(version), false)?;
        }
        let keys = BTreeSet::from_iter(bundle.keys());
        if keys.is_empty() {
            return Err(Failure::new(Reason::RenderFailed, format!("{}: its files hold no object", entry.field)));
        }
        self.content.inputs.add(entry.input_name(), Hash::of_parts(keys.iter().map(|key| key.to_string())));
        keep(self.budget, bundle.bytes())?.into_iter().for_each(|charge| bundle.keep_charge(charge));
        self.content.bundles.push(bundle);
        Ok(())
    }

    /// With a `version`, that stands for the files in all that is shown: their digest would follow a Secret's data.
    fn read_bundle(
        &self,
        entry: &CheckedEntry,
        files: &Files,
        version: Option<Hash>,
        is_secret: bool,
    ) -> Result<Bundle, Failure> {
        let shown = version.unwrap_or_else(|| files.digest());
        let (public, secrets) = if version.is_some() { (0, shown.prefix()) } else { (shown.prefix(), 0) };
        let release = Release { name: entry.name, version: public, secrets };
        let provenance = Provenance { release, is_secret, ..Provenance::default() };
        let (mut bundle, mut places) = (Bundle::new(&entry.field, self.namespace, provenance, shown), HashMap::new());
        for (name, content) in &files.0 {
            let add = |line, object: Value| {
                let place = format!("{name}:{line}");
                let fault = |why: &str| within(&entry.field, refused(&place, why));
                if object["apiVersion"].is_null() && object["kind"].is_null() {
                    return Err(fault("is no manifest; move it out of `path`, or start its name with a dot"));
                }
                let Some(key) = bundle.add(object, &[], &place)? else { return Ok(()) };
                let earlier = places.insert(key.clone(), place.clone());
                earlier.map_or(Ok(()), |earlier| Err(fault(&format!("has {key}, as {earlier} does"))))
            };
            let read = input::each_object(content, name, (Author::Person, tree_limit(self.budget)), add);
            read.map_err(|error| within(&entry.field, unreadable(error, is_secret)))??;
        }
        Ok(bundle)
    }
}

/// An archive of only those files that the entry takes.
pub(super) fn trimmed(entry: &CheckedEntry, archive: &Archive, budget: &Budget) -> Result<Vec<u8>, Failure> {
    let files = Files::unpack(&whole(entry, archive)?, &entry.path, &mut allowance(budget))?;
    files.pack().map_err(|error| unavailable(format!("cannot pack the files: {error}")))
}

fn allowance(budget: &Budget) -> Allowance {
    Allowance { unpacked: UNPACKED_LIMIT, kept: tree_limit(budget).min(UNPACKED_LIMIT) }
}

/// The archive's bytes, joined and checked.
fn whole<'a>(entry: &CheckedEntry, archive: &'a Archive) -> Result<Cow<'a, [u8]>, Failure> {
    let parts = match archive {
        Archive::Fetched(fetched) => return Ok(Cow::Borrowed(&fetched.bytes)),
        Archive::Parts(parts) => parts,
    };
    let mut bytes = Vec::new();
    for part in parts {
        let lacking = || unavailable(format!("{} has no key {ARCHIVE_KEY}", part.key()));
        bytes.extend(data(&part.object()?, ARCHIVE_KEY).ok_or_else(lacking)?);
        check_size(&bytes)?;
    }
    match &entry.origin {
        Origin::Archive { sha256: Some(expected), .. } if *expected != sha256(&bytes) => {
            Err(unavailable("the parts do not match archive.sha256; apply them and the source from one `fedsync pack`"))
        }
        _ => Ok(bytes.into()),
    }
}

fn is_secret(object: &TemplateObject) -> bool {
    object.key().kind().is("", "Secret")
}

/// A parser's words may quote a key or a character of what `is_secret`.
pub(super) fn unreadable(error: config::Error, is_secret: bool) -> Failure {
    let hidden = config::Error { key: String::new(), message: "not a valid YAML map".into(), ..error.clone() };
    Failure::new(Reason::RenderFailed, if is_secret { hidden } else { error }.to_string())
}

pub(super) fn tree_limit(budget: &Budget) -> usize {
    budget.limits().source.min(TREE_LIMIT)
}

/// Room for content that stays until its source changes.
pub(super) fn keep(budget: &Budget, bytes: usize) -> Result<Option<Charge>, Failure> {
    (bytes > FREE).then(|| budget.try_keep(bytes).ok_or_else(|| too_large(NO_ROOM.into()))).transpose()
}
