//! What is known of one source, whatever its kind, and of where it stands in each member.

use std::sync::Arc;

use super::{
    member_placement::{Answer, MemberPlacement},
    note::Note,
    record::Record,
    spec::{Content, Life, Spec},
};
use crate::{
    api::{ClusterStatus, RolloutStatus, ShareStatus, SourceStatus},
    model::{Failure, Hash, SourceKey},
    protocol::Report,
    render::Revision,
};

#[derive(Debug)]
pub struct Source {
    pub key: SourceKey,
    pub uid: Arc<str>,
    pub spec: Spec,
    pub life: Life,
    pub record: Record,
    /// As the host stores it.
    pub status: SourceStatus,
    /// One for each member that is chosen or may hold copies, sorted by name.
    pub(super) members: Vec<MemberPlacement>,
    pub(super) placement: PlacementResult,
    /// The generation and fingerprint of the last revision.
    built: Option<(i64, Hash)>,
}

/// What the last plan found about the source as a whole.
#[derive(Debug, Default)]
pub(super) struct PlacementResult {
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
    pub rollout_and_split: Option<Box<RolloutAndSplit>>,
}

/// `status.rollout` and `status.split`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RolloutAndSplit {
    pub rollout: Option<RolloutStatus>,
    pub split: Vec<ShareStatus>,
}

impl Source {
    pub fn new(key: SourceKey, uid: &str) -> Self {
        Self {
            key,
            uid: uid.into(),
            spec: Spec::default(),
            life: Life::Live,
            record: Record::default(),
            status: SourceStatus::default(),
            members: Vec::new(),
            placement: PlacementResult::default(),
            built: None,
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.life != Life::Live
    }

    /// It is being deleted and no longer has our finalizer, so it is as good as gone.
    pub fn is_released(&self) -> bool {
        self.is_deleting() && !self.record.finalizer
    }

    /// Whether it may have copies in a member where it is no longer placed.
    pub fn is_leaving_a_member(&self) -> bool {
        self.members.iter().any(|member| !member.placed)
    }

    /// Why nothing is written anywhere.
    pub fn failure(&self) -> Option<&Failure> {
        self.placement.failure.as_deref()
    }

    pub(super) fn member(&self, member: &str) -> Option<&MemberPlacement> {
        self.members.get(self.position(member).ok()?)
    }

    /// Whether a deletion of the source is sure to wait for the member, so that copies may be written there.
    pub(super) fn is_recorded(&self, member: &MemberPlacement) -> bool {
        self.record.covers(&member.name)
    }

    /// What the stored status says of `member`.
    pub fn stored(&self, member: &str) -> Option<&ClusterStatus> {
        let entries = &self.status.clusters;
        entries.get(entries.binary_search_by(|entry| entry.name.as_str().cmp(member)).ok()?)
    }

    /// The rollout and the split as last decided, or else as stored.
    pub fn rollout_and_split(&self) -> (Option<&RolloutStatus>, &[ShareStatus]) {
        match &self.placement.rollout_and_split {
            Some(rollout_and_split) => (rollout_and_split.rollout.as_ref(), &rollout_and_split.split),
            None => (self.status.rollout.as_deref(), &self.status.split),
        }
    }

    /// Takes newly built content. True if a revision that members had is replaced without an edit.
    pub fn set_content(&mut self, content: Content) -> bool {
        let Content::Ready(revision) = &content else {
            self.spec.content = content;
            return false;
        };
        let replaced = match self.built.replace((self.spec.generation, revision.fingerprint())) {
            Some((generation, fingerprint)) => {
                generation == self.spec.generation && fingerprint != revision.fingerprint()
            }
            None => {
                let stored = &self.status;
                stored.observed_generation == self.spec.generation
                    && !stored.revision.is_empty()
                    && stored.revision != revision.id()
            }
        };
        if replaced {
            self.changed_unasked();
        }
        // Keeping the old one lets orders be compared by address.
        let same = |old: &Arc<Revision>| old.fingerprint() == revision.fingerprint() && old.id() == revision.id();
        if !self.spec.revision().is_some_and(same) {
            self.spec.content = content;
        }
        replaced
    }

    /// Something other than an edit changed what the source wants: a definition or a template.
    pub fn changed_unasked(&mut self) {
        self.members.iter_mut().filter(|slot| !slot.is_removing()).for_each(|slot| slot.unasked = true);
    }

    /// `member`'s labels have changed. True if that concerns this source's copies.
    pub fn relabelled(&mut self, member: &str) -> bool {
        let slot = self.members.iter_mut().find(|slot| &*slot.name == member && slot.placed);
        slot.map(|slot| slot.unasked = true).is_some()
    }

    /// `member` holds copies that no order covers.
    pub fn found_in(&mut self, member: &Arc<str>) {
        let unheard_of = self.member(member).is_none();
        if let Some(slot) = self.open_member(member) {
            slot.may_hold = true;
            slot.unasked |= unheard_of;
        }
    }

    /// Drops what is known of a member whose worker is gone.
    pub fn forget(&mut self, member: &str) {
        self.members.retain(|slot| &*slot.name != member);
    }

    /// Takes a worker's report. False if it changes nothing.
    pub fn record_report(&mut self, member: &Arc<str>, report: Report) -> bool {
        let deleting = self.is_deleting();
        let slot = self.position(member).ok().and_then(|index| self.members.get_mut(index));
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
            (Report::Result { seq, result }, Some(slot)) if slot.answers(seq) => slot.take(result, deleting),
            _ => false,
        }
    }

    /// The member's slot, made from the stored status if there is none yet.
    pub(super) fn open_member(&mut self, member: &Arc<str>) -> Option<&mut MemberPlacement> {
        let index = self.position(member).unwrap_or_else(|index| {
            let slot = MemberPlacement::resume(member.clone(), &self.status, self.stored(member));
            self.members.reserve_exact(1);
            self.members.insert(index, slot);
            index
        });
        self.members.get_mut(index)
    }

    fn position(&self, member: &str) -> Result<usize, usize> {
        self.members.binary_search_by(|slot| (*slot.name).cmp(member))
    }
}
