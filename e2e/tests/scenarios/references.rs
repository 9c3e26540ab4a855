//! `references: true` on an entry of `from`.

use fedsync_e2e::*;

use crate::content_support::{exported, wait_fault};

fn workload(name: &str, config_maps: &[&str]) -> Value {
    let volumes = config_maps
        .iter()
        .enumerate()
        .map(|(index, it)| json!({"name": format!("v{index}"), "configMap": {"name": it}}));
    merged(
        deployment(name, "web:1", 1),
        json!({"spec": {"template": {"spec": {"volumes": Value::from_iter(volumes)}}}}),
    )
}

fn following(name: &str) -> Value {
    json!({"from": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "references": true}]})
}

#[test]
fn what_a_workload_names_follows_it() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let mut template = workload("web", &["settings", "kube-root-ca.crt", "inline"]);
    let pod = &mut template["spec"]["template"]["spec"];
    pod["serviceAccountName"] = json!("runner");
    pod["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "keys"}}, {"configMapRef": {"name": "extra", "optional": true}}]);
    for object in [template, config_map("settings", "v1"), manifest("v1", "ServiceAccount", "runner", json!({}))] {
        s.host.apply(object);
    }
    s.host.apply(manifest("v1", "Secret", "keys", json!({"stringData": {"password": "private"}})));
    let web = s.federate("web", merged(following("web"), json!({"resources": [config_map("inline", "v1")]})));
    wait_fault(&web, "TemplateMissing", "named by Deployment/web: the host has no Secret \"keys\"");
    assert_eq!(a.proxy.writes(), []);

    s.host.apply(exported("keys", json!({"password": "shared"})));
    web.wait_synced();
    assert!(a.exists("Secret", "keys") && a.exists("ServiceAccount", "runner") && !a.exists("ConfigMap", "extra"));
    s.host.apply(config_map("extra", "v1"));
    a.wait_exists("ConfigMap", "extra");
    s.write_file("settings.yaml", config_map("settings", "v2").to_string().as_bytes());
    assert_contains(&s.cli(&["diff", "-f", "settings.yaml"]).stdout, "~ change ConfigMap/settings");

    s.host.apply(workload("web", &["settings"]));
    a.wait_gone("Secret", "keys");
    assert!(text(&a.get("ConfigMap", "settings")["metadata"]["annotations"]["fedsync.io/stamp"]).starts_with("v2:"));
}

#[test]
fn a_copy_that_two_sources_name_has_one_owner_and_passes_on() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    s.host.apply(config_map("shared", "v1"));
    let [one, two] = ["one", "two"].map(|name| {
        s.host.apply(workload(name, &["shared"]));
        let source = s.federate(name, following(name));
        source.wait_synced();
        source
    });
    let (uid, owner) = (a.uid("ConfigMap", "shared"), "/metadata/annotations/fedsync.io~1owner");
    s.host.apply(config_map("shared", "v2"));
    a.wait_field("ConfigMap", "shared", "/data/value", json!("v2"));

    two.edit(json!({"overrides": [{"target": {"kind": "ConfigMap"}, "merge": {"data": {"value": "other"}}}]}));
    two.wait_reason("a", "NotOwned");
    two.edit(json!({"overrides": null}));
    two.wait_synced();
    one.delete();
    one.wait_gone();
    a.wait_field("ConfigMap", "shared", owner, json!(format!("FederatedResource/{}/two", s.id)));
    two.wait_synced();
    assert_eq!(a.uid("ConfigMap", "shared"), uid);
}
