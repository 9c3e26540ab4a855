//! Chooses the marks of a write, and reads what those on the copies say: `restartOnChange`, and random values.
//!
//! A ConfigMap or a Secret is marked with the time at which an edit changed its data, and a workload's pods with the
//! latest of those that they use. So the mark tells nothing of the data, and only an edit moves it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{
    context::Context,
    desired::Desired,
    inventory::Inventory,
    job::WriteMarks,
    scheduler::{Phase, Scheduler},
    state::SourceState,
};
use crate::{
    model::{ObjectKey, printable, rolls},
    render::{Body, HookProgress},
    rules::{self, Generated, LiveCopy, Marks},
    view::text::some_of,
};

/// How many objects a warning names.
const NAMED: usize = 4;

pub fn for_write(
    cx: &Context,
    desired: &Desired,
    inventory: &Inventory,
    source: &SourceState,
    want: &Body,
) -> WriteMarks {
    let (key, traits, live) = (&want.key, want.traits(), inventory.live(&want.key));
    let (Some(task), found) = (source.tasks.get(key), live.map(LiveCopy::marks).unwrap_or_default()) else {
        return WriteMarks::default();
    };
    let hook = traits.runnable_hook().and_then(|_| source.run_of(want));
    let generated = traits.draw.zip(traits.release).filter(|_| hook.is_none()).map(|(draw, release)| {
        let is_anew = live.is_none() && source.has_had(key, task, cx.labels_input);
        found.generated.unwrap_or(Generated {
            version: release.version,
            draw: if live.is_some() { 0 } else { draw },
            is_anew,
        })
    });
    let earlier_content = match live {
        _ if !want.recreate => None,
        Some(live) => rules::earlier_content(&source.key, live),
        None => source.staging.as_ref().and_then(|staging| staging.earlier_contents.get(key).copied()),
    };
    let hook = hook.map(|run| (run.id, HookProgress::Running));
    let mut always = Marks { hook, generated, config: found.config, earlier_content, ..Marks::default() };
    always.taken_over = found.taken_over || live.is_some_and(|live| live.owner() != Some(&source.key));
    let mut if_changed = None;
    let users = inventory.users(key).iter().filter_map(|user| desired.get(user));
    let watching: Vec<&SourceState> = users.filter(|user| user.options.restart_on_change).collect();
    if rolls(key.kind()) {
        always.config = always.config.max(latest_config(source, want, inventory));
    } else if rules::is_config(key) && !watching.is_empty() && rules::is_edit(&source.key, live, want) {
        let later = watching.iter().filter_map(|user| latest_mark(user, inventory)).max();
        let later = later.and_then(|time| time.checked_add(SignedDuration::from_secs(1)).ok());
        let now = Some(cx.timestamp(cx.now)).max(later);
        match live {
            Some(_) => if_changed = now,
            None if task.is_edited && !task.progress.has_landed() => always.config = now,
            None => {}
        }
    }
    WriteMarks { always, if_changed }
}

/// The copy may be about to be deleted, to be created again. Its successor is to carry on what it knew.
pub fn note_recreation(source: &mut SourceState, key: &ObjectKey, inventory: &Inventory) {
    if let Some(content) = inventory.live(key).and_then(|live| rules::earlier_content(&source.key, live)) {
        source.staging.get_or_insert_default().earlier_contents.insert(key.clone(), content);
    }
}

/// Whether a ConfigMap or a Secret that the workload's pods use has changed since they were started.
pub fn needs_restart(source: &SourceState, want: &Body, inventory: &Inventory) -> bool {
    latest_config(source, want, inventory) > inventory.live(&want.key).and_then(|live| live.marks().config)
}

/// Has the workloads decided again whose restart is due, or waits.
pub fn follow_changes(source: &mut SourceState, inventory: &Inventory, scheduler: &mut Scheduler) {
    if !source.options.restart_on_change {
        return;
    }
    let latest = latest_mark(source, inventory);
    let is_new = std::mem::replace(&mut source.staging.get_or_insert_default().config, latest) != latest;
    let workloads = source.active_tasks().filter_map(|(_, task)| task.want.as_deref());
    let due = workloads.filter(|want| needs_restart(source, want, inventory)).map(|want| want.key.clone());
    for key in due.collect::<Vec<_>>() {
        let Some(task) = source.tasks.get_mut(&key) else { continue };
        // A restart is no repair of drift, unless something keeps taking its mark away.
        if is_new && task.progress.phase() != Phase::InFlight {
            scheduler.restart_changed(&(source.key.clone(), key), &mut task.progress, true);
        }
        task.stale |= matches!(task.progress.phase(), Phase::Pending | Phase::Done);
    }
}

/// The warnings about random values that are not simply as the chart first made them.
pub fn of_random_values(source: &SourceState, inventory: &Inventory) -> Vec<String> {
    let (mut outdated, mut anew, mut draws) = (Vec::new(), Vec::new(), BTreeSet::new());
    let label = |key: &ObjectKey| printable(&key.label_for(&source.key));
    for (key, task) in source.active_tasks() {
        let traits = task.want.as_ref().map(|want| want.traits()).filter(|traits| traits.draw.is_some());
        let Some(release) = traits.and_then(|traits| traits.release) else { continue };
        let Some(generated) = inventory.live(key).and_then(|live| live.marks().generated) else { continue };
        outdated.extend((generated.version != release.version).then(|| label(key)));
        anew.extend(generated.is_anew.then(|| label(key)));
        draws.insert((release.name, generated.draw));
    }
    let cure = "set them in the values to be sure of them";
    let mut warnings = Vec::new();
    if !anew.is_empty() {
        warnings
            .push(format!("the random values of {} were lost, and had to be made anew; {cure}", some_of(anew, NAMED)));
    } else if draws.len() > BTreeSet::from_iter(draws.iter().map(|(name, _)| name)).len() {
        warnings.push(format!("the chart's random values were set at different times, and may not match; {cure}"));
    }
    if !outdated.is_empty() {
        let objects = some_of(outdated, NAMED);
        warnings.push(format!(
            "the chart or its values have changed since the random values of {objects} were set; {cure}"
        ));
    }
    warnings
}

fn latest_config(source: &SourceState, workload: &Body, inventory: &Inventory) -> Option<Timestamp> {
    let own = workload.traits().configs.iter().filter(|key| source.wants(key));
    own.filter_map(|key| inventory.live(key)?.marks().config).max()
}

fn latest_mark(source: &SourceState, inventory: &Inventory) -> Option<Timestamp> {
    source.tasks.keys().filter_map(|key| inventory.live(key)?.marks().config).max()
}
