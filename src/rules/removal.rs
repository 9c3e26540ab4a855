//! What becomes of a copy that its source no longer wants, and whether one may be deleted to be created again.

use serde_json::Value;

use super::{LiveCopy, Owner, Replacements, Safeguard};
use crate::{
    api::{DeletionPolicy, Reason},
    model::{Failure, Hint, ObjectKey, SourceKey, Stamp, deletion_policy, own_policy},
    render::Body,
};

/// What a source says about letting go of one copy.
#[derive(Debug, Clone, Copy, Default)]
pub struct Policy {
    /// The source's `deletionPolicy`.
    pub default: DeletionPolicy,
    /// The copy's manifest says `Orphan`, which the copy may not have been told yet.
    pub spared: bool,
}

impl Policy {
    pub fn deletes(&self, key: &ObjectKey, live: &LiveCopy) -> bool {
        let policy = deletion_policy(key.kind(), live.deletion_policy, self.default);
        (policy == DeletionPolicy::Delete && !self.spared) || !Safeguard::OrphanPolicy.is_on()
    }
}

pub struct RemovalFacts<'a> {
    /// `None` for a stray.
    pub owner: Option<Owner<'a>>,
    pub policy: Policy,
    /// fedsync is being uninstalled, or the source's deletion does not cascade.
    pub orphan_all: bool,
    pub asked: Asked,
    pub clearance: Clearance,
    /// The placement that left the member looks mistyped.
    pub slip: bool,
    pub replacements: &'a Replacements,
    /// A person has released it from the source's own hold.
    pub released: bool,
    /// The other sources that want the object, first come first; `None` until all have been rendered.
    pub heirs: Option<&'a [Heir<'a>]>,
    /// A source that follows the same repository or archive, and whose present content is not known.
    pub unread_sibling: Option<&'a SourceKey>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    ByDeletingTheSource,
    /// See [`super::edit_explains`]. A rollback counts as one.
    ByAnEdit,
    No,
}

/// Where a deletion stands with `safety.maxDeletes`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Clearance {
    #[default]
    Unexamined,
    /// Being counted with those that come at about the same time.
    Counting,
    Held,
    WithinLimit,
    Approved,
}

#[derive(Debug, Clone, Copy)]
pub struct Heir<'a> {
    pub source: &'a SourceKey,
    /// Its record covers this member, so its own deletion would find the copy.
    pub recorded: bool,
    /// Tenancy would let it adopt here.
    pub may_adopt: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Removal {
    Delete(Permit),
    Orphan(Permit),
    HandOver(SourceKey, Permit),
    /// It is being deleted already.
    Terminating,
    /// It has `fedsync.io/suspend`.
    Suspended,
    Held(Hold),
    /// Nobody asked for it, so it goes only if it fits within `safety.maxDeletes`.
    NeedsCounting,
    /// A source that has not been rendered yet may want it.
    AwaitsHeirs,
    AwaitsHeirsRecord,
    /// The change that dropped it may have moved it to this source.
    AwaitsSibling(SourceKey),
    AwaitsReplacements,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// Released on the `MemberCluster`: too many unasked deletions, a restored host, or a stray.
    Approval,
    /// Released on the source, as is `Slip`.
    Replacement,
    Slip,
}

/// The rule that allows a removal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permit {
    SourceDeleted,
    Edit,
    WithinLimit,
    Approved,
    Pruned,
    OrphanPolicy,
    OrphanAll,
}

impl Permit {
    /// For the log.
    pub fn rule(self) -> &'static str {
        match self {
            Self::SourceDeleted => "the source was deleted",
            Self::Edit => "an edit of the source asked for it",
            Self::WithinLimit => "no edit asked for it, and it is within safety.maxDeletes",
            Self::Approved => "it was held, and a person approved it",
            Self::Pruned => "it was a stray, and a person pruned it",
            Self::OrphanPolicy => "it is no longer wanted, and its kind or its policy keeps it",
            Self::OrphanAll => "the source's deletion does not cascade, or fedsync is being uninstalled",
        }
    }
}

/// `stamp` is the one on `live`.
pub fn judge_removal(key: &ObjectKey, live: &LiveCopy, stamp: &Stamp, facts: &RemovalFacts<'_>) -> Removal {
    let suspended = live.suspended && Safeguard::SuspendedCopy.is_on();
    if live.terminating {
        return Removal::Terminating;
    }
    if facts.orphan_all {
        return Removal::Orphan(Permit::OrphanAll);
    }
    let deletes = facts.policy.deletes(key, live);
    let Some(owner) = facts.owner else {
        return match facts.clearance == Clearance::Approved || !Safeguard::Strays.is_on() {
            false => Removal::Held(Hold::Approval),
            true if suspended => Removal::Suspended,
            true if deletes => Removal::Delete(Permit::Pruned),
            true => Removal::Orphan(Permit::Pruned),
        };
    };
    if suspended {
        return Removal::Suspended;
    }
    let Some(heirs) = facts.heirs else { return Removal::AwaitsHeirs };
    // The heir could delete what this source would have kept, which takes the right to adopt.
    let heir = heirs.iter().find(|heir| deletes || heir.may_adopt || !Safeguard::HandoverTenancy.is_on());
    let is_judged = matches!(facts.clearance, Clearance::Held | Clearance::Approved);
    if let Some(sibling) = facts.unread_sibling.filter(|_| heir.is_none() && facts.asked == Asked::No && !is_judged) {
        return Removal::AwaitsSibling(sibling.clone());
    }
    // The first release's CRDs drop `content` from a source, with no edit, and it does not come back with the new ones.
    let has_lost_fields = stamp.is_v2 && !owner.is_v2 && facts.asked == Asked::No;
    let permit = match permit(key, deletes, owner.is_behind(stamp) || has_lost_fields, facts) {
        Ok(permit) => permit,
        Err(_) if heir.is_some() && !Safeguard::HandoverHolds.is_on() => Permit::Edit,
        Err(wait) => return wait,
    };
    match heir {
        Some(Heir { recorded: false, .. }) => Removal::AwaitsHeirsRecord,
        Some(heir) => Removal::HandOver(heir.source.clone(), permit),
        None if deletes => Removal::Delete(permit),
        None => Removal::Orphan(permit),
    }
}

/// The holds, in the order in which they apply. Orphaning loses nothing, so only the source's own holds stop it.
fn permit(key: &ObjectKey, deletes: bool, host_is_behind: bool, facts: &RemovalFacts<'_>) -> Result<Permit, Removal> {
    let source_deleted = facts.asked == Asked::ByDeletingTheSource;
    let needs_approval =
        (host_is_behind && Safeguard::RestoredHost.is_on()) || (facts.clearance == Clearance::Held && !source_deleted);
    if deletes && needs_approval && facts.clearance != Clearance::Approved {
        return Err(Removal::Held(Hold::Approval));
    }
    match facts.replacements {
        _ if source_deleted || facts.released => {}
        _ if facts.slip => return Err(Removal::Held(Hold::Slip)),
        Replacements::UnderWay => return Err(Removal::AwaitsReplacements),
        Replacements::Refused { in_the_way, .. } if !in_the_way.contains(key) => {
            return Err(Removal::Held(Hold::Replacement));
        }
        Replacements::Refused { .. } | Replacements::Arrived => {}
    }
    match (facts.asked, facts.clearance) {
        _ if !deletes => Ok(Permit::OrphanPolicy),
        (_, Clearance::Approved) => Ok(Permit::Approved),
        (Asked::ByDeletingTheSource, _) => Ok(Permit::SourceDeleted),
        (Asked::ByAnEdit, _) => Ok(if facts.released { Permit::Approved } else { Permit::Edit }),
        (Asked::No, Clearance::WithinLimit) => Ok(Permit::WithinLimit),
        (Asked::No, _) => Err(Removal::NeedsCounting),
    }
}

/// Whether `unasked` deletions, with those that were lately let through or are still held, fit within the limit.
pub fn fits_max_deletes(unasked: usize, max_deletes: usize) -> bool {
    unasked <= max_deletes || !Safeguard::MaxDeletes.is_on()
}

/// Whether the member itself has said that the change touches an immutable field.
pub fn calls_for_recreation(refusal: &Failure) -> bool {
    refusal.reason == Reason::Immutable && refusal.hint != Hint::Transition
}

/// Whether an object whose change is refused as immutable may be deleted, to be created again.
/// That is never so for one that would be orphaned, or that is not the source's yet.
///
/// A change that was allowed to recreate it may be undone in the same way: by a rollback, or by the very content
/// that it had before.
pub fn may_recreate(source: &SourceKey, live: &LiveCopy, want: &Body, policy: Policy, rolls_back: bool) -> bool {
    let marks = live.marks();
    let undoes = marks.recreates && (rolls_back || marks.earlier_content == Some(want.hash.prefix()));
    let asks_to_stay = || {
        let body: Value = serde_json::from_slice(&want.json).unwrap_or_default();
        own_policy(&body) == Some(DeletionPolicy::Orphan)
    };
    (want.recreate || undoes) && live.owner() == Some(source) && policy.deletes(&want.key, live) && !asks_to_stay()
}

/// For [`super::Marks::earlier_content`]: what the copy held when it last did not say `on-immutable`.
pub fn earlier_content(source: &SourceKey, live: &LiveCopy) -> Option<u32> {
    let (marks, stamp) = (live.marks(), live.stamp_of(source)?);
    if marks.recreates { marks.earlier_content } else { Some(stamp.content.prefix()) }
}

/// For the log.
pub const RECREATE_RULE: &str = "its change was refused as immutable, and it says on-immutable: Recreate";
