//! Each wake-up signal. Backoff is set to an hour, so only the signal can explain a recovery.

use fedsync_e2e::*;

fn without_backoff(members: &[&str]) -> Scenario {
    let s = Scenario::new(members);
    s.disable_backoff();
    s
}

pub fn config_maps(count: usize) -> Value {
    json!({"resources": (0..count).map(|n| config_map(&format!("map-{n}"), "v1")).collect::<Vec<_>>()})
}

pub fn widget(s: &Scenario, version: &str, size: i64) -> Value {
    json!({"apiVersion": format!("{}/{version}", s.group()), "kind": "Widget", "metadata": {"name": "w"}, "spec": {"size": size}})
}

fn claim(name: &str, size: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}},
    })
}

fn watches(member: &Link, resource: &str) -> bool {
    member.proxy.open_watches().iter().any(|watch| watch.path.ends_with(resource))
}

#[test]
pub fn a_quota_raised_in_steps_lands_what_fits_each_time() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    a.quota("tight", json!({"configmaps": "0"}));
    let daemon = s.start();
    let source = s.federate("many", config_maps(40));

    let member = s.host.wait("MemberCluster", "a", |member| member["status"]["blockers"][0]["objects"] == 40);
    let blocker = &member["status"]["blockers"][0];
    assert_eq!(blocker["reason"], "QuotaExceeded");
    assert_eq!(blocker["scope"], format!("quota {}/tight", s.id));
    assert_eq!(blocker["sources"], json!([format!("FederatedResource/{}/many", s.id)]));
    assert_contains(text(&blocker["message"]), "exceeded quota: tight");
    let blocked = [("member", "a"), ("class", "recoverable"), ("reason", "QuotaExceeded")];
    daemon.wait_metric("fedsync_blocked_copies", &blocked, 40.0);
    assert!(daemon.metric("fedsync_blocked_since_timestamp_seconds", &blocked) > 1.7e9);
    // A few quick attempts come first, since the quota's status may be older than the refusal.
    eventually("the long delay", || daemon.metric("fedsync_backoff_seconds", &[("member", "a")]) >= 2880.0);

    a.quota("tight", json!({"configmaps": "15"}));
    a.wait_count("ConfigMap", 15);
    daemon.wait_metric("fedsync_blocked_copies", &blocked, 25.0);
    a.delete("ResourceQuota", "tight");
    source.wait_synced();

    let refused = a.proxy.matching(|request| request.is_write() && request.code == Some(403)).len();
    assert!((40..=48).contains(&refused), "{refused} refused writes");
    assert_eq!(source.get()["metadata"]["generation"], 1);
    assert_eq!(daemon.metric("fedsync_retries_total", &[("trigger", "backoff")]), 0.0);
    assert!(daemon.metric("fedsync_retries_total", &[("reason", "QuotaExceeded"), ("trigger", "signal")]) >= 40.0);
    assert_eq!(daemon.metric("fedsync_recovery_duration_seconds_count", &[("reason", "QuotaExceeded")]), 40.0);
    eventually("the quota watch to end", || !watches(&a, "/resourcequotas"));
    s.host.wait("MemberCluster", "a", |member| member["status"]["blockers"].is_null());
}

#[test]
fn room_for_a_small_object_is_not_hidden_by_large_ones() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    a.quota("disk", json!({"requests.storage": "0"}));
    let _daemon = s.start();
    let claims = [claim("large-1", "50Gi"), claim("large-2", "50Gi"), claim("large-3", "50Gi"), claim("small", "1Gi")];
    let source = s.federate("data", json!({"resources": claims}));
    source.wait_reason("a", "QuotaExceeded");
    s.host.wait_field("MemberCluster", "a", "/status/counts/blocked", json!(4));

    a.proxy.clear_log();
    a.quota("disk", json!({"requests.storage": "2Gi"}));
    a.wait_exists("PersistentVolumeClaim", "small");
    s.barrier();
    assert!(a.proxy.writes().iter().all(|write| write.path.ends_with("/small")), "{:?}", a.proxy.writes());
}

#[test]
fn a_full_quota_does_not_hold_the_delete_that_frees_it() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    a.quota("one", json!({"configmaps": "1"}));
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [config_map("old", "v1")]}));
    source.wait_synced();
    source.edit(json!({"resources": [config_map("new", "v1")]}));
    source.wait_synced();
    assert!(a.exists("ConfigMap", "new") && !a.exists("ConfigMap", "old"));
}

#[test]
pub fn granted_rights_wake_the_watch_and_then_the_writes() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    a.identity.set_rules(&[]);
    let _daemon = s.start();
    let source = s.federate("many", config_maps(20));
    assert_contains(text(&source.wait_reason("a", "Forbidden")["message"]), "cannot list");

    a.identity.allow_only_reads();
    source.wait(|source| text(&member_status(source, "a")["message"]).contains("cannot patch"));
    a.identity.allow_everything();
    source.wait_synced();
    assert_eq!(a.proxy.refused_writes().len(), 20);
}

#[test]
fn a_review_that_already_says_allowed_causes_no_loop() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    let roles = rule(&["rbac.authorization.k8s.io"], &["roles"], &["get", "list", "watch", "create", "patch"]);
    a.identity.set_rules(std::slice::from_ref(&roles));
    let _daemon = s.start();
    let secrets = rule(&[""], &["secrets"], &["get"]);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "r"}, "rules": [secrets]});
    let source = s.federate("role", json!({"resources": [role]}));
    source.wait_reason("a", "Forbidden");

    eventually("five reviews", || a.proxy.matching(Request::is_review).len() >= 5);
    assert!(a.proxy.writes().len() <= 2, "{:?}", a.proxy.writes());
    a.identity.set_rules(&[roles, secrets]);
    source.wait_synced();
}

#[test]
fn a_namespace_wakes_what_waits_for_it_to_come_or_to_go() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    let name = format!("{}-late", s.id);
    s.host.add_namespace(&name);
    let _daemon = s.start();
    let source = s.federate_in(&name, "many", config_maps(40));
    source.wait_reason("a", "NamespaceMissing");
    s.host.wait_field("MemberCluster", "a", "/status/counts/blocked", json!(40));
    assert!(a.proxy.refused_writes().len() < 25, "writes that are certain to fail were sent");
    let late = a.add_namespace(&name);
    source.wait_synced();

    late.apply(merged(config_map("anchor", ""), json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    source.edit(json!({"resources": [config_map("only", "v1")], "createNamespace": true}));
    source.wait_synced();
    a.delete("Namespace", &name);
    source.wait_reason("a", "NamespaceTerminating");
    late.force_delete("ConfigMap", "anchor");
    source.wait_synced();
    assert!(late.exists("ConfigMap", "only"));
}

#[test]
fn a_kind_is_picked_up_in_the_version_that_is_wanted() {
    let s = without_backoff(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    a.install_crd(crd(&s.group(), "v1", "Widget"));
    let daemon = s.start();
    let source = s.federate("w", json!({"resources": [widget(&s, "v1", 1), config_map("settings", "v1")]}));
    source.wait_state("a", "Synced");
    source.wait_reason("b", "KindNotServed");
    b.wait_exists("ConfigMap", "settings");

    let mut definition = crd(&s.group(), "v1beta1", "Widget");
    b.install_crd(definition.clone());
    source.wait(|source| text(&member_status(source, "b")["message"]).contains("only in v1beta1"));
    let v1 = merged(definition["spec"]["versions"][0].clone(), json!({"name": "v1", "storage": false}));
    definition["spec"]["versions"].as_array_mut().unwrap().push(v1);
    b.install_crd(definition);
    source.wait_synced();
    assert_eq!(b.proxy.refused_writes(), []);
    assert!(daemon.metric("fedsync_discovery_refreshes_total", &[("member", "b"), ("trigger", "signal")]) >= 1.0);

    // The kind goes away under a synced copy, and comes back.
    let name = format!("widgets.{}", s.group());
    a.delete("CustomResourceDefinition", &name);
    a.wait_gone("CustomResourceDefinition", &name);
    source.wait_reason("a", "KindNotServed");
    a.install_crd(crd(&s.group(), "v1", "Widget"));
    source.wait_synced();
    assert!(a.exists(&format!("{}/v1/Widget", s.group()), "w"));
}

#[test]
fn discovery_is_relisted_by_hand_and_on_a_timer_where_crds_cannot_be_watched() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    a.identity.set_rules(&[rule(&[&s.group()], &["*"], &["*"])]);
    let daemon = s.start();
    let source = s.federate("w", json!({"resources": [widget(&s, "v1", 1)]}));
    source.wait_reason("a", "KindNotServed");
    a.install_crd(crd(&s.group(), "v1", "Widget"));
    s.host.annotate("MemberCluster", "a", "fedsync.io/retry", json!("1"));
    source.wait_synced();
    assert!(daemon.metric("fedsync_discovery_refreshes_total", &[("trigger", "manual")]) >= 1.0);

    s.configure(json!({"discoveryInterval": "1s"}));
    daemon.wait_metric_at_least("fedsync_discovery_refreshes_total", &[("trigger", "timer")], 2.0);
}

#[test]
fn a_deprecation_warning_is_shown_and_brings_a_relist_forward() {
    let s = without_backoff(&["a"]);
    let mut definition = crd(&s.group(), "v1", "Widget");
    definition["spec"]["versions"][0]["deprecated"] = json!(true);
    s.member("a").install_crd(definition);
    let daemon = s.start();
    let source = s.federate("w", json!({"resources": [widget(&s, "v1", 1)]}));
    assert_contains(text(&member_status(&source.wait_synced(), "a")["warnings"][0]), "Widget is deprecated");
    daemon.wait_metric("fedsync_discovery_refreshes_total", &[("trigger", "signal")], 1.0);
}

#[test]
fn an_object_in_the_way_wakes_the_source_when_it_goes() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    a.create(merged(config_map("settings", "theirs"), json!({"metadata": {"finalizers": ["example.com/hold"]}})));
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [config_map("settings", "ours")]}));
    source.wait_reason("a", "NotOwned");
    a.force_delete("ConfigMap", "settings");
    source.wait_synced();

    a.patch("ConfigMap", "settings", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    a.delete("ConfigMap", "settings");
    source.wait_reason("a", "Terminating");
    a.patch("ConfigMap", "settings", json!({"metadata": {"finalizers": null}}));
    source.wait_synced();
    assert_eq!(a.get("ConfigMap", "settings")["data"]["value"], "ours");
}

#[test]
pub fn a_terminal_failure_is_tried_again_after_a_manual_retry_or_a_changed_crd() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    let mut definition = crd(&s.group(), "v1", "Widget");
    a.install_crd(definition.clone());
    let daemon = s.start();
    let source = s.federate("w", json!({"resources": [widget(&s, "v1", -1)]}));
    source.wait_reason("a", "Invalid");

    source.annotate("fedsync.io/retry", "1");
    eventually("a second attempt", || a.proxy.refused_writes().len() == 2);
    s.host.annotate("MemberCluster", "a", "fedsync.io/retry", json!("1"));
    eventually("a third attempt", || a.proxy.refused_writes().len() == 3);
    s.barrier();
    assert_eq!(a.proxy.writes().len(), 3);
    assert_eq!(daemon.metric("fedsync_retries_total", &[("reason", "Invalid"), ("trigger", "manual")]), 2.0);

    let size = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size";
    *definition.pointer_mut(size).unwrap() = json!({"type": "integer"});
    a.install_crd(definition);
    source.wait_synced();
}

#[test]
fn a_terminal_failure_is_tried_again_when_the_copy_or_the_version_changes() {
    let s = without_backoff(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let frozen = |value| merged(config_map("settings", value), json!({"immutable": true}));
    let source = s.federate("web", json!({"resources": [frozen("v1")]}));
    source.wait_synced();
    source.edit(json!({"resources": [frozen("v2")]}));
    source.wait_reason("a", "Immutable");

    let upgraded = json!({"gitVersion": "v1.99.0"}).to_string();
    a.proxy.answer(|request| request.path == "/version", 200, &[("content-type", "application/json")], &upgraded);
    a.proxy.drop_connections();
    s.host.wait_field("MemberCluster", "a", "/status/version", json!("v1.99.0"));
    eventually("a second attempt", || a.proxy.refused_writes().len() == 2);

    a.delete("ConfigMap", "settings");
    source.wait_synced();
    assert_eq!(a.get("ConfigMap", "settings")["data"]["value"], "v2");
}
