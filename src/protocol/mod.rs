//! What the coordinator and a member's worker tell each other. It is data, and holds no channel or state.
//!
//! ```text
//! coordinator ── Instruction (one source), Control (the member) ─▶ worker
//!             ◀─ Report (one source), Summary (the member) ───────
//! ```

mod member;
mod order;
mod report;

pub use member::*;
pub use order::*;
pub use report::*;
