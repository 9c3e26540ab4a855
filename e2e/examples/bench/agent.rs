//! Three members with agents, beside the same without: time, memory, and what passes through the host.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use fedsync_e2e::*;
use rand::{Rng, distr::Alphanumeric};

use crate::{
    fleet::*,
    results::Results,
    throughput::{DirectWriter, SOURCES, edit, propagate},
};

const EDITS: usize = 51;

pub fn run(results: &mut Results) {
    let (push_ratio, push_edit) = {
        let s = start(&MEMBERS, false);
        time(&s, &s.start())
    };
    results.note("push: 1,000 sources, over the direct writer's time", push_ratio, "x");
    results.note("push: one edit until it lands, median", push_edit, "ms");

    let s = start(&MEMBERS, false);
    let agents = MEMBERS.map(|name| s.add_agent(name));
    agents.iter().for_each(Agent::bypass_proxy);
    let (daemon, processes) = (s.start(), agents.each_ref().map(Agent::start));
    let memory = || processes.iter().map(|process| resident_mib(process.pid())).fold(0.0, f64::max);
    MEMBERS.iter().for_each(|name| drop(s.wait_member_ready(name)));
    results.note("an agent's CPU, idle", load(processes[0].pid(), Duration::from_secs(20)), "%");
    results.at_most("an agent's memory, idle", memory(), 25.0, "MiB");
    let (ratio, edit) = time(&s, &daemon);
    results.at_most("agents: 1,000 sources, over the direct writer's time", ratio, 3.0, "x");
    results.at_most("agents: one edit until it lands, median", edit, 3.0 * push_edit + 100.0, "ms");
    results.at_most("an agent's memory with 1,000 sources", memory(), 35.0, "MiB");
    results.note("the daemon's memory beside them", resident_mib(daemon.pid()), "MiB");
    drop((daemon, processes, s));
    traffic(results);
}

/// For 1,000 sources, their time over a direct writer's. Then the milliseconds for one edit.
fn time(s: &Scenario, daemon: &Daemon) -> (f64, f64) {
    MEMBERS.iter().for_each(|name| drop(s.wait_member_ready(name)));
    let direct = DirectWriter::warm(s).write("direct", SOURCES);
    let ratio = propagate(s, SOURCES) / direct;
    settle(s, daemon, SOURCES);
    let one = |n| {
        thread::sleep(Duration::from_millis(200));
        edit(s, &s.id, &format!("source-{n}"))
    };
    (ratio, median((0..EDITS).map(one).collect()) * 1000.0)
}

/// One agent, with content that does not compress. Every byte between the host and the daemon or the agent counts.
fn traffic(results: &mut Results) {
    let s = start(&["a"], false);
    let (agent, meter) = (s.add_agent("a"), Meter::start(s.host.address()));
    s.host.write_kubeconfig(&meter.kubeconfig(&s.host.as_daemon()));
    process::write_atomically(&agent.kubeconfig_path, meter.kubeconfig(&agent.as_agent()).to_string().as_bytes());
    let (daemon, _process) = (s.start(), agent.start());
    let noise = |name: &str| {
        let value: String = rand::rng().sample_iter(Alphanumeric).take(1024).map(char::from).collect();
        source(name, vec![config_map(name, &value)], &["a"])
    };
    in_parallel(SOURCES, |n| drop(s.host.create(noise(&format!("source-{n}")))));
    settle(&s, &daemon, SOURCES);
    let kinds = ["Secret", "Lease", "ServiceAccount", "Role", "RoleBinding"];
    // And the namespace, the `MemberCluster`, and the Secret `joined`.
    let objects = || 3 + kinds.iter().map(|kind| count(&agent.desk, kind)).sum::<usize>();
    let (mut most_objects, mut kilobytes) = (objects(), Vec::new());
    for _ in 0..4 * EDITS {
        let (name, before) = (format!("source-{}", rand::random_range(0..SOURCES)), meter.bytes());
        s.apply_source(merged(noise(&name), json!({"metadata": {"namespace": s.id}}))).wait_synced();
        thread::sleep(Duration::from_millis(50));
        kilobytes.push((meter.bytes() - before) as f64 / 1000.0);
        most_objects = most_objects.max(objects());
    }
    let mean = kilobytes.iter().sum::<f64>() / kilobytes.len() as f64;
    results.at_most("bytes to and from the host for one edit, mean", mean, 100.0, "KB");
    results.note("the same for the costliest of 204 edits", kilobytes.into_iter().fold(0.0, f64::max), "KB");
    results.at_most("host objects for a member with 1,000 sources", most_objects as f64, 100.0, "");
}

/// Passes TCP on to a server, and counts the bytes both ways.
struct Meter {
    address: SocketAddr,
    bytes: Arc<AtomicUsize>,
}

impl Meter {
    fn start(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let meter = Self { address: listener.local_addr().expect("it is bound"), bytes: Arc::default() };
        let bytes = meter.bytes.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let ends = [near, TcpStream::connect(server).expect("the server runs")].map(Arc::new);
                for (from, to) in [(0, 1), (1, 0)].map(|(from, to)| (ends[from].clone(), ends[to].clone())) {
                    let bytes = bytes.clone();
                    thread::spawn(move || carry(&from, &to, &bytes).or_else(|_| to.shutdown(Shutdown::Both)));
                }
            }
        });
        meter
    }

    fn kubeconfig(&self, client: &Api) -> Value {
        let mut kubeconfig = client.direct_kubeconfig("host");
        kubeconfig["clusters"][0]["cluster"]["server"] = json!(format!("https://{}", self.address));
        kubeconfig
    }

    fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, bytes: &AtomicUsize) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    to.set_nodelay(true)?;
    while let length @ 1.. = from.read(&mut buffer)? {
        bytes.fetch_add(length, Ordering::Relaxed);
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Both)
}
