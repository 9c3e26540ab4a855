//! Decides which entries stand in the head and which in packs, so that a change writes little and the packs stay few.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::{RawValue, to_raw_value};

use crate::agent::format::{
    EntryHeader, Envelope, Head, MemberSettings, OrderEntry, OrderSet, PackName, PackParts, SECRET_LIMIT, Unreadable,
    compress, part_name, unpack,
};

/// The most bytes of entries in the head, which every change sends again.
const RECENT_LIMIT: usize = 12 << 10;
const SMALLEST_PACK: usize = 48 << 10;
/// Packs grow with the whole, so that this many would hold it. As each is at least half full, there are up to twice as many.
const PACKS: usize = 32;

#[derive(Default)]
pub struct Packer {
    items: BTreeMap<String, Item>,
    packs: BTreeMap<u64, Pack>,
    parts: PackParts,
    packs_made: u64,
    /// The bytes of all entries, and of those in the head.
    total: usize,
    recent: usize,
}

struct Item {
    label: EntryHeader,
    bytes: usize,
    place: Place,
}

enum Place {
    Recent(Box<RawValue>),
    Packed { pack: u64, at: u32 },
}

struct Pack {
    name: PackName,
    /// The bytes of the entries that count.
    live: usize,
    /// A dead entry holds a Secret's values.
    is_tainted: bool,
}

impl Packer {
    /// What an earlier process has written.
    pub fn read(head: Head, parts: &PackParts) -> Result<Self, Unreadable> {
        let mut packer = Self::default();
        for name in head.packs {
            let (lines, pack) = (unpack(&name.parts, parts)?, packer.packs_made);
            packer.parts.extend(name.parts.iter().filter_map(|part| Some((part.clone(), parts.get(part)?.clone()))));
            let dead = BTreeSet::from_iter(name.dead.clone());
            packer.packs.insert(pack, Pack { name, live: 0, is_tainted: false });
            packer.packs_made += 1;
            for (at, line) in (0..).zip(&lines).filter(|(at, _)| !dead.contains(at)) {
                let OrderEntry { key, label, .. } = OrderEntry::read(line)?;
                packer.insert(key, Item { label, bytes: line.get().len(), place: Place::Packed { pack, at } });
            }
        }
        for line in head.recent {
            let OrderEntry { key, label, .. } = OrderEntry::read(&line)?;
            packer.insert(key, Item { label, bytes: line.get().len(), place: Place::Recent(line) });
        }
        Ok(packer)
    }

    pub fn label(&self, key: &str) -> Option<&EntryHeader> {
        self.items.get(key).map(|item| &item.label)
    }

    pub fn labels(&self) -> impl Iterator<Item = (&String, &EntryHeader)> {
        self.items.iter().map(|(key, item)| (key, &item.label))
    }

    pub fn part_names(&self) -> impl Iterator<Item = &String> {
        self.parts.keys()
    }

    pub fn put(&mut self, entry: OrderEntry<'_>) {
        let line = to_raw_value(&entry).unwrap_or_default();
        self.insert(entry.key, Item { label: entry.label, bytes: line.get().len(), place: Place::Recent(line) });
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        let Some(item) = self.items.remove(key) else { return false };
        self.total -= item.bytes;
        match item.place {
            Place::Recent(_) => self.recent -= item.bytes,
            Place::Packed { pack, at } => {
                if let Some(pack) = self.packs.get_mut(&pack) {
                    pack.name.dead.push(at);
                    pack.live -= item.bytes;
                    pack.is_tainted |= item.label.is_secret;
                }
            }
        }
        true
    }

    /// The bytes that wait to be packed, if they fill a pack.
    pub fn overflow(&self) -> Option<usize> {
        Some(self.recent).filter(|recent| *recent >= self.pack_size())
    }

    /// Moves the head's entries into a pack, with those of packs that are less than half full.
    pub fn pack(&mut self) {
        let size = self.pack_size();
        let mut sparse: Vec<(usize, u64)> = self.packs.iter().map(|(id, pack)| (pack.live, *id)).collect();
        sparse.retain(|(live, _)| *live < size / 2);
        sparse.sort();
        for (live, id) in sparse {
            let has_room = self.recent + live <= size || self.recent < size / 2;
            if has_room || self.packs.len() >= 2 * PACKS {
                self.dissolve(id);
            }
        }
        let recent = self.items.iter().filter(|(_, item)| matches!(item.place, Place::Recent(_)));
        let (mut left, mut keys, mut bytes) = (self.recent, Vec::new(), 0);
        for (key, length) in recent.map(|(key, item)| (key.clone(), item.bytes)).collect::<Vec<_>>() {
            keys.push(key);
            (bytes, left) = (bytes + length, left - length);
            if left == 0 || (bytes >= size && left >= size / 2) {
                self.seal(&std::mem::take(&mut keys));
                bytes = 0;
            }
        }
    }

    /// All that is to be stored, as edition `number`.
    pub fn order_set(&mut self, number: u64, settings: &MemberSettings) -> OrderSet {
        let spent = self.packs.iter().filter(|(_, pack)| pack.live == 0 || pack.is_tainted);
        spent.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.dissolve(id));
        if self.recent > RECENT_LIMIT {
            self.pack();
        }
        let recent = self.items.values().filter_map(|item| match &item.place {
            Place::Recent(line) => Some(line.clone()),
            Place::Packed { .. } => None,
        });
        let packs = self.packs.values().map(|pack| pack.name.clone()).collect();
        let head = Head { settings: Some(settings.clone()), packs, recent: recent.collect() };
        let named = BTreeSet::from_iter(head.part_names());
        self.parts.retain(|name, _| named.contains(name));
        OrderSet { head: Envelope::new(number, &head), parts: self.parts.clone() }
    }

    fn pack_size(&self) -> usize {
        SMALLEST_PACK.max(self.total / PACKS)
    }

    fn insert(&mut self, key: String, item: Item) {
        self.remove(&key);
        self.total += item.bytes;
        match item.place {
            Place::Recent(_) => self.recent += item.bytes,
            Place::Packed { pack, .. } => self.packs.get_mut(&pack).into_iter().for_each(|it| it.live += item.bytes),
        }
        self.items.insert(key, item);
    }

    /// Takes the entries of a pack back into the head.
    fn dissolve(&mut self, id: u64) {
        let Some(pack) = self.packs.remove(&id).filter(|pack| pack.live > 0) else { return };
        // It was unpacked when it was read, or was made here.
        let mut lines = unpack(&pack.name.parts, &self.parts).unwrap_or_default();
        for item in self.items.values_mut() {
            if let Place::Packed { pack, at } = item.place
                && let Some(line) = lines.get_mut(at as usize).filter(|_| pack == id)
            {
                item.place = Place::Recent(std::mem::take(line));
                self.recent += item.bytes;
            }
        }
    }

    fn seal(&mut self, keys: &[String]) {
        let (pack, mut lines, mut live) = (self.packs_made, Vec::new(), 0);
        for key in keys {
            let place = Place::Packed { pack, at: lines.len() as u32 };
            if let Some(Place::Recent(line)) = self.items.get_mut(key).map(|it| std::mem::replace(&mut it.place, place))
            {
                live += line.get().len();
                lines.push(line);
            }
        }
        let compressed = compress(&serde_json::to_vec(&lines).unwrap_or_default());
        let parts = compressed.chunks(SECRET_LIMIT).map(|part| (part_name(part), compressed.slice_ref(part)));
        let parts: Vec<_> = parts.collect();
        let name = PackName { parts: parts.iter().map(|(name, _)| name.clone()).collect(), dead: Vec::new() };
        self.parts.extend(parts);
        self.packs.insert(pack, Pack { name, live, is_tainted: false });
        (self.packs_made, self.recent) = (pack + 1, self.recent - live);
    }
}
