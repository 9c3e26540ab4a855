//! Stands in for the coordinator beside a worker in its member.
//!
//! The [`receiver`] gives the worker its orders, and the [`reporter`] takes its answers to the host. They share the [`state`].

pub(super) mod reader;
mod receiver;
mod reporter;
mod state;
mod worker_slot;

use std::{convert::Infallible, sync::Arc};

use futures::future::OptionFuture;
use tokio::sync::watch;

use self::{receiver::OrderReceiver, reporter::ReportSender, state::SharedState};
use super::order_store::OrderStore;
use crate::{
    member::{self, Member, Renders},
    model::Failure,
    runtime::{Client, clock::WallClock},
    telemetry::Metrics,
};

pub struct Supervisor {
    pub name: String,
    pub host: Client,
    pub member: Client,
    /// The agent's own, in the member.
    pub namespace: String,
    pub metrics: Metrics,
    pub renders: Renders,
    pub wall: WallClock,
    pub seed: u64,
    pub stop: watch::Receiver<bool>,
    /// Why it may no longer write to the member. It then only tells the host so.
    pub lease_lost: watch::Receiver<Option<Failure>>,
}

/// Works until `stop`. Nothing is spawned, so dropping the future ends all its requests.
pub async fn run(supervisor: Supervisor) {
    let Supervisor { name, host, member, namespace, metrics, renders, wall, .. } = &supervisor;
    let (shared, kept) = (SharedState::new(member.apart()), OrderStore::in_member(member.clone(), namespace, name));
    let receiver = OrderReceiver::new(name, host.clone(), kept, (renders.offload().clone(), metrics.clone()), &shared);
    let reporter = ReportSender::new(name, host.clone(), *wall, &shared);
    let mut lease_lost = supervisor.lease_lost.clone();
    let receiver = async {
        tokio::select! {
            biased;
            Some(failure) = async { lease_lost.wait_for(Option::is_some).await.ok()?.clone() } => shared.state().worker.take_offline(failure),
            never = receiver.run() => match never {},
        }
        std::future::pending().await
    };
    // The worker comes first, so that one which is let go has stopped before a heartbeat says so.
    let never: Infallible = tokio::select! {
        biased;
        () = run_workers(&supervisor, &shared) => return,
        never = receiver => never,
        never = reporter.run(member) => never,
    };
    match never {}
}

/// Runs a worker for each set of channels, until `stop`.
async fn run_workers(supervisor: &Supervisor, shared: &SharedState) {
    let (mut replacements, mut stop) = (shared.state().worker.subscribe(), supervisor.stop.clone());
    loop {
        let channels = replacements.borrow_and_update().clone();
        let is_idle = channels.is_none();
        let worker = channels.map(|channels| {
            member::run(Member {
                name: supervisor.name.clone(),
                federation: channels.federation,
                seed: supervisor.seed ^ channels.link.id.0,
                link: channels.link,
                access: channels.access.subscribe(),
                reload: Arc::default(),
                metrics: supervisor.metrics.member(&supervisor.name),
                renders: supervisor.renders.clone(),
                wall: supervisor.wall,
                stop: supervisor.stop.clone(),
            })
        });
        tokio::select! {
            biased;
            Ok(()) = replacements.changed() => {}
            Some(()) = OptionFuture::from(worker) => return,
            _ = stop.wait_for(|stop| *stop), if is_idle => return,
        }
    }
}
