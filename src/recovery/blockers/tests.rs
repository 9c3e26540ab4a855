use serde_json::json;

use super::*;
use crate::model::Shortage;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

fn quota() -> Scope {
    Scope::Quota { namespace: "shop".into(), name: "q".into() }
}

fn short_of(resource: &str, amount: i128) -> Failure {
    let shortage = Shortage { resource: resource.into(), requested: amount * crate::model::UNIT, used: 0, limit: 0 };
    Failure { hint: Hint::Quota([shortage].into()), ..Failure::scoped(Reason::QuotaExceeded, quota(), "full") }
}

fn room(hard: u32, used: u32) -> Room {
    Room::of(&json!({"status": {"hard": {"disk": hard.to_string()}, "used": {"disk": used.to_string()}}}))
}

struct Rig {
    blockers: Blockers<u32>,
    now: Instant,
}

impl Rig {
    fn new(initial: Duration, max: Duration) -> Self {
        Self { blockers: Blockers::new(Retry { initial, max }, 7), now: Instant::now() }
    }

    fn park(&mut self, ticket: u32, failure: &Failure) {
        self.blockers.park(self.now, ticket, &format!("ns{}", ticket / 1000), failure);
    }

    fn wave(&mut self) -> Vec<u32> {
        std::iter::from_fn(|| self.blockers.release()).map(|(ticket, ..)| ticket).collect()
    }

    /// Lets time pass, answering each attempt with `reply`. Returns the tickets that were tried.
    fn run(&mut self, time: Duration, reply: impl Fn(u32) -> Option<Failure>) -> Vec<u32> {
        let (end, mut tried) = (self.now + time, Vec::new());
        loop {
            self.blockers.tick(self.now);
            while let Some((ticket, ..)) = self.blockers.release() {
                tried.push(ticket);
                match reply(ticket) {
                    Some(failure) => self.park(ticket, &failure),
                    None => self.blockers.passed(self.now, &ticket),
                }
            }
            match self.blockers.next_wakeup().filter(|due| *due <= end) {
                Some(due) => self.now = due,
                None => return tried,
            }
        }
    }
}

#[test]
fn a_blocker_costs_one_probe_per_step_however_much_it_holds() {
    for held in [200, 20_000] {
        let mut rig = Rig::new(SECOND, 60 * SECOND);
        (0..held).for_each(|ticket| rig.park(ticket, &short_of("disk", 1)));
        assert_eq!(rig.run(120 * SECOND, |_| Some(short_of("disk", 1))), [0, 1, 2, 3, 4, 5, 6]);
    }
}

#[test]
fn a_success_releases_the_rest_in_growing_waves() {
    let mut rig = Rig::new(HOUR, HOUR);
    (0..15).for_each(|ticket| rig.park(ticket, &short_of("disk", 1)));
    rig.blockers.wake_scope(quota(), Wake::Maybe);
    for size in [1, 2, 4, 8, 0] {
        let wave = rig.wave();
        assert_eq!(wave.len(), size);
        wave.iter().for_each(|ticket| rig.blockers.passed(rig.now, ticket));
    }
    assert_eq!(rig.blockers.next_wakeup(), None);
}

#[test]
fn a_quota_releases_only_what_fits_although_its_status_lags() {
    let mut rig = Rig::new(HOUR, HOUR);
    for (ticket, size) in [(0, 50), (1, 50), (2, 2), (3, 2), (4, 2)] {
        rig.park(ticket, &short_of("disk", size));
    }
    rig.blockers.set_room(rig.now, quota(), &room(0, 0));
    assert!(rig.run(60 * SECOND, |_| None).is_empty());
    rig.blockers.set_room(rig.now, quota(), &room(5, 0));
    assert_eq!(rig.run(SECOND / 2, |_| None), [2, 3]);
    rig.blockers.set_room(rig.now, quota(), &room(5, 2));
    assert!(rig.run(SECOND / 4, |_| None).is_empty());
    // One of the two was deleted again before any status showed it.
    assert_eq!(rig.run(SECOND, |_| None), [4]);
    rig.blockers.set_room(rig.now, quota(), &Room::default());
    assert_eq!(rig.run(SECOND, |_| None), [0, 1]);
}

#[test]
fn probes_take_turns_among_the_resources_of_a_quota() {
    let mut rig = Rig::new(SECOND, SECOND);
    (0..100).for_each(|ticket| rig.park(ticket, &short_of("disk", 1)));
    rig.park(100, &short_of("cpu", 900));
    assert!(rig.run(2 * SECOND, |ticket| (ticket < 100).then(|| short_of("disk", 1))).contains(&100));
}

#[test]
fn a_signal_that_is_wrong_costs_four_attempts() {
    let mut rig = Rig::new(HOUR, HOUR);
    (0..50).for_each(|ticket| rig.park(ticket, &short_of("disk", 1)));
    rig.blockers.wake_scope(quota(), Wake::Fixed);
    assert_eq!(rig.run(600 * SECOND, |_| Some(short_of("disk", 1))).len(), 4);
}

#[test]
fn a_signal_during_a_probe_is_not_lost() {
    let mut rig = Rig::new(HOUR, HOUR);
    rig.park(0, &short_of("disk", 1));
    rig.blockers.wake_scope(quota(), Wake::Maybe);
    assert_eq!(rig.wave(), [0]);
    rig.blockers.wake_scope(quota(), Wake::Maybe);
    assert!(rig.wave().is_empty());
    rig.park(0, &short_of("disk", 1));
    assert_eq!(rig.wave(), [0]);
}

#[test]
fn objects_share_one_budget_fairly_among_namespaces() {
    let denied = Failure::new(Reason::PolicyDenied, "no");
    let mut rig = Rig::new(SECOND, SECOND);
    (0..=1000).for_each(|ticket| rig.park(ticket, &denied));
    let tried = rig.run(10 * SECOND, |_| Some(denied.clone()));
    assert!((80..=100).contains(&tried.len()), "{}", tried.len());
    assert!(tried.iter().filter(|ticket| **ticket == 1000).count() >= 6);

    // Successes are not rationed.
    assert_eq!(rig.run(2 * SECOND, |_| None).len(), 1001);
}

#[test]
fn retry_after_is_honoured() {
    let throttled =
        Failure { hint: Hint::RetryAfter(30 * SECOND), ..Failure::scoped(Reason::Throttled, Scope::Cluster, "") };
    let mut rig = Rig::new(SECOND, SECOND);
    rig.park(0, &throttled);
    assert!(rig.blockers.bars(Scope::Cluster).is_some());
    assert!(rig.run(29 * SECOND, |_| None).is_empty());
    assert_eq!(rig.run(30 * SECOND, |_| None), [0]);
    assert!(rig.blockers.bars(Scope::Cluster).is_none());
}
