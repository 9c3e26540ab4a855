//! Picks a costly shape and its sizes from a seed.

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{Costly, shapes::*};

/// Consecutive seeds take the shapes in turn. Each result fits into one object of the host.
pub fn generate(seed: u64) -> Costly {
    let mut rng = SmallRng::seed_from_u64(seed);
    // Each order of magnitude is as likely as the next.
    let mut size = |least: f64, most: f64| rng.random_range(least.ln()..most.ln()).exp() as usize;
    match seed % 10 {
        0 => copying(size(5.0, 90.0), size(5.0, 60.0)),
        1 => wide(size(5_000.0, 90_000.0)),
        2 => match (size(5.0, 2_000.0), size(200.0, 60_000.0)) {
            // These are served, and take the member's API server minutes and gigabytes.
            (objects, maps) if (300_000..15_000_000).contains(&(objects * maps)) => {
                overridden_by_maps(300_000 / maps, maps)
            }
            (objects, maps) => overridden_by_maps(objects, maps),
        },
        3 => inflated(size(5.0, 2_000.0), size(30.0, 1_000.0)),
        4 => selecting(size(20.0, 1_500.0), size(30.0, 1_000.0)),
        5 => expressions(size(5_000.0, 120_000.0), size(1.0, 120_000.0)),
        6 => many_overrides(size(20.0, 1_000.0), size(50.0, 1_500.0)),
        7 => looping(size(3.0, 12.0)),
        8 => chained(size(10.0, 300.0), size(5.0, 100.0)),
        _ => parenthesised(size(10.0, 100_000.0)),
    }
}
