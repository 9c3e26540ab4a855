//! Finds the members that a source must be planned for: those that it chooses, and those that may hold its copies.

use std::sync::Arc;

use super::{
    chooser::{Chooser, Verdict, fallback_identity, identity},
    note::Note,
    roster::{Enrolled, Roster},
    source::{PlacementResult, Source},
    spec::Content,
};
use crate::{
    api::{Reason, State},
    config::Tenancy,
    model::{Failure, printable},
    source::settings::check_placement,
};

/// Gives the source a slot for each member that is chosen or may hold its copies, and a fresh placement.
pub fn place(source: &mut Source, roster: &Roster) {
    source.members.retain(|slot| roster.members.contains_key(&slot.name));
    resume(source, roster);
    let mut placement =
        PlacementResult { rollout_and_split: source.placement.rollout_and_split.take(), ..PlacementResult::default() };
    let key = source.key.clone();
    let tenancy = roster.tenancy.as_ref();
    let account = identity(key.namespace(), &source.spec.cleanup, tenancy);
    placement.identity =
        account.clone().unwrap_or_else(|_| fallback_identity(key.namespace(), &source.spec.cleanup, tenancy));

    if source.is_deleting() {
        source.members.iter_mut().for_each(|slot| slot.placed = false);
    } else {
        let placed = choose(source, roster, &mut placement);
        let content = match &source.spec.content {
            Content::Failed(failure) => Some(failure.clone()),
            _ => None,
        };
        placement.failure = placed.and(account).err().map(Box::new).or(content);
    }
    source.placement = placement;
}

/// Opens the slots that the host's record calls for. It comes before anything that may change them.
pub fn resume(source: &mut Source, roster: &Roster) {
    let mut holders = source.record.members.clone();
    if source.members.is_empty() && source.record.finalizer && holders.is_empty() {
        // Some tool has replaced the annotations. The status still knows.
        let written = source.status.clusters.iter().filter(|entry| !entry.revision.is_empty());
        holders.extend(written.map(|entry| entry.name.as_str().into()));
    }
    for (name, member) in holders.iter().filter_map(|name| roster.members.get_key_value(name)) {
        if let Some(slot) = source.open_member(name) {
            slot.may_hold = !member.unused;
        }
    }
}

fn choose(source: &mut Source, roster: &Roster, placement: &mut PlacementResult) -> Result<(), Failure> {
    let Some(settings) = source.spec.settings.clone() else {
        return Ok(());
    };
    let key = source.key.clone();
    let narrowed = source.spec.instance.as_ref().and_then(|instance| instance.placement.clone());
    let chooser = Chooser {
        placement: &settings.placement.choice,
        narrowed: narrowed.as_ref(),
        namespace: key.namespace(),
        tenancy: roster.tenancy.as_ref(),
    };
    check_placement(chooser.placement, chooser.narrowed)?;

    let mut denied = Vec::new();
    for (name, member) in &roster.members {
        let verdict = chooser.verdict(&member.cluster, member.drained);
        if verdict == Verdict::Denied {
            denied.push(name);
        }
        let may_adopt = |tenancy: &Tenancy| tenancy.may_adopt(key.namespace(), &member.cluster);
        mark(source, name, member, verdict, settings.adopt && !chooser.binding().is_none_or(may_adopt));
    }

    let named = chooser.named();
    let nowhere = !source.members.iter().any(|slot| slot.placed);
    for name in denied.into_iter().filter(|name| nowhere || named.contains(&***name)) {
        let message = format!("no tenancy rule lets namespace {} reach this cluster", key.namespace());
        placement.refused.push((name.to_string(), Note::new(State::Failed, Reason::NotAllowed, message)));
    }
    for name in chooser.unknown(|name| roster.members.contains_key(name)) {
        let message = "no cluster of this name is registered in fedsync's config file";
        placement.refused.push((printable(name), Note::new(State::Retrying, Reason::UnknownCluster, message)));
    }
    placement.names_unknown = chooser.lists().flatten().any(|name| !roster.members.contains_key(name.as_str()));
    placement.wants_none = chooser.wants_none();
    Ok(())
}

fn mark(source: &mut Source, name: &Arc<str>, member: &Enrolled, verdict: Verdict, adoption_denied: bool) {
    let (generation, chosen) = (source.spec.generation, verdict == Verdict::Chosen);
    if !chosen && source.member(name).is_none() {
        return;
    }
    let Some(slot) = source.open_member(name) else { return };
    if chosen {
        slot.placed_at = generation;
    } else {
        // The spec as it stands would keep the copies, so it is not what takes them away.
        let same_spec = slot.placed && slot.placed_at == generation;
        slot.unasked |= same_spec || matches!(verdict, Verdict::Drained | Verdict::Denied);
    }
    slot.placed = chosen;
    slot.may_hold &= !member.unused;
    slot.adoption_denied = adoption_denied;
}
