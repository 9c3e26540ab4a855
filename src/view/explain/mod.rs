//! Why a source, a member or a definition is as it is, and what to do about it.

mod advice;
mod choice;
mod definition;
mod hold;
mod member;
mod output;
mod source;
#[cfg(test)]
mod tests;

pub use advice::Finding;
pub use choice::empty_stage;
pub use definition::{DefinitionExplanation, explain as definition};
pub use hold::HeldDeletes;
pub use member::{MemberExplanation, explain as member};
pub use output::{NotChosen, SourceExplanation, StageView, alike};
pub use source::{Surroundings, explain as source};
