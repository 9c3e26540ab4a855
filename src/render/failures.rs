//! The failures that rendering itself gives.

use crate::{api::Reason, model::Failure};

pub(super) fn failed(message: impl ToString) -> Failure {
    Failure::new(Reason::RenderFailed, message.to_string())
}

pub(super) fn not_allowed(message: impl AsRef<str>) -> Failure {
    Failure::new(Reason::NotAllowed, message)
}

/// Says in which field the failure arose.
pub fn within(field: impl std::fmt::Display, failure: Failure) -> Failure {
    Failure::new(failure.reason, format!("{field}: {}", failure.message))
}
