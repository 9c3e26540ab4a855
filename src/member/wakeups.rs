//! Which sources must be reconciled now, and what the others wait for.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Instant,
};

use super::{
    memory::Map,
    verdict::{Awaited, WaitingFor},
};
use crate::model::SourceKey;

#[derive(Default)]
pub struct Wakeups {
    queue: VecDeque<SourceKey>,
    /// For each queued source, whether what woke it may change the member's totals.
    queued: Map<SourceKey, bool>,
    waiting: BTreeMap<Awaited, BTreeSet<SourceKey>>,
    fired: BTreeSet<Awaited>,
    timers: BTreeSet<(Instant, SourceKey)>,
}

impl Wakeups {
    pub fn wake(&mut self, source: &SourceKey) {
        *self.enqueue(source) = true;
    }

    /// For a retry that fails as before. It changes no total, so it costs the same however much is parked.
    pub fn wake_quietly(&mut self, source: &SourceKey) {
        self.enqueue(source);
    }

    /// The next source to reconcile, and whether the totals may change.
    pub fn pop(&mut self) -> Option<(SourceKey, bool)> {
        let Some(source) = self.queue.pop_front() else {
            self.queue.shrink_to(64);
            self.queued.shrink_to(64);
            return None;
        };
        self.queued.remove_entry(&source)
    }

    pub fn wait(&mut self, source: &SourceKey, what: WaitingFor) {
        match what {
            WaitingFor::Event(event) => drop(self.waiting.entry(event).or_default().insert(source.clone())),
            WaitingFor::Time(due) => drop(self.timers.insert((due, source.clone()))),
            WaitingFor::Object | WaitingFor::Body | WaitingFor::Replacements | WaitingFor::DeleteCount => {}
        }
    }

    pub fn fire(&mut self, event: Awaited) {
        self.fired.insert(event);
    }

    pub fn is_awaited(&self, event: Awaited) -> bool {
        self.waiting.contains_key(&event)
    }

    pub fn has_fired(&self) -> bool {
        !self.fired.is_empty()
    }

    /// The sources that waited for what has fired.
    pub fn take_fired(&mut self) -> Vec<SourceKey> {
        let fired = std::mem::take(&mut self.fired);
        fired.iter().filter_map(|event| self.waiting.remove(event)).flatten().collect()
    }

    pub fn pop_timer(&mut self, now: Instant) -> Option<SourceKey> {
        self.timers.first().filter(|(due, _)| *due <= now)?;
        self.timers.pop_first().map(|(_, source)| source)
    }

    pub fn next_wakeup(&self, now: Instant) -> Option<Instant> {
        if self.queue.is_empty() { self.timers.first().map(|(due, _)| *due) } else { Some(now) }
    }

    fn enqueue(&mut self, source: &SourceKey) -> &mut bool {
        self.queued.entry(source.clone()).or_insert_with(|| {
            self.queue.push_back(source.clone());
            false
        })
    }
}
