//! A workload's replicas are split among the members, and cover for one that cannot run its share.

use fedsync_e2e::*;

use crate::{definitions::Kind, fleet_rollout::restart_quietly};

fn split(total: i64, replicas: Value) -> Value {
    let replicas = merged(json!({"target": {"kind": "Deployment", "name": "web"}}), replicas);
    json!({"resources": [deployment("web", "web:1", total)], "replicas": replicas})
}

/// The pods that are Ready and not about to be stopped.
fn serving(member: &Link) -> i64 {
    let live = member.get("Deployment", "web");
    live["status"]["readyReplicas"].as_i64().unwrap_or(0).min(live["spec"]["replicas"].as_i64().unwrap())
}

fn wait_split(source: &Source, expected: Value) {
    source.wait(|source| source["status"]["split"] == expected);
}

#[test]
fn shares_follow_weights_and_placement_without_a_new_revision() {
    let s = Scenario::new(&["a", "b", "c"]);
    let _daemon = s.start();
    let weights = json!([{"clusters": ["a"], "weight": 2}, {"clusters": ["b"], "max": 1}, {}]);
    let web = s.federate("web", split(10, json!({"weights": weights})));
    let shares = |expected: &[i64]| {
        let source = web.wait_synced();
        for (member, share) in s.members().iter().zip(expected) {
            assert_eq!(member_status(&source, &member.name)["replicas"], *share);
            assert_eq!(member.get("Deployment", "web")["spec"]["replicas"], *share);
        }
        source["status"]["revision"].clone()
    };
    let revision = shares(&[6, 1, 3]);

    web.edit(json!({"placement": {"clusters": ["a", "b"]}}));
    assert_eq!(shares(&[9, 1]), revision);
    assert_eq!(s.member("b").proxy.writes().len(), 1, "its share did not change");
    web.edit(json!({"replicas": {"weights": null}}));
    assert_eq!(shares(&[5, 5]), revision);
}

#[test]
fn from_a_completed_failover_through_the_return_the_total_stays_ready() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let mut daemon = s.start();
    let web = s.federate("web", split(4, json!({"failoverAfter": "500ms"})));
    a.kubelet().scale_to("web", 2);
    b.kubelet().scale_to("web", 2);
    web.wait_ready();

    a.proxy.cut();
    a.kubelet().fail_probes("Deployment", "web");
    b.kubelet().scale_to("web", 4);
    let failed_over = json!([{"name": "a", "share": 2, "failedOver": true}, {"name": "b", "share": 2, "extra": 2}]);
    wait_split(&web, failed_over.clone());

    // Being reachable is not enough, and a restart forgets nothing.
    b.proxy.clear_log();
    a.proxy.heal();
    web.wait_reason("a", "NotReady");
    web.wait_member("b", "ready", json!(true));
    assert_eq!(b.proxy.writes(), []);
    restart_quietly(&s, &mut daemon);
    assert_eq!(web.get()["status"]["split"], failed_over);
    assert_eq!([serving(&a), serving(&b)], [0, 4]);

    a.kubelet().scale_to("web", 2);
    b.kubelet().scale_to("web", 2);
    web.wait_ready();
    wait_split(&web, json!([{"name": "a", "share": 2}, {"name": "b", "share": 2}]));
    assert_eq!([serving(&a), serving(&b)], [2, 2]);
    assert_eq!((a.proxy.writes().len(), b.proxy.writes().len()), (0, 1), "one step back, and no flapping");
}

#[test]
fn a_member_short_of_pod_quota_is_covered_for_until_its_pods_run() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    a.quota("tight", json!({"pods": "0"}));
    let _daemon = s.start();
    let web = s.federate("web", split(4, json!({"failoverAfter": "500ms"})));
    web.wait_reason("a", "QuotaExceeded");
    b.kubelet().scale_to("web", 4);

    a.quota("tight", json!({"pods": "2"}));
    a.kubelet().scale_to("web", 2);
    b.kubelet().scale_to("web", 2);
    web.wait_ready();
}

#[test]
fn a_workload_that_an_autoscaler_targets_is_not_split() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    a.apply(json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "scaler"},
        "spec": {"scaleTargetRef": target, "maxReplicas": 9},
    }));
    let _daemon = s.start();
    let web = s.federate("web", split(4, json!({})));
    assert_contains(&text(&web.wait_reason("a", "NotAllowed")["message"]).to_lowercase(), "autoscaler");

    a.delete("HorizontalPodAutoscaler", "scaler");
    a.wait_field("Deployment", "web", "/spec/replicas", json!(4));
}

#[test]
fn bad_settings_are_refused_by_field_and_change_no_copy() {
    let s = Scenario::new(&["a", "b"]);
    let _daemon = s.start();
    let web = s.federate("web", split(4, json!({})));
    web.wait_synced();
    s.members().iter().for_each(|member| member.proxy.clear_log());
    let weights = |weights: Value| json!({"replicas": {"weights": weights}});
    let stages = |stages: Value| json!({"rollout": {"stages": stages}});

    for (spec, field) in [
        (weights(json!([{"weight": 0}, {"weight": 0}])), "spec.replicas.weights"),
        (weights(json!([{"min": 3, "max": 2}])), "spec.replicas.weights[0]"),
        (weights(json!([{"weight": -1}])), "spec.replicas.weights[0].weight"),
        (stages(json!([{"name": "twice"}, {"name": "twice"}])), "spec.rollout.stages[1]"),
        (stages(json!([{"name": "one", "maxConcurrent": 0}])), "spec.rollout.stages[0].maxConcurrent"),
    ] {
        let reply = s.host.request("PATCH", &s.host.path(&web.kind, "web"), Some(&json!({"spec": spec})));
        assert_eq!(reply.json()["reason"], "Invalid", "{spec}");
        assert_contains(&reply.text, field);
    }

    let valid =
        json!({"rollout": null, "replicas": {"target": {"name": "web"}, "weights": null, "failoverAfter": null}});
    for (spec, field) in [
        (weights(json!([{"min": 3}])), "replicas.weights: each placed cluster's min adds up to 6"),
        (weights(json!([{"clusters": ["elsewhere"]}])), "replicas.weights: no placed cluster"),
        (json!({"replicas": {"target": {"name": "wbe"}}}), "replicas.target"),
        (json!({"replicas": {"failoverAfter": "soon"}}), "replicas.failoverAfter"),
        (stages(json!([{"name": "one", "soak": "5"}])), "rollout.stages[0].soak"),
    ] {
        web.edit(spec);
        assert_contains(text(&web.wait_condition("Stalled", "RenderFailed")["message"]), field);
        web.edit(valid.clone());
    }
    web.wait_synced();
    for member in s.members() {
        assert_eq!(member.proxy.writes(), []);
    }
}

#[test]
fn an_instance_fails_over_like_a_plain_source_and_a_bad_delay_is_the_definitions_fault() {
    let s = Scenario::with_workloads(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let _daemon = s.start();
    let replicas =
        |delay| json!({"replicas": {"target": {"kind": "Deployment", "name": "web"}, "failoverAfter": delay}});
    let resources = json!([{"id": "web", "template": deployment("web", "web:1", 4)}]);
    let app =
        Kind::apply(&s, "App", json!({"resources": resources, "federation": replicas("18446744073709551615s 1000ms")}));
    assert_contains(&app.wait_refused(), "spec.federation.replicas.failoverAfter");

    app.edit(json!({"federation": replicas("500ms")}));
    app.wait_ready();
    let web = app.instance("web", json!({}));
    a.kubelet().scale_to("web", 2);
    b.kubelet().scale_to("web", 2);
    web.wait_ready();
    a.proxy.cut();
    b.kubelet().scale_to("web", 4);
}
