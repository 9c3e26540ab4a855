//! Deletions that nobody asked for wait for a person, and an uninstall makes none.

use fedsync_e2e::*;

const MC: &str = "MemberCluster";

/// Two members labelled `tier: prod`, which may each lose two copies unasked.
fn fleet(s: Scenario) -> Scenario {
    s.configure(json!({"safety": {"maxDeletes": 2}}));
    ["a", "b"].iter().for_each(|name| s.configure_member(name, json!({"labels": {"tier": "prod"}})));
    s
}

fn copies(prefix: &str, count: usize) -> Vec<Value> {
    (0..count).map(|index| config_map(&format!("{prefix}-{index}"), "v1")).collect()
}

fn in_prod(s: &Scenario, name: &str, count: usize) -> Source {
    let placement = json!({"clusterSelector": {"matchLabels": {"tier": "prod"}}});
    let source = s.federate(name, json!({"resources": copies(name, count), "placement": placement}));
    source.wait_synced();
    source
}

/// Waits until a `MemberCluster` lists `count` copies under `field`, and returns their id.
fn offered(s: &Scenario, member: &str, field: &str, count: usize) -> Value {
    s.host.wait_field(MC, member, &format!("/status/{field}/count"), json!(count))["status"][field]["id"].clone()
}

fn deletes(member: &Link) -> Vec<Request> {
    member.proxy.matching(|request| request.is_write() && request.method == "DELETE")
}

#[test]
pub fn a_relabelled_member_keeps_its_copies_until_approved_also_across_a_restart() {
    let s = fleet(Scenario::new(&["a", "b"]));
    let b = s.member("b");
    let mut daemon = s.start();
    let (one, two) = (in_prod(&s, "one", 2), in_prod(&s, "two", 2));

    s.configure_member("b", json!({"labels": {"tier": "dev"}}));
    daemon.reload();
    one.wait_reason("b", "DeletesHeld");
    two.wait_reason("b", "DeletesHeld");
    let id = offered(&s, "b", "heldDeletes", 4);
    daemon.wait_metric("fedsync_held_deletes", &[("member", "b")], 4.0);

    // Neither an edit, nor a higher limit, nor a restart, nor a wrong id is an approval.
    one.edit(json!({"createNamespace": true}));
    s.configure(json!({"safety": {"maxDeletes": 100}}));
    s.host.annotate(MC, "b", "fedsync.io/approve-deletes", json!("00000000"));
    daemon.restart();
    daemon.wait_metric("fedsync_held_deletes", &[("member", "b")], 4.0);
    s.barrier();
    assert_eq!(deletes(&b), []);

    s.host.annotate(MC, "b", "fedsync.io/approve-deletes", id);
    b.wait_count("ConfigMap", 0);
    one.wait(|source| source["metadata"]["annotations"]["fedsync.io/members"] == "a");
    s.host.wait_field(MC, "b", "/status/heldDeletes", Value::Null);
    assert_eq!(deletes(&s.member("a")), []);
}

#[test]
fn undoing_a_drain_ends_the_hold_with_nothing_deleted() {
    let s = fleet(Scenario::new(&["a", "b"]));
    let daemon = s.start();
    let web = in_prod(&s, "web", 3);

    s.configure_member("b", json!({"drain": true}));
    daemon.reload();
    web.wait_reason("b", "DeletesHeld");
    s.configure_member("b", json!({"drain": false}));
    daemon.reload();

    web.wait_member("b", "heldDeletes", Value::Null);
    web.wait_synced();
    s.host.wait_field(MC, "b", "/status/heldDeletes", Value::Null);
    assert_eq!(s.member("b").proxy.writes().len(), 3, "only the creates");
}

#[test]
fn a_drained_member_loses_copies_within_the_limit_and_gets_no_new_ones() {
    let s = fleet(Scenario::new(&["a", "b"]));
    let daemon = s.start();
    let web = in_prod(&s, "web", 2);

    s.configure_member("b", json!({"drain": true}));
    daemon.reload();
    s.member("b").wait_count("ConfigMap", 0);
    s.host.wait_field(MC, "b", "/status/drained", json!(true));
    let named = s.federate("named", json!({"resources": copies("named", 1), "placement": {"clusters": ["a", "b"]}}));
    assert!(member_status(&named.wait_synced(), "b").is_null());
    web.wait(|source| member_status(source, "b").is_null());
    s.member("a").wait_count("ConfigMap", 3);
}

#[test]
fn what_an_edit_asks_for_is_never_held_even_if_made_while_fedsync_was_down() {
    let s = fleet(Scenario::new(&["a", "b"]));
    let mut daemon = s.start();
    let sources = ["shrunk", "narrowed", "deleted"].map(|name| in_prod(&s, name, 4));

    daemon.kill();
    sources[0].edit(json!({"resources": copies("shrunk", 1)}));
    sources[1].edit(json!({"placement": {"clusters": ["a"]}}));
    sources[2].delete();
    daemon.restart();

    s.member("a").wait_count("ConfigMap", 5);
    s.member("b").wait_count("ConfigMap", 1);
}

#[test]
fn a_shrinking_template_selector_is_held() {
    let s = fleet(Scenario::new(&["a", "b"]));
    let _daemon = s.start();
    for template in copies("shared", 4) {
        s.host.apply(merged(template, json!({"metadata": {"labels": {"share": "yes"}}})));
    }
    let from = json!([{"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"share": "yes"}}, "optional": true}]);
    let web = s.federate("web", json!({"from": from}));
    web.wait_synced();

    // Unseen, so that the first two cannot pass as a batch of their own.
    s.host.proxy.cut();
    s.host.request("DELETE", &s.host.path("ConfigMap", ""), None).ok();
    s.host.proxy.heal();

    web.wait_reason("a", "DeletesHeld");
    offered(&s, "a", "heldDeletes", 4);
    assert_eq!(deletes(&s.member("a")), []);
}

#[test]
fn a_host_restored_from_an_older_backup_deletes_nothing_and_stamps_once() {
    let s = fleet(Scenario::new(&["a", "b"]));
    let (a, b) = (s.member("a"), s.member("b"));
    let mut daemon = s.start();
    let web = s.federate("web", json!({"resources": copies("web", 2)}));
    web.wait_synced();
    let uid = a.uid("ConfigMap", "web-0");

    // The backup predates the second object and the second member.
    daemon.kill();
    s.host.force_delete("FederatedResource", "web");
    let web = s.federate("web", json!({"resources": copies("web", 1), "placement": {"clusters": ["a"]}}));
    a.proxy.clear_log();
    daemon.restart();

    web.wait_reason("a", "DeletesHeld");
    web.wait_reason("b", "DeletesHeld");
    let id = offered(&s, "a", "heldDeletes", 1);
    offered(&s, "b", "heldDeletes", 2);
    daemon.restart();
    s.barrier();
    assert_eq!((deletes(&a), deletes(&b)), (vec![], vec![]));
    assert_eq!((a.uid("ConfigMap", "web-0"), a.proxy.writes_to("/web-0").len()), (uid, 1));

    s.host.annotate(MC, "a", "fedsync.io/approve-deletes", id);
    a.wait_gone("ConfigMap", "web-1");
    assert_eq!(b.list("ConfigMap").len(), 2);
}

#[test]
fn a_copy_without_an_owner_is_a_stray_that_only_a_prune_deletes() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    s.federate("kept", json!({"resources": copies("kept", 1)})).wait_synced();
    s.federate("lost", json!({"resources": copies("lost", 2)})).wait_synced();

    daemon.kill();
    s.host.force_delete("FederatedResource", "lost");
    daemon.restart();
    let id = offered(&s, "a", "strays", 2);
    assert_eq!(
        s.host.get(MC, "a")["status"]["strays"]["objects"][0]["owner"],
        format!("FederatedResource/{}/lost", s.id)
    );
    s.host.annotate(MC, "a", "fedsync.io/approve-deletes", id.clone());
    s.barrier();
    assert_eq!(deletes(&a), []);

    s.host.annotate(MC, "a", "fedsync.io/prune", id);
    a.wait_count("ConfigMap", 1);
    s.host.wait_field(MC, "a", "/status/strays", Value::Null);
    daemon.wait_metric("fedsync_strays", &[("member", "a")], 0.0);
}

#[test]
fn deleting_the_crd_orphans_every_copy() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let eager = json!({"metadata": {"annotations": {"fedsync.io/deletion-policy": "Delete"}}});
    let resources = [config_map("plain", "v1"), merged(config_map("eager", "v1"), eager)];
    s.federate("web", json!({"resources": resources})).wait_synced();

    s.host.delete("CustomResourceDefinition", "federatedresources.fedsync.io");
    s.host.wait_gone("CustomResourceDefinition", "federatedresources.fedsync.io");

    assert_eq!(deletes(&a), []);
    for name in ["plain", "eager"] {
        assert_eq!(a.get("ConfigMap", name)["metadata"]["labels"]["fedsync.io/federation"], Value::Null);
    }
}

#[test]
fn a_deletion_waits_while_it_cannot_be_told_from_an_uninstall() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let web = s.federate("web", json!({"resources": copies("web", 1)}));
    web.wait_synced();

    let fault =
        s.host.proxy.refuse(|request| request.path.contains("/customresourcedefinitions/"), 403, "Forbidden", "no");
    web.delete();
    assert_contains(text(&web.wait_reason("a", "Forbidden")["message"]), "uninstall");
    assert_eq!(deletes(&s.member("a")), []);

    fault.release();
    web.wait_gone();
    assert!(!s.member("a").exists("ConfigMap", "web-0"));
}

#[test]
fn a_host_that_answers_500_to_lists_deletes_nothing() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    s.host.apply(config_map("template", "v1"));
    let from = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "template", "optional": true}]);
    let web = s.federate("web", json!({"resources": copies("web", 1), "from": from}));
    web.wait_synced();
    a.proxy.clear_log();
    let break_lists = |plural: &'static str| {
        let is_list = move |request: &Request| request.method == "GET" && request.path.ends_with(plural);
        s.host.proxy.refuse(is_list, 500, "InternalError", "etcdserver: leader changed")
    };

    let fault = break_lists("s");
    s.host.proxy.drop_connections();
    fault.wait_hits(15);
    daemon.respawn();
    fault.wait_hits(fault.hits() + 15);
    assert_eq!(daemon.get("/readyz").code, 503);

    let templates = break_lists("/configmaps");
    fault.release();
    web.wait_reason("a", "ServerError");
    templates.release();
    web.wait_synced();
    s.barrier();
    assert_eq!(a.proxy.writes(), []);
    assert_eq!(s.host.get(MC, "a")["status"]["strays"], Value::Null);
}
