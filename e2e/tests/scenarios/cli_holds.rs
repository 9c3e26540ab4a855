//! Held deletions on the command line: `diff` predicts them, `status` shows them, `approve-deletes` releases them.

use fedsync_e2e::*;

use crate::{
    cli_preview::{LIVE, assert_diff, source},
    deploy_support::{object, render},
};

fn refused(name: &str) -> Value {
    merged(config_map(name, "1"), json!({"metadata": {"labels": {"team": "not a label value"}}}))
}

fn wait_held(source: &Source, copies: u32) -> String {
    text(&source.wait(|it| it["status"]["heldDeletes"]["count"] == copies)["status"]["heldDeletes"]["id"]).into()
}

/// A kubeconfig of somebody who has one of the chart's roles in the scenario's namespace.
fn with_role(s: &Scenario, role: &str) -> String {
    let user = s.link(role, &s.host.cluster);
    user.identity.set_rules(&[]);
    let rules = object(&render(json!({})), "ClusterRole", &format!("fedsync-{role}"))["rules"].clone();
    user.identity.set_rules_in(&s.id, items(&rules));
    user.kubeconfig_path.to_string_lossy().into()
}

#[test]
pub fn whoever_may_edit_a_source_may_approve_what_it_holds() {
    let s = Scenario::new(&["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    let (viewer, editor) = (with_role(&s, "viewer"), with_role(&s, "editor"));
    let _daemon = s.start();
    let web = s.federate("web", json!({"resources": [config_map("old", "1")]}));
    web.wait_synced();
    assert_eq!(s.cli(&["approve-deletes", "fr/web", "--yes"]).ok(), "No held deletions.\n");
    web.edit(json!({"resources": [refused("new")]}));
    let id = wait_held(&web, 2);

    let status = s.cli(&["status"]).ok();
    for expected in ["DeletesHeld (on the source) in a, b", "2 held deletions of fr/web", "approve-deletes fr/web -n"] {
        assert_contains(&status, expected);
    }
    let all_members = s.cli(&["approve-deletes", "--yes"]);
    assert_contains(&all_members.stderr, &format!("held deletions of fr/{}/web can be approved only", s.id));
    assert_eq!(all_members.ok(), "There is nothing to approve here, but see the note.\n");

    let approve =
        |user: &str, flags: &[&str]| s.cli(&[&["approve-deletes", "fr/web", "--kubeconfig", user], flags].concat());
    let listing = approve(&viewer, &["--dry-run"]).ok();
    for expected in [&format!("(id {id})"), "ConfigMap/new", "MEMBER", &format!("ConfigMap/{}/old  b", s.id)] {
        assert_contains(&listing, expected);
    }
    assert_contains(&approve(&viewer, &["--yes"]).err(), "forbidden");
    assert_contains(&approve(&editor, &[]).err(), "--yes");
    assert_contains(&approve(&editor, &["--yes", "--id", "stale"]).err(), "list it again");
    s.barrier();
    assert!(web.get()["metadata"]["annotations"]["fedsync.io/approve-deletes"].is_null());
    assert!(a.exists("ConfigMap", "old") && b.exists("ConfigMap", "old"));

    assert_contains(&approve(&editor, &["--yes", "--id", &id]).ok(), "fr/web: 2 held deletions released");
    a.wait_gone("ConfigMap", "old");
    b.wait_gone("ConfigMap", "old");
    web.wait(|source| source["status"]["heldDeletes"].is_null());
}

#[test]
fn a_hold_whose_list_older_crds_dropped_is_not_taken_for_none() {
    let s = Scenario::new(&[]);
    let web = s.federate("web", json!({"resources": []}));
    let held = json!({"type": "DeletesHeld", "status": "True", "reason": "DeletesHeld", "message": "its id is 5f1c9a02", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    s.host.patch_status(&web.kind, "web", json!({"observedGeneration": 1, "conditions": [held]}));
    let error = s.cli(&["approve-deletes", "fr/web", "--yes"]).err();
    assert_contains(&error, "its id is 5f1c9a02");
    let command = error.trim().split_once("kubectl ").expect("a command").1.replace("=ID", "=5f1c9a02");
    s.kubectl(&command.split(' ').collect::<Vec<_>>()).ok();
    assert_eq!(web.get()["metadata"]["annotations"]["fedsync.io/approve-deletes"], "5f1c9a02");
    assert_contains(&s.cli(&["approve-deletes"]).stderr, "can be approved only on the source");
}

#[test]
fn a_slip_is_approved_on_a_cluster_scoped_source_and_on_an_instance() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    let _daemon = s.start();
    let settings = merged(config_map("settings", "1"), json!({"metadata": {"namespace": s.id}}));
    let base = s.federate_cluster("base", json!({"resources": [settings]}));
    s.host.apply(json!({"apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedDefinition", "metadata": {"name": "banner"}, "spec": {
        "schema": {"apiVersion": "v1", "kind": "Banner", "group": s.group(), "spec": {"text": "string"}},
        "resources": [{"id": "text", "template": config_map("front", "${schema.spec.text}")}],
        "federation": {"placement": {"clusterSelector": {}}},
    }}));
    let front = s.apply_source(
        json!({"apiVersion": format!("{}/v1", s.group()), "kind": "Banner", "metadata": {"name": "front"}, "spec": {"text": "hi"}}),
    );
    base.wait_synced();
    front.wait_synced();
    let slip = json!({"placement": {"clusters": ["aa"]}});
    base.edit(slip.clone());
    front.edit(json!({"federation": slip}));
    wait_held(&base, 1);
    wait_held(&front, 1);

    assert_contains(&s.cli(&["approve-deletes", "fd/banner"]).err(), "name one of its instances");
    s.cli(&["approve-deletes", "cfr/base", "banner/front", "--yes"]).ok();
    a.wait_gone("ConfigMap", "settings");
    a.wait_gone("ConfigMap", "front");
}

#[test]
fn diff_counts_unasked_deletions_against_the_limit_with_those_that_are_held_already() {
    let s = Scenario::new(&["a"]);
    s.configure(json!({"safety": {"maxDeletes": 2}}));
    let _daemon = s.start();
    let template =
        |name: &str, user: &str| merged(config_map(name, "1"), json!({"metadata": {"labels": {"for": user}}}));
    let follow = |user: &str, names: &[&str]| {
        names.iter().for_each(|name| drop(s.host.apply(template(name, user))));
        let from = json!({"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"for": user}}, "optional": true});
        let source = s.federate(user, json!({"from": [from]}));
        names.iter().for_each(|name| drop(s.member("a").wait_exists("ConfigMap", name)));
        source.wait_synced();
        source
    };
    let unlabel = |names: &[&str]| json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(names.iter().map(|name| template(name, "none")))});
    let (many, one) = (follow("many", &["x", "y", "z"]), follow("one", &["w"]));

    assert_diff(&s, &unlabel(&["x", "y"]), LIVE, &["a delete ConfigMap/x", "a delete ConfigMap/y"], 1);
    let held =
        ["a delete ConfigMap/x DeletesHeld", "a delete ConfigMap/y DeletesHeld", "a delete ConfigMap/z DeletesHeld"];
    assert_diff(&s, &unlabel(&["x", "y", "z"]), LIVE, &held, 3);
    // Only the config file has the limit.
    assert_contains(&s.cli(&["diff", "-f", "new.json"]).stdout, "warning: no edit of the source asks for this");

    many.edit(json!({"suspend": true}));
    many.wait_state("a", "Suspended");
    ["x", "y", "z"].iter().for_each(|name| drop(s.host.apply(template(name, "none"))));
    s.barrier();
    many.edit(json!({"suspend": null}));
    s.host.wait("MemberCluster", "a", |member| member["status"]["heldDeletes"]["count"] == 3);
    // Any ConfigMap in the files is followed into both sources.
    assert_diff(&s, &unlabel(&["w"]), LIVE, &[&held[..], &["a delete ConfigMap/w DeletesHeld"]].concat(), 3);
    many.edit(json!({"from": [{"apiVersion": "v1", "kind": "Secret", "name": "none", "optional": true}]}));
    many.wait_reason("a", "DeletesHeld");
    assert_diff(&s, &unlabel(&["w"]), LIVE, &["a delete ConfigMap/w DeletesHeld"], 3);
    s.host.apply(template("w", "none"));
    one.wait_reason("a", "DeletesHeld");
    let on_source = s.cli(&["approve-deletes", "fr/one", "--yes"]);
    assert_contains(&on_source.stderr, "1 held deletion in a can be approved only on the member");
}

#[test]
fn diff_applies_the_rules_also_without_the_config_file() {
    let s = Scenario::new(&["a"]);
    s.add_member("hub", &s.host.cluster);
    let _daemon = s.start();
    let spec = |resources: Value, clusters: Value| json!({"resources": resources, "placement": {"clusters": clusters, "clusterSelector": null}});
    let (x, y) = (config_map("x", "1"), config_map("y", "1"));
    s.apply_source(source("web", spec(json!([x, y]), json!(["a"])))).wait_synced();
    s.apply_source(source("heir", spec(json!([y]), json!(["a"])))).wait_reason("a", "NotOwned");
    s.host.apply(config_map("template", "1"));
    s.federate("user", json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "template"}]})).wait_synced();
    let spared = merged(x.clone(), json!({"metadata": {"annotations": {"fedsync.io/deletion-policy": "Orphan"}}}));
    let misspelt = merged(x.clone(), json!({"kind": "Configmap"}));

    for flags in [&[], LIVE] {
        let predicts = |resources, clusters, expected: &[&str], code| {
            assert_diff(&s, &source("web", spec(resources, clusters)), flags, expected, code);
        };
        predicts(json!([spared, y]), json!([]), &["a adopt ConfigMap/y", "a orphan ConfigMap/x"], 1);
        assert_contains(&s.cli(&[&["diff", "-f", "new.json"], flags].concat()).stdout, "adopt ConfigMap/y from fr/");
        let held = ["a delete ConfigMap/x DeletesHeld", "a handover ConfigMap/y DeletesHeld"];
        predicts(json!([x, y]), json!(["aa"]), &held, 3);
        predicts(json!([misspelt, y]), json!(["a"]), &["a create Configmap/x KindNotServed", held[0]], 3);
        // In the host, the template stands in for its own copy.
        assert_diff(&s, &config_map("template", "2"), flags, &["a change ConfigMap/template"], 1);
    }
}
