//! Which kinds a member serves. Only the groups in use are listed, each on its own.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use rand::Rng;

use super::Known;
use crate::{
    api::Reason,
    model::{Failure, GroupKind, Resource, Scope, Tuning},
    recovery::{Backoff, unsupported},
};

/// The least time between two listings of one group.
const DEBOUNCE: Duration = Duration::from_millis(100);

/// The `trigger` label of `fedsync_discovery_refreshes_total`.
pub mod trigger {
    pub const TIMER: &str = "timer";
    pub const FAILURE: &str = "failure";
    pub const SIGNAL: &str = "signal";
    pub const MANUAL: &str = "manual";
}

#[derive(Default)]
pub struct Catalog {
    groups: BTreeMap<Box<str>, Group>,
}

#[derive(Default)]
struct Group {
    /// The last complete listing. A failed one leaves it standing.
    resources: Option<Vec<Resource>>,
    failure: Option<Failure>,
    /// Kinds and versions that are wanted but not listed.
    missing: BTreeMap<(GroupKind, Box<str>), Search>,
    /// When to list, and why. A group's first listing is no refresh and has no trigger.
    due: Option<(Instant, Option<&'static str>)>,
    flying: bool,
    last_listed: Option<Instant>,
    backoff: Backoff,
    warnings: BTreeSet<String>,
}

/// A kind counts as not served only if a listing that began after it was wanted lacks it.
#[derive(Clone, Copy, PartialEq)]
enum Search {
    Wanted,
    Listing,
    NotFound,
}

impl Catalog {
    /// The preferred version of `kind`; `Yes(None)` if the member serves none.
    pub fn preferred(&mut self, now: Instant, kind: &GroupKind) -> Known<Option<&Resource>> {
        let group = self.group(now, &kind.group);
        match (&group.resources, &group.failure) {
            (Some(resources), _) => Known::Yes(resources.iter().find(|it| it.kind == *kind && it.listable)),
            (None, Some(failure)) => Known::Failed(failure.clone()),
            (None, None) => Known::Pending,
        }
    }

    /// Exactly this version. If it is not listed, the group is listed again at once.
    pub fn resolve(&mut self, now: Instant, kind: &GroupKind, version: &str) -> Known<Resource> {
        let group = self.group(now, &kind.group);
        match group.find(kind, version) {
            Some(resource) if resource.listable => return Known::Yes(resource.clone()),
            Some(_) => return Known::Failed(unsupported(kind, "the cluster cannot list it")),
            None => {}
        }
        let wanted = (kind.clone(), Box::from(version));
        match group.missing.get(&wanted) {
            Some(Search::NotFound) => return Known::Failed(group.not_served(kind, version)),
            Some(_) => {}
            None => {
                group.missing.insert(wanted, Search::Wanted);
                group.list_soon(now, trigger::FAILURE);
            }
        }
        Known::Pending
    }

    pub fn serves(&self, resource: &Resource) -> bool {
        let group = self.groups.get(resource.kind.group.as_str());
        group.is_none_or(|group| group.resources.as_ref().is_none_or(|listed| listed.contains(resource)))
    }

    pub fn kind_of_crd(&self, name: &str) -> Option<GroupKind> {
        let (plural, group) = name.split_once('.')?;
        let resources = self.groups.get(group)?.resources.as_ref()?;
        resources.iter().find(|resource| &*resource.plural == plural).map(|resource| resource.kind.clone())
    }

    pub fn relist(&mut self, now: Instant, group: &str, trigger: &'static str) {
        if let Some(group) = self.groups.get_mut(group) {
            if trigger == trigger::SIGNAL {
                group.backoff.hurry();
            }
            group.list_soon(now, trigger);
        }
    }

    pub fn relist_all(&mut self, now: Instant, trigger: &'static str) {
        self.groups.values_mut().for_each(|group| group.list_soon(now, trigger));
    }

    /// Lists the groups that lack a wanted kind.
    pub fn relist_lacking(&mut self, now: Instant) {
        for group in self.groups.values_mut().filter(|group| !group.missing.is_empty()) {
            group.backoff.hurry();
            group.list_soon(now, trigger::SIGNAL);
        }
    }

    /// A deprecated version may be about to go, so each new warning of one brings a listing forward.
    pub fn deprecated(&mut self, now: Instant, group: &str, warning: &str) {
        if let Some(group) = self.groups.get_mut(group).filter(|group| group.warnings.len() < 32)
            && group.warnings.insert(warning.into())
        {
            group.list_soon(now, trigger::SIGNAL);
        }
    }

    /// Forgets the groups that nothing uses, and stops searching for kinds that nothing wants.
    pub fn retain(&mut self, kinds: &BTreeSet<GroupKind>, unresolved: &BTreeSet<(GroupKind, Box<str>)>) {
        self.groups.retain(|name, group| {
            group.missing.retain(|wanted, _| unresolved.contains(wanted));
            group.flying || kinds.iter().any(|kind| kind.group == *name)
        });
    }

    /// A group to list now, the trigger, and the failure that this is a retry of.
    pub fn poll(&mut self, now: Instant) -> Option<(Box<str>, Option<&'static str>, Option<Reason>)> {
        let (name, group) = self.groups.iter_mut().find(|(_, group)| group.wakeup().is_some_and(|due| due <= now))?;
        let (_, trigger) = group.due.take()?;
        group.flying = true;
        let lacks = group.missing.values().any(|search| *search == Search::NotFound);
        group
            .missing
            .values_mut()
            .filter(|search| **search == Search::Wanted)
            .for_each(|search| *search = Search::Listing);
        let retried = group.failure.as_ref().map(|failure| failure.reason).or(lacks.then_some(Reason::KindNotServed));
        Some((name.clone(), trigger, retried))
    }

    /// Returns whether the group's kinds changed.
    pub fn handle_listing(
        &mut self,
        now: Instant,
        name: &str,
        result: Result<Vec<Resource>, Failure>,
        tuning: &Tuning,
        rng: &mut impl Rng,
    ) -> bool {
        let Some(group) = self.groups.get_mut(name) else { return false };
        group.flying = false;
        group.last_listed = Some(now);
        let (listed, failure) = result.map_or_else(|failure| (None, Some(failure)), |listed| (Some(listed), None));
        group.failure = failure;
        let changed = listed.is_some() && listed != group.resources;
        if changed {
            group.resources = listed;
        }
        let mut missing = std::mem::take(&mut group.missing);
        missing.retain(|(kind, version), _| group.find(kind, version).is_none());
        missing.values_mut().filter(|search| **search == Search::Listing).for_each(|search| *search = Search::NotFound);
        group.missing = missing;

        let timer = now + tuning.discovery_interval;
        let next = if group.missing.is_empty() && group.failure.is_none() {
            group.backoff = Backoff::default();
            timer
        } else {
            group.backoff.failed(now, tuning.retry, rng).min(timer)
        };
        group.due.get_or_insert((next, Some(if next < timer { trigger::FAILURE } else { trigger::TIMER })));
        changed
    }

    /// Listings in flight will not be answered.
    pub fn disconnected(&mut self, now: Instant) {
        for group in self.groups.values_mut() {
            group.flying = false;
            group.list_soon(now, trigger::SIGNAL);
        }
    }

    pub fn next_wakeup(&self) -> Option<Instant> {
        self.groups.values().filter_map(Group::wakeup).min()
    }

    fn group(&mut self, now: Instant, name: &str) -> &mut Group {
        self.groups.entry(name.into()).or_insert_with(|| Group { due: Some((now, None)), ..Group::default() })
    }
}

impl Group {
    fn find(&self, kind: &GroupKind, version: &str) -> Option<&Resource> {
        self.resources.iter().flatten().find(|resource| resource.kind == *kind && &*resource.version == version)
    }

    fn list_soon(&mut self, now: Instant, trigger: &'static str) {
        let soonest = self.last_listed.map_or(now, |listed| now.max(listed + DEBOUNCE));
        if self.due.is_none_or(|(due, _)| soonest < due) {
            self.due = Some((soonest, Some(trigger)));
        }
    }

    fn wakeup(&self) -> Option<Instant> {
        self.due.filter(|_| !self.flying).map(|(due, _)| due)
    }

    fn not_served(&self, kind: &GroupKind, version: &str) -> Failure {
        if let Some(failure) = &self.failure {
            return failure.clone();
        }
        let others = self.resources.iter().flatten().filter(|resource| resource.kind == *kind);
        let others: Vec<&str> = others.map(|resource| &*resource.version).collect();
        let message = if others.is_empty() {
            format!("the cluster does not serve {kind} in version {version} or any other")
        } else {
            format!("the cluster does not serve {kind} in version {version}, only in {}", others.join(", "))
        };
        Failure::scoped(Reason::KindNotServed, Scope::Kind(kind.clone()), message)
    }
}
