//! The worker against a model member, with seeded faults and edits, in virtual time.
//!
//! `FEDSYNC_SIMULATION_SEEDS=1000` runs more seeds than the default.

mod rig;
mod server;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rand::{Rng, seq::IteratorRandom};
use serde_json::{Value, json};

use self::{
    rig::{Content, Rig},
    server::{INVALID, NAMESPACES},
};
use crate::{
    api::{Reason, State, marks},
    model::{Meta, Retry, SourceKey},
    protocol::{Intent, Report},
};

const SECOND: Duration = Duration::from_secs(1);
const USUAL: Retry = Retry { initial: SECOND, max: Duration::from_secs(60) };
const NEVER: Retry = Retry { initial: Duration::from_secs(36_000), max: Duration::from_secs(36_000) };

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("FEDSYNC_SIMULATION_SEEDS").map_or(12, |count| count.parse().unwrap())
}

fn content(prefix: &str, count: usize, value: &str) -> Option<Content> {
    Some((0..count).map(|n| (format!("{prefix}-{n}"), value.to_owned())).collect())
}

/// One random edit or fault. Sources draw on the same few names, so they contend for objects.
fn disturb(rig: &mut Rig, round: usize, unsignalled: bool) {
    let namespace = NAMESPACES[rig.rng.random_range(0..3)];
    let source = SourceKey::plain(namespace, &format!("source-{}", rig.rng.random_range(0..3)));
    let copies = rig.server.objects.iter().filter(|(_, object)| object.label(marks::FEDERATION).is_some());
    let copy = copies.map(|(key, object)| (key.clone(), object.clone())).choose(&mut rig.rng);
    match (rig.rng.random_range(0..20), copy) {
        (0, _) => rig.publish(&source, None, false),
        (1, _) => rig.server.set_quota(namespace, Some(rig.rng.random_range(0..10))),
        (2, _) => rig.server.set_quota(namespace, None),
        (3, _) => drop(rig.server.forbidden.insert(namespace.into())),
        (4, _) => rig.server.forbidden.clear(),
        (5, _) => drop(rig.server.missing.insert(namespace.into())),
        (6, _) => NAMESPACES.iter().for_each(|name| rig.server.create_namespace(name)),
        (7, _) => rig.cut(),
        (8 | 9, _) => rig.down = false,
        (10, _) if unsignalled => rig.lossy = if rig.rng.random() { 0.3 } else { 0.0 },
        (11, _) if unsignalled => drop(rig.server.denied.insert(format!("map-{}", rig.rng.random_range(0..16)))),
        (12, Some((key, _))) => rig.server.remove(&key),
        (13, Some((_, mut object))) => {
            object["data"]["value"] = json!("drift");
            object["metadata"]["managedFields"][0]["fieldsV1"] = json!({});
            rig.server.store(object);
        }
        _ => {
            let mut content = Content::new();
            for n in (0..16).choose_multiple(&mut rig.rng, 5) {
                content.insert(format!("map-{n}"), format!("v{}", round / 20));
            }
            if rig.rng.random_bool(0.2) {
                content.insert(format!("bad-{round}"), INVALID.into());
            }
            let bulk = rig.rng.random();
            rig.publish(&source, Some(content), bulk);
        }
    }
}

fn heal(rig: &mut Rig) {
    (rig.down, rig.lossy) = (false, 0.0);
    rig.server.forbidden.clear();
    rig.server.denied.clear();
    for namespace in NAMESPACES {
        rig.server.set_quota(namespace, None);
        rig.server.create_namespace(namespace);
    }
}

/// The member holds exactly what the sources ask for, and each source's report says so.
fn assert_converged(rig: &Rig, bystander: &Value, seed: u64) {
    let mut objects = rig.server.objects.clone();
    let theirs = (bystander.namespace().to_owned(), bystander.name().to_owned());
    assert_eq!(objects.remove(&theirs).as_ref(), Some(bystander), "seed {seed}");
    let mut wanted = BTreeSet::new();
    for (source, (seq, content)) in &rig.sources {
        let content = content.as_ref().unwrap_or_else(|| panic!("seed {seed}: {source} was never cleaned up"));
        let mut all_ours = true;
        for (name, value) in content {
            let key = (source.namespace().to_owned(), name.clone());
            let owned = objects.get(&key).filter(|object| object.annotation(marks::OWNER) == Some(&source.to_string()));
            all_ours &= owned.is_some();
            owned.inspect(|object| assert_eq!(object["data"]["value"], *value, "seed {seed}: {key:?}"));
            wanted.extend((value != INVALID && key != theirs).then_some(key));
        }
        let Some(Report::Result { seq: answered, result: standing, .. }) = rig.reports.get(source) else {
            panic!("seed {seed}: {source}")
        };
        assert_eq!((answered, standing.state == State::Synced), (seq, all_ours), "seed {seed}: {source}: {standing:?}");
        let reason = standing.cause.as_ref().map(|cause| cause.reason);
        assert!(
            matches!(reason, None | Some(Reason::Invalid | Reason::NotOwned)),
            "seed {seed}: {source}: {standing:?}"
        );
    }
    assert_eq!(objects.into_keys().collect::<BTreeSet<_>>(), wanted, "seed {seed}");
}

fn survives_faults(seed: u64, retry: Retry, signals: bool, recovery: Duration) {
    let mut rig = Rig::new(seed, retry, signals);
    let bystander =
        rig.server.store(json!({"metadata": {"namespace": "red", "name": "map-0"}, "data": {"value": "theirs"}}));
    for round in 0..120 {
        disturb(&mut rig, round, !signals);
        let pause = [0, 10, 40, 300, 3000][rig.rng.random_range(0..5)];
        rig.run(Duration::from_millis(pause));
    }
    heal(&mut rig);
    rig.run(recovery);
    // What is said of a member that has flapped lags behind. Its copies do not, unless they wait for a hold to be offered.
    let (landed, approvals) = (rig.server.objects.clone(), rig.approvals);
    rig.run(60 * SECOND);
    assert!(rig.server.objects == landed || rig.approvals > approvals, "seed {seed}");
    assert_converged(&rig, &bystander, seed);

    let mut attempts = BTreeMap::new();
    for (_, key, content) in rig.refusals.iter().filter(|(reason, ..)| *reason == Reason::Invalid) {
        assert_eq!(attempts.insert((key, content), ()), None, "seed {seed}: {key} was retried unprovoked");
    }
    let writes = rig.writes;
    rig.run(130 * SECOND);
    assert_eq!(rig.writes, writes, "seed {seed}: it writes at rest");
}

#[test]
fn signals_alone_land_everything_once_its_cause_is_gone() {
    seeds().for_each(|seed| survives_faults(seed, NEVER, true, 10 * SECOND));
}

#[test]
fn backoff_alone_lands_everything_once_its_cause_is_gone() {
    seeds().for_each(|seed| survives_faults(seed, USUAL, false, 200 * SECOND));
}

#[test]
fn refusals_stay_within_objects_and_probes() {
    // Waits of 1, 2, 4, 8, 16, 32 and 60 s, less jitter, fit seven probes into two minutes.
    const PROBES: usize = 7;
    for (seed, signals) in seeds().take(4).zip([true, false].into_iter().cycle()) {
        let mut rig = Rig::new(seed, USUAL, signals);
        rig.server.set_quota("red", Some(0));
        rig.server.forbidden.insert("green".into());
        rig.server.missing.insert("blue".into());
        for (namespace, n) in NAMESPACES.into_iter().flat_map(|namespace| (0..10).map(move |n| (namespace, n))) {
            rig.publish(
                &SourceKey::plain(namespace, &format!("source-{n}")),
                content(&format!("map-{n}"), 10, "v1"),
                false,
            );
        }
        rig.run(120 * SECOND);
        let refused = |reason| rig.refusals.iter().filter(|(other, ..)| *other == reason).count();
        assert!((100..=100 + PROBES).contains(&refused(Reason::QuotaExceeded)), "seed {seed}");
        assert!((100..=100 + PROBES).contains(&refused(Reason::Forbidden)), "seed {seed}");
        assert!((1..=17 + PROBES).contains(&refused(Reason::NamespaceMissing)), "seed {seed}");

        let before = rig.refusals.len();
        heal(&mut rig);
        rig.run(if signals { 3 * SECOND } else { 63 * SECOND });
        assert_eq!((rig.server.objects.len(), rig.refusals.len()), (300, before), "seed {seed}");
    }
}

#[test]
fn a_flood_of_edits_starves_neither_bulk_work_nor_retries() {
    for seed in seeds().take(3) {
        let mut rig = Rig::new(seed, USUAL, true);
        rig.server.set_quota("red", Some(0));
        rig.publish(&SourceKey::plain("red", "parked"), content("parked", 20, "v1"), false);
        rig.run(SECOND);
        rig.server.set_quota("red", None);
        rig.publish(&SourceKey::plain("green", "bulk"), content("bulk", 20, "v1"), true);
        // More edits than the member can take.
        for round in 0..20 {
            for n in 0..10 {
                let source = SourceKey::plain("blue", &format!("busy-{n}"));
                rig.publish(&source, content(&format!("busy-{n}"), 10, &format!("v{round}")), false);
            }
            rig.run(SECOND / 20);
        }
        assert_eq!(rig.server.objects.keys().filter(|(namespace, _)| namespace != "blue").count(), 40, "seed {seed}");
    }
}

#[test]
fn a_single_edit_overtakes_a_bulk_change() {
    let mut rig = Rig::new(0, USUAL, true);
    for n in 0..100 {
        rig.publish(&SourceKey::plain("red", &format!("bulk-{n}")), content(&format!("bulk-{n}"), 10, "v1"), true);
    }
    rig.run(SECOND / 2);
    rig.publish(&SourceKey::plain("green", "single"), content("single", 1, "v1"), false);
    rig.run(SECOND / 10);
    assert!(rig.server.objects.contains_key(&("green".into(), "single-0".into())));
    assert!(rig.server.objects.len() < 500);
}

#[test]
fn two_blockers_that_open_together_do_not_trade_their_probes() {
    let mut rig = Rig::new(0, NEVER, true);
    rig.server.missing.insert("red".into());
    rig.publish(&SourceKey::plain("red", "first"), content("first", 4, "v1"), false);
    rig.run(SECOND);
    rig.server.throttles = true;
    rig.publish(&SourceKey::plain("green", "second"), content("second", 1, "v1"), false);
    rig.run(SECOND);
    rig.publish(&SourceKey::plain("red", "third"), content("third", 4, "v1"), false);
    rig.run(SECOND);

    rig.server.throttles = false;
    rig.server.create_namespace("red");
    rig.cut();
    rig.run(SECOND);
    rig.down = false;
    rig.run(5 * SECOND);
    assert_eq!(rig.server.objects.len(), 9);
}

#[test]
fn progress_alone_is_reported_a_minute_late_and_a_new_problem_at_once() {
    let (mut rig, source) = (Rig::new(0, USUAL, true), SourceKey::plain("red", "web"));
    let suspend = |rig: &mut Rig, name: &str, is_suspended: bool| {
        let mut copy = rig.server.objects[&("red".to_owned(), name.to_owned())].clone();
        copy["metadata"]["annotations"][marks::SUSPEND] = json!(is_suspended.to_string());
        rig.server.store(copy);
    };
    let problems_after = |rig: &mut Rig, seconds: u32| {
        rig.run(seconds * SECOND);
        let Report::Result { result, .. } = &rig.reports[&source] else { panic!("no result") };
        result.problem_count
    };
    rig.publish(&source, content("map", 2, "v1"), false);
    assert_eq!(problems_after(&mut rig, 2), 0);
    suspend(&mut rig, "map-0", true);
    assert_eq!(problems_after(&mut rig, 1), 1);
    suspend(&mut rig, "map-1", true);
    assert_eq!(problems_after(&mut rig, 1), 2);
    suspend(&mut rig, "map-1", false);
    assert_eq!([problems_after(&mut rig, 59), problems_after(&mut rig, 2)], [2, 1]);
}

#[test]
fn the_latest_report_of_a_member_that_joins_at_an_earlier_revision_has_its_first_prune() {
    let (mut rig, source) = (Rig::new(0, USUAL, true), SourceKey::plain("red", "web"));
    let pruned_generation = |rig: &mut Rig| {
        rig.run(2 * SECOND);
        let Report::Result { result, .. } = &rig.reports[&source] else { panic!("no result") };
        assert_eq!(result.state, State::Synced);
        result.pruned.as_ref().map(|pruned| pruned.generation)
    };
    rig.intent = Intent::Preserve { generation: 1 };
    rig.publish(&source, content("map", 2, "v1"), false);
    assert_eq!(pruned_generation(&mut rig), Some(1));
    rig.server.remove(&("red".into(), "map-0".into()));
    assert_eq!(pruned_generation(&mut rig), Some(1));

    // No later order of that sort prunes.
    rig.intent = Intent::Preserve { generation: 2 };
    rig.publish(&source, content("map", 2, "v1"), false);
    assert_eq!(pruned_generation(&mut rig), None);
}
