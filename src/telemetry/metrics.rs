//! Declares every metric, and sets those that belong to no member.

use std::{
    collections::BTreeSet,
    sync::{Arc, PoisonError},
};

use prometheus::TextEncoder;

use super::{MemberMetrics, families::Families};
use crate::api::{CLUSTER_FEDERATED_RESOURCE, FEDERATED_RESOURCE, Reason, State};

const STATES: [State; 7] =
    [State::Pending, State::Waiting, State::Synced, State::Retrying, State::Failed, State::Suspended, State::Removing];

/// One series of the gauges for rollouts, waits and replica splits.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum FleetSeries {
    Stage { stage: String, phase: &'static str },
    Wait { member: String, reason: Reason },
    Share { member: String, share: &'static str },
}

/// All of the process's metrics. Clones share them.
#[derive(Clone)]
pub struct Metrics(Arc<Families>);

impl Metrics {
    pub fn new() -> Self {
        let metrics = Self(Arc::new(Families::new()));
        for trigger in ["definition", "template", "cluster"] {
            metrics.repropagation(trigger, 0);
        }
        metrics.set_reload_successful(true);
        metrics
    }

    /// Starts the series of a member.
    pub fn member(&self, name: &str) -> MemberMetrics {
        MemberMetrics::new(self.0.clone(), name)
    }

    /// `trigger` is `definition`, `template` or `cluster`.
    pub fn repropagation(&self, trigger: &'static str, sources: u64) {
        self.0.repropagations.with_label_values(&[trigger]).inc_by(sources);
    }

    /// Replaces all counts. A state that is left out is zero; a generated kind that is left out has no series.
    pub fn set_sources(&self, counts: &[(&str, State, usize)]) {
        let named = counts.iter().map(|(kind, ..)| *kind);
        let kinds: BTreeSet<_> =
            named.chain([FEDERATED_RESOURCE, CLUSTER_FEDERATED_RESOURCE]).map(String::from).collect();
        let mut known = self.0.source_kinds.lock().unwrap_or_else(PoisonError::into_inner);
        for state in STATES {
            let label = format!("{state:?}");
            for kind in &kinds {
                let count: usize = counts.iter().filter(|row| row.0 == kind && row.1 == state).map(|row| row.2).sum();
                self.0.sources.with_label_values(&[kind, &label]).set(count as i64);
            }
            for gone in known.difference(&kinds) {
                self.0.sources.remove_label_values(&[gone, &label]).ok();
            }
        }
        *known = kinds;
    }

    /// A series of zero is dropped.
    pub fn set_fleet_series(&self, series: &FleetSeries, value: i64) {
        let (family, labels) = match series {
            FleetSeries::Stage { stage, phase } => (&self.0.rollouts, [stage.as_str(), phase]),
            FleetSeries::Wait { member, reason } => (&self.0.waiting, [member.as_str(), reason.as_str()]),
            FleetSeries::Share { member, share } => (&self.0.shares, [member.as_str(), share]),
        };
        if value == 0 {
            family.remove_label_values(&labels).ok();
        } else {
            family.with_label_values(&labels).set(value as f64);
        }
    }

    pub fn set_reload_successful(&self, successful: bool) {
        self.0.reload_successful.set(successful.into());
    }

    pub fn set_host_ready(&self, ready: bool) {
        self.0.host_ready.set(ready.into());
    }

    pub fn set_leader(&self, leader: bool) {
        self.0.leader.set(leader.into());
    }

    pub(super) fn set_tasks(&self, tasks: usize) {
        self.0.tasks.set(tasks as i64);
    }

    /// The Prometheus text format.
    pub fn encode(&self) -> String {
        TextEncoder::new().encode_to_string(&self.0.registry.gather()).unwrap_or_default()
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}
