//! Decides which of a source's hooks are due in the member, and notes those that complete.

use std::collections::BTreeSet;

use super::{
    context::Context,
    inventory::Inventory,
    scheduler::{Phase, Scheduler},
    state::{HookState, SourceState, Task},
};
use crate::{
    model::{Hash, ObjectKey},
    protocol::Admission,
    render::{Body, Hook, HookProgress, Release, Tier},
    rules::{HookEvent, HookRecord, ReleasePresence, Run, Wave},
};

/// Brings the record up to date. Returns whether every run is decided and the host has stored that: a later
/// process could not tell an install that was cut short from an upgrade.
pub fn update(cx: &Context, source: &mut SourceState, inventory: &mut Inventory, scheduler: &mut Scheduler) -> bool {
    let mut releases: Vec<Release> = runnable(source).map(|(.., release)| release).collect();
    releases.sort_by_key(|release| release.name);
    releases.dedup();
    let record = &mut source.staging.get_or_insert_default().hooks;
    record.confine_to(if let Admission::Granted { uid } = &cx.control.admission { uid } else { "" });
    if source.render.complete && !source.options.intent.preserves() {
        record.retain(&releases.iter().map(|release| release.name).collect());
    }
    let undecided = releases.iter().filter(|it| advance(source, **it, inventory, scheduler).is_none()).count();
    let stored = HookRecord::read(source.options.hooks.as_deref().map_or("", String::as_str));
    undecided == 0 && source.staging.as_ref().is_some_and(|staging| staging.hooks.is_begun_in(&stored))
}

/// The record as the host is to store it.
pub fn record(source: &SourceState) -> Option<String> {
    source.staging.as_ref().filter(|staging| !staging.hooks.is_empty()).map(|staging| staging.hooks.to_string())
}

/// Its Jobs and Pods.
fn runnable(source: &SourceState) -> impl Iterator<Item = (&ObjectKey, Hook, Release)> {
    source.active_tasks().filter_map(|(key, task)| {
        let traits = task.want.as_ref()?.traits();
        Some((key, traits.runnable_hook()?, traits.release?))
    })
}

/// `None` until the release's run is decided.
fn advance(
    source: &mut SourceState,
    release: Release,
    inventory: &mut Inventory,
    scheduler: &mut Scheduler,
) -> Option<()> {
    let own = runnable(source).filter(|(.., other)| *other == release);
    let hooks: Vec<(ObjectKey, Hook)> = own.map(|(key, hook, _)| (key.clone(), hook)).collect();
    let earlier = source.staging.as_ref()?.hooks.last(release).cloned();
    let mut is_afresh = false;
    if earlier.as_ref().is_none_or(|run| run.release != release) {
        if source.preserves() && earlier.is_some() {
            return skip(source, &hooks);
        }
        if !source.render.problems.is_empty() || (earlier.is_none() && look_for_workloads(source, release, inventory)) {
            return None;
        }
        let needs_standing = Run::needs_standing(earlier.as_ref(), release);
        let presence = if needs_standing { presence(source, release, inventory)? } else { ReleasePresence::default() };
        let mut run = Run::next(earlier.as_ref(), release, presence);
        is_afresh = earlier.as_ref().is_none_or(|earlier| earlier.id != run.id);
        if run.event == HookEvent::Upgrade && source.preserves() {
            return skip(source, &hooks);
        }
        // As with helm, a rollback is no upgrade.
        if run.event == HookEvent::Upgrade && is_afresh && source.options.intent.rolls_back() {
            run.event = HookEvent::Adoption;
        }
        let staging = source.staging.as_mut()?;
        if is_afresh {
            tracing::info!(source = %source.key, event = ?run.event, "the hooks that are due have been decided");
            staging.reached = Wave::Foundation;
        }
        staging.hooks.put(run);
    }

    let record = &mut source.staging.as_mut()?.hooks;
    let mut open = 0;
    for (key, hook) in hooks {
        let live = inventory.live(&key).and_then(|live| live.stamp_of(&source.key).zip(live.marks().hook));
        if let Some((stamp, hook)) = live {
            record.note(&key, stamp.content, hook);
        }
        let (task, run) = (source.tasks.get_mut(&key)?, record.current(release)?);
        // It failed before a rollback, and its revision is now tried again.
        if is_afresh && earlier.is_some() && live.is_some_and(|(_, hook)| hook == (run.id, HookProgress::Failed)) {
            task.hook = HookState::Retried;
        }
        let state = match task.hook {
            _ if run.is_spent(&key, hook) => HookState::Spent,
            HookState::Retried if !matches!(live, Some((_, (_, HookProgress::Running)))) => HookState::Retried,
            _ if task.want.as_ref().is_some_and(|want| run.has_failed(want)) => HookState::Failed,
            _ => HookState::Open,
        };
        if is_afresh {
            scheduler.restart_changed(&(source.key.clone(), key.clone()), &mut task.progress, true);
        }
        task.stale |= is_afresh || task.hook != state;
        task.hook = state;
        open += usize::from(state != HookState::Spent);
    }
    if open == 0 && source.render.complete {
        record.finish(release);
    }
    Some(())
}

/// A repair runs no upgrade, and leaves the record as it is.
fn skip(source: &mut SourceState, hooks: &[(ObjectKey, Hook)]) -> Option<()> {
    for (key, _) in hooks {
        let task = source.tasks.get_mut(key)?;
        task.stale |= std::mem::replace(&mut task.hook, HookState::Spent) != HookState::Spent;
    }
    Some(())
}

/// The release's objects, without its hooks.
fn objects(source: &SourceState, release: Release) -> impl Iterator<Item = (&ObjectKey, &Task, &Body)> {
    let wanted = source.active_tasks().filter_map(|(key, task)| Some((key, task, task.want.as_deref()?)));
    wanted.filter(move |(.., want)| want.traits().release == Some(release) && want.traits().hook.is_none())
}

/// The objects that show whether the release runs here already: its workloads, or else all that holds no data.
fn telling(source: &SourceState, release: Release) -> BTreeSet<ObjectKey> {
    let keys = || objects(source, release).map(|(key, ..)| key).filter(|key| !key.kind().holds_data());
    let has_workloads = keys().any(|key| Tier::of(key.kind()) == Tier::Workload);
    keys().filter(|key| !has_workloads || Tier::of(key.kind()) == Tier::Workload).cloned().collect()
}

/// No watch shows what another tool has written, so it must be read. Returns whether such a read has been asked for.
fn look_for_workloads(source: &mut SourceState, release: Release, inventory: &mut Inventory) -> bool {
    let mut has_asked = false;
    for key in telling(source, release) {
        let Some(task) = source.tasks.get_mut(&key) else { continue };
        if task.hook != HookState::LookedFor && inventory.live(&key).is_none() {
            inventory.doubt(&key);
            (task.hook, task.stale, has_asked) = (HookState::LookedFor, true, true);
        }
    }
    has_asked
}

/// `None` until it is known. One that another owns, and that may not be adopted, leaves it unknown.
fn presence(source: &SourceState, release: Release, inventory: &Inventory) -> Option<ReleasePresence> {
    let telling = telling(source, release);
    let is_forgotten = source.last_prune.as_ref().is_none_or(|last| last.generation == 0);
    let mut presence = ReleasePresence { is_current: true, is_forgotten, ..ReleasePresence::default() };
    let mut has_own_workload = false;
    for (key, task, want) in objects(source, release).filter(|(key, ..)| Tier::of(key.kind()) != Tier::Foundation) {
        let (progress, live) = (&task.progress, inventory.live(key));
        // A copy that was handed over has no content of this source's yet.
        let content = live.and_then(|live| live.stamp_of(&source.key)).map(|it| it.content);
        let content = content.filter(|content| *content != Hash::default());
        let is_unknown = telling.contains(key) && content.is_none() && progress.trouble().is_some();
        if task.stale || progress.is_under_way() || progress.phase() == Phase::Due || is_unknown {
            return None;
        }
        presence.has_own |= content.is_some();
        presence.is_current &= content == Some(want.hash);
        presence.is_taken_over |= telling.contains(key) && live.is_some() && content.is_none();
        has_own_workload |= telling.contains(key) && content.is_some();
    }
    presence.is_taken_over &= !has_own_workload;
    for (key, task) in source.active_tasks() {
        let Some(want) = task.want.as_deref().filter(|want| want.traits().release == Some(release)) else { continue };
        let Some(hook) = want.traits().hook else { continue };
        if task.progress.phase() == Phase::Pending {
            return None;
        }
        let Some((live, stamp)) = inventory.live(key).and_then(|it| Some((it, it.stamp_of(&source.key)?))) else {
            continue;
        };
        presence.is_current &= stamp.content == want.hash;
        if live.marks().hook.is_some_and(|(id, state)| id == Run::id_of(release) && state != HookProgress::Succeeded) {
            presence.unfinished = Some(if hook.upgrade.is_some() { HookEvent::Upgrade } else { HookEvent::Install });
        }
    }
    Some(presence)
}
