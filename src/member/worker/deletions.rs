//! Holds back deletions that nobody asked for, until a person approves them.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{
    Worker,
    decide::Verdict,
    state::{Clearance, Phase, Role, Task, Ticket, Tracked},
};
use crate::{
    api::{CopyRef, CopySet},
    model::{Hash, ObjectKey, printable},
    protocol::Deletions,
};

/// `safety.maxDeletes` counts over this time.
const WINDOW: Duration = Duration::from_secs(600);
/// Deletions that follow each other this closely are one batch: all go, or all are held.
const QUIET: Duration = Duration::from_millis(500);
const LISTED: usize = 100;

#[derive(Default)]
pub struct DeleteGuard {
    /// When each recent unasked deletion was let through.
    recent: VecDeque<Instant>,
    batch: Vec<Ticket>,
    due: Option<Instant>,
}

impl DeleteGuard {
    pub fn next_wakeup(&self) -> Option<Instant> {
        self.due
    }
}

impl Worker {
    /// Passes if the copy may be deleted now.
    pub(super) fn clear_deletion(&mut self, source: &Tracked, key: &ObjectKey, task: &mut Task) -> Result<(), Verdict> {
        let terms = &source.terms;
        let stamp =
            self.slots.get(key).and_then(|slot| slot.live.as_ref()?.stamp_of(&source.key)).ok_or(Verdict::Wait)?;
        // The host knows less than the copy does: it was restored from a backup, or the owner is gone.
        let outdated = *stamp.owner_uid != *terms.uid || stamp.generation > terms.generation;
        match (task.clearance, terms.deletions) {
            (Clearance::Cleared, _) => return Ok(()),
            _ if outdated || matches!(source.role, Role::Stray) => task.clearance = Clearance::Held,
            (_, Deletions::Asked) => {
                // It stays asked for, however long it takes and whatever the terms become meanwhile.
                task.clearance = Clearance::Cleared;
                return Ok(());
            }
            (Clearance::Held, _) | (_, Deletions::Held) => task.clearance = Clearance::Held,
            (Clearance::Counting, _) => {}
            (Clearance::Unexamined, _) => {
                task.clearance = Clearance::Counting;
                self.guard.batch.push((source.key.clone(), key.clone()));
                // A batch that is already too large need not wait for its end.
                if self.guard.batch.len() <= self.tuning.max_deletes || self.guard.due.is_none() {
                    self.guard.due = Some(self.now + QUIET);
                }
            }
        }
        Err(if task.clearance == Clearance::Held { Verdict::Held } else { Verdict::Wait })
    }

    /// Judges a batch once it is complete.
    pub(super) fn tick_guard(&mut self) {
        if self.guard.due.is_none_or(|due| self.now < due) {
            return;
        }
        self.guard.due = None;
        self.guard.recent.retain(|time| self.now - *time < WINDOW);
        let mut batch = std::mem::take(&mut self.guard.batch);
        batch.retain(|(source, key)| {
            self.sources
                .get(source)
                .and_then(|source| source.tasks.get(key))
                .is_some_and(|task| task.clearance == Clearance::Counting)
        });
        if batch.is_empty() {
            return;
        }
        let total = self.guard.recent.len() + self.held(false).len() + batch.len();
        if total > self.tuning.max_deletes {
            tracing::warn!(copies = batch.len(), limit = self.tuning.max_deletes, "deletions are held for approval");
            self.set_clearance(&batch, Clearance::Held);
        } else {
            self.guard.recent.extend(batch.iter().map(|_| self.now));
            self.set_clearance(&batch, Clearance::Cleared);
        }
    }

    /// Describes the held deletions or the strays, and releases them if `approval` names exactly these.
    pub(super) fn offer(&mut self, strays: bool, approval: Option<&str>) -> Option<CopySet> {
        let mut held = self.held(strays);
        if held.is_empty() {
            return None;
        }
        held.sort();
        let uids = held.iter().filter_map(|(_, key)| Some(&*self.slots.get(key)?.live.as_ref()?.guard.uid));
        let id = Hash::of_parts(uids).short();
        if approval == Some(&id) {
            tracing::info!(copies = held.len(), id, "deletions were approved");
            self.set_clearance(&held, Clearance::Cleared);
            return None;
        }
        let describe = |(source, key): &Ticket| CopyRef {
            object: printable(&key.to_string()),
            owner: printable(&source.to_string()),
            member: String::new(),
        };
        Some(CopySet { id, count: held.len() as u32, objects: held.iter().take(LISTED).map(describe).collect() })
    }

    fn held(&self, strays: bool) -> Vec<Ticket> {
        let sources = self.sources.values().filter(|source| matches!(source.role, Role::Stray) == strays);
        let held = sources.flat_map(|source| {
            let tasks = source.tasks.iter().filter(|(_, task)| task.phase == Phase::Held);
            tasks.map(|(key, _)| (source.key.clone(), key.clone()))
        });
        held.collect()
    }

    fn set_clearance(&mut self, tickets: &[Ticket], clearance: Clearance) {
        for (source, key) in tickets {
            if let Some(task) = self.sources.get_mut(source).and_then(|source| source.tasks.get_mut(key)) {
                task.clearance = clearance;
                self.touched.push(key.clone());
            }
        }
    }
}
