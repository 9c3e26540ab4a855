//! One request to an API server, and its reply.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::Method;
use serde_json::Value;

use super::yaml::as_yaml;
use crate::{
    api::marks::FIELD_MANAGER,
    model::{Refusal, canonical},
};

/// How long a request may take unless it says otherwise.
pub const DEADLINE: Duration = Duration::from_secs(15);

/// A large body adds to the deadline what it takes to send it and get it back at this many bytes a second.
pub const SLOWEST_LINK: usize = 32 << 10;

pub struct Request {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) content_type: &'static str,
    pub(super) body: Vec<u8>,
    pub(super) accept: &'static str,
    pub(super) identity: Option<Arc<str>>,
    pub(super) deadline: Duration,
    pub(super) is_compressed: bool,
    pub(super) is_lasting: bool,
}

/// A 2xx reply.
pub struct Reply {
    pub body: Bytes,
    /// The text of each `Warning` header.
    pub warnings: Vec<String>,
}

impl Request {
    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path.into(), "", Vec::new())
    }

    pub fn post(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::POST, path.into(), "application/json", canonical(body))
    }

    pub fn put(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PUT, path.into(), "application/json", canonical(body))
    }

    /// A forced server-side apply.
    pub fn apply(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/apply-patch+yaml", as_yaml(body)).param("force=true")
    }

    pub fn merge_patch(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/merge-patch+json", canonical(body))
    }

    pub fn json_patch(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/json-patch+json", canonical(body))
    }

    /// `options` is a `DeleteOptions` object.
    pub fn delete(path: impl Into<String>, options: &Value) -> Self {
        Self::new(Method::DELETE, path.into(), "application/json", options.to_string().into_bytes())
    }

    pub fn dry_run(self) -> Self {
        self.param("dryRun=All")
    }

    /// Asks for the reply's metadata only.
    pub fn metadata_only(self) -> Self {
        Self { accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json", ..self }
    }

    /// The same for each item of a list.
    pub(super) fn metadata_of_items_only(self) -> Self {
        Self { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json", ..self }
    }

    /// Asks for all groups with their kinds in one discovery document. A server before 1.30 lists only the groups.
    pub(super) fn aggregated(self) -> Self {
        Self { accept: "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json", ..self }
    }

    /// Lets the server compress the reply.
    pub(super) fn compressed(self) -> Self {
        Self { is_compressed: true, ..self }
    }

    /// The reply goes on for long.
    pub(super) fn lasting(self) -> Self {
        Self { is_lasting: true, ..self }
    }

    pub fn impersonate(self, identity: Option<Arc<str>>) -> Self {
        Self { identity, ..self }
    }

    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    fn new(method: Method, path: String, content_type: &'static str, body: Vec<u8>) -> Self {
        let deadline = DEADLINE + Duration::from_secs((body.len() / SLOWEST_LINK) as u64);
        let (accept, is_compressed, is_lasting) = ("application/json", false, false);
        Self { method, path, content_type, body, accept, identity: None, deadline, is_compressed, is_lasting }
    }

    fn write(method: Method, path: String, content_type: &'static str, body: Vec<u8>) -> Self {
        Self::new(method, path, content_type, body).param(&format!("fieldManager={FIELD_MANAGER}"))
    }

    fn param(mut self, param: &str) -> Self {
        self.path.push(if self.path.contains('?') { '&' } else { '?' });
        self.path.push_str(param);
        self
    }
}

impl Reply {
    pub fn json(&self) -> Result<Value, Refusal> {
        serde_json::from_slice(&self.body).map_err(not_json)
    }
}

fn not_json(error: serde_json::Error) -> Refusal {
    Refusal::Transport(format!("the reply is not JSON: {error}"))
}
