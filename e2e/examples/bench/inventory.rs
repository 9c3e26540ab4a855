//! What it costs to add one entry to an inventory of 10 members, and to one of 1,000.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

use crate::{fleet::*, results::Results};

const SOURCES: usize = 20;
/// How many members the sources are on before entries are added, where they are not on all.
const CHOSEN: usize = 10;
const ADDED: usize = 20;
/// Longer than a `MemberCluster`'s counts wait with 1,000 members.
const LAZY: Duration = Duration::from_secs(32);

/// For one entry.
struct Cost {
    median: f64,
    longest: f64,
    cpu_ms: f64,
    host_writes: f64,
    /// Connections beyond the new member's own, and lists and writes in other members.
    disturbances: f64,
}

pub fn run(results: &mut Results) {
    let [(few, few_wide), (many, many_wide)] = [10, 1000].map(|members| measure(results, members));
    let all = [&few, &few_wide, &many, &many_wide];
    let longest = all.iter().map(|cost| cost.longest).fold(0.0, f64::max);
    results.at_most("a new entry until its first copy, the slowest", longest, 3.0, "s");
    results.at_most("that time at 1,000 members over at 10, median", many.median / few.median, 1.5, "x");
    results.at_most("CPU for a new entry, at 1,000 members over at 10", many.cpu_ms / few.cpu_ms, 1.5, "x");
    results.at_most("host writes for it, at 1,000 over at 10", many.host_writes / few.host_writes, 1.1, "x");
    results.at_most(
        "other members' connections, lists and writes",
        all.iter().map(|it| it.disturbances).sum(),
        0.0,
        "",
    );
}

/// With the sources on a few members, and then on all.
fn measure(results: &Results, members: usize) -> (Cost, Cost) {
    let s = start(&[], false);
    let stand_ins = StandIns::start(&s, members + 2 * ADDED);
    let names = stand_ins.names();
    s.configure(json!({"inventories": [{"secrets": {}}]}));
    let create = |n: usize| {
        let labels = json!({"fedsync.io/member": names[n], "chosen": (n < CHOSEN || n >= members).to_string()});
        let rest = json!({"metadata": {"labels": labels}, "stringData": {"value": stand_ins.kubeconfig(names[n]).to_string()}});
        s.host.create(manifest("v1", "Secret", names[n], rest));
    };
    in_parallel(members, create);
    let daemon = start_in_pod(&s);
    until(Instant::now(), "the members", || count(&s.host, "MemberCluster") == members);
    quiet(&s, Duration::from_secs(3));
    results.note(&format!("memory, idle with {members} members from an inventory"), resident_mib(daemon.pid()), "MiB");

    let add = |first: usize, selector: Value, place: &str| {
        let spec = |name: &str| json!({"resources": [kilobyte(name, "")], "placement": {"clusterSelector": selector}});
        in_parallel(SOURCES, |n| drop(s.federate(&format!("source-{n}"), spec(&format!("source-{n}")))));
        settle(&s, &daemon, SOURCES);
        quiet(&s, LAZY);
        let at_rest = load(daemon.pid(), Duration::from_secs(35)) / 100.0;
        let others = || stand_ins.connections() + stand_ins.work_of_first(first);
        let (started, cpu, writes, before) = (Instant::now(), cpu_seconds(daemon.pid()), all_writes(&s), others());
        let one = |n: usize| {
            let created = Instant::now();
            create(n);
            let time = until(created, "the first copy", || stand_ins.has_a_copy(names[n]));
            until(created, "the last source's status", || {
                (0..SOURCES).all(|source| {
                    let status = s.host.get("FederatedResource", &format!("source-{source}"));
                    member_status(&status, names[n])["ready"] == true
                })
            });
            time
        };
        let times = Vec::from_iter((first..first + ADDED).map(one));
        let cpu = cpu_seconds(daemon.pid()) - cpu - at_rest * started.elapsed().as_secs_f64();
        quiet(&s, LAZY);
        let cost = Cost {
            longest: times.iter().copied().fold(0.0, f64::max),
            median: median(times),
            cpu_ms: cpu * 1e3 / ADDED as f64,
            host_writes: (all_writes(&s) - writes) / ADDED as f64,
            disturbances: (others() - before - ADDED) as f64,
        };
        results.note(&format!("{members} members, sources on {place}: first copy, median"), cost.median * 1e3, "ms");
        results.note("  CPU for an entry, beyond that at rest", cost.cpu_ms, "ms");
        results.note("  host writes for an entry", cost.host_writes, "");
        cost
    };
    let every = json!({"matchExpressions": [{"key": "chosen", "operator": "Exists"}]});
    (add(members, json!({"matchLabels": {"chosen": "true"}}), "a few"), add(members + ADDED, every, "all"))
}

fn all_writes(s: &Scenario) -> f64 {
    host_writes(s) + writes(&s.host, &["memberinventories"])
}
