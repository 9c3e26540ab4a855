//! What the oracle remembers: whose each object is, what was approved, and when things were last at rest.

use std::collections::{BTreeMap, BTreeSet};

use crate::sim::{
    server::{Key, Object, Store, Write},
    specs::{Id, MEMBERS},
    timeline::{History, Time},
};

/// A write that takes longer was given up by its caller.
const USUAL_LATENCY: Time = 100;

/// A copy, and what the oracle knows of its past.
#[derive(Debug, Clone)]
pub struct Copy {
    pub owner: Id,
    /// When it became this owner's.
    pub since: Time,
    /// If the write that made it landed late, when that was sent. fedsync may then finish what it had begun.
    pub sent_early: Option<Time>,
    /// No record on the host need lead to it: the host was restored, the member renamed, or the process
    /// that wrote it killed while the write was on its way.
    pub untracked: bool,
    /// When the host showed it as held, while nothing moved.
    pub held_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Approval {
    /// Of a `MemberCluster`'s `heldDeletes`.
    Member,
    Source,
    Strays,
}

#[derive(Debug, Default)]
pub struct MemberLedger {
    pub copies: BTreeMap<Key, Copy>,
    /// The UIDs of objects that carry marks which were copied from another object.
    pub impostors: BTreeSet<String>,
    /// When an object was last seen to vanish.
    pub vanished: BTreeMap<Key, Time>,
    /// When each source was last Synced here with nothing moving, so that its prune was finished and stored.
    pub checkpoints: BTreeMap<Id, Time>,
    /// When each source was seen to have nothing here, neither copy nor record.
    pub vacated: BTreeMap<Id, Time>,
    /// Approvals that have not been used up.
    pub approved: BTreeSet<(Approval, Id, Key)>,
    /// A restored host brings used ones back.
    pub ever_approved: BTreeSet<(Approval, Id, Key)>,
    /// Unasked deletions, by the worker that sent them.
    pub unasked: BTreeMap<u64, usize>,
    pub rebuilds: usize,
    /// Between push and an agent. Each starts a new worker.
    pub moves: usize,
    pub renamed_at: Option<Time>,
    /// The running process did not find it among the discovered members, and may not have admitted it since.
    pub is_forgotten: bool,
    /// Since when fedsync may have been missing its entry.
    pub missed_since: Option<Time>,
    /// Its `MemberCluster` was deleted at some time.
    pub lost_kinds: bool,
    pub has_quota: History<bool>,
}

/// The finalizer and the annotations that say where a source's copies may be.
#[derive(Debug, Default, PartialEq)]
pub struct Record {
    pub members: Vec<String>,
    /// `None` if kinds are not recorded.
    pub kinds: Option<Vec<String>>,
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub members: [MemberLedger; MEMBERS],
    pub records: [History<Record>; Id::SOURCES.len()],
    /// When a person last changed a source's record, or restored the host.
    pub record_changed: BTreeMap<Id, Time>,
    pub process_started: Time,
}

impl Record {
    pub fn of(source: Option<&Object>) -> Self {
        let Some(source) = source.filter(|source| !source.finalizers().is_empty()) else { return Self::default() };
        let list = |name| Some(source.annotation(name)?.split(',').map(String::from).collect());
        Self { members: list("fedsync.io/members").unwrap_or_default(), kinds: list("fedsync.io/kinds") }
    }
}

impl MemberLedger {
    pub fn owner_of(&self, object: &Object) -> Option<Id> {
        let ours = object.label("fedsync.io/federation") == Some("default") && !self.impostors.contains(object.uid());
        Id::of_owner(object.annotation("fedsync.io/owner").filter(|_| ours)?)
    }

    pub fn copies_of(&self, id: Id) -> impl Iterator<Item = (&Key, &Copy)> {
        self.copies.iter().filter(move |(_, copy)| copy.owner == id)
    }

    pub fn is_approved(&self, approval: Approval, id: Id, key: &Key) -> bool {
        self.approved.contains(&(approval, id, key.clone()))
    }

    pub fn existed_since(&self, store: &Store, key: &Key, time: Time) -> bool {
        store.get(key).is_some() || self.vanished.get(key).is_some_and(|vanished| *vanished >= time)
    }

    /// Takes in a write, whoever made it.
    pub fn observe(&mut self, now: Time, write: &Write, sent: Time, untracked: impl Fn(Id) -> bool) {
        if write.after.is_none() {
            self.vanished.insert(write.key.clone(), now);
        }
        match write.after.as_ref().and_then(|after| self.owner_of(after)) {
            None => drop(self.copies.remove(&write.key)),
            Some(owner) if self.copies.get(&write.key).is_some_and(|copy| copy.owner == owner) => {}
            Some(owner) => {
                self.vacated.remove(&owner);
                let sent_early = Some(sent).filter(|sent| sent + USUAL_LATENCY < now);
                let copy = Copy { owner, since: now, sent_early, untracked: untracked(owner), held_at: None };
                self.copies.insert(write.key.clone(), copy);
            }
        }
    }

    /// The host no longer knows what it knew of this member.
    pub fn lose_track(&mut self) {
        self.checkpoints.clear();
        self.vacated.clear();
        self.copies.values_mut().for_each(|copy| (copy.untracked, copy.held_at) = (true, None));
    }
}

/// The owner's UID and generation in a copy's stamp.
pub fn stamp_of(copy: &Object) -> (&str, i64) {
    let mut fields = copy.annotation("fedsync.io/stamp").unwrap_or_default().split(':').skip(3);
    (fields.next().unwrap_or_default(), fields.next().and_then(|text| text.parse().ok()).unwrap_or_default())
}
