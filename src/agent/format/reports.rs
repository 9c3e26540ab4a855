//! What an agent says of its sources, spread over a fixed set of Secrets. The first of those has its `Summary`,
//! whose `kinds_version` is 1 if its kinds are a worker's, and otherwise 0.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::envelope::{Envelope, SECRET_LIMIT};
use crate::{
    api::agent::REPORTS,
    model::{Hash, SourceKey},
    protocol::{MemberResult, Report},
    rules::LastPrune,
};

/// The label of those Secrets.
pub const REPORT: &str = "report";
/// The summary's place in [`REPORTS`].
pub const SUMMARY: usize = 0;
/// The most that one of them may unpack to.
pub const REPORT_LIMIT: usize = 2 << 20;

/// By source.
pub type Answers = BTreeMap<String, Answer>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// Its `seq` is the id of the entry that it answers.
    pub report: Option<Report>,
    /// Of the source's UID. This and the next are for the agent's own next start.
    pub uid: u32,
    /// The last finished prune, unless the report has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_prune: Option<Arc<LastPrune>>,
}

impl Answer {
    pub fn last_prune(&self) -> Option<&Arc<LastPrune>> {
        match &self.report {
            Some(Report::Result { result, .. }) if result.pruned.is_some() => result.pruned.as_ref(),
            _ => self.earlier_prune.as_ref(),
        }
    }

    pub fn set_report(&mut self, report: Option<Report>) {
        let last = self.last_prune().cloned();
        (self.report, self.earlier_prune) = (report, None);
        self.earlier_prune = last.filter(|_| self.last_prune().is_none());
    }
}

/// The place in [`REPORTS`] of the Secret that has the source's answer.
pub fn place_of(source: &SourceKey) -> usize {
    1 + Hash::of_bytes(source.to_string().as_bytes()).prefix() as usize % (REPORTS.len() - 1)
}

/// Answers that do not fit lose their details. If that is not enough, the last are left out, and stay `Pending`.
pub fn seal_answers(number: u64, answers: &Answers) -> Envelope {
    let sealed = |answers: &Answers| {
        let json = serde_json::to_vec(answers).ok().filter(|json| json.len() <= REPORT_LIMIT)?;
        Some(Envelope::of_json(number, &json)).filter(|it| it.compressed.len() <= SECRET_LIMIT)
    };
    sealed(answers).unwrap_or_else(|| {
        let mut answers = answers.clone();
        for answer in answers.values_mut() {
            if let Some(Report::Result { result, objects, .. }) = &mut answer.report {
                let bare = MemberResult { problems: None, warnings: Vec::new(), outputs: None, ..(**result).clone() };
                (*result, *objects) = (bare.into(), None);
            }
        }
        loop {
            match sealed(&answers) {
                Some(envelope) => return envelope,
                None => (0..=answers.len() / 8).for_each(|_| drop(answers.pop_last())),
            }
        }
    })
}
