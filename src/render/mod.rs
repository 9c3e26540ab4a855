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
mod failures;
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
use failures::{failed, not_allowed, within};
pub use fields::{covers, take_over};
pub use health::unhealthy;
pub use keep::keep_live;
pub use output::*;
pub use revision::{Blueprint, Revision, visible_part};
pub use tier::Tier;
