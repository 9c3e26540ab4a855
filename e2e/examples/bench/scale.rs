//! Whether time and memory grow faster than the job.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

use crate::{
    fleet::*,
    results::Results,
    throughput::{SOURCES, edit, propagate},
};

const RESTARTS: usize = 3;

pub fn sources(results: &mut Results) {
    let s = start(&MEMBERS, false);
    let mut daemon = s.start();
    MEMBERS.iter().for_each(|name| drop(s.wait_member_ready(name)));
    let first = propagate(&s, SOURCES);
    settle(&s, &daemon, SOURCES);
    let rest = propagate(&s, 9 * SOURCES);
    settle(&s, &daemon, 10 * SOURCES);
    results.at_most("time per source up to 10,000, over that for the first 1,000", rest / 9.0 / first, 1.3, "x");
    results.at_most("memory with 10,000 sources", resident_mib(daemon.pid()), 100.0, "MiB");

    let (before, mut lists, mut restarts) = (host_writes(&s) + member_writes(&s), Vec::new(), Vec::new());
    for _ in 0..RESTARTS {
        daemon.stop();
        let started = Instant::now();
        read_pages(&s.host, "FederatedResource");
        lists.push(started.elapsed().as_secs_f64());
        let started = Instant::now();
        daemon.restart();
        let (ready, cpu) = (started.elapsed().as_secs_f64(), cpu_seconds(daemon.pid()));
        edit(&s, &s.id, "source-0");
        let landed = started.elapsed().as_secs_f64();
        let cpu_after = cpu_seconds(daemon.pid()) - cpu;
        restarts.push(landed);
        settle(&s, &daemon, 10 * SOURCES);
        let (resident, program) = (resident_mib(daemon.pid()), program_mib(daemon.pid()));
        println!(
            "    ready in {ready:.2} s ({cpu:.2} CPU s), the edit {:.2} s later ({cpu_after:.2} CPU s), \
             {resident:.1} MiB of which {program:.1} are the program",
            landed - ready
        );
    }
    let (list, restart) = (median(lists), median(restarts));
    results.note("direct reader, the 10,000 sources in pages of 500", list, "s");
    results.at_most("restart with 10,000, until an edit has landed", restart, 10.0, "s");
    results.at_most("that restart, over the direct reader's time", restart / list, 1.25, "x");
    // Each edit itself, its three copies and its status.
    let others = host_writes(&s) + member_writes(&s) - before - (5 * RESTARTS) as f64;
    results.at_most("writes after that restart", others, 0.0, "");
    results.at_most("memory after that restart", resident_mib(daemon.pid()), 100.0, "MiB");
}

/// Fetches a list without parsing it.
fn read_pages(api: &Api, kind: &str) {
    let mut token = String::new();
    loop {
        let page = api.request("GET", &format!("{}?limit=500&continue={token}", api.path(kind, "")), None);
        assert!(page.is_ok(), "{}", page.text);
        match page.text.split_once(r#""continue":""#).and_then(|(_, rest)| rest.split('"').next()) {
            Some(next) if !next.is_empty() => token = next.into(),
            _ => return,
        }
    }
}

/// Sources of `each` small ConfigMaps.
fn federate_many(host: &Api, sources: usize, each: usize, members: &[&str]) {
    for source_number in 0..sources {
        let resources = (0..each).map(|n| config_map(&format!("map-{source_number}-{n}"), "v1")).collect();
        host.apply(source(&format!("many-{source_number}"), resources, members));
    }
}

pub fn footprint(results: &mut Results) {
    let s = start(&MEMBERS, false);
    let mut daemon = s.start();
    let memory_after_restart = |daemon: &mut Daemon, sources| {
        settle(&s, daemon, sources);
        daemon.restart();
        settle(&s, daemon, sources);
        resident_mib(daemon.pid())
    };
    s.federate("one", json!({"resources": [kilobyte("one", "")]}));
    let alone = memory_after_restart(&mut daemon, 1);
    let foreign = s.member("a").add_namespace("foreign");
    in_parallel(20_000, |n| drop(foreign.create(kilobyte(&format!("foreign-{n}"), ""))));
    results.at_most(
        "memory beside 20,000 objects of others, over without",
        memory_after_restart(&mut daemon, 1) / alone,
        1.1,
        "x",
    );

    federate_many(&s.host, 50, 100, &["a"]);
    let in_one = memory_after_restart(&mut daemon, 51);
    federate_many(&s.host, 50, 100, &MEMBERS);
    until(Instant::now(), "all copies", || s.members().iter().all(|member| count(member, "ConfigMap") == 5001));
    let in_three = memory_after_restart(&mut daemon, 51);
    results.at_most("memory for each further copy", (in_three - in_one) * 1024.0 * 1024.0 / 10_000.0, 1000.0, "B");
}

/// As many real API servers as two cores can keep idle, each with one copy and its watch. The rest are
/// one server under further names, with no right to read the UID that would give it away, and no copy.
pub fn members(results: &mut Results) {
    const MEMBERS_IN_ALL: usize = 100;
    const MIB_PER_SERVER: f64 = 400.0;
    let real = ((available_mib() / MIB_PER_SERVER) as usize).clamp(4, 30);
    let s = start(&MEMBERS, false);
    let daemon = s.start();
    let memory_with = |members: usize| {
        until(Instant::now(), "the members", || daemon.metric("fedsync_member_ready", &[]) == members as f64);
        settle(&s, &daemon, 1);
        resident_mib(daemon.pid())
    };
    s.configure_member("a", json!({"labels": {"real": "yes"}}));
    let placement = json!({"clusterSelector": {"matchLabels": {"real": "yes"}}});
    let source = s.federate("one", json!({"resources": [kilobyte("one", "")], "placement": placement}));
    let (three, registered) = (memory_with(MEMBERS.len()), s.config());
    let at_first = (open_files(daemon.pid()), daemon.metric("fedsync_tasks", &[]));

    for n in MEMBERS.len()..real {
        let name = format!("real-{n}");
        s.link(&name, &Cluster::start_bare(&[])).bypass_proxy();
        s.register(&name);
        s.configure_member(&name, json!({"labels": {"real": "yes"}}));
    }
    source.wait(|source| source["status"]["totals"]["synced"] == real - MEMBERS.len() + 1);
    let with_real = memory_with(real);
    results.note("members that are real API servers", real as f64, "");
    let each = (with_real - three) / (real - MEMBERS.len()) as f64;
    results.at_most("memory for each idle member that is real", each, 0.5, "MiB");

    let stand_in = s.link("stand-in", &s.member("a").cluster);
    stand_in.identity.set_rules(&[]);
    stand_in.bypass_proxy();
    s.edit_config(|config| {
        let entry = |n| json!({"name": format!("stand-in-{n}"), "kubeconfig": "stand-in.kubeconfig"});
        config["clusters"].as_array_mut().expect("a list").extend((real..MEMBERS_IN_ALL).map(entry));
    });
    let with_all = memory_with(MEMBERS_IN_ALL);
    let each = (with_all - three) / (MEMBERS_IN_ALL - MEMBERS.len()) as f64;
    results.at_most("memory for each idle member, of 100", each, 0.5, "MiB");
    results.note("memory with 100 members", with_all, "MiB");
    results.note("CPU, idle with 100 members", load(daemon.pid(), Duration::from_secs(24)), "%");
    results.note("open files with 100 members", open_files(daemon.pid()), "");

    s.edit_config(|config| *config = registered);
    memory_with(MEMBERS.len());
    results.note("open files once 97 have left, less those before", open_files(daemon.pid()) - at_first.0, "");
    results.note("tasks once 97 have left, less those before", daemon.metric("fedsync_tasks", &[]) - at_first.1, "");
}

/// The blocker is a missing namespace, behind which copies park without a first attempt.
pub fn parked(results: &mut Results) {
    const REST: Duration = Duration::from_secs(30);
    let s = start(&["a"], false);
    let a = s.member("a");
    a.save_kubeconfig();
    s.configure(json!({"retry": {"initial": "5s", "max": "5s"}}));
    let daemon = s.start();
    let host = s.host.add_namespace("absent");
    let at_rest = |sources, each| {
        federate_many(&host, sources, each, &["a"]);
        until(Instant::now(), "all to be parked", || {
            daemon.metric("fedsync_blocked_copies", &[]) == (sources * each) as f64
        });
        settle(&s, &daemon, 0);
        a.proxy.clear_log();
        (load(daemon.pid(), REST), a.proxy.requests().len() as f64)
    };
    let (few, many) = (at_rest(1, 200), at_rest(500, 200));
    results.note("requests in 30 s with 200 copies parked", few.1, "");
    results.note("CPU with 200 copies parked", few.0, "%");
    // A probe more or less falls into the time, and CPU is counted in steps of 10 ms.
    results.at_most("requests in 30 s with 100,000 copies parked", many.1, few.1 + 4.0, "");
    results.at_most("CPU with 100,000 copies parked", many.0, few.0 + 0.1, "%");
    results.note("memory with 100,000 copies parked", resident_mib(daemon.pid()), "MiB");
}
