//! Keeps what queries found, for objects that sources read but do not own.
//!
//! Each distinct query is listed, and shared by the sources that ask it. A watch of the kind only says
//! when to list again, so memory follows the objects in use and not those that exist.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use serde_json::Value;

use super::budget::{Budget, Charge, NO_ROOM};
use crate::{
    api::Reason,
    model::{Failure, GroupKind, Meta, Query, SourceKey, fingerprint},
};

/// When a query is to be listed, soonest first. Equals take turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    /// A single change, which goes ahead of a pass over all queries.
    First,
    Next,
    At(Instant),
}

/// `T` is what the owner keeps for each query. No query is ever listed twice at once.
pub struct QueryCache<T> {
    queries: BTreeMap<Query, Cached<T>>,
    /// The queries that are due and not in flight.
    schedule: BTreeMap<Turn, Query>,
    turns: u64,
    /// These may have been dropped since.
    in_flight: BTreeSet<Query>,
    /// Each kind and version that has been asked for, to find an object's queries without a scan.
    versions: BTreeSet<(GroupKind, Box<str>)>,
}

type Turn = (Due, u64);

struct Cached<T> {
    kept: T,
    readers: BTreeSet<SourceKey>,
    /// Fingerprints of the namespace and name of each object that it found.
    found: BTreeSet<u64>,
    turn: Option<Turn>,
}

impl<T> QueryCache<T> {
    /// A new query starts with `kept`, and is `due`.
    pub fn subscribe(&mut self, query: &Query, reader: &SourceKey, due: Due, kept: impl FnOnce() -> T) {
        if let Some(cached) = self.queries.get_mut(query) {
            cached.readers.insert(reader.clone());
            return;
        }
        let cached = Cached { kept: kept(), readers: [reader.clone()].into(), found: BTreeSet::new(), turn: None };
        self.queries.insert(query.clone(), cached);
        self.versions.insert((query.kind.clone(), query.version.clone()));
        self.refresh(query, due);
    }

    /// Returns whether that was the query's last reader, which drops it.
    pub fn unsubscribe(&mut self, query: &Query, reader: &SourceKey) -> bool {
        let Some(cached) = self.queries.get_mut(query) else { return false };
        let was_last = cached.readers.remove(reader) && cached.readers.is_empty();
        if was_last && let Some(Cached { turn: Some(turn), .. }) = self.queries.remove(query) {
            self.schedule.remove(&turn);
        }
        was_last
    }

    /// Drops the readers for which `reads` is false, and the queries that are left with none and are not in flight.
    pub fn retain(&mut self, reads: impl Fn(&SourceKey, &Query) -> bool) {
        self.queries.retain(|query, cached| {
            cached.readers.retain(|reader| reads(reader, query));
            !cached.readers.is_empty() || self.in_flight.contains(query)
        });
        self.schedule.retain(|_, query| self.queries.contains_key(query));
    }

    pub fn get(&self, query: &Query) -> Option<&T> {
        self.queries.get(query).map(|cached| &cached.kept)
    }

    pub fn get_mut(&mut self, query: &Query) -> Option<&mut T> {
        self.queries.get_mut(query).map(|cached| &mut cached.kept)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Query, &T)> {
        self.queries.iter().map(|(query, cached)| (query, &cached.kept))
    }

    pub fn is_empty(&self) -> bool {
        self.queries.is_empty()
    }

    pub fn readers(&self, query: &Query) -> impl Iterator<Item = &SourceKey> {
        self.queries.get(query).into_iter().flat_map(|cached| &cached.readers)
    }

    pub fn select(&self, chosen: impl Fn(&Query, &T) -> bool) -> Vec<Query> {
        self.iter().filter(|(query, kept)| chosen(query, kept)).map(|(query, _)| query.clone()).collect()
    }

    /// The queries that match `object` now, did when they were last listed, or may have in a list in flight.
    /// One for names only is left out if the object counts for it as it did.
    pub fn concerned(&self, kind: &GroupKind, object: &Value, is_deleted: bool) -> Vec<Query> {
        let (id, labels) = (fingerprint((object.namespace(), object.name())), object.labels());
        let places = [object.namespace(), ""].map(|namespace| [(namespace, Some(object.name())), (namespace, None)]);
        let places = BTreeSet::from_iter(places.into_iter().flatten());
        let mut concerned = Vec::new();
        for (_, version) in self.versions.iter().filter(|(other, _)| other == kind) {
            for (namespace, name) in &places {
                let first = Query { name: name.map(Into::into), ..Query::all(kind.clone(), version, namespace) };
                let alike = self.queries.range(&first..).take_while(|(query, _)| place(query) == place(&first));
                let changed = alike.filter(|(query, cached)| {
                    let (was_found, matches) = (cached.found.contains(&id), query.selector.matches(&labels));
                    let counts = matches && !is_deleted && !object.is_deleting();
                    let differs = if query.names_only { was_found != counts } else { was_found || matches };
                    differs || self.in_flight.contains(*query)
                });
                concerned.extend(changed.map(|(query, _)| query.clone()));
            }
        }
        concerned
    }

    /// Has the query listed again, unless it is due sooner already. One in flight waits for [`Self::finish`].
    pub fn refresh(&mut self, query: &Query, due: Due) {
        let Some(cached) = self.queries.get_mut(query) else { return };
        if cached.turn.is_some_and(|(sooner, _)| sooner <= due) {
            return;
        }
        self.turns += 1;
        if let Some(later) = cached.turn.replace((due, self.turns)) {
            self.schedule.remove(&later);
        }
        if !self.in_flight.contains(query) {
            self.schedule.insert((due, self.turns), query.clone());
        }
    }

    /// The next query that is due by `latest`. It is in flight until [`Self::finish`].
    pub fn start(&mut self, latest: Due) -> Option<Query> {
        let query = self.schedule.first_entry().filter(|first| first.key().0 <= latest)?.remove();
        self.queries.get_mut(&query)?.turn = None;
        self.in_flight.insert(query.clone());
        Some(query)
    }

    /// Ends a list. Returns whether it may have missed a change, and then the owner must refresh the query.
    pub fn finish(&mut self, query: &Query) -> bool {
        self.in_flight.remove(query) && self.queries.get_mut(query).is_some_and(|cached| cached.turn.take().is_some())
    }

    /// Notes the namespace and name of each object that a list found. An object that stops matching is
    /// known by these alone, since its event shows only the new labels.
    pub fn set_found<'a>(&mut self, query: &Query, objects: impl Iterator<Item = (&'a str, &'a str)>) {
        if let Some(cached) = self.queries.get_mut(query) {
            cached.found = objects.map(fingerprint).collect();
        }
    }

    pub fn in_flight(&self) -> &BTreeSet<Query> {
        &self.in_flight
    }

    pub fn next_due(&self) -> Option<Due> {
        self.schedule.first_key_value().map(|((due, _), _)| *due)
    }
}

impl<T> Default for QueryCache<T> {
    fn default() -> Self {
        let (queries, schedule) = (BTreeMap::new(), BTreeMap::new());
        Self { queries, schedule, turns: 0, in_flight: BTreeSet::new(), versions: BTreeSet::new() }
    }
}

/// All of a query but its selector.
fn place(query: &Query) -> (&GroupKind, &str, &str, Option<&str>) {
    (&query.kind, &query.version, &query.namespace, query.name.as_deref())
}

/// Counts the bytes of what one query finds.
#[derive(Default)]
pub struct Room(usize);

impl Room {
    /// So little is never refused, or one source with large results could starve all others.
    const FREE: usize = 64 << 10;

    /// Counts an object that is in memory already. `limit` is the most for all of them.
    pub fn count(&mut self, query: &Query, bytes: usize, limit: usize) -> Result<(), Failure> {
        self.0 += bytes;
        if self.0 > limit { Err(too_large(query, limit)) } else { Ok(()) }
    }

    /// Counts an object, and charges for keeping it.
    pub fn take(
        &mut self,
        query: &Query,
        bytes: usize,
        limit: usize,
        budget: &Budget,
    ) -> Result<Option<Charge>, Failure> {
        self.count(query, bytes, limit)?;
        let charge = || budget.try_keep(bytes).ok_or_else(|| Failure::new(Reason::TooLarge, NO_ROOM));
        (self.0 > Self::FREE).then(charge).transpose()
    }
}

fn too_large(query: &Query, limit: usize) -> Failure {
    Failure::new(
        Reason::TooLarge,
        format!("the {} objects that are read take more than {} MiB", query.kind, limit >> 20),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn query(namespace: &str, name: Option<&str>, labels: Value) -> Query {
        let selector = serde_json::from_value(json!({"matchLabels": labels})).unwrap();
        let kind = GroupKind::new("", "ConfigMap");
        Query {
            kind,
            version: "v1".into(),
            namespace: namespace.into(),
            name: name.map(Into::into),
            selector,
            names_only: false,
        }
    }

    fn asking(queries: &[&Query]) -> QueryCache<()> {
        let mut cache = QueryCache::default();
        queries.iter().for_each(|query| cache.subscribe(query, &SourceKey::plain("", "web"), Due::Next, || ()));
        cache
    }

    #[test]
    fn a_change_concerns_the_queries_that_match_it_did_or_may_have() {
        let (named, other) = (query("shop", Some("a"), json!({})), query("shop", Some("b"), json!({})));
        let (wide, far) = (query("", None, json!({"on": "1"})), query("far", None, json!({})));
        let mut cache = asking(&[&named, &other, &wide, &far]);
        let concerned = |cache: &QueryCache<()>, labels: Value| {
            let object = json!({"metadata": {"namespace": "shop", "name": "a", "labels": labels}});
            cache.concerned(&named.kind, &object, false)
        };
        let both = [wide.clone(), named.clone()];
        assert_eq!(concerned(&cache, json!({"on": "1"})), both);
        assert_eq!(concerned(&cache, json!({})), both[1..]);
        while cache.start(Due::Next).is_some() {}
        assert_eq!(concerned(&cache, json!({})), both, "a list in flight may bring it with its old labels");
        assert!(!cache.finish(&wide));
        cache.set_found(&wide, [("shop", "a")].into_iter());
        assert_eq!(concerned(&cache, json!({})), both);
        cache.set_found(&wide, std::iter::empty());
        assert_eq!(concerned(&cache, json!({})), both[1..]);
    }

    #[test]
    fn a_change_during_a_list_waits_for_its_end_and_is_not_lost() {
        let (a, b) = (query("", Some("a"), json!({})), query("", Some("b"), json!({})));
        let mut cache = asking(&[&a, &b]);
        cache.refresh(&b, Due::First);
        cache.refresh(&b, Due::At(Instant::now()));
        assert_eq!(cache.start(Due::Next).as_ref(), Some(&b));
        cache.refresh(&b, Due::First);
        assert!(cache.unsubscribe(&a, &SourceKey::plain("", "web")));
        assert_eq!(cache.start(Due::Next), None);
        assert!(cache.finish(&b));
        cache.refresh(&b, Due::Next);
        assert_eq!(cache.start(Due::Next), Some(b));
    }
}
