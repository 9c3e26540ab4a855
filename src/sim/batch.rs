//! Turns seeds into scripts, plays many on several threads, and cuts a failing one down to a short story.

use std::{
    collections::BTreeMap,
    ops::Range,
    panic::catch_unwind,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{
    actions::Action,
    agents, inventory,
    oracle::{Broken, Violation},
    run::{Mode, Outcome, play},
    shipping,
    specs::{Id, MEMBERS},
    stories::{Cast, STORIES},
    timeline::Time,
    walk::Walk,
};

/// The first seeds are the stories as they stand, in each of three variants.
pub const PLAIN_STORIES: u64 = 3 * STORIES.len() as u64;
/// Those of the shipped source and of inventories follow.
pub const PUSH_STORIES: u64 = PLAIN_STORIES + (shipping::STORIES.len() + inventory::STORIES.len()) as u64;
/// Those of agents come last.
pub const ALL_STORIES: u64 = PUSH_STORIES + agents::STORIES.len() as u64;
/// How many runs may go into shortening one script.
const SHRINK_RUNS: usize = 400;

/// After the stories, one seed in four is a story with random actions mixed in, and the rest are walks. One walk in
/// three ships releases, one in six has an inventory, and one in six has agents.
pub fn script(seed: u64) -> (&'static str, Vec<Action>) {
    let mut walk = Walk(SmallRng::seed_from_u64(seed));
    let further =
        |index: u64| shipping::STORIES.iter().chain(inventory::STORIES).chain(agents::STORIES).nth(index as usize);
    if let Some((title, story)) = seed.checked_sub(PLAIN_STORIES).and_then(further) {
        return (title, story());
    }
    if seed >= PLAIN_STORIES && seed % 4 == 1 {
        return ("a random walk of releases", shipping::walk(&mut walk));
    }
    if seed >= PLAIN_STORIES && seed % 8 == 3 {
        return ("a random walk with an inventory", inventory::walk(&mut walk));
    }
    if seed >= PLAIN_STORIES && seed % 8 == 7 {
        return ("a random walk with agents", agents::walk(&mut walk));
    }
    if seed >= PLAIN_STORIES && !seed.is_multiple_of(4) {
        let bursts = walk.0.random_range(5..50);
        return ("a random walk", walk.script(bursts));
    }
    let number = (if seed < PLAIN_STORIES { seed } else { seed / 4 }) as usize;
    let ((title, story), variant) = (STORIES[number % STORIES.len()], number / STORIES.len());
    let cast = Cast { id: walk.pick(&[Id::Base, Id::Web]), member: walk.0.random_range(0..MEMBERS), variant };
    let mut script = story(cast);
    for _ in 0..if seed < PLAIN_STORIES { 0 } else { walk.0.random_range(1..5) } {
        let at = walk.0.random_range(1..=script.len());
        let noise: Vec<_> = walk.gap().into_iter().chain([walk.action(&[cast.id])]).collect();
        script.splice(at..at, noise);
    }
    (title, script)
}

/// A panic of the model or the oracle is reported with its seed, like any other failure.
pub fn run(seed: u64, script: &[Action], mode: Mode) -> Outcome {
    catch_unwind(|| play(seed, script, mode)).unwrap_or_else(|_| Outcome {
        violations: vec![Violation { broken: Broken::Crash, detail: "the simulator panicked".into() }],
        ..Outcome::default()
    })
}

#[derive(Debug, Default)]
pub struct Tally {
    pub seeds: u64,
    pub faults: u64,
    pub mishaps: u64,
    /// The seeds that broke each promise.
    pub failures: BTreeMap<Broken, Vec<u64>>,
}

pub fn run_all(seeds: Range<u64>, threads: usize) -> Tally {
    let (next, tally) = (AtomicU64::new(seeds.start), Mutex::new(Tally::default()));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < seeds.end) {
            let (_, script) = script(seed);
            let outcome = run(seed, &script, Mode::Whole);
            let mut tally = tally.lock().unwrap();
            tally.seeds += 1;
            tally.faults += script[..outcome.played].iter().filter(|action| action.is_fault()).count() as u64;
            tally.mishaps += outcome.mishaps;
            outcome.violations.iter().for_each(|it| tally.failures.entry(it.broken).or_default().push(seed));
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let mut tally = tally.into_inner().unwrap();
    tally.failures.values_mut().for_each(|seeds| seeds.sort());
    tally
}

/// What happens under `seed`, with every action left out that `broken` does not need.
pub fn tell(seed: u64, broken: Broken, mode: Mode) -> String {
    let (title, script) = script(seed);
    let fails = |script: &[Action], mode| run(seed, script, mode).violations.iter().any(|it| it.broken == broken);
    let played = &script[..run(seed, &script, Mode::Whole).played];
    let needed = if fails(played, Mode::ScriptOnly) { Mode::ScriptOnly } else { Mode::Whole };
    let short = shrink(played.to_vec(), |script| fails(script, needed));
    let heading = format!("seed {seed}, {title}: {broken:?}, after {} of {} actions\n", short.len(), script.len());
    let mut story = run(seed, &short, mode).story;
    let end = story.iter().position(|(_, line)| line.starts_with(&format!("WRONG ({broken:?})")));
    story.truncate(end.map_or(usize::MAX, |end| end + 1));
    heading + &print(&story)
}

pub fn print(story: &[(Time, String)]) -> String {
    story.iter().map(|(time, line)| format!("{:>5}.{:03} {line}\n", time / 1000, time % 1000)).collect()
}

fn shrink(mut script: Vec<Action>, fails: impl Fn(&[Action]) -> bool) -> Vec<Action> {
    let (mut size, mut runs) = (script.len() / 2, 0);
    while size > 0 && runs < SHRINK_RUNS {
        let (before, mut end) = (script.len(), script.len());
        while end >= size && runs < SHRINK_RUNS {
            let shorter = [&script[..end - size], &script[end..]].concat();
            if fails(&shorter) {
                script = shorter;
            }
            (end, runs) = (end - size, runs + 1);
        }
        if size > 1 || script.len() == before {
            size /= 2;
        }
    }
    script
}
