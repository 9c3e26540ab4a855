//! Orders and reports on their way between a host and an agent.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json, value::to_raw_value};

use super::{
    format::*,
    relay::{
        liveness::{AgentHealth, Liveness},
        packer::Packer,
    },
    supervisor::reader::{OrderChange, OrderReader},
};
use crate::{
    api::Reason,
    model::{Refusal, SourceKey},
    protocol::{Assignment, Instruction, MemberResult, Report, Summary},
};

/// Every form that format 1 has. Each release that speaks it must read them, so none is ever changed.
fn format_1() -> Value {
    serde_json::from_str(include_str!("format/format-1.json")).unwrap()
}

fn settings() -> MemberSettings {
    serde_json::from_value(format_1()["head"]["mandate"].clone()).unwrap()
}

fn key(number: usize) -> SourceKey {
    SourceKey::plain("shop", &format!("s{number}"))
}

/// An order to remove, whose account's name is `text`.
fn put(packer: &mut Packer, number: usize, id: u64, text: &str, is_secret: bool) {
    let mut body = format_1()["head"]["recent"][0]["body"].take();
    body["options"]["identity"] = json!(text);
    let label = EntryHeader { sort: EntryKind::Remove, id, digest: id, blueprints: Vec::new(), is_secret };
    packer.put(OrderEntry { key: key(number).to_string(), label, body: &to_raw_value(&body).unwrap() });
}

fn read(reader: &mut OrderReader, orders: &OrderSet) -> Result<Vec<OrderChange>, Unreadable> {
    reader.read(&Head::open(&orders.head, &orders.parts)?, &orders.parts, Instant::now())
}

fn noise(rng: &mut SmallRng, bytes: usize) -> String {
    (0..bytes).map(|_| rng.sample(rand::distr::Alphanumeric) as char).collect()
}

#[test]
fn an_agent_that_skips_editions_holds_just_what_was_last_ordered() {
    for seed in 0..6 {
        let (mut rng, settings) = (SmallRng::seed_from_u64(seed), settings());
        let (mut packer, mut reader, mut id) = (Packer::default(), OrderReader::default(), 0);
        let (mut wanted, mut held) = (BTreeMap::new(), BTreeMap::new());
        for edition in 1..40 {
            for _ in 0..[1, 1, 1, 8, 60][rng.random_range(0..5)] {
                let number = rng.random_range(0..150);
                if rng.random_bool(0.2) {
                    assert_eq!(packer.remove(&key(number).to_string()), wanted.remove(&key(number)).is_some());
                } else {
                    let bytes = if rng.random_ratio(1, 400) { 1_400_000 } else { 900 };
                    id += 1;
                    put(&mut packer, number, id, &noise(&mut rng, bytes), false);
                    wanted.insert(key(number), id);
                }
            }
            let orders = packer.order_set(edition, &settings);
            assert!(orders.parts.values().chain([&orders.head.compressed]).all(|it| it.len() <= SECRET_LIMIT));
            if rng.random_bool(0.2) {
                packer = Packer::read(Head::open(&orders.head, &orders.parts).unwrap(), &orders.parts).unwrap();
            }
            if rng.random_bool(0.6) {
                for (source, change) in read(&mut reader, &orders).unwrap() {
                    match change.unwrap() {
                        Instruction::Order(order) => assert_ne!(held.insert(source, order.seq), Some(order.seq)),
                        _ => assert!(held.remove(&source).is_some()),
                    }
                }
                assert_eq!(held, wanted, "seed {seed}, edition {edition}");
            }
        }
    }
}

#[test]
fn a_thousand_sources_take_few_secrets_and_an_edit_sends_little() {
    let (mut rng, mut packer, settings) = (SmallRng::seed_from_u64(1), Packer::default(), settings());
    let (mut stored, mut sent, mut most) = (PackParts::new(), 0, 0);
    for edit in 0..1300 {
        put(&mut packer, if edit < 1000 { edit } else { rng.random_range(0..1000) }, 1, &noise(&mut rng, 1024), false);
        if edit % 25 == 0 || edit >= 1000 {
            let orders = packer.order_set(1, &settings);
            let new = orders.parts.iter().filter(|(name, _)| !stored.contains_key(*name)).map(|(_, part)| part.len());
            sent += if edit > 1000 { orders.head.compressed.len() + new.sum::<usize>() } else { 0 };
            (most, stored) = (most.max(orders.parts.len()), orders.parts);
        }
    }
    assert!(most <= 64 && sent / 300 < 12_000, "{most} parts, {} bytes", sent / 300);
}

#[test]
fn a_secret_s_old_value_is_in_no_part() {
    let (mut packer, settings) = (Packer::default(), settings());
    (0..100).for_each(|number| put(&mut packer, number, 1, &format!("value-{number}."), number == 7));
    packer.order_set(1, &settings);
    [7, 99].into_iter().for_each(|number| put(&mut packer, number, 2, "new", number == 7));
    let orders = packer.order_set(2, &settings);
    let all: Vec<u8> = orders.parts.values().flat_map(|part| decompress(&**part, usize::MAX >> 1).unwrap()).collect();
    let all = String::from_utf8(all).unwrap();
    assert!(all.contains("value-8.") && !all.contains("value-7."));
}

#[test]
fn orders_are_whole_or_ignored() {
    let (mut packer, mut reader) = (Packer::default(), OrderReader::default());
    (0..200).for_each(|number| put(&mut packer, number, 1, "", false));
    let whole = packer.order_set(1, &settings());
    let (mut short, mut cut) = (whole.clone(), whole.clone());
    short.parts.pop_last();
    cut.parts.values_mut().last().unwrap().truncate(100);
    assert_eq!(
        [short, cut].map(|it| read(&mut reader, &it).err()),
        [Some(Unreadable::Incomplete), Some(Unreadable::Damaged)]
    );
    assert_eq!(read(&mut reader, &whole).unwrap().len(), 200);

    let secret = whole.head.secret();
    assert!(Envelope::read(&secret) == Ok(Some(whole.head.clone())));
    for (pointer, value, why) in [
        ("/data/data.gz", "AAAA", Unreadable::Damaged),
        ("/metadata/annotations/fedsync.io~1edition", "18446744073709551615-0", Unreadable::Damaged),
        ("/metadata/annotations/fedsync.io~1format", "3", Unreadable::Format(3)),
    ] {
        let mut changed = secret.clone();
        *changed.pointer_mut(pointer).unwrap() = json!(value);
        assert_eq!(Envelope::read(&changed).err(), Some(why));
    }
}

#[test]
fn format_1_is_read_and_written_as_it_was() {
    let stored = format_1();
    let orders = |head: &Value| OrderSet { head: Envelope::new(1, head), parts: PackParts::new() };
    let changes = read(&mut OrderReader::default(), &orders(&stored["head"])).unwrap();
    let sorts = changes.iter().map(|(_, change)| match change.as_ref().unwrap() {
        Instruction::Order(order) => {
            (EntryKind::of(&order.assignment), order.assignment.revision().map_or(0, |it| it.size()))
        }
        _ => (EntryKind::Missing, 0),
    });
    let expected = [
        (EntryKind::Remove, 0),
        (EntryKind::Apply, 3),
        (EntryKind::Hold, 0),
        (EntryKind::Missing, 0),
        (EntryKind::Apply, 2),
    ];
    assert_eq!(Vec::from_iter(sorts), expected);

    fn rewritten<T: serde::Serialize + serde::de::DeserializeOwned>(stored: &Value) {
        assert_eq!(json!(serde_json::from_str::<T>(&stored.to_string()).unwrap()), *stored);
    }
    rewritten::<Head>(&stored["head"]);
    [0, 1, 2, 4].into_iter().for_each(|at| rewritten::<CutOrder>(&stored["head"]["recent"][at]["body"]));
    rewritten::<crate::render::CutBlueprint>(&stored["head"]["recent"][5]["body"]);
    rewritten::<Answers>(&stored["answers"]);
    rewritten::<Summary>(&stored["summary"]);
    rewritten::<Heartbeat>(&stored["heartbeat"]);

    // A later release adds a field, and has one order of a sort that this one does not know.
    let mut later = stored["head"].clone();
    (later["added"], later["recent"][1]["body"]["options"]["added"]) = (json!(1), json!(1));
    later["recent"][0]["body"]["assignment"] = json!({"Transmute": {"password": "hunter2"}});
    let changes = read(&mut OrderReader::default(), &orders(&later)).unwrap();
    let failures = Vec::from_iter(changes.iter().filter_map(|(_, change)| Some(&change.as_ref().err()?.1)));
    assert!(matches!(failures[..], [why] if why.reason == Reason::VersionSkew && !why.message.contains("hunter2")));
    assert!(
        matches!(&changes[1].1, Ok(Instruction::Order(order)) if matches!(order.assignment, Assignment::Apply { .. }))
    );
}

#[test]
fn a_report_is_cut_down_to_what_a_worker_could_say() {
    let (stored, long) = (format_1(), "\u{1b}[2J".repeat(50_000));
    let honest: Report =
        serde_json::from_value(stored["answers"]["FederatedResource/shop/web"]["report"].clone()).unwrap();
    let mut summary: Summary = serde_json::from_value(stored["summary"].clone()).unwrap();
    summary.apis = summary.apis.map(|apis| apis.map(|apis| apis.checked().into()));
    assert_eq!(
        (believable_report(honest.clone()), believable_summary(summary.clone())),
        (honest.clone(), summary.clone())
    );

    /// Every list gets long, and every number and free text large.
    fn inflate(value: &mut Value, name: &str, long: &str) {
        match value {
            Value::Object(map) => map.iter_mut().for_each(|(name, value)| inflate(value, name, long)),
            Value::Array(items)
                if ["warnings", "problems", "objects", "blockers", "sources", "missing"].contains(&name) =>
            {
                items.iter_mut().for_each(|item| inflate(item, "message", &long[..2_000]));
                *items = items.iter().cycle().take(if name == "missing" { 9_000 } else { 120 }).cloned().collect();
            }
            Value::String(text)
                if ["message", "object", "owner", "hooks", "uid", "version", "id", "url"].contains(&name) =>
            {
                *text = long.into();
            }
            Value::Number(_) => *value = json!(u32::MAX),
            _ => {}
        }
    }
    let (mut report, mut totals) = (json!(honest), json!(summary));
    [&mut report, &mut totals].into_iter().for_each(|value| inflate(value, "", &long));
    let report = json!(believable_report(serde_json::from_value(report).unwrap()));
    let totals = json!(believable_summary(serde_json::from_value(totals).unwrap()));
    for (text, most) in [(report["Result"]["result"].to_string(), 140_000), (totals.to_string(), 800_000)] {
        assert!(text.len() < most && !text.contains("\\u001b") && !text.contains("4294967295"), "{}", text.len());
    }
}

#[test]
fn answers_that_do_not_fit_lose_their_details_first() {
    let answers = |count: usize, bytes: usize| -> Answers {
        let result = Arc::new(MemberResult { warnings: vec!["w".repeat(bytes)], ..MemberResult::default() });
        let report = Some(Report::Result { seq: 1, result, objects: None });
        (0..count)
            .map(|number| (key(number).to_string(), Answer { report: report.clone(), ..Answer::default() }))
            .collect()
    };
    let kept = |all: &Answers| seal_answers(1, all).open::<Answers>(REPORT_LIMIT).unwrap();
    assert_eq!(kept(&answers(100, 100)), answers(100, 100));
    assert_eq!(kept(&answers(3_000, 1_000)).len(), 3_000);
    assert!((5_000..10_000).contains(&kept(&answers(10_000, 0)).len()));
}

#[test]
fn an_agent_is_believed_only_while_it_beats_and_its_reports_have_arrived() {
    enum Step {
        /// With the number of its last report, and how old the Lease is if it was listed.
        Beat(u64, Option<i64>),
        Skewed,
        Fail(u16),
        Sync,
    }
    use Step::*;
    type Steps<'a> = &'a [(u64, Step)];
    let table: &[(Steps, u64, &str)] = &[
        (&[], 0, "Unreachable"),
        (&[(0, Beat(1, None))], 39, "Alive"),
        (&[(0, Beat(1, None))], 40, "Unreachable"),
        (&[(0, Beat(1, Some(30)))], 9, "Alive"),
        (&[(0, Beat(1, Some(30)))], 10, "Unreachable"),
        (&[(0, Beat(1, Some(-3_600)))], 40, "Unreachable"),
        (&[(0, Beat(1, None)), (50, Beat(2, None))], 51, "Unreachable"),
        (&[(0, Beat(1, None)), (10, Beat(2, None))], 11, "Alive"),
        (&[(0, Beat(1, None)), (50, Beat(1, Some(9_000)))], 51, "Unreachable"),
        (&[(0, Skewed)], 1, "VersionSkew"),
        (&[(0, Beat(1, None)), (1, Fail(403))], 1, "CredentialsUnavailable"),
        (&[(0, Beat(1, None)), (1, Fail(500))], 39, "Alive"),
        (&[(0, Beat(1, None)), (1, Fail(500))], 600, "ServerError"),
        (&[(0, Beat(1, None)), (1, Fail(500)), (600, Sync)], 614, "ServerError"),
        (&[(0, Beat(1, None)), (1, Fail(500)), (600, Sync)], 615, "Unreachable"),
    ];
    for (row, (steps, end, expected)) in table.iter().enumerate() {
        let (start, mut liveness, mut health) = (Instant::now(), Liveness::default(), AgentHealth::Unknown);
        (0..2).for_each(|watch| liveness.synced(watch, start));
        for second in 0..=*end {
            let (now, wall) = (start + Duration::from_secs(second), 1_900_000_000 + second as i64);
            let time = |second| Timestamp::from_second(second).unwrap();
            for (_, step) in steps.iter().filter(|(at, _)| *at == second) {
                match *step {
                    Beat(reported, age) => {
                        let lease = Heartbeat::new(Edition::default(), reported).patch(time(wall - age.unwrap_or(0)));
                        liveness.observe(&lease, age.is_some(), (now, time(wall)));
                    }
                    Skewed => {
                        let beat = Heartbeat { formats: vec![2, 3], ..Heartbeat::new(Edition::default(), 0) };
                        liveness.observe(&beat.patch(time(wall)), false, (now, time(wall)));
                    }
                    Fail(code) => liveness.failed(0, Refusal::Http { code, body: "".into(), retry_after: None }, now),
                    Sync => liveness.synced(0, now),
                }
            }
            health = liveness.judge("edge", 1, now).unwrap_or(health);
        }
        let found = if let AgentHealth::Down(why) = &health { why.reason.to_string() } else { format!("{health:?}") };
        assert_eq!(found, *expected, "row {row}");
    }
}
