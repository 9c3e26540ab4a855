//! Who the members are, as the coordinator is told.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    api::MemberOrigin,
    config::{ClusterConfig, Config},
    runtime::Link,
};

/// The config file, what its inventories hold, and the link to the worker of each cluster in either.
#[derive(Clone)]
pub struct Registration {
    pub config: Arc<Config>,
    pub discovery: Arc<Discovery>,
    pub links: BTreeMap<String, Link>,
    /// Why the file as it now stands is not `config`.
    pub refusal: Option<String>,
}

#[derive(Default, PartialEq)]
pub struct Discovery {
    /// In the order of their inventories.
    pub clusters: Vec<Arc<ClusterConfig>>,
    /// An inventory that has never been listed, and so may have members that are not among these.
    pub unread: Option<String>,
    /// The objects of clusters whose deletion has lately finished.
    pub destroyed: Vec<MemberOrigin>,
}

impl Discovery {
    /// All members: those of the config file, and then these.
    pub fn after<'a>(&'a self, config: &'a Config) -> impl Iterator<Item = &'a ClusterConfig> {
        config.clusters.iter().chain(self.clusters.iter().map(|entry| &**entry))
    }
}
