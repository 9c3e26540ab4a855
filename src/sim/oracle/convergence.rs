//! What must be so in the end, when every fault is over, every typo corrected and every hold approved.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    facts::{Facts, holds},
    status::may_be_overlooked,
    violation::{Broken, Check},
    wishes::{Wish, view_now},
};
use crate::sim::{
    server::{Backup, Key},
    specs::{Flag, HOST, Id, MEMBERS, value_text},
};

pub fn check_converged(facts: Facts<'_>) -> Check {
    for member in 0..MEMBERS {
        let status = facts.member_status(member);
        if !holds(status, "Ready") || !status["heldDeletes"].is_null() || !status["strays"].is_null() {
            return Broken::Convergence.because(format!("the status of {} is {status}", facts.name(member)));
        }
        for id in Id::SOURCES.into_iter().filter(|id| !waits_for_another(facts, *id, member)) {
            check_source(facts, id, member)?;
        }
    }
    let is_deleting = |id: &Id| facts.timeline.of(*id).now().as_ref().is_some_and(|version| version.deleting);
    let has_cause = |id: &Id| match id {
        Id::Definition => facts.timeline.of(Id::One).now().is_some(),
        _ => (0..MEMBERS).any(|member| waits_for_another(facts, *id, member)),
    };
    match Id::ALL.into_iter().filter(is_deleting).find(|id| !has_cause(id)) {
        Some(id) => Broken::StuckDeletion.because(format!("{id:?} stays, with the status {}", facts.status(id))),
        None => Ok(()),
    }
}

/// A restart has changed nothing. It may drop kinds that the last process kept for fear of a late write.
pub fn check_unchanged(facts: Facts<'_>, before: &[Backup]) -> Check {
    // A new process may come upon a copy that the last one had no cause to look for.
    if facts.ledger.members.iter().any(|member| member.copies.values().any(|copy| copy.untracked)) {
        return Ok(());
    }
    // Agents are told of those.
    let drops_kinds = (0..MEMBERS).any(|member| {
        let old = before[HOST].get(&Key::new("MemberCluster", "", facts.name(member)));
        old.is_some_and(|old| old.json["status"]["kinds"] != facts.member_status(member)["kinds"])
    });
    for (before, store) in before.iter().zip(facts.stores) {
        let keys = before.keys().chain(store.objects().map(|(key, _)| key));
        for key in keys.filter(|key| !(drops_kinds && key.namespace.starts_with("fedsync-member"))) {
            let [old, new] = [before.get(key), store.get(key)].map(|object| object.map_or(&Value::Null, |it| &it.json));
            let [held, holds] = [before.get(key), store.get(key)].map(|it| it?.unpacked());
            let mut inner = changes(&held.unwrap_or_default(), &holds.unwrap_or_default(), "");
            // These follow from any other change of an order.
            inner.retain(|change| ![".label.", ".last_prune", ".bulk"].iter().any(|field| change.contains(field)));
            if let Some(change) =
                inner.into_iter().chain(changes(old, new, "")).find(|change| !is_harmless(key, change))
            {
                return Broken::WritesAtRest.because(format!("a restart changed {key}: {change}"));
            }
        }
    }
    Ok(())
}

fn is_harmless(key: &Key, change: &str) -> bool {
    let is_of_kinds = [".status.kinds", ".metadata.resourceVersion"].iter().any(|it| change.starts_with(it));
    key.kind == "Lease" || (key.kind == "MemberCluster" && is_of_kinds)
}

/// The status comes before the metadata, since it says more than the version does.
fn changes(old: &Value, new: &Value, path: &str) -> Vec<String> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Value::Object(a), Value::Object(b)) => {
            let fields = a.keys().rev().chain(b.keys().filter(|field| !a.contains_key(*field)));
            fields.flat_map(|field| changes(&old[field], &new[field], &format!("{path}.{field}"))).collect()
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).flat_map(|(old, new)| changes(old, new, &format!("{path}[]"))).collect()
        }
        _ => vec![format!("{path} was {old}, and is {new}")],
    }
}

/// Whether `dependsOn` rightly holds the source back. What it waits for is checked in its own turn.
fn waits_for_another(facts: Facts<'_>, id: Id, member: usize) -> bool {
    let view = view_now(facts.timeline, id, member);
    let dependency_of = |id| view_now(facts.timeline, id, member).settings()?.depends_on;
    match view.wish() {
        Wish::Objects { .. } => dependency_of(id).is_some_and(|other| facts.entry(other, member)["ready"] != true),
        Wish::Absent => false,
        _ => Id::SOURCES.into_iter().any(|it| dependency_of(it) == Some(id) && !facts.entry(it, member).is_null()),
    }
}

fn check_source(facts: Facts<'_>, id: Id, member: usize) -> Check {
    let (view, name) = (view_now(facts.timeline, id, member), facts.name(member));
    let (wish, entry) = (view.wish(), facts.entry(id, member));
    let (ledger, store) = (&facts.ledger.members[member], &facts.stores[member]);
    let mut has_all = true;
    for (key, value) in wish.objects() {
        let object = store.get(key);
        let is_right = object.is_some_and(|object| match ledger.owner_of(object) {
            Some(owner) if owner == id => object.value() == value_text(*value),
            Some(_) => true,
            None if object.label("fedsync.io/federation").is_some_and(|federation| federation != "default") => true,
            None => !(view.has(Flag::Adopt) && view.may_adopt()),
        });
        has_all &= object.is_some_and(|object| ledger.owner_of(object) == Some(id));
        // A resource that reads another waits while that one is not the source's.
        if !is_right && (has_all || key.name != "second") {
            return Broken::Convergence.because(format!("{key} in {name} is not as {id:?} wants; it says {entry}"));
        }
    }
    let mut left = ledger.copies_of(id).filter(|(key, _)| !wish.wants(key) && !may_be_overlooked(facts, member, key));
    if let Some((key, _)) = left.next().filter(|_| has_all || !view.has(Flag::Chained)) {
        return Broken::LeakedCopy.because(format!("{key} of {id:?} is left in {name}; it says {entry}"));
    }
    let is_true = match wish {
        _ if !entry["sourceHold"].is_null() => false,
        Wish::Objects { .. } if has_all => entry["state"] == "Synced" && entry["ready"] == true,
        Wish::Objects { .. } => entry["reason"] == "NotOwned",
        Wish::Elsewhere => entry.is_null() || entry["reason"] == "NotAllowed",
        _ => true,
    };
    if !is_true {
        return Broken::Convergence.because(format!("{id:?} says of {name}: {entry}"));
    }
    let is_own = |key: &&Key| store.get(key).is_some_and(|object| ledger.owner_of(object) == Some(id));
    let there =
        wish.objects().iter().map(|(key, _)| key).filter(is_own).map(|key| format!("{}/{}", key.kind, key.name));
    match shown_as_well(facts.status(id), entry).filter(|_| matches!(wish, Wish::Objects { .. })) {
        Some(shown) if shown != there.collect() => {
            Broken::FalseStatus.because(format!("{id:?} shows {shown:?} as well in {name}: {}", facts.status(id)))
        }
        _ => Ok(()),
    }
}

/// The objects that the status names for the member without a problem, as `Kind/name`. `None` if it does not say.
fn shown_as_well(status: &Value, entry: &Value) -> Option<BTreeSet<String>> {
    let mut omitted = BTreeSet::new();
    for run in entry["omittedObjects"].as_str().into_iter().flat_map(|runs| runs.split(',')) {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        omitted.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    let has_problem = |name: &Value| entry["problems"].as_array().into_iter().flatten().any(|it| it["object"] == *name);
    let names = status["objects"].as_array().into_iter().flatten().enumerate();
    let well =
        names.filter(|(at, name)| !omitted.contains(at) && !has_problem(name)).filter_map(|(_, name)| name.as_str());
    let well = well.filter_map(|name| Some(format!("{}/{}", name.split('/').next()?, name.rsplit('/').next()?)));
    entry["omitsObjects"].is_null().then(|| well.collect())
}
