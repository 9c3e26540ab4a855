//! Wires the host's parts together. Each part owns its state and returns what changed; this passes that on.
//!
//! Feed it with the `handle_*` methods, then call [`Coordinator::advance`], then drain
//! [`Coordinator::poll_action`]; do so again by [`Coordinator::next_wakeup`] at the latest.
//! Until the host's lists are complete it tells workers nothing and writes nothing.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{
    agenda::{Action, Agenda, HostFeed, Timer},
    calls::{CallOutcome, HostCall},
    definitions::DefinitionRegistry,
    downloads::Downloads,
    history::{History, RevisionStore},
    members::{MemberRegistry, Registered},
    plan_queue::{PlanReason, PlanRequest, Priority},
    planner::{Planner, is_listed},
    publisher::Publisher,
    registration::Registration,
    rendering::RenderedCharts,
    sources::{SourceChange, SourceStore},
    supplies::Supplies,
    templates::Templates,
    watches::HostWatches,
    write::{Write, WriteTarget},
    writer::{Lane, Writer},
};
use crate::{
    api::{FEDERATED_DEFINITION, MEMBER_CLUSTER},
    model::{GroupKind, Refusal, Resource, Retry, SourceKey},
    plan::{self, Content, Heard, Now},
    protocol::{Report, Summary},
    runtime::{Budget, Event, Offload, Watch, WorkerId},
    telemetry::Metrics,
};

/// How long workers wait at the start for templates and instances, so that each knows every claim
/// before it deletes anything.
const START_WAIT: Duration = Duration::from_secs(2);
const HOST_UID_RETRY: Duration = Duration::from_millis(500);
/// How many sources are planned at each priority before other events get a turn.
const SLICES: [(Priority, usize); 2] = [(Priority::Urgent, 256), (Priority::Bulk, 32)];

pub struct Coordinator {
    sources: SourceStore,
    templates: Templates,
    downloads: Downloads,
    history: History,
    definitions: DefinitionRegistry,
    members: MemberRegistry,
    watches: HostWatches,
    planner: Planner,
    publisher: Publisher,
    writer: Writer,
    agenda: Agenda,
    metrics: Metrics,
    budget: Budget,
    /// The backoff of downloads and renderings.
    retry: Retry,
    /// The time of the last [`Self::advance`].
    advanced: Instant,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The host's lists are not complete.
    Listing,
    /// Sources are planned, and workers wait for templates and instances.
    Loading,
    /// The first workers have waited long enough, and start as soon as their orders are planned.
    Overdue,
    Running,
}

impl Coordinator {
    /// `namespace` is where revisions are stored.
    pub fn new(now: Now, registration: Registration, namespace: String, metrics: Metrics, offload: Offload) -> Self {
        let mut agenda = Agenda::default();
        let (budget, sources) = (offload.budget().clone(), SourceStore::new(offload, &mut agenda));
        for (feed, kind) in [(HostFeed::Definitions, FEDERATED_DEFINITION), (HostFeed::Members, MEMBER_CLUSTER)] {
            agenda.push(Action::Follow(feed, Watch::all(Resource::own(kind))));
        }
        agenda.call(HostCall::HostUid);
        let mut coordinator = Self {
            sources,
            templates: Templates::default(),
            downloads: Downloads::default(),
            history: History::new(
                RevisionStore { namespace, federation: registration.config.federation.clone() },
                &mut agenda,
            ),
            definitions: DefinitionRegistry::default(),
            members: MemberRegistry::default(),
            watches: HostWatches::default(),
            planner: Planner::default(),
            publisher: Publisher::default(),
            writer: Writer::default(),
            agenda,
            metrics,
            budget,
            retry: registration.config.tuning.retry,
            advanced: now.instant,
            stage: Stage::Listing,
        };
        coordinator.handle_registration(now, registration);
        coordinator
    }

    pub fn handle_registration(&mut self, now: Now, registration: Registration) {
        self.retry = registration.config.tuning.retry;
        if registration.config.tenancy != self.members.roster().tenancy {
            self.downloads.users().iter().for_each(|key| self.sources.mark_stale(key));
        }
        let Registered { left, concerns_all } = self.members.handle_registration(registration);
        for member in left {
            let has_moved = self.members.is_registered(&member);
            self.sources.all_mut().for_each(|source| source.forget(&member, has_moved));
            self.planner.forget_member(&member);
            self.metrics.set_paused(&member, false, false);
        }
        self.sources.set_tags(self.members.roster().tags.clone());
        if concerns_all {
            self.replan_all(now.instant);
        }
    }

    pub fn handle_event(&mut self, now: Now, feed: &HostFeed, event: Event) {
        let (now, agenda) = (now.instant, &mut self.agenda);
        self.watches.handle_event(feed, &event, now);
        match feed {
            HostFeed::Sources(kind) => {
                let changes = self.sources.handle_event(kind, event, &mut self.templates, agenda);
                changes.into_iter().for_each(|change| self.source_changed(change, now));
            }
            HostFeed::Definitions => self.definitions.handle_event(event, self.budget.limits(), &mut self.writer),
            HostFeed::Members => {
                if matches!(event, Event::Synced) {
                    self.writer.wake(now);
                }
                self.members.handle_event(event, &mut self.writer);
            }
            HostFeed::Templates(kind) => self.templates.handle_event(kind, event, now, agenda),
            HostFeed::Revisions => self.history.handle_event(event, agenda),
        }
    }

    pub fn handle_outcome(&mut self, now: Now, outcome: CallOutcome) {
        let (now, agenda) = (now.instant, &mut self.agenda);
        match outcome {
            CallOutcome::Write(write, reply) => self.handle_written(*write, reply, now),
            CallOutcome::Event => self.writer.event_finished(),
            CallOutcome::HostUid(Ok(uid)) => self.members.set_host_uid(uid),
            CallOutcome::HostUid(Err(_)) => agenda.set(now + HOST_UID_RETRY, Timer::HostUid),
            CallOutcome::Uninstalling(kind, going) => {
                for key in self.sources.handle_uninstall(&kind, going, now, agenda) {
                    self.planner.request(&key, Priority::Urgent, PlanReason::Recheck, now);
                }
            }
            CallOutcome::Serve(job, served) => self.definitions.handle_served(job, served, now, agenda),
            CallOutcome::Discover(kind, served) => self.templates.handle_discovery(kind, served, now, agenda),
            CallOutcome::Read(query, found) => self.templates.handle_read(query, found, now, agenda),
            CallOutcome::Built(key, ticket, Some(built)) => {
                // The templates that it was built from may have changed just now.
                self.advance_templates(now);
                self.sources.handle_built((&key, &ticket), built, &self.templates, &self.metrics);
                self.planner.follow_up(&key, PlanReason::Outdated, now);
            }
            CallOutcome::Built(.., None) => {}
            CallOutcome::Compiled(name, id, result) => self.definitions.handle_compiled(&name, id, result),
            CallOutcome::Fetched(request, result) => {
                self.metrics.content_fetched(request.download.origin(), result.is_ok());
                let users = self.downloads.handle_fetched(&request, result, (now, self.retry), agenda);
                users.iter().for_each(|key| self.rebuild(key, now));
            }
            CallOutcome::History(key, done) => {
                self.history.handle_done(key.clone(), done, self.sources.get_mut(&key), (now, self.retry), agenda);
            }
            CallOutcome::Dismissed(member, ticket, answer) => {
                self.members.handle_dismissed(member, &ticket, answer, now)
            }
            CallOutcome::Rendered(rendered) => {
                let RenderedCharts { key, id, ticket, result, outcomes } = *rendered;
                outcomes.into_iter().for_each(|is_done| self.metrics.chart_rendered(is_done));
                let (charts, awaited) = (self.planner.charts(), (&key, id, &ticket));
                if result.is_some_and(|result| charts.handle_rendered(awaited, result, (now, self.retry), agenda)) {
                    self.planner.follow_up_spaced(&key, agenda, now);
                }
            }
        }
    }

    pub fn handle_report(&mut self, now: Now, worker: WorkerId, key: SourceKey, report: Report) {
        let Some(member) = self.members.name_of(worker) else { return };
        let by_agent = self.members.roster().has_agent(&member);
        match self.planner.handle_report((&member, by_agent), key.clone(), report, &mut self.sources, &self.definitions)
        {
            Heard::Nothing => {}
            Heard::Routine if self.publisher.is_waiting(&key) => {}
            Heard::Routine | Heard::News => self.planner.follow_up_spaced(&key, &mut self.agenda, now.instant),
            Heard::All => self.planner.follow_up(&key, PlanReason::Progress, now.instant),
        }
    }

    pub fn handle_summary(&mut self, now: Now, worker: WorkerId, summary: Summary) {
        if let Some(name) = self.members.name_of(worker) {
            for key in self.planner.charts().handle_summary(&name, &summary) {
                self.planner.follow_up_spaced(&key, &mut self.agenda, now.instant);
            }
        }
        self.members.handle_summary(worker, summary, now.instant);
    }

    /// Does what has become due, up to a slice of any bulk work.
    pub fn advance(&mut self, now: Now) {
        self.advanced = now.instant;
        while let Some(timer) = self.agenda.pop_due(now.instant) {
            self.handle_timer(timer, now.instant);
        }
        if self.watches.tick(now.instant) {
            self.sources
                .keys()
                .for_each(|key| self.planner.request(key, Priority::Bulk, PlanReason::Recheck, now.instant));
        }
        self.metrics.set_host_ready(self.is_started() && self.watches.is_clear());
        if self.stage == Stage::Listing {
            if !(self.sources.is_listed() && self.definitions.is_listed() && self.members.is_listed()) {
                return;
            }
            self.stage = Stage::Loading;
            self.metrics.set_host_ready(self.watches.is_clear());
            self.agenda.set(now.instant + START_WAIT, Timer::Start);
        }
        self.advance_definitions(now.instant);
        self.advance_templates(now.instant);
        self.advance_members(now);
        self.advance_history(now.instant);
        self.advance_plans(now);
        self.advance_history(now.instant);
        self.ask_for_apis(now);
        if !self.planner.is_busy() {
            self.members.resume_workers();
        }
        self.start_workers(now.instant);
        self.start_writes(now);
        self.sources.publish_metrics(&self.metrics);
        self.definitions.publish_metrics(&self.sources, &self.metrics);
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.agenda.pop().inspect(|action| {
            if let Action::Unfollow(feed) = action {
                self.watches.forget(feed);
            }
        })
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        if !self.is_started() {
            return self.agenda.next_timer();
        }
        let busy = self.planner.is_busy().then_some(self.advanced);
        [busy, self.agenda.next_timer(), self.watches.next_wakeup(), self.writer.next_wakeup(self.advanced)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Whether the host's lists are complete.
    pub fn is_started(&self) -> bool {
        self.stage != Stage::Listing
    }

    /// Whether stopping now would lose no write that is under way.
    pub fn is_flushed(&self) -> bool {
        self.writer.is_idle()
    }

    fn handle_timer(&mut self, timer: Timer, now: Instant) {
        let (writer, agenda) = (&mut self.writer, &mut self.agenda);
        match timer {
            Timer::Plan(key) => self.planner.handle_timer(&key, now),
            Timer::Deferred(key) => {
                let deferred = self.planner.take_deferred(&key, now);
                deferred.inspect(|request| self.planner.request(&key, request.priority, request.trigger, now));
            }
            Timer::Status(key) => self.consider_status(&key, false, now),
            Timer::Write(target) => writer.request(target, Lane::Retry),
            Timer::Uninstall(kind) => self.sources.retry_uninstall(&kind, agenda),
            Timer::Templates(kind) => self.templates.handle_timer(&kind, now, agenda),
            Timer::Downloads => self.downloads.handle_timer(now, agenda),
            Timer::Charts(key) => {
                self.planner.charts().handle_timer(&key);
                self.planner.request(&key, Priority::Bulk, PlanReason::Recheck, now);
            }
            Timer::Serve(name) => self.definitions.handle_serve_timer(&name, agenda),
            Timer::Count(name) => {
                self.definitions.handle_count_timer(name, self.planner.is_busy(), writer, agenda, now)
            }
            Timer::Member(name) => self.members.handle_timer(name),
            Timer::Admission => self.members.handle_admission_timer(),
            Timer::Freezes => self.members.handle_freeze_timer(),
            Timer::History => self.history.handle_timer(),
            Timer::HostUid => agenda.call(HostCall::HostUid),
            Timer::Start if self.stage == Stage::Loading && self.members.has_waiting_workers() => {
                self.stage = Stage::Overdue
            }
            Timer::Start => self.stage = Stage::Running,
        }
    }

    fn source_changed(&mut self, change: SourceChange, now: Instant) {
        match change {
            SourceChange::Observed { key, edited, listed } => {
                let priority = if listed { Priority::Bulk } else { Priority::Urgent };
                // Before any plan: a source that it depends on may be the next to be planned, and must wait for it.
                self.sources.get(&key).into_iter().for_each(|it| self.planner.index_dependencies(it, priority, now));
                self.planner.request(
                    &key,
                    priority,
                    if edited { PlanReason::Outdated } else { PlanReason::Progress },
                    now,
                );
                self.recount(key.kind(), now);
                self.writer.reset(&WriteTarget::Source(key));
            }
            SourceChange::Dropped(source) => {
                self.downloads.want(&source.key, Vec::new(), &mut self.agenda);
                self.history.forget_source(&source, &mut self.templates, &mut self.agenda);
                self.publisher.forget(&source.key, &mut self.agenda);
                self.writer.reset(&WriteTarget::Source(source.key.clone()));
                self.recount(source.key.kind(), now);
                self.planner.forget_source(*source, &mut self.agenda, now);
            }
            SourceChange::Listed(kind) => {
                self.planner.lists_changed(&self.sources, &self.definitions, now);
                if let Some(name) = self.sources.kind(&kind).and_then(|kind| kind.definition()) {
                    self.writer.request(WriteTarget::Definition(name.clone()), Lane::Fleet);
                }
            }
            SourceChange::ListFailed(kind) => {
                self.planner.lists_changed(&self.sources, &self.definitions, now);
                self.recount(&kind, now);
            }
            SourceChange::NotServed(definition) => self.definitions.serve(&definition, &mut self.agenda),
        }
    }

    fn advance_definitions(&mut self, now: Instant) {
        let served = self.definitions.advance(&mut self.writer, &mut self.agenda);
        // Workers hear of a kind before its CRD is created, so no confined source can write an instance of it.
        if let Some(kinds) = self.definitions.take_kinds() {
            self.members.set_instance_kinds(kinds);
        }
        let Some(served) = served else { return };
        self.sources.set_instance_kinds(served, &mut self.agenda).iter().for_each(|key| self.rebuild(key, now));
        self.planner.lists_changed(&self.sources, &self.definitions, now);
    }

    fn advance_templates(&mut self, now: Instant) {
        for user in self.templates.take_changed() {
            match History::source_of(&user) {
                Some(key) => self.planner.follow_up(&key, PlanReason::Recheck, now),
                None => self.rebuild(&user, now),
            }
        }
        for key in self.templates.take_doubted() {
            self.planner.request(&key, Priority::Bulk, PlanReason::Recheck, now);
        }
        // Workers hear of a template before any order that uses it.
        if self.templates.uids_changed() && self.members.may_include_host() {
            self.members.set_templates(self.templates.take_uids());
        }
    }

    fn advance_members(&mut self, now: Now) {
        let changes = self.members.advance(&mut self.writer, &mut self.agenda, now);
        for member in &changes.relabelled {
            let concerned = self.sources.all().filter(|source| source.is_placed_on(member));
            self.metrics.repropagation("cluster", concerned.count() as u64);
        }
        for (name, member) in changes.paused.iter().filter_map(|name| self.members.roster().members.get_key_value(name))
        {
            self.metrics.set_paused(name, member.suspended, member.freeze.is_some());
        }
        for member in &changes.taken_over {
            self.sources.all_mut().for_each(|source| source.note_takeover(member));
        }
        if changes.reach {
            self.planner.health_changed(now.instant);
        }
        if changes.placement {
            self.replan_all(now.instant);
        }
    }

    fn advance_history(&mut self, now: Instant) {
        let exists = |key: &SourceKey, uid: &str| {
            let is_there = self.sources.get(key).is_some_and(|source| *source.uid == *uid);
            (is_there || is_listed(key.kind(), &self.sources, &self.definitions)).then_some(is_there)
        };
        for key in self.history.advance(exists, &mut self.agenda) {
            self.planner.follow_up(&key, PlanReason::Recheck, now);
        }
    }

    fn advance_plans(&mut self, now: Now) {
        for (priority, slice) in SLICES {
            for _ in 0..slice {
                let Some(next) = self.planner.next(priority) else { break };
                self.plan(&next, now);
            }
        }
        self.send_instructions();
    }

    fn ask_for_apis(&mut self, now: Now) {
        let demand = self.planner.charts().take_demand();
        if !demand.is_empty() {
            demand.into_iter().for_each(|(member, is_wanted)| self.members.set_wants_apis(member, is_wanted));
            self.advance_members(now);
        }
    }

    fn send_instructions(&mut self) {
        for (member, key, instruction) in self.planner.take_instructions() {
            self.members.send(&member, key, instruction);
        }
    }

    fn plan(&mut self, next @ (key, _): &(SourceKey, PlanRequest), now: Now) {
        let (sources, roster) = (&mut self.sources, self.members.roster());
        let (templates, downloads, tenancy) = (&mut self.templates, &mut self.downloads, roster.tenancy.as_ref());
        sources.build(key, &mut Supplies { templates, downloads, tenancy, agenda: &mut self.agenda }, &self.metrics);
        sources.resolve_history(key, &mut self.history, &mut self.templates, &mut self.agenda);
        if let Some(trigger) = sources.get_mut(key).and_then(|source| plan::follow_history(source, roster, now)) {
            tracing::warn!(source = %key, to = sources.get(key).and_then(|it| it.spec.target()), trigger, "rolling back");
            self.metrics.rollback_started(trigger);
        }
        let planned = self.planner.plan(next, sources, &self.definitions, roster, &mut self.agenda, now);
        let Some((renewed, source)) = planned.zip(sources.get_mut(key)) else { return };
        if self.history.follow_plan(source) {
            self.planner.follow_up(key, PlanReason::Recheck, now.instant);
        }
        if self.publisher.consider_record(source, roster, self.planner.priority(key), &mut self.writer) {
            self.planner.request(key, Priority::Bulk, PlanReason::Recheck, now.instant);
        } else {
            self.consider_status(key, renewed, now.instant);
        }
        self.recount(key.kind(), now.instant);
    }

    fn start_workers(&mut self, now: Instant) {
        let is_read = || self.definitions.are_settled() && self.sources.is_listed() && !self.templates.is_loading();
        let loaded = || is_read() && !self.downloads.is_loading() && !self.sources.is_building();
        let has_waited = matches!(self.stage, Stage::Overdue | Stage::Running);
        if self.members.has_waiting_workers() && !self.planner.is_busy() && (has_waited || loaded()) {
            // A host with no sign of an earlier process is not searched for former agents, since it would refuse a read
            // of Secrets for each member.
            let had_predecessor = std::mem::replace(&mut self.stage, Stage::Running) != Stage::Running
                && (self.members.has_stored_members() || self.sources.all().any(|it| it.record.has_finalizer()));
            self.members.set_templates(self.templates.take_uids());
            let on_record = |member: &str| plan::kinds_on_record(member, self.sources.all());
            self.members.start_workers(on_record, had_predecessor, &mut self.agenda, now);
        }
    }

    fn start_writes(&mut self, now: Now) {
        while let Some(target) = self.writer.next(now.instant) {
            if let WriteTarget::Source(key) = &target
                && let Some(request) = self.planner.take_deferred(key, now.instant)
            {
                self.plan(&(key.clone(), request), now);
                self.send_instructions();
            }
            let (sources, writer) = (&mut self.sources, &self.writer);
            let write = match &target {
                // One that waits for a plan is out of date. The plan asks again.
                WriteTarget::Source(key) if self.planner.is_queued(key) => None,
                WriteTarget::Source(key) => {
                    let blind =
                        self.watches.blind_for(key).or_else(|| self.templates.blind_for(sources.references(key)));
                    self.publisher.next_write(key, sources, self.members.roster(), blind, writer, now)
                }
                WriteTarget::Definition(name) => self.definitions.next_write(name, sources, writer, now),
                WriteTarget::Member(name) => self.members.next_write(name, writer, now),
            };
            if let Some(write) = write {
                self.writer.started(&write, now.instant);
                self.agenda.call(HostCall::Write(Box::new(write)));
            }
        }
        if let Some(event) = self.writer.next_event() {
            self.agenda.call(HostCall::Event(event));
        }
    }

    fn handle_written(&mut self, mut write: Write, reply: Result<Value, Refusal>, now: Instant) {
        let (target, writer) = (write.target.clone(), &mut self.writer);
        if write.is_status() && reply.as_ref().is_err_and(|refusal| !write.is_stale(refusal)) {
            self.metrics.status_refused();
        }
        match writer.finished(&write, reply.as_ref().err(), now) {
            Some(retry) => self.agenda.set(retry, Timer::Write(target.clone())),
            None => std::mem::take(&mut write.events).into_iter().for_each(|event| writer.record(event)),
        }
        match target {
            WriteTarget::Source(key) => {
                let recorded = self.publisher.handle_written(&key, write, &reply, &mut self.sources, writer);
                if reply.is_ok() && !recorded && self.sources.get(&key).is_some_and(Planner::is_wide) {
                    return self.planner.follow_up_spaced(&key, &mut self.agenda, now);
                }
                self.planner.follow_up(&key, if recorded { PlanReason::Progress } else { PlanReason::Recheck }, now);
            }
            WriteTarget::Definition(name) => {
                if let Ok(reply) = &reply {
                    self.definitions.handle_written(&name, write, reply);
                }
                writer.request(WriteTarget::Definition(name), Lane::Fleet);
            }
            WriteTarget::Member(name) => self.members.handle_written(name, write, &reply, writer),
        }
    }

    /// Has the revision built again when the source's turn comes.
    fn rebuild(&mut self, key: &SourceKey, now: Instant) {
        self.sources.mark_stale(key);
        // One that is waiting for its first revision is still on its way from an edit.
        let unbuilt = self.sources.get(key).is_some_and(|source| matches!(source.spec.own.content, Content::Unknown));
        self.planner.request(
            key,
            if unbuilt { self.planner.priority(key) } else { Priority::Bulk },
            PlanReason::Outdated,
            now,
        );
    }

    fn replan_all(&mut self, now: Instant) {
        self.sources.keys().for_each(|key| self.planner.request(key, Priority::Bulk, PlanReason::Outdated, now));
    }

    fn consider_status(&mut self, key: &SourceKey, renewed: bool, now: Instant) {
        if let Some(source) = self.sources.get(key) {
            let priority = self.planner.priority(key);
            self.publisher.consider_status(source, renewed, priority, &mut self.writer, &mut self.agenda, now);
        }
    }

    fn recount(&mut self, kind: &GroupKind, now: Instant) {
        self.definitions.recount(kind, &self.sources, &mut self.writer, &mut self.agenda, now);
    }
}
