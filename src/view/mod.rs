//! What a person is shown, made from the statuses that the host stores.
//!
//! It is pure and draws nothing, so every way of showing it says the same.

mod audience;
pub mod decisions;
pub mod explain;
pub mod filter;
pub mod history;
pub mod inventories;
pub mod names;
pub mod namespaces;
mod objects;
mod overview;
mod progress;
mod report;
pub mod rollout;
pub mod selector;
mod severity;
pub mod summary;
pub mod text;
pub mod tree;
pub mod troubles;

pub use audience::Audience;
pub use objects::{DefinitionView, MemberView, SourceView};
pub use overview::{Leader, Members, Overview};
pub use progress::{Progress, progress};
pub use report::report;
pub use severity::{Severity, Tone};
