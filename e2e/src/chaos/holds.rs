//! Reads held deletions from the host, and approves them as a person would.

use super::sources::{KINDS, Key};
use crate::{Scenario, Value, items, json, text};

const APPROVAL: &str = "fedsync.io/approve-deletes";

/// The `status.heldDeletes` of a source or of a `MemberCluster`.
pub struct Hold {
    kind: &'static str,
    /// The object that shows it.
    pub name: String,
    id: Value,
    pub approved: bool,
    pub copies: Vec<HeldCopy>,
}

#[derive(Debug)]
pub struct HeldCopy {
    pub source: String,
    pub member: String,
    pub key: Key,
}

impl Hold {
    pub fn all(s: &Scenario) -> Vec<Self> {
        let of_kind = |kind| s.host.list(kind).into_iter().filter_map(move |object| Self::read(kind, &object));
        ["FederatedResource", "MemberCluster"].into_iter().flat_map(of_kind).collect()
    }

    fn read(kind: &'static str, object: &Value) -> Option<Self> {
        let (name, held) = (text(&object["metadata"]["name"]), object["status"].get("heldDeletes")?);
        let last_part = |path: &Value| text(path).rsplit('/').next().unwrap_or_default().to_owned();
        let copy = |copy: &Value| {
            let kind = KINDS.into_iter().find(|kind| text(&copy["object"]).starts_with(kind));
            HeldCopy {
                source: last_part(&copy["owner"]),
                member: copy["member"].as_str().unwrap_or(name).to_owned(),
                key: (kind.unwrap_or_else(|| panic!("{name} holds {copy}")), last_part(&copy["object"])),
            }
        };
        Some(Self {
            kind,
            name: name.into(),
            id: held["id"].clone(),
            approved: object["metadata"]["annotations"][APPROVAL] == held["id"],
            copies: items(&held["objects"]).iter().map(copy).collect(),
        })
    }

    pub fn is_of_a_member(&self) -> bool {
        self.kind == "MemberCluster"
    }

    /// The source may have gone meanwhile.
    pub fn approve(&self, s: &Scenario) {
        let patch = json!({"metadata": {"annotations": {APPROVAL: self.id}}});
        let reply = s.host.request("PATCH", &s.host.path(self.kind, &self.name), Some(&patch));
        assert!(reply.is_ok() || reply.code == 404, "cannot approve the hold of {}: {}", self.name, reply.text);
    }
}
