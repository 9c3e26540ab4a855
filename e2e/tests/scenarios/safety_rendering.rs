//! What rendering must not lose, keep for ever or let through.

use fedsync_e2e::*;

use crate::definitions::{Kind, settings, wait_value};

fn label(s: &Scenario, tenant: Value) {
    s.member("a").patch("Namespace", &s.id, json!({"metadata": {"labels": {"tenant-of": tenant}}}));
}

fn in_tenant_namespaces(s: &Scenario) -> Value {
    json!({"clusterSelector": {}, "namespaceSelector": {"matchLabels": {"tenant-of": s.id}}})
}

#[test]
fn a_mistyped_kind_is_refused_and_costs_no_copy_whatever_namespaces_match() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let role =
        |kind: &str| json!([{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": s.id}}]);
    let source =
        s.federate_cluster(&s.id, json!({"placement": in_tenant_namespaces(&s), "resources": role("ClusterRole")}));
    source.wait_synced();
    let uid = a.uid("ClusterRole", &s.id);

    for tenant in [Value::Null, json!(s.id)] {
        label(&s, tenant);
        s.barrier();
        source.edit(json!({"resources": role("Clusterrole")}));
        source.wait_reason("a", "KindNotServed");
        s.barrier();
        source.edit(json!({"resources": role("ClusterRole")}));
        source.wait_synced();
        assert_eq!(a.uid("ClusterRole", &s.id), uid);
    }
}

#[test]
fn copies_that_read_each_other_go_with_the_last_namespace() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let resources = [settings("first", "v1"), settings("second", "${first.data.value}")];
    let federation = json!({"unconfined": true, "placement": in_tenant_namespaces(&s)});
    let kind = Kind::serve(&s, "Baseline", json!({"resources": resources, "federation": federation}));
    label(&s, json!(s.id));
    let instance = kind.instance("base", json!({}));
    wait_value(&a, "base-second", "v1");

    label(&s, Value::Null);
    a.wait_gone("ConfigMap", "base-second");
    a.wait_gone("ConfigMap", "base-first");
    instance.wait_ready();
}

#[test]
fn a_tenant_writes_no_instance_on_the_host_whenever_its_definition_came() {
    let s = Scenario::new(&["a"]);
    s.add_member("self", &s.host.cluster);
    let other = s.add_namespace("other");
    s.member("a").install_crd(crd(&s.group(), "v1", "Prior"));
    let _daemon = s.start();
    let far = merged(settings("far", "v1"), json!({"template": {"metadata": {"namespace": other}}}));
    let definition = json!({"resources": [far], "federation": {"unconfined": true}});
    let holding = |kind: &str| json!({"resources": [{"apiVersion": format!("{}/v1", s.group()), "kind": kind, "metadata": {"name": "x"}}]});

    Kind::serve(&s, "Prior", definition.clone());
    let prior = s.federate("prior", holding("Prior"));
    prior.wait_reason("self", "NotAllowed");
    // In any other member it is an ordinary object.
    prior.wait_state("a", "Synced");

    let late = s.federate("late", holding("Late"));
    late.wait_reason("self", "KindNotServed");
    Kind::serve(&s, "Late", definition);
    late.wait_reason("self", "NotAllowed");
    s.barrier();
    assert_eq!(s.member("self").proxy.writes().iter().filter(|write| write.path.ends_with("/x")).count(), 0);
    assert!(!s.member("a").within(&other).exists("ConfigMap", "x-far"));
}

#[test]
fn an_account_gets_none_of_the_kubeconfigs_groups() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut kubeconfig = a.kubeconfig();
    let user = &mut kubeconfig["users"][0]["user"];
    *user = merged(user.take(), json!({"as": "operator", "as-groups": ["system:masters"]}));
    a.write_kubeconfig(&kubeconfig);
    let _daemon = s.start();

    s.federate("own", json!({"resources": [config_map("own", "v1")]})).wait_synced();
    assert_eq!(a.proxy.writes_to("/own")[0].header("impersonate-user"), "operator");

    let spec = json!({"resources": [config_map("web", "v1")], "serviceAccountName": "nobody", "placement": {"clusters": ["a"]}});
    let manifest = json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedResource", "metadata": {"name": "web"}, "spec": spec});
    s.write_file("web.json", manifest.to_string().as_bytes());
    assert_contains(&s.cli(&["diff", "-f", "web.json", "--config", "config.yaml"]).stdout, "Forbidden");
    assert_contains(text(&s.apply_source(manifest).wait_reason("a", "Forbidden")["message"]), "nobody");
    assert!(!a.exists("ConfigMap", "web"));
}
