//! A source's objects in each of its members. What the status cannot tell is unknown, and never healthy.

use std::{collections::BTreeSet, sync::Arc};

use serde::Serialize;

use super::{explain::Named, names::full_name, objects::SourceView, severity::Severity, text::count};
use crate::api::{Class, ClusterStatus, ObjectProblem, Positions, Reason, State};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tree {
    pub source: String,
    #[serde(rename = "standing")]
    pub severity: Severity,
    pub status: String,
    pub revision: String,
    pub version: String,
    /// `revision` is then the one that it is rolled back to.
    pub is_rolled_back: bool,
    pub object_count: u32,
    /// What the status does not tell.
    pub notes: Vec<String>,
    /// The worst first. Those that are alike share their branch.
    pub members: Vec<Named<Arc<Branch>>>,
}

#[derive(Serialize, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct Branch {
    #[serde(rename = "standing")]
    pub severity: Severity,
    pub status: String,
    /// The last that was written there in full; empty if there is none.
    pub revision: String,
    /// Of that revision; empty if it is not known.
    pub version: String,
    /// What is wrong there that is about no one object.
    pub messages: Vec<String>,
    /// Without those that the member does not get.
    pub objects: Vec<Leaf>,
}

#[derive(Debug, Clone, Serialize, PartialEq, Eq)]
pub struct Leaf {
    pub object: String,
    pub state: Writing,
    pub health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// `None` if it is not known.
    #[serde(skip)]
    pub severity: Option<Severity>,
}

#[derive(Debug, Clone, Copy, Serialize, PartialEq, Eq)]
pub enum Writing {
    Synced,
    Waiting,
    Retrying,
    Failed,
    Suspended,
    Unknown,
}

#[derive(Debug, Clone, Copy, Serialize, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Unhealthy,
    Unknown,
}

impl Leaf {
    fn of_problem(problem: &ObjectProblem) -> Self {
        let state = match Severity::of_reason(problem.reason) {
            _ if problem.written => Writing::Synced,
            _ if problem.reason.class() == Class::Terminal => Writing::Failed,
            _ if problem.reason == Reason::DeletesHeld => Writing::Waiting,
            Severity::Blocked => Writing::Retrying,
            Severity::Suspended => Writing::Suspended,
            _ => Writing::Waiting,
        };
        let health = if problem.written { Health::Unhealthy } else { Health::Unknown };
        let (reason, message) = (Some(problem.reason), problem.message.to_string());
        Self {
            object: problem.object.clone(),
            state,
            health,
            reason,
            message,
            severity: Some(Severity::of_problem(problem)),
        }
    }
}

/// `admits` chooses the members.
pub fn tree(source: &SourceView, admits: impl Fn(&str) -> bool) -> Tree {
    let mut known: Vec<(&ClusterStatus, Arc<Branch>)> = Vec::new();
    let mut members = Vec::new();
    for entry in source.status.clusters.iter().filter(|entry| admits(&entry.name)) {
        let found = known.iter().find(|(other, _)| shown(other) == shown(entry)).map(|(_, branch)| branch.clone());
        let facts = found.unwrap_or_else(|| {
            let branch = Arc::new(branch(source, entry));
            known.push((entry, branch.clone()));
            branch
        });
        members.push(Named { name: entry.name.to_string(), facts });
    }
    members.sort_by_key(|member| member.facts.severity);
    Tree {
        source: full_name(&source.key),
        severity: source.severity(),
        status: source.word().into(),
        revision: source.status.target_revision().into(),
        version: source.version_of(source.status.target_revision()).into(),
        is_rolled_back: source.status.rollback.is_some(),
        object_count: source.status.object_count,
        notes: notes(source),
        members,
    }
}

/// All that a branch is made from.
fn shown(it: &ClusterStatus) -> impl PartialEq {
    (
        it.state,
        it.ready,
        it.reason,
        &it.revision,
        &it.object,
        &it.message,
        &it.problems,
        it.problem_count,
        &it.omitted_objects,
    )
}

fn notes(source: &SourceView) -> Vec<String> {
    let status = &source.status;
    let mut notes = Vec::from_iter(source.own_trouble().map(|(_, ready)| ready.message.clone()));
    if !source.do_entries_hold() {
        notes.push(format!("fedsync has not yet reported on generation {}.", source.generation));
    } else if status.objects.is_empty() && !status.clusters.is_empty() && source.is("Synced") {
        notes.push("The status names no objects: the source writes none, or its status is from before 0.2.0.".into());
    }
    if let unnamed @ 1.. = (status.object_count as usize).saturating_sub(status.objects.len()) {
        notes.push(format!("The status has no room to name {}.", count(unnamed, "more object")));
    }
    if let unlisted @ 1.. = (status.totals.clusters as usize).saturating_sub(status.clusters.len()) {
        notes.push(format!("The status has no room to list {}.", count(unlisted, "more member")));
    }
    notes
}

pub(super) fn branch(source: &SourceView, entry: &ClusterStatus) -> Branch {
    let is_current = source.do_entries_hold();
    let own = entry.cause().filter(|_| entry.problems().iter().all(|it| it.object != entry.object));
    let problems: Vec<&ObjectProblem> = entry.problems().iter().chain(&own).filter(|_| is_current).collect();
    // Pending inputs keep back only objects that the member has not named, and each unhealthy one has its own problem.
    let is_about_all =
        |it: &ObjectProblem| it.object.is_empty() && !matches!(it.reason, Reason::InputsPending | Reason::NotReady);
    let is_all_told = entry.ready
        || (entry.problem_count > 0
            && entry.problem_count as usize == entry.problems().len()
            && !problems.iter().any(|it| is_about_all(it)));
    let omitted = entry.omitted_objects.as_ref().map_or(Some(BTreeSet::new()), Positions::read).filter(|_| is_current);
    let names = &source.status.objects;
    // Otherwise rendering may have stopped short of an object.
    let has_named_all = entry.state == State::Synced
        || (is_all_told && problems.iter().all(|it| names.iter().any(|name| name == it.object)));
    let leaf = |(position, name): (usize, &str)| {
        if let Some(problem) = problems.iter().find(|it| it.object == name) {
            return Some(Leaf::of_problem(problem));
        }
        let (state, health) = match omitted.as_ref().map(|omitted| omitted.contains(&position)) {
            Some(true) if has_named_all => return None,
            Some(false) if is_all_told && entry.state != State::Removing => (Writing::Synced, Health::Healthy),
            Some(false) if entry.state == State::Synced => (Writing::Synced, Health::Unknown),
            _ => (Writing::Unknown, Health::Unknown),
        };
        let severity = (health == Health::Healthy).then_some(Severity::Ready);
        Some(Leaf { object: name.into(), state, health, reason: None, message: String::new(), severity })
    };
    let unnamed = problems.iter().filter(|it| !it.object.is_empty() && names.iter().all(|name| name != it.object));
    let named = names.iter().map(|name| name.as_str()).enumerate().filter_map(leaf);
    let mut messages: Vec<String> = problems
        .iter()
        .filter(|it| it.object.is_empty() && !it.message.is_empty())
        .map(|it| it.message.to_string())
        .collect();
    if let unlisted @ 1.. = entry.unlisted_problems() {
        messages.push(format!("the status has no room for {}", count(unlisted, "more problem")));
    }
    let (severity, status) = source.standing_in(entry);
    Branch {
        severity,
        status,
        revision: entry.revision.to_string(),
        version: source.version_of(&entry.revision).into(),
        messages,
        objects: named.chain(unnamed.map(|it| Leaf::of_problem(it))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// `state/health` of the objects a, b and c in a member with this entry.
    fn leaves(generation: i64, mut entry: Value) -> String {
        entry["name"] = json!("eu");
        let ready =
            json!({"type": "Ready", "status": "False", "reason": "x", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let source = SourceView::read(&json!({
            "metadata": {"name": "web", "generation": generation},
            "status": {"observedGeneration": 1, "conditions": [ready], "objects": ["a", "b", "c"], "clusters": [entry]},
        }));
        let tree = tree(&source, |_| true);
        let leaves =
            tree.members[0].facts.objects.iter().map(|it| format!("{}:{:?}/{:?}", it.object, it.state, it.health));
        leaves.collect::<Vec<_>>().join(" ").replace("Synced/Healthy", "ok").replace("Unknown/Unknown", "?")
    }

    #[test]
    fn an_object_is_healthy_only_where_the_status_proves_it() {
        let refused = json!({"object": "a", "reason": "Forbidden"});
        let retrying = |problems: Value, count: u32| json!({"state": "Retrying", "reason": "Forbidden", "object": "a", "problems": problems, "problemCount": count});
        let unready = |object: &str| json!({"state": "Synced", "reason": "NotReady", "object": object, "problems": [{"object": object, "reason": "NotReady", "written": true}], "problemCount": 1});
        for (entry, expected) in [
            (json!({"state": "Synced", "ready": true}), "a:ok b:ok c:ok"),
            (json!({"state": "Synced", "ready": true, "omittedObjects": "1"}), "a:ok c:ok"),
            (json!({"state": "Synced", "ready": true, "omittedObjects": "?"}), "a:? b:? c:?"),
            (retrying(json!([refused]), 1), "a:Retrying/Unknown b:ok c:ok"),
            (retrying(json!([refused]), 2), "a:Retrying/Unknown b:? c:?"),
            (retrying(Value::Null, 0), "a:Retrying/Unknown b:? c:?"),
            (
                retrying(json!([refused, {"object": "id", "reason": "RenderFailed"}]), 2),
                "a:Retrying/Unknown b:ok c:ok id:Failed/Unknown",
            ),
            (retrying(json!([refused, {"reason": "Forbidden"}]), 2), "a:Retrying/Unknown b:? c:?"),
            (unready("b"), "a:ok b:Synced/Unhealthy c:ok"),
            (unready(""), "a:ok b:ok c:ok"),
            (
                json!({"state": "Synced", "reason": "NotReady", "problemCount": 1}),
                "a:Synced/Unknown b:Synced/Unknown c:Synced/Unknown",
            ),
            (json!({"state": "Retrying", "reason": "Unreachable"}), "a:? b:? c:?"),
            (json!({"state": "Waiting", "reason": "RolloutPending", "revision": "old"}), "a:? b:? c:?"),
            (json!({"state": "Removing", "problems": [refused], "problemCount": 1}), "a:Retrying/Unknown b:? c:?"),
        ] {
            assert_eq!(leaves(1, entry.clone()), expected, "{entry}");
            assert_eq!(leaves(2, entry.clone()), "a:? b:? c:?", "after an edit: {entry}");
        }
    }
}
