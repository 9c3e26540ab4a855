//! The time as the drivers read it. It is tokio's, so a test that pauses the runtime's time pauses this too.

use std::time::Instant;

use jiff::Timestamp;

/// The moment for timers.
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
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
