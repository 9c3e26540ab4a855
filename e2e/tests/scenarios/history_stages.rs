//! A failed stage is reported, a member that waits is looked after, and no stage is skipped.

use fedsync_e2e::*;

use crate::{content_support::*, fleet_rollout::restart_quietly, history_support::*};

fn web(image: &str) -> Value {
    json!({"resources": [deployment("web", image, 1)]})
}

#[test]
fn a_failed_canary_is_reported_everywhere_until_it_recovers() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let mut daemon = s.start();
    // With no stable revision there is nothing to go back to.
    let rollout = merged(stages(json!({})), json!({"onFailure": "Rollback"}));
    let source =
        s.federate("web", json!({"resources": [impatient(deployment("web", "web:1", 1))], "rollout": rollout}));

    let stalled = source.wait_condition("Stalled", "RolloutFailed");
    assert_contains(text(&stalled["message"]), "stage canary has failed: a: Deployment/web");
    let waited = s.cli(&["status", "fr/web", "--wait", "--timeout", "1h"]);
    assert_eq!(waited.code, 3);
    assert_contains(&waited.stderr, "a: Deployment/web");
    eventually("the event", || s.events("web").iter().any(|event| event["reason"] == "RolloutFailed"));
    daemon.wait_metric("fedsync_rollouts", &[("phase", "failed")], 1.0);
    restart_quietly(&s, &mut daemon);
    assert!(outcomes(&source) == json!(["Failed"]) && !b.exists("Deployment", "web"));

    a.kubelet().roll_out("web", "web:1");
    b.kubelet().roll_out("web", "web:1");
    wait_stable(&source);
    daemon.wait_metric("fedsync_rollouts", &[("phase", "failed")], 0.0);
    assert_eq!(source.get()["status"]["version"], "web:1");

    source.edit(merged(web("web:2"), json!({"rollout": {"timeout": "1s", "onFailure": "Hold"}})));
    assert_contains(text(&source.wait_condition("Stalled", "RolloutFailed")["message"]), "is not Ready after 1s: a");
}

#[test]
fn a_member_that_waits_is_repaired_and_one_that_joins_gets_the_stable_revision() {
    let s = Scenario::new(&["a", "b", "c"]);
    let (b, c) = (s.member("b"), s.member("c"));
    s.configure(json!({"safety": {"maxDeletes": 0}}));
    let mut daemon = s.start();
    let source = s.federate(
        "web",
        merged(release("v1"), json!({"rollout": stages(json!({})), "placement": {"clusters": ["a", "b"]}})),
    );
    source.wait_ready();
    source.edit(merged(release("v2"), json!({"rollout": stages(json!({"approval": true}))})));
    source.wait_reason("b", "ApprovalPending");

    b.delete("ConfigMap", "only-v1");
    b.patch("ConfigMap", "settings", json!({"data": {"value": "drift"}}));
    wait_release(&b, "v1");
    daemon.kill();
    b.delete("ConfigMap", "settings");
    daemon.restart();
    wait_release(&b, "v1");
    source.edit(json!({"placement": {"clusters": ["a", "b", "c"]}}));
    wait_release(&c, "v1");
    source.wait(|it| member_status(it, "c")["revision"] == it["status"]["stableRevision"]);
    assert_eq!(source.member("c")["reason"], "ApprovalPending");
    restart_quietly(&s, &mut daemon);

    // The edit asked for what goes, also in the member that was not there when it was made.
    s.cli(&["approve", "fr/web"]).ok();
    [&b, &c].iter().for_each(|member| wait_release(member, "v2"));
    wait_stable(&source);
}

#[test]
fn a_canary_that_is_suspended_holds_prod_until_that_is_approved() {
    let s = Scenario::new(&["a", "b"]);
    s.configure_member("a", json!({"suspend": true}));
    let daemon = s.start();
    let source = s.federate("web", merged(release("v1"), json!({"rollout": stages(json!({}))})));
    assert_contains(text(&source.wait_reason("b", "ApprovalPending")["message"]), "every member of stage canary");
    daemon.wait_metric("fedsync_member_paused", &[("member", "a"), ("cause", "suspended")], 1.0);
    s.barrier_on(&["b"]);
    assert!(!s.member("b").exists("ConfigMap", "settings"));
    s.cli(&["approve", "fr/web"]).ok();
    wait_release(&s.member("b"), "v1");
}

#[test]
fn an_approval_stage_that_is_inserted_is_not_skipped() {
    let s = Scenario::new(&["a", "b"]);
    let _daemon = s.start();
    let mut rollout = stages(json!({"approval": true}));
    let source = s.federate("web", merged(release("v1"), json!({"rollout": rollout})));
    source.wait_reason("b", "ApprovalPending");
    let audit = json!({"name": "audit", "clusters": ["b"], "approval": true});
    rollout["stages"].as_array_mut().unwrap().insert(1, audit);
    source.edit(json!({"rollout": rollout}));
    assert_contains(text(&source.wait_reason("b", "ApprovalPending")["message"]), "stage audit waits");
    s.barrier();
    assert!(!s.member("b").exists("ConfigMap", "settings"));
}

#[test]
fn a_recreation_is_undone_by_the_old_file_and_by_a_rollback() {
    let s = Scenario::with_workloads(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let job = |image: &str, annotations: Value| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
        let rest = json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": pod}}});
        json!({"resources": [manifest("batch/v1", "Job", "seed", rest)]})
    };
    let (old, new) = (job("seed:1", json!({})), job("seed:2", json!({"fedsync.io/on-immutable": "Recreate"})));
    let source = s.federate("seed", merged(old.clone(), json!({"historyLimit": 2})));
    a.kubelet().end_job("seed", true);
    wait_stable(&source);
    for rolls_back in [false, true] {
        source.edit(new.clone());
        a.wait_field("Job", "seed", IMAGE, json!("seed:2"));
        source.wait_synced();
        if rolls_back {
            s.cli(&["rollback", "fr/seed"]).ok();
        } else {
            source.edit(old.clone());
        }
        a.wait_field("Job", "seed", IMAGE, json!("seed:1"));
    }

    // The leave is for that change alone.
    let uid = a.uid("Job", "seed");
    source.edit(job("seed:3", json!({})));
    source.wait_reason("a", "Immutable");
    assert_eq!(a.uid("Job", "seed"), uid);
}

#[test]
fn a_member_that_waits_for_a_dependency_is_repaired_and_says_when_it_cannot_be() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", merged(release("v1"), json!({"historyLimit": 1})));
    wait_stable(&source);
    source.edit(merged(release("v2"), json!({"dependsOn": [{"name": "database"}]})));
    source.wait_reason("a", "DependencyMissing");
    a.delete("ConfigMap", "settings");
    wait_release(&a, "v1");

    source.edit(json!({"historyLimit": 0}));
    wait_warning(&source, "a", "is not kept up meanwhile");
    eventually("the revisions to go", || stored(&s).is_empty());
    a.delete("ConfigMap", "settings");
    s.barrier();
    assert!(!a.exists("ConfigMap", "settings"));
}
