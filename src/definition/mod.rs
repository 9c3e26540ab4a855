//! The definition language: SimpleSchema, `${...}` expressions and the resource graph.
//!
//! ```text
//! specs ─ compile_all ─▶ Definition ─┬─ crd ──────▶ the kind to serve
//!                                    └─ evaluate ─▶ objects, handed to a World
//! ```
//!
//! Everything here is pure, deterministic and bounded by [`limits`]. No error quotes a value that
//! an expression read or made, so a Secret's content cannot escape through one.

mod breaking;
mod budget;
mod catalog;
mod compile;
mod crd;
mod deciding;
mod error;
mod expr;
mod fields;
mod graph;
mod inputs;
mod kind;
pub mod limits;
mod metadata;
mod preview;
mod reach;
mod reading;
mod resource;
mod schema;
mod secrecy;
mod template;
#[cfg(test)]
mod tests;
mod tree;
mod walk;
mod world;

pub use breaking::breaking_changes;
pub use budget::Budget;
pub use catalog::compile_all;
pub use error::Error;
use error::excerpt;
pub use graph::Definition;
pub use kind::{Kind, crd_name, kind_of, plural};
pub use preview::preview;
pub use reach::{Outline, Touch, reach};
pub use schema::{Violation, violations};
pub use template::{Predicate, Template};
pub use walk::evaluate;
pub use world::{Answer, Emit, Evaluation, External, World};
