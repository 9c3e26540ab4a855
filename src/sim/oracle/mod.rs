//! Says whether what fedsync does is right. It uses none of fedsync's code, only what the manual promises.
//!
//! It never blames fedsync for what it could not know. Watches lag and a kill loses what was not stored, so a
//! write is judged by every view of the inputs that fedsync may have had when it sent it.

mod convergence;
mod facts;
mod ledger;
mod removals;
mod status;
mod violation;
mod wishes;
mod writes;

pub use self::{
    convergence::{check_converged, check_unchanged},
    facts::{Facts, holds, listed_copies},
    ledger::{Approval, Ledger, Record},
    status::{check_absent, check_deletion, check_holds, check_not_ready, check_synced},
    violation::{Broken, Check, Violation},
    wishes::{Window, view_now},
    writes::{MemberWrite, judge_host_write},
};
