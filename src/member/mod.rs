//! Everything about one member cluster.
//!
//! The [`worker`] is a synchronous state machine: orders, watch events and outcomes go in, jobs and
//! reports come out. The [`driver`] runs it, and [`requests`] turns each job into API calls.
//!
//! ```text
//! order ─▶ desired ─ tasks ─▶ reconcile: judge, by the rules ─▶ scheduler ─▶ job
//!                                ▲   └─▶ reporter ─▶ report       ▲  ▲        │
//! watch ─▶ reads ─▶ inventory ───┘                                │  └─ outcome
//!            └────▶ signals ──────────────────────────────────────┘
//! ```

mod apis;
mod call;
mod catalog;
mod causes;
mod completion;
mod connection;
mod context;
mod delete_guard;
mod desired;
mod driver;
mod feeds;
mod flapping;
mod found;
mod hooks;
mod inventory;
mod job;
mod judge;
mod kinds;
mod known;
mod live_facts;
mod lookups;
mod marks;
mod memory;
mod offloaded;
mod operation;
mod probes;
mod problems;
mod pruning;
mod reads;
mod recipe;
mod reconcile;
mod rendering;
mod repair;
mod reporter;
mod requests;
mod reviews;
mod scheduler;
mod session;
mod signals;
#[cfg(test)]
mod simulation;
mod state;
mod summarizer;
mod supplies;
mod survey;
mod sweep;
mod tasks;
mod verdict;
mod wakeups;
mod waves;
mod worker;
mod writing;

pub use call::Call;
pub use driver::{Member, MemberAccess, run};
use known::Known;
pub use recipe::Renders;
pub use writing::{Mode, Writing};
