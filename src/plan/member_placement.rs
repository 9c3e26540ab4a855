//! Where one source stands in one member: whether it is placed there, its last order, and the answer.

use std::sync::Arc;

use compact_str::CompactString;

use super::note::Note;
use crate::{
    api::{ClusterStatus, SourceStatus, State},
    protocol::{Assignment, MemberResult, Order},
    render::Revision,
};

/// One source in one member.
#[derive(Debug)]
pub struct MemberPlacement {
    pub name: Arc<str>,
    pub placed: bool,
    /// Copies may be there.
    pub may_hold: bool,
    pub order: Option<Order>,
    /// The worker's answer to the current order.
    pub answer: Answer,
    pub note: Option<Box<Note>>,
    pub share: Option<u32>,
    /// The last revision that was written there in full.
    pub written: CompactString,
    pub pruned_generation: i64,
    pub held: u32,
    /// Orders from this one on differ only in why copies would be deleted, so any answer stands for all.
    pub first_seq: u64,
    /// The last generation that placed the source here.
    pub placed_at: i64,
    /// Something other than an edit has changed what is wanted here, and pruning has not caught up.
    pub unasked: bool,
    /// The source asks to adopt, and the tenancy rules do not let it.
    pub adoption_denied: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Answer {
    #[default]
    Silent,
    Result(Arc<MemberResult>),
    Gone,
}

impl MemberPlacement {
    pub fn result(&self) -> Option<&MemberResult> {
        match &self.answer {
            Answer::Result(result) => Some(result),
            _ => None,
        }
    }

    /// Until a new revision's order is committed, the answer at hand is still about the last revision.
    pub fn result_for(&self, current: &Arc<Revision>) -> Option<&MemberResult> {
        let assignment = &self.order.as_ref()?.assignment;
        self.result()
            .filter(|_| matches!(assignment, Assignment::Apply { revision, .. } if Arc::ptr_eq(revision, current)))
    }

    pub fn is_removing(&self) -> bool {
        matches!(self.order, Some(Order { assignment: Assignment::Remove { .. }, .. }))
    }

    pub fn is_gone(&self) -> bool {
        self.answer == Answer::Gone
    }

    pub fn resume(name: Arc<str>, status: &SourceStatus, entry: Option<&ClusterStatus>) -> Self {
        let observed = status.observed_generation;
        let was_placed = entry.is_some_and(|entry| !matches!(entry.state, State::Removing | State::Suspended));
        // No edit is outstanding there, yet it was kept from the current revision.
        let behind = |entry: &ClusterStatus| {
            matches!(entry.state, State::Pending | State::Waiting | State::Suspended)
                && entry.pruned_generation >= observed
                && !entry.revision.is_empty()
                && entry.revision != status.revision
        };
        Self {
            name,
            placed: false,
            may_hold: false,
            order: None,
            answer: Answer::Silent,
            note: None,
            share: entry.and_then(|entry| entry.replicas),
            written: entry.map(|entry| entry.revision.as_str().into()).unwrap_or_default(),
            pruned_generation: entry.map_or(observed, |entry| entry.pruned_generation),
            held: entry.map_or(0, |entry| entry.held_deletes),
            first_seq: 0,
            placed_at: if was_placed { observed } else { 0 },
            unasked: entry.is_some_and(behind),
            adoption_denied: false,
        }
    }

    pub fn answers(&self, seq: u64) -> bool {
        self.order.as_ref().is_some_and(|order| (self.first_seq..=order.seq).contains(&seq))
    }

    pub fn take(&mut self, result: Arc<MemberResult>, deleting: bool) -> bool {
        let Some(order) = self.order.as_ref().filter(|_| self.result() != Some(&*result)) else {
            return false;
        };
        if let (Assignment::Apply { revision, .. }, State::Synced) = (&order.assignment, result.state) {
            self.written = revision.id().into();
        }
        if result.pruned.is_some() {
            self.pruned_generation = order.options.generation;
        }
        // A worker that cannot see its member counts no held deletions, which must not release them.
        if result.held > 0 || result.counted || deleting {
            self.held = result.held;
        }
        self.answer = Answer::Result(result);
        true
    }
}
