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
    #[serde(skip)]
    pub is_current: bool,
}

pub fn explain(definition: DefinitionView) -> DefinitionExplanation {
    let (trouble, is_current) = (definition.trouble().cloned(), definition.is_current());
    DefinitionExplanation { trouble, is_current, name: definition.name, status: definition.status }
}
