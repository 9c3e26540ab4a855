//! What people do with the shipped source. Like the commands, they go by what its status shows.

use serde_json::{Value, json};

use super::app::{App, Release, Stages, objects};
use crate::sim::{
    server::Key,
    specs::{HOST, MEMBER_NAMES},
    timeline::{SECOND, Time},
    world::{EPOCH, World},
};

/// A bare number is a member, unless the variant says otherwise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    /// Applies this release, be it a new or an earlier one.
    Ship(Release),
    Restage(Stages),
    /// These two toggle.
    OnFailure,
    CanaryOnly,
    Approve,
    Rollback,
    Cancel,
    Retry,
    Hotfix,
    /// For this many seconds.
    Freeze(usize, Time),
    Thaw(usize),
    /// Somebody deletes the copy with this index.
    Lose(usize, usize),
    Delete,
}

pub fn act(world: &mut World, step: Step) -> Option<()> {
    let now = world.now();
    let source = world.stores[HOST].get(&App::key()).cloned();
    let status = source.as_ref().map_or(&Value::Null, |source| &source.json["status"]);
    let revision = status["revision"].as_str();
    let release = |world: &World, revision: &str| world.shipping.revisions.get(revision).copied();
    match step {
        Step::Ship(release) => edit(world, |app| app.release = release),
        _ if source.is_none() => {}
        Step::Restage(stages) => edit(world, |app| app.stages = stages),
        Step::OnFailure => edit(world, |app| app.rolls_back ^= true),
        Step::CanaryOnly => edit(world, |app| app.is_canary_only ^= true),
        Step::Approve => {
            let stage =
                status["rollout"]["stage"].as_str().filter(|_| status["rollout"]["awaitingApproval"] == true)?;
            world.shipping.approvals.insert((stage.into(), release(world, revision?)?));
            annotate(world, &App::key(), "approve", Some(format!("{stage}@{}", revision?)));
        }
        Step::Rollback => {
            let to =
                status["history"].as_array()?.iter().skip(1).find(|entry| entry["outcome"] == "Stable")?["revision"]
                    .as_str()?;
            let target = release(world, to)?;
            annotate(world, &App::key(), "rollback", Some(format!("{to}@{}", revision?)));
            world.shipping.rollback.set(now, Some(target));
        }
        Step::Cancel => {
            annotate(world, &App::key(), "rollback", None);
            world.shipping.rollback.set(now, None);
        }
        Step::Retry => annotate(world, &App::key(), "retry", Some(now.to_string())),
        Step::Hotfix => {
            annotate(world, &App::key(), "ignore-freeze", Some(revision?.into()));
            world.shipping.hotfix.set(now, release(world, revision?));
        }
        Step::Freeze(member, seconds) => freeze(world, member, now + seconds * SECOND)?,
        Step::Thaw(member) => freeze(world, member, 0)?,
        Step::Lose(member, index) => drop(world.stores[member].delete(&objects(index as Release / 4)[index % 4].0)),
        Step::Delete => drop(world.stores[HOST].delete(&App::key())),
    }
    Some(())
}

fn edit(world: &mut World, change: impl FnOnce(&mut App)) {
    let (now, mut app) = (world.now(), *world.shipping.specs.now());
    change(&mut app);
    world.stores[HOST].edit(&App::key(), |source| source["spec"] = app.json());
    let generation = world.stores[HOST].get(&App::key()).map_or(0, |source| source.generation());
    world.shipping.generations.insert(generation, app.release);
    world.shipping.shipped.entry(app.release).or_insert(now);
    world.shipping.specs.set(now, app);
}

fn freeze(world: &mut World, member: usize, until: Time) -> Option<()> {
    let (now, key) = (world.now(), Key::new("MemberCluster", "", MEMBER_NAMES[member][0]));
    world.stores[HOST].get(&key)?;
    let end = EPOCH + std::time::Duration::from_millis(until);
    annotate(world, &key, "freeze-until", (until > 0).then(|| end.to_string()));
    world.shipping.frozen_until[member].set(now, until);
    Some(())
}

fn annotate(world: &mut World, key: &Key, name: &str, value: Option<String>) {
    let patch = json!({"metadata": {"annotations": {format!("fedsync.io/{name}"): value}}});
    world.stores[HOST].edit(key, |object| json_patch::merge(object, &patch));
}
