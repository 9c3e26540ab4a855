//! Owns the tasks: the inventories, the coordinator, and for each registered member a worker and its
//! credentials, or the relay to its agent.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::bail;
use tokio::{
    runtime::Handle,
    sync::watch,
    task::{AbortHandle, Id, JoinError, JoinSet},
};

use super::{
    credentials::{HostAccess, Supply},
    in_use::InUse,
    inventory::{self, Inventories, Membership},
    signals::Hangups,
};
use crate::{
    agent::relay::{self, Relay},
    config::ClusterConfig,
    content::Helm,
    host::{self, Host, Registration},
    member::{self, Member, Renders},
    model::Tuning,
    runtime::{Budget, Client, Inbox, Link, Offload, WorkerId, clock::WallClock},
    telemetry::Metrics,
};

/// How long tasks may take to finish what is in flight, before they are aborted.
const DRAIN: Duration = Duration::from_millis(2200);

pub struct Fleet {
    host: HostAccess,
    /// The connection to the host that all relays share.
    relays: Client,
    config: watch::Receiver<InUse>,
    membership: watch::Sender<Option<Membership>>,
    metrics: Metrics,
    hangups: Hangups,
    runtimes: Runtimes,
    renders: Renders,
    helm: Helm,
    inbox: Inbox,
    stop: watch::Sender<bool>,
    tasks: JoinSet<()>,
    /// What each task that should be running is called.
    names: HashMap<Id, String>,
    members: BTreeMap<String, Joined>,
    joins: u64,
}

/// Where tasks run. Among a thousand workers, the coordinator would get one turn in a thousand.
pub struct Runtimes {
    pub workers: Handle,
    pub coordinator: Handle,
}

struct Joined {
    link: Link,
    /// Its worker, or the relay that stands in for one.
    worker: AbortHandle,
    delivery: Delivery,
}

/// How a member gets its copies.
enum Delivery {
    Push { supply: Supply, credentials: AbortHandle },
    Agent { tuning: watch::Sender<Tuning> },
}

impl Joined {
    fn credentials(&self) -> Option<&AbortHandle> {
        if let Delivery::Push { credentials, .. } = &self.delivery { Some(credentials) } else { None }
    }

    fn configure(&self, entry: &ClusterConfig) {
        match &self.delivery {
            Delivery::Push { supply, .. } => supply.configure(entry),
            Delivery::Agent { tuning } => {
                tuning.send_if_modified(|old| std::mem::replace(old, entry.tuning.clone()) != entry.tuning);
            }
        }
    }
}

impl Fleet {
    /// Starts nothing yet.
    pub fn new(
        host: HostAccess,
        config: watch::Receiver<InUse>,
        metrics: Metrics,
        hangups: Hangups,
        runtimes: Runtimes,
        (budget, helm): (Budget, Helm),
    ) -> Self {
        Self {
            relays: host.client.apart(),
            host,
            config,
            membership: watch::Sender::new(None),
            metrics,
            hangups,
            runtimes,
            renders: Renders::new(Offload::new(budget)),
            helm,
            inbox: Inbox::default(),
            stop: watch::Sender::new(false),
            tasks: JoinSet::new(),
            names: HashMap::new(),
            members: BTreeMap::new(),
            joins: 0,
        }
    }

    /// Runs until `stop` or until a task fails. When it returns, nothing writes any more.
    pub async fn run(&mut self, synced: watch::Sender<bool>, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let inventories = inventory::run(Inventories {
            client: self.host.client.apart(),
            namespace: self.host.namespace.clone(),
            config: self.config.clone(),
            membership: self.membership.clone(),
            metrics: self.metrics.clone(),
            wall: WallClock::System,
            stop: self.stop.subscribe(),
        });
        let inventories = self.tasks.spawn_on(inventories, &self.runtimes.coordinator);
        self.names.insert(inventories.id(), "the task of the inventories".into());
        let outcome = tokio::select! {
            failed = self.supervise(synced) => failed,
            () = stop => self.drain().await,
        };
        self.abort().await;
        outcome
    }

    /// Stops every task at once.
    pub async fn abort(&mut self) {
        // An aborted task starts no request. One that is busy computing is not waited for long.
        tokio::time::timeout(Duration::from_secs(1), self.tasks.shutdown()).await.ok();
    }

    async fn supervise(&mut self, synced: watch::Sender<bool>) -> anyhow::Result<()> {
        let (mut membership, mut registration) = (self.membership.subscribe(), None);
        membership.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = membership.changed() => {
                    let Some(latest) = membership.borrow_and_update().clone() else { continue };
                    let next = self.follow(&latest);
                    match &registration {
                        None => registration = Some(self.start_coordinator(next, synced.clone())),
                        Some(registration) => drop(registration.send_replace(next)),
                    }
                }
                Some(ended) = self.tasks.join_next_with_id() => {
                    if let Some(name) = self.reap(ended)? {
                        bail!("{name} ended unexpectedly");
                    }
                }
                else => bail!("no task is left"),
            }
        }
    }

    /// It starts only once the members are known, since it reads the sources' records and statuses by them.
    fn start_coordinator(&mut self, first: Registration, synced: watch::Sender<bool>) -> watch::Sender<Registration> {
        let registration = watch::Sender::new(first);
        let coordinator = host::run(Host {
            // Its connection must be served by its own thread.
            client: self.host.client.apart(),
            namespace: self.host.namespace.clone(),
            registration: registration.subscribe(),
            inbox: self.inbox.clone(),
            metrics: self.metrics.clone(),
            offload: self.renders.offload().clone(),
            helm: self.helm.clone(),
            wall: WallClock::System,
            synced,
            stop: self.stop.subscribe(),
        });
        let coordinator = self.tasks.spawn_on(coordinator, &self.runtimes.coordinator);
        self.names.insert(coordinator.id(), "the coordinator".into());
        registration
    }

    async fn drain(&mut self) -> anyhow::Result<()> {
        tracing::info!("stopping");
        self.stop.send_replace(true);
        self.members.values().filter_map(Joined::credentials).for_each(AbortHandle::abort);
        let all = async {
            while let Some(ended) = self.tasks.join_next_with_id().await {
                self.reap(ended)?;
            }
            Ok(())
        };
        tokio::time::timeout(DRAIN, all).await.unwrap_or(Ok(()))
    }

    /// The name of a task that ended, unless its member has left. A panic is an error either way.
    fn reap(&mut self, ended: Result<(Id, ()), JoinError>) -> anyhow::Result<Option<String>> {
        let name = self.names.remove(&ended.as_ref().map_or_else(JoinError::id, |(id, ())| *id));
        if ended.is_err_and(|error| error.is_panic()) {
            bail!("{} panicked", name.as_deref().unwrap_or("a task"));
        }
        Ok(name)
    }

    /// Makes the running members those of `membership`.
    fn follow(&mut self, membership: &Membership) -> Registration {
        let config = &membership.in_use.config;
        self.renders.offload().budget().configure(config.memory_budget);
        self.metrics.set_detail(config.metrics_detail);
        let mut before = std::mem::take(&mut self.members);
        for entry in membership.clusters() {
            let joined = match before.remove(&entry.cluster.name) {
                Some(joined) if matches!(joined.delivery, Delivery::Agent { .. }) == entry.has_agent() => joined,
                moved => {
                    moved.inspect(|joined| self.end(joined));
                    self.join(entry, &config.federation)
                }
            };
            joined.configure(entry);
            self.members.insert(entry.cluster.name.clone(), joined);
        }
        for (name, left) in before {
            tracing::info!(member = name, "member left; its copies stay");
            self.end(&left);
        }
        let links = self.members.iter().map(|(name, joined)| (name.clone(), joined.link.clone())).collect();
        membership.registration(links)
    }

    fn end(&mut self, member: &Joined) {
        for task in member.credentials().into_iter().chain([&member.worker]) {
            task.abort();
            self.names.remove(&task.id());
        }
    }

    fn join(&mut self, entry: &ClusterConfig, federation: &str) -> Joined {
        let name = &entry.cluster.name;
        let inventory = entry.origin.as_ref().map(|origin| &origin.inventory);
        tracing::info!(member = name, inventory, agent = entry.has_agent().then_some(true), "member joined");
        self.joins += 1;
        let link = Link::new(WorkerId(self.joins), self.inbox.clone());
        if entry.has_agent() {
            let tuning = watch::Sender::new(entry.tuning.clone());
            let relay = relay::run(Relay {
                name: name.clone(),
                federation: federation.into(),
                link: link.clone(),
                host: self.relays.clone(),
                tuning: tuning.subscribe(),
                metrics: self.metrics.member(name),
                offload: self.renders.offload().clone(),
                wall: WallClock::System,
                stop: self.stop.subscribe(),
            });
            return Joined {
                link,
                worker: self.spawn(format!("the relay of {name}"), relay),
                delivery: Delivery::Agent { tuning },
            };
        }
        let supply = Supply::new(entry);
        let worker = member::run(Member {
            name: name.clone(),
            federation: federation.into(),
            link: link.clone(),
            access: supply.access(),
            reload: supply.reload(),
            metrics: self.metrics.member(name),
            renders: self.renders.clone(),
            wall: WallClock::System,
            seed: rand::random(),
            stop: self.stop.subscribe(),
        });
        let credentials = supply.clone().run(self.host.clone(), self.hangups.subscribe(), self.metrics.clone());
        let worker = self.spawn(format!("the worker of {name}"), worker);
        let credentials = self.spawn(format!("the credentials task of {name}"), credentials);
        Joined { link, worker, delivery: Delivery::Push { supply, credentials } }
    }

    fn spawn(&mut self, name: String, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let handle = self.tasks.spawn_on(task, &self.runtimes.workers);
        self.names.insert(handle.id(), name);
        handle
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::daemon::signals::ProcessSignals;

    /// Makes no request, since it has neither a coordinator nor a member.
    async fn failure_after(task: impl Future<Output = ()> + Send + 'static) -> String {
        let config = InUse::read(crate::config::parse(b"clusters: []", Path::new("")).unwrap().into());
        let mut unused = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        unused.root_cert = Some(Vec::new());
        let host = HostAccess { client: Client::new(unused).unwrap(), namespace: String::new() };
        let (config, hangups) = (watch::channel(config).1, ProcessSignals::listen().unwrap().hangups());
        let runtimes = Runtimes { workers: Handle::current(), coordinator: Handle::current() };
        let mut fleet = Fleet::new(host, config, Metrics::new(), hangups, runtimes, Default::default());
        fleet.spawn("the worker of a".into(), task);
        fleet.supervise(watch::Sender::new(false)).await.unwrap_err().to_string()
    }

    #[tokio::test]
    async fn a_task_that_panics_or_ends_is_a_failure() {
        assert_eq!(failure_after(async { panic!("on purpose") }).await, "the worker of a panicked");
        assert_eq!(failure_after(async {}).await, "the worker of a ended unexpectedly");
    }
}
