//! Health follows what the real controller of each kind of workload reports.

use fedsync_e2e::*;

use crate::history_support::{IMAGE, stages, wait_stable};

fn workload(kind: &str, image: &str, replicas: i64) -> Value {
    merged(deployment("web", image, replicas), json!({"kind": kind}))
}

#[track_caller]
fn wait_not_ready(source: &Source, words: &str) {
    source.wait(|it| {
        condition(it, "Ready")["status"] == "False" && text(&member_status(it, "a")["message"]).contains(words)
    });
}

#[test]
fn a_stateful_set_is_ready_only_when_each_pod_has_been_replaced() {
    let s = Scenario::with_workloads(&["a"]);
    let (a, _daemon) = (s.member("a"), s.start());
    let spec = |image| json!({"resources": [merged(workload("StatefulSet", image, 2), json!({"spec": {"serviceName": "web"}}))]});
    let source = s.federate("web", spec("db:1"));
    a.kubelet().start_one("StatefulSet", "web");
    wait_not_ready(&source, "readyReplicas is 1 of 2");
    a.kubelet().start_all("StatefulSet", "web");
    source.wait_ready();

    // Pods are replaced from the last to the first.
    source.edit(spec("db:2"));
    for pod in ["web-1", "web-0"] {
        a.wait_field("Pod", pod, "/spec/containers/0/image", json!("db:2"));
        wait_not_ready(&source, "readyReplicas is 1 of 2");
        a.kubelet().start_one("StatefulSet", "web");
    }
    source.wait_ready();
    a.kubelet().fail_probes("StatefulSet", "web");
    wait_not_ready(&source, "readyReplicas is 0 of 2");
}

#[test]
fn a_replica_set_names_the_quota_that_refuses_its_pods() {
    let s = Scenario::with_workloads(&["a"]);
    let (a, _daemon) = (s.member("a"), s.start());
    a.quota("tight", json!({"pods": "1"}));
    let source = s.federate("web", json!({"resources": [workload("ReplicaSet", "web:1", 2)]}));
    assert_contains(text(&source.wait_reason("a", "QuotaExceeded")["message"]), "exceeded quota: tight");
    a.quota("tight", json!({"pods": "2"}));
    a.kubelet().start_all("ReplicaSet", "web");
    source.wait_ready();
}

#[test]
fn a_job_that_fails_is_not_ready_and_is_not_run_again() {
    let s = Scenario::with_workloads(&["a"]);
    let (a, _daemon) = (s.member("a"), s.start());
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "seed:1"}]});
    let job = manifest("batch/v1", "Job", "seed", json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}));
    let source = s.federate("seed", json!({"resources": [job]}));
    a.kubelet().end_job("seed", false);
    wait_not_ready(&source, "BackoffLimitExceeded");
    s.barrier();
    assert_eq!(a.proxy.writes().len(), 1);
}

/// When a Deployment goes back to a ReplicaSet that it has, its controller reports the new generation at
/// first with the old `ProgressDeadlineExceeded`. Until that ReplicaSet gets a pod, it goes on doing so.
#[test]
fn a_deadline_that_an_earlier_template_missed_does_not_fail_the_next_revision() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, _daemon) = (s.member("a"), s.start());
    let release = |object: Value, on_failure: &str| json!({"resources": [object], "rollout": merged(stages(json!({})), json!({"onFailure": on_failure}))});
    let source = s.federate("web", release(deployment("web", "web:1", 1), "Hold"));
    for image in ["web:1", "web:2"] {
        source.edit(release(deployment("web", image, 1), "Hold"));
        s.members().iter().for_each(|member| member.kubelet().roll_out("web", image));
        wait_stable(&source);
    }
    a.quota("tight", json!({"pods": "1"}));
    source.edit(release(impatient(deployment("web", "web:3", 1)), "Hold"));
    source.wait_condition("Stalled", "RolloutFailed");

    source.edit(release(deployment("web", "web:1", 1), "Rollback"));
    a.wait_field("Deployment", "web", IMAGE, json!("web:1"));
    let stale = a.wait("Deployment", "web", |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]);
    assert_eq!(condition(&stale, "Progressing")["reason"], "ProgressDeadlineExceeded");
    s.barrier();
    assert_ne!(condition(&source.get(), "Stalled")["status"], "True");

    a.quota("tight", json!({"pods": "9"}));
    s.members().iter().for_each(|member| member.kubelet().roll_out("web", "web:1"));
    wait_stable(&source);
}
