//! What each type of inventory looks for, and how its objects are read.

mod argo_cd;
mod cluster_api;
pub mod cluster_profile;

use serde_json::Value;

use super::object::{Leaving, Object, kubeconfig_in};
use crate::{
    api::marks,
    config::{InventoryConfig, InventoryType, KUBECONFIG_KEY},
    model::Meta,
};

/// The objects of one sort in an inventory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Entries(InventoryType),
    /// These two are Secrets that lie beside the entries.
    ClusterApiSecrets,
    ProfileSecrets,
}

impl Format {
    /// The Secrets that hold the credentials of the inventory's entries, if those do not.
    pub fn beside(inventory: &InventoryConfig) -> Option<Self> {
        match inventory.kind {
            InventoryType::ClusterApi => Some(Self::ClusterApiSecrets),
            InventoryType::ClusterProfiles if inventory.providers_file.is_none() => Some(Self::ProfileSecrets),
            _ => None,
        }
    }

    /// The API group and the kind.
    pub fn kind(self) -> (&'static str, &'static str) {
        if let Self::Entries(inventory) = self { inventory.entry_kind() } else { ("", "Secret") }
    }

    /// A label selector; empty for all.
    pub fn selector(self) -> &'static str {
        match self {
            Self::Entries(InventoryType::Secrets) => marks::MEMBER,
            Self::Entries(InventoryType::ArgoCd) => argo_cd::SELECTOR,
            Self::Entries(InventoryType::ClusterApi | InventoryType::ClusterProfiles) => "",
            Self::ClusterApiSecrets => cluster_api::CLUSTER_NAME,
            Self::ProfileSecrets => cluster_profile::PROFILE,
        }
    }

    /// `None` if the object is not for fedsync.
    pub fn read(self, value: &Value) -> Option<Object> {
        match self {
            Self::Entries(InventoryType::Secrets) => Some(Object {
                leaving: value.annotation(marks::UNJOINED).map(|_| Leaving::Unjoined),
                ..Object::new(value, value.label(marks::MEMBER)?, kubeconfig_in(value, KUBECONFIG_KEY))
            }),
            Self::Entries(InventoryType::ArgoCd) => Some(argo_cd::read(value)),
            Self::Entries(InventoryType::ClusterApi) => Some(cluster_api::read(value)),
            Self::Entries(InventoryType::ClusterProfiles) => Some(cluster_profile::read(value)),
            Self::ClusterApiSecrets => cluster_api::read_secret(value),
            Self::ProfileSecrets => cluster_profile::read_secret(value),
        }
    }
}

/// Says which Secret an entry lacks.
pub fn missing_secret(kind: InventoryType, namespace: &str, name: &str) -> String {
    match kind {
        InventoryType::ClusterProfiles => format!(
            "the inventory has no providersFile, and no Secret in {namespace} has the label {}={name}",
            cluster_profile::PROFILE
        ),
        _ => format!(
            "there is no Secret {namespace}/{name}-kubeconfig with the label {}={name}",
            cluster_api::CLUSTER_NAME
        ),
    }
}
