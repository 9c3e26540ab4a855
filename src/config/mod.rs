//! The config file, and the reading of YAML and JSON as people save them. Nothing here does I/O.

mod duration;
mod error;
mod field;
pub mod input;
mod parse;
mod scalar;
mod tenancy;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::{path::PathBuf, sync::Arc};

pub use duration::parse_duration;
pub use error::Error;
pub use parse::{FILE_LIMIT, parse};
pub use tenancy::{Tenancy, TenancyRule};

use crate::model::{Cluster, Tuning};

/// A valid config file, with its defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub federation: String,
    /// In the order of the file.
    pub clusters: Vec<ClusterConfig>,
    pub tenancy: Option<Tenancy>,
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
