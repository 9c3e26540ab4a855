//! What every part needs: a fleet, a direct writer, a stopwatch, and counts from outside fedsync.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use fedsync_e2e::*;

pub const QPS: u32 = 5000;
pub const MEMBERS: [&str; 3] = ["a", "b", "c"];
const CONNECTIONS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(900);

/// A new host and new members, reached without proxies, with the default backoff.
pub fn start(members: &[&str], controllers: bool) -> Scenario {
    let host = Cluster::start_bare(&[]);
    install_crds(&host);
    let s = Scenario::on_host(&host, &[]);
    s.host.bypass_proxy();
    s.configure(json!({"retry": null}));
    for name in members {
        let cluster = if controllers { Cluster::start() } else { Cluster::start_bare(&[]) };
        s.add_member(name, &cluster).bypass_proxy();
        s.configure_member(name, json!({"qps": QPS, "burst": QPS}));
    }
    s
}

/// A daemon that takes the chart's memory limit for its own.
pub fn start_in_pod(s: &Scenario) -> Daemon {
    s.start_with(&[], &[("FEDSYNC_MEMORY_LIMIT", "512Mi")])
}

/// A ConfigMap with 1 KB of data.
pub fn kilobyte(name: &str, tag: &str) -> Value {
    config_map(name, &format!("{tag:x<1024}"))
}

pub fn source(name: &str, resources: Vec<Value>, members: &[&str]) -> Value {
    json!({
        "apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedResource", "metadata": {"name": name},
        "spec": {"resources": resources, "placement": {"clusters": members}},
    })
}

/// Runs `each` for 0 to `count` on eight connections, and returns the seconds taken.
pub fn in_parallel(count: usize, each: impl Fn(usize) + Sync) -> f64 {
    let (next, started) = (AtomicUsize::new(0), Instant::now());
    thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(|| {
                while let Some(n) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|n| *n < count) {
                    each(n);
                }
            });
        }
    });
    started.elapsed().as_secs_f64()
}

/// Creates `count` sources of one ConfigMap each.
pub fn federate(host: &Api, prefix: &str, count: usize, members: &[&str]) {
    in_parallel(count, |n| {
        let name = format!("{prefix}-{n}");
        host.create(source(&name, vec![kilobyte(&name, "")], members));
    });
}

/// The seconds from `since` until `holds`. It is asked more rarely as time passes, to stay out of the way.
pub fn until(since: Instant, what: &str, mut holds: impl FnMut() -> bool) -> f64 {
    while !holds() {
        assert!(since.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((since.elapsed() / 50).clamp(Duration::from_millis(1), Duration::from_millis(500)));
    }
    since.elapsed().as_secs_f64()
}

/// How many objects of a kind the client's namespace holds, without listing them.
pub fn count(api: &Api, kind: &str) -> usize {
    let page = api.request("GET", &format!("{}?limit=1", api.path(kind, "")), None).ok();
    items(&page["items"]).len() + page["metadata"]["remainingItemCount"].as_u64().unwrap_or_default() as usize
}

/// The API server's own count of writes to these resources.
pub fn writes(api: &Api, resources: &[&str]) -> f64 {
    let samples = api.server_metrics().samples("apiserver_request_total", &[]);
    let counted = samples.iter().filter(|sample| {
        resources.contains(&sample.labels["resource"].as_str())
            && !["GET", "LIST", "WATCH"].contains(&sample.labels["verb"].as_str())
    });
    counted.fold(0.0, |sum, sample| sum + sample.value)
}

pub fn host_writes(s: &Scenario) -> f64 {
    writes(&s.host, &["federatedresources", "clusterfederatedresources", "memberclusters", "events"])
}

pub fn member_writes(s: &Scenario) -> f64 {
    s.members().iter().map(|member| writes(member, &["configmaps"])).sum()
}

/// Waits until `count` sources are Synced and fedsync has stopped writing to the host.
pub fn settle(s: &Scenario, daemon: &Daemon, count: usize) {
    until(Instant::now(), "the sources to be Synced", || {
        daemon.metric("fedsync_sources", &[("state", "Synced")]) >= count as f64
    });
    quiet(s, Duration::from_secs(3));
}

/// Waits until the host has had no write for `time`.
pub fn quiet(s: &Scenario, time: Duration) {
    let mut last = host_writes(s);
    until(Instant::now(), "the host to be quiet", || {
        thread::sleep(time);
        let now = host_writes(s);
        std::mem::replace(&mut last, now) == now
    });
}

/// A figure in kB from a file in /proc.
fn mib(path: &str, name: &str) -> f64 {
    let text = std::fs::read_to_string(path).expect("the file is there");
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<f64>().ok());
    value.expect("the kernel reports it") / 1024.0
}

pub fn resident_mib(pid: u32) -> f64 {
    mib(&format!("/proc/{pid}/status"), "VmRSS:")
}

/// The part of the resident memory that is mapped from files.
pub fn program_mib(pid: u32) -> f64 {
    mib(&format!("/proc/{pid}/status"), "RssFile:")
}

pub fn peak_mib(pid: u32) -> f64 {
    mib(&format!("/proc/{pid}/status"), "VmHWM:")
}

pub fn available_mib() -> f64 {
    mib("/proc/meminfo", "MemAvailable:")
}

pub fn sockets(pid: u32) -> f64 {
    let files = std::fs::read_dir(format!("/proc/{pid}/fd")).expect("the process runs");
    let targets = files.filter_map(|file| std::fs::read_link(file.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count() as f64
}

pub fn open_files(pid: u32) -> f64 {
    std::fs::read_dir(format!("/proc/{pid}/fd")).expect("the process runs").count() as f64
}

/// User and system time of all threads, ended ones too, in steps of 10 ms.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).expect("the process runs");
    let after_name = stat.rsplit(") ").next().unwrap_or_default();
    after_name.split(' ').skip(11).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0
}

/// The percentage of a core that a process uses while `time` passes.
pub fn load(pid: u32, time: Duration) -> f64 {
    let before = cpu_seconds(pid);
    thread::sleep(time);
    (cpu_seconds(pid) - before) / time.as_secs_f64() * 100.0
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
