//! The objects in the member that some source wants or owns.
//!
//! Watches, replies and reads tell of them in any order. This is the one place that sorts that out,
//! by a sequence number that counts observations and requests.

use std::collections::BTreeSet;

use serde_json::Value;
use smallvec::SmallVec;

use super::memory::Map;
use crate::{
    model::{GroupKind, Hash, Meta, ObjectKey, SourceKey, Uid},
    render::Body,
    rules::{Baseline, Holder, LiveCopy, Owner},
    runtime::{Budget, Charge},
};

#[derive(Default)]
pub struct Inventory {
    objects: Map<ObjectKey, Box<ObjectState>>,
    sequence: u64,
    changed: Vec<ObjectKey>,
    /// Sources with an expression that reads a copy which has changed.
    outdated_readers: Vec<SourceKey>,
    /// For the objects that are kept whole until they have been compared.
    charges: Map<ObjectKey, Charge>,
}

#[derive(Default)]
struct ObjectState {
    live: Option<LiveCopy>,
    /// The sources that have a task for it, first come first.
    users: SmallVec<[SourceKey; 1]>,
    /// `live` may be wrong, so the object is read before anything else is done with it.
    unsure: bool,
    /// The sequence number of the last observation.
    seen: u64,
    /// The highest resourceVersion observed, deletions included.
    version: u64,
}

impl Inventory {
    pub fn live(&self, key: &ObjectKey) -> Option<&LiveCopy> {
        self.objects.get(key)?.live.as_ref()
    }

    pub fn users(&self, key: &ObjectKey) -> &[SourceKey] {
        self.objects.get(key).map_or(&[], |object| &object.users)
    }

    pub fn is_unsure(&self, key: &ObjectKey) -> bool {
        self.objects.get(key).is_some_and(|object| object.unsure)
    }

    /// There is an object, and it lacks the label by which the watches follow it.
    pub fn is_unwatched(&self, key: &ObjectKey) -> bool {
        self.live(key).is_some_and(|live| !live.watched)
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &ObjectKey> {
        self.objects.keys()
    }

    /// Each kind with each namespace in which it is in use, and with the empty one that stands for all.
    pub fn places(&self) -> BTreeSet<(GroupKind, Box<str>)> {
        // Unlike `collect`, this does not first sort all the repeats.
        let mut places = BTreeSet::new();
        places.extend(self.objects.keys().map(|key| (key.kind(), key.namespace())));
        places.into_iter().flat_map(|(kind, namespace)| [namespace, ""].map(|it| (kind.clone(), it.into()))).collect()
    }

    /// Each kind with each namespace that holds a copy of it.
    pub fn places_of_copies(&self) -> BTreeSet<(&GroupKind, &str)> {
        let is_copy = |object: &ObjectState| object.live.as_ref().is_some_and(|live| live.owner().is_some());
        let mut places = BTreeSet::new();
        places.extend(self.objects.iter().filter(|(_, it)| is_copy(it)).map(|(key, _)| (key.kind(), key.namespace())));
        places
    }

    pub fn count_copies(&self) -> usize {
        self.objects.values().filter(|object| object.live.as_ref().is_some_and(|live| live.owner().is_some())).count()
    }

    /// A number above that of every observation so far. A request takes one when it is sent.
    pub fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    /// Registers `source` as a user of the object. Returns the stored key, whose memory can be shared.
    pub fn enter(&mut self, source: &SourceKey, key: &ObjectKey) -> ObjectKey {
        let entry = self.objects.entry(key.clone());
        let key = entry.key().clone();
        let users = &mut entry.or_default().users;
        if !users.contains(source) {
            users.push(source.clone());
        }
        key
    }

    pub fn leave(&mut self, source: &SourceKey, key: &ObjectKey) {
        let Some(object) = self.objects.get_mut(key) else { return };
        object.users.retain(|user| user != source);
        if object.users.is_empty() {
            self.objects.remove(key);
            self.charges.remove(key);
        } else {
            self.touch(key);
        }
    }

    /// Has every user of the object decide again.
    pub fn touch(&mut self, key: &ObjectKey) {
        self.changed.push(key.clone());
    }

    pub fn touch_kinds(&mut self, chosen: impl Fn(&GroupKind) -> bool) {
        self.changed.extend(self.objects.keys().filter(|key| chosen(key.kind())).cloned());
    }

    /// Has the object read before anything else is done with it.
    pub fn doubt(&mut self, key: &ObjectKey) {
        self.objects.entry(key.clone()).and_modify(|object| object.unsure = true);
    }

    /// Whether a later version has been seen than this one, which was asked for at `since`.
    pub fn has_newer(&self, key: &ObjectKey, object: &Value, since: u64) -> bool {
        self.objects.get(key).is_some_and(|known| known.seen > since && version(object) < known.version)
    }

    /// Takes in an object as it was at some time after `since`, or as an event told of it if that is 0.
    /// Its values tell nothing if it was read in `another_version` than its manifest has.
    pub fn observe(&mut self, key: &ObjectKey, mut live: LiveCopy, since: u64, another_version: bool) {
        let sequence = self.next_sequence();
        let Some(object) = self.objects.get_mut(key) else { return };
        let known = object.live.as_ref().filter(|known| known.version.uid == live.version.uid);
        if let Some(known) = known {
            live.follow_health(known);
        }
        if let Some(known) = known.filter(|known| known.holder == live.holder) {
            // The watch of the manifest's own version tells of the same change.
            if another_version {
                live.values = known.values.clone()
            } else {
                live.values.follow(&known.values)
            }
            if let Some(body) = known.body().filter(|_| known.version == live.version && live.body().is_none()) {
                live.keep_body(body.clone());
            }
        }
        (object.seen, object.version) = (sequence, live.version.resource_version.parse().unwrap_or_default());
        // An event does not show that a write of unknown outcome is over. An answer to a later request does.
        object.unsure &= since == 0;
        self.replace(key, Some(live));
    }

    /// The object was not there at some time after `since`.
    pub fn observe_absence(&mut self, key: &ObjectKey, since: u64) {
        if self.objects.get(key).is_some_and(|object| object.seen < since) {
            self.remove(key);
        }
    }

    /// The object is not there now.
    pub fn remove(&mut self, key: &ObjectKey) {
        let sequence = self.next_sequence();
        if let Some(object) = self.objects.get_mut(key) {
            (object.seen, object.unsure) = (sequence, false);
            self.replace(key, None);
        }
    }

    /// The watch says the same whether the object was deleted or only lost our label, so if that
    /// `matters`, it is read to find out.
    pub fn observe_departure(&mut self, key: &ObjectKey, last: &Value, matters: bool) {
        let Some(object) = self.objects.get_mut(key).filter(|object| version(last) >= object.version) else { return };
        (object.seen, object.version) = (self.sequence, version(last));
        match object.live.as_ref().filter(|live| live.watched) {
            Some(live) if live.terminating || !matters => self.replace(key, None),
            Some(_) => {
                object.unsure = true;
                self.touch(key);
            }
            None => {}
        }
    }

    /// A delete of the object with `uid` was accepted. It `lingers` if finalizers keep it.
    pub fn observe_deletion(&mut self, key: &ObjectKey, uid: Option<&Uid>, lingers: bool) {
        match self.live_mut(key).filter(|live| Some(&live.version.uid) == uid) {
            Some(live) if lingers && live.watched => live.terminating = true,
            Some(_) => self.remove(key),
            None => {}
        }
    }

    /// A list that began at `since` is complete, so the copies that it did not name are gone.
    pub fn drop_unlisted(&mut self, kind: &GroupKind, namespace: &str, since: u64) {
        let unlisted = self.objects.iter().filter(|(key, object)| {
            key.kind() == kind
                && (namespace.is_empty() || key.namespace() == namespace)
                && object.live.as_ref().is_some_and(|live| live.watched)
                && object.seen < since
        });
        for key in unlisted.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.replace(&key, None);
        }
    }

    /// Charges for the object if it is kept whole. If there is no room it is not kept, and will be read when needed.
    pub fn charge_for(&mut self, key: &ObjectKey, budget: &Budget) {
        let Some(live) = self.objects.get_mut(key).and_then(|object| object.live.as_mut()) else { return };
        match live.values.kept_bytes().map(|bytes| budget.try_cache(bytes)) {
            Some(Some(charge)) => drop(self.charges.insert(key.clone(), charge)),
            Some(None) => live.values.compare(None),
            None => {}
        }
    }

    /// Compares a copy that `source` wrote as `want` with that body, unless the answer is known.
    pub fn compare(&mut self, source: &SourceKey, owner: Owner<'_>, want: &Body) {
        if let Some(live) = self.live_mut(&want.key)
            && let Some(stamp) = live.stamp_of(source)
        {
            let is_current = owner.wrote(stamp, want);
            live.values.compare(is_current.then_some(want));
            self.charges.remove(&want.key);
        }
    }

    /// Whatever the member made of the `content` with this hash is what the copy should stay.
    pub fn set_baseline(&mut self, key: &ObjectKey, content: Hash, baseline: Baseline) {
        let has_content = |live: &&mut LiveCopy| matches!(&live.holder, Holder::Source(_, it) if it.content == content);
        self.live_mut(key).filter(has_content).into_iter().for_each(|live| live.values.set_baseline(baseline));
    }

    pub fn accept_values(&mut self, key: &ObjectKey) {
        self.live_mut(key).into_iter().for_each(|live| live.values.accept(live.replicas));
    }

    /// The member was replaced by another cluster.
    pub fn forget(&mut self) {
        self.charges.clear();
        for object in self.objects.values_mut() {
            **object = ObjectState { users: std::mem::take(&mut object.users), ..ObjectState::default() };
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// An object whose users must decide again.
    pub fn pop_changed(&mut self) -> Option<ObjectKey> {
        self.changed.pop()
    }

    /// A source that must be rendered again.
    pub fn pop_outdated_reader(&mut self) -> Option<SourceKey> {
        self.outdated_readers.pop()
    }

    fn live_mut(&mut self, key: &ObjectKey) -> Option<&mut LiveCopy> {
        self.objects.get_mut(key)?.live.as_mut()
    }

    fn replace(&mut self, key: &ObjectKey, live: Option<LiveCopy>) {
        let Some(object) = self.objects.get_mut(key) else { return };
        if live.as_ref().is_none_or(|live| live.values.kept_bytes().is_none()) {
            self.charges.remove(key);
        }
        let before = std::mem::replace(&mut object.live, live);
        let body = |live: &Option<LiveCopy>| live.as_ref().and_then(|live| live.body().cloned());
        if body(&before) != body(&object.live) {
            self.outdated_readers.extend(before.iter().chain(&object.live).filter_map(LiveCopy::owner).cloned());
        }
        self.touch(key);
    }
}

fn version(object: &Value) -> u64 {
    object.resource_version().parse().unwrap_or_default()
}
