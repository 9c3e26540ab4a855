//! When members are told to delete, and whether that counts as asked for.

use serde_json::json;

use super::{rig::*, *};
use crate::{
    api::{DeletionPolicy, Reason},
    protocol::{MemberResult, Report},
};

fn relabel(rig: &mut Rig, tier: &str) {
    rig.configure(|config| config["clusters"][1]["labels"]["tier"] = json!(tier));
}

fn removal(rig: &Rig) -> Deletions {
    let order = rig.order("b", &key("web"));
    assert!(matches!(order.assignment, Assignment::Remove { .. }), "{order:?}");
    rig.deletions("b", &key("web"))
}

#[test]
fn only_an_edit_asks_for_a_removal_also_across_restarts() {
    let edit: fn(&mut Rig) = |rig| drop(rig.patch(&key("web"), json!({"spec": {"placement": {"clusters": ["a"]}}})));
    let relabelled: fn(&mut Rig) = |rig| relabel(rig, "dev");
    let drained: fn(&mut Rig) = |rig| rig.configure(|config| config["clusters"][1]["drain"] = json!(true));
    for (change, expected) in
        [(edit, Deletions::Asked), (relabelled, Deletions::Unasked), (drained, Deletions::Unasked)]
    {
        let cases = [(false, true), (true, true), (false, false), (true, false)];
        for ((while_down, ever_answered), old_crds) in cases.into_iter().flat_map(|case| [(case, false), (case, true)])
        {
            // Without a finished prune, nothing shows that the edit is all that has changed.
            let expected = if ever_answered { expected } else { Deletions::Unasked };
            let mut rig = Rig::new();
            rig.old_crds = old_crds;
            rig.worker("b").answer = ever_answered.then(synced);
            rig.create(in_prod());
            rig.run(5 * SECOND);
            rig.worker("b").answer = None;
            if while_down {
                rig.restart();
            }
            change(&mut rig);
            rig.run(5 * SECOND);
            assert_eq!(removal(&rig), expected, "while down: {while_down}, answered: {ever_answered}");
            rig.restart();
            rig.run(5 * SECOND);
            assert_eq!(removal(&rig), expected, "after a restart");
            assert_eq!(rig.writes, NOTHING);
        }
    }
}

#[test]
fn an_edit_does_not_ask_for_what_a_relabel_began_in_any_order_and_across_restarts() {
    for steps in [
        "relabel restart edit",
        "relabel edit",
        "edit relabel",
        "relabel edit restart",
        "edit relabel restart",
        "stop relabel edit",
    ] {
        for (old_crds, upgraded) in [(false, false), (true, false), (false, true)] {
            let mut rig = Rig::new();
            rig.old_crds = old_crds;
            rig.create(in_prod());
            rig.run(5 * SECOND);
            if upgraded {
                rig.upgrade(&key("web"));
                rig.run(5 * SECOND);
            }
            rig.worker("b").answer = Some(failing(Reason::Unreachable));
            for step in steps.split(' ') {
                match step {
                    "relabel" => relabel(&mut rig, "dev"),
                    "edit" => drop(rig.patch(&key("web"), json!({"spec": {"createNamespace": true}}))),
                    _ => rig.restart(),
                }
                if !steps.starts_with("stop") {
                    rig.run(5 * SECOND);
                }
            }
            rig.run(5 * SECOND);
            assert_eq!(removal(&rig), Deletions::Unasked, "{steps}, old CRDs: {old_crds}, upgraded: {upgraded}");
        }
    }
}

#[test]
fn an_edit_that_the_first_release_had_not_finished_still_asks() {
    let mut rig = Rig::with([in_prod()]);
    rig.worker("b").answer = Some(failing(Reason::Unreachable));
    rig.patch(&key("web"), json!({"spec": {"resources": []}}));
    rig.run(5 * SECOND);
    rig.upgrade(&key("web"));
    rig.run(60 * SECOND);
    assert_eq!(rig.deletions("b", &key("web")), Deletions::Asked);
    assert_eq!(rig.writes, NOTHING);
}

#[test]
fn the_name_of_a_pruned_stray_is_free_again() {
    let mut rig = Rig::with([]);
    rig.report("b", &key("web"), Report::Unassigned);
    rig.run(SECOND);
    rig.worker("b").answer = None;
    rig.create(source("web", json!({"placement": {"clusters": ["a"]}})));
    rig.run(5 * SECOND);
    assert_eq!(rig.told("b", &key("web")), ["Absent", "Forget"]);
    assert_eq!(condition(rig.get(&key("web")), "Ready")["status"], "True");
}

#[test]
fn an_edit_asks_only_until_its_pruning_is_done() {
    let mut rig = Rig::with([in_prod()]);
    rig.worker("b").answer = Some(MemberResult { pruned: None, counted: false, ..synced() });
    rig.patch(&key("web"), json!({"spec": {"resources": []}}));
    rig.run(SECOND);
    assert_eq!(rig.deletions("a", &key("web")), Deletions::Unasked);
    assert_eq!(rig.deletions("b", &key("web")), Deletions::Asked);
    assert_eq!(rig.writes, ["status web"]);
}

#[test]
fn a_member_that_a_relabel_brings_in_owes_nothing_to_an_edit() {
    let mut rig = Rig::new();
    relabel(&mut rig, "dev");
    rig.create(in_prod());
    rig.run(5 * SECOND);
    rig.worker("b").answer = None;
    relabel(&mut rig, "prod");
    rig.run(5 * SECOND);
    assert_eq!(rig.deletions("b", &key("web")), Deletions::Unasked);
}

#[test]
fn held_deletions_stay_held_through_an_edit_a_restart_and_an_outage() {
    let mut rig = Rig::with([in_prod()]);
    rig.worker("b").answer = Some(MemberResult { held: 30, ..failing(Reason::DeletesHeld) });
    relabel(&mut rig, "dev");
    rig.run(SECOND);
    rig.worker("b").answer = None;
    rig.patch(&key("web"), json!({"spec": {"createNamespace": true}}));
    rig.restart();
    rig.run(SECOND);
    let seq = rig.order("b", &key("web")).seq;
    rig.report("b", &key("web"), Report::Result { seq, result: failing(Reason::Unreachable).into(), objects: None });
    rig.run(SECOND);
    assert_eq!(removal(&rig), Deletions::Held);
    assert_eq!(entry(rig.get(&key("web")), "b")["heldDeletes"], 30);
}

#[test]
fn a_member_leaves_the_record_only_once_it_is_empty() {
    let mut rig = Rig::with([in_prod()]);
    rig.worker("b").answer = None;
    relabel(&mut rig, "dev");
    rig.run(5 * SECOND);
    let members = |rig: &Rig| rig.get(&key("web"))["metadata"]["annotations"]["fedsync.io/members"].clone();
    assert_eq!(members(&rig), "a,b");
    rig.report("b", &key("web"), Report::Gone { seq: rig.order("b", &key("web")).seq });
    rig.run(SECOND);
    assert_eq!(members(&rig), "a");
    assert_eq!(rig.told("b", &key("web")), ["Remove", "Forget"]);
}

#[test]
fn a_member_is_not_written_to_while_its_release_may_still_land() {
    let mut rig = Rig::with([in_prod()]);
    rig.refused.extend([("record", 504), ("status web", 504)]);
    relabel(&mut rig, "dev");
    rig.run(SECOND);
    relabel(&mut rig, "prod");
    rig.run(5 * SECOND);
    assert_eq!(rig.told("b", &key("web")), ["Remove", "Hold"]);
    rig.refused.clear();
    rig.run(10 * SECOND);
    assert_eq!(rig.told("b", &key("web")), ["Remove", "Hold", "Apply"]);
}

#[test]
fn what_cannot_be_understood_removes_nothing() {
    let bad_selector = json!({"matchLabels": {"tier": "pr od"}});
    let missing = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "missing"}]);
    for spec in [
        json!({"placement": {"clusterSelector": bad_selector}}),
        json!({"placement": {"clusterSelector": null}}),
        json!({"placement": {"clusters": "a"}}),
        json!({"placement": {"clusters": ["a"]}, "resources": [{"kind": "ConfigMap"}]}),
        json!({"placement": {"clusters": ["a"]}, "from": missing}),
        json!({"placement": {"clusters": ["a"]}, "suspend": true}),
    ] {
        let mut rig = Rig::with([in_prod()]);
        rig.patch(&key("web"), json!({"spec": spec}));
        rig.run(5 * SECOND);
        assert_eq!(rig.told("b", &key("web")), ["Hold"], "{spec}");
        assert_eq!(rig.writes, ["status web"], "{spec}");
        rig.restart();
        rig.run(5 * SECOND);
        assert_eq!(rig.told("b", &key("web")), ["Hold"], "{spec}");
        rig.delete(&key("web"));
        rig.run(SECOND);
        assert_eq!(rig.told("b", &key("web")), ["Hold", "Remove", "Forget"], "{spec}");
        assert!(rig.get(&key("web")).is_null());
    }
}

#[test]
fn nothing_starts_before_every_list_is_complete() {
    for kind in ["FederatedResource", "ClusterFederatedResource", "FederatedDefinition", "MemberCluster"] {
        let mut rig = Rig::with([in_prod()]);
        rig.unlisted.push(kind);
        rig.restart();
        rig.run(600 * SECOND);
        assert!(rig.control("a").is_none() && rig.writes.is_empty(), "{kind}");
        rig.unlisted.clear();
        rig.relist();
        rig.run(SECOND);
        assert_eq!(rig.told("a", &key("web")), ["Apply"]);
    }
}

#[test]
fn a_source_that_vanishes_leaves_strays() {
    let by_hand: fn(&mut Rig) = |rig| {
        rig.patch(&key("web"), json!({"metadata": {"finalizers": null}}));
        rig.delete(&key("web"));
    };
    let from_a_list: fn(&mut Rig) = |rig| {
        rig.objects.remove(&key("web"));
        rig.relist();
    };
    for vanish in [by_hand, from_a_list] {
        let mut rig = Rig::with([in_prod()]);
        vanish(&mut rig);
        rig.run(5 * SECOND);
        assert_eq!(rig.told("b", &key("web")), ["Absent"]);

        rig.worker("b").answer = None;
        rig.create(source("web", json!({"placement": {"clusters": ["a"]}})));
        rig.run(SECOND);
        assert_eq!(rig.told("b", &key("web")), ["Absent", "Forget"]);
        rig.report("b", &key("web"), Report::Unassigned);
        rig.run(SECOND);
        assert_eq!(removal(&rig), Deletions::Unasked, "a later source of that name answers for them");
    }
}

#[test]
fn copies_without_an_order_are_judged_by_the_host() {
    let mut rig = Rig::with([source("web", json!({"placement": {"clusters": ["a"]}}))]);
    rig.worker("b").answer = None;
    for (member, name) in [("a", "web"), ("b", "web"), ("b", "other")] {
        rig.report(member, &key(name), Report::Unassigned);
    }
    rig.run(SECOND);
    assert_eq!(rig.told("a", &key("web")), NOTHING);
    assert_eq!(removal(&rig), Deletions::Unasked);
    assert_eq!(rig.told("b", &key("other")), ["Absent"]);
}

#[test]
fn a_deletion_waits_until_it_is_known_to_be_no_uninstall() {
    for uninstalling in [false, true] {
        let mut rig = Rig::with([in_prod()]);
        rig.worker("b").answer = None;
        rig.refused.insert("crd", 403);
        rig.delete(&key("web"));
        rig.run(5 * SECOND);
        assert_eq!(rig.told("b", &key("web")), ["Hold"]);
        assert_eq!(entry(rig.get(&key("web")), "b")["reason"], "Forbidden");
        rig.refused.clear();
        rig.uninstalling = uninstalling;
        rig.run(2 * SECOND);
        assert_eq!(removal(&rig), Deletions::Asked);
        assert_eq!(rig.order("b", &key("web")).options.orphan_all, uninstalling);
    }
}

#[test]
fn a_malformed_source_is_deleted_by_its_own_policy_and_account() {
    let mut rig = Rig::with([in_prod()]);
    rig.worker("b").answer = None;
    rig.restart();
    rig.patch(&key("web"), json!({"spec": {"adopt": 1, "deletionPolicy": "Orphan", "serviceAccountName": "ci"}}));
    rig.delete(&key("web"));
    rig.run(SECOND);
    let terms = &rig.order("b", &key("web")).options;
    assert_eq!(terms.deletion_policy, DeletionPolicy::Orphan);
    assert_eq!(terms.identity.as_deref(), Some("system:serviceaccount:shop:ci"));
}

#[test]
fn an_unregistered_member_holds_no_finalizer_and_other_finalizers_stay() {
    let mut rig = Rig::with([in_prod()]);
    rig.patch(&key("web"), json!({"metadata": {"finalizers": ["fedsync.io/cleanup", "example.com/other"]}}));
    rig.worker("b").answer = None;
    rig.delete(&key("web"));
    rig.run(5 * SECOND);
    assert_eq!(entry(rig.get(&key("web")), "b")["state"], "Removing");
    rig.configure(|config| drop(config["clusters"].as_array_mut().unwrap().pop()));
    rig.run(SECOND);
    assert_eq!(rig.get(&key("web"))["metadata"]["finalizers"], json!(["example.com/other"]));
}
