//! Checks the statuses once nothing has moved for long enough that they must be true.

use super::{
    facts::{Facts, holds, listed_copies},
    ledger::stamp_of,
    violation::{Broken, Check},
    wishes::{View, Window, Wish, unknown_names, view_now, views},
};
use crate::sim::{
    links::Trouble,
    server::{Key, Object},
    specs::{CONFIG_MAP, DEPLOYMENT, Flag, Id, MEMBERS, TYPOS, value_text},
    timeline::SECOND,
};

/// Whether the source is truly Synced in a member that fedsync can see.
pub fn check_synced(facts: Facts<'_>, id: Id, member: usize) -> Check<bool> {
    let (view, status, name) = (view_now(facts.timeline, id, member), facts.status(id), facts.name(member));
    // Nothing follows the instances of a definition that is gone.
    let Some(source) = view.source.filter(|_| view.settings().is_some()) else { return Ok(false) };
    let (wish, synced) = (view.wish(), facts.entry(id, member)["state"] == "Synced");
    let claimed = synced || (holds(status, "Synced") && wish != Wish::Elsewhere);
    if !claimed || source.deleting {
        return Ok(false);
    }
    if status["observedGeneration"] != source.generation {
        return Broken::FalseStatus.because(format!("the status of {id:?} is of another generation"));
    }
    if !matches!(wish, Wish::Objects { complete: true, .. }) && (synced || view.is_chosen()) {
        return Broken::FalseStatus.because(format!("{id:?} is Synced in {name}, but its wish is {wish:?}"));
    }
    match difference(facts, id, member, &wish).filter(|_| view.is_chosen()) {
        Some(difference) => Broken::FalseStatus.because(format!("{id:?} is Synced in {name}, but {difference}")),
        None => Ok(synced),
    }
}

/// How the source's copies differ from its wish.
fn difference(facts: Facts<'_>, id: Id, member: usize, wish: &Wish) -> Option<String> {
    let (ledger, store) = (&facts.ledger.members[member], &facts.stores[member]);
    for (key, value) in wish.objects() {
        let own = store.get(key).filter(|object| ledger.owner_of(object) == Some(id));
        if own.is_none_or(|object| object.value() != value_text(*value) || object.is_deleting()) {
            return Some(format!("{key} is not as it wants"));
        }
    }
    let is_excused = |key| may_be_overlooked(facts, member, key) || is_hidden_stray(facts, member, key);
    let mut left = ledger.copies_of(id).filter(|(key, _)| !wish.wants(key) && !is_excused(*key));
    left.next().map(|(key, _)| format!("{key} is left"))
}

/// Whether a copy is on its way out, or fedsync need not know of it.
pub fn may_be_overlooked(facts: Facts<'_>, member: usize, key: &Key) -> bool {
    let ledger = &facts.ledger.members[member];
    let (copy, object) = (&ledger.copies[key], facts.stores[member].get(key).expect("the ledger follows the store"));
    facts.is_lost(member, copy) || object.is_deleting() || (ledger.lost_kinds && is_stray(facts, copy.owner, object))
}

/// Whether the source that wrote the copy is gone, though another may have its name by now.
fn is_stray(facts: Facts<'_>, owner: Id, object: &Object) -> bool {
    facts.timeline.of(owner).now().as_ref().is_none_or(|it| it.uid != stamp_of(object).0)
}

/// Whether an earlier source of the same name left the copy, in a kind that cannot be listed and that this one never had.
fn is_hidden_stray(facts: Facts<'_>, member: usize, key: &Key) -> bool {
    let owner = facts.ledger.members[member].copies[key].owner;
    let is_hidden = match facts.links[member].trouble() {
        Some(Trouble::Forbid(resource)) => resource == format!("{}s", key.kind.to_lowercase()),
        Some(Trouble::BrokenGroup(_)) => key.kind == DEPLOYMENT,
        _ => false,
    };
    let recorded = &facts.ledger.records[owner as usize].now().kinds;
    is_hidden
        && !recorded.iter().flatten().any(|kind| kind.split('.').next() == Some(&key.kind))
        && facts.stores[member].get(key).is_some_and(|object| is_stray(facts, owner, object))
}

/// A member that fedsync cannot see is not Ready, and nothing is Synced there that is not so.
pub fn check_not_ready(facts: Facts<'_>, member: usize) -> Check {
    if matches!(facts.links[member].trouble(), Some(Trouble::Forbid(_) | Trouble::BrokenGroup(_)))
        && let Some(violation) = Id::SOURCES.into_iter().find_map(|id| check_synced(facts, id, member).err())
    {
        return Broken::BlindButSynced.because(violation.detail);
    }

    // A heartbeat that hangs may still land after ten seconds, and counts for forty.
    let is_overdue = facts.now > facts.links[member].since() + 51 * SECOND;
    let has_agent = facts.timeline.config.now().members[member].has_agent;
    let is_unseen = |trouble: Trouble| trouble.is_outage() || (has_agent && is_overdue && trouble.silences_agent());
    if facts.links[member].trouble().is_some_and(is_unseen) && holds(facts.member_status(member), "Ready") {
        return Broken::FalseStatus.because(format!("{} is Ready, and no request reaches it", facts.name(member)));
    }
    Ok(())
}

/// Whether the source has had no business in the member since it was last seen to have left.
fn has_stayed_away(facts: Facts<'_>, id: Id, member: usize) -> bool {
    let Some(vacated) = facts.ledger.members[member].vacated.get(&id) else { return false };
    let chooses = |view: View<'_>| view.source.is_some() && view.is_chosen();
    !facts.ledger.record_changed.contains_key(&id)
        && !views(facts.timeline, id, member, Window::since(*vacated)).any(chooses)
}

pub fn check_absent(facts: Facts<'_>, id: Id, member: usize) -> Check {
    if facts.entry(id, member)["state"] == "Removing" && has_stayed_away(facts, id, member) {
        return Broken::FalseStatus
            .because(format!("{id:?} is Removing in {}, where it never was", facts.name(member)));
    }
    Ok(())
}

/// A source that is being deleted is still there only if something of its own holds it up.
pub fn check_deletion(facts: Facts<'_>, id: Id) -> Check {
    let view = view_now(facts.timeline, id, 0);
    if view.wish() != Wish::Deleting || view.settings().is_none() || (0..MEMBERS).any(|it| holds_up(facts, id, it)) {
        return Ok(());
    }
    Broken::StuckDeletion.because(format!("nothing holds {id:?} up, and its status is {}", facts.status(id)))
}

fn holds_up(facts: Facts<'_>, id: Id, member: usize) -> bool {
    if has_stayed_away(facts, id, member) {
        return false;
    }
    let Facts { timeline, ledger, .. } = facts;
    let ever_had = |kind| {
        let specs = [id, if id == Id::One { Id::Definition } else { id }].map(|id| timeline.of(id).since(0));
        specs.into_iter().flatten().flatten().any(|it| it.spec.resources.iter().any(|it| it.kind == kind))
    };
    // A record says nothing of the kinds in a member that it knows only by a former name.
    let is_renamed = timeline.config.now().members[member].renamings > 0 && !facts.is_recorded(id, member);
    let impaired = match facts.links[member].trouble() {
        Some(Trouble::BrokenGroup(_)) => ever_had(DEPLOYMENT) || is_renamed || ledger.record_changed.contains_key(&id),
        trouble => trouble.is_some() || !facts.links[member].is_calm(facts.now),
    };
    let stays = |(key, _): (&Key, _)| {
        let object = facts.stores[member].get(key).expect("the ledger follows the store");
        let outdated = timeline.of(id).now().as_ref().is_some_and(|source| {
            let (uid, generation) = stamp_of(object);
            uid != source.uid || generation > source.generation
        });
        let has_heir = Id::SOURCES.into_iter().any(|other| view_now(timeline, other, member).wish().wants(key));
        outdated || has_heir || object.is_deleting() || object.annotation("fedsync.io/suspend").is_some()
    };
    let troubled = !facts.links[member].is_calm(facts.now) || timeline.config.now().members[member].suspend;
    let depends = |other: Id| {
        let view = view_now(timeline, other, member);
        // While a definition cannot be used, what it last said stands.
        let holder = if other == Id::One { Id::Definition } else { other };
        let since = if other == Id::One { 0 } else { facts.now };
        let names = timeline.of(holder).since(since).flatten().any(|it| it.spec.depends_on == Some(id));
        let present = ledger.members[member].copies_of(other).next().is_some() || view.may_reach() || troubled;
        view.source.is_some() && names && present
    };
    impaired
        || timeline.config.now().members[member].suspend
        || ledger.members[member].copies_of(id).any(stays)
        || Id::SOURCES.into_iter().any(depends)
}

/// A hold has a cause: something changed besides the source, or an edit did not work out.
pub fn check_holds(facts: Facts<'_>, member: usize) -> Check {
    let Facts { timeline, ledger, .. } = facts;
    for (_, id, key) in listed_copies(&facts.member_status(member)["heldDeletes"]) {
        let Some(&since) = ledger.members[member].checkpoints.get(&id) else { continue };
        let Some(source) = timeline.of(id).now() else { continue };
        let only_edited = views(timeline, id, member, Window::since(since))
            .all(|view| view.inputs_made < since && view.source.is_some_and(|it| it.uid == source.uid));
        let was_known = ledger.members[member].copies.get(&key).is_some_and(|it| it.since < since && !it.untracked);
        let is_own = facts.stores[member].get(&key).is_some_and(|object| stamp_of(object).0 == source.uid);
        if only_edited && was_known && is_own {
            return Broken::NeedlessHold.because(format!("{key} is held, though only {id:?} itself was edited"));
        }
    }
    for id in Id::SOURCES {
        let view = view_now(timeline, id, member);
        let mut held = listed_copies(&facts.status(id)["heldDeletes"]).filter(|(at, ..)| *at == Some(member));
        let is_idle = view.is_suspended()
            || view.config.members[member].suspend
            || view.settings().is_none_or(|settings| settings.depends_on.is_some());
        if !is_idle && let Some((.., key)) = held.find(|(.., key)| !has_cause(facts, &view, key)) {
            return Broken::NeedlessHold.because(format!("{id:?} holds {key} in {}", facts.name(member)));
        }
    }
    Ok(())
}

/// Whether a slip or a missing replacement can explain that the source holds a copy.
fn has_cause(facts: Facts<'_>, view: &View<'_>, held: &Key) -> bool {
    let (store, ledger) = (&facts.stores[view.member], &facts.ledger.members[view.member]);
    let own_policy = store.get(held).and_then(|held| held.annotation("fedsync.io/deletion-policy"));
    let has_heir = Id::SOURCES.into_iter().any(|id| {
        views(facts.timeline, id, view.member, Window::since(0)).any(|it| id != view.id && it.wish().wants(held))
    });
    let is_overdrawn = store.quota_usage("shop").is_some_and(|(used, hard)| used > hard);
    let frees_room = view.orphans(held, own_policy) == Some(false) && !has_heir && !is_overdrawn;
    let mut manifests = view.settings().into_iter().flat_map(|settings| &settings.resources);
    let has_mistyped_kind = manifests.any(|manifest| TYPOS.iter().any(|(_, wrong)| manifest.kind == *wrong));
    match view.wish() {
        Wish::Elsewhere => {
            view.may_choose_none(facts.timeline)
                || view.placements().any(|it| unknown_names(it, view.config).next().is_some())
        }
        // A kind that is not served may be cluster-scoped, so its object is missing even if no namespace is chosen.
        Wish::Objects { .. } if view.has(Flag::NamespaceSelector) && has_mistyped_kind => true,
        Wish::Objects { objects, complete: true } => objects.iter().any(|(key, value)| {
            let is_counted = |key: &Key| key.kind == CONFIG_MAP && key.namespace == "shop";
            let cured_by_deleting =
                frees_room && *ledger.has_quota.now() && is_counted(key) && is_counted(held) && value.is_some();
            match store.get(key) {
                None => !cured_by_deleting || view.has(Flag::Chained),
                Some(object) => ledger.owner_of(object) != Some(view.id) || object.is_deleting(),
            }
        }),
        Wish::Deleting => false,
        _ => true,
    }
}
