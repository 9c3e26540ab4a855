//! Counts what the sources' stored statuses say, for the metrics.

use std::collections::{BTreeMap, HashMap};

use super::causes::Causes;
use crate::{
    api::{GROUP, Reason, SourceStatus, State},
    model::GroupKind,
    plan,
    telemetry::{FleetSeries, Metrics, Unready},
};

#[derive(Default)]
pub struct StatusCounts {
    /// By kind and by the worst state.
    states: HashMap<(GroupKind, State), usize>,
    states_changed: bool,
    fleet: HashMap<FleetSeries, i64>,
    /// Entries of `fleet` that the metrics have not been told.
    fleet_changed: Vec<FleetSeries>,
    /// How many of each series' sources began to wait in each second.
    began: HashMap<Unready, BTreeMap<i64, i64>>,
}

impl StatusCounts {
    /// One source's status has changed. `None` is a source that does not exist.
    pub fn replace(&mut self, kind: &GroupKind, old: Option<&SourceStatus>, new: Option<&SourceStatus>) {
        let (was, is) = (old.map(plan::worst_state), new.map(plan::worst_state));
        for (state, change) in [(was, -1), (is, 1)].into_iter().filter(|_| was != is) {
            if let Some(state) = state {
                let count = self.states.entry((kind.clone(), state)).or_default();
                *count = count.saturating_add_signed(change);
                self.states_changed = true;
            }
        }
        for (status, sign) in [(old, -1), (new, 1)] {
            let Some(status) = status else { continue };
            fleet_series(status).for_each(|(series, amount)| self.add(series, sign * i64::from(amount)));
            let Causes { problems, waits } = Causes::of(status, *kind.group != *GROUP);
            problems.into_iter().for_each(|reason| self.add(FleetSeries::Problem(reason), sign));
            for (series, since) in waits {
                let (seconds, second) = (self.began.entry(series.clone()).or_default(), since.as_second());
                *seconds.entry(second).or_default() += sign;
                if seconds.get(&second) == Some(&0) {
                    seconds.remove(&second);
                }
                self.add(FleetSeries::Unready(series), sign);
            }
        }
    }

    fn add(&mut self, series: FleetSeries, amount: i64) {
        *self.fleet.entry(series.clone()).or_default() += amount;
        self.fleet_changed.push(series);
    }

    pub fn forget_kind(&mut self, gone: &GroupKind) {
        self.states.retain(|(kind, _), _| kind != gone);
        self.states_changed = true;
    }

    /// Sets the series that have changed since the last call.
    pub fn publish(&mut self, metrics: &Metrics) {
        if std::mem::take(&mut self.states_changed) {
            let counts = self.states.iter().map(|((kind, state), count)| (&*kind.kind, *state, *count));
            metrics.set_sources(&counts.collect::<Vec<_>>());
        }
        for series in std::mem::take(&mut self.fleet_changed) {
            let value = self.fleet.get(&series).copied().unwrap_or_default();
            metrics.set_fleet_series(&series, value);
            if value == 0 {
                self.fleet.remove(&series);
            }
            if let FleetSeries::Unready(series) = series {
                let oldest = self.began.get(&series).and_then(|seconds| seconds.keys().next().copied());
                if oldest.is_none() {
                    self.began.remove(&series);
                }
                metrics.set_fleet_series(&FleetSeries::UnreadySince(series), oldest.unwrap_or(0));
            }
        }
    }
}

/// What one status adds to each series.
fn fleet_series(status: &SourceStatus) -> impl Iterator<Item = (FleetSeries, u32)> {
    // A rollback that a failure has started leaves that failure to be seen to.
    let failure = status.rollout.iter().map(|it| &it.failure).chain(status.rollback.iter().map(|it| &it.failure));
    let stage = match (failure.flatten().next(), status.rollout.as_deref()) {
        (Some(failure), _) => Some((failure.stage.clone(), "failed")),
        (None, Some(rollout)) if rollout.awaiting_approval => rollout.stage.clone().zip(Some("approval")),
        (None, Some(rollout)) => rollout.stage.clone().zip(Some(rollout.soak_start.map_or("progress", |_| "soak"))),
        (None, None) => None,
    };
    let stage = stage.into_iter().map(|(stage, phase)| (FleetSeries::Stage { stage, phase }, 1));
    let waits = status.clusters.iter().filter(|entry| entry.state == State::Waiting).map(|entry| {
        (FleetSeries::Wait { member: entry.name.to_string(), reason: entry.reason.unwrap_or(Reason::Unknown) }, 1)
    });
    let shares = status.split.iter().flat_map(|entry| {
        [("own", entry.share), ("failover", entry.extra)]
            .map(|(share, replicas)| (FleetSeries::Share { member: entry.name.clone(), share }, replicas))
    });
    stage.chain(waits).chain(shares)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn stages_waits_and_shares_add_up_and_leave_no_series_behind() {
        let status: SourceStatus = serde_json::from_value(json!({
            "rollout": {"revision": "r", "stage": "prod", "awaitingApproval": true},
            "clusters": [{"name": "eu", "state": "Synced"}, {"name": "us", "state": "Waiting", "reason": "ApprovalPending"}],
            "split": [{"name": "eu", "share": 2, "extra": 3}, {"name": "us", "share": 3, "failedOver": true}],
        }))
        .unwrap();
        let (mut status_counts, metrics, kind) =
            (StatusCounts::default(), Metrics::new(), GroupKind::new("example.com", "App"));
        let mut series_after = |old, new| {
            (0..2).for_each(|_| status_counts.replace(&kind, old, new));
            status_counts.publish(&metrics);
            let text = metrics.encode();
            let names = ["fedsync_rollouts", "fedsync_split", "fedsync_waiting"];
            text.lines().filter(|line| names.iter().any(|name| line.starts_with(name))).map(String::from).collect()
        };
        let series: Vec<String> = series_after(None, Some(&status));
        assert_eq!(
            series,
            [
                r#"fedsync_rollouts{phase="approval",stage="prod"} 2"#,
                r#"fedsync_split_replicas{member="eu",share="failover"} 6"#,
                r#"fedsync_split_replicas{member="eu",share="own"} 4"#,
                r#"fedsync_split_replicas{member="us",share="own"} 6"#,
                r#"fedsync_waiting_sources{member="us",reason="ApprovalPending"} 2"#,
            ]
        );
        assert_eq!(series_after(Some(&status), None), [""; 0]);
    }
}
