//! Makes one request to an API server: once, and under a deadline.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::{header, response::Parts};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use tokio::sync::Notify;

use super::{
    refusals::{describe, refusal},
    request::{DEADLINE, Reply, Request},
};
use crate::model::Refusal;

/// kube panics on a URL of 64 KiB, which includes the server's own path.
const PATH_LIMIT: usize = 60_000;
pub(super) const REPLY_LIMIT: usize = 256 << 20;

/// Clones share their connections and credentials.
#[derive(Clone)]
pub(super) struct Transport(Arc<Shared>);

struct Shared {
    pools: Mutex<Pools>,
    unauthorized: Notify,
}

#[derive(Clone)]
struct Pools {
    own: kube::Client,
    /// The same without the kubeconfig's `as`, `as-groups` and the like, if it has any. kube adds those to
    /// each request, which would lend a source's ServiceAccount the kubeconfig's groups.
    unimpersonated: Option<kube::Client>,
    /// `None` if there is no connection to make anew.
    config: Option<Arc<kube::Config>>,
}

impl Pools {
    fn new(config: Arc<kube::Config>) -> Result<Self, kube::Error> {
        let unimpersonated = without_impersonation(&config).map(kube::Client::try_from).transpose()?;
        Ok(Self { own: kube::Client::try_from((*config).clone())?, unimpersonated, config: Some(config) })
    }
}

impl Transport {
    pub fn new(mut config: kube::Config) -> Result<Self, kube::Error> {
        config.default_retry = false;
        config.connect_timeout = Some(DEADLINE);
        Pools::new(config.into()).map(Self::of)
    }

    #[cfg(test)]
    pub fn in_process(own: kube::Client) -> Self {
        Self::of(Pools { own, unimpersonated: None, config: None })
    }

    fn of(pools: Pools) -> Self {
        Self(Arc::new(Shared { pools: pools.into(), unauthorized: Notify::new() }))
    }

    pub fn config(&self) -> Option<Arc<kube::Config>> {
        self.pools().config.clone()
    }

    pub fn take_credentials(&self, other: &Self) {
        let pools = other.pools().clone();
        *self.pools() = pools;
    }

    pub async fn unauthorized(&self) {
        self.0.unauthorized.notified().await;
    }

    /// Lets go of the idle connections. Requests in flight keep theirs.
    pub fn reconnect(&self) {
        let mut pools = self.pools();
        if let Some(Ok(fresh)) = pools.config.clone().map(Pools::new) {
            *pools = fresh;
        }
    }

    pub async fn send(&self, request: Request) -> Result<Reply, Refusal> {
        self.within(request.deadline, async {
            let (head, body) = self.start(request).await?;
            let warnings = head.headers.get_all(header::WARNING).iter().map(|value| warning_text(value.as_bytes()));
            Ok(Reply { warnings: warnings.collect(), body: collect(body).await? })
        })
        .await
    }

    /// The deadline is for the start of the reply.
    pub async fn open(&self, request: Request) -> Result<Body, Refusal> {
        Ok(self.within(request.deadline, self.start(request)).await?.1)
    }

    /// What has swallowed one connection has most likely swallowed the idle ones too, and each would cost a deadline.
    pub async fn within<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        tokio::time::timeout(deadline, work).await.unwrap_or_else(|_| {
            self.reconnect();
            Err(Refusal::Timeout(deadline))
        })
    }

    async fn start(&self, request: Request) -> Result<(Parts, Body), Refusal> {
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
        if let Some(identity) = &request.identity {
            builder = builder.header("Impersonate-User", &**identity);
        }
        let outgoing = builder.body(request.body.into()).map_err(|error| malformed(error.to_string()))?;
        let (head, body) = self.sender(request.identity.is_some()).send(outgoing).await.map_err(refusal)?.into_parts();
        if head.status.is_success() {
            return Ok((head, body));
        }
        if head.status == http::StatusCode::UNAUTHORIZED {
            self.0.unauthorized.notify_one();
        }
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        let (code, retry_after) = (head.status.as_u16(), seconds.map(Duration::from_secs));
        Err(Refusal::Http { code, body: collect(body).await?, retry_after })
    }

    fn sender(&self, impersonates: bool) -> kube::Client {
        let pools = self.pools();
        pools.unimpersonated.as_ref().filter(|_| impersonates).unwrap_or(&pools.own).clone()
    }

    fn pools(&self) -> MutexGuard<'_, Pools> {
        self.0.pools.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn collect(body: Body) -> Result<bytes::Bytes, Refusal> {
    let collected = Limited::new(body, REPLY_LIMIT).collect().await;
    Ok(collected.map_err(|error| Refusal::Transport(describe(&*error)))?.to_bytes())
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
