//! What is known of one source: what its author wants, what the host stores, and what its last plan found.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    fleet::dependency_keys,
    hold::SourceHold,
    ledger::Ledger,
    member_placement::{Answer, MemberPlacement, Origin},
    note::Note,
    record::StoredRecord,
    severity::is_fault,
    spec::{Lifecycle, Spec},
};
use crate::{
    api::{RollbackStatus, RolloutStatus, ShareStatus, SourceStatus, StageFailure},
    model::{Failure, GroupKind, SourceKey},
    protocol::{MemberResult, Report},
};

/// The host fills in the public fields. The rest change only by planning and by reports.
#[derive(Debug)]
pub struct Source {
    pub key: SourceKey,
    pub uid: Arc<str>,
    pub spec: Spec,
    pub life: Lifecycle,
    pub record: StoredRecord,
    /// As the host stores it, with its entries sorted by name.
    pub status: SourceStatus,
    /// Those that are chosen or may hold copies, sorted by name.
    pub(super) members: Vec<MemberPlacement>,
    pub(super) placement: PlacementResult,
    /// `None` until a decision gives them: the stored values stand meanwhile.
    pub(super) rollout_and_split: Option<Box<RolloutAndSplit>>,
    pub(super) hold: Option<Box<SourceHold>>,
    /// `None` if it has no history, and no annotation about a revision.
    pub(super) ledger: Option<Box<Ledger>>,
    /// What an earlier process stored has been taken up.
    pub(super) resumed: bool,
    /// The members that have not answered the last plan's orders.
    pub(super) awaited: u32,
}

/// What a report means for the source's plan.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Heard {
    Nothing,
    /// A first answer with nothing to show or decide, and more are to come.
    Routine,
    News,
    /// The last answer that was awaited.
    All,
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
}

/// `status.rollout` and `status.split`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct RolloutAndSplit {
    pub rollout: Option<RolloutStatus>,
    pub split: Vec<ShareStatus>,
}

impl Source {
    pub fn new(key: SourceKey, uid: &str) -> Self {
        Self {
            key,
            uid: uid.into(),
            spec: Spec::default(),
            life: Lifecycle::Live,
            record: StoredRecord::default(),
            status: SourceStatus::default(),
            members: Vec::new(),
            placement: PlacementResult::default(),
            rollout_and_split: None,
            hold: None,
            ledger: None,
            resumed: false,
            awaited: 0,
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.life != Lifecycle::Live
    }

    /// It is being deleted and no longer has our finalizer, so it is as good as gone.
    pub fn is_released(&self) -> bool {
        self.is_deleting() && !self.record.has_finalizer()
    }

    /// Whether it may have copies in a member where it is no longer placed.
    pub fn is_leaving_a_member(&self) -> bool {
        self.members.iter().any(|member| !member.placed)
    }

    pub fn is_placed_on(&self, member: &str) -> bool {
        self.member(member).is_some_and(|member| member.placed)
    }

    /// Why nothing is written anywhere.
    pub fn failure(&self) -> Option<&Failure> {
        self.placement.failure.as_deref()
    }

    /// Nothing keeps the source as a whole from being written.
    pub(super) fn is_active(&self) -> bool {
        !self.is_deleting() && !self.spec.is_suspended() && self.failure().is_none()
    }

    /// `status.revision`.
    pub(super) fn revision_id(&self) -> &str {
        match self.spec.own.revision() {
            Some(revision) => revision.id(),
            None if self.status.observed_generation == self.spec.generation => &self.status.revision,
            None => "",
        }
    }

    /// The rollback that is in effect.
    pub fn rollback(&self) -> Option<&RollbackStatus> {
        self.ledger.as_ref()?.rollback.as_ref().filter(|_| !self.is_deleting())
    }

    /// The stage at which the source's own revision has failed.
    pub(super) fn failed_stage(&self) -> Option<&StageFailure> {
        let rollout = self.rollout_and_split().0.filter(|rollout| rollout.revision == self.revision_id())?;
        rollout.failure.as_ref().filter(|_| !self.is_deleting())
    }

    /// The members that may be given this stored revision.
    pub fn members_at<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Arc<str>> {
        let stable = self.ledger.as_ref().map_or("", |ledger| &ledger.stable);
        let runs =
            move |member: &&MemberPlacement| id == if member.written.is_empty() { stable } else { &member.written };
        let placed = self.members.iter().filter(|member| member.placed);
        placed.filter(move |member| self.spec.target() == Some(id) || runs(member)).map(|member| &member.name)
    }

    /// The sources that it depends on: by its settings, or by its record while those cannot be read.
    pub fn depends_on(&self) -> Vec<SourceKey> {
        match &self.spec.settings {
            Some(settings) => dependency_keys(&self.key, &settings.depends_on),
            None => self.record.stored().depends_on.to_vec(),
        }
    }

    /// The members that its placement chooses.
    pub fn placed(&self) -> impl Iterator<Item = &Arc<str>> {
        self.members.iter().filter(|member| member.placed).map(|member| &member.name)
    }

    /// Drops what is known of a member whose worker is gone. If it `has_another`, copies that may be there are not forgotten,
    /// since the record of a source that is being deleted may have lost it for good.
    pub fn forget(&mut self, name: &str, has_another: bool) {
        let Ok(index) = self.position(name) else { return };
        let MemberPlacement { name, origin, may_hold, confirmed, .. } = self.members.remove(index);
        if has_another
            && may_hold
            && let Some(member) = self.open_member(&name, origin)
        {
            (member.may_hold, member.confirmed) = (true, confirmed);
        }
    }

    /// Another entry of an inventory has taken over the member's name.
    pub fn note_takeover(&mut self, name: &str) {
        let member = self.position(name).ok().and_then(|index| self.members.get_mut(index));
        member.into_iter().for_each(|member| member.inherited |= member.placed);
    }

    pub fn is_planned_for(&self, name: &str) -> bool {
        self.member(name).is_some()
    }

    /// How many members it is planned for.
    pub fn width(&self) -> usize {
        self.members.len()
    }

    /// Takes a worker's report.
    pub fn record_report(&mut self, name: &Arc<str>, report: Report) -> Heard {
        let has_no_holds = |member: &MemberPlacement| member.held == 0 && member.source_hold.is_none();
        let (was_awaited, had_no_holds) =
            self.member(name).map_or((false, false), |it| (it.is_awaited(), has_no_holds(it)));
        if !self.take_report(name, report) {
            return Heard::Nothing;
        }
        let Some(member) = self.member(name).filter(|it| was_awaited && it.answer != Answer::Silent) else {
            return Heard::News;
        };
        let fails = |result: &MemberResult| result.cause.as_ref().is_some_and(|cause| is_fault(cause.reason));
        let is_routine = had_no_holds
            && has_no_holds(member)
            && member.result().is_some_and(|result| !fails(result) && (result.hooks.is_none() || result.ready));
        self.awaited = self.awaited.saturating_sub(1);
        match self.awaited {
            0 => Heard::All,
            _ if is_routine && self.rollout_and_split() == (None, &[][..]) => Heard::Routine,
            _ => Heard::News,
        }
    }

    /// False if it changes nothing.
    fn take_report(&mut self, name: &Arc<str>, report: Report) -> bool {
        let member = self.position(name).ok().and_then(|index| self.members.get_mut(index));
        match (report, member) {
            // It was sent before the order arrived.
            (Report::Unassigned, Some(member)) if member.order.is_some() && member.may_hold => {
                !std::mem::replace(&mut member.confirmed, true)
            }
            (Report::Unassigned, _) => {
                let member = self.open_member(name, Origin::Found);
                member.map(|member| (member.may_hold, member.confirmed) = (true, true)).is_some()
            }
            (Report::Gone { seq }, Some(member)) => member.record_gone(seq),
            (Report::Result { seq, result, objects }, Some(member)) => member.record_result(seq, result, objects),
            (_, None) => false,
        }
    }

    pub(super) fn member(&self, name: &str) -> Option<&MemberPlacement> {
        self.members.get(self.position(name).ok()?)
    }

    /// Whether a deletion of the source is sure to find what the revision would write in the member.
    pub(super) fn is_recorded(&self, member: &MemberPlacement) -> bool {
        self.record.covers(&member.name, &self.spec.wanted().kinds)
    }

    /// The kinds on its record and in the revisions that are in use, sorted.
    pub(super) fn possible_kinds(&self) -> Vec<GroupKind> {
        let recorded = self.record.stored().kinds.iter().flat_map(|kinds| kinds.iter());
        let past = self.spec.past.iter().flat_map(|past| past.revisions.values()).flat_map(|it| it.built.kinds.iter());
        BTreeSet::from_iter(recorded.chain(self.spec.wanted().kinds.iter()).chain(past)).into_iter().cloned().collect()
    }

    /// The rollout and the split as last decided, or else as stored.
    pub(super) fn rollout_and_split(&self) -> (Option<&RolloutStatus>, &[ShareStatus]) {
        match &self.rollout_and_split {
            Some(decided) => (decided.rollout.as_ref(), &decided.split),
            None => (self.status.rollout.as_deref(), &self.status.split),
        }
    }

    /// The member, made from the stored status if it is new.
    pub(super) fn open_member(&mut self, name: &Arc<str>, origin: Origin) -> Option<&mut MemberPlacement> {
        let index = self.position(name).unwrap_or_else(|index| {
            let member = MemberPlacement::resume(name.clone(), origin, &self.status, self.status.entry(name));
            self.members.insert(index, member);
            index
        });
        let member = self.members.get_mut(index)?;
        if member.origin == Origin::Found {
            member.origin = origin;
        }
        Some(member)
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.members.binary_search_by(|member| (*member.name).cmp(name))
    }
}
