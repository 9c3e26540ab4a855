//! Why the host holds a source back in a member.

use std::sync::Arc;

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
}

impl Note {
    pub fn new(state: State, reason: Reason, message: impl AsRef<str>) -> Self {
        Self { state, reason, message: printable(message.as_ref()).into() }
    }
}

impl From<&Failure> for Note {
    fn from(failure: &Failure) -> Self {
        let state = match failure.reason.class() {
            Class::Recoverable => State::Retrying,
            Class::Terminal => State::Failed,
        };
        Self { state, reason: failure.reason, message: failure.message.clone() }
    }
}
