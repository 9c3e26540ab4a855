//! A simulated fleet that the tests of this module tell their stories with.

mod dependencies;
mod failover;
mod rollout;
mod settings;
mod split;
mod verdict;

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::{
    api::{Reason, Settings, State, marks},
    model::{Cluster, SourceKey},
    protocol::{Cause, MemberResult},
};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() }
}

fn cluster(name: &str) -> Cluster {
    Cluster { name: name.to_owned(), labels: [(marks::CLUSTER.to_owned(), name.to_owned())].into() }
}

fn settings(mut fields: Value) -> Settings {
    fields["placement"] = json!({"clusterSelector": {}});
    serde_json::from_value(fields).unwrap()
}

fn ready() -> MemberResult {
    MemberResult { state: State::Synced, ready: true, ..MemberResult::default() }
}

fn unready(state: State, reason: Reason) -> MemberResult {
    MemberResult {
        state,
        cause: Some(Cause { reason, object: String::new(), message: "".into() }),
        ..MemberResult::default()
    }
}

fn starting() -> MemberResult {
    unready(State::Synced, Reason::NotReady)
}

struct Simulated {
    cluster: Cluster,
    suspended: bool,
    reach: Reach,
    dependencies: Gate,
    /// The revision and share that it is ordered to apply.
    order: Option<(String, Option<u32>)>,
    result: Option<MemberResult>,
    written: String,
}

/// Plays the coordinator: decides after every event, and drops an answer when its order changes.
struct Fleet {
    settings: Settings,
    revision: String,
    total: Option<u32>,
    approval: Option<String>,
    members: Vec<Simulated>,
    now: Timestamp,
    decision: Decision,
}

impl Fleet {
    /// Each letter of `names` is a member.
    fn new(names: &str, total: Option<u32>, fields: Value) -> Self {
        let member = |name: char| Simulated {
            cluster: cluster(&name.to_string()),
            suspended: false,
            reach: Reach::Up,
            dependencies: Gate::Open,
            order: None,
            result: None,
            written: String::new(),
        };
        let mut fleet = Self {
            settings: settings(fields),
            revision: "r1".to_owned(),
            total,
            approval: None,
            members: names.chars().map(member).collect(),
            now: "2026-01-01T00:00:00.25Z".parse().unwrap(),
            decision: Decision::default(),
        };
        fleet.decide();
        fleet
    }

    fn decide(&mut self) {
        let members = self.members.iter().map(|member| Member {
            cluster: &member.cluster,
            suspended: member.suspended,
            reach: member.reach,
            result: member.result.as_ref().filter(|_| member.order.as_ref().unwrap().0 == self.revision),
            has_revision: member.written == self.revision,
            dependencies: member.dependencies.clone(),
            is_repaired: false,
            repair_result: None,
        });
        let input = Input {
            source: &SourceKey::plain("shop", "web"),
            settings: &self.settings,
            revision: &self.revision,
            rolls_back: false,
            total: self.total,
            approval: self.approval.as_deref(),
            members: &members.collect::<Vec<_>>(),
            reach_counts: self.members.iter().map(|member| member.reach).collect(),
            rollout: self.decision.rollout.as_ref(),
            split: &self.decision.split,
            now: self.now,
        };
        self.decision = decide(&input).unwrap();
        for (index, member) in self.members.iter_mut().enumerate() {
            let open = self.decision.gates[index] == Gate::Open && !member.suspended;
            let order = open.then(|| (self.revision.clone(), self.decision.share(index)));
            if member.order != order {
                (member.order, member.result) = (order, None);
            }
        }
    }

    fn change(&mut self, names: &str, change: impl Fn(&mut Simulated)) {
        self.members.iter_mut().filter(|member| names.contains(&member.cluster.name)).for_each(change);
        self.decide();
    }

    fn report(&mut self, names: &str, result: MemberResult) {
        self.change(names, |member| {
            let (revision, _) = member.order.clone().expect("a member that is held sends no report");
            if result.state == State::Synced {
                member.written = revision;
            }
            (member.reach, member.result) = (Reach::Up, Some(result.clone()));
        });
    }

    fn disconnect(&mut self, names: &str) {
        self.change(names, |member| {
            member.reach = Reach::Down;
            member.result = member.order.is_some().then(|| unready(State::Retrying, Reason::Unreachable));
        });
    }

    fn publish(&mut self, revision: &str) {
        self.revision = revision.to_owned();
        self.decide();
    }

    fn approve(&mut self, approval: &str) {
        self.approval = Some(approval.to_owned());
        self.decide();
    }

    /// Decides again only when the decision asked for it, as the coordinator does.
    fn run_for(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(wake) = self.decision.wake.filter(|wake| *wake <= end) {
            assert!(wake > self.now, "a wake-up that is already due would spin");
            self.now = wake;
            self.decide();
        }
        self.now = end;
    }

    /// Keeps only what the status stores, and checks that this changes neither it nor any gate.
    fn restart(&mut self) {
        let before = self.decision.clone();
        let (rollout, split) = serde_json::from_value(json!([before.rollout, before.split])).unwrap();
        self.decision = Decision { rollout, split, ..Decision::default() };
        self.change("abcdefgh", |member| (member.reach, member.result) = (Reach::Unknown, None));
        assert_eq!(Decision { wake: before.wake, ..self.decision.clone() }, before);
    }

    /// The members that may be written to.
    fn open(&self) -> String {
        self.members.iter().filter(|member| member.order.is_some()).map(|member| &*member.cluster.name).collect()
    }

    fn stage(&self) -> Option<&str> {
        self.decision.rollout.as_ref().unwrap().stage.as_deref()
    }

    fn shares(&self) -> Vec<u32> {
        (0..self.members.len()).map(|index| self.decision.share(index).unwrap()).collect()
    }
}

fn words(gate: &Gate) -> String {
    match gate {
        Gate::Wait(cause) => format!("{}: {}", cause.reason, cause.message),
        other => format!("{other:?}"),
    }
}
