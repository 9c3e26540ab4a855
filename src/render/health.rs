//! Whether a live copy is healthy, by the rules of kstatus.

use serde_json::Value;

use super::json::{items, text};
use crate::{
    api::Reason,
    model::{Failure, GroupKind, Hint, Meta},
};

/// `Err` says what is missing.
type Check = Result<(), String>;

/// `None` is healthy. The reason is `QuotaExceeded` if a quota refuses a workload's pods, else `NotReady`.
pub fn unhealthy(kind: &GroupKind, live: &Value) -> Option<Failure> {
    let failure = shortfall(kind, live)?;
    Some(if has_given_up(kind, live) { Failure { hint: Hint::GivenUp, ..failure } } else { failure })
}

/// Whether its controller says of this very generation that it has failed.
fn has_given_up(kind: &GroupKind, live: &Value) -> bool {
    let says = |name, status| condition(live, name).is_some_and(|it| it["status"] == status && !is_stale(live, it));
    let has_failed = match (&*kind.group, &*kind.kind) {
        ("apps", "Deployment") => says("Progressing", "False"),
        ("batch", "Job") | ("", "Pod") => completion(live) == HookProgress::Failed,
        _ => says("Stalled", "True"),
    };
    has_failed && !live.is_deleting() && !is_stale(live, &live["status"])
}

fn shortfall(kind: &GroupKind, live: &Value) -> Option<Failure> {
    let not_ready = |message| Failure::new(Reason::NotReady, message);
    if let Err(message) = is_current(live) {
        return Some(not_ready(message));
    }
    if let Some(failure) = condition(live, "ReplicaFailure").filter(|found| found["status"] == "True") {
        let message = text(&failure["message"]);
        let cause = message.split_once(" is forbidden: ").map_or(message, |(_, cause)| cause);
        let is_quota = cause.starts_with("exceeded quota") || cause.starts_with("insufficient quota");
        return Some(if is_quota {
            Failure::new(Reason::QuotaExceeded, message)
        } else {
            not_ready(describe(failure))
        });
    }
    let check = match (&*kind.group, &*kind.kind) {
        ("apps", "Deployment") => deployment(live),
        ("apps", "StatefulSet") => stateful_set(live),
        ("apps", "DaemonSet") => daemon_set(live),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => replica_set(live),
        ("batch", "Job") => job(live),
        ("", "Pod") => pod(live),
        ("", "PersistentVolumeClaim") => require(live["status"]["phase"] == "Bound", "the claim is not bound"),
        ("", "Service") => service(live),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            refuse(live, "NamesAccepted", "False").and_then(|()| holds(live, "Established"))
        }
        ("apiregistration.k8s.io", "APIService") => holds(live, "Available"),
        _ if condition(live, "Ready").is_some() => holds(live, "Ready"),
        _ => Ok(()),
    };
    check.err().map(not_ready)
}

/// How far a hook's Job or Pod has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookProgress {
    Running,
    Succeeded,
    Failed,
}

pub fn completion(live: &Value) -> HookProgress {
    let is = |name| condition(live, name).is_some_and(|found| found["status"] == "True");
    match text(&live["status"]["phase"]) {
        phase if phase == "Succeeded" || is("Complete") => HookProgress::Succeeded,
        phase if phase == "Failed" || is("Failed") => HookProgress::Failed,
        _ => HookProgress::Running,
    }
}

pub(super) const UNSEEN: &str = "its controller has not seen the latest change";

/// What holds for every kind.
fn is_current(live: &Value) -> Check {
    require(!live.is_deleting(), "it is being deleted")?;
    require(!is_stale(live, &live["status"]), UNSEEN)?;
    refuse(live, "Stalled", "True")?;
    refuse(live, "Reconciling", "True")
}

/// Whether all that the status says with a generation is about an older one.
pub(super) fn is_behind(live: &Value) -> bool {
    let status = &live["status"];
    let of_conditions =
        || items(&status["conditions"]).iter().filter_map(|entry| entry["observedGeneration"].as_i64()).max();
    status["observedGeneration"].as_i64().or_else(of_conditions).is_some_and(|observed| observed < live.generation())
}

/// Whether a status or a condition describes an older generation.
fn is_stale(live: &Value, report: &Value) -> bool {
    report["observedGeneration"].as_i64().is_some_and(|observed| observed < live.generation())
}

fn deployment(live: &Value) -> Check {
    is_observed(live)?;
    refuse(live, "Progressing", "False")?;
    all_replicas(live, wanted(live), &["updatedReplicas", "readyReplicas", "availableReplicas"])?;
    no_extra_replicas(live)?;
    refuse(live, "Available", "False")
}

fn stateful_set(live: &Value) -> Check {
    is_observed(live)?;
    let strategy = &live["spec"]["updateStrategy"];
    if strategy["type"] == "OnDelete" {
        return Ok(());
    }
    all_replicas(live, wanted(live), &["readyReplicas"])?;
    no_extra_replicas(live)?;
    match strategy["rollingUpdate"]["partition"].as_i64() {
        Some(partition) => all_replicas(live, wanted(live).saturating_sub(partition), &["updatedReplicas"]),
        None => {
            require(live["status"]["currentRevision"] == live["status"]["updateRevision"], "an update is under way")
        }
    }
}

fn daemon_set(live: &Value) -> Check {
    is_observed(live)?;
    let counts = ["currentNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable"];
    all_replicas(live, count(live, "desiredNumberScheduled"), &counts)
}

fn replica_set(live: &Value) -> Check {
    is_observed(live)?;
    all_replicas(live, wanted(live), &["readyReplicas", "availableReplicas"])?;
    no_extra_replicas(live)
}

fn job(live: &Value) -> Check {
    refuse(live, "Failed", "True")?;
    let is_suspended = live["spec"]["suspend"] == true;
    require(
        is_suspended || live["status"]["startTime"].is_string() || holds(live, "Complete").is_ok(),
        "the Job has not started",
    )
}

fn pod(live: &Value) -> Check {
    match text(&live["status"]["phase"]) {
        "Succeeded" => Ok(()),
        "Failed" => Err("the Pod has failed".into()),
        _ => refuse(live, "PodScheduled", "False").and_then(|()| holds(live, "Ready")),
    }
}

fn service(live: &Value) -> Check {
    let spec = &live["spec"];
    require(spec["type"] != "LoadBalancer" || !text(&spec["clusterIP"]).is_empty(), "the Service has no cluster IP")
}

/// The built-in workloads always report a generation once their controller has seen them.
fn is_observed(live: &Value) -> Check {
    require(live["status"]["observedGeneration"].is_i64(), UNSEEN)
}

fn wanted(live: &Value) -> i64 {
    live["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(live: &Value, field: &str) -> i64 {
    live["status"][field].as_i64().unwrap_or_default()
}

fn all_replicas(live: &Value, wanted: i64, fields: &[&str]) -> Check {
    match fields.iter().find(|field| count(live, field) < wanted) {
        Some(field) => Err(format!("{field} is {} of {wanted}", count(live, field))),
        None => Ok(()),
    }
}

fn no_extra_replicas(live: &Value) -> Check {
    require(count(live, "replicas") <= wanted(live), "old replicas are still running")
}

fn require(is_met: bool, otherwise: &str) -> Check {
    if is_met { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn condition<'a>(live: &'a Value, name: &str) -> Option<&'a Value> {
    items(&live["status"]["conditions"]).iter().find(|condition| condition["type"] == name)
}

/// Requires the condition to be true of this generation.
fn holds(live: &Value, name: &str) -> Check {
    match condition(live, name) {
        Some(found) if is_stale(live, found) => Err(UNSEEN.into()),
        Some(found) if found["status"] == "True" => Ok(()),
        Some(found) => Err(describe(found)),
        None => Err(format!("it is not {name} yet")),
    }
}

fn refuse(live: &Value, name: &str, status: &str) -> Check {
    condition(live, name).filter(|found| found["status"] == status).map_or(Ok(()), |found| Err(describe(found)))
}

fn describe(condition: &Value) -> String {
    let state = format!("{} is {}", text(&condition["type"]), text(&condition["status"]));
    let words = [text(&condition["reason"]), text(&condition["message"])];
    words.iter().filter(|words| !words.is_empty()).fold(state, |line, words| format!("{line}: {words}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judge(kind: &str, spec: Value, status: Value) -> String {
        let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
        let live = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        let failure = unhealthy(&GroupKind::new(group, kind), &live);
        failure.map_or("healthy".into(), |failure| format!("{}: {}", failure.reason, failure.message))
    }

    fn with(name: &str, status: &str, message: &str) -> Value {
        json!({"observedGeneration": 2, "conditions": [{"type": name, "status": status, "message": message}]})
    }

    fn counts(observed: i64, total: i64, updated: i64, ready: i64) -> Value {
        json!({"observedGeneration": observed, "replicas": total, "updatedReplicas": updated,
               "readyReplicas": ready, "availableReplicas": ready})
    }

    #[test]
    fn workloads_are_healthy_once_this_generation_is_rolled_out() {
        let two = || json!({"replicas": 2});
        let partitioned = |at| json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": at}}});
        for (kind, spec, status, expected) in [
            ("Deployment.apps", two(), counts(2, 2, 2, 2), "healthy"),
            ("Deployment.apps", two(), counts(1, 2, 2, 2), UNSEEN),
            ("Deployment.apps", json!({"replicas": 0}), json!({}), UNSEEN),
            ("Deployment.apps", json!({"replicas": 0}), counts(2, 0, 0, 0), "healthy"),
            ("Deployment.apps", two(), counts(2, 3, 1, 2), "updatedReplicas is 1 of 2"),
            ("Deployment.apps", two(), counts(2, 3, 2, 2), "old replicas are still running"),
            ("Deployment.apps", two(), with("Progressing", "False", "too slow"), "Progressing is False: too slow"),
            ("StatefulSet.apps", partitioned(1), counts(2, 2, 1, 2), "healthy"),
            ("StatefulSet.apps", partitioned(0), counts(2, 2, 1, 2), "updatedReplicas is 1 of 2"),
            ("ReplicaSet.apps", two(), counts(2, 2, 0, 1), "readyReplicas is 1 of 2"),
            ("DaemonSet.apps", json!({}), json!({"observedGeneration": 2, "desiredNumberScheduled": 3}), "0 of 3"),
            ("Job.batch", json!({}), json!({}), "has not started"),
            ("Job.batch", json!({}), with("Complete", "True", ""), "healthy"),
            ("Job.batch", json!({}), with("Failed", "True", "backoff"), "Failed is True: backoff"),
            ("Pod", json!({}), with("Ready", "True", ""), "healthy"),
            ("Pod", json!({}), json!({"phase": "Failed"}), "has failed"),
        ] {
            let verdict = judge(kind, spec, status);
            assert!(verdict.ends_with(expected), "{kind}: {verdict}, not {expected}");
        }
    }

    #[test]
    fn other_kinds_go_by_their_conditions() {
        let crd = "CustomResourceDefinition.apiextensions.k8s.io";
        let stale = json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
        for (kind, status, expected) in [
            ("ConfigMap", Value::Null, "healthy"),
            ("PersistentVolumeClaim", json!({"phase": "Pending"}), "not bound"),
            (crd, json!({}), "not Established yet"),
            (crd, with("Established", "True", ""), "healthy"),
            ("Deployment.example.com", json!({"conditions": "odd"}), "healthy"),
            ("Db.example.com", with("Ready", "Unknown", "starting"), "Ready is Unknown: starting"),
            ("Db.example.com", with("Stalled", "True", ""), "Stalled is True"),
            ("Db.example.com", stale, UNSEEN),
        ] {
            let verdict = judge(kind, json!({}), status);
            assert!(verdict.ends_with(expected), "{kind}: {verdict}, not {expected}");
        }
    }

    #[test]
    fn a_workload_has_failed_only_once_its_controller_has_given_this_generation_up() {
        let behind = json!({"observedGeneration": 1, "conditions": [{"type": "Progressing", "status": "False"}]});
        for (group, kind, status, has_failed) in [
            ("apps", "Deployment", with("Progressing", "False", ""), true),
            ("apps", "Deployment", behind, false),
            ("apps", "Deployment", with("Available", "False", ""), false),
            ("batch", "Job", with("Failed", "True", ""), true),
            ("", "Pod", json!({"phase": "Failed"}), true),
            ("example.com", "Db", with("Stalled", "True", ""), true),
            ("example.com", "Db", with("Ready", "False", ""), false),
        ] {
            let live = json!({"metadata": {"generation": 2}, "status": status});
            let failure = unhealthy(&GroupKind::new(group, kind), &live).unwrap();
            assert_eq!(failure.hint == Hint::GivenUp, has_failed, "{live}");
        }
    }

    #[test]
    fn only_a_quota_makes_a_replica_failure_quota_exceeded() {
        let verdict = |cause| {
            judge(
                "Deployment.apps",
                json!({}),
                with("ReplicaFailure", "True", &format!("pods \"a\" is forbidden: {cause}")),
            )
        };
        assert!(verdict("exceeded quota: q, requested: pods=1").starts_with("QuotaExceeded: pods"));
        assert!(verdict("violates PodSecurity: exceeded quota").starts_with("NotReady: ReplicaFailure"));
    }
}
