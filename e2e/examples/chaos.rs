//! The long chaos run.

use clap::Parser;
use fedsync_e2e::chaos::{Arena, Tally};

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 1)]
    first_seed: u64,
    #[arg(long, default_value_t = 10)]
    seeds: u64,
    /// For each seed.
    #[arg(long, default_value_t = 50)]
    faults: usize,
}

fn main() {
    let Args { first_seed, seeds, faults } = Args::parse();
    let arena = Arena::start();
    let mut total = Tally::default();
    for seed in (first_seed..).take(seeds as usize) {
        let tally = arena.run(seed, faults);
        println!("seed {seed} is clean: {tally}");
        total += tally;
    }
    println!("{seeds} seeds are clean: {total}");
}
