//! Decides what to do in one member. It opens no socket and reads no clock.
//!
//! The driver calls the `handle_*` methods as things happen, then [`Worker::step`], then drains
//! [`Worker::poll_probe`], [`Worker::poll_job`] and [`Worker::take_outputs`], and sleeps until
//! [`Worker::next_wakeup`].
//!
//! ```text
//! order ─▶ orders: render ─▶ tasks ─▶ decide ─▶ settle ─▶ dispatch ─▶ job
//!                              ▲                  │ report            │
//! watch event ─▶ inventory ────┴───────────── outcomes ◀──────────────┘
//!             └▶ signals ─▶ blockers ◀────────────┘
//! ```

mod decide;
mod deletions;
mod dispatch;
mod inventory;
mod orders;
mod outcomes;
mod report;
mod settle;
mod signals;
mod state;
mod sweep;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rand::{SeedableRng, rngs::SmallRng};

use self::{
    deletions::DeleteGuard,
    dispatch::{Flight, Queue},
    inventory::Gap,
    signals::Signals,
    state::{Slot, Ticket, Tracked},
};
use super::{
    Map,
    catalog::{Catalog, trigger},
    connection::Connection,
    feeds::Feeds,
    job::{Identity, Job, Output},
    kinds::Kinds,
    lookups::Lookups,
    reviews::Reviews,
};
use crate::{
    api::Reason,
    model::{Failure, ObjectKey, Scope, SourceKey, Tuning},
    protocol::{Admission, Control, MemberResult, MemberTotals, Summary},
    recovery::{Blockers, Wake},
    telemetry::MemberMetrics,
};

/// Sources rendered in one step, so that a bulk change leaves room for everything else.
const RENDERS_PER_STEP: usize = 32;

/// What a worker starts from.
pub struct Setup {
    pub federation: Arc<str>,
    pub control: Control,
    pub tuning: Tuning,
    pub metrics: MemberMetrics,
    /// One moment on both clocks.
    pub started: (Instant, Timestamp),
    pub seed: u64,
}

pub struct Worker {
    federation: Arc<str>,
    control: Control,
    tuning: Tuning,
    metrics: MemberMetrics,
    started: (Instant, Timestamp),
    rng: SmallRng,
    /// The time of the call in progress.
    now: Instant,
    /// Counts observations and requests, to tell which came first.
    clock: u64,

    connection: Connection,
    /// The cluster that everything below was learnt from.
    identity: Option<Identity>,
    /// It answers, and it is ours to touch.
    online: bool,
    outage: Option<(Failure, Instant)>,
    catalog: Catalog,
    feeds: Feeds,
    kinds: Kinds,
    gaps: Vec<Gap>,
    lookups: Lookups,
    reviews: Reviews,
    signals: Signals,
    blockers: Blockers<Ticket>,
    guard: DeleteGuard,

    sources: Map<SourceKey, Box<Tracked>>,
    slots: Map<ObjectKey, Box<Slot>>,
    /// Neighbours tend to have equal field sets and standings, which they then share.
    last_fields: Arc<[u8]>,
    last_standing: Arc<MemberResult>,
    /// Single edits, then bulk changes.
    to_render: [VecDeque<SourceKey>; 2],
    to_settle: VecDeque<SourceKey>,
    /// Objects that changed, whose tasks must be decided again.
    touched: Vec<ObjectKey>,
    /// Sources that wait for discovery, a watch, the host's record of a kind, or other renders.
    waiting: BTreeSet<SourceKey>,
    /// One of those things happened.
    progressed: bool,
    /// A deletion waits for the renders to end.
    removal_waits: bool,
    timers: BTreeSet<(Instant, SourceKey)>,
    queue: Queue,
    flying: BTreeMap<ObjectKey, Flight>,
    /// Other requests in flight, probes aside.
    reads: usize,
    /// Until when a write of unknown outcome may still land.
    doubt: Option<Instant>,

    sweep_due: Option<Instant>,
    inventory: Option<MemberTotals>,
    /// The member has been listed since the start.
    listed: bool,
    summary: Option<Summary>,
    summary_is_stale: bool,
    outputs: Vec<Output>,
}

impl Worker {
    pub fn new(setup: Setup) -> Self {
        let Setup { federation, control, tuning, metrics, started, seed } = setup;
        Self {
            rng: SmallRng::seed_from_u64(seed),
            now: started.0,
            clock: 0,
            connection: Connection::default(),
            identity: None,
            online: false,
            outage: None,
            catalog: Catalog::default(),
            feeds: Feeds::new(&federation),
            kinds: Kinds::new(&control.kinds),
            gaps: Vec::new(),
            lookups: Lookups::default(),
            reviews: Reviews::default(),
            signals: Signals::default(),
            blockers: Blockers::new(tuning.retry, seed),
            guard: DeleteGuard::default(),
            sources: Map::default(),
            slots: Map::default(),
            last_fields: Arc::default(),
            last_standing: Arc::default(),
            to_render: Default::default(),
            to_settle: VecDeque::new(),
            touched: Vec::new(),
            waiting: BTreeSet::new(),
            progressed: false,
            removal_waits: false,
            timers: BTreeSet::new(),
            queue: Queue::default(),
            flying: BTreeMap::new(),
            reads: 0,
            doubt: None,
            sweep_due: None,
            inventory: None,
            listed: false,
            summary: None,
            summary_is_stale: false,
            outputs: Vec::new(),
            federation,
            control,
            tuning,
            metrics,
            started,
        }
    }

    /// There are new credentials, or `problem` says why there are none.
    pub fn handle_credentials(&mut self, now: Instant, problem: Option<&str>) {
        self.now = now;
        let problem = problem.map(|text| Failure::scoped(Reason::CredentialsUnavailable, Scope::Cluster, text));
        self.connection.credentials_changed(now, problem);
        self.follow_connection();
    }

    pub fn handle_tuning(&mut self, now: Instant, tuning: Tuning) {
        self.now = now;
        self.blockers.set_retry(now, tuning.retry);
        if tuning.discovery_interval != self.tuning.discovery_interval {
            self.catalog.relist_all(now, trigger::TIMER);
        }
        self.tuning = tuning;
    }

    pub fn handle_control(&mut self, now: Instant, control: Control) {
        self.now = now;
        let old = std::mem::replace(&mut self.control, control);
        let new = self.control.clone();
        self.kinds.set_stored(new.kinds_stored);
        self.progressed = true;
        if old.cluster != new.cluster {
            self.render_where(|_| true);
        }
        if (old.suspended, old.is_host) != (new.suspended, new.is_host)
            || (new.is_host && old.templates != new.templates)
        {
            self.review_all();
        }
        if old.retry != new.retry && new.retry.is_some() {
            self.retry_member();
        }
        if (&old.approve_deletes, &old.prune) != (&new.approve_deletes, &new.prune) {
            self.sweep_due = Some(now);
        }
        self.follow_connection();
    }

    /// Does the work that the last inputs and the time call for.
    pub fn step(&mut self, now: Instant) {
        self.now = now;
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            if let Some((_, source)) = self.timers.pop_first() {
                self.review_source(&source, |_, _| true);
            }
        }
        if self.online {
            self.blockers.tick(now);
            self.tick_signals();
            self.tick_guard();
            if std::mem::take(&mut self.progressed) {
                self.resume_waiting();
            }
            self.render_some();
            self.progressed |= !self.is_rendering() && std::mem::take(&mut self.removal_waits);
        }
        self.spread_touches();
        while let Some(source) = self.to_settle.pop_front() {
            self.settle(&source);
            self.spread_touches();
        }
        if self.sweep_due.is_some_and(|due| due <= now) {
            self.sweep();
        }
    }

    /// Probes go past the rate limiter and the cap on requests.
    pub fn poll_probe(&mut self, now: Instant) -> Option<Job> {
        self.connection.poll_probe(now).map(|number| Job::Probe { number })
    }

    pub fn take_outputs(&mut self) -> Vec<Output> {
        self.summarize();
        self.outputs.extend(self.feeds.take_commands());
        std::mem::take(&mut self.outputs)
    }

    /// When to step next if nothing happens. Leaves out jobs if the driver `may_send` none.
    pub fn next_wakeup(&self, may_send: bool) -> Option<Instant> {
        let renders = self.online && (self.progressed || self.is_rendering());
        if renders || !self.to_settle.is_empty() || !self.touched.is_empty() {
            return Some(self.now);
        }
        let always = [self.connection.next_wakeup(), self.timers.first().map(|(due, _)| *due), self.sweep_due];
        let online = [
            self.blockers.next_wakeup(),
            self.feeds.next_wakeup(),
            self.signals.next_wakeup(),
            self.guard.next_wakeup(),
        ];
        let reads = [self.catalog.next_wakeup(), self.lookups.next_wakeup(), self.reviews.next_wakeup()];
        let online = online.into_iter().chain(reads.into_iter().filter(|_| may_send && self.may_read()));
        always.into_iter().chain(online.filter(|_| self.online)).flatten().min()
    }

    /// Acts on a change of the member's health, identity or admission.
    fn follow_connection(&mut self) {
        if let Some(found) = self.connection.identity().cloned() {
            match self.identity.replace(found.clone()) {
                Some(known) if !known.uid.is_empty() && !found.uid.is_empty() && known.uid != found.uid => {
                    tracing::warn!(uid = found.uid, "another cluster answers under this name; starting afresh");
                    self.set_online(false);
                    self.forget_cluster();
                }
                Some(known) if known.version != found.version => {
                    self.catalog.relist_all(self.now, trigger::SIGNAL);
                    self.clear_terminal(|_| true);
                }
                _ => {}
            }
        }
        let uid = self.connection.identity().map(|identity| identity.uid.as_str());
        let (admitted, duplicate) = match &self.control.admission {
            _ if uid == Some("") => (true, None),
            Admission::Granted { uid: granted } => (uid == Some(granted), None),
            Admission::Duplicate { uid: refused, other } if uid == Some(refused) => {
                let message = format!("this cluster is already registered as {other:?}; remove one of the two entries");
                (false, Some(Failure::scoped(Reason::DuplicateCluster, Scope::Cluster, message)))
            }
            _ => (false, None),
        };
        if let Some(failure) = self.connection.failure().cloned().or(duplicate) {
            self.set_outage(Some(failure));
        } else if admitted {
            self.set_outage(None);
        }
        self.set_online(admitted);
    }

    fn set_outage(&mut self, failure: Option<Failure>) {
        if failure.as_ref() == self.outage.as_ref().map(|(known, _)| known) {
            return;
        }
        let before = self.outage.take();
        if let Some(failure) = failure {
            tracing::warn!(reason = %failure.reason, detail = %failure.message, "member is not ready");
            self.metrics.error(failure.reason);
            self.outage = Some((failure, before.map_or(self.now, |(_, since)| since)));
        } else if let Some((failure, since)) = before {
            tracing::info!(reason = %failure.reason, "member is ready again");
            self.metrics.retry(failure.reason, "signal");
            self.metrics.recovered(failure.reason, self.now - since);
        }
        self.sweep_due = Some(self.now);
        self.review_all();
    }

    fn set_online(&mut self, online: bool) {
        if std::mem::replace(&mut self.online, online) == online {
            return;
        }
        if online {
            self.blockers.wake_where(Wake::Fixed, |_| true);
            self.progressed = true;
        } else {
            self.feeds.retain(|_, _| false);
            self.outputs.extend(self.feeds.take_commands());
            self.outputs.push(Output::Disconnect);
            self.abandon_flights();
            self.catalog.disconnected(self.now);
            self.lookups.disconnected(self.now);
            self.reviews.disconnected(self.now);
        }
        self.sweep_due = Some(self.now);
        self.review_all();
    }

    /// Runs `action` with the source taken out of the map, so that it may use the rest of the worker.
    fn with_source<T>(&mut self, key: &SourceKey, action: impl FnOnce(&mut Self, &mut Tracked) -> T) -> Option<T> {
        let mut source = self.sources.remove(key)?;
        let result = action(self, &mut source);
        self.sources.insert(source.key.clone(), source);
        Some(result)
    }

    fn tick_clock(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn is_rendering(&self) -> bool {
        self.to_render.iter().any(|queue| !queue.is_empty())
    }

    /// Wall time in whole seconds, as statuses hold it.
    fn timestamp(&self, instant: Instant) -> Timestamp {
        let (base, wall) = self.started;
        let moment = wall.checked_add(instant.saturating_duration_since(base)).unwrap_or(wall);
        Timestamp::from_second(moment.as_second()).unwrap_or(wall)
    }

    fn wake_after(&mut self, source: &SourceKey, since: Instant, wait: Duration) -> bool {
        let pending = self.now < since + wait;
        if pending {
            self.timers.insert((since + wait, source.clone()));
        }
        pending
    }
}
