//! One cause of failure, and the tickets that are parked behind it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    Backoff,
    room::{QuotaLedger, requests},
};
use crate::{
    api::Reason,
    model::{Failure, Hint, Scope, fingerprint},
};

/// What caused a retry: the `trigger` label of the metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Backoff,
    Signal,
    Manual,
}

impl Trigger {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Backoff => "backoff",
            Self::Signal => "signal",
            Self::Manual => "manual",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Id<T> {
    Shared(Scope),
    /// Object-scoped. Like failures sort together, so that one's success can wake its neighbours.
    Alone(Reason, Box<str>, T),
}

/// Orders a blocker's tickets: by which quota resources they need, by how much, then by arrival.
pub(super) type Rank = (u64, i128, u64);

pub(super) struct Blocker<T> {
    pub failure: Failure,
    pub parked: BTreeMap<Rank, T>,
    /// Tickets released and not yet settled.
    pub out: u32,
    /// How many more tickets may be released.
    pub credits: u32,
    /// Rises when the blocker opens or closes. Outcomes of an earlier round do not move it.
    pub round: u64,
    pub trigger: Trigger,
    pub backoff: Backoff,
    pub timer: Option<(Instant, Trigger)>,
    pub delay: Duration,
    /// The first part of the rank that was last released.
    pub cursor: u64,
    pub ledger: Option<QuotaLedger>,
}

pub(super) struct Ticket<T> {
    pub blocker: Id<T>,
    pub hint: Hint,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    Parked(Rank),
    Out { round: u64 },
}

impl<T: Ord> Blocker<T> {
    pub fn new(failure: &Failure) -> Self {
        Self {
            failure: failure.clone(),
            parked: BTreeMap::new(),
            out: 0,
            credits: 0,
            round: 0,
            trigger: Trigger::Backoff,
            backoff: Backoff::default(),
            timer: None,
            delay: Duration::ZERO,
            cursor: 0,
            ledger: None,
        }
    }

    pub fn withdraw(&mut self, ticket: &Ticket<T>, refund: bool) -> Place {
        match ticket.place {
            Place::Parked(rank) => drop(self.parked.remove(&rank)),
            Place::Out { .. } => {
                self.out = self.out.saturating_sub(1);
                self.ledger.iter_mut().filter(|_| refund).for_each(|ledger| ledger.refund(&ticket.hint));
            }
        }
        ticket.place
    }

    /// The smallest request for the next set of quota resources; after a quota's signal, one that fits.
    pub fn likeliest(&self, tickets: &BTreeMap<T, Ticket<T>>) -> Option<Rank> {
        let start = (self.cursor.wrapping_add(1), i128::MIN, 0);
        let mut turn = self.parked.range(start..).chain(self.parked.range(..start));
        let found = match self.ledger.as_ref().filter(|_| self.trigger == Trigger::Signal) {
            Some(ledger) => turn.find(|(_, ticket)| tickets.get(ticket).is_some_and(|held| ledger.fits(&held.hint))),
            None => turn.next(),
        };
        found.map(|(rank, _)| *rank)
    }
}

pub(super) fn rank(hint: &Hint, arrival: u64) -> Rank {
    let resources: Vec<&str> = requests(hint).map(|(resource, _)| resource).collect();
    (fingerprint(resources), requests(hint).map(|(_, amount)| amount).fold(0, i128::saturating_add), arrival)
}
