//! Everything that happens in the host: following sources, directing workers, writing status.
//!
//! ```text
//! watches, replies, reports ─ handle_* ─▶ Coordinator ─ advance ─▶ assignments, Actions
//! ```
//!
//! The coordinator is synchronous and is told the time. The driver makes its requests.

mod agenda;
mod calls;
mod catalog;
mod census;
mod coordinator;
mod crd;
mod definitions;
mod driver;
mod events;
mod kinds;
pub mod lease;
mod members;
mod planning;
mod publishing;
mod remote;
mod sources;
mod templates;
#[cfg(test)]
mod tests;
mod writer;

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;

pub use driver::run;

use crate::{
    config::Config,
    runtime::{Client, Inbox, Link, clock::WallClock},
    telemetry::Metrics,
};

/// The config file, and the link to the worker of each cluster in it.
#[derive(Clone)]
pub struct Registration {
    pub config: Arc<Config>,
    pub links: BTreeMap<String, Link>,
}

/// What [`run`] needs.
pub struct Host {
    pub client: Client,
    pub registration: watch::Receiver<Registration>,
    pub inbox: Inbox,
    pub metrics: Metrics,
    pub wall: WallClock,
    /// Set once the host's lists are complete.
    pub synced: watch::Sender<bool>,
    pub stop: watch::Receiver<bool>,
}
