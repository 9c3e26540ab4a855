//! For a user who may not list the definitions: finds the manifests that are instances, by what the host serves.

use anyhow::Result;
use serde_json::Value;

use super::edits::HostEdit;
use crate::{
    api::GROUP,
    cli::shared::{
        host::{Host, find},
        instance_kinds, kinds,
        target::Located,
    },
    model::{Meta, kind_of},
    plan::Record,
};

const GAP: &str = "what is created, changed or deleted in members is unknown: you may not read its definition";
const MASKED: &str = "values are masked, since its definition may put them into a Secret";

/// `None` if the manifest is no instance of a kind that the host serves.
pub async fn instance(host: &Host, manifest: &Value) -> Result<Option<HostEdit>> {
    let kind = kind_of(manifest);
    if !kind.group.contains('.') || kind.group == GROUP || kinds::is_namespaced(&kind).is_some() {
        return Ok(None);
    }
    let served = host.client.discover(&kind.group).await?;
    let Some(resource) = served.into_iter().find(|resource| resource.kind == kind) else { return Ok(None) };
    if !kind.group.ends_with(".fedsync.io")
        && instance_kinds::among(&host.client, std::slice::from_ref(&resource)).await.is_empty()
    {
        return Ok(None);
    }
    let namespace = if manifest.namespace().is_empty() { &host.namespace } else { manifest.namespace() };
    let Located { key, resource } = Located::new(resource, namespace, manifest.name());
    let stored = find(&host.client, resource.object(key.namespace(), key.name())).await;
    let stored = stored.map_err(|refusal| host.refused(&resource, refusal))?;
    // The record of any instance lists all the kinds that its definition writes.
    let recorded = match stored.as_ref().and_then(|stored| Record::read(stored).kinds) {
        None => host.list(&resource, key.namespace()).await.iter().flatten().find_map(|it| Record::read(it).kinds),
        own => own,
    };
    let is_secret = recorded.is_none_or(|kinds| kinds.iter().any(|kind| kind.is("", "Secret")));
    let gaps = [GAP].into_iter().chain(is_secret.then_some(MASKED)).map(Into::into).collect();
    Ok(Some(HostEdit { resource: Some(resource), gaps, is_secret, ..HostEdit::new(key, stored, manifest.clone()) }))
}
