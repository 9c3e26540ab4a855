//! Moves each task from phase to phase. This is the one place that chooses between retrying and stopping.
//!
//! ```text
//! Pending ─ Act ─▶ Due ─ its turn ─▶ Queued ─▶ InFlight ─┬─ accepted ─▶ Pending ─▶ Done
//!                                      ▲                 ├─ recoverable ─▶ Parked
//!                                      └─ signal, backoff ─────────────────┘
//!                                                        └─ terminal ─▶ Stopped
//! ```

mod flights;
mod progress;
mod queue;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Notify;

use self::queue::Queue;
pub use self::{
    flights::{Ending, Flight, Flights},
    progress::{Phase, Progress, Ticket, Trouble},
    queue::Retry,
};
use super::{
    context::Context,
    verdict::{Action, Verdict},
};
use crate::{
    api::{Class, Reason},
    model::{Failure, Hint, ObjectKey, Scope, SourceKey},
    recovery::{Blockers, Trigger, Wake},
    rules::LiveCopy,
};

/// Requests beyond the limit for sources that have none, so that slow objects of one source do not hold up the others.
const RESERVE: usize = 4;
/// Lost races in a row that are retried at once and not shown.
const FREE_CONFLICTS: u8 = 5;
/// Drift that returns within this time of its correction is a fight with another writer.
const DRIFT_WINDOW: Duration = Duration::from_secs(30);
/// Corrections in a row that are made at once.
const FREE_CORRECTIONS: u8 = 5;
const LONGEST_DRIFT_BACKOFF: Duration = Duration::from_secs(300);

pub struct Scheduler {
    queue: Queue,
    flights: Flights,
    blockers: Blockers<Ticket>,
    failures: Vec<NewFailure>,
}

/// A failure whose end some signal may show.
pub struct NewFailure {
    pub key: Option<ObjectKey>,
    pub failure: Failure,
    /// It is the first behind its blocker.
    pub first: bool,
}

/// One task, as far as scheduling is concerned.
pub struct Scheduled<'a> {
    pub ticket: Ticket,
    pub progress: &'a mut Progress,
    /// It writes the object, and does not remove it.
    pub writes: bool,
    pub live: Option<&'a LiveCopy>,
}

impl Scheduled<'_> {
    fn content(&self) -> u64 {
        self.live.map_or(0, |live| live.content_hash)
    }
}

impl Scheduler {
    pub fn new(retry: crate::model::Retry, seed: u64) -> Self {
        let (queue, flights, failures) = Default::default();
        Self { queue, flights, blockers: Blockers::new(retry, seed), failures }
    }

    pub fn flights(&self) -> &Flights {
        &self.flights
    }

    /// For waking. A task that is woken changes its phase only when [`Self::begin`] takes it.
    pub fn blockers(&mut self) -> &mut Blockers<Ticket> {
        &mut self.blockers
    }

    pub fn longest_delay(&self) -> Duration {
        self.blockers.longest_delay()
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.blockers.next_wakeup()
    }

    pub fn take_failures(&mut self) -> Vec<NewFailure> {
        std::mem::take(&mut self.failures)
    }

    /// Makes a task fresh: it leaves its blocker, and is tried at once.
    pub fn restart(&mut self, ticket: &Ticket, progress: &mut Progress) {
        progress.trouble.iter_mut().for_each(|trouble| trouble.current = false);
        self.blockers.leave(ticket);
        (progress.phase, progress.conflicts, progress.stopped_at) = (Phase::Pending, 0, None);
    }

    /// Other content is wanted, or none, so the next write is no correction of drift.
    pub fn restart_changed(&mut self, ticket: &Ticket, progress: &mut Progress, wanted: bool) {
        self.restart(ticket, progress);
        (progress.landed, progress.corrections) = (false, None);
        if !wanted {
            (progress.warnings, progress.trouble) = Default::default();
        }
    }

    /// Nothing may be done about the task for now. A terminal failure and a hold are remembered.
    pub fn set_aside(&mut self, ticket: &Ticket, progress: &mut Progress) {
        if !matches!(progress.phase, Phase::Stopped(_) | Phase::Held(_)) {
            self.restart(ticket, progress);
        }
    }

    /// Gives a terminal failure another attempt. It stays on show until that says otherwise.
    pub fn revive(&mut self, cx: &Context, progress: &mut Progress, trigger: Trigger) -> bool {
        let stopped = matches!(progress.phase, Phase::Stopped(_));
        if stopped {
            progress.trouble.iter().for_each(|trouble| cx.metrics.retry(trouble.failure.reason, trigger.as_str()));
            progress.phase = Phase::Pending;
        }
        stopped
    }

    /// Tries this very task now, and not just the first behind its blocker. False if it is not parked.
    pub fn expedite(&mut self, cx: &Context, ticket: &Ticket, progress: &mut Progress) -> bool {
        let parked = matches!(progress.phase, Phase::Parked(_));
        if parked {
            let manual = Trigger::Manual.as_str();
            progress.trouble.iter().for_each(|trouble| cx.metrics.retry(trouble.failure.reason, manual));
            self.blockers.expedite(ticket);
            progress.phase = Phase::Pending;
        }
        parked
    }

    /// Puts the task in the phase that `verdict` calls for.
    pub fn apply_verdict(&mut self, cx: &Context, task: &mut Scheduled<'_>, verdict: &Verdict) {
        let resting = match (verdict, task.progress.phase) {
            (Verdict::Done | Verdict::KindGone, _) => return self.succeed(cx, task),
            (Verdict::Act(_, action), _) => return self.ask_for_request(cx, task, action),
            (Verdict::Wait(_), Phase::Parked(_) | Phase::Stopped(_)) => return,
            (Verdict::Wait(_), before) => {
                task.progress.trouble.iter_mut().for_each(|trouble| trouble.current &= before != Phase::Blocked);
                task.progress.phase = Phase::Pending;
                return;
            }
            (Verdict::BlockedUntilWatch(failure), _) => {
                self.blockers.leave(&task.ticket);
                self.record_failure(cx, task, failure, false, false);
                task.progress.phase = Phase::Blocked;
                return;
            }
            (Verdict::BlockedUntilPoll(_), Phase::Parked(_))
                if task.progress.trouble().is_some_and(|known| known.failure.scope == Scope::Object) =>
            {
                return;
            }
            (Verdict::BlockedUntilPoll(failure), _) => return self.fail(cx, task, failure, false),
            (Verdict::Suspended, _) => Phase::Suspended,
            (Verdict::Terminating, _) => Phase::Terminating,
            (Verdict::AwaitingHandover, _) => Phase::AwaitingHandover,
            (Verdict::AwaitingSibling(_), _) => Phase::AwaitingSibling,
            (Verdict::AwaitingWave, _) => Phase::AwaitingWave,
            (Verdict::Held(hold), _) => Phase::Held(*hold),
        };
        self.blockers.leave(&task.ticket);
        (task.progress.phase, task.progress.trouble) = (resting, None);
    }

    /// The turn of a task that is due has come.
    pub fn enqueue(&mut self, ticket: Ticket, progress: &mut Progress, bulk: bool) {
        progress.phase = Phase::Queued;
        self.queue.push(ticket, bulk);
    }

    /// The next task for which a request may be made.
    /// While the process `is_crowded`, more requests would only wait, and take memory for that.
    pub fn next(&mut self, is_crowded: bool) -> Option<(Ticket, Option<Retry>)> {
        let limit = if is_crowded { 1 } else { self.flights.limit() };
        match self.flights.len() {
            flying if flying < limit => self.queue.pop(&mut self.blockers),
            flying if flying < limit + RESERVE => {
                Some((self.queue.pop_single(|source| !self.flights.has_any_of(source))?, None))
            }
            _ => None,
        }
    }

    /// Takes a task from [`Self::next`]. False if it has moved on since it was queued or parked.
    pub fn begin(&mut self, cx: &Context, progress: &mut Progress, retry: Option<Retry>) -> bool {
        if let (Phase::Parked(_), Some((reason, trigger))) = (progress.phase, retry) {
            cx.metrics.retry(reason, trigger.as_str());
            progress.phase = Phase::Queued;
            return true;
        }
        progress.phase == Phase::Queued && retry.is_none()
    }

    /// Parks the task if a blocker shows that its request would be refused. `creates_namespace` is the source's setting.
    pub fn refuse_unsent(
        &mut self,
        cx: &Context,
        task: &mut Scheduled<'_>,
        action: &Action,
        creates_namespace: bool,
    ) -> bool {
        // A probe is always sent. Two blockers could otherwise hand their probes back and forth for ever.
        if self.blockers.is_released(&task.ticket) {
            return false;
        }
        let namespace = task.ticket.1.namespace();
        let of_namespace = || match self.blockers.bars(Scope::Namespace(namespace.into()))? {
            _ if *action != Action::Create => None,
            failure if failure.reason == Reason::NamespaceMissing && creates_namespace => None,
            // The blocker's own message names the object that was refused.
            failure if failure.reason == Reason::NamespaceTerminating => {
                let message = format!("namespace {namespace:?} is being terminated");
                Some(Failure::scoped(failure.reason, failure.scope.clone(), message))
            }
            failure => Some(failure.clone()),
        };
        let certain = self.blockers.bars(Scope::Cluster).cloned().or_else(of_namespace);
        certain.inspect(|failure| self.fail(cx, task, failure, false)).is_some()
    }

    /// The task's request is being sent. `sequence` is the inventory's. Returns what recalls it.
    pub fn send(
        &mut self,
        cx: &Context,
        task: &mut Scheduled<'_>,
        action: Action,
        may_recreate: bool,
        sequence: u64,
    ) -> Arc<Notify> {
        let (source, key) = task.ticket.clone();
        let correction = is_correction(task.progress, &action);
        let uid = task.live.map(|live| live.version.uid.clone());
        let (sent, recalled) = (cx.now, Arc::new(Notify::new()));
        let flight =
            Flight { source, action, correction, may_recreate, sequence, sent, uid, recalled: recalled.clone() };
        self.flights.insert(key, flight);
        task.progress.phase = Phase::InFlight;
        recalled
    }

    pub fn end_flight(&mut self, cx: &Context, key: &ObjectKey, ending: Ending) -> Option<Flight> {
        self.flights.end(cx, key, ending)
    }

    /// The connection was dropped, so what became of the requests in flight is unknown.
    pub fn abandon_flights(&mut self, cx: &Context) -> Vec<(ObjectKey, Flight)> {
        let keys = self.flights.keys().into_iter();
        keys.filter_map(|key| self.flights.end(cx, &key, Ending::Unknown).map(|flight| (key, flight))).collect()
    }

    /// The task's request is over. False if its content changed meanwhile, so that the outcome is not about it.
    pub fn land(&mut self, progress: &mut Progress) -> bool {
        let current = progress.phase == Phase::InFlight;
        if current {
            progress.phase = Phase::Pending;
        }
        current
    }

    /// The member accepted the task's body.
    pub fn accepted(&mut self, cx: &Context, task: &mut Scheduled<'_>, flight: &Flight, warnings: Vec<String>) {
        let progress = &mut *task.progress;
        if flight.correction {
            cx.metrics.drift_corrected();
            tracing::info!(source = %flight.source, object = task.ticket.1.to_string(), "drift was put back");
            let count = progress.corrections.as_deref().map_or(1, |(count, _)| count.saturating_add(1));
            progress.corrections = Some(Box::new((count, cx.now)));
        }
        (progress.warnings, progress.conflicts, progress.landed) = (warnings.into(), 0, true);
        // The cause is gone even if another writer has already changed the copy again.
        self.recover(cx, task);
    }

    /// The member refused the task's request. `raced` says that the signal of a cure may have come meanwhile.
    pub fn refused(&mut self, cx: &Context, task: &mut Scheduled<'_>, failure: &Failure, raced: bool) {
        if lost_race(failure) {
            task.progress.conflicts = task.progress.conflicts.saturating_add(1);
            if task.progress.conflicts <= FREE_CONFLICTS {
                return;
            }
        }
        // One lost request is not an outage. The probe decides that, and this object alone waits.
        let alone = failure.scope == Scope::Cluster && failure.reason != Reason::Throttled;
        let failure = match (alone, &failure.hint) {
            // A member that hangs is found down before a write's deadline, so this one answers.
            (true, Hint::Late) => {
                Failure::new(Reason::ServerError, format!("the member is up, but gave {}", failure.message))
            }
            (true, _) => Failure { scope: Scope::Object, ..failure.clone() },
            (false, _) => failure.clone(),
        };
        let first = task.progress.trouble().is_none_or(|trouble| trouble.failure.reason != failure.reason);
        self.fail(cx, task, &failure, true);
        if first && (alone || raced || (failure.reason == Reason::Conflict && failure.hint == Hint::None)) {
            self.blockers.hurry(cx.now, &task.ticket);
        }
    }

    /// Takes in a failure of a render. `known` is the same failure from the render before, if it had it.
    pub fn render_failed(
        &mut self,
        cx: &Context,
        source: &SourceKey,
        object: &str,
        failure: &Failure,
        known: Option<&Trouble>,
    ) -> Trouble {
        self.failures.push(NewFailure { key: None, failure: failure.clone(), first: false });
        known.cloned().unwrap_or_else(|| {
            cx.metrics.error(failure.reason);
            log_failure(source, object, failure);
            Trouble::new(failure, cx.now)
        })
    }

    fn ask_for_request(&mut self, cx: &Context, task: &mut Scheduled<'_>, action: &Action) {
        let (content, before) = (task.content(), task.progress.phase);
        let only_looks = *action == Action::Inspect;
        task.progress.phase = match before {
            Phase::Stopped(then) if only_looks => {
                task.progress.stopped_at = Some(then);
                Phase::Due
            }
            Phase::Stopped(then) if then == content => before,
            // The look has shown the object as it was, so the request would fail as it did.
            _ if !only_looks && task.progress.stopped_at == Some(content) => Phase::Stopped(content),
            Phase::Parked(then) => {
                if task.progress.trouble.as_ref().is_some_and(|it| may_be_cured(&it.failure, then != content)) {
                    self.blockers.wake_ticket(&task.ticket, Wake::Maybe);
                }
                Phase::Parked(content)
            }
            Phase::Queued => before,
            _ => match self.drift_backoff(cx, task, action) {
                Some(failure) => return self.fail(cx, task, &failure, false),
                None => {
                    if let (Phase::Blocked | Phase::Stopped(_), Some(trouble)) = (before, &task.progress.trouble) {
                        cx.metrics.retry(trouble.failure.reason, Trigger::Signal.as_str());
                        self.restart(&task.ticket, task.progress);
                    }
                    Phase::Due
                }
            },
        };
        if !only_looks {
            task.progress.stopped_at = None;
        }
    }

    /// The failure to show in place of correcting drift that keeps coming back.
    fn drift_backoff(&self, cx: &Context, task: &mut Scheduled<'_>, action: &Action) -> Option<Failure> {
        let corrects = is_correction(task.progress, action) && !self.blockers.is_released(&task.ticket);
        let (count, last) = *task.progress.corrections.as_deref().filter(|_| corrects)?;
        if cx.now - last > DRIFT_WINDOW {
            task.progress.corrections = None;
            return None;
        }
        let wait = Duration::from_secs(1 << count.checked_sub(FREE_CORRECTIONS)?.min(16)).min(LONGEST_DRIFT_BACKOFF);
        let message = match task.live.map(LiveCopy::last_writer) {
            None => "something keeps deleting it".to_owned(),
            Some(Some(other)) => format!("the field manager {other:?} keeps changing fields that fedsync sets"),
            Some(None) => "something keeps removing fields that fedsync sets".to_owned(),
        };
        Some(Failure { hint: Hint::RetryAfter(wait), ..Failure::new(Reason::Conflict, message) })
    }

    /// Parks or stops a task. `requested` says that the member was asked, and refused.
    fn fail(&mut self, cx: &Context, task: &mut Scheduled<'_>, failure: &Failure, requested: bool) {
        // No edit of the source could cure a refused removal, so that is always retried.
        let stops = failure.reason.class() == Class::Terminal && task.writes;
        if stops {
            self.blockers.leave(&task.ticket);
        }
        let first = !stops && self.blockers.park(cx.now, task.ticket.clone(), task.ticket.1.namespace(), failure);
        task.progress.phase = if stops { Phase::Stopped(task.content()) } else { Phase::Parked(task.content()) };
        self.record_failure(cx, task, failure, requested, first);
    }

    /// Counts each refusal, and logs each new cause.
    fn record_failure(
        &mut self,
        cx: &Context,
        task: &mut Scheduled<'_>,
        failure: &Failure,
        requested: bool,
        first: bool,
    ) {
        let (source, key) = &task.ticket;
        let (trouble, is_new) = Trouble::renew(task.progress.trouble.take().map(|trouble| *trouble), failure, cx.now);
        task.progress.trouble = Some(Box::new(trouble));
        if is_new {
            log_failure(source, &key.label_for(source), failure);
        }
        if is_new || requested {
            cx.metrics.error(failure.reason);
        }
        self.failures.push(NewFailure { key: Some(key.clone()), failure: failure.clone(), first });
    }

    fn succeed(&mut self, cx: &Context, task: &mut Scheduled<'_>) {
        self.recover(cx, task);
        let progress = &mut *task.progress;
        (progress.phase, progress.conflicts, progress.landed, progress.stopped_at) =
            (Phase::Done, 0, task.writes, None);
    }

    fn recover(&mut self, cx: &Context, task: &mut Scheduled<'_>) {
        if let Some(trouble) = task.progress.trouble.take() {
            let (source, key) = &task.ticket;
            self.blockers.passed(cx.now, &task.ticket);
            cx.metrics.recovered(trouble.failure.reason, cx.now - trouble.since);
            tracing::info!(%source, object = key.label_for(source), reason = %trouble.failure.reason, "recovered");
        }
    }
}

/// Whether the object was not as it had been seen, so that it must be read again.
pub fn lost_race(failure: &Failure) -> bool {
    matches!(failure.reason, Reason::Conflict | Reason::Terminating)
}

/// Whether a parked task that the rules now let act is worth an attempt before its backoff ends.
fn may_be_cured(failure: &Failure, object_changed: bool) -> bool {
    // A source that may now adopt, or whose rival is gone, finds the object itself unchanged.
    failure.hint == Hint::None && (failure.reason == Reason::NotOwned || (lost_race(failure) && object_changed))
}

/// Whether the write puts back content that was there before.
fn is_correction(progress: &Progress, action: &Action) -> bool {
    matches!(action, Action::Update { drift: true, .. }) || (progress.landed && action.applies())
}

fn log_failure(source: &SourceKey, object: &str, failure: &Failure) {
    let (reason, class) = (failure.reason, failure.reason.class().as_str());
    tracing::warn!(%source, object, %reason, class, detail = %failure.message, "propagation failed");
}
