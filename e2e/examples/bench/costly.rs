//! What a costly source does to the daemon's memory, and to a bystander that is edited all the while.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use fedsync_e2e::{costly::*, *};

use crate::{fleet::*, results::Results, throughput::edit};

const MEMORY_CAP: f64 = 400.0;

struct Bench {
    s: Scenario,
    daemon: Daemon,
    /// The seconds that the bystander's edit takes when nothing else goes on.
    usual: f64,
}

struct Cost {
    seconds: f64,
    delay: f64,
    peak: f64,
}

impl Bench {
    fn new(s: Scenario) -> Self {
        s.members().iter().for_each(|member| member.install_crd(tree_crd()));
        let daemon = start_in_pod(&s);
        let bystanders = s.host.within(&s.add_namespace("bystander"));
        bystanders.create(source(
            "bystander",
            vec![kilobyte("bystander", "")],
            &s.members().iter().map(|it| &*it.name).collect::<Vec<_>>(),
        ));
        settle(&s, &daemon, 1);
        let usual = median((0..9).map(|_| edit_bystander(&s)).collect());
        Self { s, daemon, usual }
    }

    /// Times `work` in a new process, so that the peak is its own.
    fn measure(&mut self, work: impl FnOnce(&Scenario, &mut Daemon)) -> Cost {
        self.daemon.restart();
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let bystander = scope.spawn(|| {
                let mut worst = edit_bystander(&self.s);
                while !is_over.load(Ordering::Relaxed) {
                    worst = worst.max(edit_bystander(&self.s));
                    thread::sleep(Duration::from_millis(200));
                }
                worst
            });
            let started = Instant::now();
            let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&self.s, &mut self.daemon)));
            let seconds = started.elapsed().as_secs_f64();
            is_over.store(true, Ordering::Relaxed);
            ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let delay = bystander.join().expect("the bystander is served") - self.usual;
            Cost { seconds, delay: delay.max(0.0), peak: peak_mib(self.daemon.pid()) }
        })
    }

    /// Creates it, waits for its fate, and then removes it.
    fn try_out(&mut self, costly: &Costly) -> (Fate, Cost) {
        let mut fate = None;
        let cost = self.measure(|s, _| {
            costly.create(s);
            until(Instant::now(), &costly.what, || {
                fate = costly.fate(s);
                fate.is_some()
            });
        });
        until(Instant::now(), "its removal", || costly.remove(&self.s));
        let (fate, Cost { seconds, delay, peak }) = (fate.expect("it was waited for"), &cost);
        let word = if let Fate::Refused(reason, _) = &fate { reason } else { "served" };
        println!("    {}: {word} in {seconds:.1} s, {peak:.0} MiB, bystander {delay:.2} s later", costly.what);
        (fate, cost)
    }
}

fn edit_bystander(s: &Scenario) -> f64 {
    edit(s, &format!("{}-bystander", s.id), "bystander")
}

fn report(results: &mut Results, what: &str, costs: &[Cost]) {
    let worst = |of: fn(&Cost) -> f64| costs.iter().map(of).fold(0.0, f64::max);
    results.at_most(&format!("{what}: a bystander's edit is later by at most"), worst(|it| it.delay), 1.0, "s");
    results.at_most(&format!("{what}: the highest peak of memory"), worst(|it| it.peak), MEMORY_CAP, "MiB");
}

/// The sources that took down or stalled the first release.
pub fn listed(results: &mut Results) {
    let mut bench = Bench::new(start(&MEMBERS, true));
    let mut costs = Vec::new();
    for costly in [copying(58, 20), selecting(1000, 1000), integers(300_000), overridden_by_maps(1000, 20_000)] {
        let (fate, cost) = bench.try_out(&costly);
        assert!(fate.is_clear(), "{}: {fate:?}", costly.what);
        costs.push(cost);
    }
    bench.s.members().iter().for_each(|member| member.quota("none", json!({"configmaps": "0"})));
    let (fate, cost) = bench.try_out(&inflated(140, 900));
    assert!(matches!(&fate, Fate::Refused(reason, _) if reason == "QuotaExceeded"), "{fate:?}");
    costs.push(cost);
    drop(bench);

    let mut bench = Bench::new(start(&["a", "b"], false));
    let label = json!({"metadata": {"labels": {"wide": "yes"}}});
    for member in bench.s.members() {
        in_parallel(200, |n| drop(member.create(manifest("v1", "Namespace", &format!("wide-{n}"), label.clone()))));
    }
    let placement = json!({"clusterSelector": {}, "namespaceSelector": {"matchLabels": {"wide": "yes"}}});
    let spec = json!({"resources": [config_map("wide", &"x".repeat(1_000_000))], "placement": placement});
    let synced = [("kind", "ClusterFederatedResource"), ("state", "Synced")];
    let cost = bench.measure(|s, daemon| {
        s.host.create(manifest("fedsync.io/v1alpha1", "ClusterFederatedResource", "wide", json!({"spec": spec})));
        until(Instant::now(), "its copies", || daemon.metric("fedsync_sources", &synced) == 1.0);
    });
    println!("    1 MB in 200 namespaces of 2 members: {:.0} MiB, bystander {:.2} s later", cost.peak, cost.delay);
    costs.push(cost);
    report(results, "listed sources", &costs);

    let started = Instant::now();
    bench.daemon.restart();
    edit_bystander(&bench.s);
    results.note("restart beside 400 copies of 1 MB, until an edit has landed", started.elapsed().as_secs_f64(), "s");
    settle(&bench.s, &bench.daemon, 2);
    results.at_most("peak memory in that restart", peak_mib(bench.daemon.pid()), MEMORY_CAP, "MiB");
}

pub fn generated(results: &mut Results, seeds: Range<u64>) {
    let mut bench = Bench::new(start(&["a"], false));
    let (mut costs, mut slowest_refusal, mut unclear) = (Vec::new(), 0.0, 0.0);
    for seed in seeds {
        print!("  {seed:>3}");
        let (fate, cost) = bench.try_out(&generate(seed));
        if fate != Fate::Served {
            slowest_refusal = cost.seconds.max(slowest_refusal);
        }
        if !fate.is_clear() {
            println!("      unclear: {fate:?}");
            unclear += 1.0;
        }
        costs.push(cost);
    }
    report(results, "generated sources", &costs);
    results.at_most("generated sources: the slowest refusal", slowest_refusal, 10.0, "s");
    results.note("generated sources: the slowest of all", costs.iter().map(|it| it.seconds).fold(0.0, f64::max), "s");
    results.at_most("generated sources: refused for another's fault, or unclearly", unclear, 0.0, "");
}
