//! What people say through a `MemberCluster`'s annotations.

use serde_json::Value;

use super::{metadata::Metadata, pauses::Pauses};
use crate::{api::marks, model::Meta};

#[derive(Default)]
pub struct MemberObject {
    pub metadata: Metadata,
    pub has_status: bool,
    pub pauses: Pauses,
    pub retry: Option<String>,
    pub approve_deletes: Option<String>,
    pub prune: Option<String>,
    pub agent_removed: Option<String>,
}

impl MemberObject {
    /// False if this version is known already.
    pub fn observe(&mut self, value: &Value) -> bool {
        if !self.metadata.observe(value) {
            return false;
        }
        let keys = [marks::RETRY, marks::APPROVE_DELETES, marks::PRUNE, marks::AGENT_REMOVED];
        [self.retry, self.approve_deletes, self.prune, self.agent_removed] =
            keys.map(|key| value.annotation(key).map(String::from));
        self.pauses = Pauses::read(value);
        true
    }
}
