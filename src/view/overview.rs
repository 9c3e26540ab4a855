//! The members, definitions and sources that are being looked at.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    audience::Audience,
    objects::{DefinitionView, MemberView, SourceView},
    text::age,
};
use crate::{
    api::{FEDERATED_DEFINITION, GROUP, InventoryStatus, MEMBER_CLUSTER, MEMBER_INVENTORY},
    model::SourceKey,
    source::{key_of, status_of},
};

pub type Members = BTreeMap<String, Arc<MemberView>>;

/// A clone shares the objects.
#[derive(Clone, Default)]
pub struct Overview {
    pub members: Members,
    pub inventories: BTreeMap<String, Arc<InventoryStatus>>,
    pub definitions: BTreeMap<String, Arc<DefinitionView>>,
    pub sources: BTreeMap<SourceKey, Arc<SourceView>>,
    /// Kinds that the user may not read, and which are therefore missing above.
    pub hidden: Vec<Box<str>>,
    /// Why the picture may be out of date.
    pub outage: Option<String>,
    pub leader: Leader,
}

/// Whether a fedsync is there to keep the statuses true, as its Lease tells.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Leader {
    /// There is no Lease, or the user may not read it.
    #[default]
    Unknown,
    Running,
    Silent {
        lease: String,
        since: Timestamp,
    },
}

impl Leader {
    /// Why the statuses may stand still.
    pub fn doubt(&self, now: Timestamp) -> Option<String> {
        let Self::Silent { lease, since } = self else { return None };
        Some(format!(
            "no fedsync has renewed the Lease {lease} for {}; start it or, if it runs without --leader-elect, delete the Lease",
            age(*since, now)
        ))
    }
}

impl Overview {
    pub fn audience(&self) -> Audience {
        Audience::of(!self.hides(MEMBER_CLUSTER))
    }

    pub fn hides(&self, kind: &str) -> bool {
        self.hidden.iter().any(|hidden| &**hidden == kind)
    }

    /// Why nothing here can be taken for the present state.
    pub fn doubt(&self, now: Timestamp) -> Option<String> {
        self.outage.clone().or_else(|| self.leader.doubt(now))
    }

    /// Those that need attention first.
    pub fn members_by_need(&self) -> Vec<&MemberView> {
        let mut members: Vec<&MemberView> = self.members.values().map(|it| &**it).collect();
        members.sort_by_key(|it| (it.severity().0, it.status.counts.blocked == 0, it.status.counts.unready == 0));
        members
    }

    pub fn definition_of(&self, source: &SourceKey) -> Option<&DefinitionView> {
        self.definitions.values().map(|it| &**it).find(|definition| definition.serves(source))
    }

    pub fn insert(&mut self, object: &Value) {
        let key = key_of(object);
        if key.kind().is(GROUP, MEMBER_CLUSTER) {
            self.members.insert(key.name().into(), MemberView::read(object).into());
        } else if key.kind().is(GROUP, MEMBER_INVENTORY) {
            self.inventories.insert(key.name().into(), Arc::new(status_of(object)));
        } else if key.kind().is(GROUP, FEDERATED_DEFINITION) {
            self.definitions.insert(key.name().into(), DefinitionView::read(object).into());
        } else {
            let mut source = SourceView::read(object);
            self.audience().fit(&mut source.status);
            self.sources.insert(key, source.into());
        }
    }

    pub fn remove(&mut self, key: &SourceKey) {
        if key.kind().is(GROUP, MEMBER_CLUSTER) {
            self.members.remove(key.name());
        } else if key.kind().is(GROUP, MEMBER_INVENTORY) {
            self.inventories.remove(key.name());
        } else if key.kind().is(GROUP, FEDERATED_DEFINITION) {
            self.definitions.remove(key.name());
        } else {
            self.sources.remove(key);
        }
    }
}
