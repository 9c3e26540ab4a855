//! The process: start, leadership, reload and shutdown.
//!
//! ```text
//! config file ─▶ inventories ── Membership ─▶ Fleet ─┬─ Registration ─▶ coordinator
//!                                                    └─ for each member: credentials task ── Access ─▶ worker
//! ```

pub mod credentials;
mod files;
mod fleet;
pub mod in_use;
pub mod inventory;
pub mod memory;
mod reload;
mod signals;
mod turns;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{net::TcpListener, runtime::Builder, sync::watch};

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
    allow_more_sockets();
    // The work is mostly waiting, and each thread costs memory.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let runtime = |name: &str, threads: usize| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).thread_name(name).thread_stack_size(8 << 20).enable_all().build()
    };
    let (workers, coordinator) = (runtime("workers", threads)?, runtime("coordinator", 1)?);
    // The lease, HTTP and signals have this thread to themselves, so that no load on the others delays them.
    let own = Builder::new_current_thread().enable_all().build()?;
    let runtimes = Runtimes { workers: workers.handle().clone(), coordinator: coordinator.handle().clone() };
    let outcome = own.block_on(start(options, runtimes));
    // A name lookup that hangs must not hold up the exit.
    [workers, coordinator, own].into_iter().for_each(|runtime| runtime.shutdown_timeout(Duration::from_millis(100)));
    outcome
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
    let listener = TcpListener::bind(options.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;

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

/// Without HTTP/2, each watch and each request in flight takes a socket, and the usual soft limit is only 1,024.
fn allow_more_sockets() {
    const ENOUGH: u64 = 1 << 16;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < ENOUGH) {
        let current = Some(maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH)));
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
    }
}
