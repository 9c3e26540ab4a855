//! Reads what `-f` names: files, directories, or standard input.

use std::{
    fs::{DirEntry, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{host::Host, target::Located, terminal::note};
use crate::{
    api::{CLUSTER_FEDERATED_RESOURCE, FEDERATED_RESOURCE},
    config::{self, Config, input},
    content::{Files, UNPACKED_LIMIT, is_manifest},
    model::{Meta, Resource, kind_of},
};

/// One object, and where it came from.
#[derive(Debug, Clone)]
pub struct Manifest {
    /// `FILE:LINE`, or empty for an object from a cluster.
    pub origin: String,
    pub value: Value,
    /// What kubectl would make of it otherwise.
    pub warnings: Vec<String>,
}

impl Manifest {
    pub fn live(value: Value) -> Self {
        Self { origin: String::new(), value, warnings: Vec::new() }
    }

    /// `web.yaml:3: FederatedResource/web`.
    pub fn title(&self) -> String {
        let parts = [self.value["kind"].as_str().unwrap_or_default(), self.value.namespace(), self.value.name()];
        let name = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
        [&*self.origin, &name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }
}

/// Every object in `paths`, in order.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in expand(paths)? {
        manifests.extend(parse(&bytes(&path)?, &path)?);
    }
    Ok(manifests)
}

/// [`read`] for manifests that are about to be applied, with their warnings on standard error.
pub fn read_to_apply(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let manifests = read(paths)?;
    manifests.iter().flat_map(|manifest| &manifest.warnings).for_each(|warning| note(format!("warning: {warning}")));
    Ok(manifests)
}

pub fn parse(bytes: &[u8], path: &Path) -> Result<Vec<Manifest>, config::Error> {
    let file = name(path);
    let documents = input::documents(bytes, &file)?.into_iter();
    let warning = |line| format!("{file}:{line}: kubectl sends this value as a number or a boolean; put it in quotes");
    let manifest = |document: input::Document| Manifest {
        origin: format!("{file}:{}", document.line),
        value: document.value,
        warnings: document.unquoted.into_iter().map(warning).collect(),
    };
    Ok(documents.map(manifest).collect())
}

/// A config file, or the chart's values.
pub fn config(path: &Path) -> Result<Config> {
    Ok(config::parse_file_or_values(&bytes(path)?, path)?)
}

/// `paths` with each directory replaced by the manifests in and below it, sorted.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path.is_dir() {
            walk(path, &mut files)?
        } else {
            files.push(path.clone())
        }
        ensure!(files.len() > before, "{}: no .yaml, .yml or .json file in it", path.display());
    }
    Ok(files)
}

/// Hidden entries are left out, and links to directories are not followed, so the walk ends.
fn walk(directory: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in entries(directory)? {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            walk(&path, files)?;
        } else if is_manifest(&entry.file_name().to_string_lossy()) {
            files.push(path);
        }
    }
    Ok(())
}

/// A `.tar.gz` as it is, or a directory as one, without its hidden entries and its links.
pub fn archive(path: &Path) -> Result<Vec<u8>> {
    if !path.is_dir() {
        return bytes(path);
    }
    let (mut files, mut pending, mut total) = (Files::default(), vec![path.to_owned()], 0);
    while let Some(directory) = pending.pop() {
        for entry in entries(&directory)? {
            let (file, kind) = (entry.path(), entry.file_type()?);
            if kind.is_dir() {
                pending.push(file);
            } else if kind.is_file() {
                let content = bytes(&file)?;
                total += content.len();
                ensure!(total <= UNPACKED_LIMIT, "{}: it holds more than {} MiB", name(path), UNPACKED_LIMIT >> 20);
                files.0.insert(file.strip_prefix(path)?.to_string_lossy().into_owned(), content);
            }
        }
    }
    Ok(files.pack()?)
}

/// Those that are not hidden, sorted.
fn entries(directory: &Path) -> Result<Vec<DirEntry>> {
    let entries = directory.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| directory.display().to_string())?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    entries.sort_by_key(|entry| entry.file_name());
    Ok(entries)
}

/// Reads one byte past the limit, so that an endless file is refused as too large.
pub fn bytes(path: &Path) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), input::FILE_LIMIT as u64 + 1);
    let read = match path.to_str() {
        Some("-") => std::io::stdin().take(limit).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    read.with_context(|| name(path))?;
    Ok(bytes)
}

pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// The manifests that are sources on this host.
pub async fn sources_on(host: &Host, manifests: &[Manifest]) -> Result<Vec<Located>> {
    let mut kinds = host.instance_kinds(None).await?;
    kinds.extend([FEDERATED_RESOURCE, CLUSTER_FEDERATED_RESOURCE].map(Resource::own));
    for manifest in manifests {
        let kind = kind_of(&manifest.value);
        let is_served = kinds.iter().any(|resource| resource.kind == kind);
        ensure!(
            is_served || !kind.group.ends_with(".fedsync.io"),
            "{}: no definition serves its kind",
            manifest.title()
        );
    }
    let located = manifests.iter().filter_map(|Manifest { value, .. }| {
        let resource = kinds.iter().find(|resource| resource.kind == kind_of(value))?;
        let namespace = Some(value.namespace()).filter(|namespace| !namespace.is_empty());
        Some(Located::new(resource.clone(), namespace.unwrap_or(&host.namespace), value.name()))
    });
    Ok(located.collect())
}
