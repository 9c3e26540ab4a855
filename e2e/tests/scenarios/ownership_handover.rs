//! Objects that change hands keep their UID, and those of others are left alone.

use fedsync_e2e::*;

fn settings(value: &str) -> Value {
    json!({"resources": [config_map("settings", value)]})
}

fn owner(member: &Link) -> String {
    text(&member.get("ConfigMap", "settings")["metadata"]["annotations"]["fedsync.io/owner"]).into()
}

#[test]
fn adoption_keeps_the_uid_and_takes_over_the_fields_of_the_old_tool() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    let a = s.member("a");
    let with_extra = merged(config_map("settings", "v1"), json!({"data": {"extra": "x"}}));
    let uid = a.create(with_extra.clone())["metadata"]["uid"].take();
    a.patch_as("bystander", "ConfigMap", "settings", json!({"data": {"theirs": "kept"}}));
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [with_extra]}));
    source.wait_reason("a", "NotOwned");

    source.edit(json!({"adopt": true}));
    source.wait_synced();
    source.edit(settings("v2"));
    source.wait_synced();
    let adopted = a.get("ConfigMap", "settings");
    assert_eq!((&adopted["metadata"]["uid"], &adopted["data"]), (&uid, &json!({"value": "v2", "theirs": "kept"})));
}

#[test]
fn another_federations_copy_and_copied_marks_are_not_ours() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let labelled = json!({"metadata": {"labels": {"fedsync.io/federation": "another"}}});
    let theirs = a.create(merged(config_map("theirs", "theirs"), labelled));
    let _daemon = s.start();
    let source = s.federate(
        "web",
        json!({"adopt": true, "resources": [config_map("settings", "v1"), config_map("theirs", "v1")]}),
    );
    assert_contains(text(&source.wait_reason("a", "NotOwned")["message"]), "\"another\"");

    let marks = a.wait_exists("ConfigMap", "settings")["metadata"].take();
    let marks = json!({"metadata": {"labels": marks["labels"], "annotations": marks["annotations"]}});
    let derived = a.create(merged(config_map("derived", "theirs"), marks));
    source.delete();
    source.wait_gone();
    assert_eq!([a.get("ConfigMap", "derived"), a.get("ConfigMap", "theirs")], [derived, theirs]);
    assert!(!a.exists("ConfigMap", "settings"));
}

#[test]
pub fn an_object_passes_to_the_second_source_when_the_first_lets_go() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    let a = s.member("a");
    let mut daemon = s.start();
    let first = s.federate("first", settings("first"));
    first.wait_synced();
    let uid = a.uid("ConfigMap", "settings");
    let second = s.federate("second", merged(settings("second"), json!({"adopt": true})));
    let refused = second.wait_reason("a", "NotOwned");
    assert_contains(text(&refused["message"]), &format!("FederatedResource/{}/first", s.id));

    first.edit(json!({"resources": []}));
    second.wait_synced();
    assert_eq!(a.get("ConfigMap", "settings")["data"]["value"], "second");

    // Both changes are made while fedsync is down, and the heir has no finalizer yet.
    daemon.stop();
    let third = s.federate("third", settings("third"));
    second.delete();
    daemon.respawn();
    third.wait_synced();
    second.wait_gone();
    assert_eq!((a.uid("ConfigMap", "settings"), owner(&a)), (uid, format!("FederatedResource/{}/third", s.id)));
}

#[test]
fn only_the_source_that_orphaned_an_object_takes_it_back() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", merged(settings("v1"), json!({"deletionPolicy": "Orphan"})));
    source.wait_synced();
    let uid = a.uid("ConfigMap", "settings");
    source.delete();
    source.wait_gone();

    let other = s.federate("other", settings("other"));
    other.wait_reason("a", "NotOwned");
    s.federate("web", settings("v2")).wait_synced();
    let taken = a.get("ConfigMap", "settings");
    assert_eq!((text(&taken["metadata"]["uid"]), text(&taken["data"]["value"])), (uid.as_str(), "v2"));
    assert_eq!(taken["metadata"]["annotations"]["fedsync.io/orphaned-from"], Value::Null);
}

#[test]
fn recreate_replaces_an_immutable_copy_only_if_the_new_one_would_be_accepted() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    let a = s.member("a");
    let _daemon = s.start();
    let spec = |app: &str| {
        let labels = json!({"app": app});
        let relabelled = json!({
            "metadata": {"annotations": {"fedsync.io/on-immutable": "Recreate"}},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}},
        });
        json!({"resources": [merged(deployment("web", "example.com/web:1", 1), relabelled)]})
    };
    let source = s.federate("web", spec("one"));
    source.wait_synced();
    let first = a.uid("Deployment", "web");
    source.edit(spec("two"));
    source.wait_synced();
    let second = a.uid("Deployment", "web");
    assert_ne!(first, second);

    let webhook = Webhook::start(|request| match request["operation"] == "CREATE" {
        true => Webhook::deny(403, "no new deployments"),
        false => Webhook::allow(),
    });
    webhook.validate(&a, &["deployments"]);
    source.edit(spec("three"));
    source.wait_reason("a", "PolicyDenied");
    drop(webhook);
    source.edit(merged(spec("four"), json!({"deletionPolicy": "Orphan"})));
    source.wait_reason("a", "Immutable");
    assert_eq!(a.uid("Deployment", "web"), second);
}

#[test]
fn a_cut_link_and_a_restart_change_no_uid() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": s.id},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    let widget = merged(crate::recovery_signals::widget(&s, "v1", 1), json!({"metadata": {"namespace": s.id}}));
    let source = s.federate_cluster("all", json!({"resources": [widget, claim, crd(&s.group(), "v1", "Widget")]}));
    source.wait_synced();
    let uids = || {
        let definition = a.uid("CustomResourceDefinition", &format!("widgets.{}", s.group()));
        [definition, a.uid(&format!("{}/v1/Widget", s.group()), "w"), a.uid("PersistentVolumeClaim", "data")]
    };
    let before = uids();

    a.proxy.cut();
    source.wait_reason("a", "Unreachable");
    daemon.restart();
    s.wait_member_down("a", "Unreachable");
    a.proxy.clear_log();
    a.proxy.heal();
    source.wait_synced();
    s.barrier();
    assert_eq!((uids(), a.proxy.writes()), (before, vec![]));
}

#[test]
fn an_adoption_that_is_refused_for_good_lands_once_the_object_is_deleted() {
    let s = Scenario::new(&["a"]);
    s.disable_backoff();
    let a = s.member("a");
    a.create(merged(config_map("settings", "theirs"), json!({"immutable": true})));
    let _daemon = s.start();
    let source = s.federate("web", merged(settings("ours"), json!({"adopt": true})));
    source.wait_reason("a", "Immutable");
    s.barrier();
    assert_eq!(a.proxy.matching(|request| request.is_write() && request.code == Some(422)).len(), 1);
    a.delete("ConfigMap", "settings");
    source.wait_synced();
}

#[test]
fn a_stuck_removal_hides_no_status_and_lifts_no_guard() {
    let s = Scenario::new(&["a"]);
    s.configure(json!({"safety": {"maxDeletes": 1}}));
    let a = s.member("a");
    a.install_crd(crd(&s.group(), "v1", "Widget"));
    let _daemon = s.start();
    let stuck =
        merged(crate::recovery_signals::widget(&s, "v1", 1), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let templates =
        ["one", "two"].map(|name| merged(config_map(name, "v1"), json!({"metadata": {"labels": {"app": "web"}}})));
    templates.into_iter().for_each(|template| drop(s.host.create(template)));
    let from = json!([{"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"app": "web"}}, "optional": true}]);
    let source =
        s.federate("web", json!({"from": from, "resources": [stuck, deployment("operator", "example.com/op", 1)]}));
    source.wait_synced();
    source.edit(json!({"resources": []}));
    source.wait_synced();
    assert!(a.exists("Deployment", "operator"));

    ["one", "two"].iter().for_each(|name| s.host.delete("ConfigMap", name));
    source.wait_reason("a", "DeletesHeld");
    source.delete();
    source.wait_reason("a", "Terminating");
    a.force_delete(&format!("{}/v1/Widget", s.group()), "w");
    source.wait_gone();
}

#[test]
fn a_slip_in_the_kind_costs_no_copy() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let source = s.federate("web", json!({"resources": [config_map("settings", "v1"), config_map("dropped", "v1")]}));
    source.wait_synced();
    let uid = a.uid("ConfigMap", "settings");
    source.edit(json!({"resources": [merged(config_map("settings", "v2"), json!({"kind": "Configmap"}))]}));
    source.wait_reason("a", "KindNotServed");
    s.barrier();
    a.uid("ConfigMap", "dropped");
    source.edit(settings("v2"));
    source.wait_synced();
    a.wait_gone("ConfigMap", "dropped");
    assert_eq!(a.uid("ConfigMap", "settings"), uid);
}
