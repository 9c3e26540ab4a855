//! Carries orders and reports for a member that the host cannot reach. They pass through the member's namespace on the host.
//!
//! ```text
//! coordinator ─▶ relay ── Secrets `orders*` ──▶ supervisor ─▶ worker ◀─▶ member API
//!             ◀─       ◀─ Secrets `report-*` ──            ◀─
//!                      ◀─ Lease `agent` ───────   └─▶ the last orders, kept in the member
//! ```
//!
//! The [`relay`] stands where the coordinator expects a worker, and the [`supervisor`] where the worker expects the coordinator.

mod dismissal;
mod format;
mod order_store;
mod refusals;
pub mod relay;
mod slot;
pub mod supervisor;
#[cfg(test)]
mod tests;
mod throttle;

pub use dismissal::{Dismissed, dismiss};
pub use refusals::safe_message;
