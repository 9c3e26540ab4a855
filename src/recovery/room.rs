//! How much of a quota is free, and how much of that is not yet promised to a retry.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::{Hint, parse_quantity};

/// `hard` less `used` for each resource of a ResourceQuota. A resource that is not listed is unlimited.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Room(BTreeMap<String, i128>);

impl Room {
    /// Reads the status, which is what admission enforces.
    pub fn of(quota: &Value) -> Self {
        let amount = |value: &Value| value.as_str().and_then(parse_quantity);
        let hard = quota["status"]["hard"].as_object().into_iter().flatten();
        let free = hard.map(|(resource, limit)| {
            let free = amount(limit).zip(amount(&quota["status"]["used"][resource]));
            // Admission refuses everything while the usage is unknown.
            (resource.clone(), free.map_or(-1, |(limit, used)| limit.saturating_sub(used)))
        });
        Self(free.collect())
    }
}

/// Watch events lag behind writes, so retries are charged here as they are released.
#[derive(Debug)]
pub(super) struct QuotaLedger {
    seen: Room,
    left: BTreeMap<String, i128>,
}

impl QuotaLedger {
    pub fn new(room: &Room) -> Self {
        Self { seen: room.clone(), left: room.0.clone() }
    }

    /// Takes in a newer status. Returns whether any resource gained room.
    pub fn update(&mut self, room: &Room) -> bool {
        let mut gained = self.seen.0.keys().any(|resource| !room.0.contains_key(resource));
        let left = room.0.iter().map(|(resource, &free)| {
            let Some((before, left)) = self.seen.0.get(resource).zip(self.left.get(resource)) else {
                return (resource.clone(), free);
            };
            let gain = free.saturating_sub(*before).max(0);
            gained |= gain > 0;
            (resource.clone(), free.min(left.saturating_add(gain)))
        });
        self.left = left.collect();
        self.seen = room.clone();
        gained
    }

    /// Drops the charges, once the status has had time to show them. A create and a delete that fall
    /// between two statuses would otherwise stay charged for ever.
    pub fn settle(&mut self) {
        self.left = self.seen.0.clone();
    }

    pub fn fits(&self, hint: &Hint) -> bool {
        requests(hint).all(|(resource, amount)| self.left.get(resource).is_none_or(|left| *left >= amount))
    }

    pub fn charge(&mut self, hint: &Hint) {
        for (resource, amount) in requests(hint) {
            if let Some(left) = self.left.get_mut(resource) {
                *left = left.saturating_sub(amount);
            }
        }
    }

    pub fn refund(&mut self, hint: &Hint) {
        for (resource, amount) in requests(hint) {
            if let Some((left, free)) = self.left.get_mut(resource).zip(self.seen.0.get(resource)) {
                *left = left.saturating_add(amount).min(*free);
            }
        }
    }
}

/// The amounts that a refusal said were asked for.
pub(super) fn requests(hint: &Hint) -> impl Iterator<Item = (&str, i128)> {
    let shortages = match hint {
        Hint::Quota(shortages) => &shortages[..],
        _ => &[],
    };
    shortages.iter().map(|shortage| (shortage.resource.as_str(), shortage.requested))
}
