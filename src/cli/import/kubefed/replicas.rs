//! A ReplicaSchedulingPreference as a split of replicas.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    fields::field,
    placement::{everywhere, named},
    types::Type,
};
use crate::{
    api::{Replicas, Target, Weight},
    cli::shared::files::Manifest,
};

/// KubeFed moved the replicas of a cluster as soon as it was not ready, and pods after a minute.
const FAILOVER_AFTER: &str = "1m";
const ANY: &str = "*";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preference {
    pub total_replicas: u32,
    #[serde(default)]
    pub intersect_with_cluster_selector: bool,
    clusters: Option<BTreeMap<String, Share>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Share {
    #[serde(default)]
    weight: u32,
    #[serde(default)]
    min_replicas: u32,
    max_replicas: Option<u32>,
}

impl Preference {
    pub fn of(manifest: &Manifest) -> Result<Self, String> {
        let preference: Self = field(&manifest.value["spec"], "spec")?;
        let shares = || preference.clusters.iter().flatten();
        if shares().next().is_some() && shares().all(|(_, share)| share.weight == 0) {
            return Err("all its weights are zero, which a split does not allow".into());
        }
        let minimums: u64 = shares().map(|(_, share)| u64::from(share.min_replicas)).sum();
        if minimums > preference.total_replicas.into() {
            return Err("its minimums are above its total, which a split does not allow".into());
        }
        Ok(preference)
    }

    pub fn split(&self, target: &Type, name: &str) -> Replicas {
        // The first match counts, so the entry for any cluster goes last.
        let mut shares: Vec<_> = self.clusters.iter().flatten().collect();
        shares.sort_by_key(|(cluster, _)| *cluster == ANY);
        let weights = shares.into_iter().map(|(cluster, share)| Weight {
            choice: if cluster == ANY { everywhere() } else { named(vec![cluster.clone()]) },
            weight: Some(share.weight),
            min: share.min_replicas.min(share.max_replicas.unwrap_or(u32::MAX)),
            max: share.max_replicas,
        });
        Replicas {
            target: Target { kind: Some(target.kind.clone()), name: Some(name.into()), ..Target::default() },
            weights: weights.collect(),
            failover_after: Some(FAILOVER_AFTER.into()),
        }
    }
}
