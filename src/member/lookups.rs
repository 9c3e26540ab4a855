//! Objects that sources read but do not own. A watch says when to read them again, so memory
//! follows what is read, not what the member holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use rand::Rng;
use serde_json::Value;

use super::Known;
use crate::{
    api::{LabelSelector, Reason},
    model::{Failure, GroupKind, Meta, Query, Resource, Retry, SourceKey, fingerprint},
    recovery::Backoff,
};

/// How often to read what the credentials may not watch.
const POLL: Duration = Duration::from_secs(10);
/// Objects that change all the time are read at most this often.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// The most that one lookup may hold, in bytes.
const SIZE_LIMIT: usize = 32 << 20;

#[derive(Default)]
pub struct Lookups {
    lookups: BTreeMap<Query, Lookup>,
    timers: BTreeSet<(Instant, Query)>,
    /// Each kind and version that has been read, to find an object's lookups without a scan.
    versions: BTreeSet<(GroupKind, Box<str>)>,
}

struct Lookup {
    resource: Resource,
    /// A JSON array.
    result: Known<Box<[u8]>>,
    /// Fingerprints of the namespace and name of each result.
    found: BTreeSet<u64>,
    readers: BTreeSet<SourceKey>,
    due: Option<Instant>,
    flying: bool,
    /// A change is known that the result may not show.
    stale: bool,
    last_read: Option<Instant>,
    backoff: Backoff,
}

impl Lookups {
    /// The last result. `reader` is told when it changes.
    pub fn read(&mut self, now: Instant, reader: &SourceKey, query: &Query, resource: &Resource) -> Known<Vec<Value>> {
        let lookup = self.lookups.entry(query.clone()).or_insert_with(|| {
            self.timers.insert((now, query.clone()));
            self.versions.insert((query.kind.clone(), query.version.clone()));
            Lookup {
                resource: resource.clone(),
                result: Known::Pending,
                found: BTreeSet::new(),
                readers: BTreeSet::new(),
                due: Some(now),
                flying: false,
                stale: false,
                last_read: None,
                backoff: Backoff::default(),
            }
        });
        lookup.readers.insert(reader.clone());
        match &lookup.result {
            Known::Yes(json) => serde_json::from_slice(json).map_or(Known::Pending, Known::Yes),
            Known::Pending => Known::Pending,
            Known::Failed(failure) => Known::Failed(failure.clone()),
        }
    }

    pub fn is_stale(&self, query: &Query) -> bool {
        self.lookups.get(query).is_some_and(|lookup| lookup.stale)
    }

    /// An object was added, changed or deleted.
    pub fn changed(&mut self, now: Instant, kind: &GroupKind, object: &Value) {
        let id = identity(object);
        let mut concerned = Vec::new();
        for (_, version) in self.versions.iter().filter(|(other, _)| other == kind) {
            for namespace in BTreeSet::from(["", object.namespace()]) {
                let (kind, version, selector) = (kind.clone(), version.clone(), LabelSelector::default());
                let first = Query { kind, version, namespace: namespace.into(), name: None, selector };
                let near = self.lookups.range(&first..).take_while(|(query, _)| {
                    (&query.kind, &query.version, &query.namespace) == (&first.kind, &first.version, &first.namespace)
                });
                let named = near.filter(|(query, _)| query.name.as_deref().is_none_or(|name| name == object.name()));
                // One in flight may bring an object that has lost its labels since.
                let changed = named.filter(|(query, lookup)| {
                    lookup.flying || lookup.found.contains(&id) || query.selector.matches(&object.labels())
                });
                concerned.extend(changed.map(|(query, _)| query.clone()));
            }
        }
        concerned.iter().for_each(|query| self.read_again(now, query));
    }

    /// Changes to this kind may have been missed.
    pub fn missed(&mut self, now: Instant, kind: &GroupKind, namespace: &str) {
        self.refresh(now, |query, _| query.kind == *kind && (namespace.is_empty() || &*query.namespace == namespace));
    }

    pub fn wake(&mut self, now: Instant, chosen: impl Fn(&Failure) -> bool) {
        self.refresh(now, |_, lookup| matches!(&lookup.result, Known::Failed(failure) if chosen(failure)));
    }

    /// Reads in flight will not be answered.
    pub fn disconnected(&mut self, now: Instant) {
        self.lookups.values_mut().for_each(|lookup| lookup.flying = false);
        self.refresh(now, |_, _| true);
    }

    pub fn poll(&mut self, now: Instant) -> Option<(Query, Resource)> {
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            let (_, query) = self.timers.pop_first()?;
            let Some(lookup) = self.lookups.get_mut(&query) else { continue };
            // One in flight keeps its `due`, and is queued again when it is answered.
            if !lookup.flying {
                lookup.due = None;
                lookup.flying = true;
                return Some((query, lookup.resource.clone()));
            }
        }
        None
    }

    /// Returns the sources that should look again. `watched` says whether changes are signalled.
    pub fn handle_result(
        &mut self,
        now: Instant,
        query: &Query,
        result: Result<Vec<Value>, Failure>,
        watched: bool,
        retry: Retry,
        rng: &mut impl Rng,
    ) -> Vec<SourceKey> {
        let Some(lookup) = self.lookups.get_mut(query) else { return Vec::new() };
        let was_stale = std::mem::replace(&mut lookup.stale, lookup.due.is_some());
        lookup.flying = false;
        lookup.last_read = Some(now);
        let result = result.and_then(|objects| {
            lookup.found = objects.iter().map(identity).collect();
            let json = serde_json::to_vec(&objects).unwrap_or_default();
            let too_large = || {
                Failure::new(
                    Reason::TooLarge,
                    format!("the {} objects that are read take more than 32 MiB", query.kind),
                )
            };
            if json.len() > SIZE_LIMIT { Err(too_large()) } else { Ok(json.into()) }
        });
        let next = match &result {
            Ok(_) => {
                lookup.backoff.reset();
                (!watched).then_some(now + POLL)
            }
            Err(_) => Some(lookup.backoff.failed(now, retry, rng)),
        };
        if let Some(due) = lookup.due {
            self.timers.remove(&(due, query.clone()));
        }
        lookup.due = lookup.due.map(|_| now + DEBOUNCE).or(next);
        self.timers.extend(lookup.due.map(|due| (due, query.clone())));
        let result = result.map_or_else(Known::Failed, Known::Yes);
        let changed = result != lookup.result;
        lookup.result = result;
        if changed || was_stale { lookup.readers.iter().cloned().collect() } else { Vec::new() }
    }

    /// Drops the readers for which `reads` is false, and the lookups that are left without any.
    pub fn retain(&mut self, reads: impl Fn(&SourceKey, &Query) -> bool) {
        self.lookups.retain(|query, lookup| {
            lookup.readers.retain(|reader| reads(reader, query));
            lookup.flying || !lookup.readers.is_empty()
        });
        self.timers.retain(|(_, query)| self.lookups.contains_key(query));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Query, &Resource)> {
        self.lookups.iter().map(|(query, lookup)| (query, &lookup.resource))
    }

    pub fn resource(&self, query: &Query) -> Option<Resource> {
        self.lookups.get(query).map(|lookup| lookup.resource.clone())
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    fn refresh(&mut self, now: Instant, chosen: impl Fn(&Query, &Lookup) -> bool) {
        let queries = self.lookups.iter().filter(|(query, lookup)| chosen(query, lookup));
        for query in queries.map(|(query, _)| query.clone()).collect::<Vec<_>>() {
            self.read_again(now, &query);
        }
    }

    fn read_again(&mut self, now: Instant, query: &Query) {
        let Some(lookup) = self.lookups.get_mut(query) else { return };
        let soonest = lookup.last_read.map_or(now, |read| now.max(read + DEBOUNCE));
        if let Some(due) = lookup.due.replace(soonest) {
            self.timers.remove(&(due, query.clone()));
        }
        self.timers.insert((soonest, query.clone()));
        lookup.stale = true;
    }
}

fn identity(object: &Value) -> u64 {
    fingerprint((object.namespace(), object.name()))
}
