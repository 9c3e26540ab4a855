//! Explains the copies that a source holds back from deletion: why they stay, and the two ways on.

use serde::Serialize;

use super::advice::{Case, Finding};
use crate::{
    api::{ClusterStatus, CopySet, Reason},
    plan::is_fault,
    view::{
        objects::{SourceView, known_reason},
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
    let mut fix = cures(source, &set);
    fix.push(format!("or approve, to remove {} all the same", count(set.count as usize, "copy")));
    Some(HeldDeletes { finding: Finding { fix, ..case.finding() }, set })
}

/// A slip shows in the reason of the source, and a refused replacement in that of the member.
fn cures(source: &SourceView, set: &CopySet) -> Vec<String> {
    let is_slip = |reason| matches!(reason, Some(Reason::NoClusters | Reason::UnknownCluster));
    let (conditions, entries) = (&source.status.conditions, &source.status.clusters);
    let slipped = conditions.iter().map(known_reason).chain(entries.iter().map(|entry| entry.reason)).any(is_slip);
    let is_refused = |entry: &&ClusterStatus| {
        let has_refusal = entry.reason.is_some_and(|reason| is_fault(reason) && reason != Reason::DeletesHeld);
        has_refusal && !entry.object.is_empty() && set.objects.iter().any(|copy| copy.member == entry.name)
    };
    let refused: Vec<String> =
        entries.iter().filter(is_refused).map(|it| format!("{} in {}", it.object, it.name)).collect();
    let mut cures = Vec::new();
    if slipped {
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
