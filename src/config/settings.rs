//! What the config file says, once it is read.

use std::{path::PathBuf, sync::Arc};

use super::{Freeze, InventoryConfig, Provider, Tenancy};
use crate::{
    api::MemberOrigin,
    model::{Cluster, Failure, Tuning},
};

/// A valid config file, with its defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub federation: String,
    /// In the order of the file.
    pub clusters: Vec<ClusterConfig>,
    pub inventories: Vec<Arc<InventoryConfig>>,
    /// If this is from the chart's values: the providers file that the chart would write, by its path.
    pub providers_of_chart: Option<(PathBuf, Vec<Provider>)>,
    /// What members start from. Its `retry` is also for what concerns no single one.
    pub tuning: Tuning,
    pub tenancy: Option<Tenancy>,
    pub freezes: Vec<Freeze>,
    /// In bytes. The default depends on the process's limit.
    pub memory_budget: Option<usize>,
    pub status_detail: StatusDetail,
    pub metrics_detail: MetricsDetail,
}

/// Which members `status.clusters` lists.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum StatusDetail {
    #[default]
    Full,
    Troubled,
}

/// Whether a member's series by reason are there before they first count.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum MetricsDetail {
    #[default]
    Full,
    Active,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ClusterConfig {
    pub cluster: Arc<Cluster>,
    pub credentials: Credentials,
    pub tuning: Tuning,
    pub suspend: bool,
    pub drain: bool,
    /// Set if it comes from an inventory.
    pub origin: Option<Arc<MemberOrigin>>,
}

impl ClusterConfig {
    pub fn has_agent(&self) -> bool {
        self.credentials == Credentials::Agent
    }

    /// Whether the two differ in nothing but how the member is reached.
    pub fn is_placed_like(&self, other: &Self) -> bool {
        let is_host = |it: &Self| it.credentials == Credentials::InCluster;
        (&self.cluster, self.suspend, self.drain, &self.origin, is_host(self))
            == (&other.cluster, other.suspend, other.drain, &other.origin, is_host(other))
    }
}

/// Where a Secret holds its kubeconfig, unless a `secretRef` names another key.
pub const KUBECONFIG_KEY: &str = "value";

/// Where a member's address and credentials come from.
#[derive(Debug, Clone, PartialEq)]
pub enum Credentials {
    /// `path` is already joined to the config file's directory.
    Kubeconfig {
        path: PathBuf,
        context: Option<String>,
    },
    /// Without a namespace, fedsync's own.
    Secret {
        namespace: Option<String>,
        name: String,
        key: String,
        context: Option<String>,
        allow_exec: bool,
    },
    InCluster,
    /// The host has none: an agent in the member fetches its orders.
    Agent,
    /// What an inventory's entry gives.
    Listed(Arc<ListedKubeconfig>),
    /// The member's inventory has not answered yet.
    Awaited,
    /// Why the member's inventory gives none.
    Missing(Arc<Failure>),
}

/// It is untrusted, and never names a file.
#[derive(PartialEq)]
pub struct ListedKubeconfig {
    /// What messages call it.
    pub name: String,
    pub content: Arc<[u8]>,
    pub allow_exec: bool,
    /// It is the key `value` of this Secret, by namespace and name, and a renewed token goes back there.
    pub secret: Option<(String, String)>,
}

impl std::fmt::Debug for ListedKubeconfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Config {
    pub fn cluster(&self, name: &str) -> Option<&ClusterConfig> {
        self.clusters.iter().find(|entry| entry.cluster.name == name)
    }
}
