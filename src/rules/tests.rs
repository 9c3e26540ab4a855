//! The rules as tables. The simulator shows that the worker and the coordinator give them the right facts.

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{DeletionPolicy, Reason},
    model::{Failure, GroupKind, Hash, Hint, ObjectKey, Scope, Shortage, SourceKey, Stamp},
    render::{Body, Tier},
};

fn key(kind: &str, name: &str) -> ObjectKey {
    ObjectKey::new(GroupKind::new("", kind), "shop", name)
}

fn source(name: &str) -> SourceKey {
    SourceKey::plain("shop", name)
}

fn stamp(key: &ObjectKey) -> Stamp {
    let identity = Stamp::identity("ours", key);
    Stamp { identity, content: Hash::default(), owner_uid: "uid".into(), generation: 2, depth: 0, is_v2: false }
}

/// A copy of `owner`, or an unmarked object if that is empty, with `patch` merged in.
fn live(key: &ObjectKey, owner: &str, patch: Value) -> LiveCopy {
    let mut object = json!({"metadata": {"uid": "object"}});
    if !owner.is_empty() {
        object["metadata"]["labels"] = json!({"fedsync.io/federation": "ours"});
        object["metadata"]["annotations"] =
            json!({"fedsync.io/owner": source(owner).to_string(), "fedsync.io/stamp": stamp(key).to_string()});
    }
    json_patch::merge(&mut object, &patch);
    LiveCopy::new("ours", key, &object)
}

fn annotated(name: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {format!("fedsync.io/{name}"): value}}})
}

fn terminating() -> Value {
    json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
}

#[test]
fn a_source_writes_only_what_is_its_own_or_what_it_may_adopt() {
    let (key, none) = (key("ConfigMap", "settings"), json!({}));
    let foreign = json!({"metadata": {"labels": {"fedsync.io/federation": "theirs"}}});
    let orphan_of = |name: &str| annotated("orphaned-from", &orphan_note("ours", &source(name)));
    for (owner, patch, adopt, is_template, owner_exists, expected) in [
        ("web", none.clone(), false, false, Some(true), "Own"),
        ("web", annotated("suspend", "true"), false, false, Some(true), "Suspended"),
        ("web", terminating(), false, false, Some(true), "Terminating"),
        ("", none.clone(), false, false, None, "NotOwned"),
        ("", none.clone(), true, false, None, "Adopt(Unmarked)"),
        ("", none.clone(), true, true, None, "NotOwned"),
        ("", annotated("suspend", "true"), true, false, None, "Suspended"),
        ("", terminating(), true, false, None, "Terminating"),
        ("", foreign, true, false, None, "NotOwned"),
        ("", orphan_of("web"), false, false, None, "Adopt(OwnOrphan)"),
        ("", orphan_of("db"), false, false, None, "NotOwned"),
        ("db", none.clone(), true, false, Some(true), "NotOwned"),
        ("db", none.clone(), true, false, None, "OwnerUnknown"),
        ("db", none.clone(), true, false, Some(false), "Adopt(Stray)"),
        ("db", none.clone(), false, false, Some(false), "NotOwned"),
    ] {
        let facts = ClaimFacts { federation: "ours", source: &source("web"), adopt, is_template, owner_exists };
        let found = match judge_claim(Some(&live(&key, owner, patch.clone())), &facts) {
            Claim::Refused(failure) => failure.reason.to_string(),
            claim => format!("{claim:?}"),
        };
        assert_eq!(found, expected, "{owner:?} {patch} adopt: {adopt}");
    }
}

/// Judges a ConfigMap that an edit dropped, with each of the `changes` to that case.
fn removal(changes: &str) -> String {
    let has = |change: &str| changes.split_whitespace().any(|word| word == change);
    let key = key(if has("claim") { "PersistentVolumeClaim" } else { "ConfigMap" }, "old");
    let patches = [
        ("suspended", annotated("suspend", "true")),
        ("terminating", terminating()),
        ("says-delete", annotated("deletion-policy", "Delete")),
        ("says-nonsense", annotated("deletion-policy", "delete")),
    ];
    let patch = patches.into_iter().find(|(name, _)| has(name)).map_or(json!({}), |(_, patch)| patch);
    let refused = |in_the_way| Replacements::Refused { key: key.clone(), reason: Reason::Invalid, in_the_way };
    let replacements = [
        ("under-way", Replacements::UnderWay),
        ("refused", refused([].into())),
        ("in-the-way", refused([key.clone()].into())),
    ];
    let clearances =
        [("held", Clearance::Held), ("counted", Clearance::WithinLimit), ("approved", Clearance::Approved)];
    let asks = [("unasked", Asked::No), ("deleted", Asked::ByDeletingTheSource)];
    let other = source("other");
    let heirs = [Heir { source: &other, recorded: !has("unrecorded"), may_adopt: !has("tenant") }];
    let owner = Owner {
        uid: if has("remade") { "new" } else { "uid" },
        generation: if has("restored") { 1 } else { 3 },
        is_v2: has("has-content"),
    };
    let default = if has("orphan") { DeletionPolicy::Orphan } else { DeletionPolicy::Delete };
    let facts = RemovalFacts {
        owner: (!has("stray")).then_some(owner),
        policy: Policy { default, spared: has("spared") },
        orphan_all: has("uninstall"),
        asked: asks.into_iter().find(|(name, _)| has(name)).map_or(Asked::ByAnEdit, |(_, it)| it),
        clearance: clearances.into_iter().find(|(name, _)| has(name)).map(|(_, it)| it).unwrap_or_default(),
        slip: has("slip"),
        replacements: &replacements.into_iter().find(|(name, _)| has(name)).map(|(_, it)| it).unwrap_or_default(),
        released: has("released"),
        unread_sibling: has("sibling").then_some(&other),
        heirs: (!has("rendering")).then_some(&heirs[..usize::from(has("heir"))]),
    };
    match judge_removal(&key, &live(&key, "web", patch), &Stamp { is_v2: has("v2"), ..stamp(&key) }, &facts) {
        Removal::HandOver(_, permit) => format!("HandOver({permit:?})"),
        Removal::AwaitsSibling(_) => "AwaitsSibling".into(),
        removal => format!("{removal:?}"),
    }
}

#[test]
fn each_rule_of_removal_in_turn() {
    for (changes, expected) in [
        ("", "Delete(Edit)"),
        ("deleted", "Delete(SourceDeleted)"),
        ("terminating", "Terminating"),
        ("suspended deleted", "Suspended"),
        ("rendering", "AwaitsHeirs"),
        // What is kept.
        ("claim", "Orphan(OrphanPolicy)"),
        ("claim says-delete", "Delete(Edit)"),
        ("orphan unasked", "Orphan(OrphanPolicy)"),
        ("says-nonsense", "Orphan(OrphanPolicy)"),
        ("says-delete spared", "Orphan(OrphanPolicy)"),
        ("says-delete uninstall", "Orphan(OrphanAll)"),
        // Was it asked for?
        ("unasked", "NeedsCounting"),
        ("unasked counted", "Delete(WithinLimit)"),
        ("held", "Held(Approval)"),
        ("held deleted", "Delete(SourceDeleted)"),
        ("unasked approved", "Delete(Approved)"),
        ("restored deleted", "Held(Approval)"),
        ("remade counted", "Held(Approval)"),
        ("restored approved", "Delete(Approved)"),
        ("v2 unasked counted", "Held(Approval)"),
        ("v2 unasked counted has-content", "Delete(WithinLimit)"),
        ("v2 unasked approved", "Delete(Approved)"),
        ("v2", "Delete(Edit)"),
        ("stray heir", "Held(Approval)"),
        ("stray approved heir", "Delete(Pruned)"),
        ("stray approved claim", "Orphan(Pruned)"),
        ("stray approved suspended", "Suspended"),
        // The source's own holds, which are not counted and which the member's approval does not release.
        ("under-way", "AwaitsReplacements"),
        ("refused", "Held(Replacement)"),
        ("refused unasked", "Held(Replacement)"),
        ("refused approved", "Held(Replacement)"),
        ("refused claim", "Held(Replacement)"),
        ("refused released", "Delete(Approved)"),
        ("refused released unasked", "NeedsCounting"),
        ("in-the-way", "Delete(Edit)"),
        ("in-the-way unasked", "NeedsCounting"),
        ("slip", "Held(Slip)"),
        ("slip released", "Delete(Approved)"),
        ("slip deleted", "Delete(SourceDeleted)"),
        // Who takes it over?
        ("sibling", "Delete(Edit)"),
        ("sibling unasked counted", "AwaitsSibling"),
        ("sibling unasked held", "Held(Approval)"),
        ("sibling unasked counted heir", "HandOver(WithinLimit)"),
        ("heir", "HandOver(Edit)"),
        ("heir tenant", "HandOver(Edit)"),
        ("heir unrecorded", "AwaitsHeirsRecord"),
        ("heir unasked", "NeedsCounting"),
        ("heir held", "Held(Approval)"),
        ("heir restored", "Held(Approval)"),
        ("heir slip", "Held(Slip)"),
        ("heir refused", "Held(Replacement)"),
        ("heir claim", "HandOver(OrphanPolicy)"),
        ("heir claim tenant", "Orphan(OrphanPolicy)"),
    ] {
        assert_eq!(removal(changes), expected, "{changes}");
    }
}

#[test]
fn only_a_copy_that_is_in_the_way_goes_before_its_replacement() {
    let used = |resource: &str, namespace: &str, used| Failure {
        hint: Hint::Quota([Shortage { resource: resource.into(), requested: 1, used, limit: 5 }].into()),
        ..Failure::scoped(Reason::QuotaExceeded, Scope::Quota { namespace: namespace.into(), name: "q".into() }, "")
    };
    let quota = |resource, namespace| used(resource, namespace, 5);
    let taken = |addresses: &str| Failure {
        hint: Hint::Addresses(addresses.split(' ').map(Into::into).collect()),
        ..Failure::new(Reason::AddressInUse, "")
    };
    let copies = [
        (key("ConfigMap", "map"), json!({})),
        (key("Service", "inner"), json!({"spec": {"clusterIPs": ["10.0.0.5", "fd00::5"]}})),
        (key("Service", "outer"), json!({"spec": {"ports": [{"nodePort": 30080}]}})),
    ]
    .map(|(key, patch)| (live(&key, "web", patch), key));
    let deletable: Vec<_> =
        copies.iter().map(|(live, key)| Unwanted { key, live, deletes: true, has_heir: false }).collect();
    let invalid = Failure::new(Reason::Invalid, "no");
    for (refusals, expected) in [
        (vec![("ConfigMap", invalid.clone())], ""),
        (vec![("ConfigMap", quota("configmaps", "shop"))], "map"),
        (vec![("ConfigMap", quota("configmaps", "other"))], ""),
        (vec![("Secret", quota("secrets", "shop"))], ""),
        (vec![("Service", quota("count/services", "shop"))], "inner outer"),
        (vec![("Service", quota("services.nodeports", "shop"))], "outer"),
        (vec![("Service", quota("services.loadbalancers", "shop"))], ""),
        (vec![("Service", taken("30080"))], "outer"),
        (vec![("Service", taken("30081"))], ""),
        (vec![("Service", taken("fd00::5"))], "inner"),
        (vec![("Service", taken("10.0.0.50"))], ""),
        (vec![("Service", taken("30080 30081"))], ""),
        (vec![("Service", taken("30080 10.0.0.5"))], "inner outer"),
        (vec![("Service", Failure::new(Reason::AddressInUse, "30080, and perhaps more"))], ""),
        (vec![("ConfigMap", used("configmaps", "shop", 6))], ""),
        (vec![("Service", used("services", "shop", 6))], "inner outer"),
        (vec![("ConfigMap", quota("configmaps", "shop")); 2], "map"),
        (vec![("ConfigMap", quota("configmaps", "shop")), ("Service", taken("30080"))], "map outer"),
        (vec![("ConfigMap", quota("configmaps", "shop")), ("Secret", invalid)], ""),
    ] {
        let keys: Vec<_> = refusals.iter().map(|(kind, _)| key(kind, "new")).collect();
        let mut awaited: Vec<_> = keys
            .iter()
            .zip(&refusals)
            .map(|(key, (_, failure))| Awaited { key, refusal: Some(failure), let_go: false })
            .collect();
        let Replacements::Refused { in_the_way, .. } = judge_replacements(&awaited, &deletable) else { panic!() };
        assert_eq!(in_the_way.iter().map(ObjectKey::name).collect::<Vec<_>>().join(" "), expected, "{refusals:?}");
        awaited.push(Awaited { key: &keys[0], refusal: None, let_go: false });
        assert_eq!(judge_replacements(&awaited, &deletable), Replacements::UnderWay);
    }
    assert_eq!(judge_replacements(&[], &deletable), Replacements::Arrived);

    let (full, owned) = (quota("configmaps", "shop"), Failure::new(Reason::NotOwned, "it belongs to another"));
    for (refusal, let_go, deletes, has_heir, goes) in [
        (&full, false, false, false, false),
        (&full, false, true, true, false),
        (&owned, false, true, true, false),
        (&owned, true, true, false, false),
        (&owned, true, true, true, true),
    ] {
        let awaited = Awaited { key: &key("ConfigMap", "new"), refusal: Some(refusal), let_go };
        let judged = judge_replacements(&[awaited], &[Unwanted { deletes, has_heir, ..deletable[0] }]);
        assert!(matches!(judged, Replacements::Refused { in_the_way, .. } if in_the_way.is_empty() != goes));
    }
}

fn body(key: &ObjectKey, manifest: Value) -> Body {
    Body {
        key: key.clone(),
        version: "v1".into(),
        json: manifest.to_string().into(),
        hash: Hash::default(),
        create_only_hash: 0,
        tree: 0,
        is_shared: false,
        depth: 0,
        keep: Vec::new(),
        read: false,
        sensitive: false,
        recreate: true,
        replicas: None,
        split: false,
        is_template: false,
        has_health_rule: false,
        fails_health_rule: false,
        coming: Default::default(),
        is_shareable: false,
        traits: None,
    }
}

#[test]
fn only_an_own_copy_that_could_be_deleted_is_recreated() {
    let orphan = || annotated("deletion-policy", "Orphan");
    for (kind, owner, on_copy, in_manifest, expected) in [
        ("Service", "web", json!({}), json!({}), true),
        ("Service", "", json!({}), json!({}), false),
        ("Service", "web", orphan(), json!({}), false),
        ("Service", "web", json!({}), orphan(), false),
        ("PersistentVolumeClaim", "web", json!({}), json!({}), false),
        ("PersistentVolumeClaim", "web", annotated("deletion-policy", "Delete"), json!({}), true),
    ] {
        let key = key(kind, "thing");
        let (live, want) = (live(&key, owner, on_copy), body(&key, in_manifest));
        assert_eq!(may_recreate(&source("web"), &live, &want, Policy::default(), false), expected, "{kind} {live:?}");
        assert!(!may_recreate(&source("web"), &live, &Body { recreate: false, ..want }, Policy::default(), false));
    }
}

#[test]
fn writes_go_by_tier_and_then_removals_in_reverse() {
    let write = |tier, first_attempt| Step {
        writes: true,
        tier,
        wave: 0,
        depth: 0,
        first_attempt,
        awaited: true,
        holds_data: false,
    };
    let remove = |tier, first_attempt| Step { writes: false, ..write(tier, first_attempt) };
    let (config, workload) = (Tier::Configuration, Tier::Workload);
    for (steps, expected) in [
        ([write(config, true), write(workload, true)], [true, false]),
        ([write(config, false), write(workload, true)], [true, true]),
        ([write(workload, true), remove(config, true)], [true, false]),
        ([remove(config, true), remove(workload, true)], [false, true]),
        ([remove(config, true), remove(workload, false)], [true, true]),
        ([remove(workload, true), remove(Tier::Custom, false)], [false, true]),
        ([remove(workload, true), Step { awaited: false, ..remove(Tier::Custom, false) }], [true, true]),
        ([Step { depth: 1, ..remove(config, true) }, remove(workload, true)], [true, false]),
        ([Step { wave: 1, ..remove(config, true) }, remove(Tier::Custom, true)], [true, false]),
        ([Step { wave: 1, ..remove(config, false) }, remove(workload, true)], [true, false]),
        ([Step { wave: 1, holds_data: true, ..remove(config, false) }, remove(workload, true)], [true, true]),
    ] {
        let turn = Turn::of(steps.into_iter());
        assert_eq!(steps.map(|step| turn.allows(step, true)), expected, "{steps:?}");
    }
    assert!(!Turn::default().allows(remove(config, true), false));
}

#[test]
fn a_missed_deadline_counts_only_for_the_template_that_missed_it() {
    let key = ObjectKey::new(GroupKind::new("apps", "Deployment"), "shop", "web");
    let mut earlier = live(&key, "web", json!({}));
    for (image, replicas, declared, has_failed) in [
        ("web:2", 1, "10:00", true),
        ("web:2", 3, "10:00", true),
        ("web:1", 3, "10:00", false),
        ("web:1", 4, "10:00", false),
        ("web:2", 4, "10:00", true),
        ("web:1", 4, "10:00", false),
        ("web:1", 4, "10:10", true),
    ] {
        let missed = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded", "lastUpdateTime": declared});
        let spec = json!({"replicas": replicas, "template": {"spec": {"containers": [{"image": image}]}}});
        let mut now =
            live(&key, "web", json!({"spec": spec, "status": {"observedGeneration": 9, "conditions": [missed]}}));
        now.follow_health(&earlier);
        assert_eq!(now.unhealthy().unwrap().hint == Hint::GivenUp, has_failed, "{image} x{replicas} at {declared}");
        earlier = now;
    }
}
