//! Takes in how a request on an object ended.

use super::{
    context::Context,
    desired::Desired,
    inventory::Inventory,
    job::{Content, ObjectOutcome},
    reads::Reads,
    reporter::Reporter,
    scheduler::{Ending, Flight, Phase, Scheduler, lost_race},
    session::Session,
    signals::{Blocked, Signals, signal_raced},
    verdict::Action,
    wakeups::Wakeups,
};
use crate::{
    api::Reason,
    model::{Failure, ObjectKey},
    render::Body,
};

/// The parts of a worker that a reply concerns.
pub struct Completion<'a> {
    pub cx: &'a Context,
    pub session: &'a mut Session,
    pub desired: &'a mut Desired,
    pub inventory: &'a mut Inventory,
    pub reads: &'a mut Reads,
    pub scheduler: &'a mut Scheduler,
    pub signals: &'a mut Signals,
    pub wakeups: &'a mut Wakeups,
    pub reporter: &'a mut Reporter,
}

impl Completion<'_> {
    /// Tells the inventory what the reply showed, and the scheduler how the attempt ended.
    pub fn finish(&mut self, key: &ObjectKey, outcome: ObjectOutcome, wanted: Content) -> Option<()> {
        let ending = match &outcome {
            ObjectOutcome::Deleted { .. } if self.scheduler.flights().get(key)?.action.applies() => Ending::Recreating,
            ObjectOutcome::Absent => Ending::Absent,
            ObjectOutcome::Failed(_) => Ending::Failed,
            ObjectOutcome::Unknown(_) => Ending::Unknown,
            ObjectOutcome::Unsent => Ending::Unsent,
            _ => Ending::Done,
        };
        let flight = self.scheduler.end_flight(self.cx, key, ending)?;
        let task = self.desired.task_mut(&flight.source, key);
        let current = task.is_some_and(|task| self.scheduler.land(&mut task.progress));
        match outcome {
            ObjectOutcome::Present(object) => {
                self.desired.observe(self.cx, key, object, flight.sequence, self.inventory);
                self.compare(key, &flight, wanted);
            }
            ObjectOutcome::Applied { object, warnings, content, baseline } => {
                self.desired.observe(self.cx, key, object, flight.sequence, self.inventory);
                self.inventory.set_baseline(key, content, baseline);
                self.compare(key, &flight, wanted);
                current.then(|| self.accepted(key, &flight, warnings));
            }
            ObjectOutcome::Verified { content, baseline } => self.inventory.set_baseline(key, content, baseline),
            ObjectOutcome::Failed(failure)
                if failure.reason == Reason::Immutable && matches!(flight.action, Action::Verify { .. }) =>
            {
                self.inventory.accept_values(key);
            }
            // Its body may not have come out as it was judged.
            ObjectOutcome::Unsent => self.desired.refresh(&flight.source, self.cx.now),
            ObjectOutcome::Absent => self.inventory.observe_absence(key, flight.sequence),
            ObjectOutcome::Deleted { lingers } => self.inventory.observe_deletion(key, flight.uid.as_ref(), lingers),
            ObjectOutcome::Failed(failure) | ObjectOutcome::Unknown(failure) => {
                if ending == Ending::Unknown || lost_race(&failure) {
                    self.inventory.doubt(key);
                }
                if current && self.refused(key, &flight, &failure) == Some(true) {
                    self.cx.metrics.set_backoff(self.scheduler.longest_delay());
                    self.wakeups.wake_quietly(&flight.source);
                    return Some(());
                }
            }
        }
        if !matches!(ending, Ending::Failed | Ending::Unknown | Ending::Unsent) && !flight.action.only_looks() {
            self.reporter.wrote(&flight.source);
            let (now, blockers) = (self.cx.now, self.scheduler.blockers());
            self.signals.wrote(
                &mut Blocked { now, reads: self.reads, inventory: self.inventory, blockers },
                key,
                &flight,
            );
        }
        self.inventory.touch(key);
        Some(())
    }

    /// The request has the body at hand, which saves a render.
    fn compare(&mut self, key: &ObjectKey, flight: &Flight, Content { hash, json, .. }: Content) -> Option<()> {
        self.inventory.live(key)?.values.kept_bytes()?;
        let source = self.desired.get(&flight.source)?;
        match source.tasks.get(key)?.want.as_ref().filter(|want| want.hash == hash && !json.is_empty()) {
            Some(want) => self.inventory.compare(&source.key, source.owner(), &Body { json, ..Body::clone(want) }),
            None => self.inventory.charge_for(key, self.cx.offload.budget()),
        }
        Some(())
    }

    fn accepted(&mut self, key: &ObjectKey, flight: &Flight, warnings: Vec<String>) -> Option<()> {
        for warning in warnings.iter().filter(|warning| warning.contains("deprecated")) {
            self.reads.deprecated(self.cx.now, &key.kind().group, warning);
        }
        let mut task = self.desired.get_mut(&flight.source)?.scheduled(key, self.inventory.live(key))?;
        self.scheduler.accepted(self.cx, &mut task, flight, warnings);
        Some(())
    }

    /// Returns whether it was a retry that failed just as before, and so concerns nobody else.
    fn refused(&mut self, key: &ObjectKey, flight: &Flight, failure: &Failure) -> Option<bool> {
        self.session.suspect(self.cx.now, failure);
        if failure.reason == Reason::KindNotServed {
            self.reads.kind_missed(self.cx.now, &key.kind().group);
        }
        let raced = signal_raced(self.cx.now, self.reads, self.inventory, key, failure, flight.sent);
        let mut task = self.desired.get_mut(&flight.source)?.scheduled(key, self.inventory.live(key))?;
        let before = task.progress.trouble().cloned();
        self.scheduler.refused(self.cx, &mut task, failure, raced);
        let as_before = matches!(task.progress.phase(), Phase::Parked(_)) && task.progress.trouble() == before.as_ref();
        Some(as_before && self.inventory.users(key).len() == 1 && !self.inventory.is_unsure(key))
    }
}
