//! What a rollback takes, and what stored revisions cost the host.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

use crate::{fleet::*, results::Results};

const ROUNDS: usize = 15;
const SOURCES: usize = 200;

pub fn run(results: &mut Results) {
    rollback(results);
    host_cost(results);
}

fn rollback(results: &mut Results) {
    const MEMBERS: usize = 100;
    let s = start(&[], false);
    let members = StandIns::start(&s, MEMBERS);
    members.register(&s, 1);
    let daemon = s.start();
    until(Instant::now(), "the members", || daemon.metric("fedsync_member_ready", &[]) == MEMBERS as f64);
    let spec = |name: &str, tag: &str| json!({"resources": [kilobyte(name, tag)]});
    let plain = s.federate("plain", spec("plain", "good."));
    let kept = s.federate("kept", merged(spec("kept", "good."), json!({"historyLimit": 100})));
    let good = kept.wait_ready()["status"]["revision"].take();
    let time = |name: &str, tag: &str, act: &dyn Fn()| {
        quiet(&s, Duration::from_secs(1));
        let started = Instant::now();
        act();
        until(started, "the copies", || members.holding(&s.id, name, tag) == MEMBERS)
    };
    let (mut edits, mut rollbacks) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let tag = format!("bad-{round}.");
        edits.push(time("plain", &tag, &|| drop(plain.edit(spec("plain", &tag)))));
        kept.edit(spec("kept", &tag));
        let request = format!("{}@{}", text(&good), text(&kept.wait_ready()["status"]["revision"]));
        rollbacks.push(time("kept", "good.", &|| kept.annotate("fedsync.io/rollback", &request)));
    }
    let (edit, rollback) = (median(edits), median(rollbacks));
    results.note("a plain edit, until 100 members have it", edit, "s");
    results.at_most("a rollback to 100 members, over that edit's time", rollback / edit, 2.0, "x");
}

/// Sources are made and then edited, first without history and then with it.
fn host_cost(results: &mut Results) {
    let s = start(&MEMBERS, false);
    let daemon = s.start();
    MEMBERS.iter().for_each(|name| drop(s.wait_member_ready(name)));
    let all_writes = || writes(&s.host, &["federatedresources", "events", "secrets"]);
    let cost = |limit: usize, tag: &str, sources: usize| {
        let before = all_writes();
        in_parallel(SOURCES, |n| {
            let name = format!("limit-{limit}-{n}");
            let source = source(&name, vec![kilobyte(&name, tag)], &MEMBERS);
            s.host.apply(merged(source, json!({"spec": {"historyLimit": limit}})));
        });
        settle(&s, &daemon, sources);
        // Less the benchmark's own write.
        (all_writes() - before) / SOURCES as f64 - 1.0
    };
    let plain = ["1", "2"].map(|tag| cost(0, tag, SOURCES));
    let kept = ["1", "2"].map(|tag| cost(1, tag, 2 * SOURCES));
    results.at_most("host writes for a new source without history", plain[0], 2.0, "");
    results.at_most("more host writes with history, for the first revision", kept[0] - plain[0], 2.0, "");
    results.at_most("more host writes with history, for one that displaces another", kept[1] - plain[1], 2.0, "");
}
