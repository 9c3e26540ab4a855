//! How a revision lies in Secrets, and the requests that write and read those. Later releases must read them.
//!
//! One Secret stands for the revision. A large file is cut into parts, each a Secret that is named after its bytes,
//! so that a source's revisions share it.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    api::{Reason, marks},
    content::{ARCHIVE_LIMIT, RevisionIdentity, sha256},
    host::refusals::host_failure,
    model::{Failure, Hash, Meta, Refusal, Resource, SourceKey},
    recovery::refused_on_host,
    runtime::{Client, Request, Watch},
    source::{data, unavailable},
};

const TYPE: &str = "fedsync.io/revision";
const SOURCE: &str = "fedsync.io/source";
const SOURCE_UID: &str = "fedsync.io/source-uid";
const REVISION: &str = "fedsync.io/revision";
const ESSENCE: &str = "fedsync.io/essence";
const PARTS: &str = "fedsync.io/parts";
/// The key that lists a revision's files.
const FILES: &str = "files.json";
/// The key of a part's bytes.
const PART: &str = "part";

/// The most bytes in one Secret. The server takes 1 MiB.
const SECRET_LIMIT: usize = 900 << 10;
/// A smaller archive is not worth a write of its own, and stands in each revision that has it.
const SHARED_ABOVE: usize = 64 << 10;

/// Where a federation's revisions are.
#[derive(Clone)]
pub struct RevisionStore {
    pub namespace: String,
    pub federation: String,
}

/// What the metadata of one such Secret says.
#[derive(Clone, PartialEq)]
pub struct RevisionSecret {
    pub version: Box<str>,
    /// `None` for a part.
    pub revision: Option<Box<str>>,
    pub essence: Option<Hash>,
    pub parts: Box<[Box<str>]>,
}

#[derive(Serialize, Deserialize)]
struct File {
    sha256: String,
    /// If there are none, it stands under the key `file-<place>`.
    parts: Vec<String>,
}

impl RevisionSecret {
    /// With the source that it belongs to, and that source's UID.
    pub fn read(secret: &Value) -> Option<(SourceKey, &str, Self)> {
        let parts = secret.annotation(PARTS).unwrap_or_default().split_terminator(',');
        let item = Self {
            version: secret.resource_version().into(),
            revision: secret.annotation(REVISION).map(Into::into),
            essence: secret.annotation(ESSENCE).and_then(|text| text.parse().ok()),
            parts: parts.map(Into::into).collect(),
        };
        Some((secret.annotation(SOURCE)?.parse().ok()?, secret.annotation(SOURCE_UID)?, item))
    }
}

impl RevisionStore {
    pub fn watch(&self) -> Watch {
        let (namespace, labels) =
            (self.namespace.as_str().into(), format!("{}={}", marks::REVISION_OF, self.federation));
        Watch { namespace, labels, metadata_only: true, ..Watch::all(Resource::secrets()) }
    }

    /// `suffix` is a revision, or stands for a part.
    pub fn name(&self, uid: &str, suffix: &str) -> String {
        format!("fedsync-{:.16}-{suffix}", Hash::of_parts([&*self.federation, uid]).to_string())
    }

    /// Returns the metadata of each Secret that it has seen to. Those that are `present` are left out.
    pub async fn write(
        &self,
        client: &Client,
        (label, essence): (&RevisionIdentity, Hash),
        files: &[Vec<u8>],
        present: &BTreeSet<Box<str>>,
    ) -> Result<Vec<Value>, Failure> {
        let (mut written, mut listed, mut own, mut room) = (Vec::new(), Vec::new(), Map::new(), SECRET_LIMIT);
        for (place, bytes) in files.iter().enumerate() {
            let mut file = File { sha256: sha256(bytes), parts: Vec::new() };
            if bytes.len() <= room && (place == 0 || bytes.len() <= SHARED_ABOVE) {
                room -= bytes.len();
                own.insert(format!("file-{place}"), BASE64_STANDARD.encode(bytes).into());
            } else {
                for part in bytes.chunks(SECRET_LIMIT) {
                    let name = self.name(&label.uid, &sha256(part)[..16]);
                    if !present.contains(&*name) {
                        let secret = self.secret(&name, label, json!({}), json!({PART: BASE64_STANDARD.encode(part)}));
                        written.push(self.create(client, secret).await?);
                    }
                    file.parts.push(name);
                }
            }
            listed.push(file);
        }
        let parts = listed.iter().flat_map(|file| file.parts.clone()).collect::<Vec<_>>().join(",");
        own.insert(FILES.into(), BASE64_STANDARD.encode(json!(listed).to_string()).into());
        let annotations = json!({REVISION: label.revision, ESSENCE: essence.to_string(), PARTS: parts});
        let secret = self.secret(&self.name(&label.uid, &label.revision), label, annotations, own.into());
        written.push(self.create(client, secret).await?);
        Ok(written)
    }

    /// The files that [`Self::write`] was given.
    pub async fn read(&self, client: &Client, label: &RevisionIdentity) -> Result<Vec<Vec<u8>>, Failure> {
        let name = self.name(&label.uid, &label.revision);
        let secret = self.get(client, &name).await?;
        let listed = data(&secret, FILES).and_then(|json| serde_json::from_slice::<Vec<File>>(&json).ok());
        let (mut files, mut total) = (Vec::new(), 0);
        for (place, file) in listed.ok_or_else(|| self.damaged(label))?.iter().enumerate() {
            let mut bytes = data(&secret, &format!("file-{place}")).unwrap_or_default();
            for part in &file.parts {
                if !part.starts_with(&self.name(&label.uid, "")) || total + bytes.len() > ARCHIVE_LIMIT {
                    return Err(self.damaged(label));
                }
                bytes.extend(data(&self.get(client, part).await?, PART).unwrap_or_default());
            }
            if sha256(&bytes) != file.sha256 {
                return Err(self.damaged(label));
            }
            total += bytes.len();
            files.push(bytes);
        }
        Ok(files)
    }

    pub async fn delete(&self, client: &Client, name: &str) -> Result<(), Refusal> {
        client.discard(&Resource::secrets(), &self.namespace, name).await
    }

    pub fn damaged(&self, label: &RevisionIdentity) -> Failure {
        let name = self.name(&label.uid, &label.revision);
        unavailable(format!("it is damaged as it is stored, in the Secret {}/{name} or a part of that", self.namespace))
    }

    pub fn absent(&self, name: &str) -> Failure {
        unavailable(format!("it is not stored: the host has no Secret {}/{name}", self.namespace))
    }

    async fn get(&self, client: &Client, name: &str) -> Result<Value, Failure> {
        client.json(Request::get(self.path(name))).await.map_err(|refusal| {
            if refusal.is_not_found(&Resource::secrets(), name) {
                self.absent(name)
            } else {
                self.refused("read", &refusal)
            }
        })
    }

    async fn create(&self, client: &Client, mut secret: Value) -> Result<Value, Failure> {
        let request = Request::post(Resource::secrets().collection(&self.namespace), &secret).metadata_only();
        match client.json(request).await {
            Err(refusal) if refusal.code() == Some(409) => Ok(json!({"metadata": secret["metadata"].take()})),
            reply => reply.map_err(|refusal| self.refused("create", &refusal)),
        }
    }

    /// The server's own words may quote what was sent, so only those about rights and quotas are shown.
    pub fn refused(&self, verb: &str, refusal: &Refusal) -> Failure {
        let doing = format!("{verb} Secrets in namespace {}", self.namespace);
        let failure = host_failure(&doing, refusal);
        match refusal.code() {
            Some(code) if failure.reason != Reason::Forbidden && code != 404 => {
                Failure::new(failure.reason, refused_on_host(&doing, &format!("HTTP {code}")))
            }
            _ => failure,
        }
    }

    fn secret(&self, name: &str, label: &RevisionIdentity, mut annotations: Value, data: Value) -> Value {
        (annotations[SOURCE], annotations[SOURCE_UID]) = (json!(label.source), json!(label.uid));
        let labels = json!({marks::REVISION_OF: self.federation});
        let metadata = json!({"name": name, "namespace": self.namespace, "labels": labels, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "Secret", "type": TYPE, "metadata": metadata, "data": data})
    }

    fn path(&self, name: &str) -> String {
        Resource::secrets().object(&self.namespace, name)
    }
}
