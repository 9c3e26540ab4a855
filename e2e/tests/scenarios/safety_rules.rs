//! The rules of removal that a worker applies: replacements, approvals, handovers, and the log of each.

use fedsync_e2e::*;

const MC: &str = "MemberCluster";
const CLAIM: &str = "PersistentVolumeClaim";

/// One member, which may lose two copies unasked.
fn strict() -> Scenario {
    let s = Scenario::new(&["a"]);
    s.configure(json!({"safety": {"maxDeletes": 2}}));
    s
}

fn maps(prefix: &str, count: usize) -> Vec<Value> {
    (0..count).map(|index| config_map(&format!("{prefix}-{index}"), "v1")).collect()
}

/// Its selector does not match its template, so no member accepts it.
fn invalid_deployment(name: &str) -> Value {
    merged(deployment(name, "web:2", 1), json!({"spec": {"selector": {"matchLabels": {"typo": "yes"}}}}))
}

fn claim(annotations: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": CLAIM, "metadata": {"name": "data", "annotations": annotations},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    })
}

fn deletes(member: &Link) -> Vec<Request> {
    member.proxy.matching(|request| request.is_write() && request.method == "DELETE")
}

/// Waits until the source itself holds `count` copies, and returns their id.
fn held(source: &Source, count: usize) -> String {
    let found = source.wait(|source| source["status"]["heldDeletes"]["count"] == count);
    text(&found["status"]["heldDeletes"]["id"]).to_owned()
}

#[test]
fn a_refused_rename_keeps_what_ran_before_it_until_it_lands() {
    let s = strict();
    let a = s.member("a");
    let mut daemon = s.start();
    let web = s.federate("web", json!({"resources": ([vec![deployment("web", "web:1", 1)], maps("map", 3)].concat())}));
    web.wait_synced();

    web.edit(json!({"resources": [invalid_deployment("web-v2")]}));
    let id = held(&web, 4);
    assert_contains(text(&condition(&web.get(), "DeletesHeld")["message"]), "Deployment/web-v2");
    assert_eq!(web.member("a")["reason"], "Invalid");

    daemon.restart();
    s.barrier();
    assert_eq!(held(&web, 4), id);
    assert_eq!(deletes(&a), []);
    assert_eq!(s.host.get(MC, "a")["status"]["heldDeletes"], Value::Null, "the hold is the source's own");

    // The edit still asks for them, so more than maxDeletes go.
    web.edit(json!({"resources": [deployment("web-v2", "web:2", 1)]}));
    web.wait(|source| source["status"]["heldDeletes"].is_null());
    a.wait_gone("Deployment", "web");
    a.wait_count("ConfigMap", 0);
}

#[test]
fn an_object_that_was_missing_before_holds_nothing_even_after_a_restart() {
    let s = strict();
    let mut daemon = s.start();
    let web = s.federate("web", json!({"resources": [config_map("old", "v1"), invalid_deployment("never")]}));
    web.wait_reason("a", "Invalid");
    s.member("a").wait_exists("ConfigMap", "old");
    web.wait_member("a", "prunedGeneration", json!(1));

    daemon.kill();
    web.edit(json!({"resources": [invalid_deployment("never")]}));
    daemon.restart();
    s.member("a").wait_gone("ConfigMap", "old");
}

#[test]
fn a_copy_that_is_in_the_way_of_its_replacement_goes_first() {
    let s = strict();
    let a = s.member("a");
    s.disable_backoff();
    let _daemon = s.start();
    let service = |name: &str, port: &Value| {
        let ports = json!([merged(json!({"port": 80}), json!({"nodePort": port}))]);
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"type": "NodePort", "ports": ports}})
    };
    let secret = |name: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    let web = s.federate("web", json!({"resources": [service("old", &Value::Null)]}));
    let full = s.federate("full", json!({"resources": [config_map("old", "v1"), secret("old")]}));
    web.wait_synced();
    full.wait_synced();
    let port = a.get("Service", "old")["spec"]["ports"][0]["nodePort"].clone();
    a.quota("full", json!({"configmaps": "1"}));

    web.edit(json!({"resources": [service("new", &port)]}));
    full.edit(json!({"resources": [config_map("new", "v1"), secret("new")]}));

    a.wait_field("Service", "new", "/spec/ports/0/nodePort", port);
    a.wait_exists("ConfigMap", "new");
    a.wait_gone("Secret", "old");
}

#[test]
fn no_copy_goes_to_make_way_for_what_would_still_be_refused() {
    let s = strict();
    let a = s.member("a");
    let _daemon = s.start();
    let service = |name: &str, port: Value| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"type": "NodePort", "ports": [port]}});
    let web = s.federate("web", json!({"resources": [service("old", json!({"port": 80}))]}));
    let full = s.federate("full", json!({"resources": maps("old", 1)}));
    web.wait_synced();
    full.wait_synced();
    let port = a.get("Service", "old")["spec"]["ports"][0]["nodePort"].clone();
    a.quota("lowered", json!({"configmaps": "0"}));

    // The server finds the port taken before it looks at the protocol.
    web.edit(json!({"resources": [service("new", json!({"port": 80, "nodePort": port, "protocol": "tcp"}))]}));
    full.edit(json!({"resources": maps("new", 1)}));

    held(&web, 1);
    held(&full, 1);
    assert_eq!(web.member("a")["reason"], "Invalid");
    assert_eq!(deletes(&a), []);
}

#[test]
fn an_approval_on_the_source_releases_one_hold() {
    let s = strict();
    let a = s.member("a");
    let _daemon = s.start();
    let (good, bad) = (json!({"resources": maps("map", 1)}), json!({"resources": [invalid_deployment("web")]}));
    let web = s.federate("web", good.clone());
    web.wait_synced();
    web.edit(bad.clone());
    let first = held(&web, 1);

    // The approval is given, and the copy outlives it.
    let refusal = a.proxy.refuse(|request| request.method == "DELETE", 403, "Forbidden", "not today");
    web.annotate("fedsync.io/approve-deletes", &first);
    refusal.wait_hits(1);
    web.edit(good);
    web.wait_synced();
    refusal.release();
    a.proxy.clear_log();

    web.edit(bad);
    let second = held(&web, 1);
    s.barrier();
    assert_ne!(first, second);
    assert_eq!(deletes(&a), []);
    web.annotate("fedsync.io/approve-deletes", &second);
    a.wait_count("ConfigMap", 0);
}

#[test]
fn an_approval_on_the_member_releases_one_hold() {
    let s = strict();
    let a = s.member("a");
    let mut daemon = s.start();
    let web = s.federate("web", json!({"resources": maps("map", 3)}));
    web.wait_synced();
    let offered =
        || s.host.wait_field(MC, "a", "/status/heldDeletes/count", json!(3))["status"]["heldDeletes"]["id"].clone();
    let set = |daemon: &Daemon, entry: Value| {
        s.configure_member("a", entry);
        daemon.reload();
    };

    set(&daemon, json!({"drain": true, "suspend": true}));
    let first = offered();
    s.host.annotate(MC, "a", "fedsync.io/approve-deletes", first.clone());
    s.host.wait_field(MC, "a", "/status/heldDeletes", Value::Null);
    set(&daemon, json!({"drain": false, "suspend": false}));
    web.wait_synced();

    set(&daemon, json!({"drain": true}));
    let second = offered();
    daemon.restart();
    daemon.wait_metric("fedsync_held_deletes", &[("member", "a")], 3.0);
    assert_eq!(deletes(&a), []);
    assert_ne!(first, second);
    s.host.annotate(MC, "a", "fedsync.io/approve-deletes", second);
    a.wait_count("ConfigMap", 0);
}

#[test]
fn a_tenant_that_may_not_adopt_is_not_handed_what_would_be_orphaned() {
    let s = strict();
    let a = s.member("a");
    s.configure(json!({"tenancy": {"rules": [{"namespaces": [s.id], "clusters": ["a"], "allowAdopt": false}]}}));
    let _daemon = s.start();
    let theirs = merged(claim(json!({})), json!({"metadata": {"namespace": s.id}}));
    let admin = s.federate_cluster(&s.id, json!({"resources": [theirs]}));
    admin.wait_synced();
    let tenant = s.federate("tenant", json!({"resources": [claim(json!({"fedsync.io/deletion-policy": "Delete"}))]}));
    tenant.wait_reason("a", "NotOwned");

    for source in [admin, tenant] {
        source.delete();
        source.wait_gone();
    }

    let metadata = a.get(CLAIM, "data")["metadata"].clone();
    assert_contains(text(&metadata["annotations"]["fedsync.io/orphaned-from"]), "ClusterFederatedResource");
    assert_eq!(deletes(&a), []);
}

#[test]
fn a_held_copy_does_not_pass_to_another_source() {
    let s = strict();
    let a = s.member("a");
    s.configure_member("a", json!({"labels": {"tier": "prod"}}));
    let daemon = s.start();
    let placement = json!({"clusterSelector": {"matchLabels": {"tier": "prod"}}});
    let first = s.federate("first", json!({"resources": maps("map", 3), "placement": placement}));
    first.wait_synced();
    let second = s.federate("second", json!({"resources": maps("map", 3)}));
    second.wait_reason("a", "NotOwned");
    a.proxy.clear_log();

    s.configure_member("a", json!({"labels": {"tier": "dev"}}));
    daemon.reload();
    let offered = s.host.wait_field(MC, "a", "/status/heldDeletes/count", json!(3));
    assert_eq!(a.proxy.writes(), []);

    s.host.annotate(MC, "a", "fedsync.io/approve-deletes", offered["status"]["heldDeletes"]["id"].clone());
    second.wait_synced();
    assert_eq!(deletes(&a), []);
}

#[test]
fn a_deletion_waits_for_its_own_kinds_only() {
    let s = strict();
    let a = s.member("a");
    let mut daemon = s.start();
    let plain = s.federate("plain", json!({"resources": maps("map", 1)}));
    let web = s.federate("web", json!({"resources": [deployment("web", "web:1", 1)]}));
    plain.wait_synced();
    web.wait_synced();

    daemon.stop();
    a.proxy.refuse(|request| request.path.starts_with("/apis/apps"), 503, "ServiceUnavailable", "no backend");
    daemon.respawn();
    plain.delete();
    web.delete();
    plain.wait_gone();
    assert!(!a.exists("ConfigMap", "map-0"));
    web.wait_reason("a", "ServerError");

    a.proxy.heal();
    web.wait_gone();
    assert!(!a.exists("Deployment", "web"));
}

#[test]
fn each_change_of_hands_is_logged_with_its_rule() {
    let s = strict();
    let a = s.member("a");
    let daemon = s.start_with(&["--log-format", "json"], &[]);
    let frozen = |value: &str| {
        let annotations = json!({"fedsync.io/on-immutable": "Recreate"});
        merged(config_map("frozen", value), json!({"immutable": true, "metadata": {"annotations": annotations}}))
    };
    a.apply(config_map("found", "v0"));
    let [found, dropped, passed] = ["found", "dropped", "passed"].map(|name| config_map(name, "v1"));
    let web = s
        .federate("web", json!({"adopt": true, "resources": [found, dropped, passed, frozen("v1"), claim(json!({}))]}));
    web.wait_synced();
    let heir = s.federate("heir", json!({"resources": [passed]}));
    heir.wait_reason("a", "NotOwned");

    web.edit(json!({"resources": [found, frozen("v2")]}));

    for (action, object, rule) in [
        ("adopt", "ConfigMap/found", "says adopt"),
        ("delete", "ConfigMap/dropped", "an edit"),
        ("handover", "ConfigMap/passed", "an edit"),
        ("recreate", "ConfigMap/frozen", "on-immutable"),
        ("orphan", "PersistentVolumeClaim/data", "policy"),
    ] {
        daemon.wait_log(&format!(r#""action":"{action}""#));
        let lines = daemon.logs().lines().filter_map(|line| line.parse::<Value>().ok()).collect::<Vec<_>>();
        let [line] = &lines.iter().filter(|line| line["action"] == action).collect::<Vec<_>>()[..] else {
            panic!("not one line for {action}");
        };
        let source = format!("FederatedResource/{}/web", s.id);
        assert_eq!(["level", "member", "source"].map(|field| text(&line[field])), ["INFO", "a", &source]);
        assert_eq!(line["object"], object.replace('/', &format!("/{}/", s.id)));
        assert_contains(text(&line["rule"]), rule);
    }
}
