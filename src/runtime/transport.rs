//! Makes one request to an API server: once, and under a deadline.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{header, response::Parts};
use http_body_util::{BodyExt, Full, Limited};
use kube::client::ConfigExt;
use tokio::sync::Notify;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};
use tower_http::decompression::DecompressionLayer;

use super::{
    clock,
    connector::{Connector, connector},
    pool::{Body, Lasting, Pool, call},
    refusals::{describe, refusal},
    request::{Reply, Request},
};
use crate::model::{Refusal, lock};

/// kube panics on a URL of 64 KiB, which includes the server's own path.
const PATH_LIMIT: usize = 60_000;
pub(super) const REPLY_LIMIT: usize = 256 << 20;

/// Clones share their connections and credentials.
#[derive(Clone)]
pub(super) struct Transport {
    shared: Arc<Shared>,
    pool: Arc<Mutex<Option<Connections>>>,
}

/// With the route that they were opened by.
type Connections = (Arc<Route>, Arc<Pool>);

struct Shared {
    route: Mutex<Arc<Route>>,
    unauthorized: Notify,
}

/// Adds the server's address and the credentials to a request, and sends it on the pool among its extensions.
type Sender = BoxCloneSyncService<http::Request<Full<Bytes>>, http::Response<Body>, BoxError>;

struct Route {
    own: Sender,
    /// The same without the kubeconfig's `as`, `as-groups` and the like, if it has any. kube adds those to
    /// each request, which would lend a source's ServiceAccount the kubeconfig's groups.
    unimpersonated: Option<Sender>,
    /// These two are `None` if requests are answered within this process.
    connector: Option<Connector>,
    config: Option<Arc<kube::Config>>,
}

impl Transport {
    pub fn new(config: kube::Config) -> Result<Self, kube::Error> {
        Ok(Self::of(Route {
            own: sender(&config)?,
            unimpersonated: without_impersonation(&config).as_ref().map(sender).transpose()?,
            connector: Some(connector(&config)?),
            config: Some(config.into()),
        }))
    }

    #[cfg(test)]
    pub fn in_process(inner: kube::Client) -> Self {
        let own = Sender::new(tower::service_fn(move |request: http::Request<Full<Bytes>>| {
            let inner = inner.clone();
            async move {
                Ok(inner
                    .send(request.map(|body| body.into_inner().unwrap_or_default().into()))
                    .await?
                    .map(|it| it.map_err(Into::into).boxed_unsync()))
            }
        }));
        Self::of(Route { own, unimpersonated: None, connector: None, config: None })
    }

    fn of(route: Route) -> Self {
        let shared = Shared { route: Mutex::new(route.into()), unauthorized: Notify::new() };
        Self { shared: shared.into(), pool: Arc::default() }
    }

    /// With the same credentials, now and later, and connections of its own.
    pub fn apart(&self) -> Self {
        Self { shared: self.shared.clone(), pool: Arc::default() }
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    pub fn config(&self) -> Option<Arc<kube::Config>> {
        self.route().config.clone()
    }

    pub fn take_credentials(&self, other: &Self) {
        let (route, pool) = (other.route(), lock(&other.pool).take());
        (*lock(&self.shared.route), *lock(&self.pool)) = (route, pool);
    }

    pub async fn unauthorized(&self) {
        self.shared.unauthorized.notified().await;
    }

    /// Lets go of the connections. Requests in flight keep theirs.
    pub fn reconnect(&self) {
        *lock(&self.pool) = None;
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
        tokio::select! {
            biased;
            result = work => result,
            () = clock::run_out(deadline) => {
                self.reconnect();
                Err(Refusal::Timeout(deadline))
            }
        }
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
        if !request.is_compressed {
            builder = builder.header(header::ACCEPT_ENCODING, "identity");
        }
        let mut outgoing = builder.body(request.body.into()).map_err(|error| malformed(error.to_string()))?;
        if request.is_lasting {
            outgoing.extensions_mut().insert(Lasting);
        }
        let route = self.route();
        self.pool(&route).map(|pool| outgoing.extensions_mut().insert(pool));
        let sender = route.unimpersonated.as_ref().filter(|_| request.identity.is_some()).unwrap_or(&route.own).clone();
        let (head, body) = call(sender, outgoing).await.map_err(refusal)?.into_parts();
        if head.status.is_success() {
            return Ok((head, body));
        }
        if head.status == http::StatusCode::UNAUTHORIZED {
            self.shared.unauthorized.notify_one();
        }
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        let (code, retry_after) = (head.status.as_u16(), seconds.map(Duration::from_secs));
        Err(Refusal::Http { code, body: collect(body).await?, retry_after })
    }

    fn route(&self) -> Arc<Route> {
        lock(&self.shared.route).clone()
    }

    fn pool(&self, route: &Arc<Route>) -> Option<Arc<Pool>> {
        let (connector, mut pool) = (route.connector.as_ref()?, lock(&self.pool));
        pool.take_if(|(opened_by, _)| !Arc::ptr_eq(opened_by, route));
        Some(pool.get_or_insert_with(|| (route.clone(), Arc::new(Pool::new(connector.clone())))).1.clone())
    }
}

fn sender(config: &kube::Config) -> Result<Sender, kube::Error> {
    fn send(mut request: http::Request<Full<Bytes>>) -> BoxFuture<'static, Result<http::Response<Body>, BoxError>> {
        let pool = request.extensions_mut().remove::<Arc<Pool>>();
        Box::pin(async move { pool.ok_or("there is no connection")?.send(request).await })
    }
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(send);
    Ok(Sender::new(service.map_response(|response| response.map(BodyExt::boxed_unsync))))
}

fn collect(body: Body) -> BoxFuture<'static, Result<Bytes, Refusal>> {
    let collected = Limited::new(body, REPLY_LIMIT).collect();
    collected.map(|all| Ok(all.map_err(|error| Refusal::Transport(describe(&*error)))?.to_bytes())).boxed()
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
