//! Wires the parts of one member's worker together. It opens no socket and reads no clock.
//!
//! The driver calls [`Worker::handle`] as things happen, then [`Worker::step`], then drains
//! [`Worker::poll_probe`], [`Worker::poll_job`] and [`Worker::take_outputs`], and sleeps until
//! [`Worker::next_wakeup`].

use std::{sync::Arc, time::Instant};

use jiff::Timestamp;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{
    catalog::trigger,
    completion::Completion,
    context::Context,
    delete_guard::DeleteGuard,
    desired::Desired,
    inventory::Inventory,
    job::{Identity, Job, Outcome, Output, WatchId},
    kinds::RecordedKinds,
    reads::{Reads, Seen},
    recipe::Renders,
    reconcile::Reconciler,
    reporter::Reporter,
    scheduler::{Phase, Scheduler},
    session::{Session, SessionChange},
    signals::{Blocked, Signals},
    state::{Role, Task},
    summarizer::Summarizer,
    sweep::Sweep,
    verdict::{Awaited, WaitingFor},
    wakeups::Wakeups,
};
use crate::{
    api::Reason,
    model::{Failure, GroupKind, Scope, SourceKey, Tuning},
    protocol::{Control, Instruction},
    recovery::{Blockers, Trigger, Wake},
    rules,
    runtime::Event,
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
    pub renders: Renders,
    /// One moment on both clocks.
    pub started: (Instant, Timestamp),
    pub seed: u64,
}

pub enum Input {
    /// There are new credentials, or this says why there are none.
    Credentials(Option<Failure>),
    /// There are new credentials for the same cluster, and the watches go on.
    Renewed,
    Tuning(Tuning),
    Control(Control),
    Instruction(SourceKey, Instruction),
    Event(WatchId, Event),
    Outcome(Outcome),
}

pub struct Worker {
    cx: Context,
    session: Session,
    reads: Reads,
    kinds: RecordedKinds,
    inventory: Inventory,
    desired: Desired,
    wakeups: Wakeups,
    scheduler: Scheduler,
    signals: Signals,
    guard: DeleteGuard,
    reporter: Reporter,
    summarizer: Summarizer,
    /// What the driver must do besides starting and stopping watches.
    commands: Vec<Output>,
}

impl Worker {
    pub fn new(setup: Setup) -> Self {
        let Setup { federation, control, tuning, metrics, renders, started, seed } = setup;
        let offload = renders.offload().clone();
        let (labels_input, rng) = (rules::labels_input(&control.cluster), SmallRng::seed_from_u64(seed));
        let mut reads = Reads::new(&federation);
        reads.want_apis(started.0, control.wants_apis);
        Self {
            session: Session::default(),
            reads,
            kinds: RecordedKinds::new(&control.kinds),
            inventory: Inventory::default(),
            desired: Desired::new(renders),
            wakeups: Wakeups::default(),
            scheduler: Scheduler::new(tuning.retry, seed),
            signals: Signals::default(),
            guard: DeleteGuard::new(&control),
            reporter: Reporter::default(),
            summarizer: Summarizer::default(),
            commands: Vec::new(),
            cx: Context { federation, control, labels_input, tuning, metrics, offload, started, now: started.0, rng },
        }
    }

    pub fn handle(&mut self, now: Instant, input: Input) {
        self.cx.now = now;
        match input {
            Input::Credentials(problem) => {
                let changes = self.session.handle_credentials(&self.cx, problem);
                self.follow_session(changes);
            }
            Input::Renewed => {
                self.scheduler.blockers().wake_where(Wake::Fixed, |_| true);
                self.reads.wake_failed(now);
            }
            Input::Tuning(tuning) => {
                self.scheduler.blockers().set_retry(now, tuning.retry);
                if tuning.discovery_interval != self.cx.tuning.discovery_interval {
                    self.reads.discover_again(now, trigger::TIMER);
                }
                self.cx.tuning = tuning;
            }
            Input::Control(control) => self.handle_control(control),
            Input::Instruction(source, instruction) => self.handle_instruction(&source, instruction),
            Input::Event(id, event) => self.handle_event(id, event),
            Input::Outcome(outcome) => self.handle_outcome(outcome),
        }
        self.spread_changes();
    }

    /// Does the work that the last inputs and the time call for.
    pub fn step(&mut self, now: Instant) {
        self.cx.now = now;
        let changes = self.session.tick(now);
        self.follow_session(changes);
        while let Some(source) = self.wakeups.pop_timer(now) {
            self.reconsider(&source, |_| true);
        }
        if self.session.is_online() {
            self.tick();
            self.render_some();
        }
        self.spread_changes();
        while let Some((source, changes_totals)) = self.wakeups.pop() {
            self.reconcile(&source, changes_totals);
        }
        if self.summarizer.take_due(now) {
            let busy = self.desired.is_rendering() || self.wakeups.has_fired() || self.renders_are_over();
            let unrendered = |key| self.desired.get(key).is_some_and(|source| source.needs_render);
            let busy = busy || self.desired.offloaded().pending().any(unrendered);
            let Self { cx, session, desired, inventory, reads, kinds, scheduler, signals, guard, reporter, .. } = self;
            let (survey, counted) =
                Sweep { cx, session, desired, inventory, reads, kinds, scheduler, signals, guard }.run(reporter, busy);
            self.summarizer.update(&self.cx, &self.session, &survey, counted);
        }
    }

    /// The cluster that is being worked on.
    pub fn identity(&self) -> Option<&Identity> {
        self.session.identity().filter(|_| self.session.is_online())
    }

    /// Probes go past the rate limiter and the cap on requests.
    pub fn poll_probe(&mut self, now: Instant) -> Option<Job> {
        self.session.poll_probe(now).map(|number| Job::Probe { number })
    }

    /// The next request, if one may be made.
    pub fn poll_job(&mut self, now: Instant) -> Option<Job> {
        self.cx.now = now;
        if !self.session.is_online() {
            return None;
        }
        let mut job = self.reads.poll_job(&self.cx);
        while job.is_none() {
            let ((source, key), retry) = self.scheduler.next(self.cx.offload.budget().is_crowded())?;
            job = self.reconciler(&source).0.request(&key, retry).map(|job| Job::Object(Box::new(job)));
            if job.is_none() {
                self.inventory.touch(&key);
            }
            self.spread_changes();
        }
        job
    }

    pub fn take_outputs(&mut self) -> Vec<Output> {
        let mut outputs = std::mem::take(&mut self.commands);
        outputs.extend(self.reporter.take_reports().into_iter().map(|(source, report)| Output::Report(source, report)));
        let summary = self.summarizer.take_summary(&self.session, &self.kinds, self.reads.apis());
        outputs.extend(summary.map(|it| Output::Summary(it.into())));
        outputs.extend(self.reads.take_commands());
        outputs.extend(self.desired.take_recipes().into_iter().map(Output::Render));
        outputs
    }

    /// When to step next if nothing happens. Leaves out jobs if the driver `may_send` none.
    pub fn next_wakeup(&self, may_send: bool) -> Option<Instant> {
        let now = self.cx.now;
        let always = [self.session.next_wakeup(), self.wakeups.next_wakeup(now), self.summarizer.next_wakeup()];
        let online = [
            (self.wakeups.has_fired() || self.desired.is_rendering() || self.renders_are_over()).then_some(now),
            self.scheduler.next_wakeup(),
            self.reads.next_wakeup(may_send),
            self.signals.next_wakeup(),
            self.guard.next_wakeup(),
        ];
        let online = online.into_iter().filter(|_| self.session.is_online());
        always.into_iter().chain(online).chain([self.inventory.has_changes().then_some(now)]).flatten().min()
    }

    fn handle_control(&mut self, control: Control) {
        let old = std::mem::replace(&mut self.cx.control, control);
        let new = self.cx.control.clone();
        if old.kinds != new.kinds {
            new.kinds.iter().for_each(|it| self.kinds.include(&GroupKind::new(&it.group, &it.kind), &it.namespace));
        }
        self.kinds.set_stored(new.kinds_stored);
        self.wakeups.fire(Awaited::KindsStored);
        self.reads.want_apis(self.cx.now, new.wants_apis);
        if (&old.cluster, &old.instance_kinds, old.is_host) != (&new.cluster, &new.instance_kinds, new.is_host) {
            self.cx.labels_input = rules::labels_input(&new.cluster);
            self.desired.render_where(|_| true);
        }
        if (old.suspended, old.cut_off) != (new.suspended, new.cut_off)
            || (new.is_host && old.templates != new.templates)
        {
            self.scheduler.flights().recall(|_| true);
            self.reconsider_all();
        }
        // Meanwhile no copy was made anew.
        if old.cut_off && !new.cut_off {
            let may_recreate = |task: &Task| task.want.as_ref().is_some_and(|want| want.recreate);
            self.revive(Trigger::Signal, |_, task| may_recreate(task));
        }
        if old.retry != new.retry && new.retry.is_some() {
            self.session.end_hold(self.cx.now);
            self.scheduler.blockers().wake_where(Wake::Manual, |_| true);
            self.retry_reads();
            self.revive(Trigger::Manual, |_, _| true);
        }
        if (&old.approve_deletes, &old.prune) != (&new.approve_deletes, &new.prune) || old.wants_apis != new.wants_apis
        {
            self.summarizer.survey_now(self.cx.now);
        }
        let changes = self.session.update(&self.cx);
        self.follow_session(changes);
    }

    fn handle_instruction(&mut self, source: &SourceKey, instruction: Instruction) {
        match &instruction {
            Instruction::Order(order) => self.reporter.ordered(source, order.seen),
            Instruction::SourceMissing | Instruction::Withdraw => self.reporter.forget(source),
        }
        self.scheduler.flights().recall(|other| other == source);
        if self.desired.offloaded().pending().any(|other| other == source) {
            self.wakeups.fire(Awaited::CostlyRender);
        }
        if self.desired.get(source).is_some_and(|state| !state.options.feeds.is_empty()) {
            self.wakeups.fire(Awaited::Siblings);
        }
        if self.desired.instruct(&self.cx, source, instruction, &mut self.inventory, &mut self.scheduler) {
            self.retry_reads();
            self.desired.retry(&self.cx, source, &mut self.inventory, &mut self.scheduler);
        }
        self.reconsider(source, |_| true);
    }

    fn handle_event(&mut self, id: WatchId, event: Event) {
        let sequence = self.inventory.next_sequence();
        let Some(seen) = self.reads.handle_event(&mut self.cx, id, event, sequence) else { return };
        match seen {
            Seen::Copy { key, object, since } => {
                self.desired.observe(&self.cx, &key, object, since, &mut self.inventory);
                self.inventory.charge_for(&key, self.cx.offload.budget());
            }
            Seen::Departure { key, object } => {
                let owner = self.inventory.live(&key).and_then(|live| self.desired.get(live.owner()?));
                let expected = self.scheduler.flights().get(&key).is_some_and(|flight| flight.action.removes());
                // Nothing would read a later revision's copy, and it would keep the repair of the others waiting.
                let is_later =
                    owner.is_some_and(|it| it.preserves() && it.tasks.get(&key).is_some_and(|it| it.dormant));
                let matters =
                    !expected && !is_later && owner.is_some_and(|owner| owner.is_applying() || owner.is_removing());
                self.desired.observe_departure(&self.cx, &key, &object);
                self.inventory.observe_departure(&key, &object, matters);
            }
            Seen::Listed { feed, since } => {
                self.inventory.drop_unlisted(&feed.kind, &feed.namespace, since);
                self.wakeups.fire(Awaited::Reads);
            }
            Seen::Signal { feed, event } => {
                let (signals, mut blocked) = self.blocked();
                signals.handle_event(&mut blocked, &feed, event);
            }
            Seen::Failed { kind, reason, narrowed } => {
                if !matches!(reason, Reason::KindNotServed | Reason::Forbidden) {
                    self.session.probe_soon(self.cx.now);
                }
                if narrowed {
                    self.inventory.touch_kinds(|other| *other == kind);
                }
                self.wakeups.fire(Awaited::Reads);
            }
        }
    }

    fn handle_outcome(&mut self, outcome: Outcome) {
        let now = self.cx.now;
        match outcome {
            Outcome::Probe { number, result } => {
                if matches!(&result, Err(why) if matches!(why.reason, Reason::Unauthorized | Reason::CredentialsUnavailable))
                {
                    self.commands.push(Output::ReloadCredentials);
                }
                let changes = self.session.handle_probe(&self.cx, number, result);
                self.follow_session(changes);
            }
            Outcome::Discover { group, result } => {
                result.as_ref().err().inspect(|failure| self.session.suspect(now, failure));
                let changed = self.reads.handle_discovery(&mut self.cx, &group, result);
                self.wakeups.fire(Awaited::Reads);
                self.desired.discovered(&group, changed);
                if changed {
                    self.inventory.touch_kinds(|kind| *kind.group == *group);
                    self.blocked().1.wake_group(&group);
                }
            }
            Outcome::Apis(read) => {
                read.as_ref().err().inspect(|failure| self.session.suspect(now, failure));
                self.reads.handle_apis(&mut self.cx, read);
            }
            Outcome::Review { access, result } => {
                if let Some(wake) = self.reads.handle_review(now, &access, result.ok()) {
                    self.scheduler.blockers().wake_scope(Scope::Access(access), wake);
                }
            }
            Outcome::Lookup { query, result } => {
                match &result {
                    Ok(_) => self.survey_soon(),
                    Err(failure) => self.session.suspect(now, failure),
                }
                for reader in self.reads.handle_lookup(&mut self.cx, &query, result) {
                    let reads = self.desired.get(&reader).is_some_and(|source| source.render.queries.contains(&query));
                    if reads || self.desired.offloaded().is_running(&reader) {
                        self.desired.refresh(&reader, now);
                    }
                    self.reconsider(&reader, |task| task.reads_autoscalers);
                }
            }
            Outcome::Object { key, result, content } => {
                let Self { cx, session, desired, inventory, reads, scheduler, signals, wakeups, reporter, .. } = self;
                Completion { cx, session, desired, inventory, reads, scheduler, signals, wakeups, reporter }
                    .finish(&key, result, content);
            }
            Outcome::Render(recipe) => {
                self.desired.finish_render(&self.cx, &recipe, &mut self.inventory, &mut self.scheduler);
                self.wakeups.fire(Awaited::CostlyRender);
                self.wakeups.wake(recipe.source());
            }
        }
    }

    fn follow_session(&mut self, changes: Vec<SessionChange>) {
        let now = self.cx.now;
        for change in &changes {
            match change {
                SessionChange::WentOnline => {
                    self.scheduler.blockers().wake_where(Wake::Fixed, |_| true);
                    self.wakeups.fire(Awaited::Reads);
                }
                SessionChange::WentOffline => {
                    self.reads.disconnect(now);
                    self.commands.extend(self.reads.take_commands().into_iter().chain([Output::Disconnect]));
                    for (key, flight) in self.scheduler.abandon_flights(&self.cx) {
                        if !flight.action.only_looks() {
                            self.inventory.doubt(&key);
                        }
                        self.desired.task_mut(&flight.source, &key).map(|task| self.scheduler.land(&mut task.progress));
                    }
                }
                SessionChange::Replaced => {
                    self.reads.forget();
                    self.inventory.forget();
                    self.desired.forget_progress();
                    *self.scheduler.blockers() = Blockers::new(self.cx.tuning.retry, self.cx.rng.random());
                    self.guard = DeleteGuard::default();
                }
                SessionChange::Upgraded => {
                    self.reads.discover_again(now, trigger::SIGNAL);
                    self.revive(Trigger::Signal, |_, _| true);
                }
                SessionChange::OutageChanged => {}
            }
        }
        if !changes.is_empty() {
            self.reporter.hold_down(self.session.held_down());
            self.summarizer.survey_now(now);
            self.reconsider_all();
        }
    }

    /// Acts on the timers and events that only count while the member is online.
    fn tick(&mut self) {
        let now = self.cx.now;
        self.scheduler.blockers().tick(now);
        for kind in self.reads.tick(now) {
            self.inventory.touch_kinds(|other| *other == kind);
        }
        while let Some(name) = self.signals.pop_changed_crd(now) {
            let served = self.reads.kind_of_crd(&name);
            self.revive(Trigger::Signal, |kind, _| Some(kind) == served.as_ref());
        }
        self.guard.tick(&self.cx, &mut self.desired, &mut self.inventory);
        if self.renders_are_over() {
            self.wakeups.fire(Awaited::Renders);
        }
        if self.wakeups.has_fired() {
            self.kinds.list_all(now, &mut self.reads);
            self.survey_soon();
            for source in self.wakeups.take_fired() {
                self.reconsider(&source, |task| {
                    !matches!(task.progress.phase(), Phase::Done | Phase::Queued | Phase::Due)
                });
            }
        }
    }

    fn renders_are_over(&self) -> bool {
        self.wakeups.is_awaited(Awaited::Renders) && !self.desired.is_rendering()
    }

    fn render_some(&mut self) {
        let mut cost = 0;
        for _ in 0..RENDERS_PER_STEP {
            let Some(source) = (cost <= self.cx.offload.inline_cost()).then(|| self.desired.next_to_render()).flatten()
            else {
                return;
            };
            if self.desired.is_due(&source) {
                cost += self.reconciler(&source).0.render();
            }
            self.spread_changes();
            // At once, so that only one source's bodies are in memory at a time.
            self.reconcile(&source, true);
        }
    }

    fn reconcile(&mut self, key: &SourceKey, changes_totals: bool) {
        if self.desired.get(key).is_some_and(|source| matches!(source.role, Role::AwaitingLateCreate)) {
            match self.scheduler.flights().late_create_until(key, self.cx.now) {
                Some(until) => self.wakeups.wait(key, WaitingFor::Time(until)),
                None => self.desired.withdraw(key, &mut self.inventory, &mut self.scheduler),
            }
        }
        if self.session.is_online() {
            let (mut reconciler, reporter) = self.reconciler(key);
            reconciler.reconcile(reporter);
        } else if let (Some(source), Some((outage, _))) = (self.desired.get(key), self.session.outage()) {
            let is_at_rest = self.reporter.answer(source).is_some();
            match self.session.outage_is_news_at().filter(|at| is_at_rest && self.cx.now < *at) {
                Some(at) => self.wakeups.wait(key, WaitingFor::Time(at)),
                None => self.reporter.report_outage(source, outage),
            }
        }
        if self.desired.drop_if_idle(key) {
            self.reporter.forget(key);
        }
        if changes_totals {
            self.survey_soon();
        }
        self.spread_changes();
    }

    /// Carries what the inventory and the scheduler have noted to the parts that it concerns.
    fn spread_changes(&mut self) {
        for failure in self.scheduler.take_failures() {
            let (signals, mut blocked) = self.blocked();
            signals.follow(&mut blocked, &failure);
        }
        while let Some(reader) = self.inventory.pop_outdated_reader() {
            self.desired.refresh(&reader, self.cx.now);
        }
        while let Some(key) = self.inventory.pop_changed() {
            for user in self.inventory.users(&key) {
                self.desired.task_mut(user, &key).into_iter().for_each(|task| task.stale = true);
                self.wakeups.wake(user);
            }
        }
    }

    /// Has the `chosen` tasks of a source decided again.
    fn reconsider(&mut self, key: &SourceKey, chosen: impl Fn(&Task) -> bool) {
        if let Some(source) = self.desired.get_mut(key) {
            source.tasks.iter_mut().for_each(|(_, task)| task.stale |= chosen(task));
            self.wakeups.wake(key);
        }
    }

    fn reconsider_all(&mut self) {
        self.desired.keys().iter().for_each(|source| self.reconsider(source, |_| true));
    }

    fn revive(&mut self, trigger: Trigger, chosen: impl Fn(&GroupKind, &Task) -> bool) {
        self.desired.revive(&self.cx, trigger, chosen, &mut self.inventory, &mut self.scheduler);
    }

    fn retry_reads(&mut self) {
        self.session.probe_soon(self.cx.now);
        self.reads.retry(self.cx.now);
    }

    fn survey_soon(&mut self) {
        self.summarizer.survey_soon(&self.cx, self.inventory.keys().len());
    }

    fn reconciler<'a>(&'a mut self, source: &'a SourceKey) -> (Reconciler<'a>, &'a mut Reporter) {
        let Self { cx, desired, inventory, reads, kinds, scheduler, guard, wakeups, signals, reporter, .. } = self;
        (Reconciler { cx, source, desired, inventory, reads, kinds, scheduler, guard, wakeups, signals }, reporter)
    }

    fn blocked(&mut self) -> (&mut Signals, Blocked<'_>) {
        let Self { cx, signals, reads, inventory, scheduler, .. } = self;
        (signals, Blocked { now: cx.now, reads, inventory, blockers: scheduler.blockers() })
    }
}
