//! Says what a refused request means, and when trying again can help.

mod addresses;
mod backoff;
mod blocker;
mod blockers;
mod classify;
mod messages;
mod redact;
mod restart;
mod room;
mod rotation;
mod watch_health;

pub use addresses::AddressCheck;
pub use backoff::{Backoff, asked_wait};
pub use blocker::Trigger;
pub use blockers::{Blockers, Wake};
pub use classify::{Attempt, Verb, classify, read_failure, unsupported};
pub use messages::{Amounts, CANNOT_KEEP_ORDERS, Denial, Quota, WRITE_ORDERS, is_of_host, refused_on_host};
pub use redact::redact;
pub use restart::Restarts;
pub use room::Room;
pub use rotation::Rotation;
pub use watch_health::WatchHealth;
