//! Parks failed work behind its cause, and decides when it may be tried again.
//!
//! Each backoff step releases one ticket of a blocker as a probe. Each success releases two more,
//! and the first failure closes the blocker again. So cost follows causes, not objects.
//! A released ticket stays on the books until it is parked again, has [`passed`] or [`leave`]s.
//!
//! [`passed`]: Blockers::passed
//! [`leave`]: Blockers::leave

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use rand::{SeedableRng, rngs::SmallRng};

use super::{
    Room, Rotation, asked_wait,
    blocker::{Blocker, Id, Place, Ticket, Trigger, rank},
    room::QuotaLedger,
};
use crate::{
    api::Reason,
    model::{Failure, Hint, Retry, Scope},
};

/// The retry budget: a member gets at most one probe in this time, whatever the number of blockers.
const PROBE_SPACING: Duration = Duration::from_millis(100);

/// How long a quota's status may take to show a write.
const STATUS_LAG: Duration = Duration::from_secs(1);

/// Why a blocker is tried ahead of its timer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wake {
    /// The cause was seen to go. A few quick attempts follow if the first fails.
    Fixed,
    /// The cause may have gone: one attempt.
    Maybe,
    Manual,
}

/// The blockers of one member.
pub struct Blockers<T> {
    blockers: BTreeMap<Id<T>, Blocker<T>>,
    tickets: BTreeMap<T, Ticket<T>>,
    timers: BTreeSet<(Instant, Id<T>)>,
    /// Blockers whose timer has run out, waiting for the budget. Namespaces take turns.
    overdue: Rotation<Box<str>, Id<T>>,
    next_probe: Option<Instant>,
    /// Blockers that may have credits.
    open: VecDeque<Id<T>>,
    arrivals: u64,
    retry: Retry,
    rng: SmallRng,
}

impl<T: Ord + Clone> Blockers<T> {
    pub fn new(retry: Retry, seed: u64) -> Self {
        Self {
            blockers: BTreeMap::new(),
            tickets: BTreeMap::new(),
            timers: BTreeSet::new(),
            overdue: Rotation::default(),
            next_probe: None,
            open: VecDeque::new(),
            arrivals: 0,
            retry,
            rng: SmallRng::seed_from_u64(seed),
        }
    }

    /// Takes new bounds. A timer that lies beyond the new maximum is brought forward.
    pub fn set_retry(&mut self, now: Instant, retry: Retry) {
        if std::mem::replace(&mut self.retry, retry) != retry {
            let late = self.timers.iter().filter(|(due, _)| *due > now + retry.max);
            for id in late.map(|(_, id)| id.clone()).collect::<Vec<_>>() {
                self.arm_backoff(now, &id);
            }
        }
    }

    /// Parks `ticket`, whose object lives in `namespace`. Returns whether the blocker is new.
    pub fn park(&mut self, now: Instant, ticket: T, namespace: &str, failure: &Failure) -> bool {
        let id = match &failure.scope {
            Scope::Object => Id::Alone(failure.reason, namespace.into(), ticket.clone()),
            scope => Id::Shared(scope.clone()),
        };
        if self.tickets.get(&ticket).is_some_and(|held| held.blocker != id) {
            self.leave(&ticket);
        }
        let is_new = !self.blockers.contains_key(&id);
        let blocker = self.blockers.entry(id.clone()).or_insert_with(|| Blocker::new(failure));
        let place = self.tickets.remove(&ticket).map(|held| blocker.withdraw(&held, true));
        self.arrivals += 1;
        let rank = rank(&failure.hint, self.arrivals);
        blocker.parked.insert(rank, ticket.clone());
        blocker.failure = failure.clone();
        self.tickets
            .insert(ticket, Ticket { blocker: id.clone(), hint: failure.hint.clone(), place: Place::Parked(rank) });

        if is_new || matches!(place, Some(Place::Out { round }) if round == blocker.round) {
            self.close(now, &id);
        } else if blocker.credits > 0 {
            self.enlist(id);
        }
        is_new
    }

    /// The ticket's work is done. If it was released, more follow it.
    pub fn passed(&mut self, now: Instant, ticket: &T) {
        let Some(held) = self.tickets.remove(ticket) else { return };
        let id = &held.blocker;
        let Some(blocker) = self.blockers.get_mut(id) else { return };
        if let Place::Out { round } = blocker.withdraw(&held, false) {
            let (trigger, has_ledger) = (blocker.trigger, blocker.ledger.is_some());
            blocker.backoff.reset();
            if round == blocker.round {
                blocker.credits += 2;
                self.enlist(id.clone());
            }
            if has_ledger {
                self.arm(now, id, STATUS_LAG, Trigger::Signal);
            } else {
                self.arm_backoff(now, id);
            }
            self.wake_neighbours(id, trigger);
        }
        self.drop_if_empty(id);
    }

    /// The ticket no longer waits for this cause. If it was released, its turn goes to the next.
    pub fn leave(&mut self, ticket: &T) {
        let Some(held) = self.tickets.remove(ticket) else { return };
        let Some(blocker) = self.blockers.get_mut(&held.blocker) else { return };
        if matches!(blocker.withdraw(&held, true), Place::Out { round } if round == blocker.round) {
            blocker.credits += 1;
            self.enlist(held.blocker.clone());
        }
        self.drop_if_empty(&held.blocker);
    }

    /// Releases this very ticket, out of turn. If it passes, the rest follow.
    pub fn expedite(&mut self, ticket: &T) {
        let Some(held) = self.tickets.get_mut(ticket) else { return };
        if let (Place::Parked(rank), Some(blocker)) = (held.place, self.blockers.get_mut(&held.blocker)) {
            blocker.parked.remove(&rank);
            blocker.ledger.iter_mut().for_each(|ledger| ledger.charge(&held.hint));
            (blocker.out, blocker.trigger) = (blocker.out + 1, Trigger::Manual);
            held.place = Place::Out { round: blocker.round };
        }
    }

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.blockers.keys().map_while(|id| match id {
            Id::Shared(scope) => Some(scope),
            Id::Alone(..) => None,
        })
    }

    pub fn is_released(&self, ticket: &T) -> bool {
        self.tickets.get(ticket).is_some_and(|held| matches!(held.place, Place::Out { .. }))
    }

    /// The failure of the blocker for `scope`, if there is one.
    pub fn bars(&self, scope: Scope) -> Option<&Failure> {
        self.blockers.get(&Id::Shared(scope)).map(|blocker| &blocker.failure)
    }

    pub fn wake_scope(&mut self, scope: Scope, wake: Wake) {
        self.wake(Id::Shared(scope), wake);
    }

    /// Wakes the blocker that holds `ticket`.
    pub fn wake_ticket(&mut self, ticket: &T, wake: Wake) {
        if let Some(held) = self.tickets.get(ticket) {
            self.wake(held.blocker.clone(), wake);
        }
    }

    pub fn wake_where(&mut self, wake: Wake, chosen: impl Fn(&Failure) -> bool) {
        let ids = self.blockers.iter().filter(|(_, blocker)| chosen(&blocker.failure));
        for id in ids.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.wake(id, wake);
        }
    }

    /// Gives the blocker that holds `ticket` a few quick attempts, beginning in a moment.
    pub fn hurry(&mut self, now: Instant, ticket: &T) {
        let Some(id) = self.tickets.get(ticket).map(|held| held.blocker.clone()) else { return };
        if let Some(blocker) = self.blockers.get_mut(&id) {
            blocker.backoff.hurry();
            self.close(now, &id);
        }
    }

    /// Tells a quota's blocker how much is free. Only tickets that fit are released for it.
    pub fn set_room(&mut self, now: Instant, scope: Scope, room: &Room) {
        let id = Id::Shared(scope);
        let Some(blocker) = self.blockers.get_mut(&id) else { return };
        match &mut blocker.ledger {
            Some(ledger) => {
                if ledger.update(room) {
                    self.wake(id, Wake::Fixed);
                }
            }
            // The status may be older than the refusal, so give the watch a moment to catch up.
            None => {
                blocker.ledger = Some(QuotaLedger::new(room));
                blocker.backoff.hurry();
                self.close(now, &id);
            }
        }
    }

    /// Runs the timers.
    pub fn tick(&mut self, now: Instant) {
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            let Some((_, id)) = self.timers.pop_first() else { break };
            let Some(blocker) = self.blockers.get_mut(&id) else { continue };
            match (blocker.timer.take(), &id) {
                (Some((_, Trigger::Backoff)), Id::Alone(_, namespace, _)) => self.overdue.push(namespace, id.clone()),
                (Some((_, Trigger::Backoff)), Id::Shared(_)) => self.overdue.push(&"/shared".into(), id),
                _ => {
                    if let (0, Some(ledger)) = (blocker.out, &mut blocker.ledger) {
                        ledger.settle();
                    }
                    self.arm_backoff(now, &id);
                    self.open(id, Trigger::Signal);
                }
            }
        }
        while self.next_probe.is_none_or(|due| due <= now) {
            let Some((_, id)) = self.overdue.pop(|_| true) else { break };
            // One that has a timer again was tried for another reason meanwhile.
            let Some(blocker) = self.blockers.get_mut(&id).filter(|blocker| blocker.timer.is_none()) else { continue };
            if blocker.out == 0 {
                blocker.backoff.grow();
                self.next_probe = Some(now + PROBE_SPACING);
                self.open(id.clone(), Trigger::Backoff);
            }
            self.arm_backoff(now, &id);
        }
    }

    /// The next ticket that may be tried, and why. Open blockers take turns.
    pub fn release(&mut self) -> Option<(T, Reason, Trigger)> {
        loop {
            let id = self.open.pop_front()?;
            let Some(blocker) = self.blockers.get_mut(&id).filter(|blocker| blocker.credits > 0) else { continue };
            let Some(rank) = blocker.likeliest(&self.tickets) else { continue };
            let Some(ticket) = blocker.parked.remove(&rank) else { continue };
            let Some(held) = self.tickets.get_mut(&ticket) else { continue };
            held.place = Place::Out { round: blocker.round };
            blocker.ledger.iter_mut().for_each(|ledger| ledger.charge(&held.hint));
            blocker.cursor = rank.0;
            blocker.out += 1;
            blocker.credits -= 1;
            if blocker.credits > 0 {
                self.open.push_back(id);
            }
            return Some((ticket, blocker.failure.reason, blocker.trigger));
        }
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        let budget = self.next_probe.filter(|_| !self.overdue.is_empty());
        self.timers.first().map(|(due, _)| *due).into_iter().chain(budget).min()
    }

    pub fn longest_delay(&self) -> Duration {
        // The last timers to run out hold the longest delay, or one within the jitter of it.
        let latest = self.timers.iter().rev().take(64).filter_map(|(_, id)| self.blockers.get(id));
        latest.map(|blocker| blocker.delay).max().unwrap_or_default()
    }

    fn wake(&mut self, id: Id<T>, wake: Wake) {
        let Some(blocker) = self.blockers.get_mut(&id) else { return };
        if wake == Wake::Fixed {
            blocker.backoff.hurry();
        }
        self.open(id, if wake == Wake::Manual { Trigger::Manual } else { Trigger::Signal });
    }

    /// Objects that failed alike in one namespace often share a cause that the reply did not name.
    fn wake_neighbours(&mut self, id: &Id<T>, trigger: Trigger) {
        let Id::Alone(reason, namespace, _) = id else { return };
        let alike = |(other, _): &(&Id<T>, _)| matches!(other, Id::Alone(r, n, _) if r == reason && n == namespace);
        let after = self.blockers.range(id..).take_while(alike);
        let before = self.blockers.range(..id).rev().take_while(alike);
        let idle = after.chain(before).filter(|(_, blocker)| {
            blocker.credits == 0
                && !blocker.parked.is_empty()
                && matches!(blocker.failure.hint, Hint::None | Hint::Addresses(_))
        });
        for neighbour in idle.take(2).map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.open(neighbour, trigger);
        }
    }

    fn open(&mut self, id: Id<T>, trigger: Trigger) {
        let Some(blocker) = self.blockers.get_mut(&id) else { return };
        blocker.credits = blocker.credits.max(1);
        blocker.round += 1;
        blocker.trigger = trigger;
        self.enlist(id);
    }

    fn enlist(&mut self, id: Id<T>) {
        if self.open.back() != Some(&id) {
            self.open.push_back(id);
        }
    }

    fn close(&mut self, now: Instant, id: &Id<T>) {
        let Some(blocker) = self.blockers.get_mut(id) else { return };
        blocker.credits = 0;
        blocker.round += 1;
        if let Hint::RetryAfter(wait) = blocker.failure.hint {
            self.arm(now, id, asked_wait(wait), Trigger::Backoff);
        } else if let Some(wait) = blocker.backoff.next_quick() {
            self.arm(now, id, wait, Trigger::Signal);
        } else {
            self.arm_backoff(now, id);
        }
    }

    fn arm_backoff(&mut self, now: Instant, id: &Id<T>) {
        if let Some(blocker) = self.blockers.get(id) {
            let delay = blocker.backoff.delay(self.retry, &mut self.rng);
            self.arm(now, id, delay, Trigger::Backoff);
        }
    }

    fn arm(&mut self, now: Instant, id: &Id<T>, delay: Duration, trigger: Trigger) {
        let Some(blocker) = self.blockers.get_mut(id) else { return };
        if let Some((due, _)) = blocker.timer.replace((now + delay, trigger)) {
            self.timers.remove(&(due, id.clone()));
        }
        blocker.delay = delay;
        self.timers.insert((now + delay, id.clone()));
    }

    fn drop_if_empty(&mut self, id: &Id<T>) {
        if self.blockers.get(id).is_some_and(|blocker| blocker.out == 0 && blocker.parked.is_empty())
            && let Some((due, _)) = self.blockers.remove(id).and_then(|blocker| blocker.timer)
        {
            self.timers.remove(&(due, id.clone()));
        }
    }
}

#[cfg(test)]
mod tests;
