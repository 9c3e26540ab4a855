//! Where one source stands in one member: whether it is placed there, its last order, and the answer.

use std::sync::Arc;

use compact_str::CompactString;

use super::note::{Note, RepairState};
use crate::{
    api::{ClusterStatus, Reason, SourceStatus, State},
    model::{Hash, Inputs, ObjectList},
    protocol::{ApplyOptions, Assignment, HeldCopies, MemberResult},
    render::Revision,
    rules::{LastPrune, Slip},
};

#[derive(Debug)]
pub struct MemberPlacement {
    pub name: Arc<str>,
    pub origin: Origin,
    pub placed: bool,
    /// Copies may be there, unless the answer is `Gone`.
    pub may_hold: bool,
    /// Tenancy does not let the source reach it.
    pub denied: bool,
    /// More than the record says that the source has been there.
    pub confirmed: bool,
    /// Another entry of an inventory has taken over its name, and the source has not chosen that one.
    pub inherited: bool,
    pub slip: Option<Slip>,
    /// For its next order.
    pub inputs: Inputs,
    /// `None` until the source has had a revision. The stored entry stands for it meanwhile.
    pub last_prune: Option<Arc<LastPrune>>,
    /// The host has seen an input change since that prune.
    pub inputs_changed: bool,
    pub order: Option<SentOrder>,
    /// The worker's answer to the current order.
    pub answer: Answer,
    /// What its last answer named.
    pub objects: Option<Arc<ObjectList>>,
    pub note: Option<Box<Note>>,
    pub share: Option<u32>,
    /// The last revision that was written there in full.
    pub written: CompactString,
    /// Deletions that wait for approval on the `MemberCluster`.
    pub held: u32,
    pub source_hold: Option<Box<MemberHold>>,
    /// Its `rules::HookRecord`, as last reported or else as stored.
    pub hooks: Option<Arc<String>>,
}

/// How the host came to plan the source for the member.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Placed,
    /// The source's record named it, or the status that stands in for a lost record.
    Record,
    /// Its worker found copies that no order covered.
    Found,
}

/// What must be remembered of an order, to tell whether the next one differs and which reports answer it.
#[derive(Debug)]
pub struct SentOrder {
    /// Orders since the first of these differ only in holds, approvals and stored hooks, so an answer to any stands for all.
    pub seqs: std::ops::Range<u64>,
    pub assignment: Assignment,
    pub options: Arc<ApplyOptions>,
    pub approved: Option<Box<Hash>>,
    /// The member's inputs have changed since it was sent.
    pub outdated: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Answer {
    #[default]
    Silent,
    Result(Arc<MemberResult>),
    Gone,
}

/// One member's part of the source's own hold.
#[derive(Debug)]
pub struct MemberHold {
    /// Its message is empty if it is known only from the stored status.
    pub copies: HeldCopies,
    /// Of the order that it answered.
    pub generation: i64,
    pub slip: bool,
    pub approved: bool,
}

impl MemberPlacement {
    /// Starts from what the stored status says of the member.
    pub fn resume(name: Arc<str>, origin: Origin, status: &SourceStatus, entry: Option<&ClusterStatus>) -> Self {
        Self {
            origin,
            placed: false,
            may_hold: false,
            denied: false,
            confirmed: entry.is_some_and(shows_copies),
            inherited: false,
            slip: None,
            inputs: Inputs::default(),
            last_prune: None,
            inputs_changed: false,
            order: None,
            answer: Answer::Silent,
            objects: None,
            note: None,
            share: entry.and_then(|entry| entry.replicas),
            written: entry.map(|entry| entry.revision.clone()).unwrap_or_default(),
            held: entry.map_or(0, |entry| entry.held_deletes),
            source_hold: entry.and_then(|entry| MemberHold::resume(status, entry)).map(Box::new),
            hooks: entry.and_then(|entry| entry.hooks.clone()),
            name,
        }
    }

    pub fn result(&self) -> Option<&MemberResult> {
        match &self.answer {
            Answer::Result(result) => Some(result),
            _ => None,
        }
    }

    /// Until a new revision's order is committed, the answer at hand is still about the last revision.
    pub fn result_for(&self, current: &Arc<Revision>) -> Option<&MemberResult> {
        match &self.order.as_ref()?.assignment {
            Assignment::Apply { revision, .. } if revision.is_of(current) => self.result(),
            _ => None,
        }
    }

    /// Whether its order is to repair an earlier revision.
    pub fn is_repaired(&self) -> bool {
        let repair = self.note.as_ref().and_then(|note| note.repair.as_ref());
        repair.is_some_and(|repair| repair.state == RepairState::Ordered)
    }

    pub fn is_removing(&self) -> bool {
        matches!(self.order, Some(SentOrder { assignment: Assignment::Remove { .. }, .. }))
    }

    /// Whether its removal waits for a slip to be corrected or approved. One that has not answered counts as waiting.
    pub fn is_held_by_slip(&self) -> bool {
        let released = self.source_hold.is_none() && self.result().is_some_and(|result| result.counted);
        let slip = matches!(self.order, Some(SentOrder { assignment: Assignment::Remove { slip: true, .. }, .. }));
        slip && !released && !self.is_gone()
    }

    pub fn is_awaited(&self) -> bool {
        self.note.is_none() && self.answer == Answer::Silent
    }

    pub fn is_gone(&self) -> bool {
        self.answer == Answer::Gone
    }

    pub fn may_have_copies(&self) -> bool {
        self.may_hold && !self.is_gone()
    }

    /// Only the record names it, and tenancy denies it, so a tenant may have written the name there.
    pub fn is_suspect(&self) -> bool {
        self.denied && !self.confirmed
    }

    pub fn set_inputs(&mut self, inputs: Inputs) {
        if inputs != self.inputs {
            self.inputs_changed |= !self.inputs.is_empty() && inputs.changed_since(&self.inputs);
            self.inputs = inputs;
            self.order.iter_mut().for_each(|order| order.outdated = true);
        }
    }

    /// False if the report is about an earlier order, or is no news.
    pub fn record_gone(&mut self, seq: u64) -> bool {
        if self.answered_order(seq).is_none() || !self.is_removing() {
            return false;
        }
        (self.held, self.source_hold, self.hooks) = (0, None, None);
        std::mem::replace(&mut self.answer, Answer::Gone) != Answer::Gone
    }

    /// False if the report is about an earlier order, or is no news.
    pub fn record_result(&mut self, seq: u64, result: Arc<MemberResult>, objects: Option<Arc<ObjectList>>) -> bool {
        let is_news = self.result() != Some(&*result) || self.objects != objects;
        let Some(order) = self.answered_order(seq).filter(|_| is_news) else { return false };
        let (generation, deleting) = (order.options.generation, order.options.deleting);
        if let (Assignment::Apply { revision, .. }, State::Synced) = (&order.assignment, result.state) {
            self.written = revision.id().into();
        }
        if let Some(pruned) = &result.pruned {
            (self.last_prune, self.inputs_changed) = (Some(pruned.clone()), false);
        }
        self.confirmed |= result.held > 0 || result.cause.as_ref().is_some_and(|cause| !cause.object.is_empty());
        // A worker that cannot see all of its member counts too few held copies, which must not end a hold.
        if result.held > 0 || result.counted || deleting {
            self.held = result.held;
        }
        if result.counted || self.source_hold.is_none() {
            let (earlier, slip) = (self.source_hold.take(), self.is_removing());
            self.source_hold = result.source_hold.as_deref().map(|copies| {
                let approved = earlier.is_some_and(|earlier| earlier.approved && earlier.copies.id == copies.id);
                Box::new(MemberHold { copies: copies.clone(), generation, slip, approved })
            });
        }
        if result.counted || result.hooks.is_some() {
            self.hooks.clone_from(&result.hooks);
        }
        (self.answer, self.objects) = (Answer::Result(result), objects);
        true
    }

    fn answered_order(&self, seq: u64) -> Option<&SentOrder> {
        self.order.as_ref().filter(|order| order.seqs.contains(&seq))
    }
}

impl MemberHold {
    /// Whether it still describes the member under this assignment. If not it ends, and its approval with
    /// it: a person who approved one removal has not approved the same copies' removal for another cause.
    pub fn outlasts(&self, generation: i64, assignment: &Assignment, note: Option<&Note>) -> bool {
        self.generation == generation
            && match assignment {
                Assignment::Apply { .. } => !self.slip && note.is_none(),
                Assignment::Remove { slip, .. } => *slip && self.slip,
                // Without a note it is only waiting for something to be read.
                Assignment::Hold { .. } => note.is_none(),
            }
    }

    fn resume(status: &SourceStatus, entry: &ClusterStatus) -> Option<Self> {
        let (part, whole) = (entry.source_hold.as_ref()?, status.held_deletes.as_ref()?);
        let own = whole.objects.iter().filter(|copy| copy.member == entry.name);
        let objects = own.map(|copy| copy.object.clone()).collect();
        let copies = HeldCopies { id: part.id.parse().ok()?, count: part.count, objects, message: "".into() };
        Some(Self { copies, generation: status.observed_generation, slip: part.slip, approved: false })
    }
}

/// Whether the entry could be stored only of a member that the source has been in. A tenant cannot write the status.
fn shows_copies(entry: &ClusterStatus) -> bool {
    let is_being_emptied = entry.state == State::Removing && entry.reason != Some(Reason::NotAllowed);
    let names_copies = !entry.revision.is_empty() || !entry.object.is_empty() || entry.held_deletes > 0;
    names_copies || is_being_emptied || !entry.pruned_inputs.is_empty()
}
