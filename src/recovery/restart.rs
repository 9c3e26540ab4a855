//! When a watch that failed starts again.

use std::time::{Duration, Instant};

use rand::Rng;

use super::backoff::{Backoff, asked_wait};
use crate::model::Retry;

/// A watch that listed and ran this long was healthy.
const HEALTHY_RUN: Duration = Duration::from_secs(5);

/// Spaces the restarts of one watch. A list that succeeds does not reset the backoff by itself:
/// credentials that may list but not watch would then list without end.
#[derive(Debug, Clone, Default)]
pub struct Restarts {
    backoff: Backoff,
    has_listed: bool,
    failures: u32,
}

impl Restarts {
    pub fn listed(&mut self) {
        self.has_listed = true;
    }

    /// When to start again, after a run from `started` until `now`. `asked` is the server's `Retry-After`.
    pub fn failed(
        &mut self,
        started: Instant,
        now: Instant,
        asked: Option<Duration>,
        bounds: Retry,
        rng: &mut impl Rng,
    ) -> Instant {
        // The end of a healthy watch is most often a dropped connection, and the next one works.
        if std::mem::take(&mut self.has_listed) && now - started >= HEALTHY_RUN {
            *self = Self::default();
            self.backoff.hurry();
        }
        self.failures = self.failures.saturating_add(1);
        asked.map_or_else(|| self.backoff.failed(now, bounds, rng), |wait| now + asked_wait(wait))
    }

    /// How often it has failed since it was last healthy.
    pub fn failures(&self) -> u32 {
        self.failures
    }
}
