//! Asks the oracle about the statuses when nothing moves, and notes in its ledger what can be relied on from then.

use super::{
    inventory,
    links::{RECOVERY, Trouble, Uplink},
    oracle::{check_absent, check_deletion, check_holds, check_not_ready, check_synced, listed_copies, view_now},
    shipping,
    specs::{HOST, Id, MEMBERS},
    timeline::{SECOND, Time},
    world::World,
};

/// How long fedsync gets to catch up with a change when nothing is in its way.
pub const SETTLE: Time = 6 * SECOND;
/// The same with a member in trouble, or where a backoff may have to run out.
pub const REST: Time = RECOVERY + SETTLE;

/// `quiet` is how long ago the last action was. fedsync has been running since.
pub fn audit(world: &mut World, quiet: Time) {
    inventory::follow_time(world);
    let now = world.now();
    let calm = world.links.each_ref().map(|link| link.is_calm(now));
    let erratic = world
        .links
        .iter()
        .any(|link| matches!(link.trouble(), Some(Trouble::Flaky | Trouble::Lag(_) | Trouble::Uplink(Uplink::Flaky))));
    let rested = quiet >= REST && calm[HOST] && !erratic;
    if !rested && (quiet < SETTLE || calm.contains(&false)) {
        return;
    }
    for (member, is_calm) in calm.into_iter().enumerate().take(MEMBERS) {
        world.check(check_not_ready(world.facts(), member));
        for id in Id::SOURCES {
            world.check(check_absent(world.facts(), id, member));
        }
        if is_calm {
            audit_member(world, member, rested);
        }
    }
    if !calm.contains(&false) {
        world.check(shipping::check_at_rest(world));
    }
    for id in Id::SOURCES.into_iter().filter(|_| rested) {
        world.check(check_deletion(world.facts(), id));
    }
}

fn audit_member(world: &mut World, member: usize, rested: bool) {
    let now = world.now();
    if rested {
        world.check(check_holds(world.facts(), member));
    }
    for (_, id, key) in listed_copies(&world.facts().member_status(member)["heldDeletes"]).collect::<Vec<_>>() {
        let stored = world.facts().entry(id, member)["heldDeletes"].is_number();
        if let Some(copy) = world.ledger.members[member].copies.get_mut(&key).filter(|_| stored) {
            copy.held_at = Some(now);
        }
    }
    for id in Id::SOURCES {
        let is_listed = !world.facts().entry(id, member).is_null() || world.facts().is_recorded(id, member);
        let synced = world.check(check_synced(world.facts(), id, member)) == Some(true);
        let is_offered = |field| listed_copies(&world.facts().member_status(member)[field]).any(|(_, of, _)| of == id);
        let is_offered = is_offered("heldDeletes") || is_offered("strays");
        let (wish, ledger) = (view_now(&world.timeline, id, member).wish(), &mut world.ledger.members[member]);
        if synced && ledger.copies_of(id).all(|(_, copy)| copy.since + SECOND < now) {
            // The next action comes at this very instant, and must count as later.
            ledger.checkpoints.insert(id, now - 1);
            ledger.approved.retain(|(_, of, _)| *of != id);
            ledger.copies.iter_mut().filter(|(key, _)| wish.wants(key)).for_each(|(_, copy)| copy.untracked = false);
        }
        if !is_listed && !is_offered && ledger.copies_of(id).next().is_none() {
            ledger.vacated.insert(id, now);
        }
    }
}
