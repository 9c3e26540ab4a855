//! Keeps the list of all that the member serves up to date, while a chart is placed there.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use super::context::Context;
use crate::{
    model::{Apis, Failure, Hash, WeakMap},
    recovery::Backoff,
};

/// After a change of a CRD. The server takes a moment to serve it, and CRDs tend to come in runs.
const SETTLING: Duration = Duration::from_millis(400);

/// Most members serve the same, and then share one list.
static SHARED: LazyLock<WeakMap<Hash, Apis>> = LazyLock::new(WeakMap::default);

#[derive(Default)]
pub struct ApiList {
    is_wanted: bool,
    /// A failed read leaves the last list standing.
    known: Option<Result<Arc<Apis>, Failure>>,
    due: Option<Instant>,
    flying: bool,
    backoff: Backoff,
}

impl ApiList {
    pub fn want(&mut self, now: Instant, is_wanted: bool) {
        if is_wanted != self.is_wanted {
            *self = Self { is_wanted, due: is_wanted.then_some(now), flying: self.flying, ..Self::default() };
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted
    }

    pub fn known(&self) -> Option<&Result<Arc<Apis>, Failure>> {
        self.known.as_ref()
    }

    pub fn reread(&mut self, now: Instant) {
        self.due = self.is_wanted.then(|| self.due.map_or(now, |due| due.min(now)));
    }

    pub fn crd_changed(&mut self, now: Instant) {
        self.reread(now + SETTLING);
    }

    /// The read in flight will not be answered.
    pub fn disconnected(&mut self, now: Instant) {
        self.flying = false;
        self.reread(now);
    }

    /// The member was replaced by another cluster.
    pub fn forget(&mut self) {
        self.known = None;
    }

    /// Whether to read it now.
    pub fn poll(&mut self, now: Instant) -> bool {
        let is_due = self.next_wakeup().is_some_and(|due| due <= now);
        if is_due {
            (self.due, self.flying) = (None, true);
        }
        is_due
    }

    pub fn handle_read(&mut self, cx: &mut Context, read: Result<Apis, Failure>) {
        self.flying = false;
        if !self.is_wanted {
            return;
        }
        let (earlier, timer) = (self.known.take().and_then(Result::ok), cx.now + cx.tuning.discovery_interval);
        let read = read.map(|apis| apis.completed_by(earlier.as_deref().unwrap_or(&Apis::default())));
        if read.as_ref().is_ok_and(|apis| apis.unlisted().next().is_none()) {
            self.backoff.reset();
            self.reread(timer);
        } else {
            let retry = self.backoff.failed(cx.now, cx.tuning.retry, &mut cx.rng);
            self.reread(retry.min(timer));
        }
        let shared = read.map(|apis| SHARED.get_or_insert_with(apis.hash(), || apis));
        self.known = Some(shared.or_else(|failure| earlier.ok_or(failure)));
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.due.filter(|_| !self.flying)
    }
}
