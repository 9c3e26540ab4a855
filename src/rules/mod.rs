//! The rules of ownership, drift, removal and order, as functions of facts.
//!
//! The daemon and `fedsync diff` both call these, so they cannot disagree. Nothing here makes a request
//! or remembers a wait. [`Safeguard`] lists the guards, and docs/ownership.md explains each.

mod approval;
mod autoscaler;
mod clearing;
mod deadline;
mod drift;
mod hooks;
mod live;
mod marks;
mod order;
mod ownership;
mod prune;
mod removal;
mod repair;
mod replacement;
mod safeguard;
mod slip;
#[cfg(test)]
mod tests;
mod waves;

pub use approval::*;
pub use autoscaler::*;
pub use clearing::*;
pub use drift::*;
pub use hooks::*;
pub use live::*;
pub use marks::*;
pub use order::*;
pub use ownership::*;
pub use prune::*;
pub use removal::*;
pub use repair::*;
pub use replacement::*;
pub use safeguard::*;
pub use slip::*;
pub use waves::*;
