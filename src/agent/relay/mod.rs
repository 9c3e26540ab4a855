//! Stands in for a member's worker on the host.
//!
//! The [`listener`] takes the coordinator's word and answers it, also while the [`sender`] waits for a write.

mod furnishing;
mod hearing;
mod kinds;
mod listener;
pub(super) mod liveness;
mod sender;
pub(super) mod shelf;
mod tidings;

use std::sync::Arc;

use tokio::sync::watch;
use tracing::Instrument;

use self::{listener::Listener, sender::Sender, tidings::Tidings};
use crate::{
    model::Tuning,
    runtime::{Client, Link, Offload, clock::WallClock},
    telemetry::MemberMetrics,
};

pub struct Relay {
    pub name: String,
    pub federation: Arc<str>,
    pub link: Link,
    pub host: Client,
    pub tuning: watch::Receiver<Tuning>,
    pub metrics: MemberMetrics,
    pub offload: Offload,
    pub wall: WallClock,
    pub stop: watch::Receiver<bool>,
}

/// Works until `stop`. Nothing is spawned, so dropping the future ends all its requests.
pub async fn run(relay: Relay) {
    let Relay { name, federation, link, host, tuning, metrics, offload, wall, mut stop } = relay;
    let (span, tidings) = (tracing::error_span!("relay", member = name), Tidings::default());
    let sender = Sender::new(&name, host.clone(), offload.clone(), &tidings);
    let listener = Listener::new((&name, &federation), link, (host, offload), (metrics, wall), &tidings);
    tokio::select! {
        biased;
        _ = stop.wait_for(|stop| *stop) => {}
        never = listener.run(tuning).instrument(span.clone()) => match never {},
        never = sender.run().instrument(span) => match never {},
    }
}
