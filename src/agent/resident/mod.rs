//! Stands in for the coordinator beside a worker in its member.
//!
//! The [`intake`] gives the worker its orders, and the [`reporter`] takes its answers to the host. They share the [`desk`].

mod desk;
mod intake;
pub(super) mod reader;
mod reporter;
mod worker_slot;

use std::{convert::Infallible, sync::Arc};

use futures::future::OptionFuture;
use tokio::sync::watch;

use self::{desk::Shared, intake::Intake, reporter::Reporter};
use super::locker::Locker;
use crate::{
    member::{self, Member, Renders},
    model::Failure,
    runtime::{Client, clock::WallClock},
    telemetry::Metrics,
};

pub struct Resident {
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
    pub deposed: watch::Receiver<Option<Failure>>,
}

/// Works until `stop`. Nothing is spawned, so dropping the future ends all its requests.
pub async fn run(resident: Resident) {
    let Resident { name, host, member, namespace, metrics, renders, wall, .. } = &resident;
    let (shared, kept) = (Shared::new(member.apart()), Locker::in_member(member.clone(), namespace, name));
    let intake = Intake::new(name, host.clone(), kept, (renders.offload().clone(), metrics.clone()), &shared);
    let reporter = Reporter::new(name, host.clone(), *wall, &shared);
    let mut deposed = resident.deposed.clone();
    let intake = async {
        tokio::select! {
            biased;
            Some(failure) = async { deposed.wait_for(Option::is_some).await.ok()?.clone() } => shared.desk().worker.take_offline(failure),
            never = intake.run() => match never {},
        }
        std::future::pending().await
    };
    // The worker comes first, so that one which is let go has stopped before a heartbeat says so.
    let never: Infallible = tokio::select! {
        biased;
        () = run_workers(&resident, &shared) => return,
        never = intake => never,
        never = reporter.run(member) => never,
    };
    match never {}
}

/// Runs a worker for each set of channels, until `stop`.
async fn run_workers(resident: &Resident, shared: &Shared) {
    let (mut replacements, mut stop) = (shared.desk().worker.subscribe(), resident.stop.clone());
    loop {
        let channels = replacements.borrow_and_update().clone();
        let is_idle = channels.is_none();
        let worker = channels.map(|channels| {
            member::run(Member {
                name: resident.name.clone(),
                federation: channels.federation,
                seed: resident.seed ^ channels.link.id.0,
                link: channels.link,
                access: channels.access.subscribe(),
                reload: Arc::default(),
                metrics: resident.metrics.member(&resident.name),
                renders: resident.renders.clone(),
                wall: resident.wall,
                stop: resident.stop.clone(),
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
