//! Finds a source whose status is from before a change to its templates or its definition.
//!
//! Such a change raises no generation, and the status follows only once the members have answered. Until then it
//! still says Ready, so a pipeline that waits on it would go on. The revision tells: this works out the one that the
//! host's objects give now, with the daemon's own code.

use anyhow::Result;
use futures::StreamExt;
use serde_json::Value;

use crate::{
    api::{FEDERATED_DEFINITION, Reason},
    cli::{
        preview::{ContentFlags, Draft, HostTemplates, Library},
        shared::host::{Host, find},
    },
    model::{Resource, SourceKey},
    view::{DefinitionView, Overview, SourceView},
};

/// How many sources are read at once.
const CONCURRENCY: usize = 16;

/// It passes over what the user may not read, and over `content`, which it would have to download.
pub async fn first_outdated(host: &Host, overview: &Overview) -> Result<Option<SourceKey>> {
    let can_tell = |source: &&SourceView| {
        let stalled = source.condition("Stalled").filter(|_| source.is("Stalled"));
        (source.has_only_templates || !source.key.is_plain())
            && !stalled.and_then(|it| it.known_reason()).is_some_and(follows_config)
    };
    let dependants: Vec<&SourceView> = overview.sources.values().map(|it| &**it).filter(can_tell).collect();
    let definitions = match dependants.iter().all(|source| source.key.is_plain()) {
        true => Vec::new(),
        false => host.list_if_allowed(FEDERATED_DEFINITION).await?.unwrap_or_default(),
    };
    let kinds: Vec<Resource> = definitions.iter().filter_map(kind_in_force).collect();
    let path = |key: &SourceKey| {
        let own = key.is_plain().then(|| Resource::own(&key.kind().kind));
        Some(own.iter().chain(&kinds).find(|it| it.kind == *key.kind())?.object(key.namespace(), key.name()))
    };
    let reads = dependants.iter().filter_map(|source| {
        let read = find(&host.client, path(&source.key)?);
        Some(async move { (source, read.await) })
    });
    let mut reads = futures::stream::iter(reads).buffered(CONCURRENCY);

    let (library, contents) = (Library::new(&definitions), ContentFlags::default().open(None)?);
    let mut templates = HostTemplates::default();
    while let Some((source, read)) = reads.next().await {
        let key = &source.key;
        let object = match read {
            Err(refusal) if refusal.code() == Some(403) => continue,
            read => read?,
        };
        let Some(object) = object.filter(|it| SourceView::read(it).generation == source.generation) else {
            return Ok(Some(key.clone()));
        };
        let found = match templates.read(&host.client, key, &[&object], &[]).await {
            Err(unread) if unread.is_forbidden => continue,
            found => found?.0,
        };
        let is_outdated =
            match Draft::new(&object, key.namespace(), &library, &found, &contents).and_then(Draft::complete) {
                Ok(draft) => draft.revision.id() != source.status.revision,
                Err(failure) => !follows_config(failure.reason) && source.is("Synced"),
            };
        if is_outdated {
            return Ok(Some(key.clone()));
        }
    }
    Ok(None)
}

/// The daemon's memory limit and tenancy rules decide these, so what is worked out here may differ.
fn follows_config(reason: Reason) -> bool {
    matches!(reason, Reason::TooLarge | Reason::NotAllowed)
}

/// The kind of a definition, unless the daemon is known to keep its instances at an earlier version of it.
fn kind_in_force(object: &Value) -> Option<Resource> {
    let definition = DefinitionView::read(object);
    definition.served().filter(|_| !definition.is_current() || definition.trouble().is_none())
}
