//! Turns a decision into orders, and sends a member only those that differ from its last.

use std::{sync::Arc, time::Instant};

use super::{
    decide::Decision,
    history::note_outcome,
    hold::SourceHold,
    member_placement::{Answer, MemberPlacement, Origin, SentOrder},
    note::Note,
    repair::intent,
    roster::{Enrolled, Roster},
    source::Source,
    spec::Lifecycle,
};
use crate::{
    api::{Drift, Reason, State},
    protocol::{ApplyOptions, Assignment, Instruction, Intent, Order},
    rules::Safeguard,
};

/// What all orders of one plan have in common.
pub struct Dispatch<'a> {
    /// The last sequence number given out.
    pub seq: &'a mut u64,
    pub bulk: bool,
    pub seen: Instant,
}

#[derive(Debug, Default)]
pub struct Committed {
    /// By member.
    pub instructions: Vec<(Arc<str>, Instruction)>,
    /// Some member has something new to answer, or is let go.
    pub renewed: bool,
    /// Some member is now held for a stated reason, or no longer is. Dependents see such a member as not Ready.
    pub notes_changed: bool,
}

/// Records `decision` in the source.
pub fn commit(source: &mut Source, decision: Decision, roster: &Roster, mut dispatch: Dispatch<'_>) -> Committed {
    source.rollout_and_split = decision.rollout_and_split.map(Box::new).or(source.rollout_and_split.take());
    source.placement.failure = source.placement.failure.take().or(decision.failure.map(Box::new));

    let mut committed = Committed::default();
    let mut members = std::mem::take(&mut source.members);
    let (mut decided, mut assignments) = (decision.assignments.into_iter(), Vec::with_capacity(members.len()));
    members.retain_mut(|member| {
        let Some(((assignment, note), enrolled)) = decided.next().zip(roster.members.get(&member.name)) else {
            return false;
        };
        if is_finished(source, member) {
            if member.order.is_some() {
                committed.instructions.push((member.name.clone(), Instruction::Withdraw));
                committed.renewed = true;
            }
            return false;
        }
        member.source_hold.take_if(|hold| !hold.outlasts(source.spec.generation, &assignment, note.as_ref()));
        let intent = intent(source, member, (&assignment, note.as_ref()), roster);
        match &assignment {
            // It still runs what it did, and may be placed there again before it thaws.
            Assignment::Remove { .. } if intent.preserves() => {}
            Assignment::Remove { .. } => (member.written, member.share) = Default::default(),
            Assignment::Apply { share, .. } => (member.may_hold, member.share) = (true, *share),
            Assignment::Hold { .. } => {}
        }
        let note = shown_note(member, enrolled, note);
        committed.notes_changed |= member.note.is_some() != note.is_some();
        member.note = note.map(Box::new);
        assignments.push((assignment, intent, enrolled));
        true
    });
    let approval = source.spec.approve_deletes.as_deref();
    source.hold = SourceHold::join(source.hold.as_deref(), &mut members, approval).map(Box::new);
    for (member, (assignment, intent, enrolled)) in members.iter_mut().zip(assignments) {
        let options = options(source, member, intent, enrolled, roster);
        send(source, member, assignment, options, &mut dispatch, &mut committed);
    }
    members.shrink_to_fit();
    source.awaited = members.iter().filter(|member| member.is_awaited()).count().try_into().unwrap_or(u32::MAX);
    source.members = members;
    note_outcome(source);
    committed
}

/// For a source that is gone from the host. What was not cleaned up stays, as strays.
pub fn final_instructions(source: &mut Source) -> Vec<(Arc<str>, Instruction)> {
    let last = |member: MemberPlacement| match member.may_have_copies() {
        true => Some((member.name, Instruction::SourceMissing)),
        false => member.order.is_some().then_some((member.name, Instruction::Withdraw)),
    };
    std::mem::take(&mut source.members).into_iter().filter_map(last).collect()
}

/// An emptied member stays until it is off the record, or the next plan would open it again.
fn is_finished(source: &Source, member: &MemberPlacement) -> bool {
    !member.placed && (!member.may_hold || (member.is_gone() && !source.record.stored().has_member(&member.name)))
}

fn shown_note(member: &MemberPlacement, enrolled: &Enrolled, note: Option<Note>) -> Option<Note> {
    if member.is_suspect() && note.as_ref().is_none_or(|note| note.state == State::Removing) {
        // The worker's own words would tell a tenant about a cluster that it may not reach.
        let message = "no tenancy rule lets the source reach this cluster; any copies there are being removed";
        Some(Note::new(State::Removing, Reason::NotAllowed, message))
    } else if enrolled.is_suspending {
        let message = "the member is to be suspended, and its agent has not confirmed that; it may still repair, \
                       unless a copy has the annotation fedsync.io/suspend";
        Some(Note::new(State::Waiting, Reason::InputsPending, message))
    } else if enrolled.suspended {
        Some(Note::new(State::Suspended, Reason::Suspended, "the member is suspended"))
    } else if enrolled.is_out_of_reach && note.as_ref().is_some_and(|note| note.state == State::Suspended) {
        let message = "the source is suspended, but the member's agent may not know that, and may still repair";
        Some(Note::new(State::Suspended, Reason::Suspended, message))
    } else {
        note
    }
}

fn send(
    source: &Source,
    member: &mut MemberPlacement,
    assignment: Assignment,
    options: ApplyOptions,
    dispatch: &mut Dispatch<'_>,
    committed: &mut Committed,
) {
    let approved = member.source_hold.as_ref().filter(|hold| hold.approved).map(|hold| hold.copies.id);
    let same_work = member.order.as_ref().filter(|sent| {
        let apart_from_holds =
            ApplyOptions { held: sent.options.held, hooks: sent.options.hooks.clone(), ..options.clone() };
        !sent.outdated && is_same(&sent.assignment, &assignment) && *sent.options == apart_from_holds
    });
    if same_work.is_some_and(|sent| *sent.options == options && sent.approved.as_deref() == approved.as_ref()) {
        return;
    }
    *dispatch.seq += 1;
    let seq = *dispatch.seq;
    let first = same_work.map_or(seq, |sent| sent.seqs.start);
    if first == seq {
        member.answer = Answer::Silent;
        committed.renewed = true;
    }
    // Most members get equal options, and then share them.
    let options = match committed.instructions.last() {
        Some((_, Instruction::Order(earlier))) if *earlier.options == options => earlier.options.clone(),
        _ => Arc::new(options),
    };
    let repaired = match &assignment {
        Assignment::Apply { revision, .. } if options.intent.preserves() => source.spec.stored(revision.id()),
        _ => None,
    };
    let order = Order {
        seq,
        assignment: assignment.clone(),
        options: options.clone(),
        inputs: repaired.map_or_else(|| member.inputs.clone(), |past| member.inputs.joined(&past.built.inputs)),
        last_prune: member.last_prune.clone(),
        kinds: source.record.stored().kinds.clone().filter(|_| !member.is_suspect()),
        approved,
        bulk: dispatch.bulk,
        seen: dispatch.seen,
    };
    committed.instructions.push((member.name.clone(), Instruction::Order(order)));
    let approved = approved.map(Box::new);
    member.order = Some(SentOrder { seqs: first..seq + 1, assignment, options, approved, outdated: false });
}

fn options(
    source: &Source,
    member: &MemberPlacement,
    intent: Intent,
    enrolled: &Enrolled,
    roster: &Roster,
) -> ApplyOptions {
    let may_adopt = roster.may_adopt(&source.key, enrolled);
    // An entry has taken the cluster over from one that was renamed or has vanished, and nobody has looked at that.
    let is_inherited = (member.inherited || (enrolled.origin.is_some() && member.origin == Origin::Found))
        && Safeguard::Inherited.is_on();
    let (spec, settings) = (&source.spec, source.spec.settings.as_deref());
    ApplyOptions {
        uid: source.uid.clone(),
        generation: spec.generation,
        identity: source.placement.identity.clone(),
        adopt: may_adopt && settings.is_some_and(|settings| settings.adopt),
        may_adopt,
        create_namespace: settings.is_some_and(|settings| settings.create_namespace),
        strict: settings.is_some_and(|settings| settings.drift == Drift::Strict),
        deletion_policy: spec.cleanup.policy,
        spared: spec.cleanup.spared.clone(),
        orphan_all: source.life == Lifecycle::Uninstalling,
        deleting: source.is_deleting(),
        held: member.held > 0 || is_inherited,
        retry: spec.retry.clone(),
        is_v2: spec.cleanup.is_v2,
        feeds: spec.cleanup.feeds.clone(),
        restart_on_change: settings.is_some_and(|settings| settings.restart_on_change),
        hooks: member.hooks.as_ref().and_then(|_| source.status.entry(&member.name)?.hooks.clone()),
        intent,
    }
}

fn is_same(old: &Assignment, new: &Assignment) -> bool {
    use Assignment::*;
    match (old, new) {
        (Apply { revision: a, share: x }, Apply { revision: b, share: y }) => {
            // That of a member which waits is made anew in each plan.
            let is_equal = || a.knows_coming().is_some() && (a.fingerprint(), a.id()) == (b.fingerprint(), b.id());
            (Arc::ptr_eq(a, b) || is_equal()) && x == y
        }
        (Hold { revision: a, recorded: x, placed: p }, Hold { revision: b, recorded: y, placed: q }) => {
            a.as_ref().map(Arc::as_ptr) == b.as_ref().map(Arc::as_ptr) && (x, p) == (y, q)
        }
        (Remove { kinds: a, recorded: x, slip: s }, Remove { kinds: b, recorded: y, slip: t }) => {
            (a, x, s) == (b, y, t)
        }
        _ => false,
    }
}
