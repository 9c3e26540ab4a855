//! `FederatedDefinition`, and what it adds to each of its instances.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ClusterChoice, Condition, Settings, is_default, schema};

/// Serves a new kind, whose instances are rendered into resources in each member.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fedsync.io", version = "v1alpha1", kind = "FederatedDefinition")]
#[kube(shortname = "fd", category = "fedsync", status = "DefinitionStatus")]
#[kube(doc = "Serves a new kind, whose instances are rendered into resources in each member.")]
pub struct DefinitionSpec {
    /// The new kind: apiVersion, kind, and spec and status in SimpleSchema.
    #[schemars(schema_with = "schema::object")]
    pub schema: Value,
    /// The resources of each instance: an id, and a template or an externalRef.
    #[serde(default)]
    #[schemars(schema_with = "schema::objects")]
    pub resources: Vec<Value>,
    pub federation: DefinitionFederation,
}

/// How every instance is propagated.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DefinitionFederation {
    #[serde(flatten)]
    pub settings: Settings,
    /// Let namespaced instances read and write outside their namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unconfined: bool,
}

/// How this instance is propagated.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstanceFederation {
    /// Narrows the definition's placement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<ClusterChoice>,
    /// No writes and no pruning. Deleting the instance still cleans up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DefinitionStatus {
    /// The generation that this status is about.
    #[serde(default)]
    pub observed_generation: i64,
    /// A digest of the definition that is in force.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// Ready says whether its kind is served.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The name of the CRD that serves the kind.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub crd: String,
    /// Resource ids in the order of their dependencies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topological_order: Vec<String>,
    /// How many instances its kind has.
    #[serde(default)]
    pub instances: u32,
    /// Instances that are Synced at the current revision.
    #[serde(default)]
    pub updated_instances: u32,
}
