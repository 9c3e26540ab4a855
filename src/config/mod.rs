//! The config file, and the reading of YAML and JSON as people save them. Nothing here does I/O.

mod charts;
mod common;
mod duration;
mod error;
mod field;
mod freeze;
pub mod input;
mod inventory;
mod parse;
mod providers;
mod scalar;
mod settings;
mod tenancy;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

pub use charts::{ChartPrefix, is_below, repository_url};
pub use common::check_name;
pub use duration::parse_duration;
pub use error::Error;
pub use freeze::{Freeze, Schedule};
pub use inventory::{InventoryConfig, InventoryType};
pub use parse::{parse, parse_file_or_values};
pub use providers::{EnvPolicy, Provider, parse_providers};
pub use settings::{ClusterConfig, Config, Credentials, KUBECONFIG_KEY, ListedKubeconfig, MetricsDetail, StatusDetail};
pub use tenancy::{Tenancy, TenancyRule, allowed_charts};
pub use yaml::FILE_LIMIT;
