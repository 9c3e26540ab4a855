//! What the sources want of the member: takes in their orders, and renders them into tasks.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use serde_json::Value;

use super::{
    context::Context,
    inventory::Inventory,
    live_facts::LiveFacts,
    memory::Map,
    offloaded::Offloaded,
    reads::Reads,
    recipe::{Recipe, Renders},
    rendering::Subject,
    scheduler::Scheduler,
    state::{HookState, Render, Role, SourceState, Task},
    tasks::{disown, set_wanted, take_order, take_render},
};
use crate::{
    model::{GroupKind, ObjectKey, SourceKey, Stamp, canonical, drop_managed_fields, share, split_api_version},
    protocol::{Assignment, Instruction},
    recovery::Trigger,
    render::Effort,
    rules::{Holder, LastPrune, LiveCopy, Marks},
};

pub struct Desired {
    sources: Map<SourceKey, Box<SourceState>>,
    /// Single edits, then bulk changes.
    to_render: [VecDeque<SourceKey>; 2],
    /// Neighbours tend to have equal ones, which they then share.
    last_prune: Arc<LastPrune>,
    offloaded: Offloaded,
}

impl Desired {
    pub fn new(renders: Renders) -> Self {
        let (sources, to_render, last_prune) = Default::default();
        Self { sources, to_render, last_prune, offloaded: Offloaded::new(renders) }
    }

    pub fn offloaded(&self) -> &Offloaded {
        &self.offloaded
    }

    /// The costly renders that the driver must have made.
    pub fn take_recipes(&mut self) -> Vec<Arc<Recipe>> {
        self.offloaded.take_started()
    }

    pub fn get(&self, key: &SourceKey) -> Option<&SourceState> {
        self.sources.get(key).map(|source| &**source)
    }

    pub fn get_mut(&mut self, key: &SourceKey) -> Option<&mut SourceState> {
        self.sources.get_mut(key).map(|source| &mut **source)
    }

    pub fn task(&self, source: &SourceKey, key: &ObjectKey) -> Option<&Task> {
        self.get(source)?.tasks.get(key).map(|task| &**task)
    }

    pub fn task_mut(&mut self, source: &SourceKey, key: &ObjectKey) -> Option<&mut Task> {
        self.get_mut(source)?.tasks.get_mut(key).map(|task| &mut **task)
    }

    pub fn iter(&self) -> impl Iterator<Item = &SourceState> {
        self.sources.values().map(|source| &**source)
    }

    pub fn keys(&self) -> Vec<SourceKey> {
        self.sources.keys().cloned().collect()
    }

    /// Returns whether the source's `fedsync.io/retry` has a new value.
    pub fn instruct(
        &mut self,
        cx: &Context,
        key: &SourceKey,
        instruction: Instruction,
        inventory: &mut Inventory,
        scheduler: &mut Scheduler,
    ) -> bool {
        let source = self.entry(key);
        // Copies that are still there when their source vanishes are strays, whatever else may land.
        let was_emptied = (source.is_removing() || matches!(source.role, Role::AwaitingLateCreate))
            && (source.tasks.is_empty() || matches!(instruction, Instruction::Withdraw));
        let mut retries = false;
        match instruction {
            Instruction::Order(order) => retries = take_order(source, order, inventory, scheduler),
            _ if was_emptied && scheduler.flights().late_create_until(key, cx.now).is_some() => {
                source.role = Role::AwaitingLateCreate;
            }
            Instruction::SourceMissing => disown(source, Role::Stray, inventory, scheduler),
            Instruction::Withdraw => disown(source, Role::Unassigned, inventory, scheduler),
        }
        if source.revision().is_some() {
            // A single edit of a source that waits in the bulk queue is queued again, ahead of it.
            source.needs_render &= source.bulk;
            self.render_again(key);
            return retries;
        }
        source.needs_render = false;
        if !matches!(source.role, Role::Assigned(Assignment::Hold { placed: true, .. })) {
            set_wanted(source, Vec::new(), true, inventory, scheduler);
            source.render = Render::default().shared();
        }
        self.offloaded.remove(key);
        retries
    }

    /// No create of the source's can land any more.
    pub fn withdraw(&mut self, key: &SourceKey, inventory: &mut Inventory, scheduler: &mut Scheduler) {
        self.get_mut(key).into_iter().for_each(|source| disown(source, Role::Unassigned, inventory, scheduler));
    }

    /// Drops a source that has neither an order nor a copy. Returns whether it did.
    pub fn drop_if_idle(&mut self, key: &SourceKey) -> bool {
        let idle =
            self.get(key).is_some_and(|source| matches!(source.role, Role::Unassigned) && source.tasks.is_empty());
        idle && self.sources.remove(key).is_some()
    }

    /// Passes an object that was read to the inventory, and gives its owner a task for it.
    pub fn observe(&mut self, cx: &Context, key: &ObjectKey, mut object: Value, since: u64, inventory: &mut Inventory) {
        if inventory.has_newer(key, &object, since) {
            return;
        }
        let mut live = LiveCopy::new(&cx.federation, key, &object);
        let (mut another_version, marks) = (false, live.marks());
        if let Holder::Source(owner, stamp) = &mut live.holder {
            let source = self.entry(owner);
            *owner = source.key.clone();
            share(&mut stamp.owner_uid, &mut source.options.uid.clone());
            source.note_hook(key, stamp.content, marks);
            let key = inventory.enter(owner, key);
            let task = source.tasks.entry(key.clone()).or_insert_with(|| Box::new(Task::new(&key)));
            let (_, served_in) = split_api_version(object["apiVersion"].as_str().unwrap_or_default());
            another_version = task.want.as_ref().is_some_and(|want| *want.version != *served_in);
            if !another_version && task.want.as_ref().is_some_and(|want| want.read) {
                drop_managed_fields(&mut object);
                live.keep_body(canonical(&object).into());
            }
        }
        inventory.observe(key, live, since, another_version);
    }

    /// A copy is gone, and was like this at the last. A hook may complete and be cleaned away between two events.
    pub fn observe_departure(&mut self, cx: &Context, key: &ObjectKey, last: &Value) {
        let Some((owner, stamp)) = Stamp::read(&cx.federation, key, last) else { return };
        self.get_mut(&owner)
            .into_iter()
            .for_each(|source| source.note_hook(key, stamp.content, Marks::read(key, last)));
    }

    /// Nothing is done for the source until it has been rendered again.
    pub fn render_again(&mut self, key: &SourceKey) {
        let was_running = self.offloaded.abandon(key);
        if let Some(source) = self.sources.get_mut(key).filter(|source| source.revision().is_some())
            && (!std::mem::replace(&mut source.needs_render, true) || was_running)
        {
            self.to_render[usize::from(source.bulk)].push_back(source.key.clone());
        }
    }

    /// Something that the source reads has changed. If its renders are costly, its writes go on meanwhile.
    pub fn refresh(&mut self, key: &SourceKey, now: Instant) {
        let was_due = self.offloaded.is_due(key);
        if !self.offloaded.outdate(key, now) {
            self.render_again(key);
        } else if !was_due && self.offloaded.is_due(key) {
            self.to_render[1].push_back(key.clone());
        }
    }

    pub fn render_where(&mut self, chosen: impl Fn(&SourceState) -> bool) {
        let sources = self.iter().filter(|source| chosen(source));
        for key in sources.map(|source| source.key.clone()).collect::<Vec<_>>() {
            self.render_again(&key);
        }
    }

    /// Discovery has answered for `group`, and its kinds have `changed` or not.
    pub fn discovered(&mut self, group: &str, changed: bool) {
        // A render that is running may have been told that the group's kinds are not known.
        let pending: BTreeSet<_> = self.offloaded.pending().filter(|_| changed).cloned().collect();
        self.render_where(|source| {
            let unresolved = source.render.loading || !source.render.problems.is_empty();
            let reads = source.render.queries.iter().any(|query| &*query.kind.group == group);
            let mut kinds = source.render.guessed.iter().chain(source.tasks.keys().map(ObjectKey::kind));
            pending.contains(&source.key)
                || (reads && (changed || unresolved))
                || (changed && kinds.any(|kind| &*kind.group == group))
        });
    }

    pub fn is_rendering(&self) -> bool {
        self.to_render.iter().any(|queue| !queue.is_empty())
    }

    pub fn next_to_render(&mut self) -> Option<SourceKey> {
        self.to_render.iter_mut().find_map(VecDeque::pop_front)
    }

    /// Whether a source whose costly render is still to come may turn out to want the object.
    pub fn may_yet_want(&self, key: &ObjectKey) -> bool {
        let mut revisions = self.offloaded.pending().filter_map(|source| self.get(source)?.revision());
        revisions.any(|(revision, _)| revision.may_have(key))
    }

    /// Another source here with a feed of `source`'s, whose content is being read or cannot be, and may have the object.
    pub fn unread_sibling(&self, source: &SourceState, key: &ObjectKey) -> Option<&SourceKey> {
        let feeds = Some(&source.options.feeds).filter(|feeds| source.is_applying() && !feeds.is_empty())?;
        let is_unread = |other: &&SourceState| {
            other.is_unread()
                && feeds.overlap(&other.options.feeds)
                && ["", key.namespace()].contains(&other.key.namespace())
        };
        self.iter().filter(is_unread).map(|other| &other.key).min()
    }

    /// Whether the source's place in the queue of renders still has a point.
    pub fn is_due(&self, key: &SourceKey) -> bool {
        let needs_render = self.get(key).is_some_and(|source| source.needs_render);
        (needs_render && !self.offloaded.is_running(key)) || self.offloaded.is_due(key)
    }

    /// Brings the source's tasks in line with its revision, and gives each its body. A render that proves costly is
    /// started on another thread instead. Returns what it cost here.
    pub fn render(
        &mut self,
        cx: &Context,
        key: &SourceKey,
        reads: &mut Reads,
        inventory: &mut Inventory,
        scheduler: &mut Scheduler,
    ) -> usize {
        let Some(source) = self.sources.get_mut(key).filter(|_| !self.offloaded.is_running(key)) else { return 0 };
        let Some((revision, share)) = source.revision() else { return 0 };
        let subject = Subject::new(cx, key, revision, share);
        let mut facts = LiveFacts { cx, reads, inventory, source: key };
        let (allowance, limits) = (cx.offload.inline_cost(), cx.offload.budget().limits());
        let mut effort = Effort { allowance, limits, ..Effort::default() };
        let is_refresh = !source.needs_render && self.offloaded.recipe(key).is_some();
        match if is_refresh { Default::default() } else { subject.render(&mut facts, &mut effort) } {
            (Some(rendered), asked) => {
                self.offloaded.remove(key);
                take_render(cx, source, rendered, asked, inventory, scheduler);
            }
            (None, asked) => {
                source.needs_render |= !is_refresh;
                self.offloaded.start(subject, facts, source.tasks.keys(), asked);
            }
        }
        allowance - effort.allowance
    }

    /// Takes a costly render that has been made.
    pub fn finish_render(
        &mut self,
        cx: &Context,
        recipe: &Arc<Recipe>,
        inventory: &mut Inventory,
        scheduler: &mut Scheduler,
    ) -> Option<()> {
        let (key, is_usable) = (recipe.source(), self.offloaded.finish(recipe)?);
        let (source, made) = (self.sources.get_mut(key)?, recipe.made()?);
        if is_usable {
            take_render(cx, source, made.rendered.clone(), made.asked.clone(), inventory, scheduler);
        }
        self.offloaded.is_due(key).then(|| self.to_render[1].push_back(key.clone()))
    }

    /// From now on, the source's removals are judged against `pruned`.
    pub fn finish_prune(&mut self, key: &SourceKey, mut pruned: Arc<LastPrune>) -> Arc<LastPrune> {
        share(&mut pruned, &mut self.last_prune);
        if let Some(source) = self.get_mut(key) {
            (source.last_prune, source.pruned_here) = (Some(pruned.clone()), true);
            source.tasks.iter_mut().for_each(|(_, task)| task.established = task.want.is_some());
        }
        pruned
    }

    /// Gives the terminal failures of the `chosen` tasks another attempt.
    pub fn revive(
        &mut self,
        cx: &Context,
        trigger: Trigger,
        chosen: impl Fn(&GroupKind, &Task) -> bool,
        inventory: &mut Inventory,
        scheduler: &mut Scheduler,
    ) {
        for (key, task) in self.sources.values_mut().flat_map(|source| &mut source.tasks) {
            if chosen(key.kind(), task) && scheduler.revive(cx, &mut task.progress, trigger) {
                inventory.touch(key);
            }
        }
    }

    /// `fedsync.io/retry` on a source: each of its own failed objects is tried.
    pub fn retry(&mut self, cx: &Context, key: &SourceKey, inventory: &mut Inventory, scheduler: &mut Scheduler) {
        for (object, task) in self.get_mut(key).into_iter().flat_map(|source| &mut source.tasks) {
            scheduler.revive(cx, &mut task.progress, Trigger::Manual);
            if task.hook == HookState::Failed {
                task.hook = HookState::Retried;
                scheduler.restart_changed(&(key.clone(), object.clone()), &mut task.progress, true);
            }
            if scheduler.expedite(cx, &(key.clone(), object.clone()), &mut task.progress)
                && inventory.is_unwatched(object)
            {
                inventory.doubt(object);
            }
        }
    }

    /// The member was replaced by another cluster: nothing that was learnt from it holds.
    pub fn forget_progress(&mut self) {
        for (key, task) in self.sources.values_mut().flat_map(|source| &mut source.tasks) {
            **task = Task { want: task.want.take(), dormant: task.dormant, ..Task::new(key) };
        }
        // What was there in the old cluster is no sign that a wave has been reached in this one.
        for source in self.sources.values_mut().filter(|source| source.render.is_staged) {
            source.staging = None;
            source.tasks.iter_mut().for_each(|(_, task)| task.is_edited = true);
        }
        self.render_where(|_| true);
    }

    fn entry(&mut self, key: &SourceKey) -> &mut SourceState {
        self.sources.entry(key.clone()).or_insert_with(|| Box::new(SourceState::new(key.clone())))
    }
}
