//! Makes one request to an API server: once, under a deadline, keeping the reply whole.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, stream::BoxStream};
use http::header;
use http_body_util::{BodyExt, Limited};
use serde_json::Value;

use super::{
    discovery::discover,
    list::list,
    refusals::{describe, refusal, timed_out},
    request::{DEADLINE, Reply, Request},
    watch::{Event, Watch, watch},
};
use crate::model::{Query, Refusal, Resource};

/// kube panics on a URL of 64 KiB, which includes the server's own path.
const PATH_LIMIT: usize = 60_000;
const REPLY_LIMIT: usize = 256 << 20;

/// A connection to one API server.
#[derive(Clone)]
pub struct Client {
    inner: kube::Client,
    /// The same without the kubeconfig's `as`, `as-groups` and the like, if it has any. kube adds those to
    /// each request, which would lend a source's ServiceAccount the kubeconfig's groups.
    unimpersonated: Option<kube::Client>,
    /// `None` if there is no connection to make anew.
    config: Option<Arc<kube::Config>>,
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
        list(|path| self.send(Request::get(path)), resource, query).await
    }

    /// Lists a collection, then follows it until the first failure.
    pub fn watch(&self, what: &Watch) -> BoxStream<'static, Event> {
        watch(self.inner.clone(), what)
    }

    /// Every kind in every version of `group`, the preferred version first. Empty if the group is
    /// not served. A partial answer is an error, never a shorter list.
    pub async fn discover(&self, group: &str) -> Result<Vec<Resource>, Refusal> {
        discover(&|path| self.json(Request::get(path)).boxed(), group).await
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

/// Takes the text out of `299 - "text"`.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    let quoted = header.find('"').and_then(|start| header.get(start..));
    quoted.and_then(|quoted| serde_json::from_str(quoted).ok()).unwrap_or_else(|| header.to_string())
}
