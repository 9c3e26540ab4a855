//! Carries fedsync's requests to the model servers: with latency, and through whatever trouble there is.

use std::{io, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use rand::Rng;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{
    links::Trouble,
    oracle::Window,
    server::{Request, Response},
    timeline::{SECOND, Time},
    world::{Caller, Shared, World},
};
use crate::runtime::Client;

/// The longest that a write takes to land after its caller has been told of a failure.
const LATE: Time = 10 * SECOND;

pub fn client(world: &Shared, caller: Caller) -> Client {
    let world = world.clone();
    let service = tower::service_fn(move |request| exchange(world.clone(), caller, request));
    Client::in_process(kube::Client::new(service, "default"))
}

/// What becomes of one request.
enum Fate {
    Answered,
    /// Something in between answers in the server's place.
    Intercepted(Response),
    /// The caller learns nothing. It lands after this long, if at all.
    Lost {
        lands_after: Option<Time>,
    },
}

async fn exchange(
    world: Shared,
    caller: Caller,
    request: http::Request<kube::client::Body>,
) -> io::Result<http::Response<Body>> {
    let (head, body) = request.into_parts();
    let request = Request::new(head, body.collect_bytes().await.map_err(io::Error::other)?);
    let timeout = request.param("timeoutSeconds").map_or(3600, |seconds| seconds.parse().unwrap());
    let (window, fate, there, back) = {
        let mut world = world.lock();
        if request.writes() && !request.uri.path().contains("/leases") {
            world.writes = (world.writes.0 + 1, format!("{} {}", request.method, request.uri.path()));
        }
        let fate = fate(&mut world, caller, &request);
        (world.window(caller), fate, latency(&mut world), latency(&mut world))
    };
    let response = match fate {
        // A write that has left goes on when its caller is killed.
        Fate::Answered if request.writes() => {
            let response = tokio::spawn(deliver(world, caller, window, request, there)).await?;
            pause(back).await;
            response
        }
        Fate::Answered if request.uri.query().is_none() => deliver(world, caller, window, request, there).await,
        Fate::Answered => {
            let response = deliver(world, caller, window, request, there).await;
            pause(back).await;
            response
        }
        Fate::Intercepted(response) => {
            pause(there).await;
            response
        }
        Fate::Lost { lands_after } => {
            if let Some(delay) = lands_after {
                tokio::spawn(deliver(world.clone(), caller, window, request, delay));
            }
            pause(there + back).await;
            while world.lock().trouble(caller) == Some(Trouble::Hang) {
                pause(2 * SECOND).await;
            }
            return Err(reset());
        }
    };
    Ok(reply(response, Instant::now() + Duration::from_secs(timeout)))
}

async fn deliver(world: Shared, caller: Caller, window: Window, request: Request, delay: Time) -> Response {
    pause(delay).await;
    let mut world = world.lock();
    let lag = match world.links[caller.server].trouble() {
        Some(Trouble::Lag(lag)) => lag,
        Some(Trouble::Hang) => LATE,
        _ => latency(&mut world),
    };
    world.stores[caller.server].lag = Duration::from_millis(lag);
    world.land(caller, window, &request)
}

fn fate(world: &mut World, caller: Caller, request: &Request) -> Fate {
    let late = |world: &mut World| request.writes().then(|| world.rng.random_range(1..LATE));
    match world.trouble(caller) {
        Some(Trouble::Cut) => Fate::Lost { lands_after: None },
        Some(Trouble::Hang) => Fate::Lost { lands_after: late(world).filter(|delay| delay % 2 == 0) },
        Some(Trouble::Gateway(body)) => Fate::Intercepted(Response::Whole(404, body.into())),
        Some(Trouble::BrokenGroup(code)) if request.uri.path().split('/').nth(2) == Some("apps") => {
            Fate::Intercepted(Response::Whole(code, "no backend\n".into()))
        }
        // If most probes failed, the member would count as down and be sent no write to lose.
        Some(Trouble::Flaky) if world.rng.random_bool(if request.writes() { 0.4 } else { 0.05 }) => {
            world.mishaps += 1;
            match world.rng.random_range(0..5) {
                0 => Fate::Lost { lands_after: None },
                1 => Fate::Intercepted(Response::failure(500, "InternalError", "etcdserver: no leader", json!({}))),
                2 => Fate::Lost { lands_after: Some(1) },
                _ => Fate::Lost { lands_after: late(world) },
            }
        }
        _ => Fate::Answered,
    }
}

fn latency(world: &mut World) -> Time {
    let longest = if world.rng.random_bool(0.9) { 8 } else { 80 };
    world.rng.random_range(1..longest)
}

pub async fn pause(time: Time) {
    sleep(Duration::from_millis(time)).await;
}

/// A watch ends at `deadline`.
fn reply(response: Response, deadline: Instant) -> http::Response<Body> {
    let (code, body) = match response {
        Response::Whole(code, text) => (code, Body::from(text)),
        Response::Watch(events) => {
            let lines = futures::stream::unfold(events, move |mut events| async move {
                let (due, line): (_, Option<Bytes>) = timeout_at(deadline, events.recv()).await.ok()??;
                sleep_until(due).await;
                Some((line.ok_or_else(reset), events))
            });
            (200, Body::from_stream(lines))
        }
    };
    http::Response::builder().status(code).body(body).unwrap()
}

fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}
