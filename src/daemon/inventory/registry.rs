//! Wires the inventories' parts together.
//!
//! Feed it with [`Registry::configure`] and [`Registry::handle_event`], then call [`Registry::advance`]; do so again by
//! [`Registry::next_wakeup`] at the latest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    discovered::{Discovered, Facts},
    entry_set::{EntrySet, Knowledge},
    feed::InventoryFeed,
    listing::Listing,
    membership::Membership,
    object::Leaving,
    report::InventoryReport,
};
use crate::{
    api::{MemberOrigin, Reason, RefusedEntry},
    daemon::in_use::InUse,
    host::Discovery,
    runtime::Event,
    view::MemberView,
};

/// How long a config waits for the first answers of its new feeds. A member that moves from `clusters` into an
/// inventory then never leaves.
const FIRST_ANSWERS: Duration = Duration::from_secs(2);
/// A decision goes over all members, so there is one in this time for each of them.
const SPACING_PER_MEMBER: Duration = Duration::from_micros(50);
/// How long the host is told of a cluster that was deleted, since it hears only the latest news.
const DESTROYED_FOR: Duration = Duration::from_secs(60);

pub struct Registry {
    own_namespace: String,
    in_use: InUse,
    listings: BTreeMap<InventoryFeed, Listing>,
    entry_sets: Vec<EntrySet>,
    discovered: Discovered,
    destroyed: Vec<(MemberOrigin, Instant)>,
    /// Something has changed since the last decision.
    is_outdated: bool,
    answers_due: Instant,
    next_turn: Instant,
    next_expiry: Option<Instant>,
}

impl Registry {
    /// `members` are the `MemberCluster`s as they were found.
    pub fn new(own_namespace: String, in_use: InUse, members: &[MemberView], now: Instant) -> Self {
        let mut registry = Self {
            own_namespace,
            discovered: Discovered::recall(members, &in_use.config),
            in_use: in_use.clone(),
            listings: BTreeMap::new(),
            entry_sets: Vec::new(),
            destroyed: Vec::new(),
            is_outdated: true,
            answers_due: now,
            next_turn: now,
            next_expiry: None,
        };
        registry.configure(in_use, now);
        registry
    }

    /// What is to be followed.
    pub fn feeds(&self) -> BTreeSet<&InventoryFeed> {
        self.listings.keys().collect()
    }

    pub fn configure(&mut self, in_use: InUse, now: Instant) {
        let mut before = std::mem::take(&mut self.entry_sets);
        for inventory in &in_use.config.inventories {
            let providers = inventory.providers_file.as_ref().and_then(|path| in_use.providers.get(path)).cloned();
            let own = inventory.namespaces.is_empty().then_some(&self.own_namespace);
            for namespace in inventory.namespaces.iter().chain(own) {
                let is_same =
                    |it: &EntrySet| (&it.namespace, &it.inventory, &it.providers) == (namespace, inventory, &providers);
                let kept = before.iter().position(is_same).map(|index| before.swap_remove(index));
                self.entry_sets.push(
                    kept.unwrap_or_else(|| EntrySet::new(inventory.clone(), providers.clone(), namespace.clone())),
                );
            }
        }
        let feeds: BTreeSet<InventoryFeed> = self.entry_sets.iter().flat_map(EntrySet::feeds).collect();
        self.listings.retain(|feed, _| feeds.contains(feed));
        if feeds.len() > self.listings.len() {
            self.answers_due = now + FIRST_ANSWERS;
        }
        feeds.into_iter().for_each(|feed| _ = self.listings.entry(feed).or_default());
        (self.in_use, self.is_outdated) = (in_use, true);
    }

    pub fn handle_event(&mut self, feed: &InventoryFeed, event: Event, now: Instant) {
        self.is_outdated |= self.listings.get_mut(feed).is_some_and(|listing| listing.handle_event(feed, event, now));
    }

    /// Decides, if anything has changed and it is time to.
    pub fn advance(&mut self, now: Instant) -> Option<(Membership, Vec<InventoryReport>)> {
        self.is_outdated |= self.listings.values_mut().fold(false, |any, listing| listing.tick(now) | any);
        self.is_outdated |= self.next_expiry.take_if(|due| *due <= now).is_some();
        if !self.is_outdated || now < self.next_decision() {
            return None;
        }
        self.entry_sets.iter_mut().for_each(|set| set.refresh(&self.listings));
        let departed = self.take_departed(now);
        let facts = Facts { config: &self.in_use.config, entry_sets: &self.entry_sets, departed: &departed, now };
        let refused = self.discovered.decide(&facts);
        let (membership, reports) = (self.membership(), self.reports(&refused));
        self.next_turn = now + SPACING_PER_MEMBER * membership.discovery.clusters.len() as u32;
        (self.is_outdated, self.next_expiry) = (false, self.discovered.next_wakeup(now));
        Some((membership, reports))
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        let own = [self.is_outdated.then(|| self.next_decision()), self.next_expiry];
        self.listings.values().map(Listing::next_wakeup).chain(own).flatten().min()
    }

    fn is_answered(&self) -> bool {
        self.listings.values().all(Listing::has_answered)
    }

    fn next_decision(&self) -> Instant {
        if self.is_answered() { self.next_turn } else { self.next_turn.max(self.answers_due) }
    }

    fn take_departed(&mut self, now: Instant) -> Vec<MemberOrigin> {
        self.destroyed.retain(|(_, at)| now < *at + DESTROYED_FOR);
        let mut departed = Vec::new();
        for (feed, listing) in &mut self.listings {
            for (name, leaving) in listing.take_departed() {
                let (kind, namespace) = (feed.format.kind().1.into(), feed.namespace.clone());
                let origin = MemberOrigin { inventory: String::new(), kind, namespace, name };
                self.destroyed.extend((leaving == Leaving::Deleted).then(|| (origin.clone(), now)));
                departed.push(origin);
            }
        }
        departed
    }

    fn membership(&self) -> Membership {
        let inventories = &self.in_use.config.inventories;
        let mut members: Vec<_> = self.discovered.members().collect();
        members.sort_by_cached_key(|(origin, _)| inventories.iter().position(|it| it.name == origin.inventory));
        // A kind that is not served has no objects.
        let is_unread = |set: &&EntrySet| {
            set.knowledge == Knowledge::Unlisted
                && set.fault.as_ref().is_none_or(|fault| fault.reason != Reason::KindNotServed)
        };
        let discovery = Discovery {
            clusters: members.into_iter().map(|(_, config)| config.clone()).collect(),
            unread: self.entry_sets.iter().find(is_unread).map(|set| set.inventory.name.clone()),
            destroyed: self.destroyed.iter().map(|(origin, _)| origin.clone()).collect(),
        };
        Membership { in_use: self.in_use.clone(), discovery: Arc::new(discovery), is_answered: self.is_answered() }
    }

    fn reports(&self, refused: &[(&str, RefusedEntry)]) -> Vec<InventoryReport> {
        let report = |entry_sets: &[EntrySet]| {
            let name = &entry_sets.first()?.inventory.name;
            let members = self.discovered.members().filter(|(origin, _)| origin.inventory == *name).count();
            let own = refused.iter().filter(|(inventory, _)| inventory == name).map(|(_, entry)| entry.clone());
            InventoryReport::new(entry_sets, members, own.collect())
        };
        self.entry_sets.chunk_by(|one, other| one.inventory.name == other.inventory.name).filter_map(report).collect()
    }
}
