//! Drift is judged by value, what people add is named, and nothing that the member itself does is fought.

use fedsync_e2e::*;

const CONTAINERS: &str = "/spec/template/spec/containers";

fn with_pod(pod: Value) -> Value {
    merged(deployment("web", "example.com/web:1", 1), json!({"spec": {"template": {"spec": pod}}}))
}

fn container(name: &str, env: &[&str]) -> Value {
    let env: Vec<_> = env.iter().map(|name| json!({"name": name, "value": "1"})).collect();
    json!({"name": name, "image": "example.com/web:1", "env": env})
}

fn wait_warning(source: &Source, part: &str) {
    source.wait(|source| member_status(source, "a")["warnings"].to_string().contains(part));
}

/// The requests about single objects, which leaves out probes, discovery, lists and watches.
fn object_requests(member: &Link, names: &[&str]) -> Vec<Request> {
    member.proxy.matching(|request| names.iter().any(|name| request.path.ends_with(&format!("/{name}"))))
}

#[test]
fn a_filled_list_a_new_order_and_a_secret_s_value_are_put_back() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let closed = json!({"spec": {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": []}});
    let nobody = json!({"subjects": [], "roleRef": {"kind": "ClusterRole", "name": "view"}});
    let password = |value| manifest("v1", "Secret", "db", json!({"stringData": {"password": value}}));
    let resources = [
        manifest("networking.k8s.io/v1", "NetworkPolicy", "closed", closed),
        manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "nobody", nobody),
        password("right"),
        with_pod(json!({"containers": [container("web", &["A", "B"])]})),
    ];
    let source = s.federate("web", json!({"resources": resources}));
    source.wait_synced();

    for is_down in [false, true] {
        if is_down {
            daemon.stop();
        }
        a.patch("NetworkPolicy", "closed", json!({"spec": {"ingress": [{}]}}));
        a.patch("RoleBinding", "nobody", json!({"subjects": [{"kind": "User", "name": "intruder"}]}));
        a.try_apply_as("kubectl", password("wrong")).ok();
        a.patch("Deployment", "web", with_pod(json!({"containers": [container("web", &["B", "A"])]})));
        if is_down {
            daemon.restart();
        }
        a.wait_field("NetworkPolicy", "closed", "/spec/ingress", Value::Null);
        a.wait_field("RoleBinding", "nobody", "/subjects", Value::Null);
        a.wait_field("Secret", "db", "/data/password", json!("cmlnaHQ="));
        a.wait_field("Deployment", "web", &format!("{CONTAINERS}/0/env/0/name"), json!("A"));
        source.wait_synced();
    }
}

#[test]
fn what_a_person_adds_is_a_warning_and_strict_removes_only_that() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [deployment("web", "example.com/web:1", 1)]}));
    source.wait_synced();
    let add = |manager, name| {
        let pod = json!({"spec": {"template": {"spec": {"containers": [container(name, &[])]}}}});
        a.try_apply_as(manager, manifest("apps/v1", "Deployment", "web", pod)).ok();
    };
    add("injector", "mesh");
    add("kubectl", "debug");
    s.kubectl(&["--context=a", "rollout", "restart", "deployment/web"]).ok();
    let marks = json!({"finalizers": ["example.com/keep"], "annotations": {"fedsync.io/deletion-policy": "Delete"}});
    a.patch_as("kubectl-edit", "Deployment", "web", json!({"metadata": marks}));
    wait_warning(&source, "kubectl added spec.template.spec.containers[name=debug]");
    let before = a.get("Deployment", "web");
    assert_eq!(items(before.pointer(CONTAINERS).unwrap()).len(), 3);

    source.edit(json!({"drift": "Strict"}));
    let after = a.wait("Deployment", "web", |web| !web["spec"].to_string().contains("debug"));
    assert!(after["spec"].to_string().contains("mesh"));
    for kept in ["/metadata/uid", "/metadata/finalizers", "/spec/template/metadata/annotations"] {
        assert_eq!(after.pointer(kept), Some(before.pointer(kept).unwrap()), "{kept}");
    }
    assert_eq!(after["metadata"]["annotations"]["fedsync.io/deletion-policy"], "Delete");
    source.wait(|source| {
        member_status(source, "a")["state"] == "Synced" && member_status(source, "a")["warnings"].is_null()
    });
    a.patch("Deployment", "web", json!({"metadata": {"finalizers": null}}));
}

#[test]
fn a_rollback_by_hand_leaves_no_silent_blend() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let version = |env| with_pod(json!({"containers": [container("web", env)]}));
    let source = s.federate("web", json!({"resources": [version(&["NEW"])]}));
    source.wait_synced();
    a.patch_as("kubectl", "Deployment", "web", version(&["OLD"]));
    wait_warning(&source, "env[name=OLD]");
    a.wait("Deployment", "web", |web| web["spec"].to_string().contains("NEW"));

    source.edit(json!({"drift": "Strict"}));
    a.wait_field("Deployment", "web", &format!("{CONTAINERS}/0/env"), json!([{"name": "NEW", "value": "1"}]));
}

#[test]
fn a_restart_asks_once_about_what_a_webhook_changed_and_nothing_about_the_rest() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mutator = Webhook::start(|request| {
        let mut containers = items(request["object"].pointer(CONTAINERS).unwrap_or(&Value::Null)).to_vec();
        if request["name"] != "web" {
            return Webhook::allow();
        }
        containers.retain(|it| it["name"] != "mesh");
        containers[0]["image"] = json!("mirror.example.com/web:1");
        containers.push(container("mesh", &[]));
        Webhook::patch(json!([{"op": "add", "path": CONTAINERS, "value": containers}]))
    });
    mutator.mutate(&a, &["configmaps", "deployments"]);
    let mut daemon = s.start();
    let names = ["web", "plain", "settings"];
    let resources = [
        deployment("web", "example.com/web:1", 1),
        deployment("plain", "example.com/web:1", 1),
        config_map("settings", "v1"),
    ];
    let source = s.federate("web", json!({"resources": resources, "drift": "Strict"}));
    source.wait_synced();
    s.barrier();
    assert_eq!(object_requests(&a, &names).len(), 3);
    source.edit(json!({"resources": resources.map(|it| merged(it, json!({"metadata": {"labels": {"round": "2"}}})))}));
    source.wait_synced();
    let web = a.patch("Deployment", "web", json!({"spec": {"minReadySeconds": 1}}));
    assert_eq!(web.pointer(CONTAINERS).unwrap()[0]["image"], "mirror.example.com/web:1");

    a.proxy.clear_log();
    daemon.restart();
    // A change before the reply would get the dry run refused as a conflict, and rightly repeated.
    eventually("the dry run's reply", || object_requests(&a, &names).iter().any(|it| it.code.is_some()));
    a.patch_status("Deployment", "web", json!({"replicas": 1}));
    s.barrier();
    let requests = object_requests(&a, &names);
    assert!(matches!(&requests[..], [only] if only.is_dry_run() && only.path.ends_with("/web")), "{requests:?}");

    a.patch("Deployment", "web", json!({"spec": {"replicas": 4}}));
    a.wait_field("Deployment", "web", "/spec/replicas", json!(1));
}

#[test]
fn what_a_webhook_does_only_at_creation_outlasts_a_restart() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mutator = Webhook::start(|request| match text(&request["operation"]) {
        "CREATE" => Webhook::patch(json!([{"op": "add", "path": "/data/value", "value": "mutated"}])),
        _ => Webhook::allow(),
    });
    mutator.mutate(&a, &["configmaps"]);
    let mut daemon = s.start();
    s.federate("web", json!({"resources": [config_map("settings", "v1")]})).wait_synced();
    a.proxy.clear_log();
    daemon.restart();
    s.barrier();
    assert_eq!(object_requests(&a, &["settings"]), []);

    a.patch("ConfigMap", "settings", json!({"data": {"value": "drift"}}));
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v1"));
}

#[test]
fn a_copy_that_lost_its_marks_is_not_said_to_be_a_stranger_s() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    source.wait_synced();
    a.request("PUT", &a.path("ConfigMap", "settings"), Some(&config_map("settings", "theirs"))).ok();
    assert_contains(text(&source.wait_reason("a", "NotOwned")["message"]), "kubectl replace");
}

#[test]
fn what_a_person_adds_to_an_export_is_an_addition_too() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [config_map("settings", "v1")]}));
    source.wait_synced();
    let edited = json!({"metadata": {"managedFields": null}, "data": {"more": "x"}});
    a.try_apply_as("kubectl", merged(a.get("ConfigMap", "settings"), edited)).ok();
    wait_warning(&source, "kubectl added data.more");
    source.edit(json!({"drift": "Strict"}));
    a.wait_field("ConfigMap", "settings", "/data", json!({"value": "v1"}));
}
