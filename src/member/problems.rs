//! Lists all of a source's objects that are not written or not healthy in this member.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Known,
    causes::{failed_list, is_suspended, label, pause, shown_health, unhealthy},
    context::Context,
    inventory::Inventory,
    scheduler::Phase,
    state::{SourceState, Task},
};
use crate::{
    api::{Class, LISTED_PROBLEMS, ObjectProblem, Reason},
    model::{Failure, Hint, ObjectKey, printable},
    plan::is_fault,
    protocol::MemberResult,
};

/// The first of them, and how many there are.
pub fn list(
    cx: &Context,
    source: &SourceState,
    inventory: &Inventory,
    listed: &Known<()>,
) -> (Option<Arc<Vec<ObjectProblem>>>, u32) {
    let render = &source.render;
    let rendering = render.problems.iter().map(|(object, trouble)| problem(printable(object), &trouble.failure, false));
    let mut tasks: Vec<_> = source
        .active_tasks()
        .filter_map(|(key, task)| Some((key, task, of_task(cx, source, key, task, inventory)?)))
        .collect();
    tasks.sort_by_key(|(_, task, _)| task.tier);
    // A definition's `readyWhen` may also be about an object that is only read.
    let is_by_rule = tasks.iter().any(|(_, task, _)| fails_rule(task));
    let whole = [
        render.waiting.as_ref().map(|line| Failure::new(Reason::InputsPending, line)),
        render.unready.as_ref().filter(|_| !is_by_rule).map(|line| Failure::new(Reason::NotReady, line)),
        failed_list(source, listed).filter(|it| tasks.iter().all(|(.., own)| own.message != it.message)).cloned(),
    ];
    let of_tasks = tasks.iter().map(|(key, task, failure)| {
        problem(label(source, key), failure, task.progress.phase() == Phase::Done && task.progress.trouble().is_none())
    });
    let of_whole = whole.iter().flatten().map(|failure| problem(String::new(), failure, false));
    let mut all: Vec<ObjectProblem> = rendering.chain(of_tasks).chain(of_whole).collect();
    let rank = |it: &ObjectProblem| {
        (!is_fault(it.reason), it.reason.class() == Class::Recoverable, !it.given_up, it.reason != Reason::NotReady)
    };
    all.sort_by_key(rank);
    let count = u32::try_from(all.len()).unwrap_or(u32::MAX);
    // Many objects with one reason hide no other reason.
    let mut spare = LISTED_PROBLEMS.saturating_sub(BTreeSet::from_iter(all.iter().map(|it| it.reason)).len());
    let mut seen = BTreeSet::new();
    all.retain(|it| seen.insert(it.reason) || spare.checked_sub(1).map(|left| spare = left).is_some());
    all.truncate(LISTED_PROBLEMS);
    all.shrink_to_fit();
    ((count > 0).then(|| all.into()), count)
}

/// Whether all that `new` adds to `old` is that objects have come further, while nothing has failed.
pub fn is_mere_progress(old: &MemberResult, new: &MemberResult) -> bool {
    let (Some(before), Some(after)) = (&old.problems, &new.problems) else { return false };
    let was_problem = |it: &ObjectProblem| before.iter().any(|known| known.object == it.object);
    let rest = MemberResult { problems: old.problems.clone(), problem_count: old.problem_count, ..new.clone() };
    old != new
        && rest == *old
        && new.failed.is_none()
        && before.iter().chain(after.iter()).all(|it| !is_fault(it.reason))
        && new.problem_count <= old.problem_count
        && (old.problem_count as usize > before.len() || after.iter().all(was_problem))
}

fn of_task(cx: &Context, source: &SourceState, key: &ObjectKey, task: &Task, inventory: &Inventory) -> Option<Failure> {
    if let Some(trouble) = task.progress.trouble() {
        return Some(trouble.failure.clone());
    }
    task.want.as_ref()?;
    let (reason, message) = match task.progress.phase() {
        Phase::Done if fails_rule(task) => (Reason::NotReady, unmet_rule(source, key)),
        Phase::Done => return unhealthy(key, task, inventory).map(|failure| shown_health(task, failure)),
        Phase::Suspended if is_suspended(cx, source, key, inventory) => {
            (Reason::Suspended, "it is not written while it is suspended")
        }
        Phase::Suspended if source.preserves() => (Reason::Frozen, "it is not written while the member is frozen"),
        Phase::Suspended => pause(source),
        _ => (Reason::InputsPending, "it is not written yet, and waits for its turn"),
    };
    Some(Failure::new(reason, message))
}

fn problem(object: String, failure: &Failure, written: bool) -> ObjectProblem {
    let (reason, message, given_up) = (failure.reason, failure.message.clone(), failure.hint == Hint::GivenUp);
    ObjectProblem { object, reason, message, written, given_up, since: None }
}

fn fails_rule(task: &Task) -> bool {
    task.want.as_ref().is_some_and(|want| want.fails_health_rule)
}

/// A render keeps the words of its first unmet rule only.
fn unmet_rule<'a>(source: &'a SourceState, key: &ObjectKey) -> &'a str {
    let own = source.render.unready.as_ref().and_then(|line| line.strip_prefix(&format!("{}: ", label(source, key))));
    own.unwrap_or("its readyWhen does not hold")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_objects_that_come_further_without_a_failure_are_mere_progress() {
        let result = |problems: &[(&str, Reason)], count| {
            let listed =
                problems.iter().map(|(object, reason)| problem((*object).into(), &Failure::new(*reason, ""), true));
            MemberResult { problems: Some(Arc::new(listed.collect())), problem_count: count, ..MemberResult::default() }
        };
        let [a, b, c] = ["a", "b", "c"].map(|object| (object, Reason::NotReady));
        let refused = ("b", Reason::Forbidden);
        for (old, new, expected) in [
            (result(&[a, b], 2), result(&[a], 1), true),
            (result(&[a, b], 5), result(&[a, c], 4), true),
            (result(&[a, b], 2), result(&[a, b], 2), false),
            (result(&[a, b], 2), result(&[a, c], 2), false),
            (result(&[a, b], 2), result(&[a, b], 3), false),
            (result(&[a, b], 2), result(&[a, refused], 2), false),
            (result(&[a, refused], 2), result(&[a], 1), false),
            (result(&[a, b], 2), MemberResult { held: 1, ..result(&[a], 1) }, false),
        ] {
            assert_eq!(is_mere_progress(&old, &new), expected, "{old:?} to {new:?}");
        }
    }
}
