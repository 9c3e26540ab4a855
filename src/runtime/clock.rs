//! The time as the drivers read it. It is tokio's, so a test that pauses the runtime's time pauses this too.

use std::time::{Duration, Instant};

use jiff::Timestamp;

/// A timer that is served this late shows that the process is short of CPU, or was paused.
const LATE: Duration = Duration::from_millis(100);
/// So does a queue of this many tasks that no thread has room for. A timer's own task may pass them.
const BACKLOG: usize = 64;
/// How often a deadline is put off for that.
const EXTENSIONS: usize = 8;

/// The moment for timers.
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// Ends at `moment`, and never without one. If it has passed, other tasks get a turn first: a driver that always has
/// work due would otherwise keep its thread.
pub async fn until(moment: Option<Instant>) {
    match moment {
        None => std::future::pending().await,
        Some(at) if at <= now() => tokio::task::yield_now().await,
        Some(at) => tokio::time::sleep_until(at.into()).await,
    }
}

/// Whether the calling runtime has more work than its threads can do.
pub fn has_backlog() -> bool {
    tokio::runtime::Handle::try_current().is_ok_and(|runtime| runtime.metrics().global_queue_depth() >= BACKLOG)
}

/// Ends when a server has had `patience` to answer. While this process is the slow one, the answer may be here unread,
/// so more time is granted.
pub async fn run_out(patience: Duration) {
    let mut left = patience;
    for _ in 0..=EXTENSIONS {
        let due = now() + left;
        tokio::time::sleep_until(due.into()).await;
        left = if has_backlog() { patience } else { now().saturating_duration_since(due).min(patience) };
        if left < LATE {
            return;
        }
    }
}

/// Where the time of day comes from.
#[derive(Debug, Clone, Copy)]
pub enum WallClock {
    System,
    /// It showed this time at this moment, and has kept pace with [`now`] since.
    #[cfg(test)]
    Virtual(Timestamp, Instant),
}

impl WallClock {
    pub fn read(self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            #[cfg(test)]
            Self::Virtual(time, moment) => time + (now() - moment),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_deadline_is_put_off_only_while_the_process_runs_late_and_not_for_ever() {
        for (turn, turns) in [(50, 120), (2_000, 3), (2_500, 3 + EXTENSIONS), (7_000, 1 + EXTENSIONS)] {
            let (mut deadline, mut taken) = (Box::pin(tokio::task::unconstrained(run_out(Duration::from_secs(6)))), 0);
            while (&mut deadline).now_or_never().is_none() {
                tokio::time::advance(Duration::from_millis(turn)).await;
                taken += 1;
            }
            assert_eq!(taken, turns, "{turn} ms");
        }
    }
}
