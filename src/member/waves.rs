//! Moves a source with waves or hooks from one wave to the next.

use super::{
    context::Context,
    hooks,
    inventory::Inventory,
    scheduler::{Phase, Scheduler},
    state::{HookState, SourceState, Task},
};
use crate::{model::ObjectKey, rules::Wave};

/// Opens each wave whose turn has come. Returns whether that has left tasks to be decided again.
pub fn advance(cx: &Context, source: &mut SourceState, inventory: &mut Inventory, scheduler: &mut Scheduler) -> bool {
    if !source.is_applying() || !(source.render.is_staged || source.staging.is_some()) {
        return false;
    }
    let may_begin = hooks::update(cx, source, inventory, scheduler);
    // An object that failed to render may belong to any wave.
    if may_begin && source.render.problems.is_empty() {
        let open = laggard(source, inventory).map_or(Wave::End, |(wave, ..)| wave);
        if let Some(staging) = source.staging.as_mut().filter(|staging| staging.reached < open) {
            staging.reached = open;
            let waiting = source.tasks.iter_mut().filter(|(_, task)| task.progress.phase() == Phase::AwaitingWave);
            waiting.for_each(|(_, task)| task.stale = true);
        }
    }
    source.tasks.values().any(|task| task.stale && task.want.is_some() && task.progress.phase() != Phase::InFlight)
}

/// The first object that later waves wait for.
pub fn laggard<'a>(source: &'a SourceState, inventory: &Inventory) -> Option<(Wave, &'a ObjectKey, &'a Task)> {
    let lagging = source.active_tasks().filter_map(|(key, task)| {
        let (want, phase) = (task.want.as_deref()?, task.progress.phase());
        let (wave, is_done) = (source.wave_of(want), phase == Phase::Done && !task.stale);
        let has_passed = match want.traits().hook {
            Some(hook) if hook.runs => task.hook == HookState::Spent,
            // A hook's claim is bound only once its Job runs.
            Some(_) => is_done,
            // A CRD that is another's may serve as well, and helm too goes on without it.
            None if wave == Wave::Foundation && (task.progress.trouble().is_some() || phase == Phase::Suspended) => {
                true
            }
            None if want.has_health_rule => is_done && !want.fails_health_rule,
            None => is_done && inventory.live(key).is_none_or(|live| live.unhealthy().is_none()),
        };
        (!has_passed).then_some((wave, key, task))
    });
    lagging.min_by(|one, other| one.0.cmp(&other.0))
}
