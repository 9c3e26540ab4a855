//! Cuts what an agent says down to what a worker could have said. It ends up in statuses that other members share.

use std::sync::Arc;

use crate::{
    api::{BlockerStatus, CopyRef, CopySet, Counts, LISTED_OBJECTS, LISTED_PROBLEMS, ObjectProblem, Reason, State},
    model::{Extent, Failure, Hint, Inputs, ObjectKey, ObjectList, Scope, printable},
    protocol::{Cause, HeldCopies, MemberResult, MemberTotals, Report, Summary},
    rules::{HookRecord, LastPrune},
};

/// The counts of a whole fleet are added up.
const COUNT_LIMIT: u32 = 1_000_000;
const NAMES_LISTED: usize = 100;
const WARNINGS: usize = 5;
const KINDS: usize = 5_000;
const KIND_NAME: usize = 253;
const OUTPUT_BYTES: usize = 64 << 10;
const OUTPUT_DEPTH: usize = 32;
/// The most bytes of what a status stores as it is given.
const STORED_BYTES: usize = 4 << 10;
/// They go into a command line.
const API_BYTES: usize = 512 << 10;

pub fn believable_report(report: Report) -> Report {
    match report {
        Report::Result { seq, result, objects } => Report::Result {
            seq,
            result: believable_result(Arc::unwrap_or_clone(result)).into(),
            objects: objects.map(|list| object_list(&list).into()),
        },
        other => other,
    }
}

fn believable_result(result: MemberResult) -> MemberResult {
    let state = if result.state == State::Pending { State::Waiting } else { result.state };
    let problem = |it: &ObjectProblem| ObjectProblem {
        object: printable(&it.object),
        message: printable(&it.message).into(),
        ..*it
    };
    let fits = |extent: Extent| extent.bytes <= OUTPUT_BYTES && extent.depth <= OUTPUT_DEPTH;
    let mut warnings = texts(&result.warnings, WARNINGS);
    let had_outputs = result.outputs.is_some();
    let outputs = result.outputs.filter(|outputs| outputs.is_object() && fits(Extent::of(outputs)));
    if had_outputs && outputs.is_none() {
        warnings.push(format!("its outputs are left out: an agent may report a map of {} KiB", OUTPUT_BYTES >> 10));
    }
    let held = |hold: Box<HeldCopies>| HeldCopies {
        id: hold.id,
        count: hold.count.min(COUNT_LIMIT),
        objects: texts(&hold.objects, NAMES_LISTED),
        message: printable(&hold.message).into(),
    };
    let hooks = result.hooks.filter(|text| text.len() <= 4 * STORED_BYTES);
    MemberResult {
        state,
        ready: result.ready && state == State::Synced && result.cause.is_none(),
        cause: result.cause.as_ref().map(cause),
        failed: result.failed.as_deref().map(cause).map(Box::new),
        problems: result.problems.map(|all| Arc::new(all.iter().take(LISTED_PROBLEMS).map(problem).collect())),
        problem_count: result.problem_count.min(COUNT_LIMIT),
        warnings,
        outputs,
        pruned: result.pruned.map(prune),
        held: result.held.min(COUNT_LIMIT),
        counted: result.counted,
        source_hold: result.source_hold.map(held).map(Box::new),
        hooks: hooks.map(|text| HookRecord::read(&text).to_string().into()),
    }
}

pub fn believable_summary(summary: Summary) -> Summary {
    let mut kinds = summary.kinds;
    kinds.retain(|it| [&it.group, &it.kind, &it.namespace].iter().all(|name| is_name(name, KIND_NAME)));
    kinds.truncate(KINDS);
    let apis = summary.apis.map(|apis| {
        let apis = apis.map_err(failure)?.checked();
        let fits = apis.names().try_fold(0, |sum, name| Some(sum + name.len()).filter(|sum| *sum <= API_BYTES));
        let why = || Failure::new(Reason::TooLarge, "the member serves more APIs than a chart can be told of");
        fits.map(|_| apis.into()).ok_or_else(why)
    });
    Summary {
        failure: summary.failure.map(failure),
        held_down: summary.held_down,
        uid: printable(&summary.uid),
        version: printable(&summary.version),
        totals: summary.totals.map(totals),
        kinds,
        kinds_version: summary.kinds_version.min(1),
        apis,
        suspended: summary.suspended,
        agent: None,
    }
}

fn totals(totals: MemberTotals) -> MemberTotals {
    let blocker = |it: &BlockerStatus| BlockerStatus {
        reason: it.reason,
        scope: printable(&it.scope),
        message: printable(&it.message),
        objects: it.objects.min(COUNT_LIMIT),
        sources: texts(&it.sources, WARNINGS),
        since: it.since.max(jiff::Timestamp::UNIX_EPOCH),
    };
    let copy = |it: &CopyRef| CopyRef { object: printable(&it.object), owner: printable(&it.owner), member: "".into() };
    let set = |it: CopySet| CopySet {
        // People paste it into commands.
        id: it.id.chars().filter(char::is_ascii_hexdigit).take(32).collect(),
        count: it.count.min(COUNT_LIMIT),
        objects: it.objects.iter().take(NAMES_LISTED).map(copy).collect(),
    };
    let Counts { copies, blocked, unready } = totals.counts;
    let [copies, blocked, unready] = [copies, blocked, unready].map(|count| count.min(COUNT_LIMIT));
    MemberTotals {
        listed: totals.listed,
        counts: Counts { copies, blocked, unready },
        blockers: totals.blockers.iter().take(NAMES_LISTED / 2).map(blocker).collect(),
        strays: totals.strays.map(set),
        held_deletes: totals.held_deletes.map(set),
    }
}

fn object_list(list: &ObjectList) -> ObjectList {
    let is_plain = |key: &&ObjectKey| is_name(&key.to_string(), 4 * KIND_NAME);
    let mut keys: Vec<ObjectKey> = list.keys.iter().filter(is_plain).take(LISTED_OBJECTS).cloned().collect();
    keys.sort();
    keys.dedup();
    ObjectList { count: list.count.clamp(keys.len() as u32, COUNT_LIMIT), keys: keys.into(), is_whole: list.is_whole }
}

/// What cannot be stored says nothing, and so makes no deletion count as asked for.
fn prune(prune: Arc<LastPrune>) -> Arc<LastPrune> {
    let missing = prune.missing.to_string();
    if prune.generation >= 0 && prune.inputs.to_string().len() + missing.len() <= STORED_BYTES {
        return prune;
    }
    LastPrune { inputs: Inputs::unknown(), ..LastPrune::default() }.into()
}

fn cause(cause: &Cause) -> Cause {
    Cause { reason: cause.reason, object: printable(&cause.object), message: printable(&cause.message).into() }
}

fn failure(failure: Failure) -> Failure {
    let hint = if failure.hint == Hint::Late { Hint::Late } else { Hint::None };
    Failure { hint, ..Failure::scoped(failure.reason, Scope::Cluster, &*failure.message) }
}

fn texts(texts: &[String], most: usize) -> Vec<String> {
    texts.iter().take(most).map(|text| printable(text)).collect()
}

fn is_name(text: &str, limit: usize) -> bool {
    text.len() <= limit && printable(text) == text
}
