//! Sets of copies, as the status of a member or of a source lists them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Copies that a person may release for deletion, all at once, by naming the id.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CopySet {
    /// Changes whenever the set does.
    pub id: String,
    /// How many copies there are, listed or not.
    pub count: u32,
    /// The first 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<CopyRef>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CopyRef {
    /// The copy's kind and name.
    pub object: String,
    /// The source that wrote it.
    pub owner: String,
    /// Where the copy is. Only a source's status has it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub member: String,
}
