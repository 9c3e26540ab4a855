//! Whether a member answers, which cluster it is, and when to ask again.
//!
//! Only a probe can take a member down, so one failed request never stops the others.

use std::time::{Duration, Instant};

use super::job::Identity;
use crate::{
    api::Reason,
    model::{Failure, Hint},
    recovery::asked_wait,
};

/// With [`PROBE_DEADLINE`], bounds how long a hanging member counts as ready.
const WHILE_UP: Duration = Duration::from_secs(8);
/// Bounds how long a member that answers again counts as down, even while a probe still hangs.
const WHILE_UNANSWERED: Duration = Duration::from_secs(3);
const WHILE_DOWN: Duration = Duration::from_secs(1);
const LEAST_SPACING: Duration = Duration::from_millis(250);
pub const PROBE_DEADLINE: Duration = Duration::from_secs(6);
// A member that hangs is found down before its writes time out one by one, and others take their place.
const _: () = assert!(WHILE_UP.as_secs() + PROBE_DEADLINE.as_secs() < crate::runtime::DEADLINE.as_secs());

#[derive(Default)]
pub struct Connection {
    /// What the current credentials found. `None` until they have, and while the member is down.
    identity: Option<Identity>,
    failure: Option<Failure>,
    /// That failure is the lack of credentials, not what a probe found.
    lacked_credentials: bool,
    /// `None` while there are no credentials.
    due: Option<Instant>,
    last_sent: Option<Instant>,
    sent: u64,
    /// The newest probe that has been answered, or that was sent with older credentials.
    settled: u64,
}

impl Connection {
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// New credentials may lead to another cluster, so nothing counts until they are probed.
    pub fn credentials_changed(&mut self, now: Instant, problem: Option<Failure>) {
        self.identity = None;
        self.settled = self.sent;
        self.due = problem.is_none().then_some(now);
        if problem.is_some() {
            (self.failure, self.lacked_credentials) = (problem, true);
        }
    }

    /// A request failed in a way that may concern the whole member.
    pub fn suspect(&mut self, now: Instant) {
        if self.identity.is_some() && self.settled == self.sent {
            let soonest = self.last_sent.map_or(now, |sent| now.max(sent + LEAST_SPACING));
            self.due = self.due.map(|due| due.min(soonest));
        }
    }

    pub fn poll_probe(&mut self, now: Instant) -> Option<u64> {
        self.due.filter(|due| *due <= now)?;
        self.due = Some(now + WHILE_UNANSWERED);
        self.last_sent = Some(now);
        self.sent += 1;
        Some(self.sent)
    }

    pub fn handle_probe(&mut self, now: Instant, number: u64, result: Result<Identity, Failure>) {
        if number <= self.settled {
            return;
        }
        self.settled = number;
        if std::mem::take(&mut self.lacked_credentials) {
            self.failure = None;
        }
        let wait = match result {
            Ok(identity) => {
                self.identity = Some(identity);
                self.failure = None;
                WHILE_UP
            }
            // It answers. Writes find out for themselves whether they are throttled.
            Err(failure) if failure.reason == Reason::Throttled && self.identity.is_some() => WHILE_UP,
            Err(failure) => {
                let wait = match (&failure.hint, failure.reason) {
                    (Hint::RetryAfter(wait), _) => asked_wait(*wait),
                    (_, Reason::Unreachable) => WHILE_DOWN,
                    _ => WHILE_UNANSWERED,
                };
                self.identity = None;
                // The first words stand, so that an outage is one status write, not one per probe.
                if self.failure.as_ref().is_none_or(|known| known.reason != failure.reason) {
                    self.failure = Some(failure);
                }
                wait
            }
        };
        if number == self.sent {
            self.due = Some(now + wait);
        }
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.due
    }
}
