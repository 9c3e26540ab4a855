//! The true state of the world, and the host's statuses as a person reads them.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    ledger::{Copy, Ledger},
    wishes::View,
};
use crate::sim::{
    links::{Link, RECOVERY},
    server::{Key, Store},
    specs::{HOST, Id, MEMBER_NAMES, MEMBERS},
    timeline::{Time, Timeline},
};

/// All that a check may read.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub now: Time,
    pub stores: &'a [Store],
    pub links: &'a [Link],
    pub timeline: &'a Timeline,
    pub ledger: &'a Ledger,
}

impl<'a> Facts<'a> {
    pub fn name(&self, member: usize) -> &'static str {
        self.timeline.config.now().name(member)
    }

    pub fn status(&self, id: Id) -> &'a Value {
        self.status_of(&id.key())
    }

    pub fn member_status(&self, member: usize) -> &'a Value {
        self.status_of(&Key::new("MemberCluster", "", self.name(member)))
    }

    /// A member's entry in a source's status, the folded group that stands for it, or null.
    pub fn entry(&self, id: Id, member: usize) -> &'a Value {
        let name = self.name(member);
        let listed = items(&self.status(id)["clusters"]).iter().find(|entry| entry["name"] == name);
        let has_member = |group: &&Value| {
            let members = BASE64_URL_SAFE_NO_PAD.decode(group["members"].as_str().unwrap()).unwrap();
            members.chunks(7).any(|member| member[..3] == Sha256::digest(name)[..3])
        };
        listed.or_else(|| items(&self.status(id)["folded"]).iter().find(has_member)).unwrap_or(&Value::Null)
    }

    pub fn is_recorded(&self, id: Id, member: usize) -> bool {
        self.ledger.records[id as usize].now().members.iter().any(|name| name == self.name(member))
    }

    /// What an agent finds of a source that neither chooses nor records its member is a stray.
    pub fn disowns(&self, id: Id, view: &View<'_>, member: usize) -> bool {
        self.timeline.config.now().members[member].has_agent && !view.is_chosen() && !self.is_recorded(id, member)
    }

    /// Whether nothing on the host that fedsync may trust leads to the copy. Without the `MemberCluster` that is
    /// the record, unless it was tampered with, or names a member that tenancy denies and no status confirms.
    pub fn is_lost(&self, member: usize, copy: &Copy) -> bool {
        let ledger = &self.ledger.members[member];
        let is_confirmed = ledger.checkpoints.get(&copy.owner).is_some_and(|time| copy.since < *time);
        let mut tenancies =
            self.timeline.config.since(copy.since.saturating_sub(RECOVERY)).filter_map(|config| config.tenancy);
        let is_suspect = copy.owner != Id::Base && !is_confirmed && tenancies.any(|tenancy| !tenancy.reaches[member]);
        copy.untracked || (ledger.lost_kinds && (is_suspect || self.ledger.record_changed.contains_key(&copy.owner)))
    }

    pub fn is_terminating(&self, member: usize, key: &Key) -> bool {
        self.stores[member].get(key).is_some_and(|object| object.is_deleting())
    }

    fn status_of(&self, key: &Key) -> &'a Value {
        self.stores[HOST].get(key).map_or(&Value::Null, |object| &object.json["status"])
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn holds(status: &Value, condition: &str) -> bool {
    items(&status["conditions"]).iter().any(|it| it["type"] == condition && it["status"] == "True")
}

/// The copies in a `heldDeletes` or `strays`. Those of a source say in which member they are.
pub fn listed_copies(set: &Value) -> impl Iterator<Item = (Option<usize>, Id, Key)> {
    items(&set["objects"]).iter().filter_map(|listed| {
        let member = (0..MEMBERS).find(|member| MEMBER_NAMES[*member].iter().any(|name| listed["member"] == *name));
        let (kind, rest) = listed["object"].as_str()?.split_once('/')?;
        let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
        let key = Key::new(kind.split('.').next()?.to_owned(), namespace.to_owned(), name.to_owned());
        Some((member, Id::of_owner(listed["owner"].as_str()?)?, key))
    })
}
