//! What cannot be seen is not called Ready, and what is merely slow is not called down.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

fn settings(value: &str) -> Value {
    json!({"resources": [config_map("settings", value)]})
}

#[test]
fn a_gateway_that_answers_everything_is_no_member() {
    let s = Scenario::new(&["404", "403", "200"]);
    for member in s.members() {
        member.proxy.answer(|_| true, member.name.parse().unwrap(), &[], "<html><h1>Sign in</h1></html>");
    }
    let _daemon = s.start();
    for member in s.members() {
        assert_contains(&s.wait_member_down(&member.name, "Unreachable").to_string(), "gateway");
    }
}

#[test]
fn a_member_that_is_slow_at_every_request_is_ready() {
    let s = Scenario::new(&["a"]);
    s.member("a").proxy.delay(|_| true, Duration::from_millis(2100));
    let _daemon = s.start();
    s.federate("web", settings("v1")).wait_ready();
    s.wait_member_ready("a");
}

#[test]
fn a_source_is_not_ready_while_its_copies_may_not_be_watched() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_ready();
    a.identity.set_rules(&[rule(&["*"], &["*"], &["get", "create", "patch", "delete"])]);
    a.proxy.drop_connections();
    a.delete("ConfigMap", "settings");
    assert_contains(text(&web.wait_condition("Ready", "Forbidden")["message"]), "configmaps");

    a.identity.allow_everything();
    a.wait_exists("ConfigMap", "settings");
    web.wait_ready();
}

#[test]
fn sources_are_not_ready_while_the_host_cannot_be_followed() {
    let s = Scenario::new(&["a"]);
    let daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_ready();
    daemon.wait_metric("fedsync_host_ready", &[], 1.0);
    let reads_sources = |request: &Request| request.method == "GET" && request.path.ends_with("/federatedresources");
    let fault = s.host.proxy.refuse(reads_sources, 403, "Forbidden", "federatedresources is forbidden");
    s.host.proxy.drop_connections();
    daemon.wait_metric("fedsync_host_ready", &[], 0.0);
    assert_contains(text(&web.wait_condition("Ready", "Forbidden")["message"]), "on the host");
    s.member("a").delete("ConfigMap", "settings");
    s.member("a").wait_exists("ConfigMap", "settings");

    fault.release();
    daemon.wait_metric("fedsync_host_ready", &[], 1.0);
    web.wait_ready();
}

/// Each wait gives up after the 60 s that are promised.
#[test]
fn watches_that_a_proxy_swallows_are_replaced_on_the_host_and_in_a_member() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let (edited, drifted) =
        (s.federate("web", settings("v1")), s.federate("other", json!({"resources": [config_map("other", "v1")]})));
    edited.wait_ready();
    drifted.wait_ready();
    let swallowed = Instant::now();
    for proxy in [&s.host.proxy, &a.proxy] {
        proxy.stall(move |request| request.is_watch() && request.at < swallowed);
    }
    edited.edit(settings("v2"));
    a.delete("ConfigMap", "other");
    eventually("both to be noticed", || {
        a.exists("ConfigMap", "other") && a.get("ConfigMap", "settings")["data"]["value"] == "v2"
    });
}

#[test]
fn a_watch_that_ends_at_once_is_paced_and_its_error_is_plain_text() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let of_copies = |request: &Request| request.is_watch() && request.path.ends_with("/configmaps");
    a.proxy.answer(of_copies, 200, &[], "");
    b.proxy.answer(of_copies, 503, &[("retry-after", "4")], "<html><h1>Busy</h1></html>");
    let _daemon = s.start();
    let web = s.federate("web", settings("v1"));
    assert_contains(text(&web.wait_reason("a", "Unreachable")["message"]), "each watch ends as soon as it has begun");
    assert_contains(text(&web.wait_reason("b", "ServerError")["message"]), "HTTP 503: Busy");

    let (hasty, told) = (a.proxy.matching(of_copies), b.proxy.matching(of_copies));
    assert!(hasty.len() < 40 && hasty[0].header("user-agent").starts_with("fedsync/"), "{hasty:?}");
    assert!(
        told.len() > 1 && told.windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_secs(4)),
        "{told:?}"
    );
}

#[test]
fn a_write_that_passes_its_deadline_does_not_take_its_member_down() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let stall = a.proxy.stall(|request| request.is_write() && request.path.ends_with("/settings"));
    let web = s.federate("web", settings("v1"));
    assert_contains(text(&web.wait_reason("a", "ServerError")["message"]), "no answer within");
    assert_eq!(condition(&s.host.get("MemberCluster", "a"), "Ready")["status"], "True");
    stall.discard();
    web.wait_ready();
}

#[test]
fn a_template_that_stands_in_for_its_copy_must_be_healthy() {
    let host = Cluster::start_with_workloads();
    install_crds(&host);
    let s = Scenario::on_host(&host, &[]);
    s.add_member("hub", &host);
    s.host.apply(deployment("web", "example.com/web:1", 1));
    let _daemon = s.start();
    let web = s.federate("web", json!({"from": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}]}));
    assert_contains(text(&web.wait_condition("Ready", "NotReady")["message"]), "Deployment/web");
    s.host.kubelet().start_all("Deployment", "web");
    web.wait_ready();
}

#[test]
fn a_suspended_job_is_ready() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "example.com/c"}]});
    let job = manifest("batch/v1", "Job", "later", json!({"spec": {"suspend": true, "template": {"spec": pod}}}));
    let source = s.federate("job", json!({"resources": [job]}));
    source.wait_ready();
    source.edit(json!({"resources": [merged(job, json!({"spec": {"suspend": false}}))]}));
    source.wait_condition("Ready", "NotReady");
}
