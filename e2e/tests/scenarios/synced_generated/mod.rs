//! Over generated cases, drift is put back, and an edit leaves what creating its manifest would give.
//!
//! A batch has a few cases of each recipe. They share one daemon, which in some batches is down for the other
//! writer's change, or for the edit as well. `FEDSYNC_SYNCED_BATCHES=0-49` runs those in place of the first three.

mod case;
mod oracle;
mod recipes;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use fedsync_e2e::*;

use self::{case::Case, recipes::Recipes};

const CASES: u64 = 102;
const THREADS: usize = 4;
/// How long the cases that are still wrong get, after the last one came right.
const PATIENCE: Duration = Duration::from_secs(10);

#[test]
fn copies_hold_what_their_manifests_say() {
    let batches = std::env::var("FEDSYNC_SYNCED_BATCHES").unwrap_or_else(|_| "0-2".into());
    let (first, last) = batches.split_once('-').unwrap_or((&batches, &batches));
    let number = |text: &str| text.parse::<u64>().expect("FEDSYNC_SYNCED_BATCHES is a number or a range such as 0-49");

    // A conversion webhook that is gone would stop the controllers of a shared member.
    let s = Scenario::new(&[]);
    let member = s.add_member("a", &Cluster::start_bare(&[]));
    let recipes = Recipes::install(&member, &s.group());
    let (mut failures, mut tally, mut limited) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for batch in number(first)..=number(last) {
        let (started, numbers) = (Instant::now(), Vec::from_iter(batch * CASES..(batch + 1) * CASES));
        let cases = each(&numbers, |number| Case::new(&recipes, &member, *number));
        let mut run = Batch { s: &s, member: &member, cases: cases.iter().collect(), failures: &mut failures };
        for way in run.play(batch) {
            *tally.entry(way).or_insert(0) += 1;
        }
        for case in cases.iter().filter(|case| case.met_a_limit()) {
            *limited.entry(case.kind().to_owned()).or_insert(0) += 1;
        }
        each(&cases, |case| case.remove(&s.host, &member));
        eprintln!("batch {batch} took {:.0?}; {} cases are wrong so far", started.elapsed(), failures.len());
    }
    let cases = (number(last) - number(first) + 1) * CASES;
    eprintln!("{cases} cases; changes that the server took: {tally:?}; cases that named a limit: {limited:?}");
    assert!(failures.is_empty(), "{} of {cases} cases are wrong:\n{}", failures.len(), failures.join("\n"));
    assert_eq!(tally.len(), 5, "some way of changing a copy never worked");
}

struct Batch<'a> {
    s: &'a Scenario,
    member: &'a Link,
    /// Those that have been right so far.
    cases: Vec<&'a Case>,
    failures: &'a mut Vec<String>,
}

impl Batch<'_> {
    /// Returns the way of each change that the server took.
    fn play(&mut self, batch: u64) -> Vec<String> {
        let (s, member) = (self.s, self.member);
        let mut daemon = s.start();
        each(&self.cases, |case| case.federate(&s.host));
        self.check("once created", |case| case.faults(&s.host, member, &case.a));

        let (down_for_change, down_for_edit) = (!batch.is_multiple_of(3), batch % 3 == 2);
        if down_for_change {
            daemon.kill();
        }
        let taken =
            each(&self.cases, |case| case.interfere(member, down_for_change).then(|| format!("{:?}", case.way)));
        if !down_for_edit {
            if down_for_change {
                daemon.restart();
            }
            s.barrier();
            self.check("after the change", |case| case.faults(&s.host, member, &case.a));
        }
        each(&self.cases, |case| case.edit(&s.host));
        if down_for_edit {
            daemon.restart();
        }
        self.check("after the edit", |case| case.faults(&s.host, member, &case.b));

        s.barrier();
        member.proxy.clear_log();
        daemon.restart();
        // The second round would see what followed a dry run.
        for _ in 0..2 {
            s.barrier();
            self.check("after a restart", |case| {
                let own = member.proxy.matching(|request| request.path.ends_with(&format!("/{}", case.name)));
                let asked_once = matches!(&own[..], [read, asked] if read.method == "GET" && asked.is_dry_run());
                let tried_once = own.iter().filter(|request| request.is_write()).count() <= 1;
                let entry = Source::new(&s.host, "ClusterFederatedResource", &case.name).member("a");
                let is_excused = (asked_once && case.is_ambiguous()) || (tried_once && case.keeps_an_addition(&entry));
                let mut faults = case.faults(&s.host, member, &case.b);
                if entry["state"] == "Synced" && !is_excused {
                    faults.extend(own.iter().map(|request| format!("it was sent {request:?}")));
                }
                faults
            });
        }
        taken.into_iter().flatten().collect()
    }

    /// Waits until each case is right, and sets those aside that never are.
    fn check(&mut self, when: &str, faults: impl Fn(&Case) -> Vec<String> + Sync) {
        let (mut wrong, mut progressed) = (self.cases.clone(), Instant::now());
        let found = wait_for_within(Duration::from_secs(600), "the cases to settle", || {
            let mut found = each(&wrong, |case| (*case, faults(case)));
            found.retain(|(_, faults)| !faults.is_empty());
            if found.len() < wrong.len() {
                progressed = Instant::now();
            }
            wrong = found.iter().map(|(case, _)| *case).collect();
            if found.is_empty() || progressed.elapsed() > PATIENCE { Ok(found) } else { Err(String::new()) }
        });
        for (case, faults) in found {
            let failure = format!("{} ({}, {:?}) {when}: {}", case.name, case.kind(), case.way, faults.join("; "));
            eprintln!("--- {failure}\n{}", case.story(self.member));
            self.failures.push(failure);
            self.cases.retain(|other| other.name != case.name);
        }
    }
}

fn each<T: Sync, R: Send>(all: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let parts = all.chunks(all.len().div_ceil(THREADS).max(1));
        let threads: Vec<_> = parts.map(|part| scope.spawn(|| part.iter().map(&work).collect::<Vec<_>>())).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
