//! Says what a source's record should be.
//!
//! A member or a kind is written to only while it is on record, and leaves the record only once no copy is left.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    member_placement::{Answer, MemberPlacement, Origin},
    record::Record,
    roster::Roster,
    source::Source,
    status::{Progress, progress},
};
use crate::{api::RecordedKind, model::GroupKind, protocol::Assignment};

/// The most namespaces that a lost `MemberCluster` is given for one kind. With more, the kind stands for all.
const SEEDED_NAMESPACES: usize = 64;

/// The record to write, if the host stores another or the finalizer is wrong.
pub fn record_change(source: &Source, roster: &Roster) -> Option<Record> {
    let (stored, finalizer) = (source.record.stored(), source.record.has_finalizer());
    let doubted = || stored.members.iter().filter(|name| roster.doubts(name).is_some()).cloned();
    if source.is_deleting() {
        return if finalizer && doubted().next().is_none() { record_while_deleting(source) } else { None };
    }
    // Repeating a write of unknown outcome moves the version on. Only then is it sure not to land later.
    if let Some(pending) = source.record.pending() {
        return Some(pending.clone());
    }
    let can_write = source.spec.wanted().ready_revisions().next().is_some() && source.failure().is_none();
    let belongs = |member: &&MemberPlacement| {
        let admitted = roster.members.get(&member.name).is_some_and(|enrolled| enrolled.duplicate.is_none());
        is_answerable(member) || (member.placed && can_write && admitted)
    };
    let mut members: Vec<_> =
        source.members.iter().filter(belongs).map(|it| it.name.clone()).chain(doubted()).collect();
    members.sort();
    let members: Arc<[_]> = members.into();
    if members.is_empty() {
        return (finalizer || *stored != Record::default()).then(Record::default);
    }
    let kinds = if can_write { kinds(source, doubted().next().is_none()) } else { stored.kinds.clone() };
    let wanted = Record { members, kinds, depends_on: Record::recordable(source.depends_on()) };
    let is_needed = !finalizer || wanted.members != stored.members;
    // An older record gets its kinds once all members have answered. Waiting for that saves it a second write.
    // A wait that the status does not show, as for a dependency just after a start, is about to end.
    let is_stuck = source.members.iter().all(|member| has_said_all(source, member))
        && source.status.clusters.iter().any(|entry| entry.reason.is_some());
    let awaits_kinds = wanted.kinds.is_none() && !is_stuck;
    (is_needed || (wanted != *stored && !awaits_kinds)).then_some(wanted)
}

/// The kinds for a `MemberCluster` that was lost, by the records that the sources had when fedsync found them.
pub fn kinds_on_record<'a>(member: &str, sources: impl Iterator<Item = &'a Source>) -> Vec<RecordedKind> {
    let mut found: BTreeSet<(&GroupKind, &str)> = BTreeSet::new();
    for source in sources {
        let on_record = source.member(member).is_some_and(|it| it.origin == Origin::Record && !it.is_suspect());
        // Also where the member refuses the source now: it may have taken copies before it lost that right.
        if on_record {
            let kinds = source.record.stored().kinds.as_ref().unwrap_or(&source.spec.wanted().kinds);
            // The credentials may hold only in the source's namespace.
            found.extend(kinds.iter().map(|kind| (kind, source.key.namespace())));
        }
    }
    let found: Vec<_> = found.into_iter().collect();
    let narrowest = |same: &'_ [(&GroupKind, &str)]| -> Vec<RecordedKind> {
        let everywhere = same.len() > SEEDED_NAMESPACES || same.iter().any(|(_, namespace)| namespace.is_empty());
        let entry = |(kind, namespace): &(&GroupKind, &str)| RecordedKind {
            group: kind.group.to_string(),
            kind: kind.kind.to_string(),
            namespace: if everywhere { "" } else { namespace }.into(),
        };
        same.iter().take(if everywhere { 1 } else { same.len() }).map(entry).collect()
    };
    found.chunk_by(|a, b| a.0 == b.0).flat_map(narrowest).collect()
}

/// Empty once no copy is left. While some member holds the deletion up, those that are done leave the record,
/// or each restart would ask them again and show them as `Removing`.
fn record_while_deleting(source: &Source) -> Option<Record> {
    if !source.members.iter().any(MemberPlacement::may_have_copies) {
        return Some(Record::default());
    }
    let stored = source.record.stored();
    let remains = |name: &&Arc<str>| !source.member(name).is_some_and(MemberPlacement::is_gone);
    let members: Arc<[_]> = stored.members.iter().filter(remains).cloned().collect();
    let shrinks = !members.is_empty() && members != stored.members && progress(source) == Progress::Settled;
    shrinks.then(|| Record { members, ..stored.clone() })
}

/// It has answered, or is held for a reason that the status shows. A suspended member answers too.
fn has_said_all(source: &Source, member: &MemberPlacement) -> bool {
    match (member.order.as_ref().map(|order| &order.assignment), &member.note) {
        (Some(Assignment::Hold { .. }), Some(note)) => {
            source.status.entry(&member.name).is_some_and(|entry| entry.reason == Some(note.reason))
        }
        _ => member.answer != Answer::Silent,
    }
}

/// Whether the member may have copies that this source wrote. Those that were only found there may be a namesake's.
fn is_answerable(member: &MemberPlacement) -> bool {
    member.may_have_copies() && member.origin != Origin::Found
}

/// The revision's kinds, and earlier ones until every member has pruned. `None` while the earlier ones are not known.
fn kinds(source: &Source, knows_all_members: bool) -> Option<Arc<[GroupKind]>> {
    let (revision, current) = (source.spec.revision()?, &source.spec.wanted().kinds);
    let has_pruned = |member: &MemberPlacement| member.result_for(revision).is_some_and(|it| it.pruned.is_some());
    if knows_all_members && source.members.iter().filter(|member| is_answerable(member)).all(has_pruned) {
        return Some(current.clone());
    }
    let stored = source.record.stored().kinds.as_ref()?;
    Some(if stored == current && source.spec.past.is_none() { stored.clone() } else { source.possible_kinds().into() })
}
