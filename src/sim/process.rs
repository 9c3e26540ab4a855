//! One run of fedsync: the real inventories, coordinator and workers, wired as the daemon wires them. Dropping it is `kill -9`.

use std::{
    collections::BTreeMap,
    path::Path,
    pin::pin,
    sync::{Arc, Mutex, Weak},
};

use rand::Rng;
use tokio::{sync::watch, task::JoinHandle};

use super::{
    agents::HOME,
    network,
    oracle::{Broken, Check},
    server::OWN_NAMESPACE,
    shipping::App,
    specs::{Config, HOST, MEMBER_NAMES},
    timeline::Time,
    world::{Caller, Shared},
};
use crate::{
    agent::{
        relay::{self, Relay},
        supervisor::{self, Supervisor},
    },
    config::{ClusterConfig, Credentials},
    daemon::{
        in_use::InUse,
        inventory::{self, Inventories, Membership},
    },
    host::{self, Host, Registration},
    member::{self, Member, MemberAccess, Renders},
    model::{Failure, Tuning, lock},
    runtime::{
        Client, Inbox, Link, Offload, WorkerId,
        clock::{self, WallClock},
    },
    telemetry::Metrics,
};

/// A task that is polled this often at one instant would keep virtual time from ever passing.
const SPINS: u32 = 20_000;

pub struct Process {
    config: watch::Sender<InUse>,
    fleet: Arc<Mutex<Fleet>>,
    /// The inventories, and what makes the fleet follow them.
    tasks: [Task; 2],
}

struct Fleet {
    world: Shared,
    wall: WallClock,
    started: Time,
    inbox: Inbox,
    metrics: Metrics,
    renders: Renders,
    coordinator: Option<(watch::Sender<Registration>, Task)>,
    workers: BTreeMap<String, Worker>,
}

struct Worker {
    link: Link,
    task: Task,
    caller: Caller,
    credentials: Credentials,
    access: watch::Sender<Option<MemberAccess>>,
    /// Set if it is the relay to an agent.
    tuning: Option<watch::Sender<Tuning>>,
}

/// One run of a member's agent, without its election. Dropping it is `kill -9`.
pub struct Agent(Task);

impl Agent {
    pub fn start(world: &Shared, wall: WallClock, member: usize) -> Self {
        let (name, caller, is_eager) = {
            let mut world = world.lock();
            let (number, now) = (world.rng.random(), world.now());
            world.agents[member] = Some(number);
            let caller = Caller { number, server: member, started: now, process_started: now, agent_of: Some(member) };
            (world.facts().name(member), caller, world.rng.random_ratio(1, 3))
        };
        Self(Task::spawn(|stop| {
            supervisor::run(Supervisor {
                name: name.into(),
                host: network::client(world, Caller { server: HOST, ..caller }),
                member: network::client(world, caller),
                namespace: HOME.into(),
                metrics: Metrics::new(),
                renders: Renders::new(Offload::without_threads(is_eager)),
                wall,
                seed: caller.number,
                stop,
                lease_lost: watch::channel(None).1,
            })
        }))
    }

    pub fn check_alive(&self) -> Check {
        if self.0.handle.is_finished() { Broken::Crash.because("an agent has ended") } else { Ok(()) }
    }
}

struct Task {
    handle: JoinHandle<()>,
    _stop: watch::Sender<bool>,
}

impl Process {
    pub fn start(world: &Shared, wall: WallClock, config: &Config) -> Self {
        let started = world.lock().now();
        // One process in three takes every source for a costly one.
        let renders = Renders::new(Offload::without_threads(world.lock().rng.random_ratio(1, 3)));
        let (inbox, metrics, coordinator, workers) = Default::default();
        let fleet = Fleet { world: world.clone(), wall, started, inbox, metrics, renders, coordinator, workers };
        let (config, (membership, decided)) = (watch::Sender::new(parse(config)), watch::channel(None));
        let inventories = Task::spawn(|stop| {
            let (client, namespace, metrics) = (fleet.host_client(), OWN_NAMESPACE.into(), fleet.metrics.clone());
            inventory::run(Inventories {
                client,
                namespace,
                config: config.subscribe(),
                membership,
                metrics,
                wall,
                stop,
            })
        });
        let fleet = Arc::new(Mutex::new(fleet));
        let follower = Task::spawn(|_| follow(Arc::downgrade(&fleet), decided));
        Self { config, fleet, tasks: [inventories, follower] }
    }

    pub fn reload(&mut self, config: &Config) {
        let config = parse(config);
        if *self.config.borrow() != config {
            self.config.send_replace(config);
        }
    }

    pub fn check_alive(&self) -> Check {
        let fleet = lock(&self.fleet);
        let workers = fleet.workers.values().map(|worker| &worker.task);
        let mut tasks = workers.chain(fleet.coordinator.iter().map(|(_, task)| task)).chain(&self.tasks);
        if tasks.any(|task| task.handle.is_finished()) { Broken::Crash.because("a task has ended") } else { Ok(()) }
    }
}

async fn follow(fleet: Weak<Mutex<Fleet>>, mut membership: watch::Receiver<Option<Membership>>) {
    while membership.changed().await.is_ok() {
        if let Some((fleet, latest)) = fleet.upgrade().zip(membership.borrow_and_update().clone()) {
            lock(&fleet).follow(&latest);
        }
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.world.lock().callers = Default::default();
    }
}

impl Fleet {
    fn follow(&mut self, membership: &Membership) {
        let mut before = std::mem::take(&mut self.workers);
        for entry in membership.clusters() {
            let name = &entry.cluster.name;
            let same = before.remove(name).filter(|worker| worker.tuning.is_some() == entry.has_agent());
            let mut worker = same.unwrap_or_else(|| self.worker(entry, &membership.in_use.config.federation));
            worker.supply(entry, &self.world);
            self.workers.insert(name.clone(), worker);
        }
        for left in before.into_values() {
            self.world.lock().callers[left.caller.server].take_if(|number| *number == left.caller.number);
        }
        let links = self.workers.iter().map(|(name, worker)| (name.clone(), worker.link.clone()));
        let registration = membership.registration(links.collect());
        match &self.coordinator {
            Some((sender, _)) => drop(sender.send_replace(registration)),
            None => self.coordinator = Some(self.coordinator(registration)),
        }
    }

    fn caller(&self, server: usize) -> Caller {
        let mut world = self.world.lock();
        let number = world.rng.random();
        world.callers[server] = Some(number);
        Caller { number, server, started: world.now(), process_started: self.started, agent_of: None }
    }

    fn host_client(&self) -> Client {
        network::client(&self.world, self.caller(HOST))
    }

    fn coordinator(&self, first: Registration) -> (watch::Sender<Registration>, Task) {
        let registration = watch::Sender::new(first);
        let task = Task::spawn(|stop| {
            host::run(Host {
                helm: Default::default(),
                namespace: OWN_NAMESPACE.into(),
                client: self.host_client(),
                registration: registration.subscribe(),
                inbox: self.inbox.clone(),
                metrics: self.metrics.clone(),
                offload: self.renders.offload().clone(),
                wall: self.wall,
                synced: watch::Sender::new(false),
                stop,
            })
        });
        (registration, task)
    }

    fn worker(&self, entry: &ClusterConfig, federation: &str) -> Worker {
        let name = entry.cluster.name.as_str();
        let caller = self.caller(MEMBER_NAMES.iter().position(|names| names.contains(&name)).unwrap());
        let (link, access) = (Link::new(WorkerId(caller.number), self.inbox.clone()), watch::Sender::new(None));
        if entry.has_agent() {
            let tuning = watch::Sender::new(entry.tuning.clone());
            let task = Task::spawn(|stop| {
                relay::run(Relay {
                    name: name.into(),
                    federation: federation.into(),
                    link: link.clone(),
                    host: network::client(&self.world, Caller { server: HOST, ..caller }),
                    tuning: tuning.subscribe(),
                    metrics: self.metrics.member(name),
                    offload: self.renders.offload().clone(),
                    wall: self.wall,
                    stop,
                })
            });
            return Worker { link, task, caller, credentials: Credentials::Agent, access, tuning: Some(tuning) };
        }
        let task = Task::spawn(|stop| {
            member::run(Member {
                name: name.into(),
                federation: federation.into(),
                link: link.clone(),
                access: access.subscribe(),
                reload: Arc::default(),
                metrics: self.metrics.member(name),
                renders: self.renders.clone(),
                wall: self.wall,
                seed: caller.number,
                stop,
            })
        });
        Worker { link, task, caller, credentials: Credentials::Awaited, access, tuning: None }
    }
}

impl Worker {
    /// Whatever credentials there are lead to its server.
    fn supply(&mut self, entry: &ClusterConfig, world: &Shared) {
        let client = match &entry.credentials {
            same if *same == self.credentials => return,
            Credentials::Awaited => return,
            Credentials::Missing(failure) => Err(Failure::clone(failure)),
            _ => Ok(network::client(world, self.caller)),
        };
        self.credentials = entry.credentials.clone();
        let epoch = self.access.borrow().as_ref().map_or(0, |access| access.epoch + 1);
        self.access.send_replace(Some(MemberAccess { client, epoch, is_shared: false, tuning: entry.tuning.clone() }));
    }
}

impl Task {
    /// Each task has a channel of its own, since tokio wakes the receivers of one in random order.
    fn spawn<F: Future<Output = ()> + Send + 'static>(run: impl FnOnce(watch::Receiver<bool>) -> F) -> Self {
        let stop = watch::Sender::new(false);
        let work = run(stop.subscribe());
        let handle = tokio::spawn(async move {
            let (mut work, mut instant, mut polls) = (pin!(work), clock::now(), 0);
            std::future::poll_fn(|context| {
                polls = if std::mem::replace(&mut instant, clock::now()) == instant { polls + 1 } else { 0 };
                assert!(polls < SPINS, "the task runs without ever waiting");
                work.as_mut().poll(context)
            })
            .await;
        });
        Self { handle, _stop: stop }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

fn parse(config: &Config) -> InUse {
    let mut file = config.json();
    file["freezes"] = Vec::from_iter(config.has_freeze.then(App::freeze)).into();
    InUse::read(crate::config::parse(file.to_string().as_bytes(), Path::new("")).unwrap().into())
}
