//! A revision in the form in which it is stored: all that it takes to build it again with no registry.
//!
//! Later releases must read it, so a field may be added and none may change.

use std::{
    io::{Read, Write},
    sync::Arc,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    archive::{ARCHIVE_LIMIT, UNPACKED_LIMIT, too_large},
    build::trimmed,
};
use crate::{
    model::{Failure, GroupKind, Hash, Inputs, ObjectKey},
    render::{TemplateObject, shown_url},
    runtime::Budget,
    source::{Archive, Compiled, DefinitionTexts, Gathered, Instance, Objects, Templated, unavailable},
};

/// What a source's revision was built from.
pub enum Material {
    Plain(Arc<Templated>, Arc<Gathered>),
    Instance(Instance, Arc<Compiled>),
}

/// Says whose revision it is, so that none can be passed off as another's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RevisionIdentity {
    pub source: String,
    pub uid: String,
    pub revision: String,
}

#[derive(Serialize, Deserialize)]
pub struct StoredRevision {
    #[serde(flatten)]
    pub label: RevisionIdentity,
    pub generation: i64,
    /// `plan::Built::inputs`.
    pub inputs: Inputs,
    pub(super) body: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Body {
    Plain { spec: Value, templates: Vec<Object>, referenced: Vec<Object>, inputs: Inputs, content: Vec<StoredEntry> },
    Instance { object: Value, definitions: DefinitionTexts },
}

/// A host object that the revision has read.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Object {
    /// Its data is never stored.
    Secret {
        namespace: String,
        name: String,
    },
    Whole(Value),
}

/// One entry of `content`. Its files are stored beside the revision, in the same order.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredEntry {
    pub urls: Vec<String>,
    pub version: Hash,
    pub is_in_secrets: bool,
    pub values: Vec<Object>,
}

impl Material {
    /// The revision, compressed, and then an archive for each entry of `content`.
    pub fn pack(
        &self,
        label: RevisionIdentity,
        generation: i64,
        inputs: Inputs,
        budget: &Budget,
    ) -> Result<Vec<Vec<u8>>, Failure> {
        let mut files = vec![Vec::new()];
        let body = match self {
            Self::Plain(templated, gathered) => {
                let mut content = Vec::new();
                for (entry, supply) in templated.entries().iter().zip(gathered.supplies.iter().flatten()) {
                    files.push(trimmed(entry, &supply.archive, budget)?);
                    let urls = if let Archive::Fetched(fetched) = &supply.archive { &fetched.urls[..] } else { &[] };
                    let (urls, values) = (urls.iter().map(shown_url).collect(), objects(&supply.values)?);
                    content.push(StoredEntry {
                        urls,
                        version: supply.version,
                        is_in_secrets: supply.is_in_secrets,
                        values,
                    });
                }
                let (templates, referenced) = (objects(&gathered.found.concat())?, objects(&gathered.referenced)?);
                Body::Plain { spec: templated.raw(), templates, referenced, inputs: gathered.inputs.clone(), content }
            }
            Self::Instance(instance, compiled) => {
                let definitions =
                    compiled.texts.clone().ok_or_else(|| unavailable("its definition keeps no history"))?;
                Body::Instance { object: instance.visible(), definitions }
            }
        };
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let written = encoder
            .write_all(&serde_json::to_vec(&StoredRevision { label, generation, inputs, body }).unwrap_or_default());
        files[0] = written.and_then(|()| encoder.finish()).map_err(|error| unavailable(error.to_string()))?;
        if files.iter().map(Vec::len).sum::<usize>() > ARCHIVE_LIMIT {
            return Err(too_large(format!("it takes more than {} MiB, compressed", ARCHIVE_LIMIT >> 20)));
        }
        Ok(files)
    }

    /// About the size of all that it holds.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Plain(templated, gathered) => {
                let templates: usize = gathered.templates().iter().map(|template| template.bytes()).sum();
                templated.bytes() + templates + gathered.archive_bytes()
            }
            Self::Instance(..) => 0,
        }
    }
}

impl StoredRevision {
    /// Reads the first of the files that [`Material::pack`] gave.
    pub fn read(compressed: &[u8]) -> Option<Self> {
        let mut json = Vec::new();
        GzDecoder::new(compressed).take(UNPACKED_LIMIT as u64).read_to_end(&mut json).ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// The Secrets whose present values it takes.
    pub fn secrets(&self) -> Vec<ObjectKey> {
        let Body::Plain { templates, referenced, content, .. } = &self.body else { return Vec::new() };
        let all = templates.iter().chain(referenced).chain(content.iter().flat_map(|entry| &entry.values));
        all.filter_map(Object::secret).collect()
    }
}

impl Object {
    pub fn secret(&self) -> Option<ObjectKey> {
        let Self::Secret { namespace, name } = self else { return None };
        Some(ObjectKey::new(GroupKind::new("", "Secret"), namespace, name))
    }
}

fn objects(objects: &Objects) -> Result<Vec<Object>, Failure> {
    let stored = |object: &Arc<TemplateObject>| match object.key() {
        key if key.kind().is("", "Secret") => {
            Ok(Object::Secret { namespace: key.namespace().into(), name: key.name().into() })
        }
        _ => object.object().map(Object::Whole),
    };
    objects.iter().map(stored).collect()
}
