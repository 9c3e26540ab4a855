//! Wakes blocked work when a watch, or one of our own writes, shows that its cause may be gone.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    Known,
    feeds::FeedKey,
    inventory::Inventory,
    reads::Reads,
    scheduler::{Flight, NewFailure, Ticket},
    verdict::Action,
};
use crate::{
    api::{Class, Reason},
    model::{Failure, GroupKind, Meta, ObjectKey, Resource, Scope, SourceKey},
    recovery::{Blockers, Room, Wake},
    render::Tier,
    runtime::Event,
};

/// A server takes up a changed CRD a moment after announcing it, so terminal failures are tried
/// after each of these times.
const CRD_UPTAKE: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(3)];
/// How long a source that brings its own CRD is given for the kind to be served.
const OWN_CRD: Duration = Duration::from_secs(2);
/// How far a server's own caches may lag the watches that it serves.
const CACHE_LAG: Duration = Duration::from_secs(1);

/// What the signal watches have shown, while they run.
#[derive(Default)]
pub struct Signals {
    rooms: BTreeMap<Scope, Room>,
    crd_generations: BTreeMap<Box<str>, i64>,
    changed_crds: BTreeSet<(Instant, Box<str>)>,
    /// The sources that have just written a CRD, and by when its kind should be served.
    crd_writers: BTreeMap<SourceKey, Instant>,
}

/// What a signal can wake.
pub struct Blocked<'a> {
    pub now: Instant,
    pub reads: &'a mut Reads,
    pub inventory: &'a mut Inventory,
    pub blockers: &'a mut Blockers<Ticket>,
}

impl Signals {
    pub fn next_wakeup(&self) -> Option<Instant> {
        self.changed_crds.first().map(|(due, _)| *due)
    }

    /// The name of a changed CRD that the server should have taken up by now.
    pub fn pop_changed_crd(&mut self, now: Instant) -> Option<Box<str>> {
        self.next_wakeup().filter(|due| *due <= now)?;
        self.changed_crds.pop_first().map(|(_, name)| name)
    }

    pub fn own_crd_served_by(&self, source: &SourceKey, now: Instant) -> Option<Instant> {
        self.crd_writers.get(source).copied().filter(|due| now < *due)
    }

    /// Forgets what no running watch keeps up to date.
    pub fn retain(&mut self, watched: &BTreeSet<GroupKind>) {
        if !watched.contains(&Resource::quotas().kind) {
            self.rooms.clear();
        }
        if !watched.contains(&Resource::crds().kind) {
            self.crd_generations.clear();
        }
    }

    /// Starts the signals that can show the end of a failure.
    pub fn follow(&self, blocked: &mut Blocked<'_>, new: &NewFailure) {
        if let Scope::Access(access) = &new.failure.scope {
            blocked.reads.review(blocked.now, access);
        }
        for (resource, namespace) in
            signals_for(blocked.now, blocked.reads, blocked.inventory, new.key.as_ref(), &new.failure)
        {
            blocked.reads.watch_signal(blocked.now, &resource, &namespace);
        }
        if new.first {
            self.offer_room(blocked, &new.failure.scope);
        }
    }

    pub fn handle_event(&mut self, blocked: &mut Blocked<'_>, feed: &FeedKey, event: Event) {
        let (object, deleted, is_change) = match event {
            Event::Listed(object) => (object, false, false),
            Event::Changed(object) => (object, false, true),
            Event::Deleted(object) => (object, true, true),
            Event::Synced => return self.listed(blocked, feed),
            Event::Listing => return self.rooms.retain(|scope, _| !shows_quota(feed, scope)),
            Event::Failed(_) => return,
        };
        if feed.kind == Resource::quotas().kind {
            self.quota_changed(blocked, &object, deleted);
        } else if feed.kind.is_crd() {
            let before = self.crd_generations.insert(object.name().into(), object.generation());
            let revised = before.map_or(is_change, |before| before != object.generation());
            if is_change || revised {
                self.crd_changed(blocked, object.name(), revised);
            }
        } else if feed.kind.is("", "Namespace") && is_change && (deleted || !object.is_deleting()) {
            let wake = if deleted { Wake::Maybe } else { Wake::Fixed };
            blocked.blockers.wake_scope(Scope::Namespace(object.name().into()), wake);
        }
        // An object that stands in the way may change all the time, so backoff spaces the looks until it goes.
        if deleted {
            blocked.look_again(&ObjectKey::new(feed.kind.clone(), object.namespace(), object.name()));
        }
    }

    /// One of our own writes may be the cure that something else waits for.
    pub fn wrote(&mut self, blocked: &mut Blocked<'_>, key: &ObjectKey, flight: &Flight) {
        let (kind, created) = (key.kind(), flight.action == Action::Create);
        if matches!(flight.action, Action::Delete(_)) && kind.is("", "Service") {
            blocked.blockers.wake_where(Wake::Fixed, |failure| failure.reason == Reason::AddressInUse);
        }
        if flight.action.removes() {
            return;
        }
        if kind.is_crd() {
            self.crd_writers.retain(|_, due| blocked.now < *due);
            self.crd_writers.insert(flight.source.clone(), blocked.now + OWN_CRD);
            self.crd_changed(blocked, key.name(), !created);
        } else if kind.is("", "Namespace") {
            blocked.blockers.wake_scope(Scope::Namespace(key.name().into()), Wake::Fixed);
        } else if created && is_referred_to(kind) {
            blocked.blockers.wake_where(Wake::Maybe, |failure| failure.reason == Reason::DependencyMissing);
        }
    }

    /// What happened before the list was not signalled, so each blocker that it serves gets one attempt.
    fn listed(&mut self, blocked: &mut Blocked<'_>, feed: &FeedKey) {
        for scope in blocked.blockers.scopes().filter(|scope| shows_quota(feed, scope)).cloned().collect::<Vec<_>>() {
            self.offer_room(blocked, &scope);
        }
        blocked.blockers.wake_where(Wake::Maybe, |failure| match &failure.scope {
            Scope::Namespace(_) => feed.kind.is("", "Namespace"),
            Scope::Kind(_) => feed.kind.is_crd(),
            _ => false,
        });
        for key in blocked.inventory.keys().filter(|key| *key.kind() == feed.kind).cloned().collect::<Vec<_>>() {
            blocked.look_again(&key);
        }
    }

    /// Tells a quota blocker what the running watch already knows.
    fn offer_room(&self, blocked: &mut Blocked<'_>, scope: &Scope) {
        let Scope::Quota { namespace, .. } = scope else { return };
        if let Known::Yes(_) = blocked.reads.watch_signal(blocked.now, &Resource::quotas(), namespace) {
            // A quota that the watch does not know has been deleted.
            let room = self.rooms.get(scope).cloned().unwrap_or_default();
            blocked.blockers.set_room(blocked.now, scope.clone(), &room);
        }
    }

    fn quota_changed(&mut self, blocked: &mut Blocked<'_>, quota: &Value, deleted: bool) {
        let scope = Scope::Quota { namespace: quota.namespace().into(), name: quota.name().into() };
        let room = if deleted { Room::default() } else { Room::of(quota) };
        blocked.blockers.set_room(blocked.now, scope.clone(), &room);
        if deleted {
            self.rooms.remove(&scope);
        } else {
            self.rooms.insert(scope, room);
        }
    }

    /// `revised` says that its schema may have changed.
    fn crd_changed(&mut self, blocked: &mut Blocked<'_>, name: &str, revised: bool) {
        let Some((_, group)) = name.split_once('.') else { return };
        blocked.reads.crd_changed(blocked.now, group);
        blocked.wake_group(group);
        if revised {
            self.changed_crds.extend(CRD_UPTAKE.map(|wait| (blocked.now + wait, name.into())));
        }
    }
}

impl Blocked<'_> {
    /// The kinds of an API group have changed.
    pub fn wake_group(&mut self, group: &str) {
        let lacks_kind = |failure: &Failure| matches!(&failure.scope, Scope::Kind(kind) if &*kind.group == group);
        self.blockers.wake_where(Wake::Fixed, lacks_kind);
    }

    /// Reads an object again that stands in the way and is not ours.
    fn look_again(&mut self, key: &ObjectKey) {
        if self.inventory.is_unwatched(key) {
            self.inventory.doubt(key);
            for user in self.inventory.users(key) {
                self.blockers.wake_ticket(&(user.clone(), key.clone()), Wake::Maybe);
            }
            // A task that is stopped has no ticket.
            self.inventory.touch(key);
        }
    }
}

/// The kinds, each with a namespace, whose changes may end `failure`.
pub fn signals_for(
    now: Instant,
    reads: &mut Reads,
    inventory: &Inventory,
    key: Option<&ObjectKey>,
    failure: &Failure,
) -> Vec<(Resource, Box<str>)> {
    let terminal = failure.reason.class() == Class::Terminal;
    let may_have_crd = key.is_some_and(|key| Tier::of(key.kind()) == Tier::Custom);
    let mut signals = match &failure.scope {
        Scope::Quota { namespace, .. } => vec![(Resource::quotas(), namespace.clone())],
        Scope::Namespace(_) => vec![(Resource::namespaces(), "".into())],
        Scope::Kind(_) => vec![(Resource::crds(), "".into())],
        _ if terminal && may_have_crd => vec![(Resource::crds(), "".into())],
        _ => Vec::new(),
    };
    if let Some(key) = key.filter(|_| terminal || matches!(failure.reason, Reason::NotOwned | Reason::Terminating))
        && inventory.is_unwatched(key)
        && let Known::Yes(Some(resource)) = reads.preferred(now, key.kind())
    {
        signals.push((resource.clone(), key.namespace().into()));
    }
    signals
}

/// Whether the signal may have come while the request that was `sent` was still on its way.
pub fn signal_raced(
    now: Instant,
    reads: &mut Reads,
    inventory: &Inventory,
    key: &ObjectKey,
    failure: &Failure,
    sent: Instant,
) -> bool {
    let since = sent.checked_sub(CACHE_LAG).unwrap_or(sent);
    matches!(failure.scope, Scope::Namespace(_) | Scope::Kind(_))
        && signals_for(now, reads, inventory, Some(key), failure)
            .iter()
            .any(|(it, _)| reads.signalled_since(&it.kind, since))
}

/// Whether the API server refuses objects that name one of this kind which does not exist.
fn is_referred_to(kind: &GroupKind) -> bool {
    kind.is("", "ServiceAccount") || kind.kind.ends_with("Role") || kind.kind.ends_with("Class")
}

fn shows_quota(feed: &FeedKey, scope: &Scope) -> bool {
    let Scope::Quota { namespace, .. } = scope else { return false };
    feed.kind == Resource::quotas().kind && (feed.namespace.is_empty() || feed.namespace == *namespace)
}
