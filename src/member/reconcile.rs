//! Moves one source on: decides its tasks, queues those whose turn has come, and makes their requests.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    Known,
    context::Context,
    delete_guard::{DeleteGuard, release_own_hold},
    desired::Desired,
    inventory::Inventory,
    job::{Content, ObjectJob, Operation},
    judge::Judge,
    kinds::RecordedKinds,
    marks,
    operation::operation,
    pruning,
    reads::Reads,
    repair,
    reporter::{Reporter, Timing},
    scheduler::{Phase, Retry, Scheduler},
    signals::Signals,
    state::{Role, SourceState, Task},
    verdict::{Awaited, Verdict, WaitingFor},
    wakeups::Wakeups,
    waves,
};
use crate::{
    model::{ObjectKey, SourceKey},
    protocol::Assignment,
    rules::{Hold, Step, Turn},
};

/// Queued tasks keep their bodies while the queue is this short. Beyond it they are rendered again.
const BODIES_KEPT: usize = 256;
/// Enough to decide a source's hooks, judge them, open a wave and judge that. Each later step needs a reply.
const ROUNDS: usize = 6;

/// The parts of a worker, lent for the work on one source while the member is online.
pub struct Reconciler<'a> {
    pub cx: &'a Context,
    pub source: &'a SourceKey,
    pub desired: &'a mut Desired,
    pub inventory: &'a mut Inventory,
    pub reads: &'a mut Reads,
    pub kinds: &'a mut RecordedKinds,
    pub scheduler: &'a mut Scheduler,
    pub guard: &'a mut DeleteGuard,
    pub wakeups: &'a mut Wakeups,
    pub signals: &'a Signals,
}

impl Reconciler<'_> {
    /// Decides what has changed, and reports the result. A source that waits for a render is left until then.
    pub fn reconcile(&mut self, reporter: &mut Reporter) -> Option<()> {
        self.desired.get(self.source).filter(|source| !source.needs_render)?;
        marks::follow_changes(self.desired.get_mut(self.source)?, self.inventory, self.scheduler);
        if self.desired.get(self.source).is_some_and(|source| source.preserves() && source.is_applying()) {
            let listed = self.listed()?;
            repair::survey(self.desired.get_mut(self.source)?, self.inventory, &listed);
        }
        let mut has_rendered = false;
        for _ in 0..ROUNDS {
            if !self.decide_stale(true) && !std::mem::replace(&mut has_rendered, true) {
                self.render();
                self.desired.get(self.source).filter(|source| !source.needs_render)?;
                self.decide_stale(true);
            }
            if !waves::advance(self.cx, self.desired.get_mut(self.source)?, self.inventory, self.scheduler) {
                break;
            }
        }
        self.update_replacements();
        self.decide_stale(false);
        if release_own_hold(self.desired.get_mut(self.source)?, self.inventory) {
            self.decide_stale(false);
        }
        let listed = self.listed()?;
        if listed != Known::Yes(()) {
            self.wakeups.wait(self.source, WaitingFor::Event(Awaited::Reads));
        }
        self.queue_due(&listed);
        self.drop_bodies();
        self.report(reporter, &listed)
    }

    /// Returns what it cost.
    pub fn render(&mut self) -> usize {
        self.desired.render(self.cx, self.source, self.reads, self.inventory, self.scheduler)
    }

    /// Decides a task from [`Scheduler::next`] once more, since it may have waited long, and makes its request.
    pub fn request(&mut self, key: &ObjectKey, retry: Option<Retry>) -> Option<ObjectJob> {
        let has_recipe = self.desired.offloaded().recipe(self.source).is_some();
        let source = self.desired.get_mut(self.source)?;
        let task = source.tasks.get_mut(key)?;
        self.scheduler.begin(self.cx, &mut task.progress, retry).then_some(())?;
        if retry.is_some() && self.inventory.is_unwatched(key) {
            self.inventory.doubt(key);
        }
        source.keeps_bodies = true;
        if source.needs_render || (task.want.is_some() && task.body().is_none() && !has_recipe) {
            let quiet = retry.is_some() && !source.needs_render;
            if quiet {
                self.wakeups.wake_quietly(self.source)
            } else {
                self.wakeups.wake(self.source)
            }
            self.render();
        }
        let source = self.desired.get(self.source)?;
        let task = source.tasks.get(key).filter(|task| task.progress.phase() == Phase::Queued)?;
        if source.needs_render || !source.acts_on(key, task) {
            self.set_aside(key);
            return None;
        }
        if task.want.is_none() {
            self.update_replacements();
        }
        let (resource, action) = match self.decide(key)? {
            Verdict::Act(resource, action) => (resource, action),
            verdict => {
                self.apply(key, &verdict);
                return None;
            }
        };
        let sequence = self.inventory.next_sequence();
        let (source, live) = (self.desired.get(self.source)?, self.inventory.live(key));
        let operation = operation(self.cx, self.desired, source, key, self.inventory, &action)?;
        let content = source.tasks.get(key)?.want.as_ref().map(|want| Content {
            hash: want.hash,
            json: want.json.clone(),
            recipe: self.desired.offloaded().recipe(self.source).filter(|_| want.json.is_empty()).cloned(),
            tree: want.tree as usize,
        });
        let (identity, creates_namespace) = (source.options.identity.clone(), source.options.create_namespace);
        let may_recreate = matches!(&operation, Operation::Apply(apply) if apply.recreate);
        if may_recreate {
            marks::note_recreation(self.desired.get_mut(self.source)?, key, self.inventory);
        }
        let mut task = self.desired.get_mut(self.source)?.scheduled(key, live)?;
        if self.scheduler.refuse_unsent(self.cx, &mut task, &action, creates_namespace) {
            return None;
        }
        let recalled = self.scheduler.send(self.cx, &mut task, action, may_recreate, sequence);
        let (key, source, content) = (key.clone(), self.source.clone(), content.unwrap_or_default());
        Some(ObjectJob { key, resource, identity, operation, source, content, recalled })
    }

    /// Decides the stale tasks that are `wanted`, or those that are not. False if one needs its body for that.
    fn decide_stale(&mut self, wanted: bool) -> bool {
        let Some(source) = self.desired.get(self.source) else { return true };
        let stale = source.tasks.iter().filter(|(_, task)| task.stale && task.want.is_some() == wanted);
        let stale: Vec<_> =
            stale.map(|(key, task)| (key.clone(), source.acts_on(key, task), task.progress.phase())).collect();
        let mut decided = true;
        for (key, active, phase) in stale {
            if !active {
                self.set_aside(&key);
            } else if phase != Phase::InFlight
                && let Some(verdict) = self.decide(&key)
            {
                decided &= !matches!(verdict, Verdict::Wait(WaitingFor::Body));
                self.apply(&key, &verdict);
            }
            if !wanted {
                self.drop_if_over(&key);
            }
        }
        decided
    }

    fn decide(&mut self, key: &ObjectKey) -> Option<Verdict> {
        let source = self.desired.get(self.source)?;
        let task = source.tasks.get(key)?;
        task.body().inspect(|want| self.inventory.compare(self.source, source.owner(), want));
        let mut judge = Judge {
            cx: self.cx,
            desired: self.desired,
            inventory: self.inventory,
            flights: self.scheduler.flights(),
            signals: self.signals,
            reads: self.reads,
            kinds: self.kinds,
            source,
            reads_autoscalers: task.reads_autoscalers,
        };
        let (verdict, reads_autoscalers) = (judge.decide(key, task), judge.reads_autoscalers);
        self.desired.task_mut(self.source, key)?.reads_autoscalers = reads_autoscalers;
        Some(verdict)
    }

    fn apply(&mut self, key: &ObjectKey, verdict: &Verdict) -> Option<()> {
        let reads = WaitingFor::Event(Awaited::Reads);
        match verdict {
            // A source that waits for its own CRD goes on as soon as the kind is served.
            Verdict::Wait(time @ WaitingFor::Time(_)) => {
                self.wakeups.wait(self.source, *time);
                self.wakeups.wait(self.source, reads);
            }
            Verdict::Wait(what) => self.wakeups.wait(self.source, *what),
            Verdict::BlockedUntilWatch(_) => self.wakeups.wait(self.source, reads),
            Verdict::AwaitingSibling(sibling) => {
                self.wakeups.wait(self.source, WaitingFor::Event(Awaited::Siblings));
                self.desired.get_mut(self.source)?.sibling = Some(sibling.clone().into());
            }
            Verdict::KindGone => self.inventory.remove(key),
            _ => {}
        }
        let source = self.desired.get_mut(self.source)?;
        let task = source.tasks.get_mut(key)?;
        task.stale = matches!(verdict, Verdict::Wait(WaitingFor::Body));
        if task.want.is_none() {
            self.guard.follow(self.cx, (self.source.clone(), key.clone()), task, verdict);
        }
        self.scheduler.apply_verdict(self.cx, &mut source.scheduled(key, self.inventory.live(key))?, verdict);
        Some(())
    }

    fn set_aside(&mut self, key: &ObjectKey) {
        if let Some(task) = self.desired.task_mut(self.source, key) {
            self.scheduler.set_aside(&(self.source.clone(), key.clone()), &mut task.progress);
            task.stale = false;
        }
    }

    /// Forgets the task for an unwanted copy once there is none.
    fn drop_if_over(&mut self, key: &ObjectKey) {
        let Some(source) = self.desired.get_mut(self.source) else { return };
        let done = source.tasks.get(key).is_some_and(|task| task.progress.phase() == Phase::Done);
        let owns = self.inventory.live(key).is_some_and(|live| live.owner() == Some(self.source));
        let may_own = self.inventory.is_unsure(key) && !matches!(source.role, Role::Unassigned);
        if self.scheduler.flights().get(key).is_none() && (done || !(owns || may_own)) {
            source.tasks.remove(key);
            self.inventory.leave(self.source, key);
        }
    }

    /// Finds out what the source's removals wait for, and has them decided again if that has changed.
    fn update_replacements(&mut self) -> Option<()> {
        let found = pruning::replacements(self.cx, self.desired.get(self.source)?, self.desired, self.inventory);
        let source = self.desired.get_mut(self.source)?;
        if found.as_ref() != source.replacements.as_deref() {
            source.replacements = found.map(Box::new);
            source.tasks.iter_mut().for_each(|(_, task)| task.stale |= task.want.is_none());
        }
        Some(())
    }

    /// Whether every copy of the source is known.
    fn listed(&mut self) -> Option<Known<()>> {
        let source = self.desired.get(self.source)?;
        let (own, search) = match &source.role {
            Role::Assigned(Assignment::Apply { .. }) => (source.kinds.as_deref(), &[][..]),
            Role::Assigned(Assignment::Remove { kinds, recorded, .. }) => (recorded.then_some(&kinds[..]), &kinds[..]),
            _ => return Some(Known::Yes(())),
        };
        Some(self.kinds.cover(self.cx.now, self.reads, self.source, own, search))
    }

    fn queue_due(&mut self, listed: &Known<()>) -> Option<()> {
        let source = self.desired.get_mut(self.source)?;
        let step = |(key, task): (&ObjectKey, &Task)| {
            let live = self.inventory.live(key).filter(|_| task.want.is_none());
            let stamp = live.and_then(|live| live.stamp_of(self.source));
            Step {
                writes: task.want.is_some(),
                tier: task.tier,
                wave: live.map_or(0, |live| live.marks().removal_wave(key)),
                holds_data: key.kind().holds_data(),
                depth: stamp.map_or(0, |stamp| stamp.depth),
                first_attempt: task.progress.is_first_attempt(),
                // One that is held for a replacement would keep back the very copy that is in its way.
                awaited: !source.is_stray()
                    && !matches!(task.progress.phase(), Phase::Held(Hold::Replacement) | Phase::AwaitingWave),
            }
        };
        let is_due = |(_, task): &(&ObjectKey, &Task)| task.progress.phase() == Phase::Due;
        source.active_tasks().find(is_due)?;
        let turn = Turn::of(source.active_tasks().map(step));
        let all_known = *listed != Known::Pending || !source.is_removing();
        let due = source.active_tasks().filter(|task| is_due(task) && turn.allows(step(*task), all_known));
        for key in due.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            let progress = &mut source.tasks.get_mut(&key)?.progress;
            self.scheduler.enqueue((self.source.clone(), key), progress, source.bulk);
        }
        Some(())
    }

    /// A body is most of a task's memory, and a render brings it back.
    fn drop_bodies(&mut self) -> Option<()> {
        let source = self.desired.get_mut(self.source)?;
        let has_queued =
            |source: &SourceState| source.tasks.values().any(|task| task.progress.phase() == Phase::Queued);
        let busy = source.keeps_bodies && (self.scheduler.flights().has_any_of(self.source) || has_queued(source));
        source.keeps_bodies = busy;
        let write_is_near = |task: &Task| match task.progress.phase() {
            Phase::Parked(_) => busy,
            Phase::Queued | Phase::Due => busy || self.scheduler.queued() <= BODIES_KEPT,
            _ => false,
        };
        let bodies = source.tasks.values().filter(|task| write_is_near(task)).filter_map(|task| task.body());
        let bytes: usize = bodies.filter(|body| !body.is_shared).map(|body| body.json.len()).sum();
        source.charge = None;
        source.charge = (bytes > 0).then(|| self.cx.offload.budget().try_cache(bytes)).flatten().map(Box::new);
        for (_, task) in &mut source.tasks {
            let is_kept = source.charge.is_some() && write_is_near(task);
            if let Some(want) = task.want.as_mut().filter(|want| !want.is_shared && !is_kept) {
                Arc::make_mut(want).json = Bytes::new();
            }
        }
        self.desired.offloaded().recipe(self.source).filter(|_| !busy).map(|recipe| recipe.drop_bodies())
    }

    fn report(&mut self, reporter: &mut Reporter, listed: &Known<()>) -> Option<()> {
        let source = self.desired.get(self.source)?;
        if reporter.report_idle(source, listed)
            || reporter.is_held_down(source)
            || self.desired.offloaded().is_catching_up(self.source, self.cx.now)
        {
            return None;
        }
        match reporter.timing(self.cx.now, source, listed) {
            Timing::Now => {}
            Timing::At(due) => {
                self.wakeups.wait(self.source, WaitingFor::Time(due));
                return None;
            }
            Timing::NotYet => return None,
        }
        let pruned = if !pruning::is_finished(self.cx, source, self.inventory, listed) {
            None
        } else if pruning::keeps_last(source) {
            // A report replaces one that the coordinator has not read yet, so it repeats this order's prune.
            reporter.answer(source).and_then(|told| told.pruned.clone())
        } else {
            let pruned = pruning::current(self.cx, source, self.inventory);
            Some(self.desired.finish_prune(self.source, pruned))
        };
        let due = reporter.report(self.cx, self.desired.get(self.source)?, self.inventory, listed, pruned)?;
        self.wakeups.wait(self.source, WaitingFor::Time(due));
        Some(())
    }
}
