//! All orders for one member: a head, and the packs that it names. Writing the head puts them into effect together.
//!
//! The latest entries stand in the head itself, so that an edit is one small write. A pack never changes.

use std::{collections::BTreeMap, io::Read, sync::Arc, time::Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::envelope::{Envelope, Unreadable, decompress};
use crate::{
    api::is_default,
    model::{Cluster, Failure, GroupKind, Hash, Inputs, SourceKey, Tuning},
    protocol::{ApplyOptions, Assignment, Control, Order},
    render::{Blueprint, CutRevision, Revision},
    rules::LastPrune,
};

/// The name of the head's Secret on the host, and the label of that and of the packs' parts.
pub const ORDERS: &str = "orders";
/// The most that a head or a pack may unpack to.
const UNPACKED_LIMIT: usize = 256 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Head {
    /// `None` tells the agent to let go of the member.
    #[serde(rename = "mandate")]
    pub settings: Option<MemberSettings>,
    pub packs: Vec<PackName>,
    /// Each is an [`OrderEntry`].
    pub recent: Vec<Box<RawValue>>,
}

/// What concerns the member as a whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MemberSettings {
    pub federation: String,
    /// Its `kinds` are those that the host has stored by now.
    pub control: Control,
    pub tuning: Tuning,
}

/// A list of entries, compressed and cut into parts.
#[derive(Clone, Serialize, Deserialize)]
pub struct PackName {
    pub parts: Vec<String>,
    /// The places of the entries that no longer count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dead: Vec<u32>,
}

/// By [`part_name`].
pub type PackParts = BTreeMap<String, Bytes>;

/// A head with its parts, as they travel.
#[derive(Clone)]
pub struct OrderSet {
    pub head: Envelope,
    pub parts: PackParts,
}

#[derive(Serialize, Deserialize)]
pub struct OrderEntry<'a> {
    /// A source, or the name of a blueprint.
    pub key: String,
    pub label: EntryHeader,
    /// For an order, a [`CutOrder`]; for a blueprint, a `CutBlueprint`.
    #[serde(borrow)]
    pub body: &'a RawValue,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EntryHeader {
    pub sort: EntryKind,
    /// Reports name it. An order that comes back after another has a new one.
    pub id: u64,
    /// Of what it asks for.
    pub digest: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blueprints: Vec<String>,
    /// It may hold a Secret's values, which must not linger in a pack once it no longer counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_secret: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum EntryKind {
    Apply,
    Hold,
    Remove,
    /// `Instruction::SourceMissing`.
    Missing,
    Blueprint,
}

#[derive(Serialize, Deserialize)]
pub struct CutOrder {
    assignment: CutAssignment,
    options: Arc<ApplyOptions>,
    inputs: Inputs,
    approved: Option<Hash>,
    kinds: Option<Arc<[GroupKind]>>,
    last_prune: Option<Arc<LastPrune>>,
    bulk: bool,
}

#[derive(Serialize, Deserialize)]
enum CutAssignment {
    Apply { revision: CutRevision, share: Option<u32> },
    Hold { revision: Option<CutRevision>, recorded: bool, placed: bool },
    Remove { kinds: Box<[GroupKind]>, recorded: bool, slip: bool },
}

pub fn part_name(bytes: &[u8]) -> String {
    format!("{:.20}", Hash::of_bytes(bytes).to_string())
}

/// Never 0, which a worker takes for no order.
pub fn short_id(hash: Hash) -> u64 {
    hash.as_ref().iter().take(6).fold(1, |id, byte| id << 8 | u64::from(*byte))
}

impl Head {
    /// It is whole, or else an error.
    pub fn open(envelope: &Envelope, parts: &PackParts) -> Result<Self, Unreadable> {
        let head: Self = envelope.open(UNPACKED_LIMIT)?;
        let is_whole = head.part_names().all(|name| parts.contains_key(name));
        is_whole.then_some(head).ok_or(Unreadable::Incomplete)
    }

    pub fn part_names(&self) -> impl Iterator<Item = &String> {
        self.packs.iter().flat_map(|pack| &pack.parts)
    }
}

/// The entries of the pack that has these parts, dead ones included.
pub fn unpack(names: &[String], parts: &PackParts) -> Result<Vec<Box<RawValue>>, Unreadable> {
    let mut whole: Box<dyn Read> = Box::new(std::io::empty());
    for name in names {
        whole = Box::new(whole.chain(&**parts.get(name).ok_or(Unreadable::Incomplete)?));
    }
    serde_json::from_slice(&decompress(whole, UNPACKED_LIMIT)?).map_err(|_| Unreadable::Damaged)
}

impl<'a> OrderEntry<'a> {
    pub fn read(line: &'a RawValue) -> Result<Self, Unreadable> {
        serde_json::from_str(line.get()).map_err(|_| Unreadable::Damaged)
    }
}

impl EntryKind {
    pub fn of(assignment: &Assignment) -> Self {
        match assignment {
            Assignment::Apply { .. } => Self::Apply,
            Assignment::Hold { .. } => Self::Hold,
            Assignment::Remove { .. } => Self::Remove,
        }
    }
}

impl CutOrder {
    pub fn new(order: &Order, cluster: &Cluster, name_of: &mut dyn FnMut(&Arc<Blueprint>) -> String) -> Self {
        let Order { assignment, options, inputs, kinds, last_prune, approved, bulk, .. } = order.clone();
        let mut cut = |revision: Arc<Revision>| CutRevision::new(&revision, cluster, name_of);
        let assignment = match assignment {
            Assignment::Apply { revision, share } => CutAssignment::Apply { revision: cut(revision), share },
            Assignment::Hold { revision, recorded, placed } => {
                CutAssignment::Hold { revision: revision.map(cut), recorded, placed }
            }
            Assignment::Remove { kinds, recorded, slip } => CutAssignment::Remove { kinds, recorded, slip },
        };
        Self { assignment, options, inputs, approved, kinds, last_prune, bulk }
    }

    /// Leaves out what a running coordinator sends no new order for, so that a new one's first orders count as the same.
    pub fn digest(mut self) -> u64 {
        if let CutAssignment::Apply { revision, .. } | CutAssignment::Hold { revision: Some(revision), .. } =
            &mut self.assignment
        {
            revision.forget_random_values();
        }
        // They decide nothing then.
        if matches!(self.assignment, CutAssignment::Hold { .. }) || self.options.deleting {
            self.inputs = Inputs::default();
        }
        let essence = Self { kinds: None, last_prune: None, bulk: false, ..self };
        short_id(Hash::of_bytes(&serde_json::to_vec(&essence).unwrap_or_default()))
    }

    pub fn restore(
        self,
        (source, label): (&SourceKey, &EntryHeader),
        blueprints: &BTreeMap<String, Result<Arc<Blueprint>, Failure>>,
        seen: Instant,
    ) -> Result<Order, Failure> {
        let Self { assignment, options, inputs, approved, kinds, last_prune, bulk } = self;
        let restore = |cut: CutRevision| cut.restore(source, Hash::of_bytes(&label.id.to_be_bytes()), blueprints);
        let assignment = match assignment {
            CutAssignment::Apply { revision, share } => Assignment::Apply { revision: restore(revision)?, share },
            CutAssignment::Hold { revision, recorded, placed } => {
                Assignment::Hold { revision: revision.map(restore).transpose()?, recorded, placed }
            }
            CutAssignment::Remove { kinds, recorded, slip } => Assignment::Remove { kinds, recorded, slip },
        };
        Ok(Order { seq: label.id, assignment, options, inputs, kinds, last_prune, approved, bulk, seen })
    }
}
