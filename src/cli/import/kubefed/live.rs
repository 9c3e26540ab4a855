//! Reads KubeFed's objects from its host. Any list that fails is an error: a gap would change placements.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    export::SCHEDULING_GROUP,
    installation::{CORE_GROUP, is_setting},
    types::{FEDERATED_GROUP, federated_kind},
};
use crate::{
    cli::shared::{
        files::Manifest,
        host::{Host, HostFlags, find},
    },
    model::{GroupKind, Resource, is_path_segment},
};

pub async fn read(flags: &HostFlags, kubefed_namespace: &str, with_tokens: bool) -> Result<Vec<Manifest>> {
    let host = flags.connect().await?;
    let mut objects = list(&host, CORE_GROUP, kubefed_namespace, is_setting).await?;
    ensure!(
        !objects.is_empty(),
        "the host has no KubeFed in namespace {kubefed_namespace}; see --kubefed-namespace and -f"
    );

    let namespace = flags.namespace.as_deref().unwrap_or_default();
    let configured: BTreeSet<GroupKind> = objects.iter().filter_map(federated_kind).collect();
    let groups: BTreeSet<&str> = configured.iter().map(|kind| &*kind.group).chain([FEDERATED_GROUP]).collect();
    for group in groups {
        objects
            .extend(list(&host, group, namespace, |kind| group == FEDERATED_GROUP || configured.contains(kind)).await?);
    }
    objects.extend(list(&host, SCHEDULING_GROUP, namespace, |_| true).await?);

    let names = objects.iter().filter(|object| with_tokens && object["kind"] == "KubeFedCluster");
    let names: BTreeSet<String> =
        names.filter_map(|cluster| Some(cluster["spec"]["secretRef"]["name"].as_str()?.into())).collect();
    for name in names.iter().filter(|name| is_path_segment(name)) {
        let secret = find(&host.client, Resource::secrets().object(kubefed_namespace, name)).await;
        objects.extend(secret.with_context(|| format!("cannot read the Secret {name}"))?);
    }
    Ok(objects.into_iter().map(Manifest::live).collect())
}

/// The objects of the wanted kinds of a group. In one namespace, cluster-scoped kinds are left out.
async fn list(host: &Host, group: &str, namespace: &str, wanted: impl Fn(&GroupKind) -> bool) -> Result<Vec<Value>> {
    let resources = host.client.discover(group).await.with_context(|| format!("cannot ask the host about {group}"))?;
    let (mut objects, mut seen) = (Vec::new(), BTreeSet::new());
    for resource in resources.iter().filter(|resource| resource.namespaced || namespace.is_empty()) {
        if wanted(&resource.kind) && seen.insert(&resource.kind) {
            objects.extend(host.list(resource, namespace).await?);
        }
    }
    Ok(objects)
}
