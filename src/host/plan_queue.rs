//! The sources that wait to be planned. Single edits go ahead of bulk changes.

use std::{
    collections::{HashMap, VecDeque},
    time::Instant,
};

use crate::model::SourceKey;

/// What an idle queue keeps allocated.
const IDLE_CAPACITY: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A single edit.
    Urgent,
    /// A start, a definition, a template or the config.
    Bulk,
}

/// Why a source is planned again. Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PlanReason {
    /// Something that it waits for may have happened.
    Recheck,
    /// Its record or a member's answer has changed, which its dependents and dependencies must hear of.
    Progress,
    /// Its spec, its revision or the roster has changed. Until it is planned, others cannot rely on its last plan.
    Outdated,
}

#[derive(Debug, Clone, Copy)]
pub struct PlanRequest {
    pub priority: Priority,
    pub trigger: PlanReason,
    /// When the change was seen.
    pub seen: Instant,
}

#[derive(Default)]
pub struct PlanQueue {
    /// By priority. A key may stand in both, and counts only while it has a request.
    lanes: [VecDeque<SourceKey>; 2],
    requests: HashMap<SourceKey, PlanRequest>,
}

impl PlanQueue {
    /// A second request keeps the earlier place, unless it is the more urgent.
    pub fn push(&mut self, key: &SourceKey, priority: Priority, trigger: PlanReason, now: Instant) {
        let mut request = PlanRequest { priority, trigger, seen: now };
        match self.requests.get(key) {
            Some(earlier) if earlier.priority <= priority => request = *earlier,
            _ => self.lanes[priority as usize].push_back(key.clone()),
        }
        let stored = self.requests.entry(key.clone()).or_insert(request);
        *stored = PlanRequest { trigger: stored.trigger.max(trigger), ..request };
    }

    pub fn pop(&mut self, priority: Priority) -> Option<(SourceKey, PlanRequest)> {
        while let Some(key) = self.lanes[priority as usize].pop_front() {
            if let Some(request) = self.requests.remove(&key) {
                return Some((key, request));
            }
        }
        self.lanes[priority as usize].shrink_to(IDLE_CAPACITY);
        if self.requests.is_empty() {
            self.requests.shrink_to(IDLE_CAPACITY);
        }
        None
    }

    pub fn get(&self, key: &SourceKey) -> Option<&PlanRequest> {
        self.requests.get(key)
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }
}
