//! Plans sources as their inputs change, and knows whose plan depends on whose.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    agenda::{Agenda, Timer},
    charts::Charts,
    definitions::DefinitionRegistry,
    missing::MissingSources,
    plan_queue::{PlanQueue, PlanReason, PlanRequest, Priority},
    sources::SourceStore,
};
use crate::{
    api::Reason,
    model::{GroupKind, Hash, SourceKey},
    plan::{
        self, Context, Dispatch, Heard, Lifecycle, Now, Others, RecentPrunes, Roster, Source, Unread,
        fleet::Dependencies,
    },
    protocol::{Instruction, Report},
};

/// A plan costs by its members. So with more than a few, reports bring on one plan in this time for each member.
const FEW_MEMBERS: usize = 16;
const SPACING_PER_MEMBER: Duration = Duration::from_micros(250);

#[derive(Default)]
pub struct Planner {
    queue: PlanQueue,
    /// The last sequence number given to an order.
    seq: u64,
    dependencies: Dependencies,
    missing: MissingSources,
    recent_prunes: RecentPrunes,
    charts: Charts,
    /// The sources whose last orders came from a single edit. What follows from those is urgent too.
    urgent: HashSet<SourceKey>,
    /// The sources whose plan reads the members' health.
    health_readers: BTreeSet<SourceKey>,
    /// When a rollout or a failover is next due.
    wakeups: HashMap<SourceKey, Instant>,
    /// For a source with many members, when reports may next have it planned, and whether some wait for that.
    spacings: HashMap<SourceKey, (Instant, bool)>,
    /// The fault of a whole source that was last logged.
    logged: HashMap<SourceKey, Hash>,
    /// For the workers: the member, the source that it is about, and what to do.
    outbox: Vec<(Arc<str>, SourceKey, Instruction)>,
}

impl Planner {
    pub fn request(&mut self, key: &SourceKey, priority: Priority, trigger: PlanReason, now: Instant) {
        self.queue.push(key, priority, trigger, now);
    }

    /// For what follows from the source's last orders, at their priority.
    pub fn follow_up(&mut self, key: &SourceKey, trigger: PlanReason, now: Instant) {
        self.queue.push(key, self.priority(key), trigger, now);
    }

    pub fn next(&mut self, priority: Priority) -> Option<(SourceKey, PlanRequest)> {
        self.queue.pop(priority)
    }

    pub fn take_instructions(&mut self) -> Vec<(Arc<str>, SourceKey, Instruction)> {
        std::mem::take(&mut self.outbox)
    }

    /// A plan gives each member what its charts print, so this part sits between placing and deciding.
    pub fn charts(&mut self) -> &mut Charts {
        &mut self.charts
    }

    pub fn priority(&self, key: &SourceKey) -> Priority {
        if self.urgent.contains(key) { Priority::Urgent } else { Priority::Bulk }
    }

    pub fn is_queued(&self, key: &SourceKey) -> bool {
        self.queue.get(key).is_some()
    }

    /// Whether its plans are spaced.
    pub fn is_wide(source: &Source) -> bool {
        source.width() > FEW_MEMBERS
    }

    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Like [`Self::follow_up`], but put off if the source has many members and has just been planned.
    pub fn follow_up_spaced(&mut self, key: &SourceKey, agenda: &mut Agenda, now: Instant) {
        match self.spacings.get_mut(key).filter(|(next, _)| now < *next) {
            Some((next, is_deferred)) => {
                *is_deferred = true;
                agenda.set(*next, Timer::Deferred(key.clone()));
            }
            None => self.follow_up(key, PlanReason::Progress, now),
        }
    }

    /// The request for a plan that was put off, if there is one.
    pub fn take_deferred(&mut self, key: &SourceKey, now: Instant) -> Option<PlanRequest> {
        let is_deferred = self.spacings.get_mut(key).is_some_and(|(_, is_deferred)| std::mem::take(is_deferred));
        is_deferred.then(|| PlanRequest { priority: self.priority(key), trigger: PlanReason::Progress, seen: now })
    }

    /// Takes a report, at a cost that does not grow with the source's members. Returns what it means for the plan.
    pub fn handle_report(
        &mut self,
        (member, by_agent): (&Arc<str>, bool),
        key: SourceKey,
        report: Report,
        sources: &mut SourceStore,
        definitions: &DefinitionRegistry,
    ) -> Heard {
        if let Some(source) = sources.get_mut(&key).filter(|source| !source.is_released()) {
            // Otherwise an agent could put itself into any source's status, and hold up its deletion.
            if by_agent && report == Report::Unassigned && !source.is_planned_for(member) {
                self.missing.add(&key, member);
                return Heard::News;
            }
            let is_watched = || self.dependencies.has_any(&key) || self.dependencies.dependents(&key).next().is_some();
            return match source.record_report(member, report) {
                Heard::Routine if is_watched() => Heard::News,
                heard => heard,
            };
        }
        if report == Report::Unassigned {
            self.missing.add(&key, member);
            if is_listed(key.kind(), sources, definitions) {
                self.outbox.push((member.clone(), key, Instruction::SourceMissing));
            } else {
                self.missing.add_undecided(key);
            }
        }
        Heard::Nothing
    }

    pub fn handle_timer(&mut self, key: &SourceKey, now: Instant) {
        self.wakeups.remove(key);
        self.request(key, Priority::Bulk, PlanReason::Recheck, now);
    }

    /// A member has gone down or come back.
    pub fn health_changed(&mut self, now: Instant) {
        self.health_readers.iter().for_each(|key| self.queue.push(key, Priority::Bulk, PlanReason::Recheck, now));
    }

    /// More is known about which sources exist, which strays, dependents and removals may have waited for.
    pub fn lists_changed(&mut self, sources: &SourceStore, definitions: &DefinitionRegistry, now: Instant) {
        for key in self.missing.take_undecided() {
            if sources.get(&key).is_some() {
                self.request(&key, Priority::Bulk, PlanReason::Recheck, now);
            } else if is_listed(key.kind(), sources, definitions) {
                let holders = self.missing.holders(&key);
                self.outbox.extend(holders.map(|member| (member.clone(), key.clone(), Instruction::SourceMissing)));
            } else {
                self.missing.add_undecided(key);
            }
        }
        for key in sources.keys() {
            if self.dependencies.has_any(key) || sources.get(key).is_some_and(Source::is_leaving_a_member) {
                self.queue.push(key, Priority::Bulk, PlanReason::Recheck, now);
            }
        }
    }

    pub fn forget_member(&mut self, member: &Arc<str>) {
        self.charts.forget_member(member);
        self.missing.forget_member(member);
        self.recent_prunes.remove(member);
        self.outbox.retain(|(name, ..)| name != member);
    }

    /// The source is gone from the host. Whatever it has not cleaned up is left as it is.
    pub fn forget_source(&mut self, mut source: Source, agenda: &mut Agenda, now: Instant) {
        let key = source.key.clone();
        let dependents: Vec<_> = self.dependencies.dependents(&key).cloned().collect();
        for other in dependents.into_iter().chain(self.dependencies.set(&key, &[])) {
            self.request(&other, Priority::Urgent, PlanReason::Recheck, now);
        }
        self.charts.forget_source(&key);
        self.health_readers.remove(&key);
        self.urgent.remove(&key);
        self.logged.remove(&key);
        self.spacings.remove(&key);
        self.set_wakeup(&key, None, agenda);
        self.send_final(&mut source);
    }

    /// Records what the source depends on.
    pub fn index_dependencies(&mut self, source: &Source, priority: Priority, now: Instant) {
        for other in self.dependencies.set(&source.key, &source.depends_on()) {
            self.request(&other, priority, PlanReason::Recheck, now);
        }
    }

    /// Plans one source. Returns whether some member has something new to answer; `None` if the source is gone.
    pub fn plan(
        &mut self,
        (key, request): &(SourceKey, PlanRequest),
        sources: &mut SourceStore,
        definitions: &DefinitionRegistry,
        roster: &Roster,
        agenda: &mut Agenda,
        now: Now,
    ) -> Option<bool> {
        let (source, priority) = (sources.get_mut(key)?, request.priority);
        if source.is_released() {
            self.send_final(source);
            self.notify_neighbours(key, sources, priority, now.instant);
            return None;
        }
        self.index_dependencies(source, priority, now.instant);
        // Their copies may have been pruned since. A worker that still has any says so when it is no longer told otherwise.
        let (agents, holders): (Vec<_>, Vec<_>) =
            self.missing.remove(key).into_iter().partition(|it| roster.has_agent(it));
        self.outbox.extend(holders.into_iter().map(|member| (member, key.clone(), Instruction::Withdraw)));
        plan::place(source, roster, &mut self.recent_prunes);
        self.charts.resolve(source, roster, agenda);

        let others = &Neighbours { sources, definitions, queue: &self.queue };
        let decision =
            plan::decide(sources.get(key)?, &Context { now, roster, dependencies: &self.dependencies, others });
        self.set_wakeup(key, decision.wake, agenda);
        if decision.reads_health {
            self.health_readers.insert(key.clone());
        } else {
            self.health_readers.remove(key);
        }

        let source = sources.get_mut(key)?;
        let dispatch = Dispatch { seq: &mut self.seq, bulk: priority == Priority::Bulk, seen: request.seen };
        let committed = plan::commit(source, decision, roster, dispatch);
        self.outbox.extend(committed.instructions.into_iter().map(|(member, it)| (member, key.clone(), it)));
        let unplanned = agents.into_iter().filter(|member| !source.is_planned_for(member));
        self.outbox.extend(unplanned.map(|member| (member, key.clone(), Instruction::SourceMissing)));
        if priority == Priority::Urgent {
            self.urgent.insert(key.clone());
        } else if committed.renewed {
            self.urgent.remove(key);
        }
        self.log_fault(source);
        let was_deferred = self.spacings.remove(key).is_some_and(|(_, is_deferred)| is_deferred);
        if Self::is_wide(source) {
            self.spacings.insert(key.clone(), (now.instant + SPACING_PER_MEMBER * source.width() as u32, false));
        }
        if was_deferred || request.trigger >= PlanReason::Progress || committed.renewed || committed.notes_changed {
            self.notify_neighbours(key, sources, priority, now.instant);
        }
        Some(committed.renewed)
    }

    fn send_final(&mut self, source: &mut Source) {
        for (member, instruction) in plan::final_instructions(source) {
            if matches!(instruction, Instruction::SourceMissing) {
                self.missing.add(&source.key, &member);
            }
            self.outbox.push((member, source.key.clone(), instruction));
        }
    }

    /// Plans again those that depend on `key`, and those that it depends on and that may be waiting for it to leave.
    fn notify_neighbours(&mut self, key: &SourceKey, sources: &SourceStore, priority: Priority, now: Instant) {
        let leaving = |other: &&SourceKey| sources.get(other).is_some_and(Source::is_leaving_a_member);
        for other in self.dependencies.dependents(key).chain(self.dependencies.dependencies(key).filter(leaving)) {
            self.queue.push(other, priority, PlanReason::Recheck, now);
        }
    }

    fn set_wakeup(&mut self, key: &SourceKey, at: Option<Instant>, agenda: &mut Agenda) {
        if let Some(earlier) = self.wakeups.remove(key) {
            agenda.cancel(earlier, Timer::Plan(key.clone()));
        }
        if let Some(at) = at {
            self.wakeups.insert(key.clone(), at);
            agenda.set(at, Timer::Plan(key.clone()));
        }
    }

    /// A broken definition is logged once, not for each of its instances.
    fn log_fault(&mut self, source: &Source) {
        let failure = match &source.life {
            Lifecycle::CheckingUninstall(failure) => failure.as_deref(),
            _ => source.failure().filter(|failure| failure.reason != Reason::DefinitionInvalid),
        };
        let Some(failure) = failure else {
            self.logged.remove(&source.key);
            return;
        };
        let hash = Hash::of_bytes(failure.message.as_bytes());
        if self.logged.insert(source.key.clone(), hash) != Some(hash) {
            let (reason, error) = (failure.reason.as_str(), &*failure.message);
            tracing::warn!(source = %source.key, reason, error, "the source is held; its copies stay as they are");
        }
    }
}

struct Neighbours<'a> {
    sources: &'a SourceStore,
    definitions: &'a DefinitionRegistry,
    queue: &'a PlanQueue,
}

impl Others for Neighbours<'_> {
    fn source(&self, key: &SourceKey) -> Option<&Source> {
        self.sources.get(key)
    }

    fn is_planned(&self, key: &SourceKey) -> bool {
        self.queue.get(key).is_none_or(|request| request.trigger < PlanReason::Outdated)
    }

    fn unread_dependents(&self, key: &SourceKey) -> Option<Unread<'_>> {
        self.definitions.unread_dependents(key, self.sources)
    }

    fn is_listed(&self, kind: &GroupKind) -> bool {
        is_listed(kind, self.sources, self.definitions)
    }
}

/// Whether a source of this kind that is not found is known not to exist.
pub fn is_listed(kind: &GroupKind, sources: &SourceStore, definitions: &DefinitionRegistry) -> bool {
    sources.kind(kind).map_or_else(|| definitions.are_settled(), |kind| kind.is_listed())
}
