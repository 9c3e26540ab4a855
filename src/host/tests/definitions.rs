//! Definitions, their CRDs and their instances.

use serde_json::json;

use super::{rig::*, *};
use crate::{
    api::{DeletionPolicy, Reason},
    model::{GroupKind, ObjectKey},
    protocol::Report,
};

const CRD: &str = "webapps.apps.fedsync.io";

fn definition(name: &str, kind: &str, template: Value) -> Value {
    json!({
        "apiVersion": "fedsync.io/v1alpha1",
        "kind": "FederatedDefinition",
        "metadata": {"name": name},
        "spec": {
            "schema": {"apiVersion": "v1alpha1", "kind": kind, "spec": {"greeting": "string | default=\"hello\""}},
            "resources": [{"id": "main", "template": template}],
            "federation": {"placement": {"clusterSelector": {}}},
        },
    })
}

fn webapp() -> Value {
    definition("webapp", "WebApp", config_map("${schema.metadata.name}", "${schema.spec.greeting}"))
}

fn instance(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "apps.fedsync.io/v1alpha1", "kind": kind, "metadata": {"name": name, "namespace": "shop"}})
}

fn instance_key(kind: &str, name: &str) -> SourceKey {
    SourceKey::new(GroupKind::new("apps.fedsync.io", kind), "shop", name)
}

fn web() -> SourceKey {
    instance_key("WebApp", "web")
}

fn fd() -> ObjectKey {
    own("FederatedDefinition", "webapp")
}

fn settled() -> Rig {
    Rig::with([webapp(), instance("WebApp", "web")])
}

fn greeting(schema: &str) -> Value {
    json!({"spec": {"schema": {"spec": {"greeting": schema}}}})
}

#[test]
fn a_changed_definition_reaches_its_instances_and_a_restart_writes_nothing() {
    let mut rig = settled();
    let before = rig.get(&web())["status"]["revision"].clone();
    rig.patch(&fd(), greeting("string | default=\"hi\""));
    rig.run(5 * SECOND);
    assert_ne!(rig.get(&web())["status"]["revision"], before);
    assert_eq!(rig.deletions("a", &web()), Deletions::Unasked);
    let status = &rig.get(&fd())["status"];
    assert_eq!(
        [&status["crd"], &status["instances"], &status["updatedInstances"]],
        [&json!(CRD), &json!(1), &json!(1)]
    );
    rig.restart();
    rig.run(60 * SECOND);
    assert_eq!(rig.told("a", &web()), ["Apply"]);
    assert!(rig.writes.is_empty(), "{:?}", rig.writes);
}

#[test]
fn a_refused_definition_holds_its_instances_which_stay_deletable() {
    for change in [
        greeting("strnig"),
        greeting("integer"),
        json!({"spec": {"schema": {"kind": "Renamed"}}}),
        json!({"spec": {"schema": {"kind": null}}}),
        json!({"spec": {"federation": {"placement": {"clusterSelector": {"matchLabels": {"a b": ""}}}}}}),
    ] {
        let mut rig = settled();
        let crd = rig.crds.clone();
        rig.patch(&fd(), change.clone());
        rig.run(5 * SECOND);
        assert_eq!(rig.told("a", &web()), ["Hold"], "{change}");
        for key in [&fd(), &*web()] {
            assert_eq!(condition(rig.get(key), "Ready")["reason"], "DefinitionInvalid", "{change}");
        }
        rig.restart();
        rig.run(60 * SECOND);
        assert!(rig.writes.is_empty() && rig.crds == crd, "{change}: {:?}", rig.writes);
        rig.worker("b").answer = None;
        rig.delete(&web());
        rig.run(SECOND);
        assert_eq!(rig.told("b", &web()), ["Hold", "Remove"], "{change}");
        assert_eq!(rig.order("b", &web()).options.deletion_policy, DeletionPolicy::Delete);
    }
}

#[test]
fn an_edit_of_an_instance_does_not_ask_for_what_its_definition_dropped() {
    for redefined in [false, true] {
        let mut rig = settled();
        rig.worker("a").answer = None;
        rig.restart();
        if redefined {
            rig.patch(&fd(), greeting("string | default=\"hi\""));
        }
        rig.patch(&web(), json!({"spec": {"greeting": "hey"}}));
        rig.run(5 * SECOND);
        assert_eq!(rig.deletions("a", &web()), if redefined { Deletions::Unasked } else { Deletions::Asked });
    }
}

#[test]
fn a_restored_definition_is_read_afresh_even_at_a_generation_that_was_seen_before() {
    let mut rig = settled();
    let backup = rig.get(&fd()).clone();
    rig.patch(&fd(), greeting("string | default=\"lost\""));
    rig.run(5 * SECOND);
    rig.restore(&fd(), backup, greeting("string | default=\"kept\""));
    rig.run(5 * SECOND);
    assert!(rig.crds[CRD].to_string().contains("kept"));
}

#[test]
fn a_definition_that_replaces_its_namesake_decides_on_copies_even_before_its_crd_is_read() {
    for policy in [DeletionPolicy::Delete, DeletionPolicy::Orphan] {
        let mut rig = settled();
        let backup = rig.get(&fd()).clone();
        rig.worker("a").answer = None;
        rig.delete(&web());
        rig.run(5 * SECOND);
        rig.refused.insert("serve", 500);
        let namesake = json!({"metadata": {"uid": "other"}, "spec": {"federation": {"deletionPolicy": policy}}});
        rig.restore(&fd(), backup, namesake);
        rig.run(5 * SECOND);
        assert_eq!(rig.order("a", &web()).options.deletion_policy, policy);
    }
}

#[test]
fn a_status_is_written_again_if_a_restore_undoes_it_before_the_watch_has_told_of_it() {
    let mut rig = settled();
    let keys = [web().0, fd(), own("MemberCluster", "a")];
    let statuses = |rig: &Rig| keys.each_ref().map(|key| rig.get(key)["status"].clone());
    let (backup, before) = (rig.objects.clone(), statuses(&rig));
    rig.unlisted.extend(["WebApp", "FederatedDefinition", "MemberCluster"]);
    let (seq, result) = (rig.order("a", &web()).seq, failing(Reason::Forbidden).into());
    rig.report("a", &web(), Report::Result { seq, result, objects: None });
    rig.worker("a").summary.as_mut().unwrap().totals.as_mut().unwrap().counts.blocked = 1;
    rig.run(60 * SECOND);
    let changed = |rig: &Rig| statuses(rig).iter().zip(&before).map(|(now, before)| now != before).collect::<Vec<_>>();
    assert_eq!(changed(&rig), [true; 3]);

    (rig.objects, rig.unlisted) = (backup, Vec::new());
    rig.relist();
    rig.run(60 * SECOND);
    assert_eq!(changed(&rig), [true; 3]);
}

#[test]
fn a_typo_in_a_definitions_placement_is_a_slip_for_its_instances() {
    let mut rig = settled();
    rig.patch(&fd(), json!({"spec": {"federation": {"placement": {"clusters": ["a", "bb"]}}}}));
    rig.run(5 * SECOND);
    let message = condition(rig.get(&web()), "Ready")["message"].to_string();
    assert!(message.contains("fedsync approve-deletes webapp/web -n shop"), "{message}");
}

#[test]
fn an_instance_goes_first_also_while_its_definition_is_broken_or_its_kind_unlisted() {
    for unlisted in [false, true] {
        let mut dependent = webapp();
        dependent["spec"]["federation"]["dependsOn"] = json!([{"kind": "FederatedResource", "name": "operator"}]);
        let mut rig = Rig::with([dependent, instance("WebApp", "web"), source("operator", json!({}))]);
        assert_eq!(rig.annotation(&web(), "fedsync.io/depends-on"), Some("FederatedResource/shop/operator"));
        rig.unlisted.extend(unlisted.then_some("WebApp"));
        rig.restart();
        rig.patch(&fd(), json!({"spec": {"federation": {"dependsOn": "typo"}}}));
        rig.delete(&key("operator"));
        rig.run(60 * SECOND);
        assert_eq!(rig.told("a", &key("operator")), ["Hold"]);
        assert_eq!(entry(rig.get(&key("operator")), "a")["reason"], "DependentsRemain");
        rig.unlisted.clear();
        rig.relist();
        rig.run(5 * SECOND);
        assert_eq!(rig.told("a", &key("operator")), ["Hold"]);
        rig.delete(&web());
        rig.run(5 * SECOND);
        assert!(rig.get(&key("operator")).is_null());
    }
}

#[test]
fn only_a_member_that_may_be_the_host_is_told_the_kinds_of_instances() {
    let mut rig = Rig::new();
    rig.worker("b").summary.as_mut().unwrap().uid = "host".into();
    rig.create(webapp());
    rig.run(5 * SECOND);
    rig.patch(&fd(), json!({"spec": {"schema": {"kind": "Renamed"}}}));
    rig.run(5 * SECOND);
    let kinds = |name| Vec::from_iter(rig.control(name).unwrap().instance_kinds.iter().map(|it| it.kind.to_string()));
    assert_eq!([kinds("a"), kinds("b")], [vec![], vec!["Renamed", "WebApp"]]);
}

#[test]
fn the_annotation_lets_a_breaking_change_through() {
    let mut rig = settled();
    rig.patch(&fd(), json!({"spec": {"schema": {"spec": {"size": "integer | required=true"}}}}));
    rig.run(SECOND);
    assert!(!rig.writes.contains(&format!("crd {CRD}")));
    rig.patch(&fd(), json!({"metadata": {"annotations": {"fedsync.io/allow-breaking-changes": "true"}}}));
    rig.run(SECOND);
    assert!(rig.writes.contains(&format!("crd {CRD}")));
    assert_eq!(condition(rig.get(&fd()), "Ready")["status"], "True");
}

#[test]
fn a_refused_change_does_not_reach_members_through_a_definition_that_nests_it() {
    let mut inner = instance("WebApp", "${schema.metadata.name}");
    inner["metadata"] = json!({"name": "${schema.metadata.name}"});
    let mut rig = Rig::with([webapp(), definition("shop", "Shop", inner), instance("Shop", "outer")]);
    let outer = instance_key("Shop", "outer");
    assert_eq!(condition(rig.get(&outer), "Ready")["status"], "True");
    rig.patch(&fd(), greeting("integer | default=1"));
    rig.run(5 * SECOND);
    assert_eq!(rig.told("a", &outer), ["Hold"]);
}

#[test]
fn a_nested_definition_stays_until_the_outer_one_is_out_of_use() {
    let mut inner = instance("WebApp", "");
    inner["metadata"] = json!({"name": "${schema.metadata.name}"});
    let mut rig = Rig::with([webapp(), definition("shop", "Shop", inner), instance("Shop", "outer")]);
    rig.delete(&fd());
    rig.delete(&own("FederatedDefinition", "shop"));
    rig.run(5 * SECOND);
    assert!(rig.told("a", &instance_key("Shop", "outer")).is_empty());
    assert_eq!(condition(rig.get(&fd()), "Reconciling")["reason"], "DependentsRemain");
    rig.delete(&instance_key("Shop", "outer"));
    rig.run(SECOND);
    assert!(rig.get(&fd()).is_null() && rig.get(&own("FederatedDefinition", "shop")).is_null());
}

#[test]
fn the_crd_of_another_is_left_alone() {
    let mut rig = Rig::new();
    let foreign = json!({"metadata": {"name": CRD}, "spec": {"group": "apps.fedsync.io"}});
    rig.crds.insert(CRD.into(), foreign.clone());
    rig.create(webapp());
    rig.run(60 * SECOND);
    assert_eq!(rig.crds[CRD], foreign);
    assert_eq!(condition(rig.get(&fd()), "Ready")["reason"], "DefinitionInvalid");
    rig.delete(&fd());
    rig.run(SECOND);
    assert!(rig.get(&fd()).is_null());
}

#[test]
fn a_deleted_definition_works_until_its_last_instance_goes() {
    let mut rig = settled();
    rig.delete(&fd());
    rig.restart();
    rig.run(60 * SECOND);
    assert_eq!(rig.told("a", &web()), ["Apply"]);
    assert!(!rig.get(&fd()).is_null());
    rig.delete(&web());
    rig.run(SECOND);
    assert!(rig.get(&web()).is_null() && rig.get(&fd()).is_null() && rig.crds.contains_key(CRD));
}

#[test]
fn the_instances_of_a_definition_that_is_forced_out_orphan_their_copies() {
    let mut rig = settled();
    rig.worker("b").answer = None;
    rig.patch(&fd(), json!({"metadata": {"finalizers": null}}));
    rig.delete(&fd());
    rig.run(SECOND);
    rig.delete(&web());
    rig.run(SECOND);
    assert_eq!(rig.told("b", &web()), ["Hold", "Remove"]);
    assert_eq!(rig.order("b", &web()).options.deletion_policy, DeletionPolicy::Orphan);
}

#[test]
fn instances_that_cannot_be_listed_delay_only_themselves() {
    let mut rig = Rig::with([webapp(), instance("WebApp", "web"), source("plain", json!({}))]);
    rig.unlisted.push("WebApp");
    rig.restart();
    rig.run(3 * SECOND);
    assert_eq!(rig.told("a", &key("plain")), ["Apply"]);
    let stray = instance_key("WebApp", "stray");
    [web(), stray.clone()].iter().for_each(|key| rig.report("a", key, Report::Unassigned));
    rig.run(60 * SECOND);
    assert!(rig.told("a", &web()).is_empty() && rig.told("a", &stray).is_empty());
    assert_eq!(condition(rig.get(&fd()), "Ready")["reason"], "ServerError");
    rig.unlisted.clear();
    rig.relist();
    rig.run(SECOND);
    assert_eq!([rig.told("a", &web()), rig.told("a", &stray)], [["Apply"], ["Absent"]]);
}

#[test]
fn a_member_whose_object_was_lost_is_searched_for_an_agent_however_slow_the_start() {
    for unlisted in [vec![], vec!["WebApp"]] {
        let mut rig = Rig::with([webapp()]);
        rig.restart();
        rig.objects.remove(&own("MemberCluster", "a"));
        rig.unlisted = unlisted;
        rig.run(10 * SECOND);
        assert_eq!(rig.searched, ["a"], "with {:?} slow", rig.unlisted);

        let later = json!({"name": "c", "kubeconfig": "c"});
        rig.configure(|config| config["clusters"].as_array_mut().unwrap().push(later));
        rig.run(10 * SECOND);
        assert_eq!(rig.searched, ["a"], "a member that joins later had no agent of this host's");
    }
}
