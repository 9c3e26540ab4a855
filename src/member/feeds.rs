//! The watches of one member: which run, whether they have listed, and when a failed one restarts.
//!
//! A kind is watched across the cluster. If the credentials may not, it is watched in each namespace
//! that is asked about.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use rand::Rng;

use super::{
    Known,
    job::{Output, WatchId},
};
use crate::{
    api::{Reason, marks},
    model::{Failure, GroupKind, Hint, Resource, Retry},
    recovery::{Restarts, WatchHealth},
    runtime::Watch,
};

/// Everything else waits for the watches, so `retry` does not apply to them.
const RESTART: Retry = Retry { initial: Duration::from_secs(1), max: Duration::from_secs(30) };

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// The objects with our label: the inventory.
    Copies,
    /// Any object of the kind, as a signal. Nothing of it is kept.
    Changes,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeedKey {
    pub purpose: Purpose,
    pub kind: GroupKind,
    /// Empty for the whole cluster.
    pub namespace: Box<str>,
    /// Values can be compared only in the version of their manifest. Empty for a signal, which any version gives.
    pub version: Box<str>,
}

pub struct Feed {
    pub resource: Resource,
    /// The worker's clock when the current list began.
    pub listing_since: u64,
    /// When it last told of a change.
    pub last_change: Option<Instant>,
    run: Run,
    /// It has listed. Only we make copies, so the inventory stays complete while the watch is down.
    listed: bool,
    /// Stands until the next complete list.
    failure: Option<Failure>,
    restarts: Restarts,
    watch_health: WatchHealth,
}

enum Run {
    Running { id: WatchId, since: Instant },
    Stopped { until: Instant },
}

/// How a namespace is covered.
#[derive(Debug, Clone, PartialEq)]
pub struct Coverage {
    /// By the watch across the cluster.
    pub wide: bool,
    /// Why changes are not being seen at present.
    pub failure: Option<Failure>,
    /// The same, once that has lasted.
    pub blind: Option<Failure>,
}

pub struct Feeds {
    feeds: BTreeMap<FeedKey, Feed>,
    running: BTreeMap<WatchId, FeedKey>,
    started: u64,
    selector: String,
    commands: Vec<Output>,
}

impl Feeds {
    pub fn new(federation: &str) -> Self {
        let selector = format!("{}={federation}", marks::FEDERATION);
        Self { feeds: BTreeMap::new(), running: BTreeMap::new(), started: 0, selector, commands: Vec::new() }
    }

    /// Makes sure that `resource` is watched in `namespace`, and says whether it has been listed.
    pub fn cover(&mut self, now: Instant, purpose: Purpose, resource: &Resource, namespace: &str) -> Known<Coverage> {
        let wide = self.ensure(now, purpose, resource, "");
        let refused = match &wide {
            Known::Failed(failure)
            | Known::Yes(Coverage { failure: Some(failure), .. } | Coverage { blind: Some(failure), .. }) => {
                failure.reason == Reason::Forbidden
            }
            _ => false,
        };
        if !refused || !resource.namespaced || namespace.is_empty() {
            return wide;
        }
        match (self.ensure(now, purpose, resource, namespace), wide) {
            (narrow @ Known::Yes(_), _) | (narrow, Known::Failed(_)) => narrow,
            (_, wide) => wide,
        }
    }

    pub fn get(&mut self, id: WatchId) -> Option<(FeedKey, &mut Feed)> {
        let key = self.running.get(&id)?;
        Some((key.clone(), self.feeds.get_mut(key)?))
    }

    /// Whether a signal for `kind` came at or after `time`.
    pub fn changed_since(&self, kind: &GroupKind, time: Instant) -> bool {
        let key = FeedKey { purpose: Purpose::Changes, kind: kind.clone(), namespace: "".into(), version: "".into() };
        let mut feeds = self.feeds.range(key..).take_while(|(key, _)| key.kind == *kind);
        feeds.any(|(_, feed)| feed.last_change.is_some_and(|change| change >= time))
    }

    pub fn listed(&mut self, now: Instant, key: &FeedKey) {
        if let Some(feed) = self.feeds.get_mut(key) {
            feed.listed = true;
            feed.failure = None;
            feed.restarts.listed();
            feed.watch_health.listed(now);
        }
    }

    /// Returns the reason for which it had failed before, if it has not listed since.
    pub fn failed(&mut self, now: Instant, key: &FeedKey, failure: Failure, rng: &mut impl Rng) -> Option<Reason> {
        let feed = self.feeds.get_mut(key)?;
        let Run::Running { id, since } = feed.run else { return None };
        self.running.remove(&id);
        self.commands.push(Output::Unwatch(id));
        let asked = if let Hint::RetryAfter(wait) = failure.hint { Some(wait) } else { None };
        feed.run = Run::Stopped { until: feed.restarts.failed(since, now, asked, RESTART, rng) };
        feed.watch_health.failed(now, &failure);
        feed.failure.replace(failure).map(|earlier| earlier.reason)
    }

    /// Restarts the stopped watches whose failure is `chosen`.
    pub fn wake(&mut self, now: Instant, chosen: impl Fn(&FeedKey, &Failure) -> bool) {
        for (key, feed) in &mut self.feeds {
            if let Run::Stopped { until } = &mut feed.run
                && feed.failure.as_ref().is_some_and(|failure| chosen(key, failure))
            {
                *until = now;
            }
        }
    }

    /// Restarts the watches that are due. Returns the kinds whose copies can no longer be seen, or can be again.
    pub fn tick(&mut self, now: Instant) -> Vec<GroupKind> {
        let due = self.feeds.iter().filter(|(_, feed)| matches!(feed.run, Run::Stopped { until } if until <= now));
        for key in due.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.start(now, &key);
        }
        let (mut changed, mut recovered) = (Vec::new(), Vec::new());
        for (key, feed) in &mut self.feeds {
            let had_outage = feed.watch_health.has_outage();
            if feed.watch_health.tick(now) && key.purpose == Purpose::Copies {
                changed.push(key.kind.clone());
            }
            if had_outage && !feed.watch_health.has_outage() && key.namespace.is_empty() {
                recovered.push(key.clone());
            }
        }
        // A list alone does not show that the watch across the cluster can replace those by namespace.
        for key in recovered {
            self.retain(|other, _| *other == key || key != FeedKey { namespace: "".into(), ..other.clone() });
        }
        changed
    }

    pub fn retain(&mut self, keep: impl Fn(&FeedKey, &Feed) -> bool) {
        self.feeds.retain(|key, feed| {
            let kept = keep(key, feed);
            if let (false, Run::Running { id, .. }) = (kept, &feed.run) {
                self.running.remove(id);
                self.commands.push(Output::Unwatch(*id));
            }
            kept
        });
    }

    pub fn take_commands(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.commands)
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        let stopped = self.feeds.values().filter_map(|feed| match feed.run {
            Run::Stopped { until } => Some(until),
            Run::Running { .. } => None,
        });
        stopped.chain(self.feeds.values().filter_map(|feed| feed.watch_health.next_wakeup())).min()
    }

    fn ensure(&mut self, now: Instant, purpose: Purpose, resource: &Resource, namespace: &str) -> Known<Coverage> {
        let version = if purpose == Purpose::Copies { resource.version.clone() } else { "".into() };
        let key = FeedKey { purpose, kind: resource.kind.clone(), namespace: namespace.into(), version };
        match self.feeds.get(&key) {
            Some(Feed { listed: true, failure, watch_health, .. }) => Known::Yes(Coverage {
                wide: namespace.is_empty(),
                failure: failure.clone(),
                blind: watch_health.blind().cloned(),
            }),
            Some(Feed { failure: Some(failure), .. }) => Known::Failed(failure.clone()),
            Some(_) => Known::Pending,
            None => {
                let feed = Feed {
                    resource: resource.clone(),
                    listing_since: 0,
                    last_change: None,
                    run: Run::Stopped { until: now },
                    listed: false,
                    failure: None,
                    restarts: Restarts::default(),
                    watch_health: WatchHealth::default(),
                };
                self.feeds.insert(key.clone(), feed);
                self.start(now, &key);
                Known::Pending
            }
        }
    }

    fn start(&mut self, now: Instant, key: &FeedKey) {
        let Some(feed) = self.feeds.get_mut(key) else { return };
        self.started += 1;
        let id = WatchId(self.started);
        feed.run = Run::Running { id, since: now };
        self.running.insert(id, key.clone());
        let copies = key.purpose == Purpose::Copies;
        let watch = Watch {
            namespace: key.namespace.clone(),
            labels: if copies { self.selector.clone() } else { String::new() },
            metadata_only: !copies && !key.kind.is("", "ResourceQuota"),
            ..Watch::all(feed.resource.clone())
        };
        self.commands.push(Output::Watch(id, watch.into()));
    }
}
