//! Checks the entries of a source's `content`, and finds the host objects that each reads.

use std::collections::HashMap;

use url::Url;

use super::references::Reference;
use crate::{
    api::{ArchiveRef, ChartRef, ContentEntry, FLUX_GROUP, Reason},
    config::repository_url,
    model::{Failure, GroupKind, Hash, ObjectKey, SourceKey, is_dns_subdomain},
};

const MAX_ENTRIES: usize = 32;
/// Of an archive, or of `valuesFrom`.
const MAX_PARTS: usize = 256;

/// One entry of `content`.
pub struct CheckedEntry {
    /// Such as `spec.content[0]`.
    pub field: String,
    pub origin: Origin,
    /// With no slash at either end.
    pub path: String,
    /// `valuesFrom`, each with its key.
    pub values: Vec<(Reference, String)>,
    pub release_name: String,
    /// [`crate::render::Release::name`].
    pub name: u32,
}

pub enum Origin {
    Chart { repository: Url, name: String, version: String, secret: Option<Reference> },
    Archive { parts: Vec<Reference>, sha256: Option<String> },
    Flux(Reference),
}

pub(super) fn entries(owner: &SourceKey, content: &[ContentEntry]) -> Result<Vec<CheckedEntry>, Failure> {
    check_count("spec.content", content.len(), MAX_ENTRIES)?;
    let (mut entries, mut namesakes) = (Vec::new(), HashMap::new());
    for (index, written) in content.iter().enumerate() {
        let mut entry = CheckedEntry::read(owner, written, format!("spec.content[{index}]"))?;
        let chart = written.chart.as_ref().map_or("", |chart| &chart.name);
        let name = Hash::of_parts([&entry.release_name, chart]);
        let earlier: &mut u32 = namesakes.entry(name).or_default();
        (entry.name, *earlier) = (name.prefix().wrapping_add(*earlier), *earlier + 1);
        entries.push(entry);
    }
    Ok(entries)
}

impl CheckedEntry {
    fn read(owner: &SourceKey, written: &ContentEntry, field: String) -> Result<Self, Failure> {
        let origin = match (&written.chart, &written.archive, &written.flux) {
            (Some(chart), None, None) => Origin::chart(owner, chart, &format!("{field}.chart"))?,
            (None, Some(archive), None) => Origin::archive(owner, archive, &format!("{field}.archive"))?,
            (None, None, Some(flux)) if flux.kind.starts_with(char::is_uppercase) => {
                let (kind, field) = (GroupKind::new(FLUX_GROUP, &flux.kind), format!("{field}.flux"));
                Origin::Flux(reference(owner, kind, (flux.namespace.as_deref(), &flux.name), &field)?)
            }
            (None, None, Some(_)) => return Err(invalid(&field, "flux.kind: give a kind, such as GitRepository")),
            _ => return Err(invalid(&field, "give exactly one of chart, archive and flux")),
        };
        let steps: Vec<&str> = written.path.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
        if steps.contains(&"..") {
            return Err(invalid(&format!("{field}.path"), "may not hold .."));
        }
        let helm = written.helm.clone().unwrap_or_default();
        check_count(&format!("{field}.helm.valuesFrom"), helm.values_from.len(), MAX_PARTS)?;
        let mut values = Vec::new();
        for (index, from) in helm.values_from.iter().enumerate() {
            let (kind, field) = (GroupKind::new("", from.kind.as_str()), format!("{field}.helm.valuesFrom[{index}]"));
            let key = if from.key.is_empty() { "values.yaml" } else { &from.key };
            values.push((reference(owner, kind, (from.namespace.as_deref(), &from.name), &field)?, key.into()));
        }
        let release_name = if helm.release_name.is_empty() { owner.name().into() } else { helm.release_name };
        Ok(Self { field, origin, path: steps.join("/"), values, release_name, name: 0 })
    }

    /// Every host object that it reads.
    pub(super) fn references(&self) -> impl Iterator<Item = &Reference> {
        let own = match &self.origin {
            Origin::Chart { secret, .. } => secret.as_slice(),
            Origin::Archive { parts, .. } => parts,
            Origin::Flux(source) => std::slice::from_ref(source),
        };
        own.iter().chain(self.values.iter().map(|(reference, _)| reference))
    }

    /// The name of what it takes its files from, as an input. An edit that names other files gives another name.
    pub fn input_name(&self) -> Hash {
        let object = |it: &Reference| {
            format!("{} {}/{}", it.query.kind, it.query.namespace, it.query.name.as_deref().unwrap_or_default())
        };
        let place = match &self.origin {
            Origin::Chart { repository, name, version, .. } => format!("{repository} {name} {version}"),
            Origin::Archive { sha256: Some(sha256), .. } => sha256.clone(),
            // The number of parts changes with the content, and that is no choice of another archive.
            Origin::Archive { parts, .. } => parts.first().map(object).unwrap_or_default(),
            Origin::Flux(source) => object(source),
        };
        Hash::of_parts(["content", &place, &self.path])
    }
}

impl Origin {
    fn chart(owner: &SourceKey, chart: &ChartRef, field: &str) -> Result<Self, Failure> {
        let ChartRef { name, version, .. } = chart;
        let repository =
            repository_url(&chart.repository).map_err(|why| invalid(&format!("{field}.repository"), why))?;
        let is_made_of = |text: &str, extra: &str| {
            text.len() <= 128 && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !is_made_of(name, "-_.") {
            let rule = "is not the name of a chart; the repository goes into `repository`";
            return Err(invalid(&format!("{field}.name"), &format!("{name:?} {rule}")));
        }
        let numbers = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
        if !is_made_of(version, "-+.") || numbers.split('.').any(|number| number.parse::<u64>().is_err()) {
            let rule = "is not an exact version, such as 4.15.1";
            return Err(invalid(&format!("{field}.version"), &format!("{version:?} {rule}")));
        }
        let secret = chart.secret_ref.as_ref().map(|secret| {
            let place = (secret.namespace.as_deref(), secret.name.as_str());
            reference(owner, GroupKind::new("", "Secret"), place, &format!("{field}.secretRef"))
        });
        Ok(Self::Chart { repository, name: name.clone(), version: version.clone(), secret: secret.transpose()? })
    }

    fn archive(owner: &SourceKey, archive: &ArchiveRef, field: &str) -> Result<Self, Failure> {
        check_count(&format!("{field}.names"), archive.names.len(), MAX_PARTS)?;
        if archive.names.is_empty() {
            return Err(invalid(&format!("{field}.names"), "name at least one part"));
        }
        let sha256 = archive.sha256.as_ref().map(|text| text.trim_start_matches("sha256:").to_lowercase());
        if sha256.as_ref().is_some_and(|hex| hex.len() != 64 || !hex.chars().all(|c| c.is_ascii_hexdigit())) {
            return Err(invalid(&format!("{field}.sha256"), "must be 64 hex digits, as sha256sum prints them"));
        }
        let part = |name: &String| {
            reference(owner, GroupKind::new("", archive.kind.as_str()), (archive.namespace.as_deref(), name), field)
        };
        Ok(Self::Archive { parts: archive.names.iter().map(part).collect::<Result<_, _>>()?, sha256 })
    }
}

fn reference(
    owner: &SourceKey,
    kind: GroupKind,
    (namespace, name): (Option<&str>, &str),
    field: &str,
) -> Result<Reference, Failure> {
    let namespace = namespace.filter(|given| !given.is_empty()).unwrap_or(owner.namespace());
    if namespace.is_empty() {
        return Err(invalid(&format!("{field}.namespace"), "is required, since the source itself has no namespace"));
    }
    if !owner.namespace().is_empty() && namespace != owner.namespace() {
        let message = format!("{field}.namespace: a FederatedResource reads only in its own namespace");
        return Err(Failure::new(Reason::NotAllowed, message));
    }
    match [namespace, name].into_iter().find(|text| !is_dns_subdomain(text)) {
        Some(text) => Err(invalid(field, &format!("{text:?} is not a name"))),
        None => Ok(Reference::to(&ObjectKey::new(kind, namespace, name), false)),
    }
}

fn check_count(field: &str, count: usize, limit: usize) -> Result<(), Failure> {
    let too_many = || Failure::new(Reason::TooLarge, format!("{field}: has {count} entries; the limit is {limit}"));
    if count > limit { Err(too_many()) } else { Ok(()) }
}

fn invalid(field: &str, why: &str) -> Failure {
    Failure::new(Reason::Invalid, format!("{field}: {why}"))
}
