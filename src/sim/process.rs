//! One run of fedsync: the real coordinator and workers, wired as the daemon wires them. Dropping it is `kill -9`.

use std::{path::Path, pin::pin, sync::Arc};

use rand::Rng;
use tokio::{sync::watch, task::JoinHandle};

use super::{
    network,
    oracle::{Broken, Check},
    server::OWN_NAMESPACE,
    shipping::App,
    specs::{Config, HOST, MEMBERS},
    timeline::Time,
    world::{Caller, Shared},
};
use crate::{
    host::{self, Host, Registration},
    member::{self, Access, Member, Renders},
    runtime::{
        Inbox, Link, Offload, WorkerId,
        clock::{self, WallClock},
    },
    telemetry::Metrics,
};

/// A task that is polled this often at one instant would keep virtual time from ever passing.
const SPINS: u32 = 20_000;

pub struct Process {
    wiring: Wiring,
    registration: watch::Sender<Registration>,
    coordinator: Task,
    workers: Vec<Worker>,
}

struct Wiring {
    world: Shared,
    wall: WallClock,
    started: Time,
    inbox: Inbox,
    metrics: Metrics,
    renders: Renders,
}

struct Worker {
    name: String,
    link: Link,
    task: Task,
    /// The worker would take a closed channel for the end of the process.
    _access: watch::Sender<Option<Access>>,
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
        let (inbox, metrics) = (Inbox::default(), Metrics::new());
        let wiring = Wiring { world: world.clone(), wall, started, inbox, metrics, renders };
        let config = parse(config);
        let workers: Vec<_> = (0..MEMBERS).map(|member| wiring.worker(&config, member)).collect();
        let registration = watch::Sender::new(registration(config, &workers));
        let coordinator = Task::spawn(|stop| {
            host::run(Host {
                helm: Default::default(),
                namespace: OWN_NAMESPACE.into(),
                client: network::client(world, wiring.caller(HOST)),
                registration: registration.subscribe(),
                inbox: wiring.inbox.clone(),
                metrics: wiring.metrics.clone(),
                offload: wiring.renders.offload().clone(),
                wall,
                synced: watch::Sender::new(false),
                stop,
            })
        });
        Self { wiring, registration, coordinator, workers }
    }

    pub fn reload(&mut self, config: &Config) {
        let config = parse(config);
        for (member, worker) in self.workers.iter_mut().enumerate() {
            if worker.name != config.clusters[member].cluster.name {
                *worker = self.wiring.worker(&config, member);
            }
        }
        self.registration.send_replace(registration(config, &self.workers));
    }

    pub fn check_alive(&self) -> Check {
        let mut tasks = self.workers.iter().map(|worker| &worker.task).chain([&self.coordinator]);
        if tasks.any(|task| task.handle.is_finished()) { Broken::Crash.because("a task has ended") } else { Ok(()) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.wiring.world.lock().callers = Default::default();
    }
}

impl Wiring {
    fn caller(&self, server: usize) -> Caller {
        let mut world = self.world.lock();
        let number = world.rng.random();
        world.callers[server] = Some(number);
        Caller { number, server, started: world.now(), process_started: self.started }
    }

    fn worker(&self, config: &crate::config::Config, member: usize) -> Worker {
        let (entry, caller) = (&config.clusters[member], self.caller(member));
        let (name, link) = (entry.cluster.name.clone(), Link::new(WorkerId(caller.number), self.inbox.clone()));
        let client = Ok(network::client(&self.world, caller));
        let access =
            watch::Sender::new(Some(Access { client, epoch: 0, is_shared: false, tuning: entry.tuning.clone() }));
        let task = Task::spawn(|stop| {
            member::run(Member {
                name: name.clone(),
                federation: config.federation.as_str().into(),
                link: link.clone(),
                access: access.subscribe(),
                reload: Arc::default(),
                metrics: self.metrics.member(&name),
                renders: self.renders.clone(),
                wall: self.wall,
                seed: caller.number,
                stop,
            })
        });
        Worker { name, link, task, _access: access }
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

fn parse(config: &Config) -> Arc<crate::config::Config> {
    let mut file = config.json();
    file["freezes"] = Vec::from_iter(config.has_freeze.then(App::freeze)).into();
    Arc::new(crate::config::parse(file.to_string().as_bytes(), Path::new("")).unwrap())
}

fn registration(config: Arc<crate::config::Config>, workers: &[Worker]) -> Registration {
    Registration {
        config,
        links: workers.iter().map(|worker| (worker.name.clone(), worker.link.clone())).collect(),
        refusal: None,
    }
}
