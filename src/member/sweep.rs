//! Looks over the whole member: for approvals, for reads that nothing needs any more, and for the totals.

use std::collections::BTreeSet;

use super::{
    context::Context,
    delete_guard::{DeleteGuard, HeldSet, Overview},
    desired::Desired,
    inventory::Inventory,
    kinds::RecordedKinds,
    reads::{Needs, Reads},
    reporter::Reporter,
    scheduler::Scheduler,
    session::Session,
    signals::{Signals, signals_for},
    summarizer::Counted,
    survey::{self, Survey},
};
use crate::model::{Failure, ObjectKey, Scope};

/// The parts of a worker that are looked over.
pub struct Sweep<'a> {
    pub cx: &'a Context,
    pub session: &'a Session,
    pub scheduler: &'a Scheduler,
    pub desired: &'a mut Desired,
    pub inventory: &'a mut Inventory,
    pub reads: &'a mut Reads,
    pub kinds: &'a mut RecordedKinds,
    pub signals: &'a mut Signals,
    pub guard: &'a mut DeleteGuard,
}

impl Sweep<'_> {
    /// `busy` says that the worker has renders or wake-ups still to work through.
    pub fn run(&mut self, reporter: &Reporter, busy: bool) -> (Survey, Counted) {
        let mut survey = match self.session.outage() {
            Some(outage) => Survey::of_outage(outage, self.desired, reporter),
            None => Survey::of_tasks(self.desired, self.inventory),
        };
        let overview = match self.session.is_online() && !busy && self.kinds.are_settled() {
            false => Overview::Partial,
            true if survey.queued > 0 || survey.searching => Overview::CaughtUp,
            true => Overview::Settled,
        };
        let [held_deletes, strays] = [HeldSet::Deletions, HeldSet::Strays]
            .map(|set| self.guard.approve_or_describe(self.cx, set, overview, self.desired, self.inventory));
        if overview >= Overview::CaughtUp {
            let needs = std::mem::take(&mut survey.needs);
            self.release_unused(needs, &survey.failures);
        }
        let (copies, backoff) = (self.inventory.count_copies(), self.scheduler.longest_delay());
        (survey, Counted { overview, copies, backoff, held_deletes, strays })
    }

    fn release_unused(&mut self, mut needs: Needs, failures: &[(Option<ObjectKey>, Failure)]) {
        let mut rights: BTreeSet<_> = self.kinds.missing_rights().collect();
        for (key, failure) in failures {
            if let Scope::Access(access) = &failure.scope {
                rights.insert(access.clone());
            }
            needs.signals.extend(signals_for(self.cx.now, self.reads, self.inventory, key.as_ref(), failure));
        }
        self.inventory.places_of_copies().into_iter().for_each(|(kind, namespace)| self.kinds.include(kind, namespace));
        let mut places = self.inventory.places();
        // A kind leaves the record only when it is known to have no copy, and none can still land.
        if !self.scheduler.flights().awaits_late_create(self.cx.now) {
            self.kinds.retain(|place| places.contains(place));
        }
        places.extend(
            self.kinds.iter().flat_map(|(kind, namespace)| [namespace.clone(), "".into()].map(|it| (kind.clone(), it))),
        );
        needs.kinds.extend(places.iter().map(|(kind, _)| kind.clone()));
        // A removal searches kinds and namespaces that nothing else names.
        if !self.desired.iter().any(|source| source.is_removing()) {
            (needs.copies, needs.rights) = (Some(places), Some(rights));
        }
        // A render that is running may have asked for more than the last one did.
        let reads = |reader: &_, query: &_| {
            self.desired.offloaded().is_running(reader)
                || self.desired.get(reader).is_some_and(|source| survey::reads(source, query))
        };
        self.signals.retain(&self.reads.retain(self.cx.now, needs, reads));
    }
}
