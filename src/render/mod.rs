//! Turns a revision into the bodies that one member should hold.
//!
//! ```text
//! manifests, templates ─ clean ─┐
//!                               ├─▶ place ─▶ share ─▶ overrides ─▶ finish ─▶ Body
//! definition ─ graph ─ clean ───┘
//! ```
//!
//! It also reads live copies: their health, and who owns their fields.

mod clean;
mod content;
mod fields;
mod finish;
mod graph;
mod health;
mod json;
mod keep;
mod limits;
mod output;
mod pass;
mod patch;
mod place;
mod revision;
mod rules;
#[cfg(test)]
mod tests;
mod tier;

pub use content::{TemplateObject, flatten};
pub use fields::{covers, take_over};
pub use health::unhealthy;
pub use keep::keep_live;
pub use output::*;
pub use revision::{Blueprint, Revision, visible_part};
pub use tier::Tier;

use crate::{api::Reason, model::Failure};

fn failed(message: impl ToString) -> Failure {
    Failure::new(Reason::RenderFailed, message.to_string())
}

fn not_allowed(message: impl AsRef<str>) -> Failure {
    Failure::new(Reason::NotAllowed, message)
}

/// Says in which field the failure arose.
fn within(field: impl std::fmt::Display, failure: Failure) -> Failure {
    Failure::new(failure.reason, format!("{field}: {}", failure.message))
}
