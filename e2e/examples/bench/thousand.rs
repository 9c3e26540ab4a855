//! A real host, and up to 1,000 members that are stand-ins.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

use crate::{fleet::*, results::Results};

const MEMBERS: usize = 1000;
/// Longer than a member's counts wait after a change, or between two members' turns.
const LAZY: Duration = Duration::from_secs(32);
const SCRAPE_INTERVAL: Duration = Duration::from_secs(30);

pub fn ready_fleet(members: usize, groups: usize, config: Value) -> (Scenario, StandIns, Daemon) {
    let s = start(&[], false);
    let stand_ins = StandIns::start(&s, members);
    stand_ins.register(&s, groups);
    s.configure(config);
    let daemon = start_in_pod(&s);
    until(Instant::now(), "the members", || count(&s.host, "MemberCluster") == members);
    quiet(&s, Duration::from_secs(3));
    (s, stand_ins, daemon)
}

/// Restarts the daemon, and edits a source that is on `members`. Returns the CPU time until that has landed.
fn restart(daemon: &mut Daemon, members: usize, edit: impl FnOnce(&str), holding: impl Fn(&str) -> usize) -> f64 {
    let tag = rand::random::<u32>().to_string();
    daemon.restart();
    edit(&tag);
    until(Instant::now(), "the edit", || holding(&tag) == members);
    cpu_seconds(daemon.pid())
}

fn versions_since(s: &Scenario, name: &str, version: &str) -> usize {
    let query = format!("watch=true&timeoutSeconds=1&resourceVersion={version}&fieldSelector=metadata.name={name}");
    let events = s.host.request("GET", &format!("{}?{query}", s.host.path("ClusterFederatedResource", "")), None).text;
    assert!(events.lines().all(|event| event.starts_with(r#"{"type":"MODIFIED""#)), "{events:.300}");
    events.lines().count()
}

/// What KubeFleet has published figures for.
pub fn workload(results: &mut Results) {
    const SOURCES: usize = 1000;
    const GROUPS: usize = 10;
    let (s, stand_ins, mut daemon) = ready_fleet(MEMBERS, GROUPS, json!({}));
    results.note("memory, idle with 1,000 members", resident_mib(daemon.pid()), "MiB");
    let spec = |n: usize, tag: &str| {
        let (name, group) = (format!("work-{n}"), (n % GROUPS).to_string());
        let inside = |object| merged(object, json!({"metadata": {"namespace": name}}));
        let namespace = manifest("v1", "Namespace", &name, json!({}));
        let resources = [namespace, inside(kilobyte("data", tag)), inside(deployment("app", "example.com/app:1", 0))];
        json!({"spec": {"resources": resources, "placement": {"clusterSelector": {"matchLabels": {"group": group}}}}})
    };
    let (before, started) = (host_writes(&s), Instant::now());
    in_parallel(SOURCES, |n| {
        s.host.create(manifest("fedsync.io/v1alpha1", "ClusterFederatedResource", &format!("work-{n}"), spec(n, "")));
    });
    let copies = 3 * SOURCES * MEMBERS / GROUPS;
    let mut scraped = started;
    let time = until(started, "all copies", || {
        if scraped.elapsed() > SCRAPE_INTERVAL {
            scraped = Instant::now();
            daemon.metrics();
        }
        stand_ins.writes() >= copies
    });
    results.note("300,000 copies, until all are written", time, "s");
    settle(&s, &daemon, SOURCES);
    results.note("CPU for them", cpu_seconds(daemon.pid()), "s");
    quiet(&s, LAZY);
    results.note("host writes for each source", (host_writes(&s) - before) / SOURCES as f64 - 1.0, "");
    results.note("member writes for each copy", stand_ins.writes() as f64 / copies as f64, "");
    results.note("memory at rest", resident_mib(daemon.pid()), "MiB");
    results.note("CPU at rest", load(daemon.pid(), Duration::from_secs(35)), "%");
    results.at_most("300,000 copies, peak memory", peak_mib(daemon.pid()), 450.0, "MiB");
    results.at_most("sockets for each of 1,000 members", sockets(daemon.pid()) / MEMBERS as f64, 2.0, "");

    let page = s.host.request("GET", &format!("{}?limit=1", s.host.path("ClusterFederatedResource", "")), None).ok();
    let (before, started) = (host_writes(&s) + stand_ins.writes() as f64, Instant::now());
    let edit = |tag: &str| drop(s.host.patch("ClusterFederatedResource", "work-0", spec(0, tag)));
    let cpu = restart(&mut daemon, MEMBERS / GROUPS, edit, |tag| stand_ins.holding("work-0", "data", tag));
    results.note("their restart, until an edit has landed everywhere", started.elapsed().as_secs_f64(), "s");
    results.at_most("CPU for that restart", cpu, 30.0, "s");
    settle(&s, &daemon, SOURCES);
    results.note("CPU until all is checked", cpu_seconds(daemon.pid()), "s");
    quiet(&s, LAZY);
    let edited = versions_since(&s, "work-0", text(&page["metadata"]["resourceVersion"]));
    results.note("status writes for the edited source", edited as f64 - 1.0, "");
    let writes = host_writes(&s) + stand_ins.writes() as f64 - before - (edited + MEMBERS / GROUPS) as f64;
    results.at_most("other writes after that restart", writes, 0.0, "");
    results.at_most("peak memory in that restart", peak_mib(daemon.pid()), 450.0, "MiB");
}

/// 20 sources on every one of 100 members, and of 1,000.
pub fn members(results: &mut Results) {
    const SOURCES: usize = 20;
    let mut restart_cpu = Vec::new();
    for members in [MEMBERS / 10, MEMBERS] {
        let detail = json!({"statusDetail": "Troubled", "metricsDetail": "Active"});
        let (s, stand_ins, mut daemon) = ready_fleet(members, 1, if members == MEMBERS { detail } else { json!({}) });
        let federate = |name: &str, tag: &str| s.federate(name, json!({"resources": [kilobyte(name, tag)]}));
        in_parallel(SOURCES, |n| drop(federate(&format!("source-{n}"), "")));
        settle(&s, &daemon, SOURCES);
        if members == MEMBERS {
            results.at_most("20 sources at once on 1,000 members, peak memory", peak_mib(daemon.pid()), 400.0, "MiB");
            let size = s.host.request("GET", &s.host.path("FederatedResource", "source-0"), None).text.len();
            results.at_most("a source on 1,000 members, with statusDetail: Troubled", size as f64 / 1e3, 25.0, "KB");
            let size = daemon.metrics().text.len();
            results.at_most("/metrics at 1,000 members, with metricsDetail: Active", size as f64 / 1e6, 4.0, "MB");
            s.configure(json!({"statusDetail": null}));
            quiet(&s, Duration::from_secs(5));
        }
        quiet(&s, LAZY);
        if members != MEMBERS {
            let before = host_writes(&s);
            federate("new", "").wait_ready();
            quiet(&s, Duration::from_secs(3));
            results.at_most("host writes for a new source on 100 members", host_writes(&s) - before - 1.0, 4.0, "");
        }
        let mut each = || {
            let edit = |tag: &str| drop(federate("source-0", tag));
            restart(&mut daemon, members, edit, |tag| stand_ins.holding(&s.id, "source-0", tag));
            settle(&s, &daemon, SOURCES);
            cpu_seconds(daemon.pid())
        };
        let cpu = median(vec![each(), each(), each()]);
        results.note(&format!("CPU for a restart with 20 sources on {members} members"), cpu, "s");
        restart_cpu.push(cpu / members as f64);
    }
    results.at_most("restart CPU for each member, at 1,000 over at 100", restart_cpu[1] / restart_cpu[0], 1.5, "x");
}
