//! `MemberInventory`: what fedsync makes of one of the inventories in its config file.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, is_default};

/// Empty: inventories are listed in fedsync's config file.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fedsync.io", version = "v1alpha1", kind = "MemberInventory", plural = "memberinventories")]
#[kube(category = "fedsync", status = "InventoryStatus")]
#[kube(doc = "The state of an inventory of clusters. fedsync makes one for each in its config file.")]
pub struct MemberInventorySpec {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InventoryStatus {
    /// As the config file has it. The object's name is in lower case.
    #[serde(default)]
    pub name: String,
    /// `secrets`, `clusterAPI`, `argoCD` or `clusterProfiles`.
    #[serde(default)]
    pub r#type: String,
    /// The host's namespaces in which it looks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Ready says whether it can be followed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many members come from it.
    #[serde(default)]
    pub members: u32,
    /// How many of its entries are not members.
    #[serde(default)]
    pub refused_count: u32,
    /// The first 200 of those, faults first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<RefusedEntry>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct RefusedEntry {
    /// Nothing is wrong with it: its cluster is on its way in or out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting: bool,
    /// `<kind> <namespace>/<name>`.
    pub object: String,
    /// The name that it would have as a member, if that is a valid one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub member: String,
    /// Why it is no member, in one word.
    pub reason: String,
    /// The same for a person.
    pub message: String,
}

/// The object that a discovered member comes from.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct MemberOrigin {
    /// The inventory's name.
    pub inventory: String,
    /// The kind of the host object that lists the cluster.
    pub kind: String,
    /// That object's namespace.
    pub namespace: String,
    /// That object's name.
    pub name: String,
}

impl MemberOrigin {
    /// Two inventories may list one object.
    pub fn is_same_object(&self, other: &Self) -> bool {
        (&self.name, &self.namespace, &self.kind) == (&other.name, &other.namespace, &other.kind)
    }
}

/// Without the inventory.
impl std::fmt::Display for MemberOrigin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
