//! Carries orders and reports for a member that the host cannot reach. They pass through the member's namespace on the host.
//!
//! ```text
//! coordinator ─▶ relay ── Secrets `orders*` ──▶ resident ─▶ worker ◀─▶ member API
//!             ◀─       ◀─ Secrets `report-*` ──          ◀─
//!                      ◀─ Lease `agent` ───────   └─▶ the last orders, kept in the member
//! ```
//!
//! The [`relay`] stands where the coordinator expects a worker, and the [`resident`] where the worker expects the coordinator.

mod dismissal;
mod format;
mod locker;
mod pace;
mod refusals;
pub mod relay;
pub mod resident;
mod slot;
#[cfg(test)]
mod tests;

pub use dismissal::{Dismissed, dismiss};
pub use refusals::safe_message;
