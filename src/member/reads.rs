//! Everything that a worker reads from its member: discovery, watches, lookups and access reviews.
//!
//! Asking a question starts whatever read can answer it, and keeps the answer fresh until
//! [`Reads::retain`] finds that nothing needs it.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use serde_json::Value;

use super::{
    Known,
    apis::ApiList,
    catalog::{Catalog, trigger},
    context::Context,
    feeds::{Coverage, FeedKey, Feeds, Purpose},
    found::Found,
    job::{Job, Output, Rights, WatchId},
    lookups::Lookups,
    reviews::Reviews,
};
use crate::{
    api::Reason,
    model::{Access, Apis, Failure, GroupKind, Meta, ObjectKey, Query, Resource, Scope, SourceKey},
    recovery::{Trigger, Wake, read_failure},
    runtime::Event,
};

/// Reads in flight.
const IN_FLIGHT: usize = 8;

pub struct Reads {
    catalog: Catalog,
    apis: ApiList,
    feeds: Feeds,
    lookups: Lookups,
    reviews: Reviews,
    in_flight: usize,
}

/// What a watch has shown.
pub enum Seen {
    /// A copy as it was at some time after the inventory's sequence number `since`; 0 for an event.
    Copy { key: ObjectKey, object: Value, since: u64 },
    /// A copy was deleted, or lost our label.
    Departure { key: ObjectKey, object: Value },
    /// A list of copies that began at `since` is complete.
    Listed { feed: FeedKey, since: u64 },
    /// An object or a complete list, from a watch that serves as a signal.
    Signal { feed: FeedKey, event: Event },
    /// `narrowed`: the kind's copies must be watched by namespace from now on.
    Failed { kind: GroupKind, reason: Reason, narrowed: bool },
}

/// What the tasks still have a use for.
#[derive(Default)]
pub struct Needs {
    pub kinds: BTreeSet<GroupKind>,
    /// Kinds and versions that discovery may lack.
    pub unresolved: BTreeSet<(GroupKind, Box<str>)>,
    /// Kinds with a namespace. `None` keeps every watch of copies.
    pub copies: Option<BTreeSet<(GroupKind, Box<str>)>>,
    pub signals: Vec<(Resource, Box<str>)>,
    /// `None` keeps every review.
    pub rights: Option<BTreeSet<Arc<Access>>>,
}

impl Reads {
    pub fn new(federation: &str) -> Self {
        let (catalog, apis, lookups, reviews) = Default::default();
        Self { catalog, apis, feeds: Feeds::new(federation), lookups, reviews, in_flight: 0 }
    }

    pub fn want_apis(&mut self, now: Instant, is_wanted: bool) {
        self.apis.want(now, is_wanted);
    }

    pub fn apis(&self) -> Option<&Result<Arc<Apis>, Failure>> {
        self.apis.known()
    }

    /// The preferred version of `kind`; `Yes(None)` if the member serves none.
    pub fn preferred(&mut self, now: Instant, kind: &GroupKind) -> Known<Option<&Resource>> {
        self.catalog.preferred(now, kind)
    }

    pub fn resolve(&mut self, now: Instant, kind: &GroupKind, version: &str) -> Known<Resource> {
        self.catalog.resolve(now, kind, version)
    }

    pub fn kind_of_crd(&self, name: &str) -> Option<GroupKind> {
        self.catalog.kind_of_crd(name)
    }

    /// Whether the copies of `resource` in `namespace` have been listed.
    pub fn watch_copies(&mut self, now: Instant, resource: &Resource, namespace: &str) -> Known<Coverage> {
        self.feeds.cover(now, Purpose::Copies, resource, namespace)
    }

    /// Like [`Self::watch_copies`], for a kind that may not be served and then has none.
    pub fn find_copies(&mut self, now: Instant, kind: &GroupKind, namespace: &str) -> Known<()> {
        self.catalog.preferred(now, kind).and_then(|resource| match resource {
            Some(resource) => self.feeds.cover(now, Purpose::Copies, resource, namespace).and_then(|_| Known::Yes(())),
            None => Known::Yes(()),
        })
    }

    pub fn watch_signal(&mut self, now: Instant, resource: &Resource, namespace: &str) -> Known<Coverage> {
        self.feeds.cover(now, Purpose::Changes, resource, namespace)
    }

    pub fn signalled_since(&self, kind: &GroupKind, time: Instant) -> bool {
        self.feeds.changed_since(kind, time)
    }

    /// The result of a query, which is kept up to date for `reader` from now on.
    pub fn look_up(&mut self, now: Instant, reader: &SourceKey, query: &Query) -> Known<Found> {
        self.catalog.resolve(now, &query.kind, &query.version).and_then(|resource| {
            self.feeds.cover(now, Purpose::Changes, &resource, &query.namespace);
            self.lookups.read(now, reader, query, &resource)
        })
    }

    pub fn is_stale(&self, query: &Query) -> bool {
        self.lookups.is_stale(query)
    }

    /// Asks about a missing right until it is granted.
    pub fn review(&mut self, now: Instant, access: &Arc<Access>) {
        self.reviews.follow(now, access);
    }

    pub fn poll_job(&mut self, cx: &Context) -> Option<Job> {
        let job = if self.in_flight < IN_FLIGHT { self.next_job(cx)? } else { return None };
        self.in_flight += 1;
        Some(job)
    }

    /// Returns whether the group's kinds changed.
    pub fn handle_discovery(&mut self, cx: &mut Context, group: &str, result: Result<Vec<Resource>, Failure>) -> bool {
        self.in_flight = self.in_flight.saturating_sub(1);
        let changed = self.catalog.handle_listing(cx.now, group, result, &cx.tuning, &mut cx.rng);
        if changed {
            self.feeds.retain(|_, feed| self.catalog.serves(&feed.resource));
        }
        changed
    }

    pub fn handle_apis(&mut self, cx: &mut Context, read: Result<Apis, Failure>) {
        self.in_flight = self.in_flight.saturating_sub(1);
        self.apis.handle_read(cx, read);
    }

    /// Returns how sure it is that the right was granted, if it may have been.
    pub fn handle_review(&mut self, now: Instant, access: &Arc<Access>, rights: Option<Rights>) -> Option<Wake> {
        self.in_flight = self.in_flight.saturating_sub(1);
        let wake = self.reviews.handle_answer(now, access, rights)?;
        let scope = Scope::Access(access.clone());
        self.feeds.wake(now, |_, failure| failure.scope == scope);
        self.lookups.wake(now, |failure| failure.scope == scope);
        Some(wake)
    }

    /// Returns the sources that should look again.
    pub fn handle_lookup(&mut self, cx: &mut Context, query: &Query, result: Result<Found, Failure>) -> Vec<SourceKey> {
        self.in_flight = self.in_flight.saturating_sub(1);
        let resource = self.lookups.resource(query);
        let coverage = resource.map(|resource| self.watch_signal(cx.now, &resource, &query.namespace));
        let watched = matches!(coverage, Some(Known::Pending | Known::Yes(Coverage { failure: None, .. })));
        self.lookups.handle_result(cx.now, query, result, watched, cx.tuning.retry, &mut cx.rng)
    }

    /// `sequence` is the inventory's at this moment.
    pub fn handle_event(&mut self, cx: &mut Context, id: WatchId, event: Event, sequence: u64) -> Option<Seen> {
        let (feed, state) = self.feeds.get(id)?;
        let since = state.listing_since;
        let key = |object: &Value| ObjectKey::new(feed.kind.clone(), object.namespace(), object.name());
        Some(match (feed.purpose, event) {
            (_, Event::Failed(refusal)) => {
                let failure = read_failure(&refusal, &state.resource, &feed.namespace);
                self.watch_failed(cx, feed, failure)
            }
            (Purpose::Copies, Event::Listing) => {
                state.listing_since = sequence;
                return None;
            }
            (Purpose::Copies, Event::Listed(object)) => Seen::Copy { key: key(&object), object, since },
            (Purpose::Copies, Event::Changed(object)) => Seen::Copy { key: key(&object), object, since: 0 },
            (Purpose::Copies, Event::Deleted(object)) => Seen::Departure { key: key(&object), object },
            (Purpose::Copies, Event::Synced) => {
                self.feeds.listed(cx.now, &feed);
                Seen::Listed { feed, since }
            }
            (Purpose::Changes, event) => {
                if let Event::Changed(object) | Event::Deleted(object) = &event {
                    state.last_change = Some(cx.now);
                    self.lookups.changed(cx.now, &feed.kind, object, matches!(event, Event::Deleted(_)));
                } else if matches!(event, Event::Synced) {
                    self.feeds.listed(cx.now, &feed);
                    self.lookups.missed(cx.now, &feed.kind, &feed.namespace);
                    if feed.kind.is_crd() {
                        self.catalog.relist_lacking(cx.now);
                    }
                }
                if feed.kind.is_crd() && matches!(event, Event::Changed(_) | Event::Deleted(_) | Event::Synced) {
                    self.apis.crd_changed(cx.now);
                }
                Seen::Signal { feed, event }
            }
        })
    }

    /// A request found that a kind of this group is not served.
    pub fn kind_missed(&mut self, now: Instant, group: &str) {
        self.catalog.relist(now, group, trigger::FAILURE);
    }

    pub fn crd_changed(&mut self, now: Instant, group: &str) {
        self.catalog.relist(now, group, trigger::SIGNAL);
        self.apis.crd_changed(now);
        self.feeds.wake(now, |feed, _| &*feed.kind.group == group);
    }

    pub fn deprecated(&mut self, now: Instant, group: &str, warning: &str) {
        self.catalog.deprecated(now, group, warning);
    }

    pub fn discover_again(&mut self, now: Instant, trigger: &'static str) {
        self.catalog.relist_all(now, trigger);
        self.apis.reread(now);
    }

    /// `fedsync.io/retry`.
    pub fn retry(&mut self, now: Instant) {
        self.discover_again(now, trigger::MANUAL);
        self.wake_failed(now);
    }

    pub fn wake_failed(&mut self, now: Instant) {
        self.feeds.wake(now, |_, _| true);
        self.lookups.wake(now, |_| true);
    }

    /// Stops every watch. Reads in flight will not be answered.
    pub fn disconnect(&mut self, now: Instant) {
        self.in_flight = 0;
        self.feeds.retain(|_, _| false);
        self.catalog.disconnected(now);
        self.apis.disconnected(now);
        self.lookups.disconnected(now);
        self.reviews.disconnected(now);
    }

    /// The member was replaced by another cluster.
    pub fn forget(&mut self) {
        (self.catalog, self.lookups) = Default::default();
        self.apis.forget();
    }

    /// Ends what nothing needs. Returns the kinds that are still watched as signals.
    pub fn retain(
        &mut self,
        now: Instant,
        needs: Needs,
        reads: impl Fn(&SourceKey, &Query) -> bool,
    ) -> BTreeSet<GroupKind> {
        self.lookups.retain(reads);
        let looked_up = self.lookups.iter().map(|(query, resource)| (resource.clone(), query.namespace.clone()));
        let mut signals: BTreeSet<(GroupKind, Box<str>)> = BTreeSet::new();
        let crds = self.apis.is_wanted().then(|| (Resource::crds(), "".into()));
        for (resource, namespace) in looked_up.chain(needs.signals).chain(crds) {
            // This also starts the watches by namespace once the one across the cluster is refused.
            if signals.insert((resource.kind.clone(), namespace.clone())) {
                self.feeds.cover(now, Purpose::Changes, &resource, &namespace);
            }
            signals.insert((resource.kind, "".into()));
        }
        self.feeds.retain(|feed, _| {
            let wanted = if feed.purpose == Purpose::Copies { needs.copies.as_ref() } else { Some(&signals) };
            wanted.is_none_or(|wanted| wanted.contains(&(feed.kind.clone(), feed.namespace.clone())))
        });
        needs.rights.inspect(|rights| self.reviews.retain(rights));
        self.catalog.retain(&needs.kinds, &needs.unresolved);
        signals.into_iter().map(|(kind, _)| kind).collect()
    }

    /// Restarts the watches that are due. Returns the kinds whose copies can no longer be seen, or can be again.
    pub fn tick(&mut self, now: Instant) -> Vec<GroupKind> {
        self.feeds.tick(now)
    }

    /// The watches to start and to stop.
    pub fn take_commands(&mut self) -> Vec<Output> {
        self.feeds.take_commands()
    }

    /// Leaves out jobs if the driver `may_send` none.
    pub fn next_wakeup(&self, may_send: bool) -> Option<Instant> {
        let jobs = [
            self.catalog.next_wakeup(),
            self.apis.next_wakeup(),
            self.lookups.next_wakeup(),
            self.reviews.next_wakeup(),
        ];
        let jobs = jobs.into_iter().filter(|_| may_send && self.in_flight < IN_FLIGHT);
        jobs.chain([self.feeds.next_wakeup()]).flatten().min()
    }

    fn next_job(&mut self, cx: &Context) -> Option<Job> {
        if let Some((group, refresh, retried)) = self.catalog.poll(cx.now) {
            if let Some(refresh) = refresh {
                cx.metrics.discovery(refresh);
                let is_prompted = matches!(refresh, trigger::SIGNAL | trigger::MANUAL);
                let cause = if is_prompted { refresh } else { Trigger::Backoff.as_str() };
                retried.into_iter().for_each(|reason| cx.metrics.retry(reason, cause));
            }
            return Some(Job::Discover { group });
        }
        if self.apis.poll(cx.now) {
            return Some(Job::ReadApis);
        }
        let review = self.reviews.poll(cx.now).map(|access| Job::Review { access });
        review.or_else(|| {
            self.lookups.poll(cx.now).map(|(query, resource)| Job::Lookup { query, resource: resource.into() })
        })
    }

    fn watch_failed(&mut self, cx: &mut Context, feed: FeedKey, failure: Failure) -> Seen {
        tracing::debug!(kind = %feed.kind, reason = %failure.reason, detail = %failure.message, "a watch ended");
        let reason = failure.reason;
        if reason == Reason::KindNotServed {
            self.kind_missed(cx.now, &feed.kind.group);
        }
        let earlier = self.feeds.failed(cx.now, &feed, failure, &mut cx.rng);
        let newly_refused = reason == Reason::Forbidden && earlier != Some(Reason::Forbidden);
        let narrowed = feed.purpose == Purpose::Copies && newly_refused && feed.namespace.is_empty();
        if narrowed {
            tracing::info!(kind = %feed.kind, "the kind cannot be watched across the cluster; trying by namespace");
        } else if feed.purpose == Purpose::Changes {
            self.lookups.missed(cx.now, &feed.kind, &feed.namespace);
        }
        Seen::Failed { kind: feed.kind, reason, narrowed }
    }
}
