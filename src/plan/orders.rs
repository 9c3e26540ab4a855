//! Turns a decision into assignments, and says which members the host must have on record.
//!
//! A member is written to only while it is on record, and leaves the record only once it is empty.

use std::{sync::Arc, time::Instant};

use super::{
    decide::Decision,
    member_placement::{Answer, MemberPlacement},
    note::Note,
    roster::Roster,
    source::Source,
    spec::Life,
};
use crate::{
    api::{Reason, State},
    protocol::{ApplyOptions, Assignment, Deletions, Instruction, Order},
    rules::LastPrune,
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
    /// Only those that differ from the last one sent.
    pub instructions: Vec<(Arc<str>, Instruction)>,
    /// Some member has something new to answer, or is let go.
    pub renewed: bool,
    /// Some member is now held for a stated reason, or no longer is. Dependents see such a member as not Ready.
    pub notes_changed: bool,
}

/// Records `decision` in the source's slots.
pub fn commit(source: &mut Source, decision: Decision, roster: &Roster, mut dispatch: Dispatch<'_>) -> Committed {
    source.placement.rollout_and_split =
        decision.rollout_and_split.map(Box::new).or(source.placement.rollout_and_split.take());
    source.placement.failure = source.placement.failure.take().or(decision.failure.map(Box::new));

    let mut committed = Committed::default();
    let mut assignments = decision.assignments.into_iter();
    let mut slots = std::mem::take(&mut source.members);
    slots.retain_mut(|slot| {
        let Some((assignment, mut note)) = assignments.next() else { return true };
        if is_finished(source, slot) {
            if slot.order.is_some() {
                committed.instructions.push((slot.name.clone(), Instruction::Withdraw));
                committed.renewed = true;
            }
            return false;
        }
        note_assignment(source, slot, &assignment);
        if roster.members.get(&slot.name).is_some_and(|member| member.suspended) {
            note = Some(Note::new(State::Suspended, Reason::Suspended, "the member is suspended"));
        }
        committed.notes_changed |= slot.note.is_some() != note.is_some();
        slot.note = note.map(Box::new);
        order(source, slot, assignment, &mut dispatch, &mut committed);
        true
    });
    source.members = slots;
    committed
}

/// The value that `fedsync.io/members` should have, if the host stores another or the finalizer is
/// wrong. The finalizer is wanted exactly while the list is not empty.
pub fn record_change(source: &Source, roster: &Roster) -> Option<Vec<Arc<str>>> {
    let record = &source.record;
    if source.is_deleting() {
        let done = source.members.iter().all(|slot| slot.is_gone() || !slot.may_hold);
        return (record.finalizer && done).then(Vec::new);
    }
    let can_write = source.spec.revision().is_some() && source.placement.failure.is_none();
    let wanted = |slot: &&MemberPlacement| {
        let admitted = roster.members.get(&slot.name).is_some_and(|member| member.duplicate.is_none());
        let holds = slot.may_hold && !slot.is_gone() && (slot.placed || record.members.contains(&slot.name));
        // A write of unknown outcome is repeated as it was: only then is it sure not to land later.
        (holds || (slot.placed && can_write && admitted)) && !record.releasing.contains(&slot.name)
    };
    let members: Vec<_> = source.members.iter().filter(wanted).map(|slot| slot.name.clone()).collect();
    (members != record.members || record.finalizer == members.is_empty()).then_some(members)
}

/// The last assignments of a source that is gone from the host. What was not cleaned up stays, as strays.
pub fn final_instructions(source: &mut Source) -> Vec<(Arc<str>, Instruction)> {
    let last = |slot: MemberPlacement| match slot.may_hold && !slot.is_gone() {
        true => Some((slot.name, Instruction::SourceMissing)),
        false => slot.order.is_some().then_some((slot.name, Instruction::Withdraw)),
    };
    std::mem::take(&mut source.members).into_iter().filter_map(last).collect()
}

fn is_finished(source: &Source, slot: &MemberPlacement) -> bool {
    !slot.placed && (!slot.may_hold || (slot.is_gone() && !source.record.members.contains(&slot.name)))
}

/// Notes what the assignment means for the member's status.
fn note_assignment(source: &Source, slot: &mut MemberPlacement, assignment: &Assignment) {
    match assignment {
        Assignment::Remove { .. } => {
            slot.unasked |= !source.is_deleting() && slot.placed_at == source.spec.generation;
            (slot.written, slot.share) = Default::default();
        }
        Assignment::Apply { share, .. } => (slot.may_hold, slot.share) = (true, *share),
        Assignment::Hold { .. } => {}
    }
}

fn order(
    source: &Source,
    slot: &mut MemberPlacement,
    assignment: Assignment,
    dispatch: &mut Dispatch<'_>,
    committed: &mut Committed,
) {
    let mut options = options(source, slot);
    let last = slot.order.as_ref().map(|order| order.options.deletions);
    options.deletions = last.unwrap_or_default();
    let same = slot
        .order
        .as_ref()
        .is_some_and(|order| *order.options == options && same_intent(&order.assignment, &assignment));
    if !same {
        slot.answer = Answer::Silent;
    }
    if slot.result().is_some_and(|result| result.pruned.is_some()) {
        slot.unasked = false;
    }
    if slot.unasked {
        // Stored with the status, so that a restart does not count the edit as asking again.
        slot.pruned_generation = source.spec.generation;
    }
    options.deletions = deletions(source, slot);
    if same && last == Some(options.deletions) {
        return;
    }
    *dispatch.seq += 1;
    if !same {
        slot.first_seq = *dispatch.seq;
        committed.renewed = true;
    }
    let earlier = committed.instructions.last().and_then(|(_, assignment)| match assignment {
        Instruction::Order(order) if *order.options == options => Some(order.options.clone()),
        _ => None,
    });
    let options = earlier.unwrap_or_else(|| Arc::new(options));
    let last_prune = Some(Arc::new(LastPrune { generation: slot.pruned_generation, ..LastPrune::default() }));
    let order = Order {
        seq: *dispatch.seq,
        assignment,
        options,
        inputs: Default::default(),
        kinds: None,
        last_prune,
        approved: None,
        bulk: dispatch.bulk,
        seen: dispatch.seen,
    };
    committed.instructions.push((slot.name.clone(), Instruction::Order(order.clone())));
    slot.order = Some(order);
}

fn options(source: &Source, slot: &MemberPlacement) -> ApplyOptions {
    let settings = source.spec.settings.as_deref();
    ApplyOptions {
        uid: source.uid.clone(),
        generation: source.spec.generation,
        identity: source.placement.identity.clone(),
        adopt: settings.is_some_and(|settings| settings.adopt) && !slot.adoption_denied,
        create_namespace: settings.is_some_and(|settings| settings.create_namespace),
        deletion_policy: source.spec.cleanup.policy,
        spared: source.spec.cleanup.spared.clone(),
        orphan_all: source.life == Life::Uninstalling,
        may_adopt: true,
        deleting: source.is_deleting(),
        held: false,
        deletions: Deletions::default(),
        retry: source.spec.retry.clone(),
    }
}

fn deletions(source: &Source, slot: &MemberPlacement) -> Deletions {
    if source.is_deleting() {
        Deletions::Asked
    } else if slot.held > 0 {
        Deletions::Held
    } else if source.spec.generation > slot.pruned_generation {
        Deletions::Asked
    } else {
        Deletions::Unasked
    }
}

fn same_intent(old: &Assignment, new: &Assignment) -> bool {
    match (old, new) {
        (Assignment::Apply { revision: a, share: x }, Assignment::Apply { revision: b, share: y }) => {
            Arc::ptr_eq(a, b) && x == y
        }
        (Assignment::Hold { revision: a, recorded: x }, Assignment::Hold { revision: b, recorded: y }) => {
            a.as_ref().map(Arc::as_ptr) == b.as_ref().map(Arc::as_ptr) && x == y
        }
        (Assignment::Remove { kinds: a, .. }, Assignment::Remove { kinds: b, .. }) => a == b,
        _ => false,
    }
}
