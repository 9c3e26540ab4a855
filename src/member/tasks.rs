//! Keeps one source's tasks in line with its order and its render, and starts again those that a change concerns.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    context::Context,
    inventory::Inventory,
    rendering::Asked,
    scheduler::{Phase, Scheduler},
    state::{Approval, HookState, Render, Role, SourceState, Staging, Task},
};
use crate::{
    model::ObjectKey,
    protocol::{ApplyOptions, Assignment, Order},
    render::{Body, Coming, Problem, Rendered},
    rules::{HookRecord, Safeguard, Wave},
};

/// Makes a render the source's own: its failures, and a task for each body.
pub fn take_render(
    cx: &Context,
    source: &mut SourceState,
    rendered: Rendered,
    asked: Asked,
    inventory: &mut Inventory,
    scheduler: &mut Scheduler,
) {
    let complete = rendered.is_complete() || !Safeguard::CompleteRender.is_on();
    let Rendered { bodies, problems, waiting, unready, warnings, outputs, inputs, is_staged, .. } = rendered;
    // A source on hold is rendered only for its claims, and its failures are not shown.
    let known = source.render.problems.iter().map(|(object, trouble)| ((object, &trouble.failure.message), trouble));
    let known: BTreeMap<_, _> = known.collect();
    let problems = problems.into_iter().filter(|_| source.is_applying()).map(|Problem { object, failure }| {
        let known = known.get(&(&object, &failure.message)).copied().filter(|known| known.failure == failure);
        let trouble = scheduler.render_failed(cx, &source.key, &object, &failure, known);
        (object, trouble)
    });
    let Asked { guessed, queries, loading } = asked;
    let (waiting, unready, outputs) = (waiting.into_iter().next(), unready.into_iter().next(), outputs.map(Box::new));
    let problems = problems.collect();
    let render = Render {
        complete,
        loading,
        is_staged,
        guessed,
        queries,
        inputs,
        problems,
        waiting,
        unready,
        warnings,
        outputs,
    };
    let bodies = match source.revision() {
        Some((revision, _)) => revision.share(bodies),
        None => bodies.into_iter().map(Arc::new).collect(),
    };
    set_wanted(source, bodies, complete, inventory, scheduler);
    (source.render, source.needs_render) = (render.shared(), false);
}

/// Returns whether the order asks for a retry.
pub fn take_order(
    source: &mut SourceState,
    order: Order,
    inventory: &mut Inventory,
    scheduler: &mut Scheduler,
) -> bool {
    let Order { seq, assignment, options, inputs, kinds, last_prune, approved, bulk, .. } = order;
    let is_first = source.seq == 0 || source.options.uid != options.uid;
    let rights =
        |it: &ApplyOptions| (it.identity.clone(), it.adopt, it.create_namespace, it.deletion_policy, it.strict);
    let restarts = is_first || rights(&source.options) != rights(&options);
    // What was approved for one removal from the member must not be waiting for the next.
    let removal_ends = source.is_removing() && !matches!(assignment, Assignment::Remove { .. });
    let restamps = !is_first && source.options.is_v2 != options.is_v2;
    for (key, task) in &mut source.tasks {
        if restamps && task.want.is_some() {
            scheduler.restart_changed(&(source.key.clone(), key.clone()), &mut task.progress, true);
        } else if restarts {
            scheduler.restart(&(source.key.clone(), key.clone()), &mut task.progress);
        }
        if is_first || removal_ends {
            task.forget_clearance();
        }
        task.established &= !is_first;
        // Others that want the same object decide by this source's role.
        inventory.touch(key);
    }
    if is_first || (removal_ends && source.tasks.is_empty()) {
        let stored = options.hooks.as_ref().filter(|_| is_first).map(|text| HookRecord::read(text));
        source.staging = stored.map(|hooks| Staging { hooks, ..Staging::default() }.into());
    }
    source.pruned_here &= !is_first;
    if !source.pruned_here {
        source.last_prune = last_prune;
    }
    if approved != source.approval.as_ref().map(|approval| approval.id) {
        source.approval = approved.map(|id| Box::new(Approval { id, served: false }));
    }
    let retries = !is_first && options.retry.is_some() && options.retry != source.options.retry;
    (source.role, source.seq, source.options) = (Role::Assigned(assignment), seq, options);
    (source.inputs, source.kinds, source.bulk, source.is_mixed) = (inputs, kinds, bulk, None);
    retries
}

/// The source no longer has a say here.
pub fn disown(source: &mut SourceState, role: Role, inventory: &mut Inventory, scheduler: &mut Scheduler) {
    (source.role, source.seq, source.options, source.approval) = (role, 0, Arc::default(), None);
    for (key, task) in &mut source.tasks {
        scheduler.restart(&(source.key.clone(), key.clone()), &mut task.progress);
        task.forget_clearance();
        inventory.touch(key);
    }
}

/// Unless the render was `complete`, what it lacks is left as it is.
pub fn set_wanted(
    source: &mut SourceState,
    bodies: Vec<Arc<Body>>,
    complete: bool,
    inventory: &mut Inventory,
    scheduler: &mut Scheduler,
) {
    let is_edit = !source.preserves() && source.tasks.values().any(|task| task.want.is_some());
    let mut is_changed = false;
    let wanted: BTreeSet<ObjectKey> = bodies.iter().map(|body| body.key.clone()).collect();
    for (key, task) in source.tasks.iter_mut().filter(|(key, _)| !wanted.contains(*key)) {
        if complete && task.want.take().is_some() {
            scheduler.restart_changed(&(source.key.clone(), key.clone()), &mut task.progress, false);
            inventory.touch(key);
        }
        (task.dormant, task.stale, task.hook) = (!complete, true, HookState::Open);
    }
    source.tasks.reserve(bodies.len().saturating_sub(source.tasks.len()));
    for mut body in bodies {
        let key = inventory.enter(&source.key, &body.key);
        Arc::get_mut(&mut body).into_iter().for_each(|own| own.key = key.clone());
        let ticket = (source.key.clone(), key.clone());
        let task = source.tasks.entry(key.clone()).or_insert_with(|| Box::new(Task::new(&key)));
        if task.want.as_ref().is_none_or(|known| (known.hash, &known.version) != (body.hash, &body.version)) {
            scheduler.restart_changed(&ticket, &mut task.progress, true);
            task.forget_clearance();
            (task.is_edited, is_changed) = (is_edit, true);
            if inventory.users(&body.key).len() > 1 {
                inventory.touch(&body.key);
            }
        }
        // A corrected `createOnly` value leaves the hash as it is, but may cure a failed create.
        let earlier = task.want.as_ref().map_or(0, |known| known.create_only_hash);
        if earlier != body.create_only_hash && task.progress.phase() != Phase::Done {
            scheduler.restart(&ticket, &mut task.progress);
        }
        // Its hooks are decided again before anything is written.
        if task.want.as_ref().is_none_or(|known| {
            (known.traits().release, known.traits().hook) != (body.traits().release, body.traits().hook)
        }) {
            (task.hook, is_changed) = (HookState::Open, true);
        }
        let is_claim = body.coming == Coming::Only;
        // Its turn has come, or is over.
        if task.want.as_ref().is_some_and(|known| (known.coming == Coming::Only) != is_claim) {
            (task.is_edited, is_changed) = (is_edit, true);
            inventory.touch(&key);
        }
        (task.want, task.dormant, task.stale) = (Some(body), is_claim, true);
    }
    source.staging.iter_mut().filter(|_| is_changed).for_each(|staging| staging.reached = Wave::Foundation);
}
