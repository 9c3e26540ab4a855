//! Counts the deletions that nobody asked for, and holds too many of them until a person approves.

use std::{
    collections::{BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use super::{
    context::Context,
    desired::Desired,
    inventory::Inventory,
    pruning::hash_copies,
    scheduler::{Phase, Ticket},
    state::{SourceState, Task},
    verdict::{Verdict, WaitingFor},
};
use crate::{
    api::{CopyRef, CopySet},
    model::printable,
    protocol::Control,
    rules::{self, Clearance, Hold, HoldId},
};

/// `safety.maxDeletes` counts over this time.
const WINDOW: Duration = Duration::from_secs(600);
/// Deletions that follow each other this closely are one batch: all go, or all are held.
const QUIET: Duration = Duration::from_millis(500);
/// The most copies that a status names.
pub const LISTED: usize = 100;

#[derive(Default)]
pub struct DeleteGuard {
    /// When each recent unasked deletion was let through.
    recent: VecDeque<Instant>,
    batch: BTreeSet<Ticket>,
    due: Option<Instant>,
    held_id: HoldId,
    strays_id: HoldId,
}

/// The two sets that a person can release on the `MemberCluster`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeldSet {
    Deletions,
    Strays,
}

/// How much of the member the worker has seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Overview {
    Partial,
    /// Every source is rendered, and every recorded kind listed or refused.
    CaughtUp,
    /// Besides, nothing is being looked for or tried for the first time.
    Settled,
}

impl DeleteGuard {
    pub fn new(control: &Control) -> Self {
        let (held_id, strays_id) = (control.held_id.as_deref(), control.strays_id.as_deref());
        Self { held_id: HoldId::resume(held_id), strays_id: HoldId::resume(strays_id), ..Self::default() }
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.due
    }

    /// Keeps the task's clearance in step with its verdict.
    pub fn follow(&mut self, cx: &Context, ticket: Ticket, task: &mut Task, verdict: &Verdict) {
        match (verdict, task.clearance) {
            (Verdict::Held(Hold::Approval), _) => task.clearance = Clearance::Held,
            (Verdict::Held(_), Clearance::Counting) => task.clearance = Clearance::Unexamined,
            (Verdict::Wait(WaitingFor::DeleteCount), Clearance::Unexamined) => {
                task.clearance = Clearance::Counting;
                self.batch.insert(ticket);
                // A batch that is already too large need not wait for its end.
                if self.batch.len() <= cx.tuning.max_deletes || self.due.is_none() {
                    self.due = Some(cx.now + QUIET);
                }
            }
            _ => {}
        }
    }

    /// Judges the batch, if it is complete.
    pub fn tick(&mut self, cx: &Context, desired: &mut Desired, inventory: &mut Inventory) {
        if self.due.take_if(|due| *due <= cx.now).is_none() {
            return;
        }
        self.recent.retain(|time| cx.now - *time < WINDOW);
        let counting =
            |(source, key): &Ticket| desired.task(source, key).is_some_and(|it| it.clearance == Clearance::Counting);
        let batch: Vec<Ticket> = std::mem::take(&mut self.batch).into_iter().filter(counting).collect();
        if batch.is_empty() {
            return;
        }
        // One that is held counts whatever its phase, or a source that fails to render would make room for more.
        let held: usize = desired.iter().filter(|source| !source.is_stray()).map(count_held).sum();
        let limit = cx.tuning.max_deletes;
        if rules::fits_max_deletes(self.recent.len() + held + batch.len(), limit) {
            self.recent.extend(batch.iter().map(|_| cx.now));
            set_clearance(&batch, Clearance::WithinLimit, desired, inventory);
        } else {
            tracing::warn!(copies = batch.len(), limit, "deletions are held for approval");
            set_clearance(&batch, Clearance::Held, desired, inventory);
        }
    }

    /// Releases the set if the `MemberCluster`'s annotation names exactly it. Otherwise describes it.
    pub fn approve_or_describe(
        &mut self,
        cx: &Context,
        set: HeldSet,
        overview: Overview,
        desired: &mut Desired,
        inventory: &mut Inventory,
    ) -> Option<CopySet> {
        let (hold_id, approval) = match set {
            HeldSet::Deletions => (&mut self.held_id, cx.control.approve_deletes.as_deref()),
            HeldSet::Strays => (&mut self.strays_id, cx.control.prune.as_deref()),
        };
        let sources = || desired.iter().filter(|source| source.is_stray() == (set == HeldSet::Strays));
        let mut held: Vec<Ticket> = sources().flat_map(held_tickets).collect();
        if held.is_empty() {
            if overview == Overview::Settled && !sources().any(|source| source.options.held) {
                hold_id.end();
            }
            return None;
        }
        held.sort();
        let id = hold_id.offer(hash_copies(held.iter().map(|(_, key)| key), inventory), approval);
        if approval == Some(&id) && overview >= Overview::CaughtUp {
            tracing::info!(copies = held.len(), id, "deletions were approved");
            hold_id.end();
            set_clearance(&held, Clearance::Approved, desired, inventory);
            return None;
        }
        let describe = |(source, key): &Ticket| CopyRef {
            object: printable(&key.to_string()),
            owner: printable(&source.to_string()),
            member: String::new(),
        };
        Some(CopySet { id, count: held.len() as u32, objects: held.iter().take(LISTED).map(describe).collect() })
    }
}

/// Releases the source's own hold if its order approves exactly that. Returns whether it did.
pub fn release_own_hold(source: &mut SourceState, inventory: &Inventory) -> bool {
    let Some(approved) = source.approval.as_ref().filter(|it| !it.served).map(|it| it.id) else { return false };
    let held: Vec<_> = source.own_hold().cloned().collect();
    if hash_copies(held.iter(), inventory) != approved {
        return false;
    }
    tracing::info!(source = %source.key, copies = held.len(), "deletions were approved");
    source.approval.iter_mut().for_each(|approval| approval.served = true);
    for key in &held {
        source.tasks.get_mut(key).into_iter().for_each(|task| (task.released, task.stale) = (true, true));
    }
    true
}

/// How many of the source's deletions wait for an approval on the `MemberCluster`.
/// It counts by clearance, since a hold outlasts an outage or a failed render.
pub fn count_held(source: &SourceState) -> usize {
    // Deleting the source releases them, unless the host was restored.
    let stays = |task: &Task| !source.options.deleting || task.progress.phase() == Phase::Held(Hold::Approval);
    source.tasks.values().filter(|task| task.want.is_none() && task.clearance == Clearance::Held && stays(task)).count()
}

fn held_tickets(source: &SourceState) -> impl Iterator<Item = Ticket> {
    let is_held =
        |task: &Task| task.progress.phase() == Phase::Held(Hold::Approval) && task.clearance == Clearance::Held;
    source.tasks.iter().filter(move |(_, task)| is_held(task)).map(|(key, _)| (source.key.clone(), key.clone()))
}

fn set_clearance(tickets: &[Ticket], clearance: Clearance, desired: &mut Desired, inventory: &mut Inventory) {
    for (source, key) in tickets {
        if let Some(task) = desired.task_mut(source, key) {
            task.clearance = clearance;
            inventory.touch(key);
        }
    }
}
