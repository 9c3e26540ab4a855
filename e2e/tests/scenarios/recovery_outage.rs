//! Members that are down, hanging or throttling, and writes whose outcome is unknown.

use std::time::Duration;

use fedsync_e2e::*;

use crate::recovery_signals::config_maps;

#[test]
fn a_member_that_hangs_is_one_blocker() {
    let s = Scenario::new(&["a", "b"]);
    s.disable_backoff();
    let (a, b) = (s.member("a"), s.member("b"));
    let daemon = s.start();
    s.federate("first", json!({"resources": [config_map("first", "v1")]})).wait_synced();

    let hang = b.proxy.hang();
    b.proxy.clear_log();
    let source = s.federate("many", config_maps(500));
    a.wait_count("ConfigMap", 501);
    source.wait_reason("b", "Unreachable");
    s.wait_member_down("b", "Unreachable");
    daemon.wait_metric("fedsync_member_ready", &[("member", "b")], 0.0);
    // An agent that cannot keep its orders has not taken them.
    if !s.has_agents() {
        let member = s.host.wait("MemberCluster", "b", |member| member["status"]["blockers"][0]["objects"] == 500);
        assert_eq!(items(&member["status"]["blockers"]).len(), 1);
        let in_flight = b.proxy.writes().len();
        // On a busy machine it may have been taken for one that is far away.
        assert!((1..=68).contains(&in_flight), "{in_flight} writes");
    }

    // The creates that were given up on land now, while fedsync sends its own.
    hang.release();
    source.wait_synced();
    assert_eq!(b.list("ConfigMap").len(), 501);
}

#[test]
fn a_member_that_comes_back_catches_up_at_once() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", config_maps(3));
    source.wait_synced();

    a.proxy.cut();
    source.wait_reason("a", "Unreachable");
    source.edit(json!({"resources": [config_map("map-0", "v2"), config_map("map-1", "v1")]}));
    a.delete("ConfigMap", "map-1");
    a.proxy.heal();
    source.wait_synced();
    assert_eq!(a.get("ConfigMap", "map-0")["data"]["value"], "v2");
    assert!(a.exists("ConfigMap", "map-1") && !a.exists("ConfigMap", "map-2"));
}

#[test]
fn throttling_is_one_blocker_that_waits_as_long_as_it_is_told() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    let a = s.member("a");
    let _daemon = s.start();
    let fault =
        a.proxy.answer(Request::is_write, 429, &[("retry-after", "2")], "Too many requests, please try again later.");
    let source = s.federate("many", config_maps(100));
    source.wait_reason("a", "Throttled");
    s.host.wait_field("MemberCluster", "a", "/status/counts/blocked", json!(100));
    let first_wave = fault.hits();
    assert!(first_wave < 30, "{first_wave} writes");

    fault.wait_hits(first_wave + 2);
    let writes = a.proxy.writes();
    assert!(writes[first_wave + 1].at - writes[first_wave].at >= Duration::from_secs(2));
    fault.release();
    source.wait_synced();
}

#[test]
fn a_create_whose_reply_is_lost_is_not_sent_twice() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    let a = s.member("a");
    let daemon = s.start();
    a.proxy.cut_reply(Request::is_write).times(1);
    s.federate("web", config_maps(1)).wait_synced();
    s.barrier();
    assert_eq!(a.proxy.writes().len(), 1);
    daemon.wait_metric("fedsync_writes_total", &[("operation", "create"), ("result", "unknown")], 1.0);
}

#[test]
fn a_write_that_hangs_in_a_healthy_member_ends_at_its_deadline_and_holds_up_no_other() {
    let s = Scenario::new(&["a", "b"]);
    let a = s.member("a");
    let daemon = s.start();
    let stall = a.proxy.stall(Request::is_write).times(1);
    let source = s.federate("web", config_maps(1));
    stall.wait_hits(1);
    s.member("b").wait_exists("ConfigMap", "map-0");
    s.federate("other", json!({"resources": [config_map("other", "v1")]})).wait_synced();
    let unknown = [("member", "a"), ("result", "unknown")];
    assert_eq!(daemon.metric("fedsync_writes_total", &unknown), 0.0, "the others waited for the deadline");

    source.wait_synced();
    assert_eq!(daemon.metric("fedsync_writes_total", &unknown), 1.0);
    assert!(!daemon.logs().contains("member is not ready"));
}

#[test]
fn a_create_that_lands_after_its_source_moved_on_is_cleaned_up() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    let a = s.member("a");
    let daemon = s.start();
    let late = a.proxy.stall(|request| request.is_write() && request.path.contains("/late-")).times(2);
    let corrected = s.federate("corrected", json!({"resources": [config_map("late-1", "v1")]}));
    let deleted = s.federate("deleted", json!({"resources": [config_map("late-2", "v1")]}));
    late.wait_hits(2);
    corrected.edit(json!({"resources": [config_map("right", "v1")]}));
    deleted.delete();

    // A failed probe makes fedsync give the two requests up without waiting for their deadline.
    let down = a.proxy.answer(|request| request.path == "/readyz", 500, &[], "[-]etcd failed: reason withheld");
    s.host.annotate("MemberCluster", "a", "fedsync.io/retry", json!("1"));
    s.wait_member_down("a", "ServerError");
    down.release();
    corrected.wait_synced();
    deleted.wait_gone();

    late.release();
    daemon.wait_metric("fedsync_writes_total", &[("operation", "delete"), ("result", "done")], 2.0);
    a.wait_count("ConfigMap", 1);
    assert!(a.exists("ConfigMap", "right"));
}

#[test]
fn a_group_without_a_backend_hurts_nothing_else_and_a_restart_loses_no_watch() {
    let s = Scenario::new(&[]);
    let a = s.add_member("a", &Cluster::start_bare(&[]));
    a.install_crd(crd(&s.group(), "v1", "Widget"));
    let mut daemon = s.start();
    let widget = crate::recovery_signals::widget(&s, "v1", 1);
    let (custom, plain) = (s.federate("custom", json!({"resources": [widget]})), s.federate("plain", config_maps(1)));
    custom.wait_synced();
    plain.wait_synced();
    let kind = format!("{}/v1/Widget", s.group());
    let uid = a.uid(&kind, "w");

    a.cluster.restart();
    a.patch("ConfigMap", "map-0", json!({"data": {"value": "drift"}}));
    a.wait_field("ConfigMap", "map-0", "/data/value", json!("v1"));

    let name = format!("v1.{}", s.group());
    let backend = json!({"name": "nobody", "namespace": s.id});
    daemon.stop();
    let unmanaged = json!({"labels": {"kube-aggregator.kubernetes.io/automanaged": null}});
    a.patch(
        "APIService",
        &name,
        json!({"metadata": unmanaged, "spec": {"service": backend, "insecureSkipTLSVerify": true}}),
    );
    eventually("the group to fail", || a.request("GET", &format!("/apis/{}/v1", s.group()), None).code == 503);
    daemon.respawn();
    custom.wait_reason("a", "ServerError");
    plain.edit(json!({"resources": [config_map("map-0", "v2")]}));
    plain.wait_synced();
    s.wait_member_ready("a");

    a.patch("APIService", &name, json!({"spec": {"service": null, "insecureSkipTLSVerify": null}}));
    custom.wait_synced();
    assert_eq!(a.uid(&kind, "w"), uid);
}
