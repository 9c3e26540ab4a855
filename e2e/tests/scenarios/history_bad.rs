//! Rollbacks that cannot or may not be made change no copy.

use fedsync_e2e::*;

use crate::{content_support::*, history_support::*};

/// Ships each release in turn, and returns their revisions once they are stored.
fn ship<const N: usize>(s: &Scenario, name: &str, limit: usize, values: [&str; N]) -> (Source, [String; N]) {
    let revisions = values.map(|value| {
        let revision = wait_stable(&s.federate(name, merged(release(value), json!({"historyLimit": limit}))));
        wait_stored(s, &revision);
        revision
    });
    (Source::new(&s.host, "FederatedResource", name), revisions)
}

fn name(secret: &Value) -> &str {
    text(&secret["metadata"]["name"])
}

#[test]
fn an_unknown_pruned_deleted_or_damaged_revision_is_refused() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let (source, [pruned, deleted, damaged, own]) = ship(&s, "web", 3, ["v1", "v2", "v3", "v4"]);
    eventually("the oldest to be pruned", || stored(&s).len() == 3);
    s.host.delete("Secret", name(&wait_stored(&s, &deleted)));
    let mut secret = wait_stored(&s, &damaged);
    s.host.delete("Secret", name(&secret));
    (secret["data"]["file-0"], secret["metadata"]["resourceVersion"]) = (json!("Z2FyYmFnZQ=="), Value::Null);
    s.host.create(secret);
    a.proxy.clear_log();

    for (to, why) in [("0badc0de", "unknown"), (&pruned, "pruned"), (&deleted, "not stored"), (&damaged, "damaged")] {
        assert_contains(&s.cli(&["rollback", "fr/web", "--to", to]).err(), why);
        source.wait_ready();
        source.annotate("fedsync.io/rollback", &format!("{to}@{own}"));
        source.wait(|it| text(&condition(it, "Ready")["message"]).contains(why));
        s.cli(&["rollback", "fr/web", "--cancel"]).ok();
        source.wait_ready();
    }
    source.annotate("fedsync.io/rollback", "yesterday");
    wait_fault(&source, "Invalid", "write <to>@<from>");
    s.barrier();
    assert_eq!(a.proxy.writes(), []);
}

#[test]
fn no_annotation_reaches_another_source_s_revision() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let theirs = s.federate("theirs", json!({"resources": [config_map("private", "theirs")], "historyLimit": 2}));
    let private = wait_stable(&theirs);
    let loot = wait_stored(&s, &private);
    let (source, [first, own]) = ship(&s, "web", 2, ["v1", "v2"]);
    a.proxy.clear_log();
    source.annotate("fedsync.io/rollback", &format!("{private}@{own}"));
    wait_fault(&source, "Invalid", "not in the source's history");

    // Not even if it lies under the name of one of its own.
    let mut secret = wait_stored(&s, &first);
    s.host.delete("Secret", name(&secret));
    (secret["data"], secret["metadata"]["resourceVersion"]) = (loot["data"].clone(), Value::Null);
    s.host.create(secret);
    source.annotate("fedsync.io/rollback", &format!("{first}@{own}"));
    wait_fault(&source, "ContentUnavailable", "damaged");
    s.barrier();
    assert_eq!(a.proxy.writes(), []);
}

#[test]
fn a_chart_that_tenancy_now_denies_is_not_gone_back_to() {
    let (s, [old, new]) = (Scenario::new(&["a"]), [(); 2].map(|()| Site::start()));
    let a = s.member("a");
    old.publish(&[&Chart::new("tiny", &config_map("settings", "old").to_string())]);
    new.publish(&[&Chart::new("tiny", &config_map("settings", "new").to_string())]);
    let allow = |charts: Value| s.configure(json!({"tenancy": {"rules": [{"namespaces": [s.id], "charts": charts}]}}));
    allow(json!([old.url(), new.url()]));
    let mut daemon = s.start_with_helm();
    for site in [&old, &new] {
        let source = s.federate("web", json!({"content": [chart_at(&site.url(), "tiny", json!({}))]}));
        wait_stored(&s, &wait_stable(&source));
    }
    allow(json!([new.url()]));
    daemon.restart();
    assert_contains(&s.cli(&["rollback", "fr/web"]).err(), "tenancy");
    s.barrier();
    assert_eq!(a.get("ConfigMap", "settings")["data"]["value"], "new");
}

#[test]
fn without_the_right_to_store_a_rollout_goes_on_with_a_warning() {
    let s = Scenario::new(&["a", "b"]);
    let groups = ["fedsync.io", "coordination.k8s.io", "apiextensions.k8s.io", "authorization.k8s.io"];
    s.host.identity.set_rules(&[rule(&groups, &["*"], &["*"]), rule(&[""], &["events", "namespaces"], &["*"])]);
    let _daemon = s.start();
    let source = s.federate("web", merged(release("v1"), json!({"rollout": stages(json!({}))})));
    wait_stable(&source);
    wait_warning(&source, "a", "this revision is not stored");
    source.edit(merged(release("v2"), json!({"rollout": stages(json!({"approval": true}))})));
    wait_warning(&source, "b", "is not kept up meanwhile");
    assert_contains(&s.cli(&["rollback", "fr/web"]).err(), "cannot roll back");
    s.cli(&["approve", "fr/web"]).ok();
    wait_release(&s.member("b"), "v2");

    s.host.identity.allow_everything();
    wait_stored(&s, &wait_stable(&source));
    source.wait(|it| member_status(it, "a")["warnings"].is_null());
}
