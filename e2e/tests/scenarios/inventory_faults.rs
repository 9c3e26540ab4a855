//! Entries that are bad, vanish or are relabelled, and inventories that cannot be listed.

use fedsync_e2e::*;

use crate::{
    inventory_support::*,
    reload_credentials::{plugin, runs, settings, with_user},
};

fn on_prod(names: &[&str]) -> Value {
    let resources = Vec::from_iter(names.iter().map(|name| config_map(name, "v1")));
    json!({"resources": resources, "placement": {"clusterSelector": {"matchLabels": {"tier": "prod"}}}})
}

#[test]
fn each_bad_entry_is_named_and_affects_nothing_else() {
    let s = listed("secrets", &["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    s.configure(json!({"clusters": [{"name": "a", "kubeconfig": "a.kubeconfig"}]}));
    let mut daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_ready();

    let token_file = s.write_file("token", b.identity.token().as_bytes());
    let broken = format!("users: [{{token: {}", b.identity.token());
    let bad = [
        (secret("keyless", json!({"fedsync.io/member": "keyless"}), &[("other", "x")]), "has no key \"value\""),
        (secret("broken", json!({"fedsync.io/member": "broken"}), &[("value", &broken)]), "(broken) is not a member"),
        (entry("a", &b.kubeconfig(), json!({})), "the name a belongs to an entry of `clusters`"),
        (entry("upper", &b.kubeconfig(), json!({"fedsync.io/member": "EU_1"})), "\"EU_1\" is not a valid name"),
        (entry("runner", &with_user(&b, plugin(&s, "plugin", "")), json!({})), "may use exec only if"),
        (entry("reader", &with_user(&b, json!({"tokenFile": token_file})), json!({})), "tokenFile names a file"),
        (entry("twin", &a.kubeconfig(), json!({})), "(twin) is not a member: DuplicateCluster"),
    ];
    for (object, cause) in &bad {
        s.host.apply(object.clone());
        wait_shown(&s, cause);
    }
    web.edit(settings("v2"));
    assert_eq!(web.wait_ready()["status"]["totals"]["clusters"], 1);
    assert_eq!((runs(&s, "plugin"), b.proxy.requests()), (0, vec![]));
    let report = s.cli(&["status", "-o", "json"]).ok();
    assert_eq!(yaml_documents(&report)[0]["inventories"][0]["refusedCount"], 6);
    assert!(!(report + &daemon.logs()).contains(&b.identity.token()));

    // The twin is not chosen even for the moment in which it is not yet known for one.
    s.barrier();
    s.host.proxy.clear_log();
    daemon.restart();
    s.barrier();
    assert_eq!(s.host.proxy.matching(|it| it.is_write() && it.path.contains("/federatedresources/")), []);
    // Nor when it can no longer be asked.
    daemon.kill();
    s.host.apply(entry("twin", &json!({}), json!({})));
    daemon.restart();
    daemon.wait_metric(
        "fedsync_propagation_errors_total",
        &[("member", "twin"), ("reason", "CredentialsUnavailable")],
        1.0,
    );
    s.barrier();
    assert_eq!(s.host.proxy.matching(|it| it.is_write() && it.path.contains("/federatedresources/")), []);
    s.host.apply(entry("twin", &a.kubeconfig(), json!({})));
    let naming =
        s.federate("naming", json!({"resources": [config_map("own", "v1")], "placement": {"clusters": ["twin"]}}));
    naming.wait_reason("twin", "DuplicateCluster");

    s.host.apply(entry("runner", &b.kubeconfig(), json!({})));
    web.wait_state("runner", "Synced");
}

#[test]
fn a_vanished_entry_stays_placed_across_a_restart_and_holds_a_stage_and_a_finalizer() {
    let s = listed("secrets", &["a", "b"]);
    let (a, b) = (s.member("a"), s.member("b"));
    for member in [&a, &b] {
        s.host.apply(entry(&member.name, &member.kubeconfig(), json!({"stage": member.name})));
    }
    let mut daemon = s.start();
    let stages = json!([{"name": "canary", "clusterSelector": {"matchLabels": {"stage": "a"}}}, {"name": "rest"}]);
    let web = s.federate("web", merged(settings("v1"), json!({"rollout": {"stages": stages}})));
    let old = s.federate("old", json!({"resources": [config_map("old", "v1")]}));
    [&web, &old].iter().for_each(|source| drop(source.wait_ready()));

    s.host.delete("Secret", "a-kubeconfig");
    let member = s.wait_member_down("a", "Unreachable");
    assert_contains(text(&condition(&member, "Ready")["message"]), "its entry has vanished");
    assert_contains(&s.cli(&["explain", "mc/a"]).ok(), "put the entry back");
    a.proxy.clear_log();
    daemon.restart();
    web.edit(settings("v2"));
    old.delete();
    web.wait_reason("b", "RolloutPending");
    b.wait_gone("ConfigMap", "old");
    s.barrier_on(&["b"]);
    assert!(old.exists() && a.exists("ConfigMap", "old"));
    assert_eq!((&b.get("ConfigMap", "settings")["data"]["value"], a.proxy.requests()), (&json!("v1"), vec![]));

    s.host.apply(entry("a", &a.kubeconfig(), json!({"stage": "a"})));
    web.wait_ready();
    old.wait_gone();
    assert!(!a.exists("ConfigMap", "old"));
}

#[test]
fn an_inventory_that_cannot_be_listed_keeps_its_members_even_without_their_objects() {
    let s = listed("secrets", &["a", "b"]);
    for member in s.members() {
        s.host.apply(entry(&member.name, &member.kubeconfig(), json!({})));
    }
    let mut daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait(|it| it["status"]["totals"]["ready"] == 2);
    let is_of_inventory = |request: &Request| request.query.contains("fedsync.io%2Fmember");
    let refusal = s.host.proxy.refuse(is_of_inventory, 403, "Forbidden", "secrets is forbidden");
    s.host.proxy.drop_connections();
    daemon.wait_metric("fedsync_inventory_ready", &[], 0.0);
    wait_shown(&s, "secrets is not Ready, and its members stay");
    web.edit(settings("v2"));
    web.wait_ready();

    daemon.kill();
    s.host.delete("MemberCluster", "b");
    web.delete();
    daemon.restart();
    assert_contains(text(&web.wait_reason("a", "Unreachable")["message"]), "an inventory that has not been listed");
    web.wait_reason("b", "UnknownCluster");
    refusal.release();
    web.wait_gone();
    assert!(s.members().iter().all(|member| !member.exists("ConfigMap", "settings")));
}

#[test]
fn a_relabelling_and_a_drain_are_unasked() {
    let s = listed("secrets", &["a"]);
    let a = s.member("a");
    s.configure(json!({"safety": {"maxDeletes": 2}}));
    let label = |tier: &str| drop(s.host.apply(entry("a", &a.kubeconfig(), json!({"tier": tier}))));
    label("prod");
    let _daemon = s.start();
    let web = s.federate("web", on_prod(&["one", "two", "three"]));
    web.wait_ready();
    let held = || s.host.wait_field("MemberCluster", "a", "/status/heldDeletes/count", json!(3));

    label("dev");
    held();
    label("prod");
    web.wait_ready();
    s.host.wait_field("MemberCluster", "a", "/status/heldDeletes", Value::Null);

    s.host.annotate("MemberCluster", "a", "fedsync.io/drain", json!("true"));
    assert_eq!(held()["status"]["drained"], true);
    assert!(a.exists("ConfigMap", "one"));
    s.cli(&["approve-deletes", "mc/a", "--yes"]).ok();
    a.wait_gone("ConfigMap", "one");
    let advice = s.cli(&["explain", "mc/a"]).ok();
    s.paste(
        "host",
        advice
            .lines()
            .find_map(|line| line.split_once("; kubectl"))
            .map(|it| format!("kubectl{}", it.1))
            .unwrap()
            .as_str(),
    );
    web.wait_ready();
}

#[test]
fn a_renamed_entry_deletes_nothing_until_a_person_approves() {
    let s = listed("secrets", &["a"]);
    let a = s.member("a");
    s.host.apply(entry("a", &a.kubeconfig(), json!({"tier": "prod"})));
    let _daemon = s.start();
    let everywhere = s.federate("everywhere", settings("v1"));
    [&s.federate("web", on_prod(&["one"])), &everywhere].iter().for_each(|source| drop(source.wait_ready()));
    let uid = a.uid("ConfigMap", "settings");

    s.host.apply(entry("a", &a.kubeconfig(), json!({"fedsync.io/member": "renamed"})));
    everywhere.wait_state("renamed", "Synced");
    s.host.wait_field("MemberCluster", "renamed", "/status/heldDeletes/count", json!(1));
    assert!(a.exists("ConfigMap", "one") && a.uid("ConfigMap", "settings") == uid);
    s.cli(&["approve-deletes", "mc/renamed", "--yes"]).ok();
    a.wait_gone("ConfigMap", "one");
}

#[test]
fn a_new_name_keeps_a_freeze_and_shows_the_copies_that_no_source_wants_there() {
    let s = listed("secrets", &["a"]);
    let a = s.member("a");
    let store = |secret: &str, name: &str, tier: &str| {
        drop(s.host.apply(entry(secret, &a.kubeconfig(), json!({"fedsync.io/member": name, "tier": tier}))));
    };
    store("first", "a", "prod");
    let mut daemon = s.start();
    let web = s.federate("web", on_prod(&["one"]));
    web.wait_ready();
    s.cli(&["freeze", "mc/a", "--for", "1h"]).ok();
    web.edit(on_prod(&["one", "two"]));
    web.wait_reason("a", "Frozen");

    // While fedsync runs, while it is down, and back to a name whose MemberCluster is still there.
    store("first", "b", "prod");
    web.wait_reason("b", "Frozen");
    s.host.wait("MemberCluster", "b", |it| it["status"]["frozen"].is_object());
    daemon.kill();
    s.host.annotate("MemberCluster", "a", "fedsync.io/freeze-until", Value::Null);
    store("first", "a", "prod");
    daemon.restart();
    web.wait_reason("a", "Frozen");
    s.host.wait("MemberCluster", "a", |it| it["metadata"]["annotations"]["fedsync.io/freeze-until"].is_string());
    assert!(!a.exists("ConfigMap", "two"));
    s.cli(&["thaw", "mc/a"]).ok();
    web.wait_ready();

    // An entry that has stood by takes over.
    store("second", "c", "dev");
    s.wait_member_down("c", "DuplicateCluster");
    s.cli(&["suspend", "mc/a"]).ok();
    web.wait_state("a", "Suspended");
    s.host.annotate("Secret", "first-kubeconfig", "fedsync.io/unjoined", json!("true"));
    s.host.wait_field("MemberCluster", "c", "/metadata/annotations/fedsync.io~1suspend", json!("true"));
    s.cli(&["resume", "mc/c"]).ok();
    s.host.wait_field("MemberCluster", "c", "/status/heldDeletes/count", json!(2));
}

#[test]
fn a_member_that_leaves_with_copies_that_cannot_be_listed_keeps_its_object() {
    let s = Scenario::new(&["a"]);
    let mut daemon = s.start();
    let web = s.federate("web", settings("v1"));
    web.wait_ready();
    daemon.kill();
    s.member("a").identity.set_rules(&[]);
    daemon.restart();
    s.host.wait("MemberCluster", "a", |it| it["status"]["counts"] == json!({"copies": 0, "blocked": 1, "unready": 0}));
    s.unregister("a");
    s.wait_member_down("a", "Unregistered");
}

#[test]
fn an_entry_that_takes_over_a_name_deletes_nothing_until_a_person_approves() {
    let s = listed("secrets", &["a"]);
    let a = s.member("a");
    s.host.apply(entry("a", &a.kubeconfig(), json!({"tier": "prod"})));
    let _daemon = s.start();
    let everywhere = s.federate("everywhere", settings("v1"));
    [&s.federate("web", on_prod(&["one"])), &everywhere].iter().for_each(|source| drop(source.wait_ready()));
    s.host.apply(entry("heir", &a.kubeconfig(), json!({"fedsync.io/member": "a"})));
    wait_shown(&s, "NameTaken");

    s.host.annotate("Secret", "a-kubeconfig", "fedsync.io/unjoined", json!("true"));
    let member = s.host.wait_field("MemberCluster", "a", "/status/heldDeletes/count", json!(1));
    assert_eq!((&member["status"]["origin"]["name"], a.exists("ConfigMap", "one")), (&json!("heir-kubeconfig"), true));
    // What the heir has been chosen for goes as usual.
    everywhere.edit(json!({"placement": {"clusters": []}}));
    a.wait_gone("ConfigMap", "settings");
    s.cli(&["approve-deletes", "mc/a", "--yes"]).ok();
    a.wait_gone("ConfigMap", "one");
}

#[test]
fn a_member_moves_between_the_config_file_and_an_inventory_and_notices_nothing() {
    let s = Scenario::new(&["a"]);
    let a = s.member("a");
    s.host.apply(entry("a", &a.kubeconfig(), json!({})));
    let daemon = s.start();
    s.federate("web", settings("v1")).wait_ready();
    s.barrier();
    a.proxy.clear_log();

    let before = s.config();
    s.configure(json!({"clusters": null, "inventories": [{"secrets": {}}]}));
    s.host.wait_field("MemberCluster", "a", "/status/origin/kind", json!("Secret"));
    s.edit_config(|config| config["clusters"] = before["clusters"].clone());
    s.host.wait_field("MemberCluster", "a", "/status/origin", Value::Null);
    s.barrier();
    assert_eq!((lists(&a), a.proxy.writes()), (vec![], vec![]));
    assert!(!daemon.logs().contains("member left"));

    s.host.annotate("MemberCluster", "a", "fedsync.io/drain", json!("true"));
    a.wait_gone("ConfigMap", "settings");
}

#[test]
fn the_previews_know_the_members_of_inventories() {
    let s = listed("secrets", &["a"]);
    let a = s.member("a");
    s.host.apply(entry("a", &a.kubeconfig(), json!({"tier": "prod"})));
    let _daemon = s.start();
    s.wait_member_ready("a");
    a.quota("tight", json!({"configmaps": "0"}));
    let spec = merged(on_prod(&["one"]), json!({"placement": {"clusters": ["a"]}}));
    let source = manifest("fedsync.io/v1alpha1", "FederatedResource", "web", json!({"spec": spec}));
    s.write_file("web.json", source.to_string().as_bytes());
    s.write_file("values.yaml", json!({"config": {"federation": s.id}}).to_string().as_bytes());

    for config in ["config.yaml", "values.yaml"] {
        let diff = s.cli(&["diff", "-f", "web.json", "--config", config, "--fedsync-namespace", &s.id]);
        assert_eq!(diff.code, 3, "{}{}", diff.stdout, diff.stderr);
        assert_contains(&diff.stdout, "QuotaExceeded");
    }
    let checked = s.cli(&["validate", "config.yaml", "web.json"]);
    assert_eq!(checked.stderr, "");
    assert_contains(&checked.ok(), "0 clusters and 1 inventory");

    s.write_file(
        "all.json",
        merged(source, json!({"spec": {"placement": {"clusterSelector": null}}})).to_string().as_bytes(),
    );
    assert_contains(&s.cli(&["render", "-f", "all.json", "--config", "config.yaml"]).err(), "--member");
    assert_contains(&s.cli(&["render", "-f", "all.json", "--config", "config.yaml", "-m", "a"]).ok(), "name: one");
    let labelled = s.cli(&["render", "-f", "web.json", "--config", "config.yaml", "-m", "a", "-l", "tier=prod"]);
    assert_contains(&labelled.ok(), "name: one");
    assert_contains(&s.cli(&["rbac", "-f", "all.json", "--config", "config.yaml", "-m", "a"]).ok(), "configmaps");
}
