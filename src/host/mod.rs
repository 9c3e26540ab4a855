//! Everything that happens in the host: following sources, directing workers, writing status.
//!
//! ```text
//! watches ─▶ sources, templates, definitions, members ─▶ planner ─▶ instructions to the workers
//!                                         their reports ─▶    └───▶ publisher ─▶ writer ─▶ the host
//! ```
//!
//! The coordinator wires these parts together. It is synchronous and is told the time. The driver makes its requests.

mod agenda;
mod building;
mod calls;
mod causes;
mod charts;
mod compilations;
mod coordinator;
mod crd;
mod crd_tracker;
mod definition_entry;
mod definitions;
mod downloads;
mod driver;
mod events;
mod former_agent;
mod freezes;
mod history;
mod kinds;
pub mod lease;
mod member_entry;
mod member_lag;
mod member_object;
mod members;
mod metadata;
mod missing;
mod nesting;
mod pauses;
mod plan_queue;
mod planner;
mod publisher;
mod refusals;
mod registration;
mod rendering;
mod source_entry;
mod sources;
mod status_counts;
mod stored_member;
mod supplies;
mod template_reads;
mod templates;
#[cfg(test)]
mod tests;
mod watches;
mod worker_handle;
mod write;
mod writer;

pub use driver::{Host, follow_logged, run};
pub use refusals::host_failure;
pub use registration::{Discovery, Registration};
