//! What is known of one source, whatever its kind, and of where it stands in each member.

use std::sync::Arc;

use compact_str::CompactString;
use serde_json::Value;

use crate::{
    api::{
        Class, ClusterStatus, DeletionPolicy, InstanceFederation, Reason, RolloutStatus, Settings, ShareStatus,
        SourceStatus, State,
    },
    model::{Failure, Hash, SourceKey},
    protocol::{Assignment, MemberResult, Order, Report},
    render::Revision,
    rules::Spared,
};

#[derive(Debug)]
pub struct Source {
    pub key: SourceKey,
    pub uid: Arc<str>,
    pub generation: i64,
    /// Without what only rendering needs. An instance has its definition's. `None` if they cannot be read.
    pub settings: Option<Arc<Settings>>,
    /// An instance's own `spec.federation`.
    pub instance: Option<Box<InstanceFederation>>,
    pub cleanup: Cleanup,
    pub content: Content,
    pub life: Life,
    pub record: Record,
    /// The annotations of these names.
    pub retry: Option<Arc<str>>,
    pub approve: Option<Box<str>>,
    /// As the host stores it.
    pub status: SourceStatus,
    /// One for each member that is chosen or may hold copies, sorted by name.
    pub slots: Vec<Slot>,
    pub outlook: Outlook,
    /// The generation and fingerprint of the last revision.
    built: Option<(i64, Hash)>,
}

#[derive(Debug, Clone, Default)]
pub enum Content {
    /// A template or the definition has not been read yet.
    #[default]
    Unknown,
    Ready(Arc<Revision>),
    Failed(Box<Failure>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Life {
    #[default]
    Live,
    /// Being deleted, and it is not known yet whether its CRD is too. Holds why, if reading that failed.
    Ending(Option<Box<Failure>>),
    Deleting,
    /// Being deleted along with its CRD, or with `--cascade=orphan`: every copy is orphaned.
    Uninstalling,
}

/// The finalizer and `fedsync.io/members`, as the host stores them.
#[derive(Debug, Default)]
pub struct Record {
    pub finalizer: bool,
    pub members: Vec<Arc<str>>,
    /// Members that a write in flight, or of unknown outcome, takes out.
    pub releasing: Vec<Arc<str>>,
    /// Why the host refused the last change.
    pub refusal: Option<Box<Failure>>,
}

/// The settings that deletion needs. They are read leniently, so a broken source can still go.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cleanup {
    pub policy: DeletionPolicy,
    pub spared: Spared,
    pub account: Box<str>,
    pub account_namespace: Box<str>,
}

/// What the last plan found about the source as a whole.
#[derive(Debug, Default)]
pub struct Outlook {
    /// Why nothing is written anywhere.
    pub failure: Option<Box<Failure>>,
    /// Clusters that the placement asks for and cannot have.
    pub refused: Vec<(String, Note)>,
    /// The placement, or an instance's own, names a cluster that is not registered.
    pub names_unknown: bool,
    /// The placement says `clusters: []`.
    pub wants_none: bool,
    pub identity: Option<Arc<str>>,
    /// `None` until a decision gives one: the stored values stand meanwhile.
    pub spread: Option<Box<Spread>>,
}

/// `status.rollout` and `status.split`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spread {
    pub rollout: Option<RolloutStatus>,
    pub split: Vec<ShareStatus>,
}

/// What the status says of a member in place of its worker's report.
#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    pub state: State,
    pub reason: Reason,
    pub message: Arc<str>,
}

/// One source in one member.
#[derive(Debug)]
pub struct Slot {
    pub member: Arc<str>,
    pub placed: bool,
    /// Copies may be there.
    pub may_hold: bool,
    pub order: Option<Order>,
    /// The worker's answer to the current order.
    pub answer: Answer,
    pub note: Option<Box<Note>>,
    pub share: Option<u32>,
    /// The last revision that was written there in full.
    pub written: CompactString,
    pub pruned_generation: i64,
    pub held: u32,
    /// Orders from this one on differ only in why copies would be deleted, so any answer stands for all.
    pub(super) first_seq: u64,
    /// The last generation that placed the source here.
    pub(super) placed_at: i64,
    /// Something other than an edit has changed what is wanted here, and pruning has not caught up.
    pub(super) unasked: bool,
    /// The source asks to adopt, and the tenancy rules do not let it.
    pub(super) adoption_denied: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Answer {
    #[default]
    Silent,
    Standing(Arc<MemberResult>),
    Gone,
}

impl Source {
    pub fn new(key: SourceKey, uid: &str) -> Self {
        Self {
            key,
            uid: uid.into(),
            generation: 0,
            settings: None,
            instance: None,
            cleanup: Cleanup::default(),
            content: Content::Unknown,
            life: Life::Live,
            record: Record::default(),
            retry: None,
            approve: None,
            status: SourceStatus::default(),
            slots: Vec::new(),
            outlook: Outlook::default(),
            built: None,
        }
    }

    pub fn revision(&self) -> Option<&Arc<Revision>> {
        match &self.content {
            Content::Ready(revision) => Some(revision),
            _ => None,
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.life != Life::Live
    }

    pub fn is_suspended(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.suspend)
            || self.instance.as_ref().is_some_and(|instance| instance.suspend)
    }

    pub fn slot(&self, member: &str) -> Option<&Slot> {
        self.slots.get(self.position(member).ok()?)
    }

    /// What the stored status says of `member`.
    pub fn stored(&self, member: &str) -> Option<&ClusterStatus> {
        let entries = &self.status.clusters;
        entries.get(entries.binary_search_by(|entry| entry.name.as_str().cmp(member)).ok()?)
    }

    /// The rollout and the split as last decided, or else as stored.
    pub fn spread(&self) -> (Option<&RolloutStatus>, &[ShareStatus]) {
        match &self.outlook.spread {
            Some(spread) => (spread.rollout.as_ref(), &spread.split),
            None => (self.status.rollout.as_deref(), &self.status.split),
        }
    }

    /// Takes newly built content. True if a revision that members had is replaced without an edit.
    pub fn set_content(&mut self, content: Content) -> bool {
        let Content::Ready(revision) = &content else {
            self.content = content;
            return false;
        };
        let replaced = match self.built.replace((self.generation, revision.fingerprint())) {
            Some((generation, fingerprint)) => generation == self.generation && fingerprint != revision.fingerprint(),
            None => {
                let stored = &self.status;
                stored.observed_generation == self.generation
                    && !stored.revision.is_empty()
                    && stored.revision != revision.id()
            }
        };
        if replaced {
            self.changed_unasked();
        }
        // Keeping the old one lets orders be compared by address.
        let same = |old: &Arc<Revision>| old.fingerprint() == revision.fingerprint() && old.id() == revision.id();
        if !self.revision().is_some_and(same) {
            self.content = content;
        }
        replaced
    }

    /// Something other than an edit changed what the source wants: a definition or a template.
    pub fn changed_unasked(&mut self) {
        self.slots.iter_mut().filter(|slot| !slot.is_removing()).for_each(|slot| slot.unasked = true);
    }

    /// `member`'s labels have changed. True if that concerns this source's copies.
    pub fn relabelled(&mut self, member: &str) -> bool {
        let slot = self.slots.iter_mut().find(|slot| &*slot.member == member && slot.placed);
        slot.map(|slot| slot.unasked = true).is_some()
    }

    /// `member` holds copies that no order covers.
    pub fn found_in(&mut self, member: &Arc<str>) {
        let unheard_of = self.slot(member).is_none();
        if let Some(slot) = self.open_slot(member) {
            slot.may_hold = true;
            slot.unasked |= unheard_of;
        }
    }

    /// Drops what is known of a member whose worker is gone.
    pub fn forget(&mut self, member: &str) {
        self.slots.retain(|slot| &*slot.member != member);
    }

    /// Takes a worker's report. False if it changes nothing.
    pub fn hear(&mut self, member: &Arc<str>, report: Report) -> bool {
        let deleting = self.is_deleting();
        let slot = self.position(member).ok().and_then(|index| self.slots.get_mut(index));
        match (report, slot) {
            (Report::Unassigned, Some(slot)) if slot.order.is_some() && slot.may_hold => false,
            (Report::Unassigned, _) => {
                self.found_in(member);
                true
            }
            (Report::Gone { seq }, Some(slot)) if slot.answers(seq) && slot.is_removing() => {
                slot.held = 0;
                std::mem::replace(&mut slot.answer, Answer::Gone) != Answer::Gone
            }
            (Report::Result { seq, result: standing }, Some(slot)) if slot.answers(seq) => {
                slot.take(standing, deleting)
            }
            _ => false,
        }
    }

    /// The member's slot, made from the stored status if there is none yet.
    pub(super) fn open_slot(&mut self, member: &Arc<str>) -> Option<&mut Slot> {
        let index = self.position(member).unwrap_or_else(|index| {
            let slot = Slot::resume(member.clone(), &self.status, self.stored(member));
            self.slots.reserve_exact(1);
            self.slots.insert(index, slot);
            index
        });
        self.slots.get_mut(index)
    }

    fn position(&self, member: &str) -> Result<usize, usize> {
        self.slots.binary_search_by(|slot| (*slot.member).cmp(member))
    }
}

impl Slot {
    pub fn standing(&self) -> Option<&MemberResult> {
        match &self.answer {
            Answer::Standing(standing) => Some(standing),
            _ => None,
        }
    }

    pub fn is_removing(&self) -> bool {
        matches!(self.order, Some(Order { assignment: Assignment::Remove { .. }, .. }))
    }

    pub fn is_gone(&self) -> bool {
        self.answer == Answer::Gone
    }

    fn resume(member: Arc<str>, status: &SourceStatus, entry: Option<&ClusterStatus>) -> Self {
        let observed = status.observed_generation;
        let was_placed = entry.is_some_and(|entry| !matches!(entry.state, State::Removing | State::Suspended));
        // No edit is outstanding there, yet it was kept from the current revision.
        let behind = |entry: &ClusterStatus| {
            matches!(entry.state, State::Pending | State::Waiting | State::Suspended)
                && entry.pruned_generation >= observed
                && !entry.revision.is_empty()
                && entry.revision != status.revision
        };
        Self {
            member,
            placed: false,
            may_hold: false,
            order: None,
            answer: Answer::Silent,
            note: None,
            share: entry.and_then(|entry| entry.replicas),
            written: entry.map(|entry| entry.revision.as_str().into()).unwrap_or_default(),
            pruned_generation: entry.map_or(observed, |entry| entry.pruned_generation),
            held: entry.map_or(0, |entry| entry.held_deletes),
            first_seq: 0,
            placed_at: if was_placed { observed } else { 0 },
            unasked: entry.is_some_and(behind),
            adoption_denied: false,
        }
    }

    fn answers(&self, seq: u64) -> bool {
        self.order.as_ref().is_some_and(|order| (self.first_seq..=order.seq).contains(&seq))
    }

    fn take(&mut self, standing: Arc<MemberResult>, deleting: bool) -> bool {
        let Some(order) = self.order.as_ref().filter(|_| self.standing() != Some(&*standing)) else {
            return false;
        };
        if let (Assignment::Apply { revision, .. }, State::Synced) = (&order.assignment, standing.state) {
            self.written = revision.id().into();
        }
        if standing.pruned.is_some() {
            self.pruned_generation = order.options.generation;
        }
        // A worker that cannot see its member counts no held deletions, which must not release them.
        if standing.held > 0 || standing.counted || deleting {
            self.held = standing.held;
        }
        self.answer = Answer::Standing(standing);
        true
    }
}

impl Content {
    pub fn failed(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

impl From<Result<Revision, Failure>> for Content {
    fn from(built: Result<Revision, Failure>) -> Self {
        built.map_or_else(Self::failed, |revision| Self::Ready(Arc::new(revision)))
    }
}

impl Cleanup {
    /// Reads a source's `spec` or a definition's `spec.federation`. In doubt, copies are left alone.
    pub fn read(settings: &Value) -> Self {
        let policy = &settings["deletionPolicy"];
        let deletes = settings.is_object() && (policy.is_null() || policy == "Delete");
        let text = |field: &str| settings[field].as_str().unwrap_or_default().into();
        Self {
            policy: if deletes { DeletionPolicy::Delete } else { DeletionPolicy::Orphan },
            spared: Spared::read(settings),
            account: text("serviceAccountName"),
            account_namespace: text("serviceAccountNamespace"),
        }
    }
}

impl Record {
    /// Whether a deletion of the source is sure to wait for `member`.
    pub fn covers(&self, member: &Arc<str>) -> bool {
        self.finalizer && self.members.contains(member) && !self.releasing.contains(member)
    }
}

impl Note {
    pub fn new(state: State, reason: Reason, message: impl AsRef<str>) -> Self {
        Self { state, reason, message: crate::model::printable(message.as_ref()).into() }
    }
}

impl From<&Failure> for Note {
    fn from(failure: &Failure) -> Self {
        let state = match failure.reason.class() {
            Class::Recoverable => State::Retrying,
            Class::Terminal => State::Failed,
        };
        Self { state, reason: failure.reason, message: failure.message.clone() }
    }
}
