//! A source's revisions, with what became of each and where each runs.

use serde::Serialize;

use super::{names::full_name, objects::SourceView, severity::Tone};
use crate::api::{HistoryEntry, Outcome, RollbackStatus};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History<'a> {
    pub source: String,
    revision: &'a str,
    stable_revision: &'a str,
    pub rollback: Option<&'a RollbackStatus>,
    pub history: Vec<Row<'a>>,
}

#[derive(Serialize)]
pub struct Row<'a> {
    #[serde(flatten)]
    pub entry: &'a HistoryEntry,
    /// Those where it is the last that was written in full.
    pub members: Vec<&'a str>,
    /// `spec`, `stable`, both or neither.
    #[serde(skip)]
    pub roles: Vec<&'static str>,
}

impl<'a> History<'a> {
    pub fn of(source: &'a SourceView) -> Self {
        let status = &source.status;
        let row = |entry: &'a HistoryEntry| {
            let members = status.clusters.iter().filter(|member| member.revision == entry.revision);
            let roles = [(&status.revision, "spec"), (&status.stable_revision, "stable")];
            let roles = roles.iter().filter(|(id, _)| entry.revision == *id).map(|(_, role)| *role).collect();
            Row { entry, members: members.map(|member| member.name.as_str()).collect(), roles }
        };
        Self {
            source: full_name(&source.key),
            revision: &status.revision,
            stable_revision: &status.stable_revision,
            rollback: status.rollback.as_deref(),
            history: status.history.iter().map(row).collect(),
        }
    }
}

impl Row<'_> {
    pub fn tone(&self) -> Tone {
        match self.entry.outcome {
            Outcome::Stable => Tone::Good,
            Outcome::Progressing => Tone::Wait,
            Outcome::Failed | Outcome::RolledBack => Tone::Bad,
            Outcome::Superseded => Tone::Plain,
        }
    }
}
