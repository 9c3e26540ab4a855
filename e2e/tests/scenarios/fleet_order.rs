//! `dependsOn` orders sources within each member, and reverses the order on deletion.

use fedsync_e2e::*;

use crate::fleet_rollout::restart_quietly;

#[test]
fn an_operator_installs_and_uninstalls_in_order() {
    let s = Scenario::with_workloads(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let (kind, crd_name) = (format!("{}/v1/Widget", s.group()), format!("widgets.{}", s.group()));
    let one = json!({"apiVersion": format!("{}/v1", s.group()), "kind": "Widget", "metadata": {"name": "one"}});
    let widget = s.federate("widget", json!({"resources": [one], "dependsOn": [{"name": "operator"}]}));
    assert_contains(text(&widget.wait_reason("a", "DependencyMissing")["message"]), "/operator does not exist");

    let on_crds = json!([{"kind": "ClusterFederatedResource", "name": "crds"}]);
    let operator = s.federate("operator", json!({"resources": [deployment("op", "op:1", 1)], "dependsOn": on_crds}));
    operator.wait_reason("a", "DependencyMissing");
    let deletable = json!({"metadata": {"annotations": {"fedsync.io/deletion-policy": "Delete"}}});
    let crds = s.federate_cluster("crds", json!({"resources": [merged(crd(&s.group(), "v1", "Widget"), deletable)]}));
    operator.wait_reason("a", "NotReady");
    s.barrier();
    assert_eq!(widget.wait_state("a", "Waiting")["reason"], "DependencyNotReady");
    assert_eq!(a.proxy.writes_to("/one"), []);

    a.kubelet().start_all("Deployment", "op");
    widget.wait_ready();
    let written = || a.proxy.writes().into_iter().map(|write| write.path.rsplit('/').next().unwrap().to_owned());
    assert_eq!(written().collect::<Vec<_>>(), [&crd_name, "op", "one"]);

    // As `kubectl delete -f` would: the foundation first.
    a.patch(&kind, "one", json!({"metadata": {"finalizers": ["example.com/operator"]}}));
    a.proxy.clear_log();
    crds.delete();
    assert_contains(text(&crds.wait_reason("a", "DependentsRemain")["message"]), "/operator");
    operator.delete();
    widget.delete();
    a.wait(&kind, "one", |one| one["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(operator.wait_reason("a", "DependentsRemain")["state"], "Removing");
    daemon.restart();
    s.barrier();
    assert!(a.exists("Deployment", "op"), "it has yet to finish with the custom resource");

    a.force_delete(&kind, "one");
    crds.wait_gone();
    assert_eq!(written().collect::<Vec<_>>(), ["one", "op", &crd_name]);
}

#[test]
fn a_deployment_waits_only_in_the_member_that_refuses_its_config_map() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    b.quota("tight", json!({"configmaps": "0"}));
    let mut daemon = s.start();
    let settings = s.federate("settings", json!({"resources": [config_map("settings", "v1")]}));
    let web =
        s.federate("web", json!({"resources": [deployment("web", "web:1", 1)], "dependsOn": [{"name": "settings"}]}));
    settings.wait_reason("b", "QuotaExceeded");
    web.wait_state("a", "Synced");
    let waiting = web.wait_reason("b", "DependencyNotReady");
    assert_eq!(waiting["state"], "Waiting");
    assert_contains(text(&waiting["message"]), &format!("FederatedResource/{}/settings", s.id));
    s.barrier();
    assert!(a.exists("Deployment", "web") && !b.exists("Deployment", "web"));

    b.quota("tight", json!({"configmaps": "1"}));
    web.wait_synced();
    restart_quietly(&s, &mut daemon);

    // Leaving a member is ordered like deletion.
    let only_a = json!({"placement": {"clusters": ["a"]}});
    settings.edit(only_a.clone());
    settings.wait_reason("b", "DependentsRemain");
    assert_contains(text(&web.wait_reason("b", "DependencyMissing")["message"]), "not placed on this cluster");
    assert!(b.exists("ConfigMap", "settings"));
    web.edit(only_a);
    b.wait_gone("ConfigMap", "settings");
    assert!(!b.exists("Deployment", "web"));
}

#[test]
fn a_cycle_is_named_and_another_namespace_is_out_of_reach() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let spec = |name: &str, entries: Value| json!({"resources": [config_map(name, "v1")], "dependsOn": entries});
    let egg = s.federate("egg", spec("egg", json!([{"name": "hen"}])));
    let hen = s.federate("hen", spec("hen", json!([{"name": "egg"}])));
    hen.wait_reason("a", "DependencyCycle");
    let message = text(&egg.wait_condition("Stalled", "DependencyCycle")["message"]).to_owned();
    assert_contains(&message.replace(&format!("FederatedResource/{}/", s.id), ""), "egg -> hen -> egg");
    assert_eq!(a.proxy.writes(), []);
    hen.edit(json!({"dependsOn": null}));
    egg.wait_ready();

    let other = s.add_namespace("other");
    let nosy = s.federate_in(&other, "nosy", spec("nosy", json!([{"name": "egg", "namespace": s.id}])));
    assert_contains(text(&nosy.wait_condition("Synced", "NotAllowed")["message"]), "dependsOn[0].namespace");

    // A cycle among sources that have copies does not stop their deletion.
    hen.edit(json!({"dependsOn": [{"name": "egg"}]}));
    egg.wait_reason("a", "DependencyCycle");
    egg.delete();
    hen.delete();
    egg.wait_gone();
    hen.wait_gone();
    assert!(!a.exists("ConfigMap", "egg") && !a.exists("ConfigMap", "hen"));
}

#[test]
fn a_source_deleted_while_fedsync_is_down_waits_for_the_instance_that_depends_on_it() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    s.host.apply(json!({
        "apiVersion": "fedsync.io/v1alpha1",
        "kind": "FederatedDefinition",
        "metadata": {"name": "page"},
        "spec": {
            "schema": {"apiVersion": "v1", "group": s.group(), "kind": "Page", "spec": {"text": "string"}},
            "resources": [{"id": "page", "template": config_map("page", "${schema.spec.text}")}],
            "federation": {
                "placement": {"clusterSelector": {}},
                "dependsOn": [{"kind": "FederatedResource", "name": "base"}],
            },
        },
    }));
    let base = s.federate("base", json!({"resources": [config_map("base", "v1")]}));
    let kind = format!("Page.{}", s.group());
    let top = s
        .federate("top", json!({"resources": [config_map("top", "v1")], "dependsOn": [{"kind": kind, "name": "one"}]}));
    s.host.wait("FederatedDefinition", "page", |definition| condition(definition, "Ready")["status"] == "True");
    top.wait_reason("a", "DependencyMissing");
    let api_version = format!("{}/v1", s.group());
    let page = s.apply_source(
        json!({"apiVersion": api_version, "kind": "Page", "metadata": {"name": "one"}, "spec": {"text": "hello"}}),
    );
    top.wait_ready();
    s.host.wait_field("FederatedDefinition", "page", "/status/updatedInstances", json!(1));
    restart_quietly(&s, &mut daemon);

    // Instances are read later than plain sources, and here later than the workers start.
    daemon.kill();
    base.delete();
    let instances = s.host.proxy.stall(|request| request.path.ends_with("/pages"));
    daemon.restart();
    s.barrier();
    assert!(a.exists("ConfigMap", "base"));
    instances.release();
    assert_contains(text(&base.wait_reason("a", "DependentsRemain")["message"]), &kind);
    page.delete();
    top.delete();
    base.wait_gone();
    let deleted: Vec<_> =
        a.proxy.writes().iter().map(|write| write.path.rsplit('/').next().unwrap().to_owned()).collect();
    assert_eq!(deleted, ["top", "page", "base"]);
}

#[test]
fn a_copy_that_waits_to_be_written_is_not_counted_as_unready() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let health = json!([{"target": {"kind": "ConfigMap"}, "readyWhen": ["${self.data.value == 'up'}"]}]);
    let spec = |name| json!({"resources": [config_map(name, "down")], "health": health});
    s.federate("waiting", merged(spec("waiting"), json!({"dependsOn": [{"name": "absent"}]})))
        .wait_reason("a", "DependencyMissing");
    s.federate("written", spec("written")).wait_reason("a", "NotReady");
    s.host.wait_field("MemberCluster", "a", "/status/counts", json!({"copies": 1, "blocked": 0, "unready": 1}));
}
