//! Plans sources as their inputs change, single edits first, and carries the results to the workers.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use super::{agenda::Timer, coordinator::Coordinator};
use crate::{
    api::Reason,
    model::{GroupKind, Hash, SourceKey},
    plan::{self, Context, Dispatch, Life, Now, Others, Source},
    protocol::{Instruction, Report},
    runtime::WorkerId,
};

/// How many sources of a bulk change are planned before other events get a turn.
const SLICE: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// A single edit.
    Urgent,
    /// A start, a definition, a template or the config.
    Bulk,
}

#[derive(Default)]
pub struct Planning {
    urgent: VecDeque<SourceKey>,
    bulk: VecDeque<SourceKey>,
    seq: u64,
    /// Members that hold copies of a source which is not known. Should it appear, they get real orders.
    holders: HashMap<SourceKey, BTreeSet<Arc<str>>>,
    /// Of those sources, the ones that are not known to be absent yet.
    undecided: BTreeSet<SourceKey>,
}

impl Planning {
    pub fn forget_member(&mut self, member: &str) {
        self.holders.retain(|_, members| !members.remove(member) || !members.is_empty());
    }
}

impl Coordinator {
    pub fn handle_report(&mut self, now: Now, worker: WorkerId, key: SourceKey, report: Report) {
        self.clock = now;
        let Some(member) = self.members.name_of(worker) else { return };
        if let Some(entry) = self.sources.get_mut(&key).filter(|entry| !is_released(&entry.source)) {
            if entry.source.hear(&member, report) {
                entry.news = true;
                let pace = entry.pace;
                self.replan(&key, pace);
            }
        } else if report == Report::Unassigned {
            self.planning.holders.entry(key.clone()).or_default().insert(member.clone());
            if self.is_listed(key.kind()) {
                self.members.send(&member, key, Instruction::SourceMissing);
            } else {
                self.planning.undecided.insert(key);
            }
        }
    }

    /// A second request keeps the earlier place, unless it is the more urgent.
    pub(super) fn replan(&mut self, key: &SourceKey, pace: Pace) {
        let Some(entry) = self.sources.get_mut(key) else { return };
        if entry.queued.is_none_or(|(queued, _)| pace < queued) {
            entry.queued = Some((pace, self.clock.instant));
            let queue = if pace == Pace::Urgent { &mut self.planning.urgent } else { &mut self.planning.bulk };
            queue.push_back(entry.source.key.clone());
        }
    }

    pub(super) fn replan_all(&mut self) {
        self.sources.for_each_in_order(|entry| {
            entry.planned = false;
            if entry.queued.is_none() {
                entry.queued = Some((Pace::Bulk, self.clock.instant));
                self.planning.bulk.push_back(entry.source.key.clone());
            }
        });
    }

    pub(super) fn is_planning(&self) -> bool {
        !self.planning.urgent.is_empty() || !self.planning.bulk.is_empty()
    }

    pub(super) fn advance_plans(&mut self, now: Now) {
        if std::mem::take(&mut self.lists_changed) {
            self.settle_unknown_sources();
        }
        for _ in 0..SLICE * 8 {
            let Some(key) = self.planning.urgent.pop_front() else { break };
            self.plan(now, &key);
        }
        for _ in 0..SLICE {
            let Some(key) = self.planning.bulk.pop_front() else { break };
            self.plan(now, &key);
        }
        if self.planning.bulk.is_empty() {
            self.planning.bulk.shrink_to(SLICE);
        }
    }

    /// Sends a source's last assignments.
    pub(super) fn part(&mut self, key: &SourceKey, assignments: Vec<(Arc<str>, Instruction)>) {
        for (member, assignment) in assignments.into_iter().filter(|_| self.started) {
            if matches!(assignment, Instruction::SourceMissing) {
                self.planning.holders.entry(key.clone()).or_default().insert(member.clone());
            }
            self.members.send(&member, key.clone(), assignment);
        }
    }

    /// Plans again those that depend on `key`, and those that it depends on and that may be waiting for it to leave.
    pub(super) fn tell_neighbours(&mut self, key: &SourceKey, pace: Pace) {
        let leaving = |other: &&SourceKey| self.source(other).is_some_and(is_leaving);
        let graph = &self.sources.dependencies;
        let neighbours: Vec<_> =
            graph.dependents(key).chain(graph.dependencies(key).filter(leaving)).cloned().collect();
        neighbours.iter().for_each(|neighbour| self.replan(neighbour, pace));
    }

    /// Records what `key` depends on. While its settings cannot be read, the last ones stand.
    pub(super) fn index_dependencies(&mut self, key: &SourceKey, pace: Pace) {
        let Some(settings) = self.source(key).and_then(|source| source.settings.clone()) else { return };
        self.sources.dependencies.set(key, &settings.depends_on).iter().for_each(|other| self.replan(other, pace));
    }

    fn plan(&mut self, now: Now, key: &SourceKey) {
        let Some(entry) = self.sources.get_mut(key) else { return };
        let Some((pace, seen)) = entry.queued.take() else { return };
        if is_released(&entry.source) {
            let last = plan::farewell(&mut entry.source);
            self.part(key, last);
            return self.tell_neighbours(key, pace);
        }
        plan::resume(&mut entry.source, &self.members.roster);
        entry.news |= !entry.is_planned();
        self.build_if_stale(key);
        self.index_dependencies(key, pace);

        let Some(entry) = self.sources.get_mut(key) else { return };
        let holders = self.planning.holders.remove(key).unwrap_or_default();
        holders.iter().for_each(|member| entry.source.found_in(member));
        plan::place(&mut entry.source, &self.members.roster);

        let Some(source) = self.source(key) else { return };
        let dependencies = &self.sources.dependencies;
        let decision = plan::decide(source, &Context { now, roster: &self.members.roster, dependencies, others: self });
        let (wake, was_noted) = (decision.wake, noted(source));
        if decision.reads_health {
            self.sources.health_readers.insert(key.clone());
        } else {
            self.sources.health_readers.remove(key);
        }

        let Some(entry) = self.sources.get_mut(key) else { return };
        let dispatch = Dispatch { seq: &mut self.planning.seq, bulk: pace == Pace::Bulk, seen };
        let committed = plan::commit(&mut entry.source, decision, &self.members.roster, dispatch);
        for (member, assignment) in committed.assignments {
            self.members.send(&member, key.clone(), assignment);
        }
        if committed.renewed || pace == Pace::Urgent {
            entry.pace = pace;
        }
        if entry.wake != wake {
            entry.wake.inspect(|at| self.agenda.cancel(*at, Timer::Plan(key.clone())));
            wake.inspect(|at| self.agenda.set(*at, Timer::Plan(key.clone())));
            entry.wake = wake;
        }
        log_fault(&entry.source, &mut entry.logged);
        entry.planned = true;
        if std::mem::take(&mut entry.news) || committed.renewed || noted(&entry.source) != was_noted {
            self.tell_neighbours(key, pace);
        }
        self.consider_writes(now, key, committed.renewed);
        self.recount(now, key.kind());
    }

    /// More is known about which sources exist.
    fn settle_unknown_sources(&mut self) {
        for key in std::mem::take(&mut self.planning.undecided) {
            if self.sources.get(&key).is_some() {
                self.replan(&key, Pace::Bulk);
            } else if self.is_listed(key.kind()) {
                for member in self.planning.holders.get(&key).into_iter().flatten() {
                    self.members.send(member, key.clone(), Instruction::SourceMissing);
                }
            } else {
                self.planning.undecided.insert(key);
            }
        }
        let mut concerned: Vec<_> = self.sources.dependencies.with_dependencies().cloned().collect();
        let leaving = self.sources.all_mut().filter(|entry| is_leaving(&entry.source));
        concerned.extend(leaving.map(|entry| entry.source.key.clone()));
        concerned.iter().for_each(|key| self.replan(key, Pace::Bulk));
    }
}

impl Others for Coordinator {
    fn source(&self, key: &SourceKey) -> Option<&Source> {
        self.sources.get(key).map(|entry| &entry.source)
    }

    fn is_planned(&self, key: &SourceKey) -> bool {
        self.sources.get(key).is_some_and(|entry| entry.is_planned())
    }

    fn may_have_unread_dependents(&self, key: &SourceKey) -> bool {
        let unread = self.kinds.values().filter(|kind| !kind.listed);
        let definitions = unread.filter_map(|kind| kind.family.as_ref()?.basis.as_ref().ok());
        definitions.flat_map(|compiled| &compiled.settings.depends_on).any(|entry| entry.name == key.name())
    }

    fn is_listed(&self, kind: &GroupKind) -> bool {
        self.kinds.get(kind).map_or_else(|| self.definitions.are_settled(), |kind| kind.listed)
    }
}

/// It is being deleted and no longer has our finalizer, so it is as good as gone.
pub fn is_released(source: &Source) -> bool {
    source.is_deleting() && !source.record.finalizer
}

fn is_leaving(source: &Source) -> bool {
    source.slots.iter().any(|slot| !slot.placed)
}

/// Where the source is held for a stated reason, which its dependents see as not Ready.
fn noted(source: &Source) -> Vec<bool> {
    source.slots.iter().map(|slot| slot.note.is_some()).collect()
}

/// A broken definition is logged once, not for each of its instances.
fn log_fault(source: &Source, logged: &mut Option<Hash>) {
    let failure = match &source.life {
        Life::Ending(failure) => failure.as_deref(),
        _ => source.outlook.failure.as_deref().filter(|failure| failure.reason != Reason::DefinitionInvalid),
    };
    let hash = failure.map(|failure| Hash::of_bytes(failure.message.as_bytes()));
    if let Some(failure) = failure.filter(|_| *logged != hash) {
        let (reason, error) = (failure.reason.as_str(), &*failure.message);
        tracing::warn!(source = %source.key, reason, error, "the source is held; its copies stay as they are");
    }
    *logged = hash;
}
