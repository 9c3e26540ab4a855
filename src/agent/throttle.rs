//! Lets a little work go at once, and spaces what keeps coming, so that it is done in batches.

use std::time::{Duration, Instant};

use crate::{model::Retry, runtime::clock};

/// Between attempts at the host or at the member's own Secrets.
pub const RETRY: Retry = Retry { initial: Duration::from_millis(200), max: Duration::from_secs(3) };

pub struct Throttle {
    /// This much can be spent without a wait.
    burst: Duration,
    /// When all that has been spent is earned again.
    repaid: Option<Instant>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self::with_burst(Duration::from_millis(300))
    }
}

impl Throttle {
    pub fn with_burst(burst: Duration) -> Self {
        Self { burst, repaid: None }
    }

    pub fn spend(&mut self, cost: Duration) {
        let now = clock::now();
        self.repaid = Some(self.repaid.map_or(now, |repaid| repaid.max(now)) + cost);
    }

    /// No work is done for this long.
    pub fn pause(&mut self, time: Duration) {
        self.repaid = Some(clock::now() + self.burst + time);
    }

    /// When the next work may start.
    pub fn next(&self) -> Instant {
        self.repaid.and_then(|repaid| repaid.checked_sub(self.burst)).unwrap_or_else(clock::now)
    }
}
