//! `MemberCluster`: what fedsync knows about a registered cluster.

use std::sync::Arc;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, CopySet, Labels, MemberOrigin, Reason, agent::AgentStatus, is_default};

/// Empty: clusters are registered in fedsync's config file, or by its inventories.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fedsync.io", version = "v1alpha1", kind = "MemberCluster")]
#[kube(shortname = "mc", category = "fedsync", status = "MemberStatus")]
#[kube(doc = "The state of a registered cluster. fedsync makes one for each.")]
pub struct MemberClusterSpec {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    /// Ready says whether the member answers and accepts the credentials.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The labels that selectors see.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Set if an inventory has registered the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Arc<MemberOrigin>>,
    /// Set while an agent serves the member, and afterwards until that has let go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentStatus>,
    /// The Kubernetes version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The UID of the member's kube-system namespace, where readable.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// Nothing is written to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspended: bool,
    /// No source is placed in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drained: bool,
    /// The freeze that is in effect. Of several, the one that ends last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frozen: Option<FreezeStatus>,
    /// Its copies. These counts may trail by a few seconds.
    #[serde(default)]
    pub counts: Counts,
    /// What holds copies back, largest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blockers: Vec<BlockerStatus>,
    /// Copies whose owner does not exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strays: Option<CopySet>,
    /// Deletions that wait for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_deletes: Option<CopySet>,
    /// Why fedsync refuses its config file, and runs on the last good one. Only the first member in that has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_refused: Option<String>,
    /// The kinds of which this member may hold copies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<RecordedKind>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FreezeStatus {
    /// Its name in the config file; empty for a freeze by hand.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Absent if no end is in sight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    /// Why it is frozen.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

impl std::fmt::Display for FreezeStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the member is frozen")?;
        self.until.iter().try_for_each(|until| write!(f, " until {until}"))?;
        match (self.name.as_str(), self.note.as_str()) {
            ("", "") => f.write_str(", by hand"),
            ("", note) => write!(f, ", by hand: {note}"),
            (name, _) => write!(f, ", by the freeze {name} in the config file"),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// All copies.
    #[serde(default)]
    pub copies: u32,
    /// Those that a failure holds back.
    #[serde(default)]
    pub blocked: u32,
    /// Those that are written but not healthy.
    #[serde(default)]
    pub unready: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlockerStatus {
    /// Why the member refuses, in one word.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// What the refusal covers, such as a quota or a kind in a namespace.
    pub scope: String,
    /// The member's own words.
    pub message: String,
    /// How many objects it holds.
    pub objects: u32,
    /// A few of their sources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// When it first refused.
    #[schemars(with = "String")]
    pub since: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct RecordedKind {
    /// Empty for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The kind's name.
    pub kind: String,
    /// Set where the credentials may not list the kind across the cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
}
