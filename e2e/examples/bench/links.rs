//! Members behind links that are slow or keep breaking.

use std::time::{Duration, Instant};

use fedsync_e2e::*;

use crate::{fleet::*, results::Results};

const ROUND_TRIP: Duration = Duration::from_millis(100);

pub fn flaps(results: &mut Results) {
    const SOURCES: usize = 100;
    const OUTAGE: Duration = Duration::from_secs(3);
    let s = start(&["a", "b"], false);
    let (b, daemon) = (s.member("b"), start_in_pod(&s));
    b.save_kubeconfig();
    federate(&s.host, "source", SOURCES, &["a", "b"]);
    settle(&s, &daemon, SOURCES);
    until(Instant::now(), "the watch to pass the proxy", || !b.proxy.open_watches().is_empty());
    let before = host_writes(&s);
    for _ in 0..5 {
        b.proxy.cut();
        std::thread::sleep(OUTAGE);
        b.proxy.heal();
        until(Instant::now(), "the member to be watched again", || !b.proxy.open_watches().is_empty());
        std::thread::sleep(OUTAGE);
    }
    settle(&s, &daemon, SOURCES);
    results.at_most("host writes for five flaps under 100 sources", host_writes(&s) - before, 300.0, "");
}

pub fn slow(results: &mut Results) {
    let s = start(&["far"], false);
    let far = s.member("far");
    far.proxy.slow_down(1000, ROUND_TRIP);
    far.save_kubeconfig();
    let mut daemon = start_in_pod(&s);
    let one = s.federate("one", json!({"resources": [kilobyte("one", "")]}));
    one.wait_synced();
    let resources: Vec<_> = (0..500).map(|n| config_map(&format!("small-{n}"), "v1")).collect();
    let started = Instant::now();
    s.federate("small", json!({"resources": resources}));
    let time = until(started, "500 copies", || count(&far, "ConfigMap") == 501);
    results.at_most("500 objects to a member 100 ms away, in round trips", time / ROUND_TRIP.as_secs_f64(), 25.0, "");

    // Random content, so that compression cannot make the link a fast one.
    let noise = || {
        (0..100_000).map(|_| char::from(rand::random_range(b'0'..b'q'))).filter(|it| *it != '\\').collect::<String>()
    };
    for group in 0..42 {
        let resources: Vec<_> = (0..10).map(|n| config_map(&format!("large-{group}-{n}"), &noise())).collect();
        s.host.create(source(&format!("large-{group}"), resources, &["far"]));
    }
    settle(&s, &daemon, 44);
    far.proxy.slow_down(10, ROUND_TRIP);
    let (before, started) = (member_writes(&s), Instant::now());
    daemon.restart();
    one.edit(json!({"resources": [config_map("one", "edited")]}));
    let time = until(started, "the edit", || far.get("ConfigMap", "one")["data"]["value"] == "edited");
    let transfer = 420.0 * 100e3 * 8.0 / 10e6;
    results.at_most("restart with 42 MB behind 10 Mbit/s, over their transfer time", time / transfer, 1.5, "x");
    settle(&s, &daemon, 44);
    results.at_most("other member writes after that restart", member_writes(&s) - before - 1.0, 0.0, "");
    results.at_most("peak memory in that restart", peak_mib(daemon.pid()), 400.0, "MiB");
}
