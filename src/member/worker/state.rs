//! What a worker remembers: a [`Tracked`] per source, a [`Slot`] per object, and a [`Task`] for each
//! object that a source wants or still owns.

use std::{
    sync::{Arc, LazyLock},
    time::Instant,
};

use litemap::LiteMap;
use serde_json::Value;
use smallvec::SmallVec;

use crate::{
    member::digest::Digest,
    model::{Failure, GroupKind, Hint, ObjectKey, Query, SourceKey},
    protocol::{ApplyOptions, Report},
    render::{Body, Revision, Tier},
};

/// Names a task.
pub type Ticket = (SourceKey, ObjectKey);

/// One object in the member.
#[derive(Default)]
pub struct Slot {
    pub live: Option<Digest>,
    /// The sources that have a task for it, first come first.
    pub users: SmallVec<[SourceKey; 1]>,
    /// `live` may be wrong, so the object is read before anything else is done with it.
    pub unsure: bool,
    /// The worker's clock at the last observation.
    pub seen: u64,
    /// The highest resourceVersion observed, deletions included.
    pub version: u64,
}

pub struct Tracked {
    pub key: SourceKey,
    pub role: Role,
    pub seq: u64,
    pub terms: Arc<ApplyOptions>,
    pub bulk: bool,
    /// When the change that is being propagated was seen, and whether it has needed a write.
    pub change: Option<(Instant, bool)>,
    pub tasks: LiteMap<ObjectKey, Box<Task>>,
    pub render: Arc<Render>,
    pub needs_render: bool,
    pub needs_settle: bool,
    /// Nothing but a probe has happened to it since it was last settled, so the totals stand.
    pub only_probed: bool,
    pub reported: Option<Report>,
    /// All its work was done at the last report of its current order.
    pub finished: bool,
    pub flying: u32,
    /// Its writes have begun, so it keeps its bodies until they are over.
    pub keeps_bodies: bool,
    /// When a failure that is not reported yet was first seen.
    pub failing_since: Option<Instant>,
    /// When it last wrote a CRD, whose kind is served a moment later.
    pub wrote_crd: Option<Instant>,
    /// Until when one of its writes of unknown outcome may still land.
    pub doubt: Option<Instant>,
}

pub enum Role {
    /// It owns copies, and the coordinator has not said what to do with them.
    Unknown,
    Apply {
        revision: Arc<Revision>,
        share: Option<u32>,
    },
    Hold {
        revision: Option<Arc<Revision>>,
        recorded: bool,
    },
    Remove {
        kinds: Vec<GroupKind>,
    },
    /// It was removed, but a write may still land. If it does, the copy is deleted.
    Ghost,
    /// It does not exist.
    Stray,
}

/// What the last render said besides the bodies.
#[derive(Default, PartialEq)]
pub struct Render {
    pub complete: bool,
    /// It lacks something that is being read from the member.
    pub loading: bool,
    /// Kinds whose scope was not known, so their keys may be wrong.
    pub guessed: Vec<GroupKind>,
    pub queries: Vec<Query>,
    pub problems: Vec<(String, Trouble)>,
    pub waiting: Option<String>,
    pub unready: Option<String>,
    pub warnings: Vec<String>,
    pub outputs: Option<Box<Value>>,
}

pub struct Task {
    /// `None`: the copy is to go. The body's `json` is dropped unless a write is near.
    pub want: Option<Body>,
    /// A fingerprint of the whole body, if its hash leaves `createOnly` fields out.
    pub seeds: u64,
    pub tier: Tier,
    /// The last render did not get as far as this object. Nothing is done to it.
    pub dormant: bool,
    pub phase: Phase,
    /// It was stopped at this fingerprint, and is only taking another look at the object.
    pub stopped_at: Option<u64>,
    /// Something changed since it was decided.
    pub stale: bool,
    pub trouble: Option<Box<Trouble>>,
    /// This content has been in the member, so a write that it needs now is for drift.
    pub landed: bool,
    /// Attempts in a row that lost a race.
    pub conflicts: u8,
    /// Corrections in a row, and the time of the last.
    pub drift: Option<(u8, Instant)>,
    pub clearance: Clearance,
    /// It reads its namespace's HorizontalPodAutoscalers.
    pub reads_autoscalers: bool,
    pub warnings: Box<[String]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Waits for something that is on its way.
    Pending,
    /// Needs a request, once the objects before it have had their first attempt.
    Due,
    Queued,
    Flying,
    /// Failed, and waits behind a blocker. Holds the live object's fingerprint at the time.
    Parked(u64),
    /// Failed for good. Holds the live object's fingerprint at the time.
    Stopped(u64),
    /// Cannot succeed, as is known without a request.
    Barred,
    /// The copy or the member is suspended.
    Suspended,
    /// Its deletion was accepted.
    Vanishing,
    /// Its deletion waits for the other source to be recorded, which takes it over.
    Passing,
    /// Its deletion waits for a person.
    Held,
    Done,
}

/// Where a deletion stands with `safety.maxDeletes`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clearance {
    Unexamined,
    /// Being counted with those that come at about the same time.
    Counting,
    Held,
    Cleared,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Trouble {
    pub failure: Failure,
    /// When this reason first appeared.
    pub since: Instant,
    /// When the message was taken.
    pub updated: Instant,
    /// False once the content has changed: the failure is history until the next attempt.
    pub current: bool,
}

impl Tracked {
    pub fn new(key: SourceKey) -> Self {
        Self {
            key,
            role: Role::Unknown,
            seq: 0,
            terms: Arc::default(),
            bulk: true,
            change: None,
            tasks: LiteMap::with_capacity(1),
            render: Render::default().shared(),
            needs_render: false,
            needs_settle: false,
            only_probed: false,
            reported: None,
            finished: false,
            flying: 0,
            keeps_bodies: false,
            failing_since: None,
            wrote_crd: None,
            doubt: None,
        }
    }

    pub fn revision(&self) -> Option<(&Arc<Revision>, Option<u32>)> {
        match &self.role {
            Role::Apply { revision, share } => Some((revision, *share)),
            Role::Hold { revision: Some(revision), .. } => Some((revision, None)),
            _ => None,
        }
    }

    /// Whether anything may be done about `task`. A copy goes only if a whole render left it out.
    pub fn acts_on(&self, key: &ObjectKey, task: &Task) -> bool {
        match &self.role {
            Role::Unknown | Role::Hold { .. } => false,
            Role::Apply { .. } if task.want.is_some() => !task.dormant,
            Role::Apply { .. } => self.render.complete && !self.render.guessed.contains(key.kind()),
            Role::Remove { .. } | Role::Ghost | Role::Stray => true,
        }
    }

    /// Whether it wants an object of this name in a kind that is not served. That may be a slip in
    /// `kind` or `apiVersion`, which must not cost the copy.
    pub fn has_unserved_namesake(&self, key: &ObjectKey) -> bool {
        self.render.guessed.iter().any(|kind| {
            let wants = |namespace| self.tasks.contains_key(&ObjectKey::new(kind.clone(), namespace, key.name()));
            wants(key.namespace()) || wants(self.key.namespace())
        })
    }

    /// The tasks that [`acts_on`](Self::acts_on) allows.
    pub fn active_tasks(&self) -> impl DoubleEndedIterator<Item = (&ObjectKey, &Task)> {
        self.tasks.iter().map(|(key, task)| (key, &**task)).filter(|(key, task)| self.acts_on(key, task))
    }
}

impl Render {
    /// Most renders say nothing but whether they are complete, and need no memory of their own.
    pub fn shared(self) -> Arc<Self> {
        static BARE: LazyLock<[Arc<Render>; 2]> =
            LazyLock::new(|| [false, true].map(|complete| Arc::new(Render { complete, ..Render::default() })));
        BARE.iter().find(|bare| ***bare == self).cloned().unwrap_or_else(|| Arc::new(self))
    }
}

impl Task {
    pub fn new(key: &ObjectKey) -> Self {
        Self {
            want: None,
            seeds: 0,
            tier: Tier::of(key.kind()),
            dormant: false,
            phase: Phase::Pending,
            stopped_at: None,
            stale: true,
            trouble: None,
            landed: false,
            conflicts: 0,
            drift: None,
            clearance: Clearance::Unexamined,
            reads_autoscalers: false,
            warnings: Box::default(),
        }
    }

    pub fn current_trouble(&self) -> Option<&Trouble> {
        self.trouble.as_deref().filter(|trouble| trouble.current)
    }

    pub fn is_moving(&self) -> bool {
        matches!(self.phase, Phase::Pending | Phase::Due | Phase::Queued | Phase::Flying)
    }

    /// Leaves out a task that only waits its turn: what it waits behind may be stuck for good.
    pub fn is_under_way(&self) -> bool {
        self.is_moving() && self.phase != Phase::Due
    }

    pub fn is_first_attempt(&self) -> bool {
        self.is_moving() && self.current_trouble().is_none()
    }
}

impl Slot {
    /// There is an object, and it lacks the label by which the inventory follows it.
    pub fn is_unwatched(&self) -> bool {
        self.live.as_ref().is_some_and(|live| !live.watched)
    }

    /// Changes when the live object does, its status aside.
    pub fn fingerprint(&self) -> u64 {
        self.live.as_ref().map_or(0, |live| live.content)
    }
}

impl Trouble {
    /// Takes in a failure. The words of an earlier one stand if they mean the same, since each new
    /// message is a write to the host. Also returns whether the cause is a new one.
    pub fn renew(earlier: Option<Self>, failure: &Failure, now: Instant) -> (Self, bool) {
        let fresh = Self { failure: failure.clone(), since: now, updated: now, current: true };
        match earlier {
            Some(earlier) if earlier.failure.reason == failure.reason && earlier.failure.scope == failure.scope => {
                if earlier.current && same_meaning(&earlier.failure, failure) {
                    (earlier, false)
                } else {
                    (
                        Self { since: earlier.since, ..fresh },
                        earlier.failure.message != failure.message && !earlier.current,
                    )
                }
            }
            _ => (fresh, true),
        }
    }
}

/// Ports, request ids and a quota's usage differ between attempts. A quota's limit matters.
fn same_meaning(a: &Failure, b: &Failure) -> bool {
    if let (Hint::Quota(a), Hint::Quota(b)) = (&a.hint, &b.hint) {
        return a
            .iter()
            .map(|short| (&short.resource, short.limit))
            .eq(b.iter().map(|short| (&short.resource, short.limit)));
    }
    fn words(message: &str) -> impl Iterator<Item = &str> {
        message.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
    }
    a.reason == crate::api::Reason::Unreachable || words(&a.message).eq(words(&b.message))
}
