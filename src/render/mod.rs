//! Turns a revision into the bodies that one member should hold.
//!
//! ```text
//! manifests, templates, content ─ clean ─┐
//!                                        ├─▶ place ─▶ share ─▶ overrides ─▶ finish ─▶ Body
//! definition ─ graph ─ clean ────────────┘
//! ```
//!
//! It also judges the health of live copies.

mod blueprint;
mod bundle;
mod change;
mod chart;
mod clean;
mod content;
mod cut;
mod effort;
mod failures;
mod finish;
mod generated;
mod graph;
mod health;
mod json;
mod keep;
mod limits;
mod output;
mod parts;
mod pass;
mod patch;
mod place;
mod plain;
mod revision;
mod rule_use;
mod rules;
mod set_once;
#[cfg(test)]
mod tests;
mod tier;
mod traits;

pub use blueprint::Blueprint;
pub use bundle::Bundle;
pub use chart::{Chart, ChartInputs, ChartSettings, Package, Values, check_chart_origin, merge_values, shown_url};
pub use content::{TemplateObject, flatten};
pub use cut::{CutBlueprint, CutRevision};
pub use effort::{Bodies, Effort};
pub use failures::within;
use failures::{failed, not_allowed};
pub use generated::{below, differences, may_be_kept};
pub use health::{HookProgress, completion, unhealthy};
pub use keep::{keep_live, without_kept};
pub use limits::check_memory;
pub use output::*;
pub use parts::{Content, Parts};
pub use plain::default_namespace;
pub use revision::{Revision, visible_part};
pub use set_once::are_alike;
pub use tier::Tier;
pub use traits::{HOOK, Hook, Provenance, Release, Timing, wave_of};
