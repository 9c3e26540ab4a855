//! A valid edit lands with the same UID, whatever was left in its way. `synced_generated` has the general proof.

use fedsync_e2e::*;

fn web(spec: Value) -> Value {
    merged(deployment("web", "example.com/web:1", 1), json!({"spec": spec}))
}

fn service(port: u16) -> Value {
    manifest("v1", "Service", "web", json!({"spec": {"ports": [{"name": "http", "port": port}]}}))
}

/// A merge patch would drop the nulls.
fn set_resources(s: &Scenario, resources: Value) {
    let patch = json!([{"op": "replace", "path": "/spec/resources", "value": resources}]);
    let json_patch = [("content-type", "application/json-patch+json")];
    s.host.send("PATCH", &s.host.path("FederatedResource", "web"), &json_patch, Some(&patch)).ok();
}

#[test]
fn a_default_and_a_twin_field_give_way_with_only_the_released_verbs() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    a.identity.set_rules(&[rule(&["*"], &["*"], &["get", "list", "watch", "create", "patch", "delete"])]);
    let _daemon = s.start();
    let source =
        s.federate("web", json!({"resources": [web(json!({"template": {"spec": {"serviceAccountName": "old"}}}))]}));
    source.wait_synced();
    let uid = a.uid("Deployment", "web");

    source.edit(json!({"resources": [web(json!({"strategy": {"type": "Recreate"}}))]}));
    assert_eq!(member_status(&source.wait_synced(), "a")["warnings"], Value::Null);
    let live = a.get("Deployment", "web");
    assert_eq!((&live["spec"]["strategy"], text(&live["metadata"]["uid"])), (&json!({"type": "Recreate"}), &*uid));
    assert!(!live["spec"].to_string().contains("serviceAccount"), "{live}");

    source.edit(json!({"resources": [web(json!({"strategy": {"type": "Sideways"}}))]}));
    source.wait_reason("a", "Invalid");
    source.edit(json!({"resources": [web(json!({"selector": {"matchLabels": {"more": "x"}}, "template": {"metadata": {"labels": {"more": "x"}}}}))]}));
    source.wait_reason("a", "Immutable");
    assert_eq!(a.get("Deployment", "web")["spec"], live["spec"]);
}

#[test]
fn another_writer_is_told_what_it_lost() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [service(80)]}));
    source.wait_synced();
    let address = a.get("Service", "web")["spec"]["clusterIP"].take();

    a.patch_as("operator", "Service", "web", merged(service(81), json!({"spec": {"sessionAffinity": "ClientIP"}})));
    let live = a.wait("Service", "web", |service| service["spec"]["ports"][0]["port"] == 80);
    assert_eq!(items(&live["spec"]["ports"]).len(), 1);
    assert_eq!((&live["spec"]["clusterIP"], text(&live["spec"]["sessionAffinity"])), (&address, "ClientIP"));
    let warns = |source: &Value| {
        member_status(source, "a")["warnings"].to_string().contains("port=81,protocol=TCP] (set by operator)")
    };
    source.wait(warns);
    source.wait_synced();
}

#[test]
fn a_key_leaves_a_copy_that_was_restored_without_its_managed_fields() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let source =
        s.federate("web", json!({"resources": [merged(config_map("settings", "v1"), json!({"data": {"old": "x"}}))]}));
    source.wait_synced();
    daemon.stop();
    let backup = a.get("ConfigMap", "settings");
    a.delete("ConfigMap", "settings");
    a.create(merged(backup, json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}})));
    source.edit(json!({"resources": [config_map("settings", "v1")]}));
    daemon.restart();
    source.wait_synced();
    assert_eq!(a.get("ConfigMap", "settings")["data"], json!({"value": "v1"}));
}

#[test]
fn replicas_that_leave_the_source_stay_for_an_autoscaler_that_has_not_scaled_yet() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    a.create(manifest(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        json!({"spec": {"maxReplicas": 9, "scaleTargetRef": target}}),
    ));
    let source = s.federate("web", json!({"resources": [web(json!({"replicas": 8}))]}));
    source.wait_synced();
    for ready in [5, 6] {
        source.edit(json!({"resources": [web(json!({"replicas": null, "minReadySeconds": ready}))]}));
        source.wait_synced();
        assert_eq!(a.get("Deployment", "web")["spec"]["replicas"], 8);
    }
}

#[test]
fn a_null_is_absent_and_a_string_arrives_as_written() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    let odd = "a\u{85}b\u{2028}c\u{7f}d\u{99}e\u{feff}\u{fffe} \\u0085 \u{1f600}";
    let mut limited = web(json!({}));
    limited["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"limits": {"cpu": null, "memory": "1Gi"}});
    set_resources(&s, json!([limited, config_map("settings", odd)]));
    source.wait_synced();
    assert_eq!(a.get("ConfigMap", "settings")["data"]["value"], odd);
    let resources = &a.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["resources"];
    assert_eq!(*resources, json!({"limits": {"memory": "1Gi"}}));
}

#[test]
fn an_item_leaves_a_list_that_nobody_claims() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let with_env = |names: &[&str]| {
        let env: Value = names.iter().map(|name| json!({"name": name, "value": "1"})).collect();
        web(json!({"template": {"spec": {"containers": [{"name": "c", "image": "example.com/c:1", "env": env}]}}}))
    };
    let source = s.federate("web", json!({"resources": [with_env(&["KEPT", "DROPPED"])]}));
    source.wait_synced();
    daemon.stop();
    a.patch("Deployment", "web", json!({"metadata": {"managedFields": [{}]}}));
    source.edit(json!({"resources": [with_env(&["KEPT"])]}));
    daemon.restart();
    source.wait_synced();
    assert!(!a.get("Deployment", "web")["spec"].to_string().contains("DROPPED"));
}

#[test]
fn a_headless_service_is_not_passed_off_as_one_with_an_address() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [merged(service(80), json!({"spec": {"clusterIP": "None"}}))]}));
    source.wait_synced();
    source.edit(json!({"resources": [service(80)]}));
    source.wait_reason("a", "Immutable");
    let recreate = json!({"metadata": {"annotations": {"fedsync.io/on-immutable": "Recreate"}}});
    source.edit(json!({"resources": [merged(service(80), recreate)]}));
    source.wait_synced();
    assert_ne!(s.member("a").get("Service", "web")["spec"]["clusterIP"], "None");
}

#[test]
fn an_empty_protocol_is_the_default_one() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let on = |port: u16| {
        let ports = json!({"spec": {"ports": [{"name": "http", "port": port, "protocol": ""}]}});
        json!({"resources": [merged(service(port), ports)]})
    };
    let source = s.federate("web", on(80));
    source.wait_synced();
    source.edit(on(81));
    source.wait_synced();
    assert_eq!(items(&s.member("a").get("Service", "web")["spec"]["ports"]).len(), 1);
}

#[test]
fn a_default_that_cannot_follow_is_named_and_a_refused_transition_deletes_nothing() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    a.apply(manifest("v1", "ServiceAccount", "default", json!({})));
    let _daemon = s.start();
    let pod = |image: &str, deadline: u32| {
        let spec = json!({"activeDeadlineSeconds": deadline, "containers": [{"name": "c", "image": image}]});
        let recreate = json!({"annotations": {"fedsync.io/on-immutable": "Recreate"}});
        json!({"resources": [manifest("v1", "Pod", "web", json!({"metadata": recreate, "spec": spec}))]})
    };
    let source = s.federate("web", pod("example.com/c:1", 100));
    source.wait_synced();
    let uid = a.uid("Pod", "web");
    source.edit(pod("example.com/c:latest", 100));
    let warnings = member_status(&source.wait_synced(), "a")["warnings"].to_string();
    assert_contains(&warnings, ": spec.containers[name=c].imagePullPolicy was not given its default anew");
    assert!(!warnings.contains("serviceAccount"), "{warnings}");

    source.edit(pod("example.com/c:latest", 200));
    assert_contains(text(&source.wait_reason("a", "Immutable")["message"]), "only for a new object");
    assert_eq!(a.uid("Pod", "web"), uid);
}

#[test]
fn a_policy_that_quotes_the_old_secret_gives_nothing_away() {
    let s = Scenario::new(&["a"]);
    let policy = Webhook::start(|request| match request["oldObject"]["data"]["pw"].as_str() {
        Some(_) => Webhook::deny(403, "too much like pw=oldpassw0rd"),
        None => Webhook::allow(),
    });
    policy.validate(&s.member("a"), &["secrets"]);
    let _daemon = s.start();
    let secret = |pw| json!({"resources": [manifest("v1", "Secret", "db", json!({"stringData": {"pw": pw}}))]});
    let source = s.federate("db", secret("oldpassw0rd"));
    source.wait_synced();
    source.edit(secret("Zq81kfLLx0"));
    assert_contains(text(&source.wait_reason("a", "PolicyDenied")["message"]), "too much like pw=[redacted]");
}
