//! The source that is shipped, and all that people have asked of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::sim::{
    server::Key,
    specs::{MEMBER_NAMES, MEMBERS},
    timeline::{History, SECOND, Time},
};

/// Releases are numbered from 1. The workload of every third one never gets healthy.
pub type Release = u32;

/// The config file's freeze begins this often, and lasts this long.
const FREEZE_PERIOD: Time = 120 * SECOND;
const FREEZE_LENGTH: Time = 40 * SECOND;

/// The spec. The first member is the canary.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct App {
    pub release: Release,
    pub stages: Stages,
    pub rolls_back: bool,
    pub is_canary_only: bool,
}

/// Where the second member stands.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Stages {
    /// In `prod`, which needs approval.
    #[default]
    Approved,
    /// In a stage that needs approval, and was put before `prod`.
    Inserted,
    /// In `prod`, which needs none.
    Free,
}

#[derive(Debug, Default)]
pub struct Shipping {
    pub specs: History<App>,
    /// When each release was first applied.
    pub shipped: BTreeMap<Release, Time>,
    /// The release of each generation.
    pub generations: BTreeMap<i64, Release>,
    /// What each revision stands for, as the status has shown.
    pub revisions: BTreeMap<String, Release>,
    pub approvals: BTreeSet<(String, Release)>,
    /// The releases that the annotations name.
    pub rollback: History<Option<Release>>,
    pub hotfix: History<Option<Release>>,
    /// When each member's freeze by hand ends.
    pub frozen_until: [History<Time>; MEMBERS],
    /// What fedsync last wrote into each copy that it has not deleted.
    pub written: [BTreeMap<Key, Option<Release>>; MEMBERS],
    /// The releases that each member has held in full.
    pub completed: [BTreeSet<Release>; MEMBERS],
}

pub fn is_broken(release: Release) -> bool {
    release.is_multiple_of(3)
}

/// A release's objects, each with the release that its value names. They differ in number and in kind from the next.
pub fn objects(release: Release) -> [(Key, Option<Release>); 4] {
    let key = |kind: &'static str, name: &str| Key::new(kind, "shop", format!("app-{name}"));
    let own =
        [key("ConfigMap", "settings"), key("ConfigMap", &format!("only-{}", release % 2)), key("Deployment", "web")];
    let [settings, only, web] = own.map(|key| (key, Some(release)));
    [settings, only, web, (key("ConfigMap", "constant"), None)]
}

pub fn release_of(value: &str) -> Option<Release> {
    value.trim_end_matches("-broken").parse().ok()
}

impl App {
    pub fn key() -> Key {
        Key::new("FederatedResource", "shop", "app")
    }

    pub fn has_copy(key: &Key) -> bool {
        key.name.starts_with("app-")
    }

    /// For the config file. It covers the second member.
    pub fn freeze() -> Value {
        let duration = format!("{FREEZE_LENGTH}ms");
        json!({"name": "often", "clusters": [MEMBER_NAMES[1][0]], "schedule": "*/2 * * * *", "duration": duration})
    }

    /// Whether that freeze lasts from `from` to `to`.
    pub fn is_scheduled(from: Time, to: Time) -> bool {
        to < from - from % FREEZE_PERIOD + FREEZE_LENGTH
    }

    pub fn places(&self, member: usize) -> bool {
        member == 0 || !self.is_canary_only
    }

    pub fn json(&self) -> Value {
        let [canary, second] = MEMBER_NAMES.map(|names| names[0]);
        let manifest = |(key, release): (Key, Option<Release>)| {
            let (value, metadata) = (release.map_or("constant".into(), |it| it.to_string()), json!({"name": key.name}));
            match &*key.kind {
                "ConfigMap" => {
                    json!({"apiVersion": "v1", "kind": key.kind, "metadata": metadata, "data": {"value": value}})
                }
                kind => {
                    let value = value + if is_broken(self.release) { "-broken" } else { "" };
                    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {"value": value}})
                }
            }
        };
        let mut stages = vec![json!({"name": "canary", "clusters": [canary], "soak": "2s"})];
        stages.extend(
            (self.stages == Stages::Inserted).then(|| json!({"name": "early", "clusters": [second], "approval": true})),
        );
        stages.push(json!({"name": "prod", "approval": self.stages != Stages::Free}));
        json!({
            "placement": {"clusters": if self.is_canary_only { vec![canary] } else { vec![canary, second] }},
            "resources": objects(self.release).map(manifest),
            "rollout": {"stages": stages, "timeout": "30s", "onFailure": if self.rolls_back { "Rollback" } else { "Hold" }},
            "historyLimit": 3,
        })
    }
}
