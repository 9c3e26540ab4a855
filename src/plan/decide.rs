//! Decides what a source wants of each member: to apply, to hold or to remove.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    clock::Now,
    fleet::{self, Dependencies, Gate, Presence},
    freeze,
    member_placement::{Answer, MemberPlacement, Origin},
    note::Note,
    repair::Repairs,
    roster::Roster,
    source::{RolloutAndSplit, Source},
    spec::{Content, Lifecycle},
};
use crate::{
    api::{Reason, Settings, State},
    model::{Failure, GroupKind, SourceKey},
    protocol::{Assignment, Cause, MemberResult},
    render::Revision,
    rules::Safeguard,
    source::settings::refuse,
};

/// What a decision may look at besides the source.
pub struct Context<'a> {
    pub now: Now,
    pub roster: &'a Roster,
    pub dependencies: &'a Dependencies,
    pub others: &'a dyn Others,
}

/// All sources, for decisions that span them.
pub trait Others {
    fn source(&self, key: &SourceKey) -> Option<&Source>;
    /// Whether the source's last plan has caught up with its spec, its inputs and the roster.
    fn is_planned(&self, key: &SourceKey) -> bool;
    /// Whether a source of this kind that is not found is known not to exist.
    fn is_listed(&self, kind: &GroupKind) -> bool;
    /// Instances that have not been listed yet, and may depend on the source.
    fn unread_dependents(&self, key: &SourceKey) -> Option<Unread<'_>>;
}

pub struct Unread<'a> {
    pub definition: &'a str,
    /// Reading them has failed, so the wait is worth showing.
    pub stuck: bool,
}

/// An assignment, and why if it is to hold. A member held without a note counts as one that has not answered yet.
type Noted = (Assignment, Option<Note>);

#[derive(Debug, Default)]
pub struct Decision {
    /// One for each of the source's members, in their order.
    pub(super) assignments: Vec<Noted>,
    /// A fault of the whole source that placement did not find.
    pub(super) failure: Option<Failure>,
    /// `None` leaves them as they are.
    pub(super) rollout_and_split: Option<RolloutAndSplit>,
    /// Decide again at this time.
    pub wake: Option<Instant>,
    /// Decide again when a member goes down or comes back.
    pub reads_health: bool,
}

/// Call it after `place`, and hand the result to `commit`.
pub fn decide(source: &Source, context: &Context<'_>) -> Decision {
    let assignments = source.members.iter().map(|member| assign(source, member, context)).collect();
    let mut decision = Decision { assignments, ..Decision::default() };
    let active = source.is_active();
    if let Some((settings, revision)) = source.spec.settings.as_deref().zip(source.spec.revision()).filter(|_| active)
        && (spans_members(settings) || source.rollout_and_split() != (None, &[][..]))
        && let Err(failure) = coordinate(source, settings, revision, context, &mut decision)
    {
        let held = |member| {
            (
                Assignment::Hold { revision: None, recorded: source.is_recorded(member), placed: member.placed },
                Some((&failure).into()),
            )
        };
        decision.assignments = source.members.iter().map(held).collect();
        decision.failure = Some(failure);
    }
    if let (Some(rollout), split) = source.rollout_and_split()
        && (!active && rollout.counting_since.is_some())
    {
        let mut rollout = rollout.clone();
        fleet::stop_counting(&mut rollout, context.now.wall);
        decision.rollout_and_split = Some(RolloutAndSplit { rollout: Some(rollout), split: split.to_vec() });
    }
    // Only now, so that a rollout or a split counts a member that is only waiting for its charts or for the record.
    for (noted, member) in decision.assignments.iter_mut().zip(&source.members) {
        let Assignment::Apply { revision, .. } = &mut noted.0 else { continue };
        match source.spec.wanted().content_for(&member.name) {
            _ if let Some(why) = frozen_out(source, member, context.roster) => {
                *noted = hold(source, member, Some(Note::new(State::Waiting, Reason::Frozen, why)));
            }
            Content::Ready(own) if source.is_recorded(member) => *revision = own.clone(),
            Content::Ready(_) => *noted = hold(source, member, source.record.refusal().map(Note::from)),
            Content::Failed(failure) => *noted = hold(source, member, Some((&**failure).into())),
            Content::Unknown => *noted = hold(source, member, None),
        }
    }
    let split = decision.rollout_and_split.as_ref().map_or(source.rollout_and_split().1, |decided| &decided.split);
    let mut repairs = Repairs::new(source, context.roster, context.dependencies, context, split);
    for ((assignment, note), member) in decision.assignments.iter_mut().zip(&source.members) {
        if let Some(repair) = note.as_mut().and_then(|note| repairs.assign(member, note)) {
            *assignment = repair;
        }
    }
    decision
}

/// The freeze that keeps the wanted revision from a member that does not have it.
fn frozen_out(source: &Source, member: &MemberPlacement, roster: &Roster) -> Option<String> {
    freeze::against_writes(source, member, roster)
        .filter(|_| source.spec.revision().is_some_and(|it| member.written != it.id()))
}

/// What the source wants of a member, before [`coordinate`] has its say.
fn assign(source: &Source, member: &MemberPlacement, context: &Context<'_>) -> Noted {
    let hold = |note| hold(source, member, note);
    match &source.life {
        Lifecycle::Live => {}
        Lifecycle::CheckingUninstall(failure) => {
            return hold(failure.as_deref().map(|failure| Note { state: State::Removing, ..failure.into() }));
        }
        Lifecycle::Deleting => return remove_in_order(source, member, context),
        Lifecycle::Uninstalling => return remove(source, member),
    }
    if let Some(failure) = source.failure() {
        return hold(Some(failure.into()));
    }
    if source.spec.is_suspended() {
        return hold(Some(Note::new(State::Suspended, Reason::Suspended, "the source is suspended")));
    }
    let Some(revision) = source.spec.revision() else { return hold(None) };
    if !member.placed && may_be_renamed(source, member) {
        let message =
            "it holds copies that were written under another name; if it was renamed, rename it in the placement too";
        return hold(Some(Note::new(State::Waiting, Reason::UnknownCluster, message)));
    }
    if !member.placed {
        return remove_in_order(source, member, context);
    }
    match context.roster.members.get(&member.name).and_then(|enrolled| enrolled.duplicate.as_ref()) {
        Some(failure) => hold(Some(failure.into())),
        None => (Assignment::Apply { revision: revision.clone(), share: None }, None),
    }
}

fn hold(source: &Source, member: &MemberPlacement, note: Option<Note>) -> Noted {
    let revision = source.spec.wanted().content_for(&member.name).revision();
    let revision = revision.filter(|_| member.placed && source.failure().is_none()).cloned();
    (Assignment::Hold { revision, recorded: source.is_recorded(member), placed: member.placed }, note)
}

fn remove(source: &Source, member: &MemberPlacement) -> Noted {
    // The worker would list any kind that it is given. Those that it lists anyway cover every copy that it wrote.
    let trusted = !member.is_suspect();
    let kinds = if trusted { source.possible_kinds().into() } else { Box::default() };
    let recorded = trusted && source.record.stored().kinds.is_some() && member.origin != Origin::Found;
    (Assignment::Remove { kinds, recorded, slip: member.slip.is_some() }, None)
}

/// Whether the member may be one that the placement names as it used to be called.
fn may_be_renamed(source: &Source, member: &MemberPlacement) -> bool {
    !member.is_removing() && member.origin == Origin::Found && source.placement.names_unknown
}

/// Removes the source once those that depend on it have left the member.
fn remove_in_order(source: &Source, member: &MemberPlacement, context: &Context<'_>) -> Noted {
    // Stopping halfway for a dependent that has only just come would help nobody.
    let under_way = member.is_removing() && member.answer != Answer::Silent && !member.is_held_by_slip();
    if under_way || !Safeguard::Dependents.is_on() {
        return remove(source, member);
    }
    let wait = |reason, message: &str| hold(source, member, Some(Note::new(State::Removing, reason, message)));
    let gate = context.dependencies.removal(&source.key, &member.name, context);
    match (gate, context.others.unread_dependents(&source.key)) {
        // Naming a dependent before all are listed would change the status twice at each restart.
        (_, Some(Unread { stuck: false, .. })) => hold(source, member, None),
        (Gate::Wait(cause), _) => wait(cause.reason, &cause.message),
        (_, Some(Unread { definition, .. })) => wait(
            Reason::DependentsRemain,
            &format!("instances of the definition {definition} may depend on it, and cannot be listed"),
        ),
        (_, None) => remove(source, member),
    }
}

fn spans_members(settings: &Settings) -> bool {
    settings.rollout.is_some() || settings.replicas.is_some() || !settings.depends_on.is_empty()
}

/// Lets `dependsOn`, `rollout` and `replicas` hold back, or give a share to, each member that would apply.
fn coordinate(
    source: &Source,
    settings: &Settings,
    revision: &Arc<Revision>,
    context: &Context<'_>,
    decision: &mut Decision,
) -> Result<(), Failure> {
    let all = decision.assignments.iter_mut().zip(&source.members);
    let (assignments, placed): (Vec<_>, Vec<_>) = all
        .filter(|((assignment, _), _)| matches!(assignment, Assignment::Apply { .. }))
        .filter_map(|(noted, member)| Some((noted, (member, context.roster.members.get(&member.name)?))))
        .unzip();
    let has_revision = |member: &MemberPlacement| *member.written == *revision.id();
    let names = placed.iter().map(|(member, _)| (&*member.name, has_revision(member)));
    let gates = context.dependencies.gates(&source.key, names, context);
    let rolls_back = source.spec.target().is_some();
    let gates =
        gates.into_iter().zip(&placed).map(|(gate, (member, _))| match frozen_out(source, member, context.roster) {
            Some(why) => Gate::wait(Reason::Frozen, why),
            None if rolls_back && !member.written.is_empty() => Gate::Open,
            None => gate,
        });
    let total = match total_replicas(source) {
        Some(total) => total?,
        None if settings.replicas.is_some() => return Ok(()),
        None => None,
    };
    let unrendered: Vec<_> = placed.iter().map(|(member, _)| unrendered(source, member)).collect();
    let facts = placed.iter().zip(gates).zip(&unrendered);
    let members = facts.map(|(((member, enrolled), dependencies), unrendered)| fleet::Member {
        cluster: &enrolled.cluster,
        suspended: enrolled.suspended,
        reach: enrolled.reach,
        result: unrendered.as_deref().or(member.result_for(revision)),
        has_revision: has_revision(member),
        dependencies,
        is_repaired: member.is_repaired(),
        repair_result: member.result().filter(|_| member.is_repaired()),
    });
    let (rollout, split) = source.rollout_and_split();
    let decided = fleet::decide(&fleet::Input {
        source: &source.key,
        settings,
        revision: revision.id(),
        rolls_back,
        total,
        approval: source.spec.approve.as_deref(),
        members: &members.collect::<Vec<_>>(),
        reach_counts: context.roster.members.values().map(|member| member.reach).collect(),
        rollout,
        split,
        now: context.now.wall,
    })?;

    for (index, ((noted, (member, _)), gate)) in assignments.into_iter().zip(placed).zip(&decided.gates).enumerate() {
        *noted = match gate {
            Gate::Open => (Assignment::Apply { revision: revision.clone(), share: decided.share(index) }, None),
            Gate::Unsure => hold(source, member, None),
            Gate::Wait(cause) => {
                let state = if cause.reason == Reason::DependencyCycle { State::Failed } else { State::Waiting };
                hold(source, member, Some(Note::new(state, cause.reason, &cause.message)))
            }
        };
    }
    let Now { instant, wall } = context.now;
    decision.wake =
        decided.wake.and_then(|wake| instant.checked_add(Duration::try_from(wake.duration_since(wall)).ok()?));
    decision.reads_health = settings.replicas.as_ref().is_some_and(|replicas| replicas.failover_after.is_some());
    decision.rollout_and_split = Some(RolloutAndSplit { rollout: decided.rollout, split: decided.split });
    Ok(())
}

/// The replicas to split. `None` until a chart that may hold the workload has been rendered for some member.
fn total_replicas(source: &Source) -> Option<Result<Option<u32>, Failure>> {
    let mut seen = HashSet::new();
    let distinct = source.spec.wanted().ready_revisions().filter(|revision| seen.insert(revision.fingerprint()));
    distinct.map(|revision| revision.total_replicas()).reduce(|one, other| match (one?, other?) {
        (one, other) if one == other => Ok(one),
        _ => {
            Err(refuse("replicas.target", "its spec.replicas is the total, and so must be the same for every cluster"))
        }
    })
}

/// Stands for the answer of a member for which a chart cannot be rendered.
fn unrendered(source: &Source, member: &MemberPlacement) -> Option<Box<MemberResult>> {
    let Content::Failed(failure) = source.spec.wanted().content_for(&member.name) else { return None };
    let Note { state, reason, message, .. } = Note::from(&**failure);
    let cause = Some(Cause { reason, object: String::new(), message });
    Some(MemberResult { state, cause, ..MemberResult::default() }.into())
}

impl fleet::Sources for Context<'_> {
    fn exists(&self, key: &SourceKey) -> bool {
        self.others.source(key).is_some() || !self.others.is_listed(key.kind())
    }

    fn presence(&self, key: &SourceKey, member: &str) -> Presence {
        let Some(source) = self.others.source(key) else { return Presence::Unknown };
        if source.is_deleting() {
            return Presence::NotReady;
        }
        if !self.others.is_planned(key) {
            return Presence::Unknown;
        }
        let Some(member) = source.member(member).filter(|member| member.placed) else { return Presence::NotPlaced };
        match (&member.note, member.result()) {
            (None, None) => Presence::Unknown,
            (None, Some(result)) if result.ready && source.spec.target().is_none() => Presence::Ready,
            (note, Some(result)) if result.ready && (note.is_none() || member.is_repaired()) => Presence::Behind,
            _ => Presence::NotReady,
        }
    }

    fn occupies(&self, key: &SourceKey, name: &str) -> bool {
        let Some(source) = self.others.source(key) else { return false };
        let Some(member) = source.member(name) else {
            let record = source.record.stored();
            let may_be_there = record.has_member(name) || (record.members.is_empty() && source.record.has_finalizer());
            return may_be_there && !self.others.is_planned(key);
        };
        // Where tenancy denies a source, it counts only on its way out. Otherwise a tenant could hold up
        // another's deletion for good, by suspending or breaking a source whose record names the member.
        let is_stopped = !source.is_deleting() && (source.spec.is_suspended() || source.failure().is_some());
        let is_leaving = !is_stopped && (member.confirmed || member.answer == Answer::Silent);
        member.may_have_copies() && (!member.denied || is_leaving)
    }
}
