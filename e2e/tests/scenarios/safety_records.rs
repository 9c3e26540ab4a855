//! What the host remembers of a source: why its copies would go, where they may be, and what they must go before.

use fedsync_e2e::*;

use crate::definitions::{Kind, settings};

const MC: &str = "MemberCluster";

/// Members labelled `tier: prod`, which may each lose two copies unasked.
fn strict(members: &[&str]) -> Scenario {
    let s = Scenario::new(members);
    s.configure(json!({"safety": {"maxDeletes": 2}}));
    members.iter().for_each(|name| s.configure_member(name, json!({"labels": {"tier": "prod"}})));
    s
}

fn maps(prefix: &str, count: usize) -> Vec<Value> {
    (0..count).map(|index| config_map(&format!("{prefix}-{index}"), "v1")).collect()
}

fn in_prod(s: &Scenario, count: usize) -> Source {
    let placement = json!({"clusterSelector": {"matchLabels": {"tier": "prod"}}});
    let source = s.federate("web", json!({"resources": maps("web", count), "placement": placement}));
    source.wait_synced();
    source
}

fn deletes(member: &Link) -> Vec<Request> {
    member.proxy.matching(|request| request.is_write() && request.method == "DELETE")
}

/// Waits until `count` deletions are held in the member. It fails at once if one is made instead.
#[track_caller]
fn assert_held(source: &Source, member: &Link, count: usize) {
    eventually("the deletions to be held or made", || {
        source.member(&member.name)["heldDeletes"] == count || !deletes(member).is_empty()
    });
    assert_eq!(deletes(member), []);
}

#[test]
fn a_typo_in_the_selector_holds_every_copy_until_it_is_approved() {
    let s = strict(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let web = in_prod(&s, 25);

    web.edit(json!({"placement": {"clusterSelector": {"matchLabels": {"tier": null, "teir": "prod"}}}}));
    let ready = web.wait_condition("Ready", "NoClusters");
    assert_eq!(deletes(&a), []);
    assert_contains(text(&ready["message"]), "the copies in a are held");
    let held = web.wait(|source| source["status"]["heldDeletes"]["count"] == 25)["status"]["heldDeletes"].clone();
    eventually("a warning", || s.events("web").iter().any(|event| event["reason"] == "DeletesHeld"));

    s.host.proxy.clear_log();
    daemon.restart();
    s.barrier();
    assert_eq!(web.get()["status"]["heldDeletes"], held);
    assert_eq!((deletes(&a), s.host.proxy.writes_to("/web/status")), (vec![], vec![]));

    web.annotate("fedsync.io/approve-deletes", text(&held["id"]));
    web.wait(|source| source["status"]["heldDeletes"].is_null() && source["status"]["clusters"].is_null());
    a.wait_count("ConfigMap", 0);
}

#[test]
fn a_mistyped_name_keeps_the_member_that_it_meant_and_stops_no_other_prune() {
    let s = strict(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let mut daemon = s.start();
    let web = s.federate("web", json!({"resources": maps("web", 4), "placement": {"clusters": ["a", "b"]}}));
    web.wait_synced();

    daemon.kill();
    web.edit(json!({"resources": maps("web", 1), "placement": {"clusters": ["a", "bb"]}}));
    daemon.restart();
    a.wait_count("ConfigMap", 1);
    web.wait_condition("Ready", "UnknownCluster");
    s.barrier();
    assert_eq!(deletes(&b), []);

    web.edit(json!({"placement": {"clusters": ["a", "b"]}}));
    assert_eq!(condition(&web.wait_synced(), "DeletesHeld"), &Value::Null);
    b.wait_count("ConfigMap", 1);
}

#[test]
fn an_edit_does_not_ask_for_what_a_relabel_took_from_a_member_that_was_down() {
    let s = strict(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let web = in_prod(&s, 10);

    a.proxy.cut();
    s.configure_member("a", json!({"labels": {"tier": "dev"}}));
    daemon.reload();
    web.wait_state("a", "Removing");
    daemon.restart();
    web.edit(json!({"createNamespace": true}));
    web.wait_state("a", "Removing");
    a.proxy.heal();
    assert_held(&web, &a, 10);
}

#[test]
fn an_edit_does_not_ask_for_what_a_selector_lost_while_a_template_was_missing() {
    let s = strict(&["a"]);
    let _daemon = s.start();
    s.host.apply(config_map("base", "v1"));
    for template in maps("extra", 10) {
        s.host.apply(merged(template, json!({"metadata": {"labels": {"app": "web"}}})));
    }
    let from = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "base"},
        {"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"app": "web"}}, "optional": true},
    ]);
    let web = s.federate("web", json!({"from": from}));
    web.wait_synced();

    s.host.delete("ConfigMap", "base");
    web.wait_condition("Ready", "TemplateMissing");
    (0..10).for_each(|index| s.host.delete("ConfigMap", &format!("extra-{index}")));
    web.edit(json!({"createNamespace": true}));
    web.wait_condition("Ready", "TemplateMissing");
    s.host.apply(config_map("base", "v1"));
    assert_held(&web, &s.member("a"), 10);
}

#[test]
fn an_instance_goes_before_its_dependency_also_after_a_restart_with_a_broken_definition() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let operator = s.federate("operator", json!({"resources": maps("operator", 1)}));
    let federation = json!({"dependsOn": [{"kind": "FederatedResource", "name": "operator"}]});
    let app = Kind::serve(&s, "App", json!({"resources": [settings("one", "v1")], "federation": federation}));
    let web = app.instance("web", json!({}));
    web.wait_synced();

    app.edit(json!({"resources": [settings("one", "${nothing.here}")]}));
    app.wait_refused();
    daemon.restart();
    operator.delete();
    eventually("the deletion to wait or end", || {
        s.host
            .find("FederatedResource", "operator")
            .is_none_or(|it| member_status(&it, "a")["reason"] == "DependentsRemain")
    });
    assert_eq!(deletes(&a), []);

    web.delete();
    operator.wait_gone();
    let order: Vec<_> = deletes(&a).iter().map(|request| request.path.ends_with("/web-one")).collect();
    assert_eq!(order, [true, false]);
}

#[test]
fn a_deletion_finds_its_copies_and_others_are_listed_when_the_member_cluster_was_lost() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    let web = s.federate("web", json!({"resources": [deployment("web", "nginx", 1)]}));
    let paused = s.federate("paused", json!({"resources": maps("paused", 1)}));
    web.wait_synced();
    paused.wait_synced();
    paused.edit(json!({"resources": [], "suspend": true}));
    paused.wait_state("a", "Suspended");

    daemon.stop();
    s.host.delete(MC, "a");
    web.delete();
    daemon.restart();
    web.wait_gone();
    assert!(!a.exists("Deployment", "web"));
    s.host.wait(MC, "a", |member| items(&member["status"]["kinds"]).iter().any(|kind| kind["kind"] == "ConfigMap"));
}

#[test]
fn the_name_of_a_pruned_stray_can_be_used_while_its_member_is_down() {
    let s = Scenario::new(&["a", "b"]);
    let mut daemon = s.start();
    let on =
        |member: &str| s.federate("web", json!({"resources": maps("web", 1), "placement": {"clusters": [member]}}));
    on("b").wait_synced();
    daemon.kill();
    s.host.force_delete("FederatedResource", "web");
    daemon.restart();
    let strays = s.host.wait_field(MC, "b", "/status/strays/count", json!(1))["status"]["strays"].clone();
    s.host.annotate(MC, "b", "fedsync.io/prune", strays["id"].clone());
    s.host.wait_field(MC, "b", "/status/strays", Value::Null);
    s.member("b").wait_count("ConfigMap", 0);

    s.member("b").proxy.cut();
    let web = on("a");
    web.wait_state("a", "Synced");
    assert_eq!(web.member("b"), Value::Null);
    web.wait_ready();
}

#[test]
fn a_tenants_record_holds_up_no_deletion_in_a_member_that_it_is_denied() {
    let s = Scenario::new(&["a", "b"]);
    s.configure(json!({"tenancy": {"rules": [{"namespaces": [s.id], "clusters": ["a"]}]}}));
    let _daemon = s.start();
    let base = merged(config_map("base", "v1"), json!({"metadata": {"namespace": s.id}}));
    let admin = s.federate_cluster("base", json!({"resources": [base], "placement": {"clusters": ["b"]}}));
    admin.wait_synced();
    let depends_on = json!([{"kind": "ClusterFederatedResource", "name": "base"}]);
    let tenant = s.federate("web", json!({"resources": maps("web", 1), "suspend": true, "dependsOn": depends_on}));
    tenant.wait_state("a", "Suspended");
    tenant.annotate("fedsync.io/members", "a,b");
    tenant.wait_state("b", "Suspended");

    admin.delete();
    admin.wait_gone();
    assert!(!s.member("b").exists("ConfigMap", "base"));
}

#[test]
fn a_gateways_404_for_a_crd_on_the_host_is_no_uninstall() {
    let s = Scenario::new(&["a"]);
    let _daemon = s.start();
    let web = s.federate("web", json!({"resources": maps("web", 1)}));
    web.wait_synced();

    let is_crd = |request: &Request| request.path.contains("/customresourcedefinitions/");
    let gateway = s.host.proxy.answer(is_crd, 404, &[], "404 page not found\n");
    web.delete();
    eventually("the CRD to be asked for again", || gateway.hits() >= 2 || !web.exists());
    s.host.proxy.heal();
    web.wait_gone();
    assert!(!s.member("a").exists("ConfigMap", "web-0"), "the copy was orphaned");
}

#[test]
fn a_lost_member_cluster_and_lost_rights_together_finish_no_deletion() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let mut daemon = s.start();
    // It is never written in full, so its status cannot tell that it has a copy.
    a.create(config_map("theirs", "v1"));
    let web = s.federate("web", json!({"resources": [config_map("ours", "v1"), config_map("theirs", "v1")]}));
    web.wait_reason("a", "NotOwned");
    a.wait_exists("ConfigMap", "ours");
    a.identity.set_rules(&[]);
    daemon.restart();
    web.wait_reason("a", "Forbidden");

    daemon.kill();
    s.host.delete("MemberCluster", "a");
    web.delete();
    daemon.restart();
    web.wait(|source| {
        let entry = member_status(source, "a");
        entry["state"] == "Removing" && entry["reason"] == "Forbidden"
    });

    a.identity.allow_everything();
    web.wait_gone();
    assert!(!a.exists("ConfigMap", "ours"));
}
