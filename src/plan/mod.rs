//! Decides what spans members: from a source, the fleet and the reports to assignments and status.
//!
//! ```text
//! Source + Roster ─ place ─▶ slots ─ decide ─▶ wishes ─ commit ─▶ assignments
//!                              ▲                                      │
//!               status ◀───────┴────────── Source::hear ◀── reports ◀─┘
//! ```

mod admission;
mod clock;
mod conditions;
pub mod fleet;
mod intent;
mod member_status;
mod orders;
mod placement;
mod references;
mod roster;
mod source;
mod status;
#[cfg(test)]
mod tests;

pub use admission::*;
pub use clock::*;
pub use conditions::{Conditions, Why};
pub use intent::*;
pub use member_status::*;
pub use orders::*;
pub use placement::*;
pub use references::*;
pub use roster::*;
pub use source::*;
pub use status::*;
