//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;

use axum::{
    Router,
    body::Body,
    http::{StatusCode, header},
    routing::get,
};
use futures::StreamExt;
use tokio::{
    net::TcpListener,
    runtime::Handle,
    sync::{mpsc, watch},
};

use super::Metrics;
use crate::runtime::Budget;

/// Where a scrape looks up how much is going on.
pub struct Load {
    pub runtimes: Vec<Handle>,
    pub budget: Budget,
}

/// Serves until it is dropped. `/readyz` follows `ready`.
pub async fn serve(
    listener: TcpListener,
    metrics: Metrics,
    load: Load,
    ready: watch::Receiver<bool>,
) -> std::io::Result<()> {
    let encoder = start_encoder(metrics, load)?;
    let scrape = move || async move {
        let (reply, mut parts) = mpsc::unbounded_channel();
        encoder.send(reply).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        let parts = futures::stream::poll_fn(move |context| parts.poll_recv(context)).map(Ok::<_, Infallible>);
        Ok::<_, StatusCode>(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], Body::from_stream(parts)))
    };
    let readiness = move || async move {
        if *ready.borrow() {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "waiting for the host cluster\n")
        }
    };
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/readyz", get(readiness));
    axum::serve(listener, routes).await
}

/// Encodes on one thread of its own. With many members, encoding takes long enough to delay the lease.
/// The text is sent while it is made, so only a slow reader has all of it in memory.
fn start_encoder(metrics: Metrics, load: Load) -> std::io::Result<mpsc::Sender<mpsc::UnboundedSender<String>>> {
    let (encoder, mut requests) = mpsc::channel::<mpsc::UnboundedSender<String>>(1);
    std::thread::Builder::new().name("metrics".into()).spawn(move || {
        while let Some(reply) = requests.blocking_recv() {
            metrics.set_load(load.runtimes.iter().map(|it| it.metrics().num_alive_tasks()).sum(), load.budget.used());
            metrics.encode_in_parts(|part| drop(reply.send(part)));
        }
    })?;
    Ok(encoder)
}
