//! Lists the host's sources of every kind, as far as the user may.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::host::{Host, everything};
use crate::{
    api::{CLUSTER_FEDERATED_RESOURCE, FEDERATED_RESOURCE},
    model::{GroupKind, Resource},
};

#[derive(Default)]
pub struct SourceList {
    pub objects: Vec<Value>,
    /// The kinds of which the user may not see every source.
    pub hidden: BTreeSet<GroupKind>,
}

impl SourceList {
    /// Where a kind cannot be listed across the host, it is listed in `namespaces`. With `only_there`,
    /// no `FederatedResource` is looked for anywhere else.
    pub async fn read(
        host: &Host,
        instance_kinds: &[Resource],
        namespaces: &BTreeSet<&str>,
        only_there: bool,
    ) -> Result<Self> {
        let mut list = Self::default();
        let own = [FEDERATED_RESOURCE, CLUSTER_FEDERATED_RESOURCE].map(Resource::own);
        for resource in own.iter().chain(instance_kinds) {
            let is_narrow = only_there && *resource == own[0];
            if (is_narrow || !list.add(host, resource, "").await?) && resource.namespaced {
                for namespace in namespaces {
                    list.add(host, resource, namespace).await?;
                }
            }
        }
        Ok(list)
    }

    /// False if the user may not list them.
    async fn add(&mut self, host: &Host, resource: &Resource, namespace: &str) -> Result<bool> {
        match host.client.list(resource, &everything(resource, namespace)).await {
            Ok(objects) => self.objects.extend(objects),
            // A definition that is being deleted loses its kind first.
            Err(refusal) if matches!(refusal.code(), Some(403 | 404)) => {
                self.hidden.insert(resource.kind.clone());
                return Ok(false);
            }
            Err(refusal) => return Err(host.refused(resource, refusal)),
        }
        Ok(true)
    }
}
