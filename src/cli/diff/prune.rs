//! What the host would tell a member about a source's prune there, by the host's own code.

use super::{edits::Placed, writes::Context};
use crate::{
    model::Inputs,
    plan::{self, PruneFacts, Verdict},
    rules::{self, LastPrune},
};

pub struct Prune {
    pub last: LastPrune,
    /// The host's and the member's, once the files are applied.
    pub inputs: Inputs,
    pub slip: bool,
}

impl Prune {
    /// `rendered` are the inputs of the source's rendering for this member.
    pub fn new(context: &Context<'_>, rendered: &Inputs) -> Self {
        let (edit, new) = (context.edit, context.placed);
        // Where the status lacks the last prune, the daemon has made it up from the source as it is now.
        let old = edit.old.as_ref().map_or((new, edit.generation), |old| (old, edit.stored_generation));
        let (before, there_before) = facts(context, old);
        let last = before.last_prune(&edit.status, &there_before);
        let (after, there) = facts(context, (new, edit.generation));
        Self { inputs: after.inputs(&there).joined(rendered), slip: after.slip(&last, &there).is_some(), last }
    }
}

fn facts<'a>(
    context: &Context<'a>,
    (placed, generation): (&'a Placed, i64),
) -> (PruneFacts<'a>, plan::MemberFacts<'a>) {
    let (edit, member) = (context.edit, context.facts);
    let (draft, survey, cluster) = (&placed.draft, &placed.survey, &member.cluster);
    let there = plan::MemberFacts {
        name: &cluster.name,
        labels: rules::labels_input(cluster),
        placed: survey.verdicts.get(member.index) == Some(&Verdict::Chosen),
        excluded: member.drained || context.tenancy().is_some_and(|it| !it.reaches(edit.key.namespace(), cluster)),
        relabelled: !member.status.labels.is_empty() && member.status.labels != cluster.labels,
    };
    (PruneFacts::new(&edit.key, generation, draft.revision.id(), &draft.inputs, &survey.facts), there)
}
