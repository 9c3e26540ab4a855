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
mod catalog;
mod crd;
mod deciding;
mod expr;
mod fields;
mod graph;
mod inputs;
mod kind;
pub mod limits;
mod metadata;
mod preview;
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
pub use catalog::{compile_all, compile_nested};
pub use graph::Definition;
pub use kind::{Kind, kind_of};
pub use schema::{Violation, violations};
pub use template::{Predicate, Template};
pub use world::{Answer, Emit, Evaluation, External, World};

/// The steps of one render, for a caller that evaluates more than once in it.
#[derive(Debug, Default)]
pub struct Budget(expr::Meter);

impl Budget {
    /// Whether every further evaluation would fail.
    pub fn is_spent(&self) -> bool {
        self.0.is_spent()
    }
}

/// Why a definition was refused or an expression failed. Names the resource id, the field and the
/// expression, as far as they apply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
}

impl Error {
    /// An error about `place`, which is a field or a resource.
    fn at(place: impl std::fmt::Display, problem: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {problem}") }
    }

    fn in_resource(self, id: &str) -> Self {
        Self::at(format_args!("resource {}", excerpt(id)), self)
    }
}

/// A user's text on one line, short enough for a status message.
fn excerpt(text: &str) -> String {
    const LENGTH: usize = 200;
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(LENGTH).collect();
    if chars.next().is_some() {
        line.push_str("...");
    }
    line
}
