//! The rights in config/member are enough, and the manual's commands register a cluster with them.

use base64::prelude::*;
use fedsync_e2e::*;

use crate::deploy_support::*;

/// Runs the manual's commands for the member `eu-1`, and returns the kubeconfig that they store.
fn follow_the_manual(s: &Scenario) -> Value {
    let home = s.host.add_namespace("fedsync-system");
    run_from_the_manual(s, "docs/guides/register-by-hand.md", "secret/fedsync-token");
    let stored = BASE64_STANDARD.decode(text(&home.get("Secret", "eu-1-kubeconfig")["data"]["value"])).unwrap();
    yaml_documents(&String::from_utf8(stored).unwrap()).remove(0)
}

#[test]
fn the_member_roles_suffice_for_writes_and_wake_ups() {
    let s = Scenario::new(&["eu-1"]);
    let member = s.member("eu-1");
    let mut kubeconfig = follow_the_manual(&s);
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    assert_eq!(*cluster, member.direct_kubeconfig("eu-1")["clusters"][0]["cluster"]);
    *cluster = member.kubeconfig()["clusters"][0]["cluster"].take();
    member.write_kubeconfig(&kubeconfig);
    let account = member.with_token(text(&kubeconfig["users"][0]["user"]["token"]));
    assert!(!may(&account, "list", "secrets", "") && !may(&account, "create", "namespaces", ""));

    s.disable_backoff();
    member.quota("tight", json!({"configmaps": "0"}));
    let _daemon = s.start();
    assert_eq!(s.wait_member_ready("eu-1")["status"]["uid"], member.uid("Namespace", "kube-system"));

    let web = s.federate("web", json!({"resources": [config_map("settings", "v1"), deployment("web", "web:1", 1)]}));
    web.wait_reason("eu-1", "QuotaExceeded");
    member.quota("tight", json!({"configmaps": "5"}));
    web.wait_synced();
    web.edit(json!({"resources": [deployment("web", "web:2", 1)]}));
    member.wait_field("Deployment", "web", "/spec/template/spec/containers/0/image", json!("web:2"));
    member.wait_gone("ConfigMap", "settings");

    let elsewhere = |suffix: &str, spec: Value| {
        let namespace = format!("{}-{suffix}", s.id);
        s.host.add_namespace(&namespace);
        let spec = merged(json!({"resources": [config_map("settings", "v1")]}), spec);
        (s.federate_in(&namespace, "web", spec), namespace)
    };
    let (late, namespace) = elsewhere("late", json!({}));
    late.wait_reason("eu-1", "NamespaceMissing");
    member.add_namespace(&namespace);
    late.wait_synced();

    let widget = json!({"apiVersion": format!("{}/v1", s.group()), "kind": "Widget", "metadata": {"name": "w"}});
    let custom = s.federate("custom", json!({"resources": [widget]}));
    custom.wait_reason("eu-1", "KindNotServed");
    assert_eq!(forbidden(&member), []);
    // The writer role does not list this kind, which is then all that stands in the way.
    member.install_crd(crd(&s.group(), "v1", "Widget"));
    custom.wait_reason("eu-1", "Forbidden");

    s.kubectl(&["--context", "eu-1", "apply", "-f", &project("config/member/optional").to_string_lossy()]).ok();
    elsewhere("made", json!({"createNamespace": true})).0.wait_synced();
    s.kubectl(&[
        "--context=eu-1",
        "create",
        "rolebinding",
        "tenant",
        "--clusterrole=fedsync-writer",
        &format!("--serviceaccount={}:tenant", s.id),
    ])
    .ok();
    s.federate("tenant", json!({"resources": [config_map("own", "v1")], "serviceAccountName": "tenant"})).wait_synced();
}

#[test]
fn the_writer_role_alone_suffices_in_one_namespace() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let writer = yaml_documents(&read("config/member/writer.yaml"));
    a.identity.set_rules(&[]);
    a.identity.set_rules_in(&s.id, items(&object(&writer, "ClusterRole", "fedsync-writer")["rules"]));
    a.quota("tight", json!({"configmaps": "0"}));
    let _daemon = s.start();

    let web = s.federate("web", json!({"resources": [config_map("settings", "v1"), deployment("web", "web:1", 1)]}));
    web.wait_reason("a", "QuotaExceeded");
    a.quota("tight", json!({"configmaps": "5"}));
    web.wait_synced();
    web.delete();
    web.wait_gone();
    assert!(!a.exists("ConfigMap", "settings") && !a.exists("Deployment", "web"));
}
