//! Turns a decision into assignments, and says which members the host must have on record.
//!
//! A member is written to only while it is on record, and leaves the record only once it is empty.

use std::{sync::Arc, time::Instant};

use super::{Answer, Decision, Life, Note, Roster, Slot, Source, Wish};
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
    pub assignments: Vec<(Arc<str>, Instruction)>,
    /// Some member has something new to answer, or is let go.
    pub renewed: bool,
}

/// Records `decision` in the source's slots.
pub fn commit(source: &mut Source, decision: Decision, roster: &Roster, mut dispatch: Dispatch<'_>) -> Committed {
    source.outlook.spread = decision.spread.map(Box::new).or(source.outlook.spread.take());
    source.outlook.failure = source.outlook.failure.take().or(decision.failure.map(Box::new));

    let mut committed = Committed::default();
    let mut wishes = decision.wishes.into_iter();
    let mut slots = std::mem::take(&mut source.slots);
    slots.retain_mut(|slot| {
        let wish = wishes.next().unwrap_or(Wish::Hold(None));
        if is_finished(source, slot) {
            if slot.order.is_some() {
                committed.assignments.push((slot.member.clone(), Instruction::Withdraw));
                committed.renewed = true;
            }
            return false;
        }
        let intent = intent(source, slot, wish);
        if roster.members.get(&slot.member).is_some_and(|member| member.suspended) {
            slot.note = Some(Box::new(Note::new(State::Suspended, Reason::Suspended, "the member is suspended")));
        }
        order(source, slot, intent, &mut dispatch, &mut committed);
        true
    });
    source.slots = slots;
    committed
}

/// The value that `fedsync.io/members` should have, if the host stores another or the finalizer is
/// wrong. The finalizer is wanted exactly while the list is not empty.
pub fn record_change(source: &Source, roster: &Roster) -> Option<Vec<Arc<str>>> {
    let record = &source.record;
    if source.is_deleting() {
        let done = source.slots.iter().all(|slot| slot.is_gone() || !slot.may_hold);
        return (record.finalizer && done).then(Vec::new);
    }
    let can_write = source.revision().is_some() && source.outlook.failure.is_none();
    let wanted = |slot: &&Slot| {
        let admitted = roster.members.get(&slot.member).is_some_and(|member| member.duplicate.is_none());
        let holds = slot.may_hold && !slot.is_gone() && (slot.placed || record.members.contains(&slot.member));
        // A write of unknown outcome is repeated as it was: only then is it sure not to land later.
        (holds || (slot.placed && can_write && admitted)) && !record.releasing.contains(&slot.member)
    };
    let members: Vec<_> = source.slots.iter().filter(wanted).map(|slot| slot.member.clone()).collect();
    (members != record.members || record.finalizer == members.is_empty()).then_some(members)
}

/// The last assignments of a source that is gone from the host. What was not cleaned up stays, as strays.
pub fn farewell(source: &mut Source) -> Vec<(Arc<str>, Instruction)> {
    let last = |slot: Slot| match slot.may_hold && !slot.is_gone() {
        true => Some((slot.member, Instruction::SourceMissing)),
        false => slot.order.is_some().then_some((slot.member, Instruction::Withdraw)),
    };
    std::mem::take(&mut source.slots).into_iter().filter_map(last).collect()
}

fn is_finished(source: &Source, slot: &Slot) -> bool {
    !slot.placed && (!slot.may_hold || (slot.is_gone() && !source.record.members.contains(&slot.member)))
}

fn intent(source: &Source, slot: &mut Slot, wish: Wish) -> Assignment {
    let recorded = source.record.covers(&slot.member);
    let revision = source.revision().filter(|_| slot.placed && source.outlook.failure.is_none()).cloned();
    slot.note = None;
    match (wish, revision) {
        (Wish::Remove, _) => {
            slot.unasked |= !source.is_deleting() && slot.placed_at == source.generation;
            slot.written = "".into();
            slot.share = None;
            Assignment::Remove {
                kinds: source.revision().map(|revision| revision.kinds()).unwrap_or_default(),
                recorded: false,
                slip: false,
            }
        }
        (Wish::Apply { share }, Some(revision)) if recorded => {
            slot.may_hold = true;
            slot.share = share;
            Assignment::Apply { revision, share }
        }
        (Wish::Apply { .. }, revision) => {
            slot.note = source.record.refusal.as_deref().map(|failure| Box::new(failure.into()));
            Assignment::Hold { revision, recorded }
        }
        (Wish::Hold(note), revision) => {
            slot.note = note.map(Box::new);
            Assignment::Hold { revision, recorded }
        }
    }
}

fn order(source: &Source, slot: &mut Slot, intent: Assignment, dispatch: &mut Dispatch<'_>, committed: &mut Committed) {
    let mut terms = terms(source, slot);
    let last = slot.order.as_ref().map(|order| order.options.deletions);
    terms.deletions = last.unwrap_or_default();
    let same =
        slot.order.as_ref().is_some_and(|order| *order.options == terms && same_intent(&order.assignment, &intent));
    if !same {
        slot.answer = Answer::Silent;
    }
    if slot.standing().is_some_and(|standing| standing.pruned.is_some()) {
        slot.unasked = false;
    }
    if slot.unasked {
        // Stored with the status, so the judgement outlives a restart.
        slot.pruned_generation = source.generation;
    }
    terms.deletions = deletions(source, slot);
    if same && last == Some(terms.deletions) {
        return;
    }
    *dispatch.seq += 1;
    if !same {
        slot.first_seq = *dispatch.seq;
        committed.renewed = true;
    }
    let earlier = committed.assignments.last().and_then(|(_, assignment)| match assignment {
        Instruction::Order(order) if *order.options == terms => Some(order.options.clone()),
        _ => None,
    });
    let terms = earlier.unwrap_or_else(|| Arc::new(terms));
    let last_prune = Some(Arc::new(LastPrune { generation: slot.pruned_generation, ..LastPrune::default() }));
    let order = Order {
        seq: *dispatch.seq,
        assignment: intent,
        options: terms,
        inputs: Default::default(),
        kinds: None,
        last_prune,
        approved: None,
        bulk: dispatch.bulk,
        seen: dispatch.seen,
    };
    committed.assignments.push((slot.member.clone(), Instruction::Order(order.clone())));
    slot.order = Some(order);
}

fn terms(source: &Source, slot: &Slot) -> ApplyOptions {
    let settings = source.settings.as_deref();
    ApplyOptions {
        uid: source.uid.clone(),
        generation: source.generation,
        identity: source.outlook.identity.clone(),
        adopt: settings.is_some_and(|settings| settings.adopt) && !slot.adoption_denied,
        create_namespace: settings.is_some_and(|settings| settings.create_namespace),
        deletion_policy: source.cleanup.policy,
        spared: source.cleanup.spared.clone(),
        orphan_all: source.life == Life::Uninstalling,
        may_adopt: true,
        deleting: source.is_deleting(),
        held: false,
        deletions: Deletions::default(),
        retry: source.retry.clone(),
    }
}

fn deletions(source: &Source, slot: &Slot) -> Deletions {
    if source.is_deleting() {
        Deletions::Asked
    } else if slot.held > 0 {
        Deletions::Held
    } else if source.generation > slot.pruned_generation {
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
