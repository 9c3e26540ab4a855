//! 1,000 sources to three members: time, writes, memory and CPU.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

use crate::{fleet::*, results::Results};

pub const SOURCES: usize = 1000;

pub fn run(results: &mut Results) {
    let s = start(&MEMBERS, false);
    let daemon = s.start();
    let pid = daemon.pid();
    MEMBERS.iter().for_each(|name| drop(s.wait_member_ready(name)));
    results.at_most("CPU, idle", load(pid, Duration::from_secs(20)), 1.0, "%");
    results.at_most("memory, idle", resident_mib(pid), 22.0, "MiB");

    let clusters: Vec<Link> = s.members().into_iter().chain([s.host.clone()]).collect();
    let servers_cpu = || clusters.iter().map(|link| cpu_seconds(link.cluster.pid())).sum::<f64>();
    let direct = DirectWriter::warm(&s);
    let cpu = servers_cpu();
    let (direct_time, direct_cpu) = (direct.write("direct", SOURCES), servers_cpu() - cpu);
    results.note("direct writer, 1,000 objects to the host and three members", direct_time, "s");

    let before = (host_writes(&s), member_writes(&s), cpu_seconds(pid));
    let time = propagate(&s, SOURCES);
    settle(&s, &daemon, SOURCES);
    results.note("1,000 sources, until all copies exist", time, "s");
    results.at_most("1,000 sources, over the direct writer's time", time / direct_time, 2.2, "x");
    results.at_most(
        "CPU for the 1,000, over the direct run's API servers",
        (cpu_seconds(pid) - before.2) / direct_cpu,
        0.4,
        "x",
    );
    results.at_most("memory after the 1,000", resident_mib(pid), 40.0, "MiB");
    // Less the user's own create. What is written per member, not per source, rounds away.
    let per_source = (host_writes(&s) - before.0) / SOURCES as f64 - 1.0;
    results.note("host writes in all, MemberClusters included", per_source * SOURCES as f64, "");
    results.at_most("host writes per source, to one decimal", (per_source * 10.0).round() / 10.0, 2.0, "");
    results.at_most("member writes per copy", (member_writes(&s) - before.1) / (3 * SOURCES) as f64, 1.0, "");

    let (mut by_hand, mut federated) = (Vec::new(), Vec::new());
    for n in 0..51 {
        let (name, started) = (format!("direct-{n}"), Instant::now());
        direct.0.iter().for_each(|api| drop(api.patch("ConfigMap", &name, kilobyte(&name, "edited"))));
        by_hand.push(started.elapsed().as_secs_f64());
        std::thread::sleep(Duration::from_millis(100));
        federated.push(edit(&s, &s.id, &format!("source-{n}")));
        std::thread::sleep(Duration::from_millis(100));
    }
    let (by_hand, federated) = (median(by_hand), median(federated));
    results.note("one direct edit of each cluster in turn, median", by_hand * 1000.0, "ms");
    results.at_most("one edit reaching all members, over a direct edit", federated / by_hand, 1.5, "x");
}

/// Writes each object to every member and the host.
pub struct DirectWriter(Vec<Api>);

impl DirectWriter {
    pub fn warm(s: &Scenario) -> Self {
        let writer = Self(s.members().iter().chain([&s.host]).map(|link| link.add_namespace("direct")).collect());
        writer.write("warm-up", 100);
        writer
    }

    /// Returns the seconds taken.
    pub fn write(&self, prefix: &str, count: usize) -> f64 {
        in_parallel(count, |n| self.0.iter().for_each(|api| drop(api.create(kilobyte(&format!("{prefix}-{n}"), "")))))
    }
}

/// Creates sources, and returns the seconds until every copy exists.
pub fn propagate(s: &Scenario, sources: usize) -> f64 {
    let (members, started) = (s.members(), Instant::now());
    let present = count(&members[0], "ConfigMap");
    federate(&s.host, &if present == 0 { "source".into() } else { format!("after-{present}") }, sources, &MEMBERS);
    until(started, "all copies", || members.iter().all(|member| count(member, "ConfigMap") == present + sources))
}

/// Edits a source of one ConfigMap, and returns the seconds until every member's watch has shown it.
pub fn edit(s: &Scenario, namespace: &str, name: &str) -> f64 {
    let watches: Vec<_> =
        s.members().iter().map(|member| member.within(namespace).next_change("ConfigMap", name)).collect();
    let started = Instant::now();
    s.host.within(namespace).patch(
        "FederatedResource",
        name,
        json!({"spec": {"resources": [kilobyte(name, &rand::random::<u32>().to_string())]}}),
    );
    watches.into_iter().map(|watch| (watch() - started).as_secs_f64()).fold(0.0, f64::max)
}
