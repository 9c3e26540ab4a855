//! How far one task has got. Anyone may read it; only the scheduler changes it.

use std::time::Instant;

use crate::{
    api::Reason,
    model::{Failure, Hint, ObjectKey, SourceKey},
    rules::Hold,
};

/// Names a task.
pub type Ticket = (SourceKey, ObjectKey);

#[derive(Default)]
pub struct Progress {
    pub(super) phase: Phase,
    /// It was stopped at this content of the live object, and is only taking another look at it.
    pub(super) stopped_at: Option<u64>,
    pub(super) trouble: Option<Box<Trouble>>,
    /// This content has been in the member, so a write that it needs now is for drift.
    pub(super) landed: bool,
    /// Attempts in a row that lost a race.
    pub(super) conflicts: u8,
    /// Corrections in a row, and the time of the last.
    pub(super) corrections: Option<Box<(u8, Instant)>>,
    pub(super) warnings: Box<[String]>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    /// Waits for something that is on its way.
    #[default]
    Pending,
    /// Needs a request, once the objects before it have had their first attempt.
    Due,
    Queued,
    InFlight,
    /// Failed, and waits behind a blocker. Holds the live object's content hash at the time.
    Parked(u64),
    /// Failed for good. Holds the live object's content hash at the time.
    Stopped(u64),
    /// Cannot succeed, as is known without a request.
    Blocked,
    /// The copy or the member is suspended.
    Suspended,
    /// Its deletion was accepted.
    Terminating,
    /// It passes to another source, once that one has the member on its record.
    AwaitingHandover,
    /// It may be passing to the source's `sibling`.
    AwaitingSibling,
    /// Its wave has not been reached.
    AwaitingWave,
    Held(Hold),
    Done,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Trouble {
    pub failure: Failure,
    /// When this reason first appeared.
    pub since: Instant,
    /// When the message was taken.
    pub updated: Instant,
    /// False once the content has changed: the failure is history until the next attempt.
    pub current: bool,
}

impl Progress {
    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn trouble(&self) -> Option<&Trouble> {
        self.trouble.as_deref().filter(|trouble| trouble.current)
    }

    /// Whether the content that is wanted has been in the member.
    pub fn has_landed(&self) -> bool {
        self.landed
    }

    /// What the member warned of at the last write.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Leaves out a task that only waits its turn: what it waits behind may be stuck for good.
    pub fn is_under_way(&self) -> bool {
        matches!(self.phase, Phase::Pending | Phase::Queued | Phase::InFlight)
    }

    pub fn is_first_attempt(&self) -> bool {
        (self.is_under_way() || self.phase == Phase::Due) && self.trouble().is_none()
    }
}

impl Trouble {
    pub fn new(failure: &Failure, now: Instant) -> Self {
        Self { failure: failure.clone(), since: now, updated: now, current: true }
    }

    /// Takes in a failure. The words of an earlier one stand if they mean the same, since each new
    /// message is a write to the host. Also returns whether the cause is a new one.
    pub(super) fn renew(earlier: Option<Self>, failure: &Failure, now: Instant) -> (Self, bool) {
        let same_cause =
            |earlier: &Self| (earlier.failure.reason, &earlier.failure.scope) == (failure.reason, &failure.scope);
        match earlier.filter(same_cause) {
            Some(earlier) if earlier.current && same_meaning(&earlier.failure, failure) => {
                // The hint is not shown, and decides which copies may go to make room.
                (Self { failure: Failure { hint: failure.hint.clone(), ..earlier.failure }, ..earlier }, false)
            }
            Some(earlier) => {
                let is_new = earlier.failure.message != failure.message && !earlier.current;
                (Self { since: earlier.since, ..Self::new(failure, now) }, is_new)
            }
            None => (Self::new(failure, now), true),
        }
    }
}

/// Ports, request ids and a quota's usage differ between attempts. A quota's limit matters.
fn same_meaning(a: &Failure, b: &Failure) -> bool {
    if let (Hint::Quota(a), Hint::Quota(b)) = (&a.hint, &b.hint) {
        return a
            .iter()
            .map(|short| (&short.resource, short.limit))
            .eq(b.iter().map(|short| (&short.resource, short.limit)));
    }
    fn words(message: &str) -> impl Iterator<Item = &str> {
        message.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
    }
    a.reason == Reason::Unreachable || words(&a.message).eq(words(&b.message))
}
