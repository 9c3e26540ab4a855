//! Tells the coordinator and the metrics about the member as a whole, a moment after anything changed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{context::Context, delete_guard::Overview, kinds::RecordedKinds, session::Session, survey::Survey};
use crate::{
    api::{CopySet, Counts},
    model::{Apis, Failure},
    protocol::{MemberTotals, Summary},
    telemetry::MemberGauges,
};

const LEAST_SPACING: Duration = Duration::from_millis(100);
/// Larger members are surveyed less often, which keeps that a small share of the work.
const SPACING_PER_OBJECT: Duration = Duration::from_micros(100);
/// The same for all members together.
const SLOT_PER_OBJECT: Duration = Duration::from_micros(20);
/// After a start, the stored totals stand until the worker has settled, or for this long.
const FIRST_TOTALS: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Summarizer {
    survey_due: Option<Instant>,
    totals: Option<MemberTotals>,
    totals_changed: bool,
    sent: Option<Summary>,
}

/// What is counted beside a survey.
pub struct Counted {
    pub overview: Overview,
    pub copies: usize,
    pub backoff: Duration,
    pub held_deletes: Option<CopySet>,
    pub strays: Option<CopySet>,
}

impl Summarizer {
    /// `objects` is how many the survey will go over.
    pub fn survey_soon(&mut self, cx: &Context, objects: usize) {
        self.survey_due.get_or_insert_with(|| {
            let slot = cx.offload.slot(cx.now, SLOT_PER_OBJECT * objects as u32);
            slot.max(cx.now + LEAST_SPACING.max(SPACING_PER_OBJECT * objects as u32))
        });
    }

    pub fn survey_now(&mut self, now: Instant) {
        self.survey_due = Some(now);
    }

    pub fn take_due(&mut self, now: Instant) -> bool {
        self.survey_due.take_if(|due| *due <= now).is_some()
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.survey_due
    }

    pub fn update(&mut self, cx: &Context, session: &Session, survey: &Survey, counted: Counted) {
        let Counted { overview, copies, backoff, held_deletes, strays } = counted;
        let blocked = survey.by_reason();
        cx.metrics.set(&MemberGauges {
            ready: session.outage().is_none() && session.held_down().is_none() && session.identity().is_some(),
            blocked: blocked
                .iter()
                .map(|(reason, (objects, since))| (*reason, *objects, cx.timestamp(*since)))
                .collect(),
            backoff,
            unready: survey.unready,
            queue_depth: survey.queued,
            held_deletes: held_deletes.as_ref().map_or(0, |set| set.count),
            strays: strays.as_ref().map_or(0, |set| set.count),
        });
        let enough = if cx.now - cx.started.0 > FIRST_TOTALS { Overview::CaughtUp } else { Overview::Settled };
        if self.totals.is_none() && overview < enough && session.outage().is_none() {
            return;
        }
        let blocked = blocked.values().map(|(objects, _)| objects).sum();
        let totals = Some(MemberTotals {
            listed: overview >= Overview::CaughtUp || self.totals.as_ref().is_some_and(|totals| totals.listed),
            counts: Counts { copies: copies as u32, blocked, unready: survey.unready },
            blockers: survey.blockers(cx),
            strays,
            held_deletes,
        });
        self.totals_changed |= totals != self.totals;
        self.totals = totals;
    }

    /// The summary, if it has changed.
    pub fn take_summary(
        &mut self,
        session: &Session,
        kinds: &RecordedKinds,
        apis: Option<&Result<Arc<Apis>, Failure>>,
    ) -> Option<Summary> {
        let failure = session.outage().map(|(failure, _)| failure).or(session.held_down());
        let held_down = session.held_down().is_some();
        let (uid, version) = match session.identity() {
            Some(identity) => (&*identity.uid, &*identity.version),
            None => failure.map(|_| ("", ""))?,
        };
        let unchanged = |sent: &Summary| {
            (sent.failure.as_ref(), sent.held_down, &*sent.uid, &*sent.version, sent.kinds_version)
                == (failure, held_down, uid, version, kinds.version())
                && sent.apis.as_ref() == apis
        };
        if !std::mem::take(&mut self.totals_changed) && self.sent.as_ref().is_some_and(unchanged) {
            return None;
        }
        self.sent = Some(Summary {
            failure: failure.cloned(),
            held_down,
            uid: uid.into(),
            version: version.into(),
            totals: self.totals.clone(),
            kinds: kinds.to_status(),
            kinds_version: kinds.version(),
            apis: apis.cloned(),
            suspended: false,
            agent: None,
        });
        self.sent.clone()
    }
}
