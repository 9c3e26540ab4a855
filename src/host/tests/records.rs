//! A source's record: its members, its kinds and its dependencies, and what stands in when it is lost or forged.

use serde_json::json;

use super::{rig::*, *};
use crate::{
    api::{Reason, marks},
    model::{GroupKind, ObjectKey},
    protocol::Report,
};

fn web() -> SourceKey {
    key("web")
}

fn deployment() -> Value {
    json!({"spec": {"resources": [{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}]}})
}

fn on_db() -> Value {
    source("web", json!({"dependsOn": [{"name": "db"}]}))
}

/// The kinds that the member is told to remove, and whether they are all that there can be.
fn removed(rig: &Rig, member: &str) -> (String, bool) {
    let Assignment::Remove { kinds, recorded, .. } = &rig.order(member, &web()).assignment else {
        panic!("{:?}", rig.order(member, &web()))
    };
    (kinds.iter().map(ToString::to_string).collect::<Vec<_>>().join(","), *recorded)
}

fn silence(rig: &mut Rig) {
    rig.workers.values_mut().for_each(|worker| worker.answer = None);
}

fn allow(rig: &mut Rig, clusters: Value) {
    rig.configure(|config| config["tenancy"] = json!({"rules": [{"namespaces": ["shop"], "clusters": clusters}]}));
}

#[test]
fn a_kind_is_recorded_before_it_is_written_and_until_every_member_has_pruned_it() {
    let mut rig = Rig::with([in_prod()]);
    rig.worker("b").answer = None;
    rig.refused.insert("record", 403);
    rig.patch(&web(), deployment());
    rig.run(5 * SECOND);
    assert_eq!(rig.told("a", &web()), ["Hold"]);
    rig.refused.clear();
    rig.run(10 * SECOND);
    assert_eq!(rig.told("a", &web()), ["Hold", "Apply"]);
    assert_eq!(rig.annotation(&web(), marks::KINDS), Some("ConfigMap,Deployment.apps"));

    rig.worker("b").answer = Some(synced());
    rig.restart();
    rig.run(5 * SECOND);
    assert_eq!(rig.annotation(&web(), marks::KINDS), Some("Deployment.apps"));
}

#[test]
fn a_kind_is_not_written_while_a_write_that_drops_it_may_still_land() {
    let mut template = config_map("settings", "v1");
    template["metadata"]["namespace"] = json!("shop");
    let from = json!([{"apiVersion": "v1", "kind": "ConfigMap", "selector": {}, "optional": true}]);
    let mut rig = Rig::with([template.clone(), source("web", json!({"resources": null, "from": from}))]);
    rig.refused.extend([("record", 504), ("status web", 504)]);
    rig.delete(&ObjectKey::new(GroupKind::new("", "ConfigMap"), "shop", "settings"));
    rig.run(SECOND);
    // A refusal of a later attempt says nothing of the first.
    rig.refused.insert("record", 429);
    rig.run(5 * SECOND);
    rig.clear();
    rig.create(template);
    rig.run(5 * SECOND);
    assert_eq!(rig.told("a", &web()), ["Hold"]);
    rig.refused.clear();
    rig.run(10 * SECOND);
    assert_eq!(rig.told("a", &web()), ["Hold", "Apply"]);
}

#[test]
fn an_upgrade_adds_to_a_record_once_and_holds_nothing_up() {
    for old_crds in [false, true] {
        let mut rig = Rig::with([source("db", json!({})), on_db()]);
        rig.old_crds = old_crds;
        rig.upgrade(&web());
        rig.run(60 * SECOND);
        assert_eq!((rig.told("a", &web()), &rig.writes), (vec!["Apply"], &vec!["record web".to_owned()]));
        assert_eq!(rig.annotation(&web(), marks::KINDS), Some("ConfigMap"));
        assert_eq!(rig.annotation(&web(), marks::DEPENDS_ON), Some("FederatedResource/shop/db"));
        rig.restart();
        rig.run(60 * SECOND);
        assert_eq!(rig.writes, NOTHING);
    }
}

#[test]
fn an_upgrade_waits_for_a_suspended_member_that_answers_last() {
    let mut rig = Rig::with([source("db", json!({})), on_db()]);
    rig.configure(|config| config["clusters"][1]["suspend"] = json!(true));
    rig.run(5 * SECOND);
    rig.worker("b").answer = None;
    rig.upgrade(&web());
    rig.run(SECOND);
    let (seq, result) = (rig.order("b", &web()).seq, synced().into());
    rig.report("b", &web(), Report::Result { seq, result, objects: None });
    rig.run(60 * SECOND);
    assert_eq!(rig.writes.iter().filter(|write| *write == "record web").count(), 1);
    assert_eq!(rig.annotation(&web(), marks::KINDS), Some("ConfigMap"));
}

#[test]
fn an_older_record_claims_no_kinds_while_a_member_may_hold_others() {
    let mut rig = Rig::with([in_prod()]);
    rig.worker("b").answer = Some(failing(Reason::Unreachable));
    rig.patch(&web(), deployment());
    rig.run(5 * SECOND);
    rig.upgrade(&web());
    rig.run(60 * SECOND);
    assert_eq!(rig.annotation(&web(), marks::KINDS), None);
    rig.restart();
    rig.delete(&web());
    rig.run(SECOND);
    assert_eq!(removed(&rig, "b"), ("Deployment.apps".into(), false));
}

#[test]
fn a_deletion_needs_neither_a_readable_spec_nor_a_member_cluster() {
    let mut rig = Rig::with([source("db", json!({})), on_db()]);
    silence(&mut rig);
    rig.restart();
    rig.objects.remove(&own("MemberCluster", "b"));
    rig.patch(&web(), json!({"spec": {"resources": 7, "dependsOn": 7}}));
    [web(), key("db")].iter().for_each(|key| rig.delete(key));
    rig.run(5 * SECOND);
    assert_eq!(removed(&rig, "b"), ("ConfigMap".into(), true));
    assert_eq!(rig.told("b", &key("db")), ["Hold"]);
    let seeded = json!([{"kind": "ConfigMap", "namespace": "shop"}]);
    assert_eq!(json!(rig.control("b").unwrap().kinds), seeded);
    assert_eq!(rig.get(&own("MemberCluster", "b"))["status"]["kinds"], seeded);
}

#[test]
fn a_member_that_has_just_joined_is_given_no_kinds() {
    let mut rig = Rig::with([in_prod()]);
    let joining = json!({"name": "c", "kubeconfig": "c", "labels": {"tier": "prod"}});
    rig.configure(|config| config["clusters"].as_array_mut().unwrap().push(joining));
    rig.run(5 * SECOND);
    assert!(rig.told("c", &web()).contains(&"Apply") && rig.control("c").unwrap().kinds.is_empty());
}

#[test]
fn without_a_record_the_status_says_where_copies_are_and_else_every_member_counts() {
    for (status, in_b) in [(json!({}), false), (Value::Null, true), (json!({"totals": {"clusters": 2}}), true)] {
        let mut rig = Rig::new();
        rig.worker("a").answer = Some(failing(Reason::QuotaExceeded));
        rig.create(source("web", json!({"placement": {"clusters": ["a"]}})));
        rig.run(5 * SECOND);
        silence(&mut rig);
        rig.restart();
        rig.patch(&web(), json!({"metadata": {"annotations": null}, "status": status}));
        rig.delete(&web());
        rig.run(5 * SECOND);
        assert_eq!(removed(&rig, "a"), ("ConfigMap".into(), false), "{status}");
        assert_eq!(rig.workers["b"].orders.contains_key(&web()), in_b, "{status}");
    }
}

#[test]
fn a_member_that_is_being_emptied_returns_to_a_record_that_was_stripped() {
    let mut rig = Rig::with([in_prod()]);
    rig.worker("b").answer = None;
    rig.patch(&web(), json!({"spec": {"placement": {"clusters": ["a"]}}}));
    rig.run(5 * SECOND);
    rig.patch(&web(), json!({"metadata": {"annotations": null}}));
    rig.run(5 * SECOND);
    assert_eq!(rig.annotation(&web(), marks::MEMBERS), Some("a,b"));
}

#[test]
fn a_tenant_cannot_hold_up_a_deletion_where_tenancy_denies_it() {
    let stops = [json!({"suspend": true}), json!({"resources": 7})];
    for (stop, was_there) in stops.iter().flat_map(|stop| [(stop, false), (stop, true)]) {
        let mut base = source("base", json!({"placement": {"clusters": ["b"]}}));
        (base["kind"], base["metadata"]["namespace"]) = (json!("ClusterFederatedResource"), Value::Null);
        let (admin, mut rig) = (SourceKey::plain("", "base"), Rig::new());
        allow(&mut rig, if was_there { json!(["a", "b"]) } else { json!(["a"]) });
        rig.create(base);
        rig.create(source("web", json!({"dependsOn": [{"kind": "ClusterFederatedResource", "name": "base"}]})));
        rig.run(5 * SECOND);
        rig.patch(&web(), json!({"spec": stop, "metadata": {"annotations": {marks::MEMBERS: "a,b"}}}));
        allow(&mut rig, json!(["a"]));
        rig.run(5 * SECOND);
        rig.delete(&admin);
        rig.run(5 * SECOND);
        assert!(rig.get(&admin).is_null(), "{stop}, was there: {was_there}");
    }
}

#[test]
fn a_forged_record_reaches_into_no_member_and_a_revoked_tenant_is_still_cleaned_up() {
    for was_there in [false, true] {
        let mut rig = Rig::new();
        allow(&mut rig, if was_there { json!(["a", "b"]) } else { json!(["a"]) });
        rig.create(in_prod());
        rig.run(5 * SECOND);
        rig.worker("b").answer = Some(failing(Reason::Unreachable));
        rig.annotate(&web(), marks::MEMBERS, "a,b");
        allow(&mut rig, json!(["a"]));
        for _ in 0..2 {
            rig.restart();
            rig.objects.remove(&own("MemberCluster", "b"));
            rig.run(5 * SECOND);
            let kinds = if was_there { "ConfigMap" } else { "" };
            assert_eq!(removed(&rig, "b"), (kinds.into(), was_there));
            assert_eq!(rig.control("b").unwrap().kinds.len(), usize::from(was_there));
            assert_eq!(entry(rig.get(&web()), "b")["reason"], if was_there { "Unreachable" } else { "NotAllowed" });
        }
    }
}

#[test]
fn a_recorded_dependency_stays_in_its_namespace() {
    let mut vault = source("vault", json!({}));
    vault["metadata"]["namespace"] = json!("bank");
    let mut rig = Rig::with([vault, in_prod()]);
    let forged = json!({marks::DEPENDS_ON: "FederatedResource/bank/vault"});
    rig.patch(&web(), json!({"spec": {"adopt": 7}, "metadata": {"annotations": forged}}));
    rig.run(SECOND);
    rig.delete(&SourceKey::plain("bank", "vault"));
    rig.run(SECOND);
    assert!(rig.get(&SourceKey::plain("bank", "vault")).is_null());
}
