//! What the config file says, once it is read.

use std::{path::PathBuf, sync::Arc};

use super::{Freeze, Tenancy};
use crate::model::{Cluster, Retry, Tuning};

/// A valid config file, with its defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub federation: String,
    /// In the order of the file.
    pub clusters: Vec<ClusterConfig>,
    /// For what concerns no single member.
    pub retry: Retry,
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
}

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
}

impl Config {
    pub fn cluster(&self, name: &str) -> Option<&ClusterConfig> {
        self.clusters.iter().find(|entry| entry.cluster.name == name)
    }
}
