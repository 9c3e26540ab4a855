//! Decides which host object is written next, and how soon a refused write is tried again.
//!
//! It queues objects, not writes: what to write is worked out when an object's turn comes, so
//! nothing stale is sent and nothing is lost. Each object has at most one write in flight.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::write::{Write, WriteTarget};
use crate::{
    model::{Refusal, Retry},
    recovery::Backoff,
};

const IN_FLIGHT: usize = 8;
const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(8);
/// Between retries, over all objects, while none succeeds.
const RETRY_GAP: Duration = Duration::from_millis(200);
/// Between any two writes once the host looks down.
const OUTAGE_GAP: Duration = Duration::from_millis(500);
/// How many objects' writes must fail in a row before it does.
const OUTAGE_STRIKES: u32 = 3;
const EVENT_QUEUE: usize = 256;

/// In order of priority.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Members and definitions, which are few and hold up many.
    Fleet,
    /// Finalizers, which first writes to members wait for.
    Record,
    Status,
    Retry,
    Bulk,
}

const LANES: [Lane; 5] = [Lane::Fleet, Lane::Record, Lane::Status, Lane::Retry, Lane::Bulk];

#[derive(Default)]
pub struct Writer {
    lanes: [VecDeque<WriteTarget>; LANES.len()],
    queued: HashMap<WriteTarget, Lane>,
    in_flight: HashSet<WriteTarget>,
    /// By object, and whether the write was to its status: a refused finalizer must not keep the status from saying so.
    backoffs: BTreeMap<(WriteTarget, bool), Refused>,
    /// Retries that may start at once. Each success earns two, so they resume in growing waves.
    credit: usize,
    next_retry: Option<Instant>,
    strikes: u32,
    paused_until: Option<Instant>,
    last_complaint: String,
    events: VecDeque<Value>,
    event_in_flight: bool,
}

struct Refused {
    backoff: Backoff,
    until: Instant,
}

impl Writer {
    /// A second request keeps the earlier place, unless its lane comes first.
    pub fn request(&mut self, target: WriteTarget, lane: Lane) {
        if self.queued.get(&target).is_none_or(|queued| lane < *queued) {
            self.queued.insert(target.clone(), lane);
            self.lanes[lane as usize].push_back(target);
        }
    }

    /// The next object whose turn it is. One with a write in flight is skipped: its reply brings it back.
    pub fn next(&mut self, now: Instant) -> Option<WriteTarget> {
        if self.in_flight.len() >= IN_FLIGHT || self.paused_until.is_some_and(|until| now < until) {
            return None;
        }
        let may_retry = self.credit > 0 || self.next_retry.is_none_or(|at| at <= now);
        for lane in LANES.into_iter().filter(|lane| *lane != Lane::Retry || may_retry) {
            while let Some(target) = self.lanes[lane as usize].pop_front() {
                if self.queued.get(&target) == Some(&lane) {
                    self.queued.remove(&target);
                    if !self.in_flight.contains(&target) {
                        return Some(target);
                    }
                }
            }
            self.lanes[lane as usize].shrink_to(64);
        }
        self.queued.shrink_to(64);
        None
    }

    pub fn is_writing(&self, target: &WriteTarget) -> bool {
        self.in_flight.contains(target)
    }

    pub fn may_write(&self, target: &WriteTarget, status: bool, now: Instant) -> bool {
        self.backoffs.get(&(target.clone(), status)).is_none_or(|refused| refused.until <= now)
    }

    pub fn started(&mut self, write: &Write, now: Instant) {
        self.in_flight.insert(write.target.clone());
        if self.backoffs.contains_key(&(write.target.clone(), write.is_status())) {
            self.credit = self.credit.saturating_sub(1);
            self.next_retry = Some(now + RETRY_GAP);
        }
        if self.strikes >= OUTAGE_STRIKES {
            self.paused_until = Some(now + OUTAGE_GAP);
        }
    }

    /// Returns when to try again, if the write was refused.
    pub fn finished(&mut self, write: &Write, refusal: Option<&Refusal>, now: Instant) -> Option<Instant> {
        self.in_flight.remove(&write.target);
        let key = (write.target.clone(), write.is_status());
        let earlier = self.backoffs.remove(&key);
        let Some(refusal) = refusal else {
            self.credit += if earlier.is_some() { 2 } else { 0 };
            if self.backoffs.is_empty() {
                self.last_complaint.clear();
            }
            (self.strikes, self.paused_until) = (0, None);
            return None;
        };
        if !write.is_stale(refusal) {
            self.complain(write, refusal, earlier.is_none());
            self.slow_down(refusal, earlier.is_none(), now);
        }
        // An outage is paced as a whole. Long delays for each object would only put off the recovery.
        let longest = if self.strikes >= OUTAGE_STRIKES { OUTAGE_GAP } else { LONGEST_DELAY };
        let mut backoff = earlier.map(|refused| refused.backoff).unwrap_or_default();
        let until = now + backoff.next_delay(Retry { initial: FIRST_DELAY, max: longest });
        self.backoffs.insert(key, Refused { backoff, until });
        Some(until)
    }

    /// The object has changed or gone, so earlier refusals say nothing about it.
    pub fn reset(&mut self, target: &WriteTarget) {
        if !self.backoffs.is_empty() {
            self.backoffs.remove(&(target.clone(), false));
            self.backoffs.remove(&(target.clone(), true));
        }
    }

    /// The host answers again, so what it refused need not wait out its delay.
    pub fn wake(&mut self, now: Instant) {
        self.backoffs.values_mut().for_each(|refused| refused.until = now);
        let targets: Vec<_> = self.backoffs.keys().map(|(target, _)| target.clone()).collect();
        targets.into_iter().for_each(|target| self.request(target, Lane::Retry));
    }

    /// Events are a courtesy: they go last, are tried once, and are dropped when too many wait.
    pub fn record(&mut self, event: Value) {
        if self.events.len() < EVENT_QUEUE {
            self.events.push_back(event);
        }
    }

    pub fn next_event(&mut self) -> Option<Value> {
        if self.event_in_flight || self.in_flight.len() >= IN_FLIGHT || self.strikes >= OUTAGE_STRIKES {
            return None;
        }
        let event = self.events.pop_front()?;
        self.event_in_flight = true;
        Some(event)
    }

    pub fn event_finished(&mut self) {
        self.event_in_flight = false;
    }

    /// When [`Self::next`], having given `None`, may give more without a reply coming first.
    pub fn next_wakeup(&self, now: Instant) -> Option<Instant> {
        if self.queued.is_empty() || self.in_flight.len() >= IN_FLIGHT {
            return None;
        }
        self.paused_until.filter(|until| now < *until).or(self.next_retry)
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && !self.event_in_flight
    }

    fn slow_down(&mut self, refusal: &Refusal, first: bool, now: Instant) {
        self.credit = 0;
        // One object that keeps failing, say for its size, is no outage.
        if first && matches!(refusal.code(), None | Some(401 | 429 | 500..)) {
            self.strikes = self.strikes.saturating_add(1);
        }
        if self.strikes >= OUTAGE_STRIKES {
            let asked = match refusal {
                Refusal::Http { retry_after: Some(delay), .. } => (*delay).min(LONGEST_DELAY),
                _ => Duration::ZERO,
            };
            self.paused_until = Some(now + asked.max(OUTAGE_GAP));
        }
    }

    fn complain(&mut self, write: &Write, refusal: &Refusal, first: bool) {
        let message = refusal.to_string();
        if first && message != self.last_complaint {
            tracing::warn!(object = write.path(), error = message, "a write to the host failed; retrying");
            self.last_complaint = message;
        }
    }
}
