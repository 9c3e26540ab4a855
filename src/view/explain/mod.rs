//! Why a source, a member or a definition is as it is, and what to do about it.

mod advice;
mod agent;
mod cause;
mod choice;
mod definition;
mod finding;
mod general;
mod hold;
mod member;
mod output;
mod source;
mod steps;
#[cfg(test)]
mod tests;

pub use cause::explain as cause;
pub use choice::empty_stage;
pub use definition::{DefinitionExplanation, explain as definition};
pub use finding::Finding;
pub use hold::HeldDeletes;
pub use member::{MemberExplanation, explain as member};
pub use output::{Chosen, Named, NotChosen, SourceExplanation, StageView, alike};
pub use source::{ExplainInputs, explain as source};
pub use steps::{Place, Step, own_steps, steps};
