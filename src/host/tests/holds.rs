//! The holds that belong to a source: a mistyped placement, and a replacement that was refused.

use serde_json::json;

use super::{rig::*, *};
use crate::{
    api::{Reason, marks},
    protocol::MemberResult,
};

fn web() -> SourceKey {
    key("web")
}

fn place(rig: &mut Rig, placement: Value) {
    rig.patch(&web(), json!({"spec": {"placement": {"clusters": null, "clusterSelector": null}}}));
    rig.patch(&web(), json!({"spec": {"placement": placement}}));
}

fn typo() -> Value {
    json!({"clusterSelector": {"matchLabels": {"teir": "prod"}}})
}

/// `web` has been in both members, and a typo has left them.
fn slipped() -> Rig {
    let mut rig = Rig::with([in_prod()]);
    place(&mut rig, typo());
    rig.run(5 * SECOND);
    rig
}

fn is_slip(rig: &Rig, member: &str) -> bool {
    let order = rig.workers[member].orders.get(&web());
    order.is_some_and(|order| matches!(order.assignment, Assignment::Remove { slip: true, .. }))
}

fn held(rig: &Rig) -> Value {
    rig.get(&web())["status"]["heldDeletes"].clone()
}

fn approve(rig: &mut Rig) {
    let id = held(rig)["id"].clone();
    assert!(id.is_string());
    rig.annotate(&web(), marks::APPROVE_DELETES, id);
}

#[test]
fn a_slip_holds_the_members_that_it_left_whenever_it_was_made() {
    for (placement, reason) in [
        (typo(), Some("NoClusters")),
        (json!({"clusters": ["a", "bb"]}), Some("UnknownCluster")),
        (json!({"clusters": ["a"]}), None),
        (json!({"clusters": []}), None),
    ] {
        for (while_down, old_crds) in [(false, false), (true, false), (false, true), (true, true)] {
            let case = format!("{placement}, while down: {while_down}, old CRDs: {old_crds}");
            let mut rig = Rig::new();
            rig.old_crds = old_crds;
            rig.create(in_prod());
            rig.run(5 * SECOND);
            if while_down {
                rig.restart();
            }
            place(&mut rig, placement.clone());
            rig.run(5 * SECOND);
            assert_eq!(is_slip(&rig, "b"), reason.is_some(), "{case}");
            let ready = condition(rig.get(&web()), "Ready");
            assert_eq!(ready["reason"], reason.unwrap_or("Ready"), "{case}");
            let says_how = ready["message"].to_string().contains("`fedsync approve-deletes fr/web -n shop`");
            assert_eq!(says_how, reason.is_some(), "{case}");
            for answer in [Some(synced()), None] {
                rig.worker("b").answer = answer;
                rig.restart();
                rig.run(60 * SECOND);
                assert_eq!(is_slip(&rig, "b"), reason.is_some(), "{case}");
                assert_eq!(rig.writes, NOTHING, "{case}");
            }
        }
    }
}

#[test]
fn what_no_edit_of_the_placement_did_is_no_slip() {
    let relabel: fn(&mut Rig) = |rig| rig.configure(|config| config["clusters"][1]["labels"] = json!({}));
    let drain: fn(&mut Rig) = |rig| {
        place(rig, typo());
        rig.configure(|config| config["clusters"][1]["drain"] = json!(true));
    };
    let delete: fn(&mut Rig) = |rig| {
        place(rig, typo());
        rig.run(SECOND);
        rig.delete(&web());
    };
    for (change, upgraded) in [relabel, drain, delete].into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut only_b = in_prod();
        only_b["spec"]["placement"]["clusters"] = json!(["b"]);
        let mut rig = Rig::with([only_b]);
        rig.worker("b").answer = None;
        change(&mut rig);
        rig.run(5 * SECOND);
        if upgraded {
            rig.upgrade(&web());
            rig.run(5 * SECOND);
        }
        assert!(rig.told("b", &web()).ends_with(&["Remove"]) && !is_slip(&rig, "b"));
    }
}

#[test]
fn the_members_holds_are_one_set_with_one_event_until_the_slip_is_corrected() {
    let mut rig = slipped();
    let copy = |member: &str| json!({"object": format!("ConfigMap/shop/{member}1"), "owner": web().to_string(), "member": member});
    let set = held(&rig);
    assert_eq!((&set["count"], &set["objects"][1], &set["objects"][3]), (&json!(4), &copy("a"), &copy("b")));
    assert_eq!(condition(rig.get(&web()), "DeletesHeld")["status"], "True");
    assert_eq!(
        rig.notices.iter().map(|it| (&it["type"], &it["reason"])).collect::<Vec<_>>(),
        [(&json!("Warning"), &json!("DeletesHeld"))]
    );

    rig.worker("b").answer = Some(failing(Reason::Unreachable));
    place(&mut rig, json!({"clusterSelector": {}}));
    rig.run(5 * SECOND);
    assert!(held(&rig).is_null() && condition(rig.get(&web()), "DeletesHeld").is_null());
}

#[test]
fn only_the_id_of_the_whole_set_releases_it() {
    let mut rig = slipped();
    let stale = held(&rig)["id"].clone();
    rig.worker("b").copies = held_copies("b", 3);
    rig.restart();
    rig.run(5 * SECOND);
    rig.annotate(&web(), marks::APPROVE_DELETES, stale);
    rig.run(5 * SECOND);
    assert_eq!(held(&rig)["count"], 5);
    approve(&mut rig);
    rig.run(5 * SECOND);
    assert!(held(&rig).is_null() && rig.annotation(&web(), marks::MEMBERS).is_none());
    assert_eq!(condition(rig.get(&web()), "Ready")["reason"], "NoClusters");
}

#[test]
fn a_hold_and_its_approval_wait_for_a_member_that_is_down_across_restarts() {
    let mut rig = slipped();
    let set = held(&rig);
    rig.worker("b").answer = None;
    rig.restart();
    rig.run(60 * SECOND);
    assert_eq!(held(&rig), set);
    approve(&mut rig);
    rig.run(5 * SECOND);
    assert_eq!((&held(&rig)["id"], &held(&rig)["count"]), (&set["id"], &json!(2)));
    rig.restart();
    rig.run(5 * SECOND);
    assert_eq!(rig.order("b", &web()).approved, Some(held_copies("b", 2).id));
}

#[test]
fn an_approval_serves_once() {
    let undo: fn(&mut Rig) = |rig| place(rig, json!({"clusterSelector": {}}));
    let suspend: fn(&mut Rig) = |rig| drop(rig.patch(&web(), json!({"spec": {"suspend": true}})));
    for end in [undo, suspend] {
        let mut rig = slipped();
        let first = held(&rig)["id"].clone();
        rig.workers.values_mut().for_each(|worker| worker.answer = None);
        approve(&mut rig);
        rig.run(SECOND);
        assert!(rig.order("a", &web()).approved.is_some());
        end(&mut rig);
        rig.run(5 * SECOND);

        rig.workers.values_mut().for_each(|worker| worker.answer = Some(synced()));
        rig.patch(&web(), json!({"spec": {"suspend": false}}));
        place(&mut rig, typo());
        rig.run(5 * SECOND);
        let second = held(&rig);
        assert!(second["count"] == 4 && second["id"] != first, "{second}");
        rig.restart();
        rig.run(5 * SECOND);
        assert_eq!(held(&rig), second);
    }
}

#[test]
fn a_refused_replacement_keeps_its_reason_and_an_outage_does_not_end_its_hold() {
    let mut rig = Rig::with([in_prod()]);
    let source_hold = Some(held_copies("b", 1).into());
    rig.worker("b").answer = Some(MemberResult { source_hold, ..failing(Reason::QuotaExceeded) });
    rig.patch(&web(), json!({"spec": {"resources": [config_map("web-v2", "v1")]}}));
    rig.run(5 * SECOND);
    let set = held(&rig);
    assert_eq!((&set["count"], &condition(rig.get(&web()), "Ready")["reason"]), (&json!(1), &json!("QuotaExceeded")));
    assert!(entry(rig.get(&web()), "b")["heldDeletes"].is_null());

    rig.worker("b").answer = Some(failing(Reason::Unreachable));
    rig.restart();
    rig.run(5 * SECOND);
    assert_eq!(held(&rig), set);
    assert!(condition(rig.get(&web()), "DeletesHeld")["message"].to_string().contains("b: they wait"));

    rig.worker("b").answer = Some(synced());
    rig.restart();
    rig.run(5 * SECOND);
    assert!(held(&rig).is_null());
}
