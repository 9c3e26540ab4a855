//! Runs one member's worker: feeds it, makes its requests behind the rate limiter, and holds its watches.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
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
    job::{Identity, Outcome, Output, WatchId},
    probes::probe,
    recipe::Renders,
    requests::{JobContext, perform},
    worker::{Input, Setup, Worker},
};
use crate::{
    model::{Failure, Tuning},
    runtime::{
        Client, Event, Link, MemoryAccount, Offload,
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
pub struct MemberAccess {
    /// The error says why there are no credentials.
    pub client: Result<Client, Failure>,
    /// Rises with each new client.
    pub epoch: u64,
    /// The client is the host's, which others use too.
    pub is_shared: bool,
    pub tuning: Tuning,
}

pub struct Member {
    pub name: String,
    pub federation: Arc<str>,
    pub link: Link,
    /// `None` while the credentials are first loaded.
    pub access: watch::Receiver<Option<MemberAccess>>,
    /// Notified when the member refuses the credentials.
    pub reload: Arc<Notify>,
    pub metrics: MemberMetrics,
    pub renders: Renders,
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
    access: watch::Receiver<Option<MemberAccess>>,
    current: MemberAccess,
    /// New credentials, while they are asked which cluster they lead to.
    candidate: Option<BoxFuture<'static, (MemberAccess, Option<Identity>)>>,
    /// The epoch of the latest credentials, in use or not.
    epoch: u64,
    account: MemoryAccount,
    offload: Offload,
    reload: Arc<Notify>,
    limiter: Limiter,
    /// A request's worth has been taken from the limiter and not used yet.
    has_permit: bool,
    probes: FuturesUnordered<BoxFuture<'static, Outcome>>,
    jobs: FuturesUnordered<BoxFuture<'static, Outcome>>,
    renders: FuturesUnordered<BoxFuture<'static, Outcome>>,
    events: SelectAll<BoxStream<'static, (WatchId, Event)>>,
    watches: HashMap<WatchId, AbortHandle>,
}

impl Driver {
    async fn start(member: Member) -> Option<Self> {
        let Member { federation, link, mut access, reload, metrics, renders, wall, seed, .. } = member;
        let offload = renders.offload().clone();
        let mut control = link.control.subscribe();
        let current = access.wait_for(Option::is_some).await.ok()?.clone()?;
        let first = control.wait_for(Option::is_some).await.ok()?.clone()?;
        let started = (clock::now(), wall.read());
        let setup =
            Setup { federation, control: first, tuning: current.tuning.clone(), metrics, renders, started, seed };
        let mut worker = Worker::new(setup);
        worker.handle(started.0, Input::Credentials(current.client.as_ref().err().cloned()));
        Some(Self {
            worker,
            link,
            control,
            access,
            limiter: limiter(&current.tuning),
            candidate: None,
            epoch: current.epoch,
            current,
            account: offload.budget().account(),
            offload,
            reload,
            has_permit: false,
            probes: FuturesUnordered::new(),
            jobs: FuturesUnordered::new(),
            renders: FuturesUnordered::new(),
            events: SelectAll::new(),
            watches: HashMap::new(),
        })
    }

    async fn work(&mut self) {
        loop {
            let was_busy = self.take_what_is_ready();
            let wakeup = self.act();
            if was_busy || wakeup.is_some_and(|wakeup| wakeup <= clock::now()) {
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
                Some(outcome) = self.renders.next() => self.worker.handle(clock::now(), Input::Outcome(outcome)),
                Some(answer) = OptionFuture::from(self.candidate.as_mut()) => self.take_candidate(answer),
                Some((id, event)) = self.events.next() => self.worker.handle(clock::now(), Input::Event(id, event)),
                () = sleep => {}
            }
        }
    }

    /// Orders come first and all together: a deletion must not overtake the claim that would prevent it.
    /// Returns whether there was work, after which other members get a turn.
    fn take_what_is_ready(&mut self) -> bool {
        self.flush();
        let now = clock::now();
        // In this order, no `Control` is acted on without the orders that were sent before it.
        if self.control.has_changed().unwrap_or(false) {
            self.take_control();
        }
        while let Some((source, assignment)) = self.link.assignments.try_recv() {
            self.worker.handle(now, Input::Instruction(source, assignment));
        }
        if self.access.has_changed().unwrap_or(false) {
            self.take_access();
        }
        while let Some(Some(outcome)) = self.probes.next().now_or_never() {
            self.worker.handle(now, Input::Outcome(outcome));
        }
        self.flush();
        if let Some(answer) = self.candidate.as_mut().and_then(FutureExt::now_or_never) {
            self.take_candidate(answer);
        }
        let mut taken = 0;
        while let Some(outcome) =
            self.jobs.next().now_or_never().flatten().or_else(|| self.renders.next().now_or_never()?)
        {
            self.worker.handle(now, Input::Outcome(outcome));
            taken += 1;
        }
        while taken < BATCH
            && let Some(Some((id, event))) = self.events.next().now_or_never()
        {
            self.worker.handle(now, Input::Event(id, event));
            taken += 1;
        }
        taken > 0
    }

    /// Steps the worker and starts what it asks for. Returns when to come back.
    fn act(&mut self) -> Option<Instant> {
        let now = clock::now();
        self.worker.step(now);
        let mut limited_until = None;
        if let Ok(client) = &self.current.client {
            let means =
                || JobContext { client: client.clone(), account: self.account.clone(), offload: self.offload.clone() };
            self.probes.extend(self.worker.poll_probe(now).map(|job| perform(means(), job)));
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
                self.jobs.push(perform(means(), job));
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
                    let (events, handle) =
                        abortable(client.watch(&watch, Some(self.account.clone())).map(move |event| (id, event)));
                    self.events.push(events.boxed());
                    self.watches.insert(id, handle);
                }
                Output::Unwatch(id) => self.watches.remove(&id).iter().for_each(AbortHandle::abort),
                Output::Render(recipe) => self.renders.push(Box::pin(async {
                    recipe.make().await;
                    Outcome::Render(recipe)
                })),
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
        if std::mem::replace(&mut self.epoch, access.epoch) == access.epoch {
            return;
        }
        let is_known = self.worker.identity().is_some_and(|identity| !identity.uid.is_empty());
        match access.client.clone() {
            Ok(client) if is_known && !access.is_shared && !self.current.is_shared => {
                self.candidate = Some(Box::pin(async move { (access, probe(&client).await.ok()) }));
            }
            _ => self.take_candidate((access, None)),
        }
    }

    /// Credentials that were `found` to lead to the same cluster take over with no watch started anew.
    fn take_candidate(&mut self, (access, found): (MemberAccess, Option<Identity>)) {
        let (now, is_same) = (clock::now(), found.is_some() && found.as_ref() == self.worker.identity());
        self.candidate = None;
        self.probes.clear();
        if let (true, Ok(current), Ok(new)) = (is_same, &self.current.client, &access.client) {
            current.take_credentials(new);
            return self.worker.handle(now, Input::Renewed);
        }
        self.worker.handle(now, Input::Credentials(access.client.as_ref().err().cloned()));
        self.flush();
        self.current = MemberAccess { tuning: self.current.tuning.clone(), ..access };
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
