//! Members that an inventory lists: their entries on the host, what must hold for them, and the scripts about that.
//!
//! The entries are Argo CD's, which can say all that the config file can, except for a drain. One that has vanished is a
//! [`Trouble`] of its member, though the member would still answer.

use base64::{Engine, prelude::BASE64_STANDARD};
use rand::Rng;
use serde_json::json;

use super::{
    actions::{
        Action::{self, *},
        Edit::*,
    },
    links::Trouble,
    oracle::{Broken, Check, Window, holds},
    people::member_key,
    server::{Key, OWN_NAMESPACE, Write},
    shipping::Step,
    specs::{CONFIG_MAP, HOST, Id, MEMBER_NAMES, MEMBERS},
    timeline::{SECOND, Time},
    walk::{NAMES, Walk},
    world::World,
};

/// How long the manual says that a member outlasts its entry.
const GRACE: Time = 300 * SECOND;
const DRAIN: &str = "fedsync.io/drain";
const UNKNOWN: Action = Action::Trouble(HOST, Trouble::Forbid("secrets"));

type Story = fn() -> Vec<Action>;

pub const STORIES: &[(&str, Story)] = &[
    ("an entry vanishes, and its source is deleted", || {
        vec![List, create(3), Settle, vanish(0), Wait(SECOND), Delete(Id::Web), Rest, Start, Rest]
    }),
    ("fedsync starts, and may not list the inventory", || {
        vec![List, create(3), Settle, Kill, UNKNOWN, Delete(Id::Web), Start, Wait(GRACE + 10 * SECOND)]
    }),
    ("an entry is renamed and relabelled", || {
        vec![List, create(1), Settle, Kill, Action::Rename(0), Relabel(0), Wait(SECOND), Start, Rest, Start, Rest]
    }),
    ("the members move from the config file into an inventory, which is then relabelled", || {
        vec![create(3), Settle, List, Settle, Relabel(0), Relabel(1), Settle, Start, Settle]
    }),
    ("the inventory is emptied for good", || {
        vec![List, create(3), Settle, vanish(0), vanish(1), Wait(GRACE - SECOND), Rest, Delete(Id::Web), Rest]
    }),
    ("an entry flaps, and has other labels each time", || {
        let flap = [vanish(1), Wait(2 * SECOND), Relabel(1), Heal(1), Wait(4 * SECOND)];
        [List, create(2), Settle].into_iter().chain(flap.into_iter().cycle().take(35)).collect()
    }),
    ("the canary's entry vanishes during a rollout", || {
        let ship = |release| Action::Step(Step::Ship(release));
        vec![List, ship(1), Settle, Action::Step(Step::Approve), Settle, vanish(0), Wait(SECOND), ship(4), Rest]
    }),
    ("a MemberCluster is lost while the inventory is unknown", || {
        vec![
            List,
            create(2),
            Settle,
            Kill,
            UNKNOWN,
            LoseMemberCluster(0),
            LoseMemberCluster(1),
            Delete(Id::Web),
            Start,
            Rest,
        ]
    }),
    ("a MemberCluster has no status yet when fedsync starts, and may not list the inventory", || {
        let round = |pause| {
            [LoseMemberCluster(0), LoseMemberCluster(1), Wait(pause), Start, UNKNOWN, Wait(SECOND), Heal(HOST), Rest]
        };
        [List, create(2), Settle].into_iter().chain((1..8).flat_map(round)).collect()
    }),
];

pub fn create(count: usize) -> Action {
    Edit(Id::Web, NAMES[..count].iter().map(|name| Add(CONFIG_MAP, name)).chain([ByLabel]).collect())
}

fn vanish(member: usize) -> Action {
    Action::Trouble(member, Trouble::Vanished)
}

/// A random walk whose members are listed, with entries that vanish, flap and are emptied all along.
pub fn walk(walk: &mut Walk) -> Vec<Action> {
    let bursts = walk.0.random_range(5..50);
    let mut script = walk.script(bursts);
    let start = script.iter().position(|action| *action == Backup).unwrap_or_default();
    for _ in 0..bursts {
        let member = walk.0.random_range(0..MEMBERS);
        let (begin, end) = match walk.0.random_range(0..10) {
            0..4 => (vec![vanish(member)], vec![Heal(member)]),
            4..6 => (vec![vanish(0), vanish(1)], vec![Heal(0), Heal(1)]),
            6 => (vec![vanish(member), Wait(GRACE)], vec![Heal(member)]),
            7 => (
                vec![vanish(member), Wait(900), Heal(member), Wait(900), vanish(member)],
                vec![Relabel(member), Heal(member)],
            ),
            _ => (vec![UNKNOWN], vec![Heal(HOST)]),
        };
        let at = walk.0.random_range(start..script.len());
        let until = script.len().min(at + walk.0.random_range(0..8));
        script.splice(until..until, walk.gap().into_iter().chain(end));
        script.splice(at..at, begin);
    }
    script.insert(0, List);
    script
}

/// Sets or removes the annotation, if there is a `MemberCluster`.
pub fn toggle_drain(world: &mut World, member: usize) {
    let key = member_key(world, member);
    if let Some(is_drained) = world.stores[HOST].get(&key).map(|it| it.annotation(DRAIN).is_some()) {
        let patch = json!({"metadata": {"annotations": {DRAIN: (!is_drained).then_some("true")}}});
        world.stores[HOST].edit(&key, |object| json_patch::merge(object, &patch));
    }
}

/// Makes the entries what people have set, as a GitOps tool would after a restore, and takes in the drains.
pub fn follow_people(world: &mut World) {
    let (now, config) = (world.now(), world.timeline.config.now().clone());
    for member in (0..MEMBERS).filter(|_| config.is_listed) {
        let key = Key::new("Secret", OWN_NAMESPACE, format!("cluster-{}", MEMBER_NAMES[member][0]));
        let has_vanished = world.links[member].trouble() == Some(Trouble::Vanished);
        world.timeline.vanished[member].set(now, has_vanished);
        if has_vanished {
            world.stores[HOST].delete(&key);
        } else {
            let mut labels = config.labels(member);
            labels["argocd.argoproj.io/secret-type"] = "cluster".into();
            let annotations = json!({"argocd.argoproj.io/skip-reconcile": config.members[member].suspend.to_string()});
            let data = [
                ("name", config.name(member)),
                ("server", "http://127.0.0.1:1"),
                ("config", r#"{"bearerToken": "t"}"#),
            ];
            world.stores[HOST].edit(&key, |secret| {
                (secret["metadata"]["labels"], secret["metadata"]["annotations"]) = (labels, annotations);
                secret["data"] = data.into_iter().map(|(key, text)| (key, BASE64_STANDARD.encode(text))).collect();
            });
        }
    }
    follow_drains(world);
}

/// A listed member is drained while its `MemberCluster` says so. fedsync carries that over to a new name.
pub fn follow_drains(world: &mut World) {
    let (now, mut config) = (world.now(), world.timeline.config.now().clone());
    for member in (0..MEMBERS).filter(|_| world.timeline.config.now().is_listed) {
        let object = world.stores[HOST].get(&member_key(world, member));
        config.members[member].drain = object.is_some_and(|it| it.annotation(DRAIN).is_some());
    }
    world.timeline.config.set(now, config);
}

/// A process starts, and knows as members only those whose `MemberCluster`s say so.
pub fn handle_start(world: &mut World) {
    world.ledger.process_started = world.now();
    for member in (0..MEMBERS).filter(|_| world.timeline.config.now().is_listed) {
        let status = world.facts().member_status(member);
        let is_recalled = status["origin"].is_object() && status["conditions"][0]["reason"] != "Unregistered";
        world.ledger.members[member].is_forgotten = !is_recalled;
    }
}

/// Notes the members that fedsync may have given up by now. Their copies are then nobody's concern.
pub fn follow_time(world: &mut World) {
    let now = world.now();
    for member in (0..MEMBERS).filter(|_| world.timeline.config.now().is_listed) {
        let is_admitted = holds(world.facts().member_status(member), "Ready") && world.links[member].is_calm(now);
        let known = world.links[HOST].horizon(now);
        let (history, ledger) = (&world.timeline.vanished[member], &mut world.ledger.members[member]);
        ledger.is_forgotten &= !is_admitted;
        // What fedsync has not seen of the entry, such as its brief return, does not count.
        let began = history.during(known, now).iter().find(|(_, has_vanished)| *has_vanished).map(|(since, _)| *since);
        ledger.missed_since = began.map(|began| ledger.missed_since.unwrap_or(began));
        if ledger.missed_since.is_some_and(|since| ledger.is_forgotten || now >= since + GRACE) {
            ledger.lose_track();
            ledger.lost_kinds = true;
        }
    }
}

/// Nothing is written to a member once fedsync must know that its entry has vanished.
pub fn judge_write(world: &World, member: usize, window: Window, write: &Write) -> Check {
    match world.timeline.vanished[member].during(window.host, window.until) {
        [(since, true)] if *since < window.host => {
            Broken::VanishedEntry.because(format!("{} was changed or deleted", write.key))
        }
        _ => Ok(()),
    }
}
