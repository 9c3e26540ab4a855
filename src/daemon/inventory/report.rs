//! What is to be said of one inventory.

use super::entry_set::{EntrySet, Knowledge};
use crate::{
    api::{Condition, InventoryStatus, Reason, RefusedEntry},
    model::Failure,
    plan::{Conditions, Now, Why},
};

/// The most entries that a status names.
const LISTED: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub struct InventoryReport {
    pub name: String,
    kind: &'static str,
    namespaces: Vec<String>,
    /// It has been listed, or has failed. Until then, the stored status stands.
    pub is_known: bool,
    pub fault: Option<Failure>,
    members: usize,
    /// Sorted, faults first.
    pub refused: Vec<RefusedEntry>,
}

impl InventoryReport {
    /// `entry_sets` are all of one inventory's.
    pub fn new(entry_sets: &[EntrySet], members: usize, mut refused: Vec<RefusedEntry>) -> Option<Self> {
        let EntrySet { inventory, providers, .. } = entry_sets.first()?;
        let of_file = providers.as_deref().and_then(|providers| providers.as_ref().err());
        let of_file = of_file.map(|why| Failure::new(Reason::CredentialsUnavailable, why));
        let fault = entry_sets.iter().find_map(|set| set.fault.clone()).or(of_file);
        refused.sort();
        Some(Self {
            name: inventory.name.clone(),
            kind: inventory.kind.key(),
            namespaces: entry_sets.iter().map(|set| set.namespace.clone()).collect(),
            is_known: fault.is_some() || entry_sets.iter().all(|set| set.knowledge != Knowledge::Unlisted),
            fault,
            members,
            refused,
        })
    }

    pub fn is_ready(&self) -> bool {
        self.is_known && self.fault.is_none()
    }

    /// That of its `MemberInventory`.
    pub fn object_name(&self) -> String {
        self.name.to_lowercase()
    }

    pub fn status(&self, stored: &[Condition], now: Now) -> InventoryStatus {
        let objection = self.fault.as_ref().map(|fault| Why::new(fault.reason, &fault.message));
        InventoryStatus {
            name: self.name.clone(),
            r#type: self.kind.into(),
            namespaces: self.namespaces.clone(),
            conditions: vec![Conditions { stored, generation: 0, now }.unless("Ready", objection)],
            members: self.members as u32,
            refused_count: self.refused.len() as u32,
            refused: self.refused.iter().take(LISTED).cloned().collect(),
        }
    }
}
