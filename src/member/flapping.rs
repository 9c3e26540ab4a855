//! Keeps a member that goes down again and again from having every status rewritten each time.
//!
//! It concerns only what is said of the member. Writes go on whenever the member answers.

use std::time::{Duration, Instant};

use crate::{
    api::Reason,
    model::{Failure, Hint},
};

/// Sources that are at rest hear of a first outage only once it has lasted this long.
const GRACE: Duration = Duration::from_secs(5);
/// An outage that begins this soon after the member counted as ready again is a flap.
const MEMORY: Duration = Duration::from_secs(30);
/// How long a member must answer after a flap to count as ready. Each flap doubles it.
const FIRST_HOLD: Duration = Duration::from_secs(15);
const LONGEST_HOLD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Flapping {
    /// When the member last counted as ready again, or will.
    ready_at: Option<Instant>,
    /// Zero unless the last outage was a flap.
    hold: Duration,
    /// What is said of the member from a flap until the end of its hold.
    failure: Option<Failure>,
    is_down: bool,
}

impl Flapping {
    /// Takes the cause of an outage, and returns it as it is to be shown.
    pub fn went_down(&mut self, now: Instant, failure: &Failure) -> Failure {
        if !comes_and_goes(failure) {
            *self = Self::default();
            return failure.clone();
        }
        if !std::mem::replace(&mut self.is_down, true) {
            let is_flap = self.ready_at.is_some_and(|ready| now < ready + MEMORY);
            self.hold = if is_flap { (self.hold * 2).clamp(FIRST_HOLD, LONGEST_HOLD) } else { Duration::ZERO };
        }
        if self.hold.is_zero() {
            self.failure = None;
            return failure.clone();
        }
        let note = "it keeps going down, so it counts as ready only after answering for up to a minute";
        let shown = self.failure.take().filter(|shown| shown.reason == failure.reason);
        let first = || Failure { message: format!("{}; {note}", failure.message).into(), ..failure.clone() };
        self.failure.insert(shown.unwrap_or_else(first)).clone()
    }

    pub fn came_back(&mut self, now: Instant) {
        if std::mem::take(&mut self.is_down) {
            self.ready_at = Some(now + self.hold);
        }
    }

    /// Why a member that answers does not count as ready yet, and until when.
    pub fn held_down(&self) -> Option<(&Failure, Instant)> {
        self.failure.as_ref().zip(self.ready_at).filter(|_| !self.is_down)
    }

    /// Returns whether that has ended a hold.
    pub fn tick(&mut self, now: Instant) -> bool {
        self.held_down().is_some_and(|(_, until)| until <= now) && self.failure.take().is_some()
    }

    /// A person has asked for a retry.
    pub fn forgive(&mut self, now: Instant) {
        self.hold = Duration::ZERO;
        self.ready_at = self.ready_at.map(|at| at.min(now));
    }

    /// How long sources that are at rest go without hearing of this outage. A timeout has lasted already.
    pub fn grace(&self, failure: &Failure) -> Duration {
        if self.is_down && self.hold.is_zero() && failure.hint != Hint::Late { GRACE } else { Duration::ZERO }
    }
}

/// Wrong credentials and the like stay until a person acts, and are over when one has.
fn comes_and_goes(failure: &Failure) -> bool {
    matches!(failure.reason, Reason::Unreachable | Reason::ServerError)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flap_is_held_down_for_longer_and_a_calm_spell_is_a_fresh_start() {
        let (mut flapping, mut now) = (Flapping::default(), Instant::now());
        let (refused, mut words) = (Failure::new(Reason::Unreachable, "refused"), Vec::new());
        let mut flap = |calm: u64| {
            now += Duration::from_secs(calm);
            flapping.tick(now);
            words.push(flapping.went_down(now, &refused).message);
            let grace = flapping.grace(&refused).as_secs();
            now += Duration::from_secs(3);
            flapping.came_back(now);
            (grace, flapping.held_down().map_or(0, |(_, until)| (until - now).as_secs()))
        };
        let expected = [(5, 0), (0, 15), (0, 30), (0, 60), (0, 60), (0, 60), (5, 0)];
        assert_eq!([0, 3, 3, 3, 3, 89, 90].map(&mut flap), expected);
        assert!(words[1].starts_with("refused; it keeps going down") && words[1..6].iter().all(|it| *it == words[1]));
        assert_eq!(words[6], words[0]);
    }

    #[test]
    fn wrong_credentials_are_shown_at_once_and_hold_nothing_down() {
        let (mut flapping, now) = (Flapping::default(), Instant::now());
        let refused = Failure::new(Reason::Unauthorized, "no");
        for _ in 0..3 {
            assert_eq!(
                (flapping.went_down(now, &refused), flapping.grace(&refused)),
                (refused.clone(), Duration::ZERO)
            );
            flapping.came_back(now);
            assert!(flapping.held_down().is_none());
        }
    }
}
