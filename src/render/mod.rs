//! Turns a revision into the bodies that one member should hold.
//!
//! ```text
//! manifests, templates ─ clean ─┐
//!                               ├─▶ place ─▶ share ─▶ overrides ─▶ finish ─▶ Body
//! definition ─ graph ─ clean ───┘
//! ```
//!
//! It also judges the health of live copies.

mod change;
mod clean;
mod content;
mod effort;
mod failures;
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
pub use effort::{Bodies, Effort};
use failures::{failed, not_allowed, within};
pub use health::unhealthy;
pub use keep::keep_live;
pub use limits::check_memory;
pub use output::*;
pub use revision::{Blueprint, Revision, visible_part};
pub use tier::Tier;
