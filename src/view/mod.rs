//! What a person is shown, made from the statuses that the host stores.
//!
//! It is pure and draws nothing, so every way of showing it says the same.

pub mod explain;
pub mod names;
mod objects;
mod overview;
mod progress;
mod report;
mod severity;
pub mod text;
pub mod troubles;

pub use objects::{DefinitionView, MemberView, SourceView, entry_word, known_reason};
pub use overview::Overview;
pub use progress::{Progress, progress};
pub use report::report;
pub use severity::{Severity, Tone};
