//! Whether a watch has been down for so long that what it last showed may no longer be vouched for.
//!
//! Connections drop all the time, and saying so in every status each time would cost the host more than the drop.

use std::time::{Duration, Instant};

use crate::{
    api::Reason,
    model::{Failure, Hint, printable},
};

/// Enough for a restart and a long list. With the 40 s that it takes to notice silence, it stays under a minute.
const GRACE: Duration = Duration::from_secs(15);
/// A lost right does not come back by itself. This leaves time to try the watch by namespace.
const GRACE_IF_FORBIDDEN: Duration = Duration::from_secs(3);
/// A watch that failed after its list must last this long after the next.
const PROBATION: Duration = Duration::from_secs(2);
/// A watch that fell silent shows that it works only by outlasting the time in which silence is noticed.
const PROBATION_IF_SILENT: Duration = Duration::from_secs(43);

#[derive(Debug, Default)]
pub struct WatchHealth {
    outage: Option<Box<Outage>>,
    has_listed: bool,
}

#[derive(Debug)]
struct Outage {
    failure: Failure,
    blind_from: Instant,
    is_blind: bool,
    /// The last run failed after its list, so another list proves nothing.
    listed_in_vain: bool,
    /// How many runs in a row fell silent after their list.
    silences: u8,
    /// Set while a run has listed and not failed.
    ends: Option<Instant>,
}

impl WatchHealth {
    pub fn failed(&mut self, now: Instant, failure: &Failure) {
        let grace = if failure.reason == Reason::Forbidden { GRACE_IF_FORBIDDEN } else { GRACE };
        let message = printable(&format!("changes cannot be watched: {}", failure.message)).into();
        let (failure, earlier) = (Failure { message, ..failure.clone() }, self.outage.take());
        let fell_silent = self.has_listed && failure.hint == Hint::Late;
        self.outage = Some(Box::new(Outage {
            silences: if fell_silent { earlier.as_ref().map_or(1, |it| it.silences.saturating_add(1)) } else { 0 },
            blind_from: earlier.as_ref().map_or(now + grace, |earlier| earlier.blind_from.min(now + grace)),
            is_blind: earlier.as_ref().is_some_and(|earlier| earlier.is_blind),
            // The first words stand, since each new message is a write to the host.
            failure: earlier.map(|it| it.failure).filter(|it| it.reason == failure.reason).unwrap_or(failure),
            listed_in_vain: std::mem::take(&mut self.has_listed),
            ends: None,
        }));
    }

    pub fn listed(&mut self, now: Instant) {
        self.has_listed = true;
        if let Some(outage) = &mut self.outage {
            outage.ends = Some(match (outage.is_blind, outage.silences) {
                (true, 2..) | (false, 1..) => now + PROBATION_IF_SILENT,
                (true, _) if !outage.listed_in_vain => now,
                _ => now + PROBATION,
            });
        }
    }

    /// Returns whether [`Self::blind`] has come or gone.
    pub fn tick(&mut self, now: Instant) -> bool {
        if self.next_wakeup().is_none_or(|due| now < due) {
            return false;
        }
        if let Some(ended) = self.outage.take_if(|outage| outage.ends.is_some()) {
            return ended.is_blind;
        }
        self.outage.iter_mut().for_each(|outage| outage.is_blind = true);
        true
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        let outage = self.outage.as_ref()?;
        outage.ends.or((!outage.is_blind).then_some(outage.blind_from))
    }

    pub fn has_outage(&self) -> bool {
        self.outage.is_some()
    }

    pub fn blind(&self) -> Option<&Failure> {
        self.outage.as_ref().filter(|outage| outage.is_blind).map(|outage| &outage.failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a second: the watch is `d`ropped, `f`orbidden, `s`ilent or `l`isted. The answer has `#` while it is blind.
    fn play(script: &str) -> String {
        let (mut watch_health, start) = (WatchHealth::default(), Instant::now());
        let second = |(at, event): (usize, char)| {
            let (now, before) = (start + Duration::from_secs(at as u64), watch_health.blind().is_some());
            match event {
                'd' => watch_health.failed(now, &Failure::new(Reason::Unreachable, "reset")),
                'f' => watch_health.failed(now, &Failure::new(Reason::Forbidden, "no")),
                's' => {
                    watch_health.failed(now, &Failure { hint: Hint::Late, ..Failure::new(Reason::Unreachable, "late") })
                }
                'l' => watch_health.listed(now),
                _ => {}
            }
            assert_eq!(watch_health.tick(now), before != watch_health.blind().is_some());
            if watch_health.blind().is_some() { '#' } else { '.' }
        };
        script.chars().enumerate().map(second).collect()
    }

    #[test]
    fn only_an_outage_that_lasts_is_shown_and_it_is_shown_without_a_break() {
        for (script, expected) in [
            ("ld.l................", "...................."),
            ("ld.............l....", "...................."),
            ("ld..d....d.......l..", "................#..."),
            ("ld................l...", "................####.."),
            ("lf.f...l.", "....###.."),
            ("lflf.lf...lf.l...", "....###########.."),
        ] {
            assert_eq!(play(script), expected, "{script}");
        }
    }

    #[test]
    fn a_watch_that_falls_silent_twice_is_blind_until_one_outlasts_that() {
        let (round, quiet) = (format!("l{}s", ".".repeat(39)), ".".repeat(50));
        assert!(!play(&format!("{round}l{quiet}{round}l{quiet}")).contains('#'));
        let shown = play(&format!("{}l{quiet}", round.repeat(3)));
        assert_eq!(shown, format!("{}{}{}", ".".repeat(81), "#".repeat(85), ".".repeat(8)));
    }
}
