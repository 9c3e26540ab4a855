//! Declares every metric, and sets those that belong to no member.

use std::{collections::BTreeSet, sync::Arc};

use super::{MemberMetrics, encoding::encode, families::Families};
use crate::{
    api::{CLUSTER_FEDERATED_RESOURCE, FEDERATED_RESOURCE, Reason, State},
    config::MetricsDetail,
    model::lock,
};

const STATES: [State; 7] =
    [State::Pending, State::Waiting, State::Synced, State::Retrying, State::Failed, State::Suspended, State::Removing];

/// One series of the gauges for rollouts, waits, replica splits, paused members and what keeps sources from being Ready.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum FleetSeries {
    Stage { stage: String, phase: &'static str },
    Wait { member: String, reason: Reason },
    Share { member: String, share: &'static str },
    Paused { member: String, cause: &'static str },
    RenewalFailing { member: String },
    Problem(Reason),
    DefinitionProblem(Reason),
    Unready(Unready),
    UnreadySince(Unready),
}

/// Sources that are not Ready in the same way. `member` is empty for what concerns a source as a whole.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Unready {
    pub member: String,
    pub state: State,
    pub reason: &'static str,
}

impl Unready {
    fn labels(&self) -> [&str; 3] {
        [&self.member, state_label(self.state), self.reason]
    }
}

fn state_label(state: State) -> &'static str {
    match state {
        State::Pending => "Pending",
        State::Waiting => "Waiting",
        State::Synced => "Synced",
        State::Retrying => "Retrying",
        State::Failed => "Failed",
        State::Suspended => "Suspended",
        State::Removing => "Removing",
    }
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
        for result in ["done", "failed"] {
            for origin in ["chart", "archive", "flux"] {
                metrics.0.fetches.with_label_values(&[origin, result]);
            }
            metrics.0.chart_renders.with_label_values(&[result]);
        }
        for trigger in ["manual", "failure"] {
            metrics.0.rollbacks.with_label_values(&[trigger]);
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

    /// `trigger` is `manual` or `failure`.
    pub fn rollback_started(&self, trigger: &'static str) {
        self.0.rollbacks.with_label_values(&[trigger]).inc();
    }

    pub fn status_refused(&self) {
        self.0.status_failures.inc();
    }

    pub fn set_paused(&self, member: &str, suspended: bool, frozen: bool) {
        for (cause, holds) in [("suspended", suspended), ("frozen", frozen)] {
            self.set_fleet_series(&FleetSeries::Paused { member: member.into(), cause }, holds.into());
        }
    }

    pub fn set_renewal_failing(&self, member: &str, is_failing: bool) {
        self.set_fleet_series(&FleetSeries::RenewalFailing { member: member.into() }, is_failing.into());
    }

    /// Whether it is ready, and how many of its entries have a fault. `None` drops its series.
    pub fn set_inventory(&self, name: &str, state: Option<(bool, usize)>) {
        let values = state.map(|(is_ready, refused)| (f64::from(u8::from(is_ready)), refused as f64)).unzip();
        for (family, value) in [(&self.0.inventory_ready, values.0), (&self.0.inventory_refused, values.1)] {
            match value {
                Some(value) => family.with_label_values(&[name]).set(value),
                None => drop(family.remove_label_values(&[name])),
            }
        }
    }

    /// `origin` is `chart`, `archive` or `flux`.
    pub fn content_fetched(&self, origin: &'static str, is_done: bool) {
        self.0.fetches.with_label_values(&[origin, if is_done { "done" } else { "failed" }]).inc();
    }

    pub fn chart_rendered(&self, is_done: bool) {
        self.0.chart_renders.with_label_values(&[if is_done { "done" } else { "failed" }]).inc();
    }

    /// Replaces all counts. A state that is left out is zero; a generated kind that is left out has no series.
    pub fn set_sources(&self, counts: &[(&str, State, usize)]) {
        let named = counts.iter().map(|(kind, ..)| *kind);
        let kinds: BTreeSet<_> =
            named.chain([FEDERATED_RESOURCE, CLUSTER_FEDERATED_RESOURCE]).map(String::from).collect();
        let mut known = lock(&self.0.source_kinds);
        for state in STATES {
            let label = state_label(state);
            for kind in &kinds {
                let count: usize = counts.iter().filter(|row| row.0 == kind && row.1 == state).map(|row| row.2).sum();
                self.0.sources.with_label_values(&[kind.as_str(), label]).set(count as i64);
            }
            for gone in known.difference(&kinds) {
                self.0.sources.remove_label_values(&[gone.as_str(), label]).ok();
            }
        }
        *known = kinds;
    }

    /// A series of zero is dropped.
    pub fn set_fleet_series(&self, series: &FleetSeries, value: i64) {
        let (family, labels): (_, &[&str]) = match series {
            FleetSeries::Stage { stage, phase } => (&self.0.rollouts, &[stage.as_str(), phase]),
            FleetSeries::Wait { member, reason } => (&self.0.waiting, &[member.as_str(), reason.as_str()]),
            FleetSeries::Share { member, share } => (&self.0.shares, &[member.as_str(), share]),
            FleetSeries::Paused { member, cause } => (&self.0.paused, &[member.as_str(), cause]),
            FleetSeries::RenewalFailing { member } => (&self.0.renewal_failing, &[member.as_str()]),
            FleetSeries::Problem(reason) => (&self.0.problems, &[reason.as_str()]),
            FleetSeries::DefinitionProblem(reason) => (&self.0.definition_problems, &[reason.as_str()]),
            FleetSeries::Unready(series) => (&self.0.unready_sources, &series.labels()),
            FleetSeries::UnreadySince(series) => (&self.0.unready_since, &series.labels()),
        };
        if value == 0 {
            family.remove_label_values(labels).ok();
        } else {
            family.with_label_values(labels).set(value as f64);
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

    /// Takes `metricsDetail`, for the members that there are and those to come.
    pub fn set_detail(&self, detail: MetricsDetail) {
        *lock(&self.0.detail) = detail;
    }

    /// What is only looked up for a scrape.
    pub(super) fn set_load(&self, tasks: usize, budget_used: usize) {
        self.0.tasks.set(tasks as i64);
        self.0.budget_used.set(budget_used as i64);
    }

    #[cfg(test)]
    pub fn encode(&self) -> String {
        let mut text = String::new();
        self.encode_in_parts(|part| text += &part);
        text
    }

    /// The Prometheus text format.
    pub(super) fn encode_in_parts(&self, take: impl FnMut(String)) {
        encode(&self.0, take);
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}
