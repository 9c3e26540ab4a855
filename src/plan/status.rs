//! Builds a source's status. Given the same meaning it builds the stored one, so nothing is written at rest.

use std::sync::Arc;

use compact_str::{CompactString, ToCompactString};

use super::{
    clock::Now,
    conditions,
    fold::{fold, size},
    freeze, history,
    member_placement::MemberPlacement,
    note::Note,
    objects,
    repair::{self, REPAIR},
    roster::Roster,
    severity::is_fault,
    source::Source,
    spec::Content,
};
use crate::{
    api::{ClusterStatus, HoldPart, ObjectProblem, Reason, SourceStatus, State, Totals, marks},
    model::{Failure, printable},
};

/// The most bytes that a status takes as JSON.
pub const STATUS_LIMIT: usize = 256 << 10;
/// Of those, what is set aside for conditions and totals.
const RESERVED: usize = 16 << 10;
/// How the warning about a revision that cannot be stored starts.
const UNSTORED: &str = "this revision is not stored, so there is no repair at it and no rollback to it";

/// How far the members have answered, which decides how soon the status is worth writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Settled,
    /// Some are silent, and there is a failure or a rollback to show, or a record of hooks that a member waits for.
    Failing,
    Awaited,
}

pub fn progress(source: &Source) -> Progress {
    let fails = |member: &MemberPlacement| {
        let reported = || Some(member.result()?.cause.as_ref()?.reason);
        member.note.as_ref().map(|note| note.reason).or_else(reported).is_some_and(is_fault)
    };
    let has_new_hooks = |member: &MemberPlacement| {
        member.hooks.is_some() && source.status.entry(&member.name).is_none_or(|entry| entry.hooks != member.hooks)
    };
    let stored_failure = source.status.rollout.as_ref().and_then(|rollout| rollout.failure.as_ref());
    let has_turned = source.rollback() != source.status.rollback.as_deref()
        || (source.failed_stage().is_some() && stored_failure.is_none());
    if !source.members.iter().any(MemberPlacement::is_awaited) && !is_unknown(source) {
        Progress::Settled
    } else if has_turned
        || !source.placement.refused.is_empty()
        || source.members.iter().any(|it| fails(it) || has_new_hooks(it))
    {
        Progress::Failing
    } else {
        Progress::Awaited
    }
}

/// `blind` says why the host cannot be followed, if that concerns the source.
pub fn status(source: &Source, roster: &Roster, blind: Option<&Failure>, now: Now) -> SourceStatus {
    let stored = &source.status;
    if is_unknown(source) && stored.observed_generation == source.spec.generation {
        return stored.clone();
    }
    // The first release's CRDs drop the fields that came later. Writing only to add those would be a
    // write at every start, and after an upgrade one for every source.
    let lacks_fields = |entry: &ClusterStatus| entry.pruned_inputs.is_empty();
    if stored.clusters.iter().any(lacks_fields) && build(source, roster, Fields::AsStored, blind, now) == *stored {
        return stored.clone();
    }
    build(source, roster, Fields::All, blind, now)
}

#[derive(Clone, Copy, PartialEq)]
enum Fields {
    All,
    /// Without those of the newer fields that the stored status lacks.
    AsStored,
}

fn build(source: &Source, roster: &Roster, fields: Fields, blind: Option<&Failure>, now: Now) -> SourceStatus {
    let stored = &source.status;
    let present = |member: &&MemberPlacement| !member.is_gone();
    let mut clusters: Vec<_> = source.members.iter().filter(present).map(|it| entry(source, it, roster)).collect();
    let refused = source.placement.refused.iter().filter(|(name, _)| source.member(name).filter(present).is_none());
    clusters.extend(refused.map(|(name, note)| noted(ClusterStatus { name: name.into(), ..Default::default() }, note)));
    clusters.sort_by(|a, b| a.name.cmp(&b.name));
    if let Some(first) = clusters.first_mut() {
        first.warnings.retain(|warning| !is_of_source(warning));
        first.warnings.extend(own_warnings(source));
    }
    let is_older = fields == Fields::AsStored && stored.history.is_empty() && stored.version.is_empty();
    let has_names = fields == Fields::All || stored.object_count > 0;
    let (objects, object_count) = if has_names { objects::names(source) } else { Default::default() };
    objects::mark_omitted(source, &objects, &mut clusters);
    for entry in &mut clusters {
        let old = stored.entry(&entry.name);
        let earlier = old.filter(|old| old.reason == entry.reason).and_then(|old| old.since);
        entry.since = entry.reason.map(|_| earlier.unwrap_or(now.stamp()));
        for problem in entry.problems.iter_mut().flat_map(Arc::make_mut) {
            let is_same = |it: &&ObjectProblem| (&it.object, it.reason) == (&problem.object, problem.reason);
            let earlier = old.and_then(|old| old.problems().iter().find(is_same)?.since);
            problem.since = earlier.or(Some(now.stamp()));
        }
        if fields == Fields::AsStored && old.is_none_or(|old| old.pruned_inputs.is_empty()) {
            (entry.pruned_inputs, entry.pruned_missing, entry.source_hold) = Default::default();
        }
        if !has_names {
            (entry.problems, entry.problem_count) = Default::default();
        }
        if is_older {
            let is_new = |warning: &String| is_of_source(warning) || warning.starts_with(REPAIR);
            entry.warnings.retain(|it| !is_new(it) || old.is_some_and(|old| old.warnings.contains(it)));
        }
    }
    let count = |test: fn(&ClusterStatus) -> bool| {
        u32::try_from(clusters.iter().filter(|entry| test(entry)).count()).unwrap_or(u32::MAX)
    };
    let held = source.hold.as_ref().map(|hold| hold.copies(&source.key, &source.members));
    let conditions = conditions::of_source(source, &clusters, held.as_ref(), blind, now);
    let held = held.filter(|_| fields == Fields::All || stored.held_deletes.is_some());
    let (rollout, split) = source.rollout_and_split();
    let ledger = source.ledger.as_deref().filter(|_| !is_older);
    let history = ledger.map(|ledger| ledger.entries.clone()).unwrap_or_default();
    let taken =
        RESERVED + size(&rollout) + size(&split) + size(&history) + size(&objects) + held.as_ref().map_or(0, size);
    let mut status = SourceStatus {
        observed_generation: source.spec.generation,
        revision: source.revision_id().into(),
        version: if is_older { CompactString::default() } else { history::version(source) },
        stable_revision: ledger.map(|ledger| ledger.stable.clone()).unwrap_or_default(),
        conditions,
        totals: Totals {
            clusters: count(|_| true),
            synced: count(|entry| entry.state == State::Synced),
            ready: count(|entry| entry.ready),
        },
        objects,
        object_count,
        clusters,
        folded: Vec::new(),
        rollout: rollout.cloned().map(Box::new),
        split: split.to_vec(),
        held_deletes: held.map(Box::new),
        history,
        rollback: source.rollback().cloned().map(Box::new),
        spent_annotations: ledger.map(|ledger| ledger.spent.clone()).unwrap_or_default(),
    };
    status.rollout.iter_mut().filter(|_| is_older).for_each(|rollout| rollout.passed = None);
    fold(&mut status, roster.status_detail, &roster.tags, STATUS_LIMIT.saturating_sub(taken));
    status
}

/// A status has no warnings of its own, so its first entry carries those about the source as a whole.
fn own_warnings(source: &Source) -> impl Iterator<Item = String> {
    let past = source.spec.past.as_deref();
    let stored = source.status.clusters.iter().flat_map(|entry| &entry.warnings).find(|it| it.starts_with(UNSTORED));
    let unstored = match past.and_then(|past| past.store_failure.as_ref()) {
        Some(failure) => Some(printable(&format!("{UNSTORED}: {}", failure.message))),
        None => stored.filter(|_| past.is_some_and(|past| past.is_storing)).cloned(),
    };
    unstored.into_iter().chain(source.ledger.as_ref().and_then(|ledger| ledger.warning.clone()))
}

fn is_of_source(warning: &str) -> bool {
    warning.starts_with(UNSTORED) || warning.starts_with(marks::ROLLBACK)
}

/// Where the source stands in one member, apart from `since`.
fn entry(source: &Source, member: &MemberPlacement, roster: &Roster) -> ClusterStatus {
    let stored = source.status.entry(&member.name);
    let mut entry =
        ClusterStatus { held_deletes: member.held, hooks: member.hooks.clone(), ..shown(source, member, stored) };
    // A worker is not told why its member is frozen.
    if entry.reason == Some(Reason::Frozen) {
        let against = if member.is_removing() { freeze::against_removal } else { freeze::against_writes };
        entry.message = against(source, member, roster).map_or(entry.message, |why| printable(&why));
    }
    entry.source_hold = member
        .source_hold
        .as_ref()
        .map(|hold| Box::new(HoldPart { id: hold.copies.id.to_string(), count: hold.copies.count, slip: hold.slip }));
    // After a restart these fields count as proof that the source has been in the member.
    if let Some(last) = member.last_prune.as_ref().filter(|_| !member.is_suspect()) {
        // Where the CRD drops the inputs, a restart would take the edit for the only change, so the edit is
        // written off. Not so during a slip: the older generation is then all that shows it.
        let written_off = member.inputs_changed && member.slip.is_none();
        entry.pruned_generation = if written_off { source.spec.generation } else { last.generation };
        (entry.pruned_inputs, entry.pruned_missing) = (last.inputs.to_compact_string(), last.missing.to_string());
    } else if let Some(stored) = stored {
        entry.pruned_generation = stored.pruned_generation;
        (entry.pruned_inputs, entry.pruned_missing) = (stored.pruned_inputs.clone(), stored.pruned_missing.clone());
    }
    entry
}

/// The part of an entry that is meant for people. A member that has not answered keeps its stored
/// entry while that is about the same content.
fn shown(source: &Source, member: &MemberPlacement, stored: Option<&ClusterStatus>) -> ClusterStatus {
    let leaving = source.is_deleting() || member.is_removing();
    let mut entry = ClusterStatus {
        name: (*member.name).into(),
        state: if leaving { State::Removing } else { State::Pending },
        revision: member.written.clone(),
        replicas: member.share,
        ..ClusterStatus::default()
    };
    if let Some(note) = &member.note {
        // The copies are as they were, and so is what was read from them.
        entry.outputs = stored.and_then(|stored| stored.outputs.clone());
        let earlier = || stored?.warnings.iter().find(|warning| warning.starts_with(REPAIR)).cloned();
        let warning = note.repair.as_ref().and_then(|it| repair::warning(member, it).unwrap_or_else(earlier));
        entry.warnings.extend(warning.map(|warning| printable(&warning)));
        return noted(entry, note);
    }
    if let Some(result) = member.result() {
        entry.state = result.state;
        entry.ready = result.ready;
        (entry.problems, entry.problem_count) = (result.problems.clone(), result.problem_count);
        entry.warnings = result.warnings.clone();
        entry.outputs = result.outputs.clone();
        if let Some(cause) = &result.cause {
            entry.reason = Some(cause.reason);
            entry.object = cause.object.clone();
            entry.message = cause.message.to_string();
        }
        let wants_to_adopt = !source.is_deleting() && source.spec.settings.as_ref().is_some_and(|it| it.adopt);
        if wants_to_adopt && member.order.as_ref().is_some_and(|order| !order.options.may_adopt) {
            entry.warnings.push("adopt is ignored: no tenancy rule with allowAdopt covers this cluster".into());
        }
        return entry;
    }
    let target = source.spec.target().unwrap_or(source.revision_id());
    let same_content = source.status.observed_generation == source.spec.generation
        && (&*source.status.revision, source.status.target_revision()) == (source.revision_id(), target)
        && stored.is_some_and(|stored| stored.replicas == member.share && (stored.state == State::Removing) == leaving);
    match stored {
        Some(stored) if same_content && (stored.state != State::Synced || member.written == target) => stored.clone(),
        _ => ClusterStatus { outputs: stored.and_then(|stored| stored.outputs.clone()), ..entry },
    }
}

fn is_unknown(source: &Source) -> bool {
    let is_unread = [&source.spec.own, source.spec.wanted()].iter().any(|it| matches!(it.content, Content::Unknown));
    is_unread && source.placement.failure.is_none() && !source.is_deleting()
}

fn noted(entry: ClusterStatus, note: &Note) -> ClusterStatus {
    ClusterStatus { state: note.state, reason: Some(note.reason), message: note.message.to_string(), ..entry }
}
