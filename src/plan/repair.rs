//! Looks after a member that waits: it is repaired at the revision that it runs, and a new one gets the stable one.

use std::{collections::HashMap, sync::Arc};

use super::{
    fleet::{self, Dependencies, Sources},
    freeze,
    member_placement::MemberPlacement,
    note::{Note, Repair, RepairState},
    roster::Roster,
    source::Source,
    spec::Content,
};
use crate::{
    api::{Reason, ShareStatus, State},
    model::{Failure, Hash},
    protocol::{Assignment, Intent},
    render::Revision,
};

/// Makes the repairs of one plan. Members that stand alike share the work.
pub(super) struct Repairs<'a, S> {
    source: &'a Source,
    roster: &'a Roster,
    dependencies: &'a Dependencies,
    others: &'a S,
    /// As decided for the source's own revision.
    split: &'a [ShareStatus],
    /// By the fingerprints of what a member runs and waits for: the two as one, and the replicas of the former.
    revisions: HashMap<(Hash, Option<Hash>), (Arc<Revision>, Total)>,
    /// By the total: one for each entry of `split`.
    shares: HashMap<u32, Vec<u32>>,
}

type Total = Result<Option<u32>, Failure>;

impl<'a, S: Sources> Repairs<'a, S> {
    pub fn new(
        source: &'a Source,
        roster: &'a Roster,
        dependencies: &'a Dependencies,
        others: &'a S,
        split: &'a [ShareStatus],
    ) -> Self {
        Self { source, roster, dependencies, others, split, revisions: HashMap::new(), shares: HashMap::new() }
    }

    /// What takes the place of the hold that `note` explains, if anything can. The note is told either way.
    pub fn assign(&mut self, member: &MemberPlacement, note: &mut Note) -> Option<Assignment> {
        let revision = self.revision_for(member, note.reason)?;
        let (assignment, state) = match self.order(member, revision) {
            Ok(Some(assignment)) => (Some(assignment), RepairState::Ordered),
            Ok(None) => (None, RepairState::Loading),
            Err(why) => (None, RepairState::Unable(why)),
        };
        note.repair = Some(Repair { revision: revision.into(), state });
        assignment
    }

    fn revision_for<'b>(&self, member: &'b MemberPlacement, reason: Reason) -> Option<&'b str>
    where
        'a: 'b,
    {
        use Reason::*;
        let (source, enrolled) = (self.source, self.roster.members.get(&member.name)?);
        let waits = matches!(reason, RolloutPending | ApprovalPending | DependencyNotReady);
        if !member.placed || enrolled.suspended || enrolled.duplicate.is_some() || source.spec.is_suspended() {
            None
        } else if !member.written.is_empty() {
            (waits || matches!(reason, DependencyMissing | Frozen | ContentUnavailable)).then_some(&member.written)
        } else {
            let stable = Some(&*source.ledger.as_ref()?.stable).filter(|stable| waits && !stable.is_empty());
            stable.filter(|_| {
                enrolled.freeze.is_none() && self.dependencies.are_there(&source.key, &member.name, self.others)
            })
        }
    }

    /// `None` while something is on its way.
    fn order(&mut self, member: &MemberPlacement, id: &str) -> Result<Option<Assignment>, Arc<str>> {
        let spec = &self.source.spec;
        if spec.revisions_kept() == Some(0) {
            return Err("it is not stored, since historyLimit is 0".into());
        }
        let Some(past) = spec.stored(id) else { return Ok(None) };
        let runs = match past.built.content_for(&member.name) {
            Content::Ready(runs) => runs,
            Content::Failed(failure) => return Err(failure.message.clone()),
            Content::Unknown => return Ok(None),
        };
        if !self.source.is_recorded(member) || !self.source.record.covers(&member.name, &past.built.kinds) {
            return self.source.record.refusal().map_or(Ok(None), |refusal| Err(refusal.message.clone()));
        }
        let coming = spec.wanted().content_for(&member.name).revision().filter(|_| self.source.failure().is_none());
        let both = self.revisions.entry((runs.fingerprint(), coming.map(|coming| coming.fingerprint())));
        let (revision, total) = both.or_insert_with(|| (runs.awaiting(coming).into(), runs.total_replicas())).clone();
        let total = total.map_err(|failure| failure.message)?;
        Ok(Some(Assignment::Apply { revision, share: total.map(|total| self.share(member, total)) }))
    }

    /// The member's part of the `total` that its own revision has.
    fn share(&mut self, member: &MemberPlacement, total: u32) -> u32 {
        let (source, roster, split) = (self.source, self.roster, self.split);
        let shares =
            self.shares.entry(total).or_insert_with(|| shares_of(total, source, roster, split).unwrap_or_default());
        let place = split.binary_search_by(|status| status.name.as_str().cmp(&member.name));
        place.ok().and_then(|place| shares.get(place).copied()).or(member.share).unwrap_or_default()
    }
}

fn shares_of(total: u32, source: &Source, roster: &Roster, split: &[ShareStatus]) -> Option<Vec<u32>> {
    if split.iter().map(|status| u64::from(status.share)).sum::<u64>() == u64::from(total) {
        return Some(split.iter().map(fleet::asked).collect());
    }
    let as_it_runs = |status: &ShareStatus| {
        let runs = source.member(&status.name).and_then(|member| member.share).unwrap_or_default();
        ShareStatus { share: runs.saturating_sub(status.extra), ..status.clone() }
    };
    let clusters = split.iter().map(|status| Some(&*roster.members.get(&*status.name)?.cluster));
    let (replicas, clusters) =
        (source.spec.settings.as_ref()?.replicas.as_ref()?, clusters.collect::<Option<Vec<_>>>()?);
    fleet::shares(&source.key, replicas, total, &clusters, &split.iter().map(as_it_runs).collect::<Vec<_>>()).ok()
}

/// What the entry of a member with this `repair` warns of. `None` until that is known.
pub(super) fn warning(member: &MemberPlacement, Repair { revision, state }: &Repair) -> Option<Option<String>> {
    let result = match state {
        RepairState::Loading => return None,
        RepairState::Unable(why) => return Some(Some(format!("{REPAIR} {revision} is not kept up meanwhile: {why}"))),
        RepairState::Ordered => member.result()?,
    };
    let cause = result.cause.as_ref().filter(|_| result.state != State::Synced);
    Some(cause.and_then(|cause| {
        let subject = if cause.object.is_empty() { String::new() } else { format!("{}: ", cause.object) };
        let why = match (result.state, cause.reason) {
            (_, Reason::Frozen) => "it is left as it is, since some copies here are of another revision",
            (State::Waiting, _) => return None,
            _ => &cause.message,
        };
        Some(format!("{REPAIR} {revision} is not kept up in full: {subject}{why}"))
    }))
}

/// How each such warning starts.
pub(super) const REPAIR: &str = "revision";

/// How far the member's order may go.
pub(super) fn intent(
    source: &Source,
    member: &MemberPlacement,
    (assignment, note): (&Assignment, Option<&Note>),
    roster: &Roster,
) -> Intent {
    let earlier = note.and_then(|note| note.repair.as_ref()).map(|repair| &*repair.revision);
    let past = earlier.or(source.spec.target()).and_then(|id| source.spec.stored(id));
    let generation = past.map_or(source.spec.generation, |past| past.generation);
    match assignment {
        Assignment::Apply { .. } if earlier.is_some() || freeze::against_writes(source, member, roster).is_some() => {
            Intent::Preserve { generation }
        }
        Assignment::Apply { .. } if past.is_some() => Intent::RollBack { generation },
        Assignment::Remove { .. } if freeze::against_removal(source, member, roster).is_some() => {
            Intent::Preserve { generation }
        }
        _ => Intent::Converge,
    }
}
