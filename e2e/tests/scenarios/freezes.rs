//! A frozen member is repaired, and changes revision only for a rollback or a hotfix.

use fedsync_e2e::*;

use crate::history_support::*;

fn with_history(value: &str) -> Value {
    merged(release(value), json!({"historyLimit": 5}))
}

#[test]
pub fn a_freeze_by_hand_holds_revisions_and_removals_and_lets_a_hotfix_through_once() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    s.configure_member("b", json!({"labels": {"tier": "prod"}}));
    let mut daemon = s.start();
    let source = s.federate("web", with_history("v1"));
    wait_stable(&source);
    s.cli(&["freeze", "-l", "tier=prod", "--for", "60h", "--note", "launch"]).ok();
    daemon.wait_metric("fedsync_member_paused", &[("member", "b"), ("cause", "frozen")], 1.0);
    source.wait_ready();

    source.edit(release("v2"));
    wait_release(&a, "v2");
    assert_contains(text(&source.wait_reason("b", "Frozen")["message"]), "launch");
    b.delete("ConfigMap", "only-v1");
    wait_release(&b, "v1");
    daemon.kill();
    b.delete("ConfigMap", "settings");
    daemon.restart();
    wait_release(&b, "v1");

    source.annotate("fedsync.io/ignore-freeze", &revision(&source));
    wait_release(&b, "v2");
    wait_stable(&source);
    s.cli(&["rollback", "fr/web", "--wait"]).ok();
    wait_release(&b, "v1");
    s.cli(&["rollback", "fr/web", "--cancel"]).ok();
    source.wait_reason("b", "Frozen");
    for value in ["v3", "v2"] {
        source.edit(release(value));
        wait_release(&a, value);
        source.wait_reason("b", "Frozen");
    }
    source.delete();
    a.wait_gone("ConfigMap", "settings");
    source.wait_reason("b", "Frozen");
    s.barrier_on(&["a"]);
    wait_release(&b, "v1");

    s.cli(&["thaw", "b"]).ok();
    source.wait_gone();
    assert!(!b.exists("ConfigMap", "settings"));
}

#[test]
fn a_freeze_ends_by_its_clock() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    s.wait_member_ready("a");
    s.cli(&["freeze", "--for", "1h"]).ok();
    let source = s.federate("web", release("v1"));
    source.wait_reason("a", "Frozen");
    s.cli(&["freeze", "a", "--for", "2s"]).ok();
    source.wait_ready();
    assert_contains(&s.cli(&["freeze", "nowhere", "--for", "2s"]).err(), "no member nowhere");
}

#[test]
fn a_scheduled_freeze_outlasts_a_thaw_and_a_bad_config_and_binds_a_tenant() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let tenancy =
        |allowed: bool| s.configure(json!({"tenancy": {"rules": [{"namespaces": [s.id], "allowHotfix": allowed}]}}));
    let freeze = |rest: Value| {
        let always = json!({"name": "always", "schedule": "0 * * * *", "duration": "2h", "timeZone": "Asia/Tokyo"});
        s.configure(json!({"freezes": [merged(always, rest)]}));
    };
    tenancy(false);
    let daemon = s.start();
    let source = s.federate("web", with_history("v1"));
    wait_stable(&source);
    source.edit(release("v2"));
    wait_stable(&source);
    freeze(json!({}));
    daemon.reload();
    s.host.wait_field("MemberCluster", "a", "/status/frozen/name", json!("always"));
    assert_contains(&s.cli(&["thaw"]).ok(), "always");
    a.proxy.clear_log();

    for (wrong, field) in
        [(json!({"schedule": "0 25 * * *"}), "schedule"), (json!({"timeZone": "Mars/Base"}), "timeZone")]
    {
        freeze(wrong);
        daemon.reload();
        daemon.wait_log(&format!("freezes[0].{field}"));
    }
    let is_refused = |it: &Value| text(&member_status(it, "a")["message"]).contains("allowHotfix");
    s.cli(&["rollback", "fr/web"]).ok();
    source.wait(is_refused);
    source.edit(release("v3"));
    source.wait(|it| member_status(it, "a")["reason"] == "Frozen" && !is_refused(it));
    source.annotate("fedsync.io/ignore-freeze", &revision(&source));
    source.wait(is_refused);
    assert_eq!(a.proxy.writes(), []);

    freeze(json!({}));
    tenancy(true);
    daemon.reload();
    wait_release(&a, "v3");
}

#[test]
fn replicas_fail_over_to_a_frozen_member_at_the_revision_that_it_runs() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let _daemon = s.start();
    let web = |image: &str| json!({"resources": [deployment("web", image, 4)]});
    let replicas = json!({"target": {"kind": "Deployment"}, "failoverAfter": "1s"});
    let source = s.federate("web", merged(web("web:1"), json!({"replicas": replicas, "historyLimit": 2})));
    source.wait_synced();
    s.cli(&["freeze", "b", "--for", "1h"]).ok();
    source.edit(web("web:2"));
    a.wait_field("Deployment", "web", IMAGE, json!("web:2"));
    a.proxy.cut();
    let grown = b.wait_field("Deployment", "web", "/spec/replicas", json!(4));
    assert_eq!(grown.pointer(IMAGE), Some(&json!("web:1")));
}
