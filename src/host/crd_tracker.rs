//! What one definition's CRD should be, what the host last said of it, and when to ask again.

use std::time::{Duration, Instant};

use super::{
    agenda::{Agenda, Timer},
    calls::HostCall,
    crd::{CrdJob, Served},
};
use crate::api::Class;

/// Between attempts to serve a CRD: after a passing fault, and after a refusal, whose cause may be
/// another CRD that someone then deletes.
const RETRY: Duration = Duration::from_secs(1);
const RECHECK: Duration = Duration::from_secs(10);

/// Each `previous` is the CRD that serves the definition at that moment. It is no part of what is wanted.
#[derive(Default)]
pub struct CrdTracker {
    wanted: Option<CrdJob>,
    /// The last one, with the job that it answers.
    answer: Option<(CrdJob, Served)>,
    is_asking: bool,
    has_timer: bool,
}

impl CrdTracker {
    /// True if that is news.
    pub fn want(&mut self, job: CrdJob) -> bool {
        self.wanted.replace(job) != self.wanted
    }

    pub fn last_answer(&self) -> Option<&Served> {
        self.answer.as_ref().map(|(_, served)| served)
    }

    /// The last answer, if it is about the CRD as it should be now.
    pub fn current_answer(&self) -> Option<&Served> {
        self.answer.as_ref().filter(|(job, _)| Some(job) == self.wanted.as_ref()).map(|(_, served)| served)
    }

    /// Unless a request is under way.
    pub fn ask(&mut self, previous: String, agenda: &mut Agenda) {
        if let Some(job) = &self.wanted
            && !std::mem::replace(&mut self.is_asking, true)
        {
            agenda.call(HostCall::Serve(CrdJob { previous, ..job.clone() }));
        }
    }

    pub fn handle_timer(&mut self, previous: String, agenda: &mut Agenda) {
        self.has_timer = false;
        self.ask(previous, agenda);
    }

    /// True if the answer is news.
    pub fn handle_answer(
        &mut self,
        job: CrdJob,
        mut served: Served,
        previous: String,
        now: Instant,
        agenda: &mut Agenda,
    ) -> bool {
        let job = CrdJob { previous: String::new(), ..job };
        self.is_asking = false;
        if let Some(failure) = &served.failure
            && !std::mem::replace(&mut self.has_timer, true)
        {
            let delay = if failure.reason.class() == Class::Terminal { RECHECK } else { RETRY };
            agenda.set(now + delay, Timer::Serve(job.definition.clone()));
        }
        if let Some(earlier) = self.current_answer().filter(|earlier| earlier.known && !served.known) {
            served = earlier.clone();
        }
        if self.wanted.as_ref() != Some(&job) {
            self.ask(previous, agenda);
        }
        self.answer.replace((job, served)) != self.answer
    }
}
