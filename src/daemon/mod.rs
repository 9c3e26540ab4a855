//! The process: start, leadership, reload and shutdown.
//!
//! ```text
//! config file ─▶ Fleet ─┬─ Registration ─▶ coordinator
//!                       └─ for each member: credentials task ── Access ─▶ worker
//! ```

pub mod credentials;
mod files;
mod fleet;
mod reload;
mod signals;
mod turns;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{net::TcpListener, sync::watch};

use self::{
    credentials::{HostAccess, Terminal},
    fleet::Fleet,
    reload::ConfigFile,
    signals::ProcessSignals,
};
use crate::{
    host::lease::Lease,
    telemetry::{self, Metrics},
};

pub struct Options {
    pub config: PathBuf,
    pub kubeconfig: Option<PathBuf>,
    pub listen: SocketAddr,
    pub leader_elect: bool,
}

/// Runs until SIGTERM or SIGINT. It fails if it cannot start, loses the lease, or a task panics.
pub fn run(options: Options) -> anyhow::Result<()> {
    allow_more_sockets();
    // The work is mostly waiting, and each thread costs memory.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(8 << 20)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(start(options));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_millis(200));
    outcome
}

async fn start(options: Options) -> anyhow::Result<()> {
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

    let federation = file.subscribe().borrow().federation.clone();
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(version, federation, namespace = host.namespace, listen = %listener.local_addr()?, "started");

    let ready = watch::Sender::new(false);
    let lease = options.leader_elect.then(|| Lease::new(host.client.clone(), &host.namespace, &federation));
    let fleet = Fleet::new(host, file.subscribe(), metrics.clone(), signals.hangups());
    tokio::select! {
        outcome = lead(fleet, lease, &ready, &metrics, &signals) => outcome?,
        never = file.follow(signals.hangups(), &metrics) => match never {},
        outcome = telemetry::serve(listener, metrics.clone(), ready.subscribe()) => {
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

/// Each watch and each request in flight takes a socket, and the usual soft limit is only 1,024.
fn allow_more_sockets() {
    const ENOUGH: u64 = 1 << 16;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < ENOUGH) {
        let current = Some(maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH)));
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
    }
}
