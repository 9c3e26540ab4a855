//! Keeps a source that is only to be repaired from changing its revision in the member.

use super::{
    Known,
    inventory::Inventory,
    marks,
    state::SourceState,
    verdict::{Action, Awaited, Verdict, WaitingFor},
};
use crate::{
    model::ObjectKey,
    render::{Body, Coming},
    rules::{self, Safeguard},
};

/// Finds out whether the member holds parts of a later revision. `listed` says whether every copy is known.
pub fn survey(source: &mut SourceState, inventory: &Inventory, listed: &Known<()>) {
    let is_later = |key: &ObjectKey, want: Option<&Body>| {
        let stamp = inventory.live(key).filter(|live| !live.terminating).and_then(|live| live.stamp_of(&source.key));
        stamp.is_some_and(|stamp| rules::is_of_later_revision(want, stamp, last_generation(source)))
    };
    let is_mixed = match listed {
        Known::Pending => None,
        Known::Failed(_) => Some(true),
        Known::Yes(()) => Some(source.tasks.iter().any(|(key, task)| is_later(key, task.want.as_deref()))),
    };
    if std::mem::replace(&mut source.is_mixed, is_mixed) != is_mixed {
        source.tasks.iter_mut().for_each(|(_, task)| task.stale = true);
    }
}

/// The verdict in place of `action`, if that is more than a repair.
pub fn objection(source: &SourceState, want: &Body, action: &Action, inventory: &Inventory) -> Option<Verdict> {
    if !source.preserves() || !Safeguard::RepairOnly.is_on() {
        return None;
    }
    let stamp = inventory.live(&want.key).and_then(|live| live.stamp_of(&source.key));
    let may_blend = match (action, stamp) {
        (Action::Inspect | Action::Verify { .. }, _) => false,
        (_, Some(stamp)) if !rules::may_rewrite(want, stamp, last_generation(source)) => {
            return Some(Verdict::Suspended);
        }
        (_, Some(_)) => marks::needs_restart(source, want, inventory),
        (_, None) => want.coming != Coming::Same,
    };
    match source.is_mixed {
        None if may_blend => Some(Verdict::Wait(WaitingFor::Event(Awaited::Reads))),
        Some(true) if may_blend => Some(Verdict::Suspended),
        _ => None,
    }
}

/// The last generation of the source that is known to have had the revision that is repaired.
fn last_generation(source: &SourceState) -> i64 {
    source.options.content_generation().max(source.last_prune.as_ref().map_or(0, |last| last.generation))
}
