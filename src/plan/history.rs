//! Keeps a source's ledger in line with its spec and with its members' answers.

use std::collections::BTreeSet;

use compact_str::CompactString;

use super::{
    clock::Now,
    ledger::Ledger,
    member_placement::MemberPlacement,
    rollback,
    roster::Roster,
    source::Source,
    spec::{Content, RevisionMarks},
};
use crate::{
    api::{Outcome, State, marks},
    model::printable,
};

/// The longest `status.version`, in bytes.
const VERSION_LIMIT: usize = 200;

/// Call it before `place`. If a rollback has just started, returns its trigger.
pub fn follow_history(source: &mut Source, roster: &Roster, now: Now) -> Option<&'static str> {
    let (stored, limit) = (&source.status, source.spec.revisions_kept());
    let is_needed = limit > Some(0)
        || source.spec.revision_marks.is_some()
        || !(stored.history.is_empty() && stored.spent_annotations.is_empty());
    let mut ledger = source.ledger.take().or_else(|| is_needed.then(|| Ledger::resume(stored).into()))?;
    let none = RevisionMarks::default();
    let asked = source.spec.revision_marks.as_deref().unwrap_or(&none);
    ledger.follow_annotation(marks::ROLLBACK, asked.rollback.as_deref());
    ledger.follow_annotation(marks::IGNORE_FREEZE, asked.ignore_freeze.as_deref());
    if !matches!(source.spec.own.content, Content::Unknown) && ledger.last != source.revision_id() {
        let left = std::mem::replace(&mut ledger.last, source.revision_id().into());
        if !left.is_empty() && asked.ignore_freeze.as_deref() == Some(&left) {
            ledger.spend(marks::IGNORE_FREEZE, &left);
        }
    }
    if let Some(own) = source.spec.own.revision().filter(|_| limit > Some(0) || ledger.rollback.is_some()) {
        let is_first = ledger.entries.is_empty();
        ledger.enter(own.id(), version(source), now);
        let was_ready = stored.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True");
        if is_first && stored.revision == own.id() && was_ready && stored.totals.ready > 0 {
            ledger.set_outcome(own.id(), Outcome::Stable);
        }
    }
    let started = rollback::follow(&mut ledger, source, roster.tenancy.as_ref());
    limit.inspect(|limit| ledger.trim(*limit, |id| is_run(source, id)));
    source.ledger = Some(ledger);
    started
}

/// Notes what the members' answers make of the source's own revision. Call it once their orders are up to date.
pub(super) fn note_outcome(source: &mut Source) -> Option<()> {
    let own = source.spec.own.revision().filter(|_| source.spec.target().is_none() && source.is_active())?;
    let top = source.ledger.as_ref()?.entries.first().filter(|top| top.revision == own.id())?;
    let is_suspended = |it: &&MemberPlacement| it.note.as_ref().is_some_and(|note| note.state == State::Suspended);
    let members = || source.members.iter().filter(|member| member.placed && !is_suspended(member));
    let is_ready = |member: &MemberPlacement| member.result_for(own).is_some_and(|result| result.ready);
    let has_failed = |member: &MemberPlacement| {
        member.result_for(own).is_some_and(|result| result.lasting_failure().is_some())
            || member.note.as_ref().is_some_and(|note| note.state == State::Failed)
    };
    let (is_through, has_failed) = match source.rollout_and_split().0 {
        Some(rollout) if rollout.revision != own.id() => return None,
        Some(rollout) if rollout.stage.is_some() => (false, rollout.failure.is_some()),
        Some(_) => (true, members().any(has_failed)),
        None => (members().all(is_ready), members().any(has_failed)),
    };
    let outcome = match top.outcome {
        Outcome::Stable => return None,
        _ if is_through && members().any(is_ready) => Outcome::Stable,
        _ if has_failed => Outcome::Failed,
        Outcome::Failed if members().any(MemberPlacement::is_awaited) => return None,
        _ => Outcome::Progressing,
    };
    let mut ledger = source.ledger.take()?;
    ledger.set_outcome(own.id(), outcome);
    // The stable revision may have been kept beyond the limit. To drop it later would take a status write of its own.
    source.spec.revisions_kept().inspect(|limit| ledger.trim(*limit, |id| is_run(source, id)));
    source.ledger = Some(ledger);
    Some(())
}

/// `status.version`. A revision keeps the one that it was first shown with, unless the annotation gives another.
pub(super) fn version(source: &Source) -> CompactString {
    let stored =
        Some(&*source.status.version).filter(|it| !it.is_empty() && source.status.revision == source.revision_id());
    let given = source.spec.revision_marks.as_ref().and_then(|marks| marks.version.as_deref());
    let version = match source.spec.own.revision() {
        Some(own) => printable(given.or(stored).unwrap_or(own.version())),
        None => stored.unwrap_or_default().into(),
    };
    version[..version.floor_char_boundary(VERSION_LIMIT)].into()
}

/// The stored revisions that the source's last plan had a use for.
pub fn wanted_revisions(source: &Source) -> BTreeSet<&str> {
    let Some(ledger) = source.ledger.as_deref().filter(|_| !source.is_deleting()) else { return BTreeSet::new() };
    let repairs = source.members.iter().filter_map(|member| member.note.as_ref()?.repair.as_ref());
    let repaired = repairs.filter(|_| source.spec.revisions_kept() > Some(0)).map(|repair| &*repair.revision);
    let fallback = rollback::fallback(ledger, source).map(|_| &*ledger.stable);
    repaired.chain(source.spec.target()).chain(fallback).collect()
}

/// Whether the stored revision must stay. One that the stored status still lists does.
pub fn keeps_revision(source: &Source, id: &str) -> bool {
    let entries = source.ledger.iter().flat_map(|ledger| &ledger.entries);
    entries.chain(&source.status.history).any(|entry| entry.revision == id)
        || source
            .spec
            .revisions_kept()
            .is_none_or(|limit| limit > 0 && (source.spec.own.revision().is_none() || is_run(source, id)))
}

fn is_run(source: &Source, id: &str) -> bool {
    source.members.iter().any(|member| member.written == id)
        || source.status.clusters.iter().any(|entry| entry.revision == id && source.member(&entry.name).is_none())
}
