//! How long to wait before the next attempt.

use std::time::{Duration, Instant};

use rand::Rng;

use crate::model::Retry;

/// Waits after a signal whose first attempt still failed: the server's own caches may lag the signal.
const QUICK: [Duration; 3] = [Duration::from_millis(900), Duration::from_millis(300), Duration::from_millis(100)];
/// A server's `Retry-After` is honoured up to this.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// Counts the failures of one thing, and spaces its attempts.
#[derive(Debug, Clone, Default)]
pub struct Backoff {
    step: u32,
    quick: usize,
}

impl Backoff {
    /// Makes the next few waits short.
    pub fn hurry(&mut self) {
        self.quick = QUICK.len();
    }

    pub fn reset(&mut self) {
        self.step = 0;
    }

    /// The next short wait, if any is left.
    pub fn next_quick(&mut self) -> Option<Duration> {
        self.quick = self.quick.checked_sub(1)?;
        QUICK.get(self.quick).copied()
    }

    /// The current wait, less up to a fifth so that members and blockers drift apart.
    pub fn delay(&self, retry: Retry, rng: &mut impl Rng) -> Duration {
        doubled(retry, self.step).mul_f64(rng.random_range(0.8..=1.0))
    }

    /// The wait after one more failure, without jitter, for a caller that spaces its attempts itself.
    /// If `retry.max` is lowered for a while, the waits afterwards grow again from there.
    pub fn next_delay(&mut self, retry: Retry) -> Duration {
        while self.step > 0 && doubled(retry, self.step - 1) == retry.max {
            self.step -= 1;
        }
        self.grow();
        doubled(retry, self.step - 1)
    }

    pub fn grow(&mut self) {
        self.step = self.step.saturating_add(1);
    }

    /// When to try again after a failure at `now`.
    pub fn failed(&mut self, now: Instant, retry: Retry, rng: &mut impl Rng) -> Instant {
        if let Some(wait) = self.next_quick() {
            return now + wait;
        }
        let wait = self.delay(retry, rng);
        self.grow();
        now + wait
    }
}

fn doubled(retry: Retry, times: u32) -> Duration {
    retry.initial.saturating_mul(1 << times.min(31)).min(retry.max)
}

/// The wait that a server asked for, within bounds.
pub fn asked_wait(wait: Duration) -> Duration {
    wait.clamp(Duration::from_millis(100), LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn waits_double_up_to_the_maximum_with_jitter() {
        let retry = Retry { initial: Duration::from_secs(1), max: Duration::from_secs(60) };
        let (now, mut rng, mut backoff) = (Instant::now(), SmallRng::seed_from_u64(1), Backoff::default());
        let waits: Vec<f64> = (0..100).map(|_| (backoff.failed(now, retry, &mut rng) - now).as_secs_f64()).collect();
        for (wait, full) in waits.iter().zip([1.0, 2.0, 4.0, 8.0, 16.0, 32.0].into_iter().chain([60.0; 94])) {
            assert!((full * 0.8..=full).contains(wait), "{wait} against {full}");
        }
        assert_ne!(waits[98], waits[99]);

        backoff.hurry();
        let hurried: Vec<u128> = (0..4).map(|_| (backoff.failed(now, retry, &mut rng) - now).as_millis()).collect();
        assert_eq!(hurried[..3], [100, 300, 900]);
        assert!(hurried[3] >= 48_000);
    }

    #[test]
    fn waits_grow_again_from_a_maximum_that_was_lowered() {
        let mut backoff = Backoff::default();
        let waits = [8, 8, 8, 8, 8, 2, 2, 8, 8].map(|max| {
            backoff.next_delay(Retry { initial: Duration::from_secs(1), max: Duration::from_secs(max) }).as_secs()
        });
        assert_eq!(waits, [1, 2, 4, 8, 8, 2, 2, 4, 8]);
    }
}
