//! One source's prune in the member: what it waits for, and whether it is finished.

use std::sync::Arc;

use super::{
    Known,
    context::Context,
    desired::Desired,
    inventory::Inventory,
    scheduler::Phase,
    state::{SourceState, Task},
};
use crate::{
    api::Reason,
    model::{Failure, Hash, ObjectKey},
    rules::{self, Awaited, LastPrune, MissingObjects, Replacements, Unwanted},
};

/// What the source's unwanted copies wait for; `None` if nothing.
pub fn replacements(
    cx: &Context,
    source: &SourceState,
    desired: &Desired,
    inventory: &Inventory,
) -> Option<Replacements> {
    let others = |key| inventory.users(key).iter().filter_map(|user| desired.get(user));
    let unwanted: Vec<_> = (source.active_tasks().filter(|(_, task)| task.want.is_none()))
        .filter_map(|(key, _)| {
            let live = inventory.live(key).filter(|live| live.owner() == Some(&source.key))?;
            let has_heir = others(key).any(|other| other.wants(key));
            Some(Unwanted { key, live, deletes: source.removal_policy(key, live).deletes(key, live), has_heir })
        })
        .collect();
    if unwanted.is_empty() {
        return None;
    }
    let suspended = Failure::new(Reason::Suspended, "");
    let awaited: Vec<_> = awaited(source, inventory)
        .map(|(key, task)| {
            let owner = inventory.live(key).and_then(|live| desired.get(live.owner()?));
            let lets_go = |owner: &SourceState| {
                owner.tasks.get(key).is_some_and(|it| it.want.is_none() && owner.acts_on(key, it))
            };
            let refusal = task.progress.trouble().map(|trouble| &trouble.failure);
            let refusal = refusal.or(is_suspended_object(cx, task).then_some(&suspended));
            Awaited { key, refusal, let_go: owner.is_some_and(lets_go) }
        })
        .collect();
    Some(rules::judge_replacements(&awaited, &unwanted)).filter(|judged| *judged != Replacements::Arrived)
}

/// Whether nothing is left to prune or to wait for. `listed` says whether every copy of the source is known.
pub fn is_finished(cx: &Context, source: &SourceState, inventory: &Inventory, listed: &Known<()>) -> bool {
    let remains = |task: &Task| task.want.is_none() && task.progress.phase() != Phase::Terminating;
    // An object that nobody has tried yet would count as one that was missing before, and hold nothing.
    let untried = |task: &Task| task.progress.trouble().is_none() && !is_suspended_object(cx, task);
    *listed == Known::Yes(())
        && source.is_applying()
        && source.render.complete
        && !source.tasks.values().any(|task| remains(task))
        && !awaited(source, inventory).any(|(_, task)| untried(task))
        && !source.tasks.values().any(|task| task.progress.phase() == Phase::AwaitingWave)
}

/// Whether the order leaves the last prune as it is. A new member that got the stable revision needs a first one,
/// or no later edit would count there.
pub fn keeps_last(source: &SourceState) -> bool {
    source.preserves() && source.last_prune.as_ref().is_some_and(|last| last.generation != 0)
}

/// The finished prune as it now stands.
pub fn current(cx: &Context, source: &SourceState, inventory: &Inventory) -> Arc<LastPrune> {
    let (generation, inputs) = (source.options.content_generation(), source.all_inputs(cx.labels_input));
    let missing: MissingObjects = missing(source, inventory).map(|(key, _)| key).collect();
    // While blocked objects land one by one, the first list stays true, and each new one would cost a host write.
    let still_true = |last: &&Arc<LastPrune>| {
        (last.generation, &last.inputs) == (generation, &inputs)
            && last.missing.includes(&missing)
            && last.missing.is_empty() == missing.is_empty()
    };
    let last = source.last_prune.as_ref().filter(still_true).cloned();
    last.unwrap_or_else(|| Arc::new(LastPrune { generation, inputs, missing }))
}

/// The hash of the UIDs of these copies, which names them in an approval.
pub fn hash_copies<'a>(keys: impl Iterator<Item = &'a ObjectKey>, inventory: &Inventory) -> Hash {
    Hash::of_parts(keys.filter_map(|key| Some(inventory.live(key)?.version.uid.to_string())))
}

/// The objects that the source wants and does not have.
fn missing<'a>(source: &'a SourceState, inventory: &Inventory) -> impl Iterator<Item = (&'a ObjectKey, &'a Task)> {
    let wanted = source.active_tasks().filter(|(_, task)| task.want.is_some());
    wanted.filter(move |(key, task)| {
        task.progress.phase() != Phase::Done && rules::is_missing(&source.key, inventory.live(key))
    })
}

/// Of those, the ones that were first wanted since the last finished prune, and whose wave has come.
fn awaited<'a>(source: &'a SourceState, inventory: &Inventory) -> impl Iterator<Item = (&'a ObjectKey, &'a Task)> {
    let last = source.last_prune.as_deref();
    let has_come = |(_, task): &(&ObjectKey, &Task)| task.progress.phase() != Phase::AwaitingWave;
    missing(source, inventory)
        .filter(has_come)
        .filter(move |(key, task)| !task.established && rules::is_first_wanted(key, last))
}

/// The object that the task would adopt has `fedsync.io/suspend`, which is as good as a refusal.
fn is_suspended_object(cx: &Context, task: &Task) -> bool {
    task.progress.phase() == Phase::Suspended && !cx.control.suspended
}
