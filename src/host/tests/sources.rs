//! Finalizers, orders and status: what is written, and above all what is not.

use serde_json::json;

use super::{rig::*, *};
use crate::{
    api::Reason,
    plan::STATUS_LIMIT,
    protocol::{MemberResult, Report},
};

#[test]
fn a_new_source_costs_two_writes_and_is_applied_only_once_recorded() {
    for watch_first in [false, true] {
        let mut rig = Rig::with([]);
        rig.watch_first = watch_first;
        rig.create(source("web", json!({})));
        rig.run(60 * SECOND);
        assert_eq!(rig.writes, ["record web", "status web"]);
        assert_eq!(rig.told("a", &key("web")), ["Hold", "Apply"]);
        let web = rig.get(&key("web"));
        assert_eq!(web["metadata"]["annotations"]["fedsync.io/members"], "a,b");
        assert_eq!(web["metadata"]["finalizers"], json!(["fedsync.io/cleanup"]));
        assert_eq!(condition(web, "Ready")["status"], "True");
        assert!(rig.notices.is_empty());
    }
}

#[test]
fn nothing_is_written_at_rest_after_a_relist_or_after_a_restart() {
    let mut rig = Rig::new();
    rig.worker("b").answer = Some(failing(Reason::QuotaExceeded));
    for (name, spec) in [
        ("plain", json!({})),
        ("nowhere", json!({"placement": {"clusters": []}})),
        ("unknown", json!({"placement": {"clusters": ["a", "typo"]}})),
        ("suspended", json!({"suspend": true})),
        ("malformed", json!({"adopt": "yes"})),
        ("untemplated", json!({"from": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "missing"}]})),
    ] {
        rig.create(source(name, spec));
    }
    rig.run(5 * SECOND);
    rig.clear();
    rig.relist();
    rig.run(600 * SECOND);
    assert_eq!(rig.told("a", &key("plain")), NOTHING);
    assert_eq!(rig.writes, NOTHING);
    rig.restart();
    rig.run(600 * SECOND);
    assert_eq!(rig.told("a", &key("plain")), ["Apply"]);
    assert_eq!(rig.writes, NOTHING);

    rig.workers.values_mut().for_each(|worker| (worker.answer, worker.summary) = (None, None));
    rig.restart();
    rig.run(600 * SECOND);
    assert_eq!(rig.writes, NOTHING, "members that have not answered keep their entries");
}

#[test]
fn conditions_say_what_stands_against_a_source() {
    let unmatched = json!({"placement": {"clusterSelector": {"matchLabels": {"tier": "dev"}}}});
    for (spec, reason, flag, recorded) in [
        (json!({}), "Ready", None, true),
        (json!({"placement": {"clusters": []}}), "Ready", None, false),
        (unmatched, "NoClusters", Some("Reconciling"), false),
        (json!({"placement": {"clusters": ["typo"]}}), "UnknownCluster", Some("Reconciling"), false),
        (json!({"suspend": true}), "Suspended", None, true),
        (json!({"resources": 7}), "Invalid", Some("Stalled"), false),
        (json!({"serviceAccountName": "x", "serviceAccountNamespace": "other"}), "NotAllowed", Some("Stalled"), false),
    ] {
        let rig = Rig::with([source("web", spec.clone())]);
        let web = rig.get(&key("web"));
        assert_eq!(condition(web, "Ready")["reason"], reason, "{spec}");
        assert_eq!(["Reconciling", "Stalled"].into_iter().find(|flag| !condition(web, flag).is_null()), flag, "{spec}");
        assert_eq!(!web["metadata"]["finalizers"].is_null(), recorded, "{spec}");
    }
}

#[test]
fn a_silent_member_is_pending_after_a_grace_and_never_synced_for_new_content() {
    let mut rig = Rig::with([source("web", json!({}))]);
    let before = rig.get(&key("web"))["status"]["revision"].clone();
    rig.worker("b").answer = None;
    rig.patch(&key("web"), json!({"spec": {"resources": [config_map("web", "v2")]}}));
    rig.run(SECOND);
    assert_eq!(rig.writes, NOTHING);
    rig.run(60 * SECOND);
    assert_eq!(rig.writes, ["status web"]);
    let web = rig.get(&key("web"));
    assert_eq!((&entry(web, "a")["state"], &entry(web, "b")["state"]), (&json!("Synced"), &json!("Pending")));
    assert_eq!(entry(web, "b")["revision"], before);
}

#[test]
fn a_restored_source_is_read_afresh_even_at_a_generation_that_was_seen_before() {
    let edit = |value| json!({"spec": {"resources": [config_map("web", value)]}});
    let expected =
        Rig::with([source("web", edit("kept")["spec"].clone())]).get(&key("web"))["status"]["revision"].clone();
    for deleted in [false, true] {
        let mut rig = Rig::with([source("web", json!({}))]);
        let backup = rig.get(&key("web")).clone();
        rig.worker("b").answer = None;
        match deleted {
            true => rig.delete(&key("web")),
            false => drop(rig.patch(&key("web"), edit("lost"))),
        }
        rig.run(5 * SECOND);
        rig.restore(&key("web"), backup, edit("kept"));
        rig.run(5 * SECOND);
        assert_eq!(rig.get(&key("web"))["status"]["revision"], expected);
        assert_eq!(rig.told("b", &key("web")).last(), Some(&"Apply"));
    }
}

#[test]
fn an_answer_to_an_earlier_order_is_ignored() {
    let mut rig = Rig::with([source("web", json!({}))]);
    let seq = rig.order("b", &key("web")).seq;
    rig.worker("b").answer = None;
    rig.patch(&key("web"), json!({"spec": {"resources": [config_map("web", "v2")]}}));
    rig.run(SECOND);
    rig.report("b", &key("web"), Report::Result { seq, result: synced().into(), objects: None });
    rig.run(5 * SECOND);
    assert_eq!(entry(rig.get(&key("web")), "b")["state"], "Pending");
}

#[test]
fn a_failure_shows_soon_keeps_its_time_and_is_marked_by_two_events() {
    let mut rig = Rig::with([]);
    rig.worker("a").answer = None;
    rig.worker("b").answer = Some(failing(Reason::QuotaExceeded));
    rig.create(source("web", json!({})));
    rig.run(SECOND / 2);
    let first = entry(rig.get(&key("web")), "b").clone();
    assert_eq!(first["reason"], "QuotaExceeded");

    rig.run(60 * SECOND);
    rig.worker("a").answer = Some(synced());
    rig.patch(&key("web"), json!({"spec": {"createNamespace": true}}));
    rig.run(SECOND);
    assert_eq!(entry(rig.get(&key("web")), "b")["since"], first["since"]);

    let seq = rig.order("b", &key("web")).seq;
    rig.worker("b").answer = Some(synced());
    rig.report("b", &key("web"), Report::Result { seq, result: synced().into(), objects: None });
    rig.run(SECOND);
    assert_eq!(rig.notices.iter().map(|event| &event["reason"]).collect::<Vec<_>>(), ["QuotaExceeded", "Recovered"]);
}

#[test]
fn under_bulk_load_the_status_waits_for_slow_members() {
    let mut rig = Rig::with([]);
    rig.worker("b").answer = None;
    (0..50).for_each(|index| rig.create(source(&format!("s{index}"), json!({}))));
    rig.run(20 * SECOND);
    assert_eq!(rig.writes.len(), 50);
    rig.run(20 * SECOND);
    assert_eq!(rig.writes.len(), 100);
}

#[test]
fn a_single_edit_goes_ahead_of_a_bulk_change() {
    let mut rig = Rig::with((0..300).map(|index| source(&format!("s{index:03}"), json!({}))));
    rig.configure(|config| config["clusters"][1]["suspend"] = json!(true));
    rig.patch(&key("s299"), json!({"spec": {"resources": [config_map("s299", "v2")]}}));
    (0..3).for_each(|_| assert!(rig.step()));
    assert!(!rig.order("a", &key("s299")).bulk);
    assert!(rig.writes.contains(&"status s299".into()) && rig.writes.len() < 150, "{:?}", rig.writes);
    rig.run(SECOND);
    assert_eq!(entry(rig.get(&key("s150")), "b")["state"], "Suspended");
}

#[test]
fn a_refused_finalizer_shows_in_the_status_and_holds_the_members() {
    let mut rig = Rig::with([]);
    rig.refused.insert("record", 403);
    rig.create(source("web", json!({})));
    rig.run(30 * SECOND);
    assert_eq!(rig.told("a", &key("web")), ["Hold"]);
    let ready = condition(rig.get(&key("web")), "Ready");
    assert!(ready["reason"] == "Forbidden" && ready["message"].to_string().contains("finalizer"), "{ready}");
    assert!(rig.writes.len() < 12, "{:?}", rig.writes);
    rig.refused.clear();
    rig.run(10 * SECOND);
    assert_eq!(condition(rig.get(&key("web")), "Ready")["status"], "True");
}

#[test]
fn a_host_outage_is_no_retry_storm_and_loses_no_write() {
    for (code, most) in [(503, 130), (403, 1000)] {
        let mut rig = Rig::with([]);
        rig.refused.insert("", code);
        let names: Vec<_> = (0..200).map(|index| format!("s{index}")).collect();
        names.iter().for_each(|name| rig.create(source(name, json!({}))));
        rig.run(60 * SECOND);
        assert!(rig.writes.len() <= most, "{} writes refused with {code}", rig.writes.len());
        rig.refused.clear();
        rig.run(10 * SECOND);
        assert!(names.iter().all(|name| condition(rig.get(&key(name)), "Ready")["status"] == "True"));
    }
}

#[test]
fn one_write_that_keeps_failing_is_no_outage_and_is_woken_by_a_relist() {
    let mut rig = Rig::with([]);
    rig.refused.insert("status huge", 500);
    rig.create(source("huge", json!({})));
    rig.run(60 * SECOND);
    assert!(rig.writes.len() < 16, "{:?}", rig.writes);
    rig.create(source("web", json!({})));
    rig.run(SECOND / 100);
    assert_eq!(condition(rig.get(&key("web")), "Ready")["status"], "True");
    rig.refused.clear();
    rig.relist();
    rig.run(SECOND / 4);
    assert_eq!(condition(rig.get(&key("huge")), "Ready")["status"], "True");
}

#[test]
fn a_status_stays_within_the_limit_with_failures_first_and_totals_whole() {
    let mut rig = Rig::new();
    let clusters: Vec<_> = (0..300).map(|index| json!({"name": format!("m{index:03}"), "kubeconfig": "k"})).collect();
    rig.configure(|config| config["clusters"] = json!(clusters));
    let wordy = MemberResult { warnings: vec!["w".repeat(1000); 2], ..synced() };
    rig.workers.values_mut().for_each(|worker| worker.answer = Some(wordy.clone()));
    rig.worker("m299").answer = Some(failing(Reason::Forbidden));
    rig.create(source("web", json!({})));
    rig.run(5 * SECOND);
    let web = rig.get(&key("web"));
    assert!(web["status"].to_string().len() <= STATUS_LIMIT);
    assert!(web["status"]["clusters"].as_array().unwrap().len() < 300);
    assert_eq!(entry(web, "m299")["reason"], "Forbidden");
    assert_eq!(web["status"]["totals"], json!({"clusters": 300, "synced": 299, "ready": 299}));
    rig.restart();
    rig.run(60 * SECOND);
    assert_eq!(rig.writes, NOTHING);
}

#[test]
fn tenancy_bounds_placement_adoption_and_identity() {
    let mut rig = Rig::new();
    let rules = json!([{"namespaces": ["sh*"], "clusters": ["a"]}]);
    rig.configure(|config| config["tenancy"] = json!({"serviceAccountName": "tenant", "rules": rules}));
    rig.create(source("wide", json!({"adopt": true})));
    rig.create(source("named", json!({"placement": {"clusters": ["a", "b"]}, "serviceAccountName": "own"})));
    rig.run(5 * SECOND);
    assert!(rig.workers["b"].orders.is_empty());
    assert_eq!(condition(rig.get(&key("wide")), "Ready")["status"], "True");
    assert_eq!(entry(rig.get(&key("named")), "b")["reason"], "NotAllowed");
    let (wide, named) = (&rig.order("a", &key("wide")).options, &rig.order("a", &key("named")).options);
    assert_eq!((wide.adopt, wide.identity.as_deref()), (false, Some("system:serviceaccount:shop:tenant")));
    assert!(!named.may_adopt);
    assert_eq!(named.identity.as_deref(), Some("system:serviceaccount:shop:own"));

    rig.configure(|config| config["tenancy"]["rules"][0]["allowAdopt"] = json!(true));
    rig.run(SECOND);
    let rights = |name| (rig.order("a", &key(name)).options.adopt, rig.order("a", &key(name)).options.may_adopt);
    assert_eq!([rights("wide"), rights("named")], [(true, true), (false, true)]);
}
