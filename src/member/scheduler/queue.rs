//! Whose request goes next: single edits, then bulk changes, then retries. None starves the others.

use super::progress::Ticket;
use crate::{
    api::Reason,
    model::{ObjectKey, SourceKey},
    recovery::{Blockers, Rotation, Trigger},
};

/// Bulk changes and retries each go first once in this many turns.
const FAIRNESS: u32 = 8;

/// Fresh work. Within each lane, sources take turns.
#[derive(Default)]
pub struct Queue {
    single: Rotation<SourceKey, ObjectKey>,
    bulk: Rotation<SourceKey, ObjectKey>,
    turn: u32,
}

/// The failure that an attempt follows, and what prompted it.
pub type Retry = (Reason, Trigger);

#[derive(Clone, Copy)]
enum Lane {
    Single,
    Bulk,
    Retry,
}

impl Queue {
    pub fn push(&mut self, (source, key): Ticket, bulk: bool) {
        if bulk { &mut self.bulk } else { &mut self.single }.push(&source, key);
    }

    pub fn len(&self) -> usize {
        self.single.len() + self.bulk.len()
    }

    pub fn pop(&mut self, blockers: &mut Blockers<Ticket>) -> Option<(Ticket, Option<Retry>)> {
        let lanes = match self.turn % FAIRNESS {
            0 => [Lane::Retry, Lane::Single, Lane::Bulk],
            1 => [Lane::Bulk, Lane::Single, Lane::Retry],
            _ => [Lane::Single, Lane::Bulk, Lane::Retry],
        };
        let next = lanes.iter().find_map(|lane| match lane {
            Lane::Single => Some((self.single.pop(|_| true)?, None)),
            Lane::Bulk => Some((self.bulk.pop(|_| true)?, None)),
            Lane::Retry => blockers.release().map(|(ticket, reason, trigger)| (ticket, Some((reason, trigger)))),
        })?;
        self.turn = self.turn.wrapping_add(1);
        Some(next)
    }

    /// A single edit of one of the `chosen` sources.
    pub fn pop_single(&mut self, chosen: impl Fn(&SourceKey) -> bool) -> Option<Ticket> {
        let next = self.single.pop(chosen)?;
        self.turn = self.turn.wrapping_add(1);
        Some(next)
    }
}
