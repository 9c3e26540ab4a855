//! Tells the coordinator where a source stands, when that has changed.

use std::{sync::Arc, time::Duration};

use super::{
    Worker,
    state::{Clearance, Phase, Role, Task, Tracked},
};
use crate::{
    api::{Class, Reason, State},
    member::{Known, job::Output, share},
    model::{Failure, ObjectKey, printable},
    protocol::{Cause, Deletions, MemberResult, Report},
};

/// A failure waits this long for the source's other first attempts, so that one report says it all.
const GATHER: Duration = Duration::from_millis(500);
const WARNINGS: usize = 5;

impl Worker {
    pub(super) fn report(&mut self, source: &mut Tracked, inventory: &Known<()>) {
        let removing = match source.role {
            Role::Apply { .. } => false,
            Role::Remove { .. } => true,
            Role::Unknown if !source.tasks.is_empty() => return self.send(source, Report::Unassigned),
            _ => {
                source.finished = true;
                return;
            }
        };
        if removing && source.tasks.is_empty() && *inventory == Known::Yes(()) {
            source.finished = true;
            return self.send(source, Report::Gone { seq: source.seq });
        }
        let moving = source.render.loading
            || source.active_tasks().any(|(_, task)| task.is_under_way())
            || (removing && *inventory == Known::Pending);
        let failure = worst_failure(source).or_else(|| match inventory {
            Known::Failed(failure) if removing => Some(cause(String::new(), failure)),
            _ => None,
        });
        if moving && !self.is_worth_telling(source, failure.as_ref()) {
            return;
        }
        let mut standing = self.standing(source, failure);
        // A removal that is stuck must not keep later ones counting as asked for.
        let undecided =
            |task: &Task| task.want.is_none() && task.is_under_way() && task.clearance != Clearance::Cleared;
        // What cannot be listed may be what was held, and must not count as released.
        let seen_enough = match inventory {
            Known::Failed(_) => source.terms.deletions != Deletions::Held,
            listed => *listed == Known::Yes(()),
        };
        standing.counted = seen_enough
            && source.render.complete
            && !source.active_tasks().any(|(_, task)| undecided(task) && task.current_trouble().is_none());
        standing.pruned = standing
            .counted
            .then(|| Arc::new(crate::rules::LastPrune { generation: source.terms.generation, ..Default::default() }));
        source.finished = standing.state == State::Synced && !removing;
        source.failing_since = None;
        if source.finished
            && let Some((seen, true)) = source.change.take()
        {
            self.metrics.propagated(self.now.saturating_duration_since(seen));
        }
        if removing {
            standing = MemberResult { state: State::Removing, ready: false, pruned: None, counted: false, ..standing };
        }
        self.send_standing(source, standing);
    }

    pub(super) fn report_outage(&mut self, source: &mut Tracked) {
        let state = match source.role {
            Role::Apply { .. } => State::Retrying,
            Role::Remove { .. } => State::Removing,
            _ => return,
        };
        let Some((failure, _)) = &self.outage else { return };
        let earlier = match &source.reported {
            Some(Report::Result { result: standing, .. }) => MemberResult::clone(standing),
            Some(Report::Gone { seq }) if *seq == source.seq => return,
            _ => MemberResult::default(),
        };
        let held = held(source);
        let standing = MemberResult {
            state,
            ready: false,
            cause: Some(cause(String::new(), failure)),
            pruned: None,
            counted: false,
            held,
            ..earlier
        };
        self.send_standing(source, standing);
    }

    /// While work goes on, only a new reason is news. Which object has it changes with every reply.
    fn is_worth_telling(&mut self, source: &mut Tracked, failure: Option<&Cause>) -> bool {
        let Some(failure) = failure else { return false };
        if let Some(Report::Result { seq, result: standing }) = &source.reported
            && let Some(told) = &standing.cause
            && (*seq, told.reason) == (source.seq, failure.reason)
        {
            return false;
        }
        let since = *source.failing_since.get_or_insert(self.now);
        !self.wake_after(&source.key, since, GATHER)
    }

    fn standing(&self, source: &Tracked, failure: Option<Cause>) -> MemberResult {
        let name = &self.control.cluster.name;
        let label = |key: &ObjectKey| printable(&key.label_for(&source.key));
        let first =
            |phase: Phase| source.active_tasks().find(|(_, task)| task.phase == phase).map(|(key, _)| label(key));
        let because = |reason, object: String, message: &str| Some(cause(object, &Failure::new(reason, message)));
        let held = held(source);

        let (state, cause) = if let Some(failure) = failure {
            (if failure.reason.class() == Class::Terminal { State::Failed } else { State::Retrying }, Some(failure))
        } else if let Some(object) = first(Phase::Suspended) {
            let message = if self.control.suspended {
                "the member is suspended"
            } else {
                "the copy has the annotation fedsync.io/suspend"
            };
            (State::Suspended, because(Reason::Suspended, object, message))
        } else if let Some(object) = first(Phase::Held) {
            let message = format!(
                "no edit of the source asked for this deletion; see `fedsync explain mc/{name}`, and approve it with `fedsync approve-deletes {name}`"
            );
            (State::Waiting, because(Reason::DeletesHeld, object, &message))
        } else if let Some(waiting) = &source.render.waiting {
            (State::Waiting, because(Reason::InputsPending, String::new(), waiting))
        } else if let Some(object) = first(Phase::Passing) {
            (
                State::Waiting,
                because(
                    Reason::InputsPending,
                    object,
                    "it passes to another source, once that has recorded this member",
                ),
            )
        } else if matches!(source.role, Role::Remove { .. }) {
            let vanishing = first(Phase::Vanishing);
            (
                State::Removing,
                vanishing.and_then(|object| {
                    because(Reason::Terminating, object, "it is being deleted, and its finalizers have not finished")
                }),
            )
        } else {
            let unready =
                source.render.unready.as_ref().and_then(|text| because(Reason::NotReady, String::new(), text));
            let unhealthy = source.active_tasks().filter_map(|(key, task)| Some((key, self.unhealthy(key, task)?)));
            // Pods that a quota refuses say more than a rollout in progress.
            let unhealthy = unhealthy.min_by_key(|(_, failure)| failure.reason == Reason::NotReady);
            let unhealthy = unhealthy.map(|(key, failure)| {
                // A controller's words about a copy may quote the values in it.
                let sensitive =
                    source.tasks.get(key).and_then(|task| task.want.as_ref()).is_some_and(|want| want.sensitive);
                let withheld = Failure::new(Reason::NotReady, "it is not healthy; its own status says why");
                cause(label(key), if sensitive && failure.reason == Reason::NotReady { &withheld } else { failure })
            });
            (State::Synced, unhealthy.or(unready))
        };

        let from_writes = source.active_tasks().flat_map(|(_, task)| &task.warnings);
        let mut warnings: Vec<String> = Vec::new();
        for warning in source.render.warnings.iter().chain(from_writes) {
            if warnings.len() < WARNINGS && !warnings.contains(warning) {
                warnings.push(warning.clone());
            }
        }
        let ready = state == State::Synced && cause.is_none();
        MemberResult {
            state,
            ready,
            cause,
            warnings,
            outputs: source.render.outputs.clone(),
            held,
            ..Default::default()
        }
    }

    /// Why a copy that is in sync is not healthy by kstatus.
    pub(super) fn unhealthy(&self, key: &ObjectKey, task: &Task) -> Option<&Failure> {
        task.want.as_ref().filter(|want| task.phase == Phase::Done && !want.has_health_rule)?;
        self.slots.get(key)?.live.as_ref()?.unhealthy.as_deref()
    }

    fn send_standing(&mut self, source: &mut Tracked, standing: MemberResult) {
        let mut standing = Arc::new(standing);
        share(&mut standing, &mut self.last_standing);
        self.send(source, Report::Result { seq: source.seq, result: standing });
    }

    fn send(&mut self, source: &mut Tracked, report: Report) {
        if source.reported.as_ref() != Some(&report) {
            source.reported = Some(report.clone());
            self.outputs.push(Output::Report(source.key.clone(), report));
        }
    }
}

/// Terminal failures first, since only the user can end them; then the earliest in the order of writing.
fn worst_failure(source: &Tracked) -> Option<Cause> {
    let recoverable = |failure: &Failure| failure.reason.class() == Class::Recoverable;
    let problem = source.render.problems.iter().min_by_key(|(_, trouble)| recoverable(&trouble.failure));
    let tasks =
        source.active_tasks().filter_map(|(key, task)| Some((key, task.tier, &task.current_trouble()?.failure)));
    let task = tasks.min_by_key(|(_, tier, failure)| (recoverable(failure), *tier));
    let problem = problem.map(|(object, trouble)| cause(printable(object), &trouble.failure));
    let task = task.map(|(key, _, failure)| cause(printable(&key.label_for(&source.key)), failure));
    problem.into_iter().chain(task).min_by_key(|cause| cause.reason.class() == Class::Recoverable)
}

/// Counts by clearance, not by phase: a hold outlasts an outage or a failed render.
fn held(source: &Tracked) -> u32 {
    source.tasks.values().filter(|task| task.want.is_none() && task.clearance == Clearance::Held).count() as u32
}

fn cause(object: String, failure: &Failure) -> Cause {
    Cause { reason: failure.reason, object, message: failure.message.clone() }
}
