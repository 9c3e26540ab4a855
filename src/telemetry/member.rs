//! One member's series, which live as long as its worker.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::families::Families;
use crate::{
    api::{Class, Reason},
    config::MetricsDetail,
    model::lock,
};

const OPERATIONS: [&str; 4] = ["create", "update", "delete", "orphan"];
const RESULTS: [&str; 3] = ["done", "failed", "unknown"];
const RETRY_TRIGGERS: [&str; 3] = ["manual", "backoff", "signal"];
const DISCOVERY_TRIGGERS: [&str; 4] = ["timer", "failure", "signal", "manual"];

/// Dropping it removes the member's series, unless another handle has the same name.
pub struct MemberMetrics {
    families: Arc<Families>,
    name: String,
    /// The reasons that the last `set` showed as blocking.
    blocking: Mutex<Vec<Reason>>,
}

#[derive(Debug, Default, Clone, PartialEq)]
pub struct MemberGauges {
    pub ready: bool,
    /// Reason, copies, and since when. A reason may come more than once.
    pub blocked: Vec<(Reason, u32, jiff::Timestamp)>,
    pub backoff: Duration,
    pub unready: u32,
    pub queue_depth: usize,
    pub held_deletes: u32,
    pub strays: u32,
}

impl MemberMetrics {
    pub(super) fn new(families: Arc<Families>, name: &str) -> Self {
        *lock(&families.handles).entry(name.into()).or_default() += 1;
        let member = Self { families, name: name.into(), blocking: Mutex::default() };
        member.set(&MemberGauges::default());
        member
    }

    /// `operation` is `create`, `update`, `delete` or `orphan`; `result` is `done`, `failed` or `unknown`.
    pub fn write(&self, operation: &'static str, result: &'static str) {
        self.families.writes.with_label_values(&[&self.name, operation, result]).inc();
    }

    pub fn error(&self, reason: Reason) {
        self.families.errors.with_label_values(&self.cause(reason)).inc();
    }

    /// `trigger` is `backoff`, `signal` or `manual`.
    pub fn retry(&self, reason: Reason, trigger: &'static str) {
        self.families.retries.with_label_values(&[&self.name, reason.as_str(), trigger]).inc();
    }

    pub fn recovered(&self, reason: Reason, after: Duration) {
        self.families.recovery.with_label_values(&[&self.name, reason.as_str()]).observe(after.as_secs_f64());
    }

    pub fn propagated(&self, after: Duration) {
        self.families.propagation.with_label_values(&[&self.name]).observe(after.as_secs_f64());
    }

    /// `trigger` is `timer`, `failure`, `signal` or `manual`.
    pub fn discovery(&self, trigger: &'static str) {
        self.families.discoveries.with_label_values(&[&self.name, trigger]).inc();
    }

    pub fn drift_corrected(&self) {
        self.families.drift.with_label_values(&[&self.name]).inc();
    }

    pub fn set(&self, gauges: &MemberGauges) {
        let families = &*self.families;
        for (family, value) in [
            (&families.ready, u8::from(gauges.ready).into()),
            (&families.unready, gauges.unready.into()),
            (&families.queue_depth, gauges.queue_depth as f64),
            (&families.held_deletes, gauges.held_deletes.into()),
            (&families.strays, gauges.strays.into()),
        ] {
            family.with_label_values(&[&self.name]).set(value);
        }
        self.set_backoff(gauges.backoff);
        self.set_blocked(&gauges.blocked);
    }

    /// `None` drops the series.
    pub fn set_agent_last_seen(&self, time: Option<jiff::Timestamp>) {
        let family = &self.families.agent_last_seen;
        match time {
            Some(time) => family.with_label_values(&[&self.name]).set(time.as_second() as f64),
            None => drop(family.remove_label_values(&[&self.name])),
        }
    }

    pub fn set_backoff(&self, backoff: Duration) {
        self.families.backoff.with_label_values(&[&self.name]).set(backoff.as_secs_f64());
    }

    fn set_blocked(&self, blocked: &[(Reason, u32, jiff::Timestamp)]) {
        let mut totals = HashMap::new();
        for &(reason, copies, since) in blocked {
            let (total, oldest) = totals.entry(reason).or_insert((0.0, since));
            *total += f64::from(copies);
            *oldest = since.min(*oldest);
        }
        let mut blocking = lock(&self.blocking);
        for &cleared in blocking.iter().filter(|reason| !totals.contains_key(reason)) {
            self.families.blocked.with_label_values(&self.cause(cleared)).set(0.0);
            // A time of zero would read as "blocked since 1970".
            self.families.blocked_since.remove_label_values(&self.cause(cleared)).ok();
        }
        for (&reason, (total, oldest)) in &totals {
            self.families.blocked.with_label_values(&self.cause(reason)).set(*total);
            self.families.blocked_since.with_label_values(&self.cause(reason)).set(oldest.as_second() as f64);
        }
        *blocking = totals.into_keys().collect();
    }

    /// `rate()` misses the first increase of a series that was not there before.
    pub(super) fn start_at_zero(&self, detail: MetricsDetail) {
        let (all, name) = (&*self.families, self.name.as_str());
        for (operation, result) in OPERATIONS.into_iter().flat_map(|it| RESULTS.map(|result| (it, result))) {
            all.writes.with_label_values(&[name, operation, result]);
        }
        for trigger in DISCOVERY_TRIGGERS {
            all.discoveries.with_label_values(&[name, trigger]);
        }
        all.drift.with_label_values(&[name]);
        all.propagation.with_label_values(&[name]);
        if detail == MetricsDetail::Active {
            return;
        }
        // The reasons up to this one are those with which an attempt can fail.
        for &reason in Reason::ALL.iter().filter(|&&reason| reason <= Reason::NotAllowed || reason == Reason::Unknown) {
            all.errors.with_label_values(&self.cause(reason));
            all.blocked.with_label_values(&self.cause(reason));
            for trigger in if reason.class() == Class::Terminal { &RETRY_TRIGGERS[..1] } else { &RETRY_TRIGGERS } {
                all.retries.with_label_values(&[name, reason.as_str(), trigger]);
            }
        }
        // A histogram is 15 series, so only the commonest reasons get one before it is needed.
        for reason in [Reason::QuotaExceeded, Reason::Forbidden, Reason::Unreachable] {
            all.recovery.with_label_values(&[name, reason.as_str()]);
        }
    }

    fn cause(&self, reason: Reason) -> [&str; 3] {
        [&self.name, reason.class().as_str(), reason.as_str()]
    }
}

impl Drop for MemberMetrics {
    fn drop(&mut self) {
        let all = &*self.families;
        self.set_blocked(&[]);
        self.set_agent_last_seen(None);
        let mut handles = lock(&all.handles);
        if let Some(count @ 2..) = handles.get_mut(&self.name) {
            *count -= 1;
            return;
        }
        handles.remove(&self.name);
        // Each series is named, since searching the families would cost by the size of the fleet.
        let name = self.name.as_str();
        for (operation, result) in OPERATIONS.into_iter().flat_map(|it| RESULTS.map(|result| (it, result))) {
            all.writes.remove_label_values(&[name, operation, result]).ok();
        }
        for trigger in DISCOVERY_TRIGGERS {
            all.discoveries.remove_label_values(&[name, trigger]).ok();
        }
        for &reason in Reason::ALL {
            all.errors.remove_label_values(&self.cause(reason)).ok();
            all.blocked.remove_label_values(&self.cause(reason)).ok();
            all.recovery.remove_label_values(&[name, reason.as_str()]).ok();
            for trigger in RETRY_TRIGGERS {
                all.retries.remove_label_values(&[name, reason.as_str(), trigger]).ok();
            }
        }
        all.drift.remove_label_values(&[name]).ok();
        all.propagation.remove_label_values(&[name]).ok();
        for gauge in [&all.backoff, &all.unready, &all.queue_depth, &all.held_deletes, &all.strays, &all.ready] {
            gauge.remove_label_values(&[&self.name]).ok();
        }
    }
}
