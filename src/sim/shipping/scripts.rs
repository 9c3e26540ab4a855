//! Stories and random walks for the shipped source.

use rand::Rng;

use super::{
    app::{Release, Stages},
    people::Step::{self, *},
};
use crate::sim::{
    actions::Action::{self, Heal, Kill, Quota, Rest, Schedule, Settle, Start, Suspend, Wait},
    links::Trouble,
    specs::{HOST, MEMBERS},
    timeline::SECOND,
    walk::Walk,
};

pub type Story = fn() -> Vec<Action>;

/// The first ones follow the last of `Safeguard::ALL`.
pub const STORIES: &[(&str, Story)] = &[
    ("a stage is put before the one that waits", || after_the_first([Ship(2), Restage(Stages::Inserted)], [])),
    ("a release meets a freeze, and a hotfix passes it", || {
        after_the_first([Freeze(0, 100), Ship(2), Lose(0, 0), Hotfix, Ship(4), Ship(2)], [])
    }),
    ("a freeze begins while a release is half written", || {
        let mut script = after_the_first([], [Action::Trouble(0, Trouble::ForbidWrites("deployments"))]);
        script.extend(settled([Ship(2), Freeze(0, 100), Lose(0, 3)]));
        script
    }),
    ("the canary fails, and is rolled back across a restart", || {
        after_the_first([OnFailure, Ship(3), Lose(1, 2)], [Start, Settle, Action::Step(Retry), Settle])
    }),
    ("a release is rolled back in a frozen member", || {
        after_the_first([Ship(2), Approve, Freeze(1, 100), Rollback, Lose(1, 0), Ship(4), Ship(2)], [])
    }),
    ("a member joins while a release waits, and its canary is suspended", || {
        let mut script = settled([Ship(1), CanaryOnly]);
        script.push(Suspend(0));
        script.extend(settled([Ship(2), CanaryOnly, Restage(Stages::Free), Approve]));
        script
    }),
];

/// The first release reaches both members. Each step is then given time to settle.
fn after_the_first<const N: usize, const M: usize>(steps: [Step; N], then: [Action; M]) -> Vec<Action> {
    [settled([Ship(1), Approve]), settled(steps), then.into()].concat()
}

fn settled<const N: usize>(steps: [Step; N]) -> Vec<Action> {
    steps.into_iter().flat_map(|step| [Action::Step(step), Settle]).collect()
}

/// A script in which anything may overlap with anything.
pub fn walk(walk: &mut Walk) -> Vec<Action> {
    let (mut script, mut latest) = (after_the_first([], []), 1);
    for _ in 0..walk.0.random_range(3..20) {
        let mut undo = Vec::new();
        for _ in 0..walk.0.random_range(1..7) {
            let (action, cure) = action(walk, &mut latest);
            undo.extend(cure);
            script.extend([action].into_iter().chain(walk.gap()));
        }
        script.push(Wait(walk.pick(&[0, 0, 5, 35]) * SECOND));
        script.extend(undo);
        script.push([Wait(2 * SECOND), Settle, Settle, Rest][walk.0.random_range(0..4)].clone());
    }
    script
}

/// With what undoes it.
fn action(walk: &mut Walk, latest: &mut Release) -> (Action, Option<Action>) {
    let (member, server) = (walk.0.random_range(0..MEMBERS), walk.0.random_range(0..=HOST));
    let step = match walk.0.random_range(0..30) {
        0..5 => {
            *latest += 1;
            Ship(*latest)
        }
        5 => Ship(walk.0.random_range(1..=*latest)),
        6 => Restage(walk.pick(&[Stages::Approved, Stages::Inserted, Stages::Free])),
        7 => OnFailure,
        8 => return (Action::Step(CanaryOnly), Some(Action::Step(CanaryOnly))),
        9..13 => Approve,
        13..15 => Rollback,
        15 => walk.pick(&[Cancel, Retry]),
        16 => Hotfix,
        17..19 => Freeze(member, walk.pick(&[5, 30, 200])),
        19 => Thaw(member),
        20..23 => Lose(member, walk.0.random_range(0..8)),
        23 => return (Schedule, None),
        24 => return (Suspend(member), Some(Suspend(member))),
        25 => return (Quota(member, Some(3)), Some(Quota(member, None))),
        26 => return (Kill, Some(Start)),
        27 => return (Start, None),
        _ => {
            let forbidden = if server == HOST { "secrets" } else { "deployments" };
            let troubles = [
                Trouble::Cut,
                Trouble::Hang,
                Trouble::Flaky,
                Trouble::Lag(2 * SECOND),
                Trouble::ForbidWrites(forbidden),
            ];
            return (Action::Trouble(server, walk.pick(&troubles)), Some(Heal(server)));
        }
    };
    (Action::Step(step), None)
}
