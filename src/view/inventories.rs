//! Where each inventory stands, and which entries are not members.

use super::{objects::MemberView, overview::Overview, severity::Severity, text::count};
use crate::api::{Condition, InventoryStatus, Reason, RefusedEntry};

pub struct InventoryView<'a> {
    pub status: &'a InventoryStatus,
    /// Faults first. An entry that stands by has a `MemberCluster`, and is among these all the same.
    pub refused: Vec<RefusedEntry>,
    /// Those that the status has no room for.
    pub unnamed: usize,
    pub members: usize,
}

pub fn inventories(overview: &Overview) -> Vec<InventoryView<'_>> {
    let view = |status| InventoryView::new(status, overview);
    overview.inventories.values().map(|status| view(&**status)).collect()
}

/// What is wrong with the inventories, in a few words.
pub fn headline(overview: &Overview) -> Option<String> {
    let all = inventories(overview);
    if let Some(unknown) = all.iter().find(|it| it.fault().is_some()) {
        return Some(format!("The inventory {} is not Ready", unknown.status.name));
    }
    let refused = all.iter().flat_map(|it| &it.refused).filter(|entry| !entry.waiting).count();
    (refused > 0).then(|| format!("{} refused", count(refused, "inventory entry")))
}

impl<'a> InventoryView<'a> {
    fn new(status: &'a InventoryStatus, overview: &Overview) -> Self {
        let standing_by = |member: &MemberView| {
            let origin =
                member.status.origin.as_ref().filter(|it| it.inventory == status.name && member.stands_by())?;
            let (reason, message) = (Reason::DuplicateCluster.to_string(), member.outage()?.message.clone());
            Some(RefusedEntry {
                waiting: false,
                object: origin.to_string(),
                member: member.name.clone(),
                reason,
                message,
            })
        };
        let mut refused: Vec<_> = overview.members.values().filter_map(|member| standing_by(member)).collect();
        let members = (status.members as usize).saturating_sub(refused.len());
        refused.extend(status.refused.iter().cloned());
        refused.sort();
        Self { status, refused, unnamed: (status.refused_count as usize).saturating_sub(status.refused.len()), members }
    }

    /// The `Ready` condition, unless it is true.
    pub fn fault(&self) -> Option<&'a Condition> {
        self.status.conditions.iter().find(|it| it.r#type == "Ready" && it.status != "True")
    }

    pub fn standing(&self) -> (Severity, &'a str) {
        self.fault().map_or((Severity::Ready, "Ready"), |fault| (Severity::Blocked, &fault.reason))
    }

    pub fn refused_count(&self) -> usize {
        self.refused.len() + self.unnamed
    }
}

pub fn severity_of(entry: &RefusedEntry) -> Severity {
    if entry.waiting { Severity::Waiting } else { Severity::Blocked }
}
