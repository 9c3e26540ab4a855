use std::time::Instant;

use super::{
    batch::{ALL_STORIES, PLAIN_STORIES, PUSH_STORIES, Tally, print, run, run_all, script, tell},
    run::{Mode, Outcome},
};

use crate::rules::Safeguard;

const QUICK_SEEDS: u64 = ALL_STORIES + 12;

#[test]
fn the_quick_batch_breaks_no_rule() {
    assert_clean(&run_all(0..QUICK_SEEDS, 2));
}

#[test]
fn the_quick_batch_fails_without_any_one_safeguard() {
    let is_missed = |guard: &Safeguard| {
        Safeguard::take_out(Some(*guard));
        let fails = |seed: u64, mode| {
            let violations = run(seed, &script(seed).1, mode).violations;
            violations.first().map(|it| (seed, it.broken))
        };
        // The first stories stand in the order of the guards that they aim at.
        let place = |guard| Safeguard::ALL.iter().position(|other| *other == guard).unwrap_or(0) as u64;
        let from = |first, seed| place(*guard).checked_sub(place(first)).map(|it| seed + it);
        let aimed = from(Safeguard::CutOff, PUSH_STORIES).or(from(Safeguard::PassedStages, PLAIN_STORIES));
        let aimed = aimed.unwrap_or(place(*guard));
        let failure = (aimed..QUICK_SEEDS).chain(0..aimed).find_map(|seed| fails(seed, Mode::Whole));
        Safeguard::take_out(None);
        println!("without {guard:?}: {failure:?}");
        failure.is_none()
    };
    let missed: Vec<_> = Safeguard::ALL.iter().copied().filter(is_missed).collect();
    assert_eq!(missed, [], "no seed notices that these are out");
}

#[test]
fn a_seed_replays_exactly() {
    let play = |seed, script: &[_]| {
        let outcome = run(seed, script, Mode::Verbose);
        (outcome.trace, outcome.story)
    };
    for seed in [1, 2, 7].map(|offset| ALL_STORIES.next_multiple_of(8) + offset) {
        let (_, mut script) = script(seed);
        script.truncate(80);
        let first = play(seed, &script);
        assert!(first == play(seed, &script), "seed {seed} went two ways");
        assert_ne!(first.0, play(seed + 1, &script[..]).0, "the trace does not depend on the seed");
    }
}

/// `make sim`. `SEED` tells the story of one seed; `FIRST` and `SEEDS` choose others than the usual.
#[test]
#[ignore = "takes minutes; run it with `make sim`"]
fn the_long_batch_breaks_no_rule() {
    let variable = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("it is a number"));
    if let Some(seed) = variable("SEED") {
        let mode = if variable("VERBOSE").is_some() { Mode::Verbose } else { Mode::Whole };
        let Outcome { violations, story, .. } = run(seed, &script(seed).1, mode);
        if violations.is_empty() {
            println!("{}", print(&story));
        }
        violations.iter().for_each(|it| println!("{}", tell(seed, it.broken, mode)));
        return assert!(violations.is_empty(), "seed {seed} fails");
    }
    let (first, seeds, began) = (variable("FIRST").unwrap_or(0), variable("SEEDS"), Instant::now());
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let tally = run_all(first..first + seeds.unwrap_or(14_000), threads);
    let Tally { seeds: played, faults, mishaps, failures } = &tally;
    let (total, seconds) = (faults + mishaps, began.elapsed().as_secs());
    println!("{played} seeds and {total} faults ({faults} actions, {mishaps} spoilt requests) in {seconds} s");
    for (broken, seeds) in failures {
        println!("{broken:?}: {} seeds, such as {:?}", seeds.len(), &seeds[..seeds.len().min(12)]);
    }
    assert_clean(&tally);
    assert!(seeds.is_some() || total >= 1_000_000, "the usual seeds hold too few faults");
}

fn assert_clean(tally: &Tally) {
    let mut failures = tally.failures.iter();
    if let Some((broken, seeds)) = failures.next() {
        let others: Vec<_> = failures.collect();
        panic!(
            "{}Replay it with `make sim SEED={}`. Other failures: {others:?}",
            tell(seeds[0], *broken, Mode::Whole),
            seeds[0]
        );
    }
}
