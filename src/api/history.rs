//! What a source's status says of its earlier revisions.

use compact_str::CompactString;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// As in status.revision.
    #[schemars(with = "String")]
    pub revision: CompactString,
    /// As in status.version.
    #[serde(default, skip_serializing_if = "CompactString::is_empty")]
    #[schemars(with = "String")]
    pub version: CompactString,
    /// When it last became the source's revision.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// What became of it.
    pub outcome: Outcome,
    /// Its outcome was Stable once, and no longer is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_stable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    Progressing,
    Stable,
    Failed,
    RolledBack,
    Superseded,
}

/// A rollback that is in effect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollbackStatus {
    /// The spec's revision, which members do not get.
    #[schemars(with = "String")]
    pub from: CompactString,
    /// The revision that they get instead.
    #[schemars(with = "String")]
    pub to: CompactString,
    /// The stage that failed, if `onFailure: Rollback` started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<StageFailure>,
    /// It lasts while this is the value of fedsync.io/rollback or, after a failure, of fedsync.io/retry.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub annotation: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageFailure {
    /// The stage that failed.
    pub stage: String,
    /// Names the member and the object.
    pub message: String,
}

impl HistoryEntry {
    pub fn has_been_stable(&self) -> bool {
        self.was_stable || self.outcome == Outcome::Stable
    }

    pub fn set_outcome(&mut self, outcome: Outcome) {
        (self.was_stable, self.outcome) = (self.has_been_stable() && outcome != Outcome::Stable, outcome);
    }
}

impl RollbackStatus {
    /// The `trigger` label of the metrics.
    pub fn trigger(&self) -> &'static str {
        if self.failure.is_some() { "failure" } else { "manual" }
    }
}

/// A revision as people read it: `5f1c9a02 (1.4.0)`.
pub fn with_version(history: &[HistoryEntry], revision: &str) -> String {
    match history.iter().find(|entry| entry.revision == revision && !entry.version.is_empty()) {
        Some(entry) => format!("{revision} ({})", entry.version),
        None => revision.into(),
    }
}
