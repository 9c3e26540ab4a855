//! `status --wait` does not believe a status from before a change that raised no generation.

use fedsync_e2e::*;

use crate::definitions::{Kind, settings};

/// Makes the change while the daemon is down, so that the status stays as it was.
#[track_caller]
fn assert_waits_for(s: &Scenario, daemon: &mut Daemon, source: &str, change: impl FnOnce()) {
    daemon.kill();
    change();
    let early = s.cli(&["status", source, "--wait", "--timeout", "2s"]);
    assert_eq!(early.code, 4, "{}", early.stderr);
    daemon.restart();
    s.cli(&["status", source, "--wait", "--timeout", "60s"]).ok();
}

#[test]
fn a_changed_template_is_waited_for_whether_the_status_was_good_or_bad() {
    let s = Scenario::new(&["a"]);
    let (a, mut daemon) = (s.member("a"), s.start());
    let secret = |value: &str| {
        let metadata = json!({"labels": {"fedsync.io/export": "true"}});
        manifest("v1", "Secret", "keys", json!({"metadata": metadata, "stringData": {"key": value}}))
    };
    for template in [secret("1"), config_map("settings", "v1"), deployment("web", "web:1", 0)] {
        s.host.apply(template);
    }
    let from = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"},
        {"apiVersion": "v1", "kind": "Secret", "selector": {"matchLabels": {"fedsync.io/export": "true"}}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "references": true},
    ]);
    let health = json!([{"target": {"kind": "Deployment"}, "readyWhen": ["${true}"]}]);
    let web = s.federate("web", json!({"from": from, "health": health}));
    s.cli(&["status", "fr/web", "--wait", "--timeout", "60s"]).ok();

    assert_waits_for(&s, &mut daemon, "fr/web", || drop(s.host.apply(secret("2"))));
    let wave = |wave: &str| {
        merged(config_map("settings", wave), json!({"metadata": {"annotations": {"fedsync.io/wave": wave}}}))
    };
    s.host.apply(wave("no integer"));
    web.wait_reason("a", "RenderFailed");
    assert_eq!(s.cli(&["status", "fr/web", "--wait", "--timeout", "60s"]).code, 3);
    assert_waits_for(&s, &mut daemon, "fr/web", || drop(s.host.apply(wave("0"))));
    assert_eq!(a.get("ConfigMap", "settings")["data"]["value"], "0");

    daemon.kill();
    s.host.delete("ConfigMap", "settings");
    assert_eq!(s.cli(&["status", "--wait", "--timeout", "2s"]).code, 4);
}

#[test]
fn a_changed_definition_is_waited_for() {
    let s = Scenario::new(&["a"]);
    let (a, mut daemon) = (s.member("a"), s.start());
    let schema = json!({"spec": {"size": "integer | default=1"}});
    let kind = Kind::serve(&s, "App", json!({"schema": schema, "resources": [settings("main", "v1")]}));
    kind.instance("web", json!({}));
    s.host.annotate(&format!("{}/v1/App", s.group()), "web", "team", json!("shop"));
    s.cli(&["status", "app/web", "--wait", "--timeout", "60s"]).ok();

    assert_waits_for(&s, &mut daemon, "app/web", || kind.edit(json!({"resources": [settings("main", "v2")]})));
    assert_eq!(a.get("ConfigMap", "web-main")["data"]["value"], "v2");
}
