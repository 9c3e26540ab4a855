//! Explains the copies that a source holds back from deletion: why they stay, and the two ways on.

use serde::Serialize;

use super::{advice::Case, finding::Finding};
use crate::{
    api::{CopySet, Reason},
    view::{
        objects::SourceView,
        text::{count, some_of},
    },
};

#[derive(Serialize)]
pub struct HeldDeletes {
    #[serde(flatten)]
    pub set: CopySet,
    pub finding: Finding,
}

/// `target` is what a fedsync command takes to name the source.
pub fn held_deletes(source: &SourceView, target: &str, host_flags: &str) -> Option<HeldDeletes> {
    let set = CopySet::clone(source.status.held_deletes.as_ref()?);
    let condition = source.condition("DeletesHeld");
    let case = Case {
        since: condition.map(|condition| condition.last_transition_time),
        target,
        host_flags,
        held_by_source: true,
        ..Case::new(Reason::DeletesHeld, condition.map_or("", |condition| &condition.message))
    };
    let mut fix = cures(source);
    fix.push(format!("or approve, to remove {} all the same", count(set.count as usize, "copy")));
    Some(HeldDeletes { finding: Finding { fix, ..case.finding() }, set })
}

fn cures(source: &SourceView) -> Vec<String> {
    let holding = |slip: bool| {
        let entries = source.status.clusters.iter();
        entries.filter(move |entry| entry.source_hold.as_ref().is_some_and(|hold| hold.slip == slip))
    };
    let refused = holding(false).filter(|entry| !entry.object.is_empty());
    let refused: Vec<String> = refused.map(|entry| format!("{} in {}", entry.object, entry.name)).collect();
    let mut cures = Vec::new();
    if holding(true).next().is_some() {
        cures.push("correct the placement, which chooses no cluster or names an unknown one".into());
    }
    if !refused.is_empty() {
        cures.push(format!(
            "get the replacement accepted ({}); the old copies then go by themselves",
            some_of(refused, 3)
        ));
    }
    if cures.is_empty() {
        cures.push("correct what the message names, or undo the edit".into());
    }
    cures
}
