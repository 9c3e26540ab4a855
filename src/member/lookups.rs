//! What sources read in a member: external references, namespaces, autoscalers.
//!
//! The [`QueryCache`] knows which query a change concerns. This says how soon it is read again.

use std::time::{Duration, Instant};

use rand::Rng;
use serde_json::Value;

use super::{Known, found::Found};
use crate::{
    model::{Failure, GroupKind, Query, Resource, Retry, SourceKey},
    recovery::Backoff,
    runtime::{Due, QueryCache},
};

/// How often to read what the credentials may not watch.
const POLL: Duration = Duration::from_secs(10);
/// Objects that change all the time are read at most this often.
const DEBOUNCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Lookups(QueryCache<Lookup>);

struct Lookup {
    resource: Resource,
    result: Known<Found>,
    /// A change is known that the result may not show.
    stale: bool,
    last_read: Option<Instant>,
    backoff: Backoff,
}

impl Lookups {
    /// The last result. `reader` is told when it changes.
    pub fn read(&mut self, now: Instant, reader: &SourceKey, query: &Query, resource: &Resource) -> Known<Found> {
        self.0.subscribe(query, reader, Due::At(now), || Lookup {
            resource: resource.clone(),
            result: Known::Pending,
            stale: false,
            last_read: None,
            backoff: Backoff::default(),
        });
        self.0.get(query).map_or(Known::Pending, |lookup| lookup.result.clone())
    }

    pub fn is_stale(&self, query: &Query) -> bool {
        self.0.get(query).is_some_and(|lookup| lookup.stale)
    }

    /// An object was added, changed or deleted.
    pub fn changed(&mut self, now: Instant, kind: &GroupKind, object: &Value, is_deleted: bool) {
        self.read_again(now, self.0.concerned(kind, object, is_deleted));
    }

    /// Changes to this kind may have been missed.
    pub fn missed(&mut self, now: Instant, kind: &GroupKind, namespace: &str) {
        let is_covered = |query: &Query| namespace.is_empty() || &*query.namespace == namespace;
        self.read_again(now, self.0.select(|query, _| query.kind == *kind && is_covered(query)));
    }

    pub fn wake(&mut self, now: Instant, chosen: impl Fn(&Failure) -> bool) {
        let failed = self.0.select(|_, lookup| matches!(&lookup.result, Known::Failed(failure) if chosen(failure)));
        self.read_again(now, failed);
    }

    /// Reads in flight will not be answered.
    pub fn disconnected(&mut self, now: Instant) {
        for query in self.0.in_flight().clone() {
            self.0.finish(&query);
        }
        self.read_again(now, self.0.select(|_, _| true));
    }

    pub fn poll(&mut self, now: Instant) -> Option<(Query, Resource)> {
        let query = self.0.start(Due::At(now))?;
        let resource = self.resource(&query)?;
        Some((query, resource))
    }

    /// Returns the sources that should look again. `watched` says whether changes are signalled.
    pub fn handle_result(
        &mut self,
        now: Instant,
        query: &Query,
        result: Result<Found, Failure>,
        watched: bool,
        retry: Retry,
        rng: &mut impl Rng,
    ) -> Vec<SourceKey> {
        let is_behind = self.0.finish(query);
        let result = result.inspect(|found| self.0.set_found(query, found.names()));
        let Some(lookup) = self.0.get_mut(query) else { return Vec::new() };
        lookup.last_read = Some(now);
        let next = if result.is_ok() {
            lookup.backoff.reset();
            (!watched).then_some(now + POLL)
        } else {
            Some(lookup.backoff.failed(now, retry, rng))
        };
        let result = result.map_or_else(Known::Failed, Known::Yes);
        let is_news = std::mem::replace(&mut lookup.stale, is_behind) || result != lookup.result;
        lookup.result = result;
        if let Some(due) = is_behind.then_some(now + DEBOUNCE).or(next) {
            self.0.refresh(query, Due::At(due));
        }
        if is_news { self.0.readers(query).cloned().collect() } else { Vec::new() }
    }

    /// Drops the readers for which `reads` is false, and the lookups that are left without any.
    pub fn retain(&mut self, reads: impl Fn(&SourceKey, &Query) -> bool) {
        self.0.retain(reads);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Query, &Resource)> {
        self.0.iter().map(|(query, lookup)| (query, &lookup.resource))
    }

    pub fn resource(&self, query: &Query) -> Option<Resource> {
        self.0.get(query).map(|lookup| lookup.resource.clone())
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        let Due::At(due) = self.0.next_due()? else { return None };
        Some(due)
    }

    fn read_again(&mut self, now: Instant, queries: Vec<Query>) {
        for query in queries {
            let Some(lookup) = self.0.get_mut(&query) else { continue };
            lookup.stale = true;
            let soonest = lookup.last_read.map_or(now, |read| now.max(read + DEBOUNCE));
            self.0.refresh(&query, Due::At(soonest));
        }
    }
}
