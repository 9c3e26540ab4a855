//! `restartOnChange`.

use fedsync_e2e::*;

use crate::content_support::exported;

fn resources(setting: &str, image: &str) -> Value {
    let mut web = deployment("web", image, 1);
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "keys"}}]);
    json!([config_map("settings", setting), web, deployment("other", "other:1", 1)])
}

#[test]
fn only_an_edit_of_the_data_rolls_the_workloads_that_use_it_and_only_once() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    s.host.apply(exported("keys", json!({"password": "first"})));
    let from = json!([{"apiVersion": "v1", "kind": "Secret", "name": "keys"}]);
    let web = s.federate("web", json!({"resources": resources("v1", "web:1"), "from": from}));
    web.wait_synced();
    let template = |name| a.get("Deployment", name)["spec"]["template"].clone();
    let (first, other) = (template("web"), template("other"));
    web.edit(json!({"restartOnChange": true}));
    web.wait_synced();
    assert_eq!(template("web"), first);

    let file = json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedResource", "metadata": {"name": "web"}, "spec": merged(web.get()["spec"].take(), json!({"resources": resources("v2", "web:1")}))});
    s.write_file("web.yaml", file.to_string().as_bytes());
    assert_contains(
        &s.cli(&["diff", "-f", "web.yaml", "--config", "config.yaml"]).stdout,
        "~ change Deployment/web (restarts its pods)",
    );
    s.host.apply(exported("keys", json!({"password": "second"})));
    let second = a.wait("Deployment", "web", |it| it["spec"]["template"] != first)["spec"]["template"].take();
    assert!(
        text(&second["metadata"]["annotations"]["fedsync.io/config"]).parse::<jiff::Timestamp>().is_ok(),
        "{second}"
    );

    // Neither a label, nor drift, nor a lost copy, nor a restart.
    s.host.patch("Secret", "keys", json!({"metadata": {"labels": {"team": "shop"}}}));
    a.wait_field("Secret", "keys", "/metadata/labels/team", json!("shop"));
    a.patch("ConfigMap", "settings", json!({"data": {"value": "drifted"}}));
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v1"));
    daemon.kill();
    a.delete("Secret", "keys");
    daemon.restart();
    a.wait_exists("Secret", "keys");
    s.barrier();
    assert_eq!(template("web"), second);

    a.proxy.clear_log();
    web.edit(json!({"resources": resources("v2", "web:2")}));
    web.wait_synced();
    let written: Vec<_> = a.proxy.writes().iter().map(|it| it.path.rsplit('/').next().unwrap().to_owned()).collect();
    assert_eq!(written, ["settings", "web"]);
    assert!(template("web")["metadata"] != second["metadata"] && template("other") == other);
    assert_eq!(daemon.metric("fedsync_drift_corrections_total", &[]), 0.0);
}

#[test]
fn a_restart_waits_for_the_object_and_is_not_lost_with_the_process() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let web = s.federate("web", json!({"resources": resources("v1", "web:1"), "restartOnChange": true}));
    web.wait_synced();
    let first = a.get("Deployment", "web")["spec"]["template"].take();

    a.proxy.refuse(|it| it.is_write() && it.path.ends_with("/settings"), 500, "InternalError", "not now");
    web.edit(json!({"resources": resources("v2", "web:1")}));
    web.wait_reason("a", "ServerError");
    assert_eq!(a.get("Deployment", "web")["spec"]["template"], first);

    a.proxy.heal();
    a.proxy.refuse(|it| it.is_write() && it.path.ends_with("/web"), 500, "InternalError", "not now");
    a.wait_field("ConfigMap", "settings", "/data/value", json!("v2"));
    daemon.kill();
    a.proxy.heal();
    daemon.restart();
    a.wait("Deployment", "web", |it| it["spec"]["template"] != first);
}
