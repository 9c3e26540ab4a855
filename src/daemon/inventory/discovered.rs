//! Which entries are members: who keeps a name, who gets one, and when one that has vanished is given up.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    entry::{InventoryEntry, Objection, missing},
    entry_set::{EntrySet, Knowledge},
};
use crate::{
    api::{MemberOrigin, Reason, RefusedEntry},
    config::{ClusterConfig, Config, Credentials},
    plan::{ENTRY_VANISHED, INVENTORY_UNKNOWN},
    rules::Safeguard,
    view::MemberView,
};

/// How long a member whose entry has vanished stays placed, so that no stage is skipped and no finalizer freed.
pub const GRACE: Duration = Duration::from_secs(300);
/// With those of the config file. A source's record of that many names takes half of what its annotations may hold.
pub const MEMBER_LIMIT: usize = 2000;

/// By name.
#[derive(Default)]
pub struct Discovered(BTreeMap<String, Member>);

struct Member {
    origin: Arc<MemberOrigin>,
    config: Arc<ClusterConfig>,
    /// When its entry was first missed.
    vanished: Option<Instant>,
}

/// All that the members are decided from.
pub struct Facts<'a> {
    pub config: &'a Config,
    /// In the order of the config file.
    pub entry_sets: &'a [EntrySet],
    /// Objects that are gone, and were last seen leaving.
    pub departed: &'a [MemberOrigin],
    pub now: Instant,
}

impl Discovered {
    /// The members of the last process, as their `MemberCluster`s have them.
    pub fn recall(members: &[MemberView], config: &Config) -> Self {
        let recalled = members.iter().filter(|member| member.is_registered()).filter_map(|member| {
            let origin = member.status.origin.clone()?;
            let config = ClusterConfig {
                cluster: member.cluster().into(),
                credentials: Credentials::Awaited,
                tuning: config.tuning.clone(),
                suspend: false,
                drain: false,
                origin: Some(origin.clone()),
            };
            Some((member.name.clone(), Member { origin, config: config.into(), vanished: None }))
        });
        Self(recalled.collect())
    }

    /// By name, each with its origin.
    pub fn members(&self) -> impl Iterator<Item = (&MemberOrigin, &Arc<ClusterConfig>)> {
        self.0.values().map(|member| (&*member.origin, &member.config))
    }

    /// When the next vanished member is due to go. One that is overdue waits for its inventory.
    pub fn next_wakeup(&self, now: Instant) -> Option<Instant> {
        self.0.values().filter_map(|member| Some(member.vanished? + GRACE)).filter(|due| *due > now).min()
    }

    /// Returns the entries that are not members, each with its inventory.
    pub fn decide<'a>(&mut self, facts: &Facts<'a>) -> Vec<(&'a str, RefusedEntry)> {
        let configured: HashSet<&str> = facts.config.clusters.iter().map(|it| it.cluster.name.as_str()).collect();
        self.0.retain(|name, member| !configured.contains(name.as_str()) && member.follow(name, facts));

        let mut refused = Vec::new();
        for set in facts.entry_sets {
            let mut others: Vec<&InventoryEntry> = set.entries.values().filter(|entry| !self.has(entry)).collect();
            others.sort_by_key(|entry| &entry.object.created);
            for entry in others {
                refused.extend(self.admit(entry, &configured).err().map(|why| (set.inventory.name.as_str(), why)));
            }
        }
        // An object that has been admitted under another name has not vanished: it was renamed.
        let is_renamed = |member: &Member| {
            let mut entries = facts.entry_sets.iter().filter_map(|set| entry_in(set, &member.origin));
            member.vanished.is_some() && entries.any(|entry| self.has(entry))
        };
        let renamed: Vec<String> =
            self.0.iter().filter(|(_, it)| is_renamed(it)).map(|(name, _)| name.clone()).collect();
        renamed.iter().for_each(|name| drop(self.0.remove(name)));
        refused
    }

    fn has(&self, entry: &InventoryEntry) -> bool {
        entry.name().and_then(|name| self.0.get(name)).is_some_and(|member| member.origin == entry.origin)
    }

    fn admit(&mut self, entry: &InventoryEntry, configured: &HashSet<&str>) -> Result<(), RefusedEntry> {
        let config = entry.admissible()?;
        let name = &config.cluster.name;
        let holder = match self.0.get(name) {
            _ if configured.contains(name.as_str()) => Some("an entry of `clusters` in the config file".into()),
            Some(Member { origin, vanished: Some(_), .. }) => {
                Some(format!("{origin}, until five minutes after that has vanished"))
            }
            Some(Member { origin, .. }) => Some(format!("{origin}, of the inventory {}", origin.inventory)),
            None => None,
        };
        if let Some(holder) = holder {
            return Err(entry.refused(Objection::NameTaken, &format!("the name {name} belongs to {holder}")));
        }
        if self.0.len() + configured.len() >= MEMBER_LIMIT {
            return Err(entry.refused(Objection::TooManyMembers, &format!("the limit is {MEMBER_LIMIT} members")));
        }
        self.0.insert(name.clone(), Member { origin: entry.origin.clone(), config: config.clone(), vanished: None });
        Ok(())
    }
}

impl Member {
    /// Takes what the inventories now say of it. False if it leaves.
    fn follow(&mut self, name: &str, facts: &Facts<'_>) -> bool {
        // Its own inventory comes first. Another may have the object, as when the inventory was renamed.
        let origin = self.origin.clone();
        let is_own = |set: &&EntrySet| set.inventory.name == origin.inventory;
        let entry_sets = || facts.entry_sets.iter().filter(|set| set.could_hold(&origin));
        let own = entry_sets().find(is_own);
        let unlisted = own.filter(|set| set.knowledge == Knowledge::Unlisted);
        let mut entries = own.into_iter().chain(entry_sets()).filter_map(|set| entry_in(set, &origin));
        if let Some(entry) = entries.find(|entry| unlisted.is_none() && entry.name() == Some(name))
            && let Ok(config) = &entry.member
        {
            *self = Self { origin: entry.origin.clone(), config: config.clone(), vanished: None };
            return entry.object.leaving.is_none();
        }
        let Some(set) = own.or_else(|| entry_sets().min_by_key(|set| set.knowledge)) else { return false };
        if facts.departed.iter().any(|departed| departed.is_same_object(&origin)) {
            return false;
        }
        if set.knowledge == Knowledge::Unlisted {
            if let Some(fault) =
                set.fault.as_ref().filter(|_| !matches!(self.config.credentials, Credentials::Listed(_)))
            {
                self.cut_off(format!(
                    "it is a member of {}, an inventory {INVENTORY_UNKNOWN}: {}",
                    set.inventory.name, fault.message
                ));
            }
            return Safeguard::UnknownInventory.is_on();
        }
        let has_other_name = entry_sets().any(|set| entry_in(set, &origin).is_some());
        self.cut_off(match (&set.fault, has_other_name) {
            (Some(_), _) => format!("{ENTRY_VANISHED}; it stays while it cannot be seen whether {origin} is back"),
            (None, true) => {
                format!("{ENTRY_VANISHED}: {origin} has another name now, and is refused; in five minutes it leaves")
            }
            (None, false) => format!("{ENTRY_VANISHED}; unless {origin} is back within five minutes, it leaves"),
        });
        let since = *self.vanished.get_or_insert(facts.now);
        (facts.now < since + GRACE || set.knowledge != Knowledge::Current) && Safeguard::VanishedStays.is_on()
    }

    fn cut_off(&mut self, why: String) {
        let credentials = missing(Reason::Unreachable, why);
        if self.config.credentials != credentials {
            self.config = Arc::new(ClusterConfig { credentials, ..ClusterConfig::clone(&self.config) });
        }
    }
}

fn entry_in<'a>(set: &'a EntrySet, origin: &MemberOrigin) -> Option<&'a InventoryEntry> {
    set.entries.get(&origin.name).filter(|_| set.could_hold(origin))
}
