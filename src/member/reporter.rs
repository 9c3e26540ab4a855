//! Tells the coordinator where each source stands, when that has changed. It only reads the tasks.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Known,
    causes::{cause, failed_workload, label, unready, wait, worst_failure},
    context::Context,
    delete_guard::{LISTED, count_held},
    hooks,
    inventory::Inventory,
    marks,
    memory::Map,
    problems,
    pruning::hash_copies,
    scheduler::Phase,
    state::{Role, SourceState, Task},
};
use crate::{
    api::{Class, Reason, State},
    model::{Failure, ObjectKey, ObjectList, SourceKey, printable, share},
    protocol::{Cause, HeldCopies, MemberResult, Report},
    rules::{LastPrune, Replacements},
    view::names::arguments,
};

/// A failure waits this long for the source's other first attempts, so that one report says it all.
const GATHER: Duration = Duration::from_millis(500);
/// That some more objects are healthy waits this long for other news, so that it costs the host no write of its own.
const PROGRESS: Duration = Duration::from_secs(60);
const WARNINGS: usize = 5;

#[derive(Default)]
pub struct Reporter {
    sent: Map<SourceKey, Report>,
    /// The sources whose current order has not been carried out in full.
    unfinished: Map<SourceKey, Unfinished>,
    /// When a failure that is not reported yet was first seen.
    failing_since: Map<SourceKey, Instant>,
    /// When progress that is not reported yet was first seen.
    progressing_since: Map<SourceKey, Instant>,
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
        self.progressing_since.remove(source);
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
            Report::Result { seq, result, .. } if *seq == source.seq => Some(result),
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
        if let Some(Report::Result { seq, result, .. }) = self.sent.get(&source.key)
            && (*seq, result.cause.as_ref().map(|told| told.reason)) == (source.seq, Some(failure.reason))
        {
            return Timing::NotYet;
        }
        self.unfinished.entry(source.key.clone()).or_default();
        let due = *self.failing_since.entry(source.key.clone()).or_insert(now) + GATHER;
        if now < due { Timing::At(due) } else { Timing::Now }
    }

    /// `listed` says whether every copy of the source is known. Returns when to ask again, if the report is put off.
    pub fn report(
        &mut self,
        cx: &Context,
        source: &SourceState,
        inventory: &Inventory,
        listed: &Known<()>,
        pruned: Option<Arc<LastPrune>>,
    ) -> Option<Instant> {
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
        let ready = state == State::Synced && cause.is_none();
        let (problems, problem_count) = if ready { (None, 0) } else { problems::list(cx, source, inventory, listed) };
        let result = MemberResult {
            state,
            ready,
            problems,
            problem_count,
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
        let wanted = source.active_tasks().filter(|(_, task)| task.want.is_some()).map(|(key, _)| key);
        let objects =
            source.revision().map(|(it, _)| it.share_objects(ObjectList::new(wanted, source.render.complete)));
        if let Some(Report::Result { seq, result: told, objects: named }) = self.sent.get(&source.key)
            && (*seq, named) == (source.seq, &objects)
            && problems::is_mere_progress(told, &result)
        {
            let due = *self.progressing_since.entry(source.key.clone()).or_insert(cx.now) + PROGRESS;
            if cx.now < due {
                return Some(due);
            }
        }
        self.send_result(source, result, objects);
        None
    }

    pub fn report_outage(&mut self, source: &SourceState, outage: &Failure) {
        let earlier = match self.sent.get(&source.key) {
            _ if !source.is_applying() && !source.is_removing() => return,
            Some(Report::Result { result, .. }) => MemberResult::clone(result),
            Some(Report::Gone { seq }) if *seq == source.seq => return,
            _ => MemberResult::default(),
        };
        let state = if source.is_removing() { State::Removing } else { State::Retrying };
        let result =
            MemberResult { held: count_held(source) as u32, ..earlier.in_outage(state, cause(String::new(), outage)) };
        self.send_result(source, result, None);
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

    fn send_result(&mut self, source: &SourceState, result: MemberResult, objects: Option<Arc<ObjectList>>) {
        let mut result = Arc::new(result);
        share(&mut result, &mut self.last_result);
        self.send(&source.key, Report::Result { seq: source.seq, result, objects });
    }

    fn send(&mut self, source: &SourceKey, report: Report) {
        self.progressing_since.remove(source);
        if self.sent.get(source) != Some(&report) {
            self.sent.insert(source.clone(), report.clone());
            self.reports.push((source.clone(), report));
        }
    }
}

/// The warning about what people have added to a copy that is otherwise right.
fn additions(source: &SourceState, key: &ObjectKey, task: &Task, inventory: &Inventory) -> Option<String> {
    task.want.as_ref().filter(|_| task.progress.phase() == Phase::Done)?;
    let added = inventory.live(key)?.values.additions()?;
    let cure =
        if source.options.strict { "the member refuses its removal" } else { "`drift: Strict` would remove that" };
    Some(format!("{}: {added}; {cure}", label(source, key)))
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
