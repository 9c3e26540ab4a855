//! `FederatedResource`, `ClusterFederatedResource`, and the settings that all sources share.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ClusterChoice, ContentEntry, LabelSelector, SourceStatus, is_default, schema};

pub const FEDERATED_RESOURCE: &str = "FederatedResource";
pub const CLUSTER_FEDERATED_RESOURCE: &str = "ClusterFederatedResource";
pub const DEFAULT_HISTORY_LIMIT: u32 = 10;
const MAX_HISTORY_LIMIT: u32 = 100;

/// Objects to keep in the namespace of the same name in member clusters.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fedsync.io", version = "v1alpha1", kind = "FederatedResource", namespaced)]
#[kube(shortname = "fr", category = "fedsync", status = "SourceStatus")]
#[kube(doc = "Objects to keep in the namespace of the same name in member clusters.")]
#[serde(rename_all = "camelCase")]
pub struct SourceSpec {
    /// Whole manifests, of any kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::objects")]
    pub resources: Vec<Value>,
    /// Objects on the host that serve as templates, followed live.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<TemplateRef>,
    /// Helm charts and bundles of manifests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub content: Vec<ContentEntry>,
    /// For cluster-scoped sources: the namespace of a chart, and of the namespaced objects that name none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub target_namespace: String,
    #[serde(flatten)]
    pub settings: Settings,
}

/// How a source is propagated, whatever its content.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub placement: Placement,
    /// Changes for some clusters, applied in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    /// Evaluate ${...} expressions over `cluster` in resources and overrides.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expand: bool,
    /// Fields that are set on creation; after that the live value stands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub create_only: Vec<CreateOnly>,
    /// Rules that say when a copy is healthy, in place of kstatus.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health: Vec<HealthRule>,
    /// Create the namespace where it is missing. It is never deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub create_namespace: bool,
    /// Take over an existing object that no source owns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// What happens to a copy that is no longer wanted: Delete (the default) or Orphan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
    /// What happens to a field that someone adds to a copy with kubectl. With Repair (the default) it stays and
    /// is shown as a warning. Strict removes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Drift,
    /// Roll a workload when a ConfigMap or a Secret of this source that its pods use is changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart_on_change: bool,
    /// No writes and no pruning. Deleting the source still cleans up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The ServiceAccount to impersonate in members.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub service_account_name: String,
    /// The namespace of that ServiceAccount, for cluster-scoped sources.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub service_account_namespace: String,
    /// In each member, wait until these sources are Ready there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<Dependency>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Replicas>,
    /// How many revisions are stored, to repair members that wait and to roll back. The default is 10 with
    /// `rollout` or `content`, and else 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 100))]
    pub history_limit: Option<u32>,
}

impl Settings {
    /// `historyLimit` with its default, for a source without `content`.
    pub fn revisions_kept(&self) -> usize {
        let default = if self.rollout.is_some() { DEFAULT_HISTORY_LIMIT } else { 0 };
        self.history_limit.unwrap_or(default).min(MAX_HISTORY_LIMIT) as usize
    }
}

/// The clusters that get copies.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.clusters) || has(self.clusterSelector)",
    "message": "give clusters or clusterSelector; clusterSelector: {} is every cluster",
}]))]
pub struct Placement {
    #[serde(flatten)]
    pub choice: ClusterChoice,
    /// For cluster-scoped sources: one copy in each matching namespace of each member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
}

/// Host objects of one kind, by name or by label.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.name) != has(self.selector)",
    "message": "give either name or selector",
}]))]
pub struct TemplateRef {
    /// The API version of the host objects.
    pub api_version: String,
    /// Their kind.
    pub kind: String,
    /// For cluster-scoped sources. A namespaced source reads only its own namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// One object's name, in place of a selector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// Finding nothing is no error.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// Also take the ConfigMaps, exported Secrets and ServiceAccount that a workload names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub references: bool,
}

/// Chooses among a source's objects. An object must match each field that is given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// Only objects of this API group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Only objects of this kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Only objects in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Only objects of this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Override {
    #[serde(flatten)]
    pub choice: ClusterChoice,
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Target,
    /// An RFC 6902 JSON Patch, applied after `merge`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::json_patch")]
    pub patch: Vec<Value>,
    /// An RFC 7386 merge patch, except that lists whose items have distinct names merge by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::object")]
    pub merge: Option<Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CreateOnly {
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Target,
    /// JSON Pointers, such as /data/seed.
    pub paths: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthRule {
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Target,
    /// ${...} conditions over `self`, the live copy. All must hold.
    pub ready_when: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Orphan,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Drift {
    #[default]
    Repair,
    Strict,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// The other source's kind. The default is this source's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// For cluster-scoped sources that depend on a namespaced one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The other source's name.
    pub name: String,
}

/// Rolls each new revision out in stages.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// A cluster joins the first stage that it matches; the rest go last.
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub stages: Vec<Stage>,
    /// A stage that has started and is not Ready after this long has failed, such as 10m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    /// What follows when a stage fails: Hold (the default), or Rollback to the stable revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Hold,
    Rollback,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    /// What the status and an approval call it.
    #[schemars(length(max = 63), regex(pattern = "^[a-zA-Z0-9]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?$"))]
    pub name: String,
    #[serde(flatten)]
    pub choice: ClusterChoice,
    /// How long the stage must stay Ready before the next one starts, such as 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<String>,
    /// How many of its clusters may be updating at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_concurrent: Option<u32>,
    /// How many of its clusters may be not Ready without holding up the next stage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_not_ready: u32,
    /// The stage starts only once it is approved for the revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: bool,
}

/// Splits a workload's replicas among the members.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    /// The workload. Its spec.replicas, before overrides, is the total.
    pub target: Target,
    /// A cluster takes the first entry that it matches. With none given, shares are equal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), extend("x-kubernetes-validations" = [{
        "rule": "size(self) == 0 || self.exists(entry, !has(entry.weight) || entry.weight > 0)",
        "message": "at least one weight must be above zero",
    }]))]
    pub weights: Vec<Weight>,
    /// Move the share of a member that has been unreachable, or short of pod quota, for this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover_after: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.min) || !has(self.max) || self.min <= self.max",
    "message": "min must not be above max",
}]))]
pub struct Weight {
    #[serde(flatten)]
    pub choice: ClusterChoice,
    /// The default is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<u32>,
    /// The fewest replicas that each of these members gets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min: u32,
    /// The most that each gets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<u32>,
}
