//! Explains a definition: whether it is accepted, what it serves, and how far its instances are.

use serde::Serialize;

use crate::{api::DefinitionStatus, view::DefinitionView};

#[derive(Serialize)]
pub struct DefinitionExplanation {
    pub name: String,
    #[serde(flatten)]
    pub status: DefinitionStatus,
    #[serde(skip)]
    pub trouble: Option<crate::api::Condition>,
}

pub fn explain(definition: DefinitionView) -> DefinitionExplanation {
    DefinitionExplanation { trouble: definition.trouble().cloned(), name: definition.name, status: definition.status }
}
