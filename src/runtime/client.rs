//! Makes one request to an API server: once, under a deadline, keeping the reply whole.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, header};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;

use super::shear::parse_sheared;
use crate::{
    api::marks::FIELD_MANAGER,
    model::{Meta, Query, Refusal, Resource, encode},
};

/// How long a request may take unless it says otherwise.
pub const DEADLINE: Duration = Duration::from_secs(15);
/// Objects per page of a list. Smaller pages cost the server more, and larger ones our memory.
pub const PAGE: u32 = 500;
/// kube panics on a URL of 64 KiB, which includes the server's own path.
const PATH_LIMIT: usize = 60_000;
const REPLY_LIMIT: usize = 256 << 20;

/// A connection to one API server.
#[derive(Clone)]
pub struct Client {
    pub(super) inner: kube::Client,
    /// The same without the kubeconfig's `as`, `as-groups` and the like, if it has any. kube adds those to
    /// each request, which would lend a source's ServiceAccount the kubeconfig's groups.
    unimpersonated: Option<kube::Client>,
    /// `None` if there is no connection to make anew.
    config: Option<Arc<kube::Config>>,
}

pub struct Request {
    method: Method,
    path: String,
    content_type: &'static str,
    body: Vec<u8>,
    accept: &'static str,
    identity: Option<Arc<str>>,
    deadline: Duration,
}

/// A 2xx reply.
pub struct Reply {
    pub body: Bytes,
    /// The text of each `Warning` header.
    pub warnings: Vec<String>,
}

impl Client {
    /// Builds a client with kube's own retries off. It blocks while an exec plugin runs.
    pub fn new(mut config: kube::Config) -> Result<Self, kube::Error> {
        config.default_retry = false;
        config.connect_timeout = Some(DEADLINE);
        let unimpersonated = without_impersonation(&config).map(kube::Client::try_from).transpose()?;
        Ok(Self { inner: kube::Client::try_from(config.clone())?, unimpersonated, config: Some(Arc::new(config)) })
    }

    /// A client whose requests `inner` answers within this process.
    #[cfg(test)]
    pub fn in_process(inner: kube::Client) -> Self {
        Self { inner, unimpersonated: None, config: None }
    }

    /// Lets go of the pooled connections. After an outage they may be dead without knowing it.
    pub fn reconnect(&mut self) {
        // Building a client would run the plugin again, and block.
        if let Some(config) = self.config.as_deref().filter(|config| config.auth_info.exec.is_none())
            && let Ok(client) = Self::new(config.clone())
        {
            *self = client;
        }
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.inner.default_namespace()
    }

    pub async fn send(&self, request: Request) -> Result<Reply, Refusal> {
        let deadline = request.deadline;
        tokio::time::timeout(deadline, self.exchange(request)).await.unwrap_or_else(|_| Err(timed_out(deadline)))
    }

    pub async fn json(&self, request: Request) -> Result<Value, Refusal> {
        self.send(request).await?.json()
    }

    /// Every object that `query` matches, sorted by namespace and name, without `managedFields`.
    pub async fn list(&self, resource: &Resource, query: &Query) -> Result<Vec<Value>, Refusal> {
        let mut path = format!("{}?limit={PAGE}", resource.collection(&query.namespace));
        let selector = query.selector.to_string();
        if !selector.is_empty() {
            path += &format!("&labelSelector={}", encode(&selector));
        }
        if let Some(name) = &query.name {
            path += &format!("&fieldSelector={}", encode(&name_selector(name)));
        }
        let mut objects = Vec::new();
        let mut next = path.clone();
        loop {
            let mut page = parse_sheared(&self.send(Request::get(next)).await?.body).map_err(not_json)?;
            // Anything else would read as "there are none", and copies would be deleted for it.
            let is_list = page["kind"].is_string() && page["metadata"].is_object();
            let (true, Some(Value::Array(items))) = (is_list, page.get_mut("items").map(Value::take)) else {
                return Err(Refusal::Transport("the reply to a list request is not a list".into()));
            };
            objects.extend(items);
            match page["metadata"]["continue"].as_str() {
                Some(token) if !token.is_empty() => next = format!("{path}&continue={}", encode(token)),
                _ => break,
            }
        }
        for object in &mut objects {
            set_type(object, resource);
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.remove("managedFields");
            }
        }
        objects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
        Ok(objects)
    }

    async fn exchange(&self, request: Request) -> Result<Reply, Refusal> {
        // The server is not at fault, so this must not read as an outage.
        let malformed = |why: String| Refusal::Http { code: 400, body: why.into(), retry_after: None };
        if request.path.len() > PATH_LIMIT {
            return Err(malformed(format!("the selector or name makes a URL of more than {PATH_LIMIT} bytes")));
        }
        let mut builder = http::Request::builder()
            .method(request.method)
            .uri(request.path)
            .header(header::ACCEPT, request.accept)
            .header(header::USER_AGENT, concat!("fedsync/", env!("CARGO_PKG_VERSION")));
        if !request.content_type.is_empty() {
            builder = builder.header(header::CONTENT_TYPE, request.content_type);
        }
        let mut sender = &self.inner;
        if let Some(identity) = &request.identity {
            sender = self.unimpersonated.as_ref().unwrap_or(sender);
            builder = builder.header("Impersonate-User", &**identity);
        }
        let outgoing = builder.body(request.body.into()).map_err(|error| malformed(error.to_string()))?;
        let (head, body) = sender.send(outgoing).await.map_err(refusal)?.into_parts();
        let body = Limited::new(body, REPLY_LIMIT).collect().await;
        let body = body.map_err(|error| Refusal::Transport(describe(&*error)))?.to_bytes();
        if head.status.is_success() {
            let warnings = head.headers.get_all(header::WARNING).iter();
            return Ok(Reply { body, warnings: warnings.map(|value| warning_text(value.as_bytes())).collect() });
        }
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        Err(Refusal::Http { code: head.status.as_u16(), body, retry_after: seconds.map(Duration::from_secs) })
    }
}

impl Request {
    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path.into(), "", Vec::new())
    }

    pub fn post(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::POST, path.into(), "application/json", body)
    }

    pub fn put(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PUT, path.into(), "application/json", body)
    }

    /// A forced server-side apply.
    pub fn apply(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/apply-patch+yaml", body).param("force=true")
    }

    pub fn merge_patch(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/merge-patch+json", body)
    }

    pub fn json_patch(path: impl Into<String>, body: &Value) -> Self {
        Self::write(Method::PATCH, path.into(), "application/json-patch+json", body)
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

    pub fn impersonate(self, identity: Option<Arc<str>>) -> Self {
        Self { identity, ..self }
    }

    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    fn new(method: Method, path: String, content_type: &'static str, body: Vec<u8>) -> Self {
        Self { method, path, content_type, body, accept: "application/json", identity: None, deadline: DEADLINE }
    }

    fn write(method: Method, path: String, content_type: &'static str, body: &Value) -> Self {
        Self::new(method, path, content_type, crate::model::canonical(body))
            .param(&format!("fieldManager={FIELD_MANAGER}"))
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

/// `None` if `config` impersonates nobody.
fn without_impersonation(config: &kube::Config) -> Option<kube::Config> {
    let mut config = config.clone();
    let user = &mut config.auth_info;
    let taken = [
        user.impersonate.take().is_some(),
        user.impersonate_uid.take().is_some(),
        user.impersonate_groups.take().is_some(),
        user.impersonate_user_extra.take().is_some(),
    ];
    taken.contains(&true).then_some(config)
}

fn not_json(error: serde_json::Error) -> Refusal {
    Refusal::Transport(format!("the reply is not JSON: {error}"))
}

/// Items of a list come without `apiVersion` and `kind`.
pub(super) fn set_type(object: &mut Value, resource: &Resource) {
    if let Value::Object(fields) = object {
        fields.insert("apiVersion".into(), resource.api_version().into());
        fields.insert("kind".into(), (*resource.kind.kind).into());
    }
}

pub(super) fn name_selector(name: &str) -> String {
    format!("metadata.name={}", name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\="))
}

pub(super) fn timed_out(deadline: Duration) -> Refusal {
    Refusal::Transport(format!("no answer within {}s", deadline.as_secs()))
}

pub(super) fn refusal(error: kube::Error) -> Refusal {
    match error {
        // kube wraps a body that is no `Status` in one, which would pass for the API server's own words.
        kube::Error::Api(status) if status.reason == "Failed to parse error data" => {
            Refusal::Http { code: status.code, body: status.message.into(), retry_after: None }
        }
        kube::Error::Api(status) => {
            let seconds =
                status.details.as_ref().map(|details| details.retry_after_seconds).filter(|seconds| *seconds > 0);
            Refusal::Http {
                code: status.code,
                body: serde_json::to_vec(&status).unwrap_or_default().into(),
                retry_after: seconds.map(|seconds| Duration::from_secs(seconds.into())),
            }
        }
        // These errors quote a plugin's output, which may hold a token.
        kube::Error::Auth(_) => credentials_failed(),
        kube::Error::Service(error) if error.is::<kube::client::AuthError>() => credentials_failed(),
        kube::Error::Service(error) => Refusal::Transport(describe(&*error)),
        // This one quotes what it could not read, which may be a Secret.
        kube::Error::SerdeError(_) => Refusal::Transport("the reply could not be read".into()),
        other => Refusal::Transport(describe(&other)),
    }
}

fn credentials_failed() -> Refusal {
    Refusal::Credentials("the credentials could not be refreshed".into())
}

/// The innermost cause says the most: "Connection refused", "invalid peer certificate".
fn describe(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Takes the text out of `299 - "text"`.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    let quoted = header.find('"').and_then(|start| header.get(start..));
    quoted.and_then(|quoted| serde_json::from_str(quoted).ok()).unwrap_or_else(|| header.to_string())
}
