//! The status of a source, alike for all kinds of source.

use std::{collections::BTreeMap, sync::Arc};

use compact_str::CompactString;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    CopySet, HistoryEntry, ObjectProblem, Positions, Reason, RollbackStatus, StageFailure, is_default, schema,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceStatus {
    /// The generation that this status is about.
    #[serde(default)]
    pub observed_generation: i64,
    /// Follows the spec, the definition, the templates and the content.
    #[serde(default, skip_serializing_if = "CompactString::is_empty")]
    #[schemars(with = "String")]
    pub revision: CompactString,
    /// The annotation fedsync.io/version, else the chart's version, the artifact's revision or the first image.
    #[serde(default, skip_serializing_if = "CompactString::is_empty")]
    #[schemars(with = "String")]
    pub version: CompactString,
    /// The last revision that was Ready in every stage.
    #[serde(default, skip_serializing_if = "CompactString::is_empty")]
    #[schemars(with = "String")]
    pub stable_revision: CompactString,
    /// Synced says whether every copy is written, and Ready whether all are healthy too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub totals: Totals,
    /// The objects that it puts in any member, such as ConfigMap/settings. The first 500.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<String>")]
    pub objects: Box<[CompactString]>,
    /// How many objects the source has, listed or not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object_count: u32,
    /// Sorted by name. If the list must be cut, failures are kept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterStatus>,
    /// What fedsync must remember of the members that `clusters` does not list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folded: Vec<FoldedClusters>,
    /// How far the rollout has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Box<RolloutStatus>>,
    /// How a split workload is shared out, sorted by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub split: Vec<ShareStatus>,
    /// Copies that stay because their replacement was refused, or because the placement looks mistyped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_deletes: Option<Box<CopySet>>,
    /// The newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Box<RollbackStatus>>,
    /// The annotations that have served their one time, with their values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub spent_annotations: BTreeMap<String, String>,
}

impl SourceStatus {
    /// The revision that members are to run.
    pub fn target_revision(&self) -> &str {
        self.rollback.as_ref().map_or(&self.revision, |rollback| &rollback.to)
    }

    pub fn entry(&self, member: &str) -> Option<&ClusterStatus> {
        self.clusters.get(self.clusters.binary_search_by(|entry| entry.name.as_str().cmp(member)).ok()?)
    }
}

/// Counts of clusters, complete even when the list is cut.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// The members that the source is placed in.
    #[serde(default)]
    pub clusters: u32,
    /// Those that hold all its copies.
    #[serde(default)]
    pub synced: u32,
    /// Those where all are healthy too.
    #[serde(default)]
    pub ready: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    #[schemars(with = "String")]
    pub r#type: CompactString,
    /// True, False or Unknown.
    #[schemars(with = "String")]
    pub status: CompactString,
    /// Why, in one word.
    #[schemars(with = "String")]
    pub reason: CompactString,
    /// The same for a person.
    #[serde(default)]
    pub message: String,
    /// The generation that it is about.
    #[serde(default)]
    pub observed_generation: i64,
    /// When its status last changed.
    #[schemars(with = "String")]
    pub last_transition_time: Timestamp,
}

impl Condition {
    /// Its reason, if that is one of [`Reason`]. `Pending` and `Removing` are not.
    pub fn known_reason(&self) -> Option<Reason> {
        Reason::ALL.iter().copied().find(|reason| reason.as_str() == self.reason)
    }
}

/// Where a source stands in one member.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum State {
    #[default]
    Pending,
    Waiting,
    Synced,
    Retrying,
    Failed,
    Suspended,
    Removing,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The member.
    #[schemars(with = "String")]
    pub name: CompactString,
    pub state: State,
    /// Every copy there is written and healthy.
    #[serde(default)]
    pub ready: bool,
    /// The last revision that was written there in full.
    #[serde(default, skip_serializing_if = "CompactString::is_empty")]
    #[schemars(with = "String")]
    pub revision: CompactString,
    /// Why it is not Ready, in one word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// The object that the reason is about.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub object: String,
    /// The same for a person.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When this reason first appeared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// What is not written or not healthy there: up to 10, failures before waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problems: Option<Arc<Vec<ObjectProblem>>>,
    /// How many objects have a problem there, listed or not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem_count: u32,
    /// Those of status.objects that this member does not get, by position from 0, such as 2,5-9. ? if not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub omitted_objects: Option<Positions>,
    /// What is worth knowing, and holds nothing back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The definition's status expressions, evaluated in this member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::object")]
    pub outputs: Option<Box<Value>>,
    /// This member's share of a split workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// The last generation whose deletions are finished in this member, or no longer count as asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pruned_generation: i64,
    /// A fingerprint of what else decided the set of copies then: labels, templates, a definition.
    #[serde(default, skip_serializing_if = "CompactString::is_empty")]
    #[schemars(with = "String")]
    pub pruned_inputs: CompactString,
    /// A fingerprint of the objects that were wanted then and not there. No later deletion waits for them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pruned_missing: String,
    /// Which hooks have run in this member, for which version of each chart and its values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub hooks: Option<Arc<String>>,
    /// Deletions in this member that wait for approval on its MemberCluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_deletes: u32,
    /// This member's part of the source's own `heldDeletes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_hold: Option<Box<HoldPart>>,
    /// It is stored in `folded`.
    #[serde(skip)]
    pub is_folded: bool,
}

impl ClusterStatus {
    pub fn problems(&self) -> &[ObjectProblem] {
        self.problems.as_deref().map_or(&[], Vec::as_slice)
    }

    /// How many more there are, for which the status has no room.
    pub fn unlisted_problems(&self) -> usize {
        (self.problem_count as usize).saturating_sub(self.problems().len())
    }

    /// Its own reason, as a problem.
    pub fn cause(&self) -> Option<ObjectProblem> {
        let listed = self.problems().iter().find(|it| it.object == self.object && Some(it.reason) == self.reason);
        Some(ObjectProblem {
            object: self.object.clone(),
            reason: self.reason?,
            message: self.message.as_str().into(),
            written: listed.map_or(self.state == State::Synced, |it| it.written),
            given_up: listed.is_some_and(|it| it.given_up),
            since: self.since,
        })
    }
}

/// Members that stand alike. The fields are those of an entry of `clusters`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FoldedClusters {
    pub state: State,
    /// As in an entry of clusters.
    pub ready: bool,
    /// As in an entry of clusters.
    #[serde(skip_serializing_if = "CompactString::is_empty")]
    #[schemars(with = "String")]
    pub revision: CompactString,
    /// As in an entry of clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// As in an entry of clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// As in an entry of clusters.
    #[serde(skip_serializing_if = "is_default")]
    pub pruned_generation: i64,
    /// As in an entry of clusters.
    #[serde(skip_serializing_if = "CompactString::is_empty")]
    #[schemars(with = "String")]
    pub pruned_inputs: CompactString,
    /// As in an entry of clusters.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub pruned_missing: String,
    /// As in an entry of clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub hooks: Option<Arc<String>>,
    /// As in an entry of clusters.
    #[serde(skip_serializing_if = "is_default")]
    pub held_deletes: u32,
    /// Each of them may lack some of status.objects.
    #[serde(skip_serializing_if = "is_default")]
    pub omits_objects: bool,
    /// For each member, a fingerprint of its name and one of its labels.
    pub members: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HoldPart {
    /// Of the held copies' UIDs. An approval names `status.heldDeletes.id`, not this.
    pub id: String,
    /// How many copies are held there.
    pub count: u32,
    /// They are held for the placement, not for a replacement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slip: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The revision that is rolled out.
    pub revision: String,
    /// The stage in progress. Absent once the rollout is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// When the stage became Ready and began to soak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub soak_start: Option<Timestamp>,
    /// The stage waits for `fedsync approve`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaiting_approval: bool,
    /// The clusters of a stage with `maxConcurrent` that have had their turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub started: Vec<String>,
    /// The stages that have passed. If absent, those before `stage` have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed: Option<Vec<String>>,
    /// Set while the stage has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<StageFailure>,
    /// Since when the stage's time counts towards `timeout`. Absent while that clock stands still.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub counting_since: Option<Timestamp>,
    /// What had been counted before that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counted_seconds: u32,
}

/// One member's part of a split workload. It is asked to run `share` plus `extra`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShareStatus {
    /// The member.
    pub name: String,
    /// Its own share, by the weights.
    #[serde(default)]
    pub share: u32,
    /// What it runs for members that have failed over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra: u32,
    /// The other members run its share as well.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_over: bool,
    /// Since when it has been in trouble or, if it has failed over, Ready again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
}
