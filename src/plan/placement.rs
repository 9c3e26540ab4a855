//! Finds the members that a source must be planned for: those that it chooses, and those that may hold its copies.

use std::{collections::HashMap, sync::Arc};

use super::{
    chooser::{Chooser, Verdict, fallback_identity, identity},
    hold::SourceHold,
    member_placement::Origin,
    member_status::INVENTORY_UNKNOWN,
    note::Note,
    prune::{MemberFacts, PruneFacts},
    roster::{Enrolled, Roster},
    source::{PlacementResult, Source},
    spec::Content,
};
use crate::{
    api::{ClusterStatus, Reason, State},
    model::{Failure, printable, share},
    rules::{LastPrune, PlacementFacts},
    source::settings::check_placement,
};

/// A tenant can put any number of names on its record.
const MOST_DOUBTED: usize = 100;

/// By member, the last prune that was read from a status. Most sources have an equal one, which they then share.
pub type RecentPrunes = HashMap<Arc<str>, Arc<LastPrune>>;

/// Brings the source's members, and what holds for it as a whole, in line with its spec, its record and the roster.
pub fn place(source: &mut Source, roster: &Roster, recent: &mut RecentPrunes) {
    source.members.retain(|member| roster.members.contains_key(&member.name));
    open_recorded(source, roster);
    let (key, tenancy) = (source.key.clone(), roster.tenancy.as_ref());
    let account = identity(key.namespace(), &source.spec.cleanup, tenancy);
    let identity =
        account.clone().unwrap_or_else(|_| fallback_identity(key.namespace(), &source.spec.cleanup, tenancy));
    source.placement = PlacementResult { identity, ..PlacementResult::default() };
    let chosen = if source.is_deleting() { Ok(None) } else { choose(source, roster) };
    let deleting = source.is_deleting();
    for member in &mut source.members {
        let Some(enrolled) = roster.members.get(&member.name) else { continue };
        member.placed &= !deleting;
        member.denied = !roster.reaches(&key, enrolled);
        member.may_hold &= !enrolled.unused;
        member.slip = None;
        member.inherited &= !(member.placed && matches!(chosen, Ok(Some(_))));
    }
    if let Ok(Some(placement)) = &chosen {
        compare_with_last_prunes(source, placement, roster, recent);
    }
    refuse_doubted(source, roster);
    if !deleting {
        let content = match &source.spec.wanted().content {
            _ if let Some(refusal) = source.ledger.as_ref().and_then(|it| it.refusal.clone()) => Some(refusal.into()),
            Content::Failed(failure) => Some(failure.clone()),
            _ => None,
        };
        source.placement.failure = chosen.and(account).err().map(Box::new).or(content);
    }
}

/// Shows the members on record that may yet turn up in an inventory.
fn refuse_doubted(source: &mut Source, roster: &Roster) {
    let recorded = source.record.stored().members.iter();
    for (name, inventory) in
        recorded.filter_map(|name| Some((printable(name), roster.doubts(name)?))).take(MOST_DOUBTED)
    {
        let message =
            format!("it may hold copies, and may be a member of {inventory}, an inventory {INVENTORY_UNKNOWN}");
        source.placement.refused.retain(|(other, _)| *other != name);
        source.placement.refused.push((name, Note::new(State::Retrying, Reason::UnknownCluster, message)));
    }
}

/// Opens the members that may hold copies by what the host stores.
fn open_recorded(source: &mut Source, roster: &Roster) {
    let mut names = source.record.stored().members.to_vec();
    if !std::mem::replace(&mut source.resumed, true) {
        source.hold = SourceHold::resume(&source.status).map(Box::new);
        if names.is_empty() {
            names = without_record(source, roster);
        }
        // Copies that were only found are not on record. Until their worker tells of them again, the
        // source would be Synced on the word of the other members.
        let waits = |entry: &&ClusterStatus| {
            matches!(
                (entry.state, entry.reason),
                (State::Removing, Some(Reason::DependentsRemain | Reason::DeletesHeld))
                    | (State::Waiting, Some(Reason::UnknownCluster))
            )
        };
        let waiting = source.status.clusters.iter().filter(waits);
        let found: Vec<_> = waiting.filter_map(|entry| Some(roster.members.get_key_value(&*entry.name)?.0)).collect();
        for name in found.into_iter().filter(|name| !names.contains(name)) {
            source.open_member(name, Origin::Found).into_iter().for_each(|member| member.may_hold = true);
        }
    }
    for name in names.iter().filter_map(|name| Some(roster.members.get_key_value(name)?.0)) {
        source.open_member(name, Origin::Record).into_iter().for_each(|member| member.may_hold = true);
    }
}

/// Where copies may be if some tool has replaced the source's annotations.
fn without_record(source: &Source, roster: &Roster) -> Vec<Arc<str>> {
    let (entries, had_record) = (&source.status.clusters, source.record.has_finalizer());
    let status_is_whole = !entries.is_empty() && entries.len() >= source.status.totals.clusters as usize;
    // A source that never had a finalizer has entries too, but has written no revision.
    let shown = entries.iter().filter(|entry| !entry.revision.is_empty() || had_record);
    let reachable = roster.members.iter().filter(|(_, enrolled)| roster.reaches(&source.key, enrolled));
    let unsure = reachable.filter(|_| had_record && !status_is_whole).map(|(name, _)| name.clone());
    shown.map(|entry| entry.name.as_str().into()).chain(unsure).collect()
}

/// Places the source. Gives `None` if its settings cannot be read, and then leaves its members as they are.
fn choose(source: &mut Source, roster: &Roster) -> Result<Option<PlacementFacts>, Failure> {
    let Some(settings) = source.spec.settings.clone() else { return Ok(None) };
    let key = source.key.clone();
    let narrowed = source.spec.instance.as_ref().and_then(|instance| instance.placement.clone());
    let chooser = Chooser {
        placement: &settings.placement.choice,
        narrowed: narrowed.as_ref(),
        namespace: key.namespace(),
        tenancy: roster.tenancy.as_ref(),
    };
    check_placement(chooser.placement, chooser.narrowed)?;
    let named = chooser.named();
    let is_out = |it: &Enrolled| it.drained || (it.stands_by && !named.contains(&*it.cluster.name));
    let survey = chooser.survey(roster.members.values().map(|enrolled| (&*enrolled.cluster, is_out(enrolled))));

    source.members.iter_mut().for_each(|member| member.placed = false);
    for (name, verdict) in roster.members.keys().zip(survey.verdicts) {
        if verdict == Verdict::Chosen {
            let member = source.open_member(name, Origin::Placed);
            member.into_iter().for_each(|member| (member.placed, member.confirmed) = (true, true));
        } else if verdict == Verdict::Denied && (survey.facts.chooses_none || named.contains(&**name)) {
            let message = format!("no tenancy rule lets namespace {} reach this cluster", key.namespace());
            source.placement.refused.push((name.to_string(), Note::new(State::Failed, Reason::NotAllowed, message)));
        }
    }
    for name in chooser.unknown(|name| roster.members.contains_key(name)) {
        // Other words for a fleet without inventories would rewrite its statuses at an upgrade.
        let message = match roster.members.values().any(|enrolled| enrolled.origin.is_some()) {
            true => "no cluster of this name is registered, in fedsync's config file or by an inventory",
            false => "no cluster of this name is registered in fedsync's config file",
        };
        source.placement.refused.push((printable(name), Note::new(State::Retrying, Reason::UnknownCluster, message)));
    }
    source.placement.names_unknown = !survey.facts.unknown.is_empty();
    source.placement.wants_none = survey.facts.wants_none;
    Ok(Some(survey.facts))
}

/// Gives each member the inputs for its order, and finds those that a slip has left.
fn compare_with_last_prunes(
    source: &mut Source,
    placement: &PlacementFacts,
    roster: &Roster,
    recent: &mut RecentPrunes,
) {
    let spec = &source.spec;
    // Without a revision the inputs are not all known, and nothing is removed.
    let Some(revision) = spec.revision() else { return };
    let facts = PruneFacts::new(&source.key, spec.generation, revision.id(), &spec.wanted().inputs, placement);
    for member in &mut source.members {
        let Some(enrolled) = roster.members.get(&member.name) else { continue };
        let name = member.name.clone();
        let here = MemberFacts {
            name: &name,
            labels: enrolled.labels_input,
            placed: member.placed,
            excluded: enrolled.drained || member.denied,
            relabelled: enrolled.relabelled,
        };
        member.set_inputs(facts.inputs(&here));
        let last = member.last_prune.get_or_insert_with(|| {
            let (last, is_assumed) = match source.status.entry(&name) {
                None if member.origin == Origin::Found => (facts.never_pruned(), false),
                entry => (facts.last_prune(&source.status, &here), entry.is_some_and(|it| it.pruned_inputs.is_empty())),
            };
            member.inputs_changed |= is_assumed && last.generation > 0 && member.inputs.changed_since(&last.inputs);
            let mut last = Arc::new(last);
            share(&mut last, recent.entry(name.clone()).or_default());
            last
        });
        member.slip = facts.slip(last, &here);
    }
}
