//! The connections to one API server: one of HTTP/2 where the server offers it, and more only as its limit of
//! streams calls for. A request beyond that limit would wait, unseen, for a watch to end.

use std::{
    error::Error,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::client::conn::http2;
use hyper_util::{
    client::legacy::{self, connect::Connection},
    rt::{TokioExecutor, TokioTimer},
};
use tower::{BoxError, Service, ServiceExt};

use super::connector::Connector;
use crate::model::lock;

pub(super) type Body = UnsyncBoxBody<Bytes, BoxError>;

/// What a server may send on one stream before it is read.
pub(super) const STREAM_WINDOW: usize = 256 << 10;
/// Large, so that streams which are not being read hold up no other.
const CONNECTION_WINDOW: u32 = 1 << 30;
/// A connection on which nothing has come for this long is pinged, and is closed if that goes unanswered.
const PING_AFTER: Duration = Duration::from_secs(15);
const PING_DEADLINE: Duration = Duration::from_secs(20);
/// Watches leave this many streams of a connection to other requests, or half of all if that is less.
const SPARE_STREAMS: usize = 32;

/// As an extension, marks a request whose reply goes on for long.
#[derive(Clone)]
pub(super) struct Lasting;

pub(super) struct Pool {
    connector: Connector,
    http2: Mutex<Vec<Arc<Http2>>>,
    /// Set once the server has not chosen HTTP/2.
    http1: OnceLock<legacy::Client<Connector, Full<Bytes>>>,
    /// Held while a connection is opened, since that one will most likely serve all who wait.
    opening: tokio::sync::Mutex<()>,
}

/// Each open stream holds a clone of its `Arc`, and the pool holds one.
struct Http2 {
    sender: http2::SendRequest<Full<Bytes>>,
    streams: usize,
}

enum Way<'a> {
    Http1(&'a legacy::Client<Connector, Full<Bytes>>),
    Http2(Arc<Http2>),
}

impl Pool {
    pub fn new(connector: Connector) -> Self {
        Self { connector, http2: Mutex::default(), http1: OnceLock::new(), opening: Default::default() }
    }

    pub async fn send(self: Arc<Self>, request: Request<Full<Bytes>>) -> Result<Response<Body>, BoxError> {
        let mut may_repeat = true;
        loop {
            let connection = match self.way(&request).await? {
                Way::Http2(connection) => connection,
                Way::Http1(client) => {
                    let response = client.request(request).await?;
                    return Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()));
                }
            };
            match connection.sender.clone().send_request(request.clone()).await {
                Ok(response) => {
                    let holding = move |error: hyper::Error| {
                        let _stream = &connection;
                        BoxError::from(error)
                    };
                    return Ok(response.map(|body| body.map_err(holding).boxed_unsync()));
                }
                Err(error) if was_not_taken(&error) && std::mem::take(&mut may_repeat) => {
                    self.connections().retain(|other| !Arc::ptr_eq(other, &connection));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn way(&self, request: &Request<Full<Bytes>>) -> Result<Way<'_>, BoxError> {
        let is_lasting = request.extensions().get::<Lasting>().is_some();
        if let Some(way) = self.open_way(is_lasting) {
            return Ok(way);
        }
        let _alone = self.opening.lock().await;
        match self.open_way(is_lasting) {
            Some(way) => Ok(way),
            None => Box::pin(self.connect(request.uri().clone())).await,
        }
    }

    fn open_way(&self, is_lasting: bool) -> Option<Way<'_>> {
        if let Some(client) = self.http1.get() {
            return Some(Way::Http1(client));
        }
        let mut connections = self.connections();
        connections.retain(|connection| !connection.sender.is_closed());
        let has_room = |connection: &Arc<Http2>, spares: bool| {
            let spare = if spares { SPARE_STREAMS.min(connection.streams / 2) } else { 0 };
            Arc::strong_count(connection) + spare <= connection.streams
        };
        let chosen = connections.iter().find(|connection| has_room(connection, is_lasting))?.clone();
        if has_room(&chosen, true) {
            connections.retain(|connection| Arc::strong_count(connection) > 1);
        }
        Some(Way::Http2(chosen))
    }

    async fn connect(&self, server: Uri) -> Result<Way<'_>, BoxError> {
        let is_tls = server.scheme_str() == Some("https");
        let stream = if is_tls { Some(call(self.connector.clone(), server).await?) } else { None };
        let Some(stream) = stream.filter(|stream| stream.connected().is_negotiated_h2()) else {
            let client = || {
                let mut builder = legacy::Client::builder(TokioExecutor::new());
                builder.pool_timer(TokioTimer::new()).build(self.connector.clone())
            };
            return Ok(Way::Http1(self.http1.get_or_init(client)));
        };
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_DEADLINE)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW as u32)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .header_table_size(0)
            .initial_max_send_streams(0)
            .handshake(stream)
            .await?;
        // hyper has no way to wait for the server's settings.
        let (mut connection, mut pause) = (Box::pin(connection), Duration::from_millis(1));
        while connection.current_max_send_streams() == 0 {
            if let Ok(ended) = tokio::time::timeout(pause, &mut connection).await {
                return Err(ended.map_or_else(Into::into, |()| "the connection was cut".into()));
            }
            pause = (pause * 2).min(Duration::from_millis(20));
        }
        let opened = Arc::new(Http2 { sender, streams: connection.current_max_send_streams() });
        tokio::spawn(connection);
        self.connections().push(opened.clone());
        Ok(Way::Http2(opened))
    }

    fn connections(&self) -> std::sync::MutexGuard<'_, Vec<Arc<Http2>>> {
        lock(&self.http2)
    }
}

/// Boxed, since the compiler cannot tell that a future which holds a `Oneshot` is `Send`.
pub(super) fn call<S, R>(service: S, request: R) -> BoxFuture<'static, Result<S::Response, S::Error>>
where
    S: Service<R, Future: Send> + Send + 'static,
    R: Send + 'static,
{
    Box::pin(service.oneshot(request))
}

/// Whether the request came too late for a connection that is being closed in order, and so has had no effect.
fn was_not_taken(error: &hyper::Error) -> bool {
    let said = error.source().and_then(|source| source.downcast_ref::<h2::Error>());
    let is_refusal = |said: &h2::Error| match said.reason() {
        Some(h2::Reason::NO_ERROR) => said.is_go_away(),
        reason => reason == Some(h2::Reason::REFUSED_STREAM),
    };
    error.is_canceled() || said.is_some_and(is_refusal)
}
