//! Decides what spans members: from a source, the roster and the reports to orders, a record and a status.
//!
//! ```text
//! Source + Roster ─ place ─▶ its members ─ decide ─▶ assignments ─ commit ─▶ orders
//!                                 ▲                                            │
//!       record_change, status ◀───┴──── Source::record_report ◀── reports ◀────┘
//! ```
//!
//! Nothing here makes a request or reads a clock. `place`, `commit` and reports change what a
//! [`Source`] remembers of its members; everything else only reads.

mod admission;
mod chooser;
mod clock;
mod conditions;
mod decide;
pub mod fleet;
mod fold;
mod freeze;
mod history;
mod hold;
mod ledger;
mod member_placement;
mod member_status;
mod note;
mod objects;
mod orders;
mod placement;
mod prune;
mod record;
mod recording;
mod repair;
mod rollback;
mod roster;
mod severity;
mod source;
mod spec;
mod status;
#[cfg(test)]
mod tests;

pub use admission::*;
pub use chooser::*;
pub use clock::*;
pub use conditions::{Conditions, DELETES_HELD, Why};
pub use decide::*;
pub use fold::{Tags, as_stored, unfold};
pub use freeze::NO_HOTFIX;
pub use history::{follow_history, keeps_revision, wanted_revisions};
pub use member_status::*;
pub use orders::*;
pub use placement::*;
pub use prune::*;
pub use record::*;
pub use recording::*;
pub use rollback::{CANNOT_ROLL_BACK, RollbackRequest, check_target, default_target};
pub use roster::*;
pub use severity::{is_fault, worst_state};
pub use source::*;
pub use spec::*;
pub use status::*;
