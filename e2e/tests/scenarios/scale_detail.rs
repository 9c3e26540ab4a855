//! `statusDetail` and `metricsDetail`.

use fedsync_e2e::*;

fn listed(source: &Value) -> Vec<&str> {
    items(&source["status"]["clusters"]).iter().map(|entry| text(&entry["name"])).collect()
}

#[test]
fn a_troubled_status_lists_only_trouble_and_a_restart_rewrites_nothing() {
    let s = Scenario::new(&["a", "b"]);
    s.configure(json!({"statusDetail": "Troubled"}));
    let b = s.member("b");
    b.quota("tight", json!({"configmaps": "0"}));
    let mut daemon = s.start();
    let web = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    web.wait_reason("b", "QuotaExceeded");
    assert_eq!(listed(&web.wait(|it| it["status"]["totals"]["ready"] == 1)), ["b"]);
    b.delete("ResourceQuota", "tight");
    let ready = web.wait_ready();
    assert_eq!(listed(&ready), [""; 0]);
    assert_eq!(ready["status"]["totals"], json!({"clusters": 2, "synced": 2, "ready": 2}));

    daemon.restart();
    s.barrier();
    assert_eq!(web.get()["metadata"]["resourceVersion"], ready["metadata"]["resourceVersion"]);
    s.configure(json!({"statusDetail": "Full"}));
    let full = web.wait(|it| listed(it) == ["a", "b"]);
    assert_eq!(full["status"]["folded"], Value::Null);
}

#[test]
fn what_is_not_listed_still_tells_an_edit_from_a_relabelling() {
    let s = Scenario::new(&["a", "b"]);
    s.configure(json!({"statusDetail": "Troubled", "safety": {"maxDeletes": 2}}));
    ["a", "b"].into_iter().for_each(|name| s.configure_member(name, json!({"labels": {"tier": "prod"}})));
    let (a, b, mut daemon) = (s.member("a"), s.member("b"), s.start());
    let maps = |prefix: &str, count| Vec::from_iter((0..count).map(|n| config_map(&format!("{prefix}-{n}"), "v1")));
    let edited = s.federate("edited", json!({"resources": maps("edited", 6), "placement": {"clusters": ["a"]}}));
    let by_label = json!({"clusters": ["b"], "clusterSelector": {"matchLabels": {"tier": "prod"}}});
    let left = s.federate("left", json!({"resources": maps("left", 6), "placement": by_label}));
    assert!([&edited, &left].iter().all(|source| listed(&source.wait_ready()).is_empty()));

    daemon.stop();
    edited.edit(json!({"resources": maps("edited", 1)}));
    s.configure_member("b", json!({"labels": {"tier": "prdo"}}));
    daemon.restart();
    (1..6).for_each(|n| a.wait_gone("ConfigMap", &format!("edited-{n}")));
    s.host.wait_field("MemberCluster", "b", "/status/heldDeletes/count", json!(6));
    assert!((0..6).all(|n| b.exists("ConfigMap", &format!("left-{n}"))));
}

#[test]
fn active_metrics_have_a_reason_only_once_it_has_counted() {
    let s = Scenario::new(&["a", "b"]);
    s.configure(json!({"metricsDetail": "Active"}));
    s.member("b").quota("tight", json!({"configmaps": "0"}));
    let daemon = s.start();
    s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    let (name, reason) = ("fedsync_retries_total", ("reason", "QuotaExceeded"));
    daemon.wait_metric_at_least(name, &[("member", "b"), reason], 1.0);
    assert!(!daemon.metrics().has(name, &[("member", "a"), reason]));
    assert!(daemon.metrics().has("fedsync_member_ready", &[("member", "a")]));
    s.configure(json!({"metricsDetail": "Full"}));
    eventually("every series", || daemon.metrics().has(name, &[("member", "a"), reason]));
    assert!(daemon.metric(name, &[("member", "b"), reason]) >= 1.0);
}
