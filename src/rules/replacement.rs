//! Whether the objects that an edit brought have arrived, so that those it dropped may go.
//!
//! Nothing tells a rename from an unrelated addition and removal, so each new object holds every prune.

use std::collections::BTreeSet;

use super::{LastPrune, LiveCopy, Safeguard};
use crate::{
    api::Reason,
    model::{Failure, Hint, ObjectKey, Scope, SourceKey},
};

/// An object that was first wanted since the last finished prune, and is not in the member.
#[derive(Debug, Clone, Copy)]
pub struct Awaited<'a> {
    pub key: &'a ObjectKey,
    /// `None` until it has been tried.
    pub refusal: Option<&'a Failure>,
    /// It is the copy of another source, which no longer wants it.
    pub let_go: bool,
}

/// A copy that the source no longer wants.
#[derive(Debug, Clone, Copy)]
pub struct Unwanted<'a> {
    pub key: &'a ObjectKey,
    pub live: &'a LiveCopy,
    /// By its policy. Orphaning it would free nothing.
    pub deletes: bool,
    /// Another source wants it.
    pub has_heir: bool,
}

/// What one source's prune in one member waits for.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Replacements {
    #[default]
    Arrived,
    UnderWay,
    Refused {
        key: ObjectKey,
        reason: Reason,
        /// The copies that may go all the same, since they are what is in the way.
        in_the_way: BTreeSet<ObjectKey>,
    },
}

/// Whether a source lacks an object that it wants. `live` is what has that name.
pub fn is_missing(source: &SourceKey, live: Option<&LiveCopy>) -> bool {
    !live.is_some_and(|live| live.owner() == Some(source) && !live.terminating)
}

/// Whether a missing object holds the prune: one that was missing at the last prune too does not.
pub fn is_first_wanted(key: &ObjectKey, last: Option<&LastPrune>) -> bool {
    !last.is_some_and(|last| last.missing.contains(key))
}

/// Whether the prune may go on.
pub fn judge_replacements(awaited: &[Awaited<'_>], unwanted: &[Unwanted<'_>]) -> Replacements {
    if awaited.is_empty() || !Safeguard::Replacement.is_on() {
        return Replacements::Arrived;
    }
    if awaited.iter().any(|object| object.refusal.is_none()) {
        return Replacements::UnderWay;
    }
    let refused = |wanted: &Awaited<'_>, in_the_way| Replacements::Refused {
        key: wanted.key.clone(),
        reason: wanted.refusal.map_or(Reason::Unknown, |refusal| refusal.reason),
        in_the_way,
    };
    let (mut in_the_way, mut quotas) = (BTreeSet::new(), BTreeSet::new());
    for wanted in awaited {
        // A quota refuses many objects alike, and asking about each would take the square of their number.
        let quota = wanted.refusal.map(|refusal| &refusal.scope).filter(|scope| matches!(scope, Scope::Quota { .. }));
        if quota.is_some_and(|quota| !quotas.insert((quota, wanted.key.kind()))) {
            continue;
        }
        let cures: Vec<_> = unwanted.iter().filter(|copy| is_in_the_way(copy, wanted)).collect();
        // Making room for the others would cost copies and still not let the edit land.
        if !is_enough(&cures, wanted) {
            return refused(wanted, BTreeSet::new());
        }
        in_the_way.extend(cures.iter().map(|copy| copy.key.clone()));
    }
    awaited.first().map_or(Replacements::Arrived, |wanted| refused(wanted, in_the_way))
}

/// Whether letting the copy go frees some of what `wanted` was refused for.
pub fn is_in_the_way(copy: &Unwanted<'_>, wanted: &Awaited<'_>) -> bool {
    let Unwanted { key, live, deletes, has_heir } = *copy;
    match wanted.refusal.map(|refusal| (&refusal.scope, &refusal.hint)) {
        // Two sources that swap objects would each wait for the other. Handing one over loses nothing.
        _ if wanted.let_go => has_heir,
        _ if key.kind() != wanted.key.kind() || !deletes || has_heir => false,
        Some((Scope::Quota { namespace, .. }, Hint::Quota(shortages))) => {
            key.namespace() == &**namespace && shortages.iter().any(|short| is_counted(live, &short.resource))
        }
        Some((_, Hint::Addresses(taken))) => taken.iter().any(|address| holds(live, address)),
        _ => false,
    }
}

/// Whether `wanted` can land once the `cures` have gone.
fn is_enough(cures: &[&Unwanted<'_>], wanted: &Awaited<'_>) -> bool {
    match wanted.refusal.map(|refusal| &refusal.hint) {
        // A copy is taken to use as much as its replacement asks for, which is exact for a limit on their number.
        Some(Hint::Quota(shortages)) if !cures.is_empty() => shortages.iter().all(|short| {
            let freed = cures.iter().filter(|copy| is_counted(copy.live, &short.resource)).count();
            short.used.saturating_add(short.requested.saturating_mul(1 - freed as i128)) <= short.limit
        }),
        Some(Hint::Addresses(taken)) => taken.iter().all(|address| cures.iter().any(|copy| holds(copy.live, address))),
        _ => !cures.is_empty(),
    }
}

fn holds(live: &LiveCopy, address: &String) -> bool {
    live.allocated().is_some_and(|it| it.ips.contains(address) || it.node_ports.contains(address))
}

/// Whether a quota on `resource` counts this object, given that it counts some of its kind.
fn is_counted(live: &LiveCopy, resource: &str) -> bool {
    let allocated = live.allocated();
    match (resource, resource.split_once(".storageclass.storage.k8s.io/")) {
        ("services.nodeports", _) => allocated.is_some_and(|it| !it.node_ports.is_empty()),
        ("services.loadbalancers", _) => allocated.is_some_and(|it| it.load_balancer),
        (_, Some((class, _))) => allocated.is_some_and(|it| it.storage_class == class),
        _ => true,
    }
}
