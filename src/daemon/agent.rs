//! The process of an agent: start, leadership and shutdown.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail};
use tokio::{runtime::Handle, sync::watch, task::JoinSet};

use super::{
    credentials::{AgentToken, HostAccess, Terminal},
    memory, process,
    signals::ProcessSignals,
};
use crate::{
    agent::supervisor::{self, Supervisor},
    api::Reason,
    host::lease::{Lease, Lost},
    member::Renders,
    model::{Failure, Hint, Scope},
    runtime::{Budget, Client, Offload, clock::WallClock},
    telemetry::{self, Load, Metrics},
};

/// How long requests in flight may take to end after a stop.
const DRAIN: Duration = Duration::from_millis(2200);
/// How long one that has lost the member goes on telling the host so. No standby takes over that soon.
const LAST_WORD: Duration = Duration::from_secs(2);

pub struct Options {
    pub name: String,
    pub host_kubeconfig: PathBuf,
    pub kubeconfig: Option<PathBuf>,
    pub namespace: String,
    pub listen: SocketAddr,
}

struct Agent {
    options: Options,
    host: Client,
    member: Client,
    metrics: Metrics,
    renders: Renders,
    runtime: Handle,
    signals: ProcessSignals,
}

/// Runs until SIGTERM or SIGINT. It fails if it cannot start, or a task panics.
pub fn run(options: Options) -> anyhow::Result<()> {
    process::run([("worker", 1)], async |[runtime]| start(options, runtime).await)
}

async fn start(options: Options, runtime: Handle) -> anyhow::Result<()> {
    let (budget, metrics) = (Budget::new(memory::limit()?), Metrics::new());
    let signals = ProcessSignals::listen().context("cannot listen for signals")?;
    let connect = async |whose: &str, path: Option<&PathBuf>| {
        let access = HostAccess::connect(path.map(PathBuf::as_path), None, Terminal::NONE).await;
        access.map(|access| access.client).map_err(|error| anyhow!("cannot load the {whose}'s credentials: {error}"))
    };
    let clients = async {
        anyhow::Ok((
            connect("host", Some(&options.host_kubeconfig)).await?,
            connect("member", options.kubeconfig.as_ref()).await?,
        ))
    };
    let (host, member) = tokio::select! {
        clients = clients => clients?,
        () = signals.stop() => return Ok(()),
    };
    let listener = process::listen(options.listen).await?;
    let (version, listen) = (env!("CARGO_PKG_VERSION"), listener.local_addr()?);
    tracing::info!(version, member = options.name, namespace = options.namespace, %listen, "started");

    let (ready, load) = (watch::Sender::new(false), Load { runtimes: vec![runtime.clone()], budget: budget.clone() });
    let renders = Renders::new(Offload::new(budget));
    let agent = Agent { options, host, member, metrics: metrics.clone(), renders, runtime, signals };
    tokio::select! {
        outcome = agent.contend(&ready) => outcome?,
        outcome = telemetry::serve(listener, metrics, load, ready.subscribe()) => outcome.context("the HTTP server failed")?,
    }
    tracing::info!("stopped");
    Ok(())
}

impl Agent {
    /// The Lease is in the member, so that one replica works whether or not the host can be reached. One that loses it,
    /// as in an outage of the member, stands by. It is ready once it has seen that Lease.
    async fn contend(&self, ready: &watch::Sender<bool>) -> anyhow::Result<()> {
        let mut lease = Lease::of_agent(self.member.apart(), &self.options.namespace, &self.options.name);
        let outcome = loop {
            tokio::select! {
                () = lease.acquire(|seen| ready.send_modify(|ready| *ready |= seen)) => {}
                () = self.signals.stop() => break Ok(()),
            }
            ready.send_replace(true);
            self.metrics.set_leader(true);
            let (mut task, stop, lease_lost) = (JoinSet::new(), watch::Sender::new(false), watch::Sender::new(None));
            let outcome = tokio::select! {
                biased;
                lost = lease.hold() => Err(lost),
                outcome = self.lead(&mut task, &stop, lease_lost.subscribe()) => Ok(outcome),
            };
            if let Err(lost @ Lost::Expired { code, .. }) = &outcome {
                let reason = if *code == Some(403) { Reason::CredentialsUnavailable } else { Reason::Unreachable };
                let failure = Failure::scoped(reason, Scope::Cluster, format!("its agent has {lost}"));
                lease_lost.send_replace(Some(Failure { hint: Hint::Late, ..failure }));
                tokio::time::sleep(LAST_WORD).await;
            }
            task.shutdown().await;
            self.metrics.set_leader(false);
            self.metrics.set_host_ready(false);
            match outcome {
                Ok(outcome) => break outcome,
                Err(lost) => tracing::warn!("{lost}; standing by"),
            }
        };
        lease.release().await;
        outcome
    }

    async fn lead(
        &self,
        task: &mut JoinSet<()>,
        stop: &watch::Sender<bool>,
        lease_lost: watch::Receiver<Option<Failure>>,
    ) -> anyhow::Result<()> {
        let Options { name, host_kubeconfig, namespace, .. } = &self.options;
        let (on_host, in_member) = ((host_kubeconfig.clone(), self.host.clone()), (self.member.apart(), &**namespace));
        let mut token = AgentToken::new(name, on_host, in_member, self.metrics.clone());
        let work = async {
            // The file's token may have expired long ago. A failure is told when it comes again.
            token.follow_file().await.ok();
            let supervisor = supervisor::run(Supervisor {
                name: name.clone(),
                // Their connections must be served by the worker's thread.
                host: self.host.apart(),
                member: self.member.apart(),
                namespace: namespace.clone(),
                metrics: self.metrics.clone(),
                renders: self.renders.clone(),
                wall: WallClock::System,
                seed: rand::random(),
                stop: stop.subscribe(),
                lease_lost,
            });
            task.spawn_on(supervisor, &self.runtime);
            tokio::select! {
                never = token.run() => match never {},
                _ = task.join_next() => {}
            }
        };
        tokio::select! {
            () = work => bail!("the worker ended unexpectedly"),
            () = self.signals.stop() => {}
        }
        tracing::info!("stopping");
        stop.send_replace(true);
        tokio::time::timeout(DRAIN, task.join_next()).await.ok();
        Ok(())
    }
}
