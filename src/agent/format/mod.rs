//! What stands in the objects between a host and an agent.
//!
//! The two may be of different releases. Within a format, a field may be added if it can be left out, and none may change.
//! A release that brings a new format goes on speaking the one before.

mod bounds;
mod envelope;
mod heartbeat;
mod orders;
mod reports;

pub use bounds::{believable_report, believable_summary};
pub use envelope::*;
pub use heartbeat::*;
pub use orders::*;
pub use reports::*;
