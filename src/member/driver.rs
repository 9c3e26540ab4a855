//! Runs one member's worker: feeds it, makes its requests behind the rate limiter, and holds its watches.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{AbortHandle, BoxStream, FuturesUnordered, SelectAll, abortable},
};
use governor::{
    Quota, RateLimiter,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use tokio::sync::{Notify, watch};
use tracing::Instrument;

use super::{
    job::{Outcome, Output, WatchId},
    requests::perform,
    worker::{Input, Setup, Worker},
};
use crate::{
    model::Tuning,
    runtime::{
        Client, Event, Link,
        clock::{self, WallClock},
    },
    telemetry::MemberMetrics,
};

/// How long requests in flight may take to end after a stop.
const DRAIN: Duration = Duration::from_secs(2);
/// Events taken in before the worker gets to act on them.
const BATCH: usize = 256;

/// How to reach a member, and how to treat it.
#[derive(Clone)]
pub struct Access {
    /// The error says why the credentials cannot be loaded.
    pub client: Result<Client, String>,
    /// Rises with each new client.
    pub epoch: u64,
    pub tuning: Tuning,
}

pub struct Member {
    pub name: String,
    pub federation: Arc<str>,
    pub link: Link,
    /// `None` while the credentials are first loaded.
    pub access: watch::Receiver<Option<Access>>,
    /// Notified when the member refuses the credentials.
    pub reload: Arc<Notify>,
    pub metrics: MemberMetrics,
    pub wall: WallClock,
    /// Decides the jitter of every backoff.
    pub seed: u64,
    pub stop: watch::Receiver<bool>,
}

/// Works until `stop`. Nothing is spawned, so dropping the future ends all its requests.
pub async fn run(member: Member) {
    let span = tracing::error_span!("worker", member = member.name);
    let mut stop = member.stop.clone();
    let mut driver = tokio::select! {
        biased;
        _ = stop.wait_for(|stop| *stop) => return,
        Some(driver) = Driver::start(member) => driver,
    };
    tokio::select! {
        biased;
        _ = stop.wait_for(|stop| *stop) => {}
        () = driver.work().instrument(span) => {}
    }
    let _ = tokio::time::timeout(DRAIN, driver.jobs.count()).await;
}

struct Driver {
    worker: Worker,
    link: Link,
    control: watch::Receiver<Option<crate::protocol::Control>>,
    access: watch::Receiver<Option<Access>>,
    current: Access,
    reload: Arc<Notify>,
    limiter: Limiter,
    /// A request's worth has been taken from the limiter and not used yet.
    has_permit: bool,
    probes: FuturesUnordered<BoxFuture<'static, Outcome>>,
    jobs: FuturesUnordered<BoxFuture<'static, Outcome>>,
    events: SelectAll<BoxStream<'static, (WatchId, Event)>>,
    watches: HashMap<WatchId, AbortHandle>,
}

impl Driver {
    async fn start(member: Member) -> Option<Self> {
        let Member { federation, link, mut access, reload, metrics, wall, seed, .. } = member;
        let mut control = link.control.subscribe();
        let current = access.wait_for(Option::is_some).await.ok()?.clone()?;
        let first = control.wait_for(Option::is_some).await.ok()?.clone()?;
        let started = (clock::now(), wall.read());
        let setup = Setup { federation, control: first, tuning: current.tuning.clone(), metrics, started, seed };
        let mut worker = Worker::new(setup);
        worker.handle(started.0, Input::Credentials(current.client.as_ref().err().cloned()));
        Some(Self {
            worker,
            link,
            control,
            access,
            limiter: limiter(&current.tuning),
            current,
            reload,
            has_permit: false,
            probes: FuturesUnordered::new(),
            jobs: FuturesUnordered::new(),
            events: SelectAll::new(),
            watches: HashMap::new(),
        })
    }

    async fn work(&mut self) {
        loop {
            self.take_what_is_ready();
            let wakeup = self.act();
            if wakeup.is_some_and(|wakeup| wakeup <= clock::now()) {
                tokio::task::yield_now().await;
                continue;
            }
            let sleep =
                tokio::time::sleep_until(wakeup.unwrap_or_else(|| clock::now() + Duration::from_secs(3600)).into());
            // A fixed order lets a simulation repeat. It starves nothing, since each round takes from all.
            tokio::select! {
                biased;
                (source, assignment) = self.link.assignments.recv() => self.worker.handle(clock::now(), Input::Instruction(source, assignment)),
                Ok(()) = self.control.changed() => self.take_control(),
                Ok(()) = self.access.changed() => self.take_access(),
                Some(outcome) = self.probes.next() => self.worker.handle(clock::now(), Input::Outcome(outcome)),
                Some(outcome) = self.jobs.next() => self.worker.handle(clock::now(), Input::Outcome(outcome)),
                Some((id, event)) = self.events.next() => self.worker.handle(clock::now(), Input::Event(id, event)),
                () = sleep => {}
            }
        }
    }

    /// Orders come first and all together: a deletion must not overtake the claim that would prevent it.
    fn take_what_is_ready(&mut self) {
        self.flush();
        let now = clock::now();
        while let Some((source, assignment)) = self.link.assignments.try_recv() {
            self.worker.handle(now, Input::Instruction(source, assignment));
        }
        if self.control.has_changed().unwrap_or(false) {
            self.take_control();
        }
        if self.access.has_changed().unwrap_or(false) {
            self.take_access();
        }
        while let Some(Some(outcome)) = self.probes.next().now_or_never() {
            self.worker.handle(now, Input::Outcome(outcome));
        }
        self.flush();
        while let Some(Some(outcome)) = self.jobs.next().now_or_never() {
            self.worker.handle(now, Input::Outcome(outcome));
        }
        for _ in 0..BATCH {
            let Some(Some((id, event))) = self.events.next().now_or_never() else { break };
            self.worker.handle(now, Input::Event(id, event));
        }
    }

    /// Steps the worker and starts what it asks for. Returns when to come back.
    fn act(&mut self) -> Option<Instant> {
        let now = clock::now();
        self.worker.step(now);
        let mut limited_until = None;
        if let Ok(client) = &self.current.client {
            self.probes.extend(self.worker.poll_probe(now).map(|job| perform(client.clone(), job).boxed()));
            loop {
                if !self.has_permit
                    && let Err(wait) = self.limiter.check()
                {
                    limited_until = Some(now + wait.wait_time_from(clock::now()));
                    break;
                }
                self.has_permit = true;
                let Some(job) = self.worker.poll_job(now) else { break };
                self.has_permit = false;
                self.jobs.push(perform(client.clone(), job).boxed());
            }
        }
        self.flush();
        self.worker.next_wakeup(limited_until.is_none()).into_iter().chain(limited_until).min()
    }

    fn flush(&mut self) {
        for output in self.worker.take_outputs() {
            match output {
                Output::Report(source, report) => self.link.inbox.reports.send((self.link.id, source), report),
                Output::Summary(summary) => self.link.inbox.summaries.send(self.link.id, *summary),
                Output::Watch(id, watch) => {
                    let Ok(client) = &self.current.client else { continue };
                    let (events, handle) = abortable(client.watch(&watch).map(move |event| (id, event)));
                    self.events.push(events.boxed());
                    self.watches.insert(id, handle);
                }
                Output::Unwatch(id) => self.watches.remove(&id).iter().for_each(AbortHandle::abort),
                Output::Disconnect => {
                    self.jobs.clear();
                    self.current.client.iter().for_each(Client::reconnect);
                }
                Output::ReloadCredentials => self.reload.notify_one(),
            }
        }
    }

    fn take_control(&mut self) {
        let control = self.control.borrow_and_update().clone();
        if let Some(control) = control {
            self.worker.handle(clock::now(), Input::Control(control));
        }
    }

    fn take_access(&mut self) {
        let Some(access) = self.access.borrow_and_update().clone() else { return };
        let now = clock::now();
        if (access.tuning.qps, access.tuning.burst) != (self.current.tuning.qps, self.current.tuning.burst) {
            self.limiter = limiter(&access.tuning);
        }
        self.worker.handle(now, Input::Tuning(access.tuning.clone()));
        self.current.tuning = access.tuning.clone();
        if access.epoch != self.current.epoch || access.client.as_ref().err() != self.current.client.as_ref().err() {
            self.probes.clear();
            self.worker.handle(now, Input::Credentials(access.client.as_ref().err().cloned()));
            self.flush();
            self.current = access;
        }
    }
}

type Limiter = RateLimiter<NotKeyed, InMemoryState, LimiterClock, NoOpMiddleware<Instant>>;

struct LimiterClock;

impl governor::clock::Clock for LimiterClock {
    type Instant = Instant;

    fn now(&self) -> Instant {
        clock::now()
    }
}

fn limiter(tuning: &Tuning) -> Limiter {
    let period = Duration::try_from_secs_f64(1.0 / tuning.qps).unwrap_or(Duration::from_secs(1));
    let quota = Quota::with_period(period).unwrap_or(Quota::per_second(NonZeroU32::MAX));
    RateLimiter::direct_with_clock(
        quota.allow_burst(NonZeroU32::new(tuning.burst).unwrap_or(NonZeroU32::MIN)),
        LimiterClock,
    )
}
