//! Stands in for a member's worker on the host.
//!
//! The [`responder`] takes the coordinator's word and answers it, also while the [`sender`] waits for a write.

mod channels;
mod kinds;
pub(super) mod liveness;
pub(super) mod packer;
mod provision;
mod report_cache;
mod responder;
mod sender;

use std::sync::Arc;

use tokio::sync::watch;
use tracing::Instrument;

use self::{channels::RelayChannels, responder::Responder, sender::OrderSender};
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
    let (span, channels) = (tracing::error_span!("relay", member = name), RelayChannels::default());
    let sender = OrderSender::new(&name, host.clone(), offload.clone(), &channels);
    let responder = Responder::new((&name, &federation), link, (host, offload), (metrics, wall), &channels);
    tokio::select! {
        biased;
        _ = stop.wait_for(|stop| *stop) => {}
        never = responder.run(tuning).instrument(span.clone()) => match never {},
        never = sender.run().instrument(span) => match never {},
    }
}
