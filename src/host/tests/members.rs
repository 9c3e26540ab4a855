//! `MemberCluster` objects and admission.

use serde_json::json;

use super::{rig::*, *};
use crate::{
    api::RecordedKind,
    model::ObjectKey,
    protocol::{Admission, Summary},
};

fn mc(name: &str) -> ObjectKey {
    own("MemberCluster", name)
}

fn summary<'a>(rig: &'a mut Rig, name: &str) -> &'a mut Summary {
    rig.worker(name).summary.as_mut().unwrap()
}

fn hold_copies(rig: &mut Rig, name: &str, copies: u32) {
    let summary = summary(rig, name);
    (summary.kinds, summary.kinds_version) = (vec![RecordedKind { kind: "ConfigMap".into(), ..Default::default() }], 1);
    summary.totals.as_mut().unwrap().counts.copies = copies;
}

#[test]
fn kinds_are_acknowledged_only_once_stored_and_come_back_after_a_restart() {
    let mut rig = Rig::with([]);
    rig.refused.insert("status", 500);
    hold_copies(&mut rig, "a", 0);
    rig.run(SECOND);
    assert_eq!(rig.control("a").unwrap().kinds_stored, 0);
    rig.refused.clear();
    rig.run(SECOND);
    assert_eq!(rig.control("a").unwrap().kinds_stored, 1);

    rig.worker("a").summary = None;
    rig.restart();
    rig.run(SECOND);
    assert_eq!(rig.control("a").unwrap().kinds.len(), 1);
    rig.delete(&mc("a"));
    rig.run(SECOND);
    assert_eq!(rig.get(&mc("a"))["status"]["kinds"], json!([{"kind": "ConfigMap"}]), "a deleted object is made again");
}

#[test]
fn counts_wait_for_quiet_but_not_for_ever() {
    let mut rig = Rig::with([]);
    for copies in 1..=90 {
        summary(&mut rig, "a").totals.as_mut().unwrap().counts.copies = copies;
        rig.run(SECOND / 2);
    }
    assert_eq!(rig.writes, ["status a"]);
    rig.run(SECOND);
    assert_eq!(rig.get(&mc("a"))["status"]["counts"]["copies"], 90);
}

#[test]
fn a_member_that_is_down_from_the_start_keeps_its_counts() {
    let mut rig = Rig::with([]);
    hold_copies(&mut rig, "a", 3);
    rig.run(5 * SECOND);
    summary(&mut rig, "a").totals = Some(Default::default());
    rig.restart();
    rig.run(60 * SECOND);
    assert!(rig.writes.is_empty(), "{:?}", rig.writes);
}

#[test]
fn an_unregistered_member_stays_only_if_copies_were_left() {
    for while_down in [false, true] {
        let mut rig = Rig::with([]);
        hold_copies(&mut rig, "b", 3);
        rig.run(5 * SECOND);
        if while_down {
            rig.restart();
        }
        rig.configure(|config| config["clusters"] = json!([{"name": "c", "kubeconfig": "c"}]));
        rig.run(5 * SECOND);
        assert!(rig.get(&mc("a")).is_null());
        assert_eq!(condition(rig.get(&mc("b")), "Ready")["reason"], "Unregistered");
        assert_eq!(rig.get(&mc("b"))["status"]["counts"]["copies"], 3);
        rig.restart();
        rig.run(60 * SECOND);
        assert!(rig.writes.is_empty(), "{:?}", rig.writes);
    }
}

#[test]
fn one_cluster_under_two_names_belongs_to_the_first_until_it_leaves() {
    let mut rig = Rig::new();
    let late = rig.worker("a").summary.take();
    summary(&mut rig, "b").uid = "uid-a".into();
    rig.create(source("web", json!({})));
    rig.run(SECOND / 2);
    assert_eq!(rig.control("b").unwrap().admission, Admission::Pending);
    rig.worker("a").summary = late;
    rig.run(5 * SECOND);
    let duplicate = Admission::Duplicate { uid: "uid-a".into(), other: "a".into() };
    assert_eq!(rig.control("b").unwrap().admission, duplicate);
    assert_eq!(entry(rig.get(&key("web")), "b")["reason"], "DuplicateCluster");
    assert_eq!(rig.get(&key("web"))["metadata"]["annotations"]["fedsync.io/members"], "a");

    // The holder keeps it though it is now listed last and does not answer.
    rig.worker("a").summary = None;
    rig.configure(|config| config["clusters"].as_array_mut().unwrap().reverse());
    rig.restart();
    rig.run(5 * SECOND);
    assert_eq!(rig.control("b").unwrap().admission, duplicate);

    rig.configure(|config| drop(config["clusters"].as_array_mut().unwrap().pop()));
    rig.run(SECOND);
    assert_eq!(rig.control("b").unwrap().admission, Admission::Granted { uid: "uid-a".into() });
    assert_eq!(condition(rig.get(&key("web")), "Ready")["status"], "True");
}

#[test]
fn a_silent_member_delays_the_admission_of_others_for_a_second_at_most() {
    let mut rig = Rig::new();
    rig.worker("a").summary = None;
    rig.run(SECOND);
    assert_eq!(rig.control("b").unwrap().admission, Admission::Granted { uid: "uid-b".into() });
}

#[test]
fn the_host_as_a_member_is_told_so_and_which_objects_are_templates() {
    let mut rig = Rig::new();
    summary(&mut rig, "b").uid = "host".into();
    let mut template = config_map("settings", "v1");
    template["metadata"]["namespace"] = json!("shop");
    rig.create(template);
    rig.create(source("web", json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}]})));
    rig.run(SECOND);
    let control = rig.control("b").unwrap();
    assert!(control.is_host && control.templates.len() == 1 && !rig.control("a").unwrap().is_host);
}

#[test]
fn annotations_on_the_object_steer_the_worker() {
    let mut rig = Rig::with([source("web", json!({}))]);
    rig.patch(&mc("b"), json!({"metadata": {"annotations": {"fedsync.io/suspend": "true", "fedsync.io/prune": "x1"}}}));
    rig.run(SECOND);
    let control = rig.control("b").unwrap();
    assert!(control.suspended && control.prune.as_deref() == Some("x1"));
    assert_eq!(entry(rig.get(&key("web")), "b")["state"], "Suspended");
}

#[test]
fn a_suspension_ends_only_after_the_orders_that_come_with_its_end() {
    let names: Vec<_> = (0..100).map(|n| format!("web-{n}")).collect();
    let mut rig = Rig::with(names.iter().map(|name| source(name, json!({}))));
    let set = |rig: &mut Rig, on: bool| {
        rig.configure(|config| json_patch::merge(&mut config["clusters"][0], &json!({"drain": on, "suspend": on})));
    };
    rig.worker("a").answer = None;
    set(&mut rig, true);
    rig.run(SECOND);
    let removals = |rig: &Rig| {
        let is_removal = |name: &&String| matches!(rig.order("a", &key(name)).assignment, Assignment::Remove { .. });
        names.iter().filter(is_removal).count()
    };
    assert_eq!(removals(&rig), 100);
    set(&mut rig, false);
    while rig.control("a").unwrap().suspended {
        assert!(rig.step());
    }
    assert_eq!(removals(&rig), 0);
}
