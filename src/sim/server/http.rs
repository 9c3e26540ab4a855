//! Requests and replies, as the model reads and words them.

use bytes::Bytes;
use http::{Method, request::Parts};
use serde_json::{Value, json};

use super::{object::Kind, watch::Events};

pub struct Request {
    pub method: Method,
    pub uri: http::Uri,
    pub content_type: String,
    pub metadata_only: bool,
    pub body: Bytes,
}

impl Request {
    pub fn new(head: Parts, body: Bytes) -> Self {
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let (content_type, metadata_only) = (header("content-type").into(), header("accept").contains("as=Partial"));
        Self { method: head.method, uri: head.uri, content_type, metadata_only, body }
    }

    pub fn param(&self, name: &str) -> Option<String> {
        let mut params = form_urlencoded::parse(self.uri.query()?.as_bytes());
        params.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// Whether it asks for something to be stored.
    pub fn writes(&self) -> bool {
        self.method != Method::GET && !self.uri.path().contains("/selfsubject") && self.param("dryRun").is_none()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub enum Response {
    Whole(u16, String),
    Watch(Events),
}

impl Response {
    pub fn ok(body: Value) -> Self {
        Self::Whole(200, serde_json::to_string(&body).unwrap())
    }

    pub fn failure(code: u16, reason: &str, message: &str, details: Value) -> Self {
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "code": code, "reason": reason, "message": message, "details": details,
        });
        Self::Whole(code, status.to_string())
    }

    pub(super) fn about(kind: &Kind, name: &str, code: u16, reason: &str, words: &str) -> Self {
        let mut details = json!({"name": name, "kind": kind.plural});
        if !kind.group.is_empty() {
            details["group"] = json!(kind.group);
        }
        Self::failure(code, reason, &format!("{} {name:?} {words}", kind.resource()), details)
    }

    pub(super) fn not_found(kind: &Kind, name: &str) -> Self {
        Self::about(kind, name, 404, "NotFound", "not found")
    }

    pub(super) fn conflict(kind: &Kind, name: &str, why: &str) -> Self {
        let message = format!("Operation cannot be fulfilled on {} {name:?}: {why}", kind.resource());
        Self::failure(409, "Conflict", &message, json!({"name": name, "kind": kind.plural, "group": kind.group}))
    }

    pub(super) fn invalid(kind: &Kind, name: &str, field: &str, why: &str) -> Self {
        let details = json!({"name": name, "kind": kind.name, "causes": [{"field": field, "message": why}]});
        Self::failure(422, "Invalid", &format!("{} {name:?} is invalid: {field}: {why}", kind.name), details)
    }
}
