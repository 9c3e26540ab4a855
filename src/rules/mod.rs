//! The rules of ownership, drift, removal and order, as functions of facts.
//!
//! The daemon and `fedsync diff` both call these, so they cannot disagree. Nothing here makes a request
//! or remembers a wait. [`Safeguard`] lists the guards, and docs/ownership.md explains each.

mod approval;
mod prune;
mod safeguard;
mod spared;

pub use approval::*;
pub use prune::*;
pub use safeguard::*;
pub use spared::*;
