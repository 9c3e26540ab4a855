//! Finds what has changed from one head to the next, and makes instructions of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use serde_json::value::RawValue;

use crate::{
    agent::format::{CutOrder, EntryKind, Head, OrderEntry, PackParts, Unreadable, unpack},
    api::Reason,
    model::{Failure, Hash, SourceKey},
    protocol::Instruction,
    render::{Blueprint, CutBlueprint},
};

#[derive(Default, Clone)]
pub struct OrderReader {
    /// The id of each entry that has been given out.
    known: HashMap<Arc<str>, u64>,
    /// By their parts.
    packs: HashMap<Vec<String>, Entries>,
    blueprints: BTreeMap<String, Result<Arc<Blueprint>, Failure>>,
}

/// The keys and ids of what a pack holds.
type Entries = Arc<[(Arc<str>, u64)]>;

/// An entry that cannot be built gives its id and why.
pub type OrderChange = (SourceKey, Result<Instruction, (u64, Failure)>);

impl OrderReader {
    /// Whether reading `head` unpacks or compiles anything.
    pub fn is_costly(&self, head: &Head) -> bool {
        let is_new = |entry: OrderEntry<'_>| {
            entry.label.sort == EntryKind::Blueprint && !self.blueprints.contains_key(&entry.key)
        };
        head.packs.iter().any(|pack| !self.packs.contains_key(&pack.parts))
            || head.recent.iter().filter_map(|line| OrderEntry::read(line).ok()).any(is_new)
    }

    /// After an error, it is as it was.
    pub fn read(&mut self, head: &Head, parts: &PackParts, now: Instant) -> Result<Vec<OrderChange>, Unreadable> {
        let mut next = Self { blueprints: self.blueprints.clone(), ..Self::default() };
        let (mut changes, mut instances) = (Vec::new(), Vec::<Box<RawValue>>::new());
        let mut take = |next: &mut Self, line: &RawValue| {
            let entry = OrderEntry::read(line)?;
            // Its blueprint may stand in a later pack.
            match entry.label.blueprints.iter().all(|name| next.blueprints.contains_key(name)) {
                true => changes.extend(next.build(entry, now)),
                false => instances.push(line.to_owned()),
            }
            Ok(())
        };
        for pack in &head.packs {
            let (dead, mut lines) = (BTreeSet::from_iter(&pack.dead), None);
            let index = match self.packs.get(&pack.parts) {
                Some(index) => index.clone(),
                None => lines
                    .insert(unpack(&pack.parts, parts)?)
                    .iter()
                    .map(|line| self.identify(line))
                    .collect::<Result<_, _>>()?,
            };
            for (at, (key, id)) in (0..).zip(&*index).filter(|(at, _)| !dead.contains(at)) {
                next.known.insert(key.clone(), *id);
                if self.known.get(key) != Some(id) {
                    let lines = match &mut lines {
                        Some(lines) => lines,
                        none => none.insert(unpack(&pack.parts, parts)?),
                    };
                    take(&mut next, lines.get(at as usize).ok_or(Unreadable::Damaged)?)?;
                }
            }
            next.packs.insert(pack.parts.clone(), index);
        }
        for line in &head.recent {
            let (key, id) = self.identify(line)?;
            if self.known.get(&key) != Some(&id) {
                take(&mut next, line)?;
            }
            next.known.insert(key, id);
        }
        for line in &instances {
            changes.extend(next.build(OrderEntry::read(line)?, now));
        }
        let gone = self.known.keys().filter(|key| !next.known.contains_key(*key)).filter_map(|key| key.parse().ok());
        changes.extend(BTreeSet::from_iter(gone).into_iter().map(|source| (source, Ok(Instruction::Withdraw))));
        next.blueprints.retain(|name, _| next.known.contains_key(name.as_str()));
        *self = next;
        Ok(changes)
    }

    fn identify(&self, line: &RawValue) -> Result<(Arc<str>, u64), Unreadable> {
        let OrderEntry { key, label, .. } = OrderEntry::read(line)?;
        Ok((self.known.get_key_value(key.as_str()).map_or_else(|| key.into(), |(known, _)| known.clone()), label.id))
    }

    /// What one release cannot build of another's holds up only its own source.
    fn build(&mut self, OrderEntry { key, label, body }: OrderEntry<'_>, now: Instant) -> Option<OrderChange> {
        let skew = |why: &str| {
            let version = env!("CARGO_PKG_VERSION");
            Failure::new(
                Reason::VersionSkew,
                format!("the agent ({version}) cannot build the order; upgrade it: {why}"),
            )
        };
        // serde's own message may quote the order.
        let unknown = |_| Failure::new(Reason::VersionSkew, "it is of an unknown form");
        if label.sort == EntryKind::Blueprint {
            let cut = serde_json::from_str::<CutBlueprint>(body.get()).map_err(unknown);
            let blueprint = cut.and_then(|cut| cut.restore(Hash::of_bytes(key.as_bytes())));
            self.blueprints.insert(key, blueprint);
            return None;
        }
        let source: SourceKey = key.parse().ok()?;
        if label.sort == EntryKind::Missing {
            return Some((source, Ok(Instruction::SourceMissing)));
        }
        let cut = serde_json::from_str::<CutOrder>(body.get()).map_err(unknown);
        let order = cut.and_then(|cut| cut.restore((&source, &label), &self.blueprints, now));
        Some((source, order.map(Instruction::Order).map_err(|why| (label.id, skew(&why.message)))))
    }
}
