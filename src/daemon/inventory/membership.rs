//! Who is a member: the clusters of the config file, and those that its inventories give.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    config::ClusterConfig,
    daemon::in_use::InUse,
    host::{Discovery, Registration},
    runtime::Link,
};

#[derive(Clone, PartialEq)]
pub struct Membership {
    pub in_use: InUse,
    pub discovery: Arc<Discovery>,
    /// Every inventory has been listed, or has failed.
    pub is_answered: bool,
}

impl Membership {
    pub fn clusters(&self) -> impl Iterator<Item = &ClusterConfig> {
        self.discovery.after(&self.in_use.config)
    }

    pub fn registration(&self, links: BTreeMap<String, Link>) -> Registration {
        let InUse { config, refusal, .. } = self.in_use.clone();
        Registration { config, discovery: self.discovery.clone(), links, refusal }
    }
}
