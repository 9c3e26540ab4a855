//! Why the host holds a source back in a member.

use std::sync::Arc;

use compact_str::CompactString;

use crate::{
    api::{Class, Reason, State},
    model::{Failure, printable},
};

/// What the status says of a member in place of its worker's report.
#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    pub state: State,
    pub reason: Reason,
    pub message: Arc<str>,
    pub repair: Option<Repair>,
}

/// How a member that waits is looked after.
#[derive(Debug, Clone, PartialEq)]
pub struct Repair {
    /// The revision that it runs, or is given since it has none.
    pub revision: CompactString,
    pub state: RepairState,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RepairState {
    Loading,
    Ordered,
    /// It is left alone, for this cause.
    Unable(Arc<str>),
}

impl Note {
    pub fn new(state: State, reason: Reason, message: impl AsRef<str>) -> Self {
        Self { state, reason, message: printable(message.as_ref()).into(), repair: None }
    }
}

impl From<&Failure> for Note {
    fn from(failure: &Failure) -> Self {
        let state = match failure.reason.class() {
            Class::Recoverable => State::Retrying,
            Class::Terminal => State::Failed,
        };
        Self { state, reason: failure.reason, message: failure.message.clone(), repair: None }
    }
}
