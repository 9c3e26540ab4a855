//! Tells the coordinator where each source stands, when that has changed. It only reads the tasks.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use super::{
    Known,
    context::Context,
    delete_guard::{LISTED, count_held},
    hooks,
    inventory::Inventory,
    marks,
    memory::Map,
    pruning::hash_copies,
    scheduler::Phase,
    state::{HookState, Role, SourceState, Task},
    waves,
};
use crate::{
    api::{Class, Reason, State},
    model::{Failure, Hint, ObjectKey, SourceKey, printable, share},
    protocol::{Cause, HeldCopies, MemberResult, Report},
    rules::{Hold, LastPrune, Replacements, failed_hook},
    view::names::arguments,
};

/// A failure waits this long for the source's other first attempts, so that one report says it all.
const GATHER: Duration = Duration::from_millis(500);
const WARNINGS: usize = 5;

#[derive(Default)]
pub struct Reporter {
    sent: Map<SourceKey, Report>,
    /// The sources whose current order has not been carried out in full.
    unfinished: Map<SourceKey, Unfinished>,
    /// When a failure that is not reported yet was first seen.
    failing_since: Map<SourceKey, Instant>,
    /// Neighbours tend to have equal results, which they then share.
    last_result: Arc<MemberResult>,
    reports: Vec<(SourceKey, Report)>,
    /// What is said of the member while it is held down for flapping.
    held_down: Option<Cause>,
}

#[derive(Default)]
struct Unfinished {
    /// When the coordinator saw the change, if this is about one.
    seen: Option<Instant>,
    wrote: bool,
}

/// Whether a source's result is worth sending.
pub enum Timing {
    Now,
    At(Instant),
    NotYet,
}

impl Reporter {
    pub fn ordered(&mut self, source: &SourceKey, seen: Instant) {
        self.unfinished.insert(source.clone(), Unfinished { seen: Some(seen), wrote: false });
        self.failing_since.remove(source);
    }

    pub fn wrote(&mut self, source: &SourceKey) {
        self.unfinished.entry(source.clone()).and_modify(|order| order.wrote = true);
    }

    /// The source has no order any more, so whatever is true of it is news again.
    pub fn forget(&mut self, source: &SourceKey) {
        self.sent.remove(source);
        self.finish(source);
    }

    pub fn is_unfinished(&self, source: &SourceKey) -> bool {
        self.unfinished.contains_key(source)
    }

    pub fn hold_down(&mut self, failure: Option<&Failure>) {
        self.held_down = failure.map(|failure| cause(String::new(), failure));
    }

    /// Whether the source was last told that the member flaps, and that still stands. A change in what it holds
    /// is news all the same, since a person may be about to approve that.
    pub fn is_held_down(&self, source: &SourceState) -> bool {
        let stands = |told: &MemberResult| {
            let holds = [told.held, told.source_hold.as_ref().map_or(0, |hold| hold.count)].map(|count| count as usize);
            told.cause == self.held_down && holds == [count_held(source), source.own_hold().count()]
        };
        self.held_down.is_some() && self.answer(source).is_some_and(stands)
    }

    /// The last result for the source's current order.
    pub fn answer(&self, source: &SourceState) -> Option<&MemberResult> {
        match self.sent.get(&source.key)? {
            Report::Result { seq, result } if *seq == source.seq => Some(result),
            _ => None,
        }
    }

    pub fn take_reports(&mut self) -> Vec<(SourceKey, Report)> {
        std::mem::take(&mut self.reports)
    }

    /// Reports a source that has no result to give: it has no order to carry out, or no copy left. False for any other.
    pub fn report_idle(&mut self, source: &SourceState, listed: &Known<()>) -> bool {
        if source.is_removing() && source.tasks.is_empty() && *listed == Known::Yes(()) {
            self.send(&source.key, Report::Gone { seq: source.seq });
        } else if matches!(source.role, Role::Unassigned) && !source.tasks.is_empty() {
            self.send(&source.key, Report::Unassigned);
        } else if source.is_applying() || source.is_removing() {
            return false;
        }
        self.finish(&source.key);
        true
    }

    /// While work goes on, only a new reason is news. Which object has it changes with every reply.
    pub fn timing(&mut self, now: Instant, source: &SourceState, listed: &Known<()>) -> Timing {
        let moving = source.render.loading
            || source.active_tasks().any(|(_, task)| task.progress.is_under_way())
            || *listed == Known::Pending;
        if !moving {
            return Timing::Now;
        }
        let Some(failure) = worst_failure(source, listed) else { return Timing::NotYet };
        if let Some(Report::Result { seq, result }) = self.sent.get(&source.key)
            && (*seq, result.cause.as_ref().map(|told| told.reason)) == (source.seq, Some(failure.reason))
        {
            return Timing::NotYet;
        }
        self.unfinished.entry(source.key.clone()).or_default();
        let due = *self.failing_since.entry(source.key.clone()).or_insert(now) + GATHER;
        if now < due { Timing::At(due) } else { Timing::Now }
    }

    /// `listed` says whether every copy of the source is known.
    pub fn report(
        &mut self,
        cx: &Context,
        source: &SourceState,
        inventory: &Inventory,
        listed: &Known<()>,
        pruned: Option<Arc<LastPrune>>,
    ) {
        let source_hold = own_hold(source, inventory);
        let was_held =
            matches!(self.sent.get(&source.key), Some(Report::Result { result, .. }) if result.source_hold.is_some());
        if let Some(hold) = source_hold.as_ref().filter(|_| !was_held) {
            tracing::warn!(source = %source.key, copies = hold.count, detail = %hold.message, "deletions are held");
        }
        let (state, cause) = match worst_failure(source, listed) {
            Some(failure) if failure.reason.class() == Class::Terminal => (State::Failed, Some(failure)),
            Some(failure) => (State::Retrying, Some(failure)),
            None => wait(cx, source, inventory, source_hold.as_ref())
                .unwrap_or_else(|| (State::Synced, unready(source, inventory))),
        };
        let state = if source.is_removing() { State::Removing } else { state };
        if state != State::Synced {
            self.unfinished.entry(source.key.clone()).or_default();
            self.failing_since.remove(&source.key);
        } else if let Some(Unfinished { seen: Some(seen), wrote: true, .. }) = self.finish(&source.key) {
            cx.metrics.propagated(cx.now.saturating_duration_since(seen));
        }

        let unmentioned =
            source_hold.as_ref().filter(|_| cause.as_ref().is_none_or(|it| it.reason != Reason::DeletesHeld));
        let mut warnings = Vec::from_iter(unmentioned.map(|hold| format!("{}: {}", Reason::DeletesHeld, hold.message)));
        let from_writes = source.active_tasks().flat_map(|(_, task)| task.progress.warnings());
        let added = source.active_tasks().filter_map(|(key, task)| additions(source, key, task, inventory));
        let random = marks::of_random_values(source, inventory).into_iter();
        for warning in random.chain(source.render.warnings.iter().chain(from_writes).cloned()).chain(added) {
            if warnings.len() < WARNINGS && !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        // A copy that has not been listed or judged may be one that is held, which must not read as released.
        let unjudged = |(key, task): (&ObjectKey, &Task)| {
            let undecided = matches!(task.progress.phase(), Phase::Pending | Phase::Blocked | Phase::AwaitingWave);
            task.want.is_none() && (undecided || source.preserves() || !source.acts_on(key, task))
        };
        let counted = *listed == Known::Yes(())
            && (source.is_removing() || source.render.complete)
            && source.revision().is_none_or(|(revision, _)| revision.knows_coming().is_none())
            && !source.tasks.iter().any(|(key, task)| unjudged((key, task)));
        let result = MemberResult {
            state,
            ready: state == State::Synced && cause.is_none(),
            cause,
            failed: failed_workload(source, inventory).map(Box::new),
            warnings,
            outputs: source.render.outputs.clone(),
            pruned,
            held: count_held(source) as u32,
            counted,
            source_hold: source_hold.map(Box::new),
            hooks: hooks::record(source).map(Arc::new),
        };
        self.send_result(source, result);
    }

    pub fn report_outage(&mut self, source: &SourceState, outage: &Failure) {
        let earlier = match self.sent.get(&source.key) {
            _ if !source.is_applying() && !source.is_removing() => return,
            Some(Report::Result { result, .. }) => MemberResult::clone(result),
            Some(Report::Gone { seq }) if *seq == source.seq => return,
            _ => MemberResult::default(),
        };
        let result = MemberResult {
            state: if source.is_removing() { State::Removing } else { State::Retrying },
            ready: false,
            cause: Some(cause(String::new(), outage)),
            pruned: None,
            held: count_held(source) as u32,
            counted: false,
            ..earlier
        };
        self.send_result(source, result);
    }

    fn finish(&mut self, source: &SourceKey) -> Option<Unfinished> {
        let order = self.unfinished.remove(source);
        self.failing_since.remove(source);
        if self.unfinished.len() < self.unfinished.capacity() / 8 {
            self.unfinished.shrink_to(64);
            self.failing_since.shrink_to(64);
        }
        order
    }

    fn send_result(&mut self, source: &SourceState, result: MemberResult) {
        let mut result = Arc::new(result);
        share(&mut result, &mut self.last_result);
        self.send(&source.key, Report::Result { seq: source.seq, result });
    }

    fn send(&mut self, source: &SourceKey, report: Report) {
        if self.sent.get(source) != Some(&report) {
            self.sent.insert(source.clone(), report.clone());
            self.reports.push((source.clone(), report));
        }
    }
}

/// Why a copy that is in sync is not healthy by kstatus.
pub fn unhealthy<'a>(key: &ObjectKey, task: &Task, inventory: &'a Inventory) -> Option<&'a Failure> {
    let want = task.want.as_ref().filter(|want| task.progress.phase() == Phase::Done && !want.has_health_rule)?;
    want.traits().hook.is_none_or(|hook| hook.runs && task.hook != HookState::Spent).then_some(())?;
    static FAILED: LazyLock<Failure> = LazyLock::new(failed_hook);
    if task.hook == HookState::Failed { Some(&FAILED) } else { inventory.live(key)?.unhealthy() }
}

/// The warning about what people have added to a copy that is otherwise right.
fn additions(source: &SourceState, key: &ObjectKey, task: &Task, inventory: &Inventory) -> Option<String> {
    task.want.as_ref().filter(|_| task.progress.phase() == Phase::Done)?;
    let added = inventory.live(key)?.values.additions()?;
    let cure =
        if source.options.strict { "the member refuses its removal" } else { "`drift: Strict` would remove that" };
    Some(format!("{}: {added}; {cure}", label(source, key)))
}

/// Terminal failures first, since only the user can end them; then the earliest in the order of writing.
fn worst_failure(source: &SourceState, listed: &Known<()>) -> Option<Cause> {
    let recoverable = |failure: &Failure| failure.reason.class() == Class::Recoverable;
    let problem = source.render.problems.iter().min_by_key(|(_, trouble)| recoverable(&trouble.failure));
    let tasks =
        source.active_tasks().filter_map(|(key, task)| Some((key, task.tier, &task.progress.trouble()?.failure)));
    let task = tasks.min_by_key(|(_, tier, failure)| (recoverable(failure), *tier));
    let problem = problem.map(|(object, trouble)| cause(printable(object), &trouble.failure));
    let task = task.map(|(key, _, failure)| cause(label(source, key), failure));
    let unlisted = match listed {
        // Without the source's own kinds, the one that cannot be listed is most likely another source's.
        Known::Failed(failure) if source.is_removing() || source.kinds.is_some() => Some(cause(String::new(), failure)),
        _ => None,
    };
    problem.into_iter().chain(task).min_by_key(|cause| cause.reason.class() == Class::Recoverable).or(unlisted)
}

/// What keeps a source that has no failure from being Synced.
fn wait(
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
    let is_suspended = |key: &&ObjectKey| {
        !source.preserves() || cx.control.suspended || inventory.live(key).is_some_and(|live| live.suspended)
    };
    if let key @ Some(_) = paused.map(|(key, _)| key).find(is_suspended) {
        let message = if cx.control.suspended {
            "the member is suspended"
        } else {
            "the copy has the annotation fedsync.io/suspend"
        };
        because(State::Suspended, Reason::Suspended, key, message)
    } else if let key @ Some(_) = first(Phase::Suspended) {
        because(State::Waiting, Reason::Frozen, key, "the member is frozen")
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
fn unready(source: &SourceState, inventory: &Inventory) -> Option<Cause> {
    let copies = source.active_tasks().filter_map(|(key, task)| Some((key, task, unhealthy(key, task, inventory)?)));
    // Pods that a quota refuses say more than a rollout in progress.
    let Some((key, task, failure)) = copies.min_by_key(|(_, _, failure)| failure.reason == Reason::NotReady) else {
        return Some(cause(String::new(), &Failure::new(Reason::NotReady, source.render.unready.as_ref()?)));
    };
    Some(cause(label(source, key), &shown_health(task, failure)))
}

fn failed_workload(source: &SourceState, inventory: &Inventory) -> Option<Cause> {
    source.active_tasks().find_map(|(key, task)| {
        let failure = unhealthy(key, task, inventory).filter(|failure| failure.hint == Hint::GivenUp)?;
        Some(cause(label(source, key), &shown_health(task, failure)))
    })
}

/// A controller's words about a copy may quote the values in it. Those about a hook are fedsync's own.
fn shown_health(task: &Task, failure: &Failure) -> Failure {
    let may_quote = task.want.as_ref().is_some_and(|want| want.sensitive && want.traits().hook.is_none());
    match may_quote && failure.reason == Reason::NotReady {
        true => Failure::new(Reason::NotReady, "it is not healthy; its own status says why"),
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

fn own_hold(source: &SourceState, inventory: &Inventory) -> Option<HeldCopies> {
    let count = source.own_hold().count();
    let copies = match count {
        0 => return None,
        1 => "1 copy is".into(),
        _ => format!("{count} copies are"),
    };
    let why = match source.replacements.as_deref() {
        Some(Replacements::Refused { key, reason, .. }) => {
            // After a slip in apiVersion, only the group tells the new object from the copy that is held.
            let wanted = if *reason == Reason::KindNotServed { key.to_string() } else { key.label_for(&source.key) };
            format!("until {wanted} exists, which was refused ({reason}); correct that")
        }
        _ if source.is_removing() => "because the placement looks mistyped; correct it".into(),
        _ => "until the source's new objects exist; wait for them".into(),
    };
    let message = format!("{copies} held {why}, or run `fedsync approve-deletes {}`", arguments(&source.key));
    Some(HeldCopies {
        id: hash_copies(source.own_hold(), inventory),
        count: count as u32,
        objects: source.own_hold().take(LISTED).map(|key| printable(&key.to_string())).collect(),
        message: printable(&message).into(),
    })
}

fn label(source: &SourceState, key: &ObjectKey) -> String {
    printable(&key.label_for(&source.key))
}

fn cause(object: String, failure: &Failure) -> Cause {
    Cause { reason: failure.reason, object, message: failure.message.clone() }
}
