//! What `explain` says of a source, as data.

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::{finding::Finding, hold::HeldDeletes, steps::Step};
use crate::{
    api::{RolloutStatus, State, Totals},
    view::{Severity, text::some_of},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceExplanation {
    pub source: String,
    #[serde(rename = "standing")]
    pub severity: Severity,
    pub status: String,
    pub revision: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back_to: Option<String>,
    pub totals: Totals,
    pub notes: Vec<String>,
    /// What holds back the source as a whole.
    pub finding: Option<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_deletes: Option<HeldDeletes>,
    pub rollout: Option<RolloutStatus>,
    pub stages: Vec<StageView>,
    pub members: Vec<Named<Chosen>>,
    pub not_chosen: Vec<Named<NotChosen>>,
}

#[derive(Serialize)]
pub struct Named<T> {
    pub name: String,
    #[serde(flatten)]
    pub facts: T,
}

#[derive(Serialize)]
pub struct Chosen {
    #[serde(rename = "standing")]
    pub severity: Severity,
    pub state: State,
    pub status: String,
    /// Why it is chosen, as far as the user may read.
    pub chosen: String,
    pub overrides: Vec<String>,
    /// Set if it is not the source's current revision.
    #[serde(rename = "behindAt")]
    pub behind_at: Option<String>,
    pub share: Option<String>,
    pub outputs: Option<Value>,
    pub warnings: Vec<String>,
    pub finding: Option<Finding>,
    /// The others that the status lists.
    pub problems: Vec<Finding>,
    /// How many it has no room for.
    #[serde(rename = "unlistedProblems")]
    pub unlisted_problems: usize,
    /// The commands of all findings.
    pub steps: Vec<Step>,
}

impl Chosen {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.finding.iter().chain(&self.problems)
    }
}

/// Steps follow from the findings, and name the member.
impl PartialEq for Chosen {
    fn eq(&self, other: &Self) -> bool {
        fn told(it: &Chosen) -> impl PartialEq {
            let standing = (it.severity, it.state, &it.status, &it.behind_at, it.unlisted_problems);
            (standing, &it.chosen, &it.overrides, &it.share, &it.outputs, &it.warnings, &it.finding, &it.problems)
        }
        told(self) == told(other)
    }
}

#[derive(Serialize, PartialEq)]
pub struct NotChosen {
    pub why: String,
}

#[derive(Serialize)]
pub struct StageView {
    pub name: String,
    /// False for a user who may not read the members' labels.
    #[serde(skip)]
    pub are_members_known: bool,
    pub members: Vec<String>,
    pub ready: usize,
    pub rules: Vec<String>,
}

impl SourceExplanation {
    /// Keeps only the named members, unless none is named.
    pub fn keep(&mut self, names: &[String]) -> Result<()> {
        let known: Vec<&String> =
            self.members.iter().map(|m| &m.name).chain(self.not_chosen.iter().map(|m| &m.name)).collect();
        for name in names {
            ensure!(known.contains(&name), "nothing is known of a member {name}; there are {}", some_of(&known, 10));
        }
        self.members.retain(|member| names.is_empty() || names.contains(&member.name));
        self.not_chosen.retain(|member| names.is_empty() || names.contains(&member.name));
        Ok(())
    }
}

/// Members of which the same is to be said, in the order of their first appearance.
pub fn alike<T: PartialEq>(members: &[Named<T>]) -> Vec<(Vec<&str>, &T)> {
    let mut groups: Vec<(Vec<&str>, &T)> = Vec::new();
    for Named { name, facts } in members {
        match groups.iter_mut().find(|(_, known)| *known == facts) {
            Some((names, _)) => names.push(name),
            None => groups.push((vec![name], facts)),
        }
    }
    groups
}
