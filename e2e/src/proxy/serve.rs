//! Carries a proxy's traffic: accepts connections, applies the faults and forwards the rest.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, bail};
use bytes::Bytes;
use http::{Response, request::Parts};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};

use super::fault::Effect;
use super::wire::{Wire, paced};
use super::{Request, Shared};
use crate::http::{Connection, reuse_or_connect};
use crate::lock;

type Body = UnsyncBoxBody<Bytes, anyhow::Error>;
/// Each client connection has upstream connections of its own, one for each request in flight.
type Upstream = Arc<Mutex<Vec<Connection>>>;

pub(super) async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (shared, mut severed) = (shared.clone(), shared.sever.subscribe());
        tokio::spawn(async move {
            shared.connections.fetch_add(1, SeqCst);
            tokio::select! {
                biased;
                _ = severed.changed() => {}
                _ = serve(stream, shared.clone()) => {}
            }
            shared.connections.fetch_sub(1, SeqCst);
        });
    }
}

async fn serve(stream: TcpStream, shared: Arc<Shared>) -> Result<()> {
    stream.set_nodelay(true)?;
    let (pki, Wire { streams, pace }) = (lock(&shared.pki).clone(), *lock(&shared.wire));
    let acceptor = if streams.is_some() { &pki.http2_acceptor } else { &pki.acceptor };
    let (stream, carry) = paced(stream, pace);
    let upstream = Upstream::default();
    let service = service_fn(move |request| {
        // A task of its own, so that a request outlives its client as it would on a network.
        let task = tokio::spawn(handle(request, shared.clone(), upstream.clone()));
        async move { task.await? }
    });
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http2().max_concurrent_streams(streams);
    let talk = async {
        let stream = TokioIo::new(acceptor.accept(stream).await?);
        server.serve_connection(stream, service).await.map_err(anyhow::Error::from_boxed)
    };
    tokio::try_join!(talk, carry).map(drop)
}

/// An error ends the client's stream, or its HTTP/1 connection, without a reply.
async fn handle(request: http::Request<Incoming>, shared: Arc<Shared>, upstream: Upstream) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let request = Request {
        method: head.method.to_string(),
        path: head.uri.path().into(),
        query: head.uri.query().unwrap_or_default().into(),
        headers: head.headers.clone(),
        body: body.collect().await?.to_bytes(),
        at: Instant::now(),
        code: None,
    };
    let entry = Arc::new(Mutex::new(request.clone()));
    lock(&shared.log).extend((!request.is_at_agents_home()).then(|| entry.clone()));
    let fault = lock(&shared.faults).iter().rev().find(|fault| fault.catches(&request)).cloned();
    let effect = fault.as_ref().map(|fault| (fault, fault.effect()));

    match effect {
        Some((_, Effect::Answer(answer))) => {
            lock(&entry).code = Some(answer.status().as_u16());
            return Ok(answer.clone().map(|body| Full::new(body).map_err(Into::into).boxed_unsync()));
        }
        Some((fault, Effect::StallRequest)) => fault.ended().await?,
        Some((_, Effect::Delay(delay))) => tokio::time::sleep(*delay).await,
        _ => {}
    }
    let response = forward(head, request.body.clone(), &shared, &upstream).await?;
    lock(&entry).code = Some(response.status().as_u16());
    match effect {
        Some((_, Effect::CutReply)) => bail!("cut before the reply"),
        Some((fault, Effect::StallReply)) => fault.ended().await?,
        _ => {}
    }
    Ok(response.map(|body| match request.is_watch() {
        true => Watch::open(body, request, shared),
        false => body.map_err(Into::into).boxed_unsync(),
    }))
}

async fn forward(mut head: Parts, body: Bytes, shared: &Shared, upstream: &Upstream) -> Result<Response<Incoming>> {
    let (idle, target) = (lock(upstream).extract_if(.., |it| it.is_ready()).next(), *lock(&shared.target));
    let mut connection = reuse_or_connect(idle, target, true).await?;
    head.headers.insert("host", target.to_string().parse()?);
    head.uri = head.uri.path_and_query().map_or("/", |path| path.as_str()).parse()?;
    head.version = http::Version::HTTP_11;
    let response = connection.send_request(http::Request::from_parts(head, Full::new(body))).await?;
    let mut upstream = lock(upstream);
    upstream.retain(|other| !other.is_closed());
    upstream.push(connection);
    Ok(response)
}

/// An open watch: listed while it lasts, and frozen by a stall.
struct Watch {
    events: Incoming,
    request: Arc<Request>,
    shared: Arc<Shared>,
}

impl Watch {
    fn open(events: Incoming, request: Request, shared: Arc<Shared>) -> Body {
        let request = Arc::new(request);
        lock(&shared.watches).push(request.clone());
        let frames = futures::stream::try_unfold(Self { events, request, shared }, |mut watch| async move {
            let frame = watch.events.frame().await.transpose()?;
            let stall = lock(&watch.shared.faults).iter().find(|fault| fault.freezes(&watch.request)).cloned();
            if let Some(stall) = stall {
                stall.ended().await?;
            }
            anyhow::Ok(frame.map(|frame| (frame, watch)))
        });
        StreamBody::new(frames).boxed_unsync()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        lock(&self.shared.watches).retain(|open| !Arc::ptr_eq(open, &self.request));
    }
}
