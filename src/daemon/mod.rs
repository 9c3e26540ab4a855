//! The process: start, leadership, reload and shutdown.
//!
//! ```text
//! config file ─▶ inventories ── Membership ─▶ Fleet ─┬─ Registration ─▶ coordinator
//!                                                    └─ for each member: credentials task ── Access ─▶ worker
//! ```

pub mod agent;
pub mod credentials;
mod files;
mod fleet;
pub mod in_use;
pub mod inventory;
pub mod memory;
mod process;
mod reload;
mod signals;
mod turns;

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, anyhow};
use tokio::sync::watch;

use self::{
    credentials::{HostAccess, Terminal},
    fleet::{Fleet, Runtimes},
    reload::ConfigFile,
    signals::ProcessSignals,
};
use crate::{
    content::Helm,
    host::lease::Lease,
    runtime::Budget,
    telemetry::{self, Load, Metrics},
};

pub struct Options {
    pub config: PathBuf,
    pub kubeconfig: Option<PathBuf>,
    pub listen: SocketAddr,
    pub leader_elect: bool,
    pub helm: Helm,
}

/// Runs until SIGTERM or SIGINT. It fails if it cannot start, loses the lease, or a task panics.
pub fn run(options: Options) -> anyhow::Result<()> {
    // The work is mostly waiting, and each thread costs memory.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    process::run([("workers", threads), ("coordinator", 1)], async |[workers, coordinator]| {
        start(options, Runtimes { workers, coordinator }).await
    })
}

async fn start(options: Options, runtimes: Runtimes) -> anyhow::Result<()> {
    let limit = memory::limit()?;
    let budget = Budget::new(limit);
    let signals = ProcessSignals::listen().context("cannot listen for signals")?;
    let metrics = Metrics::new();
    let file = ConfigFile::open(options.config)?;
    let host = tokio::select! {
        host = HostAccess::connect(options.kubeconfig.as_deref(), None, Terminal::NONE) => host,
        () = signals.stop() => return Ok(()),
    };
    let host = host.map_err(|error| anyhow!("cannot load the host's credentials: {error}"))?;
    let listener = process::listen(options.listen).await?;

    let federation = file.subscribe().borrow().config.federation.clone();
    budget.configure(file.subscribe().borrow().config.memory_budget);
    let (version, memory_budget) = (env!("CARGO_PKG_VERSION"), format!("{}Mi", budget.total() >> 20));
    let (listen, memory_limit) = (listener.local_addr()?, limit.map(|limit| format!("{}Mi", limit >> 20)));
    tracing::info!(version, federation, namespace = host.namespace, %listen, memory_budget, memory_limit, "started");

    if let (Some(_), Err(failure)) = (&options.helm.program, options.helm.find()) {
        tracing::warn!(error = &*failure.message, "all but charts will be served");
    }

    let ready = watch::Sender::new(false);
    let lease = options.leader_elect.then(|| Lease::new(host.client.apart(), &host.namespace, &federation));
    let load = Load { runtimes: vec![runtimes.workers.clone(), runtimes.coordinator.clone()], budget: budget.clone() };
    let fleet =
        Fleet::new(host, file.subscribe(), metrics.clone(), signals.hangups(), runtimes, (budget, options.helm));
    tokio::select! {
        outcome = lead(fleet, lease, &ready, &metrics, &signals) => outcome?,
        never = file.follow(signals.hangups(), &metrics) => match never {},
        outcome = telemetry::serve(listener, metrics.clone(), load, ready.subscribe()) => {
            outcome.context("the HTTP server failed")?;
        }
    }
    tracing::info!("stopped");
    Ok(())
}

/// Runs the fleet while this process may write.
async fn lead(
    mut fleet: Fleet,
    lease: Option<Lease>,
    ready: &watch::Sender<bool>,
    metrics: &Metrics,
    signals: &ProcessSignals,
) -> anyhow::Result<()> {
    let Some(mut lease) = lease else {
        metrics.set_leader(true);
        return fleet.run(ready.clone(), signals.stop()).await;
    };
    let elected = tokio::select! {
        // A rolling update waits for the new pod to be ready before it stops the leader.
        () = lease.acquire(|seen| {
            metrics.set_host_ready(seen);
            ready.send_if_modified(|ready| seen && !std::mem::replace(ready, true));
        }) => true,
        () = signals.stop() => false,
    };
    let mut outcome = Ok(());
    if elected {
        metrics.set_leader(true);
        outcome = tokio::select! {
            biased;
            lost = lease.hold() => {
                fleet.abort().await;
                return Err(lost.into());
            }
            outcome = fleet.run(ready.clone(), signals.stop()) => outcome,
        };
        metrics.set_leader(false);
    }
    lease.release().await;
    outcome
}
