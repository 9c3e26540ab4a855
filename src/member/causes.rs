//! Finds what keeps a source from being Synced or Ready in this member, from its tasks.

use std::sync::LazyLock;

use super::{
    Known,
    context::Context,
    inventory::Inventory,
    scheduler::Phase,
    state::{HookState, SourceState, Task},
    waves,
};
use crate::{
    api::{Class, Reason, State},
    model::{Failure, Hint, ObjectKey, printable},
    protocol::{Cause, HeldCopies},
    rules::{Hold, failed_hook},
};

/// Why a copy that is in sync is not healthy by kstatus.
pub fn unhealthy<'a>(key: &ObjectKey, task: &Task, inventory: &'a Inventory) -> Option<&'a Failure> {
    let want = task.want.as_ref().filter(|want| task.progress.phase() == Phase::Done && !want.has_health_rule)?;
    want.traits().hook.is_none_or(|hook| hook.runs && task.hook != HookState::Spent).then_some(())?;
    static FAILED: LazyLock<Failure> = LazyLock::new(failed_hook);
    if task.hook == HookState::Failed { Some(&FAILED) } else { inventory.live(key)?.unhealthy() }
}

/// Terminal failures first, since only the user can end them; then the earliest in the order of writing.
pub fn worst_failure(source: &SourceState, listed: &Known<()>) -> Option<Cause> {
    let recoverable = |failure: &Failure| failure.reason.class() == Class::Recoverable;
    let problem = source.render.problems.iter().min_by_key(|(_, trouble)| recoverable(&trouble.failure));
    let tasks =
        source.active_tasks().filter_map(|(key, task)| Some((key, task.tier, &task.progress.trouble()?.failure)));
    let task = tasks.min_by_key(|(_, tier, failure)| (recoverable(failure), *tier));
    let problem = problem.map(|(object, trouble)| cause(printable(object), &trouble.failure));
    let task = task.map(|(key, _, failure)| cause(label(source, key), failure));
    let unlisted = failed_list(source, listed).map(|failure| cause(String::new(), failure));
    problem.into_iter().chain(task).min_by_key(|cause| cause.reason.class() == Class::Recoverable).or(unlisted)
}

/// Why a kind cannot be listed. Without the source's own kinds, that one is most likely another source's.
pub fn failed_list<'a>(source: &SourceState, listed: &'a Known<()>) -> Option<&'a Failure> {
    match listed {
        Known::Failed(failure) if source.is_removing() || source.kinds.is_some() => Some(failure),
        _ => None,
    }
}

/// Whether a paused task waits for a suspension to end, and not merely for a freeze or for fresh orders.
pub fn is_suspended(cx: &Context, source: &SourceState, key: &ObjectKey, inventory: &Inventory) -> bool {
    !(source.preserves() || cx.control.cut_off)
        || cx.control.suspended
        || inventory.live(key).is_some_and(|live| live.suspended)
}

/// What a paused task waits for, if it is not suspended.
pub fn pause(source: &SourceState) -> (Reason, &'static str) {
    match source.preserves() {
        true => (Reason::Frozen, "the member is frozen"),
        false => (Reason::InputsPending, "it waits until the agent can tell that its orders are the latest"),
    }
}

/// What keeps a source that has no failure from being Synced.
pub fn wait(
    cx: &Context,
    source: &SourceState,
    inventory: &Inventory,
    hold: Option<&HeldCopies>,
) -> Option<(State, Option<Cause>)> {
    let first = |phase| source.active_tasks().find(|(_, task)| task.progress.phase() == phase).map(|(key, _)| key);
    let because = |state, reason, key: Option<&ObjectKey>, message: &str| {
        let object = key.map(|key| label(source, key)).unwrap_or_default();
        Some((state, Some(cause(object, &Failure::new(reason, message)))))
    };
    let paused = source.active_tasks().filter(|(_, task)| task.progress.phase() == Phase::Suspended);
    if let key @ Some(_) = paused.map(|(key, _)| key).find(|key| is_suspended(cx, source, key, inventory)) {
        let message = if cx.control.suspended {
            "the member is suspended"
        } else {
            "the copy has the annotation fedsync.io/suspend"
        };
        because(State::Suspended, Reason::Suspended, key, message)
    } else if let key @ Some(_) = first(Phase::Suspended) {
        let (reason, message) = pause(source);
        because(State::Waiting, reason, key, message)
    } else if let key @ Some(_) = first(Phase::Held(Hold::Approval)) {
        let name = cx.member();
        let message = format!(
            "no edit of the source asked for this deletion; see `fedsync explain mc/{name}`, and approve it with `fedsync approve-deletes {name}`"
        );
        because(State::Waiting, Reason::DeletesHeld, key, &message)
    } else if let Some(waiting) = &source.render.waiting {
        because(State::Waiting, Reason::InputsPending, None, waiting)
    } else if let Some(hold) = hold {
        because(State::Waiting, Reason::DeletesHeld, source.own_hold().next(), &hold.message)
    } else if first(Phase::AwaitingWave).is_some() {
        Some((State::Waiting, Some(later_waves(source, inventory))))
    } else if let key @ Some(_) = first(Phase::AwaitingHandover) {
        let message = "it passes to another source, once that has recorded this member";
        because(State::Waiting, Reason::InputsPending, key, message)
    } else if let (key @ Some(_), Some(sibling)) = (first(Phase::AwaitingSibling), &source.sibling) {
        let message = format!("it may have moved to {sibling}, and stays until that source's content can be read");
        because(State::Waiting, Reason::InputsPending, key, &message)
    } else if let key @ Some(_) = first(Phase::Terminating).filter(|_| source.is_removing()) {
        because(State::Removing, Reason::Terminating, key, "it is being deleted, and its finalizers have not finished")
    } else {
        None
    }
}

/// Why a source that is Synced is not Ready.
pub fn unready(source: &SourceState, inventory: &Inventory) -> Option<Cause> {
    let copies = source.active_tasks().filter_map(|(key, task)| Some((key, task, unhealthy(key, task, inventory)?)));
    // Pods that a quota refuses say more than a rollout in progress.
    let Some((key, task, failure)) = copies.min_by_key(|(_, _, failure)| failure.reason == Reason::NotReady) else {
        return Some(cause(String::new(), &Failure::new(Reason::NotReady, source.render.unready.as_ref()?)));
    };
    Some(cause(label(source, key), &shown_health(task, failure)))
}

pub fn failed_workload(source: &SourceState, inventory: &Inventory) -> Option<Cause> {
    source.active_tasks().find_map(|(key, task)| {
        let failure = unhealthy(key, task, inventory).filter(|failure| failure.hint == Hint::GivenUp)?;
        Some(cause(label(source, key), &shown_health(task, failure)))
    })
}

/// A controller's words about a copy may quote the values in it. Those about a hook are fedsync's own.
pub fn shown_health(task: &Task, failure: &Failure) -> Failure {
    let may_quote = task.want.as_ref().is_some_and(|want| want.sensitive && want.traits().hook.is_none());
    match may_quote && failure.reason == Reason::NotReady {
        true => Failure { message: "it is not healthy; its own status says why".into(), ..failure.clone() },
        false => failure.clone(),
    }
}

/// What the objects of later waves wait for.
fn later_waves(source: &SourceState, inventory: &Inventory) -> Cause {
    let written = waves::laggard(source, inventory).filter(|(.., task)| task.progress.phase() == Phase::Done);
    let Some((_, key, task)) = written else {
        let message = "nothing is written until this status has recorded which hooks are due";
        return cause(String::new(), &Failure::new(Reason::InputsPending, message));
    };
    let by_rule = || Failure::new(Reason::NotReady, "its health rule does not hold");
    let failure = unhealthy(key, task, inventory).map_or_else(by_rule, |failure| shown_health(task, failure));
    cause(label(source, key), &Failure::new(failure.reason, format!("later objects wait for it: {}", failure.message)))
}

pub fn label(source: &SourceState, key: &ObjectKey) -> String {
    printable(&key.label_for(&source.key))
}

pub fn cause(object: String, failure: &Failure) -> Cause {
    Cause { reason: failure.reason, object, message: failure.message.clone() }
}
