//! The members, definitions and sources that are being looked at.

use std::collections::BTreeMap;

use serde_json::Value;

use super::objects::{DefinitionView, MemberView, SourceView};
use crate::{
    api::{FEDERATED_DEFINITION, GROUP, MEMBER_CLUSTER},
    model::SourceKey,
    source::key_of,
};

#[derive(Default)]
pub struct Overview {
    pub members: BTreeMap<String, MemberView>,
    pub definitions: BTreeMap<String, DefinitionView>,
    pub sources: BTreeMap<SourceKey, SourceView>,
    /// Kinds that the user may not read, and which are therefore missing above.
    pub hidden: Vec<Box<str>>,
    /// Why the picture may be out of date.
    pub outage: Option<String>,
}

impl Overview {
    pub fn insert(&mut self, object: &Value) {
        let key = key_of(object);
        if key.kind().is(GROUP, MEMBER_CLUSTER) {
            self.members.insert(key.name().into(), MemberView::read(object));
        } else if key.kind().is(GROUP, FEDERATED_DEFINITION) {
            self.definitions.insert(key.name().into(), DefinitionView::read(object));
        } else {
            self.sources.insert(key, SourceView::read(object));
        }
    }

    pub fn remove(&mut self, key: &SourceKey) {
        if key.kind().is(GROUP, MEMBER_CLUSTER) {
            self.members.remove(key.name());
        } else if key.kind().is(GROUP, FEDERATED_DEFINITION) {
            self.definitions.remove(key.name());
        } else {
            self.sources.remove(key);
        }
    }
}
