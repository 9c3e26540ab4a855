//! Finds the sources, and all that it takes to render them, in the files or on the host.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{
    api::FEDERATED_DEFINITION,
    cli::{
        preview::{Clusters, HostTemplates, Library, Offline},
        shared::{
            files::Manifest,
            host::{Host, find},
            target::Target,
        },
    },
    config::Config,
    model::{Meta, Resource, SourceKey, kind_of},
    view::{DefinitionView, MemberView},
};

/// A Lease that is older may be that of a federation which is gone.
const RUNNING: SignedDuration = SignedDuration::from_mins(2);

/// The files do not suffice, but the host may have what they lack.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lacking(pub String);

pub struct Source {
    pub key: SourceKey,
    pub object: Value,
    /// Its version on the host.
    pub stored: Option<Value>,
    /// It was named as a target, and is not from a file.
    pub is_live: bool,
    /// The objects that may serve as its templates, or why they cannot be read.
    pub templates: Result<Vec<Value>, String>,
}

pub struct Inputs {
    pub host: Option<Host>,
    /// Sorted, and each once.
    pub sources: Vec<Source>,
    pub library: Library,
    pub offline: Offline,
    /// `None` if the members are not known.
    pub fleet: Option<Clusters>,
    pub members: Vec<MemberView>,
}

impl Inputs {
    pub fn from_files(manifests: &[Manifest], namespace: &str, config: Option<&Config>) -> Result<Self> {
        let inputs = Self::new(manifests, &[], namespace, config)?;
        ensure!(!inputs.sources.is_empty(), "the files hold no source");
        Ok(inputs)
    }

    pub async fn from_host(
        host: Host,
        targets: &[Target],
        manifests: &[Manifest],
        config: Option<&Config>,
    ) -> Result<Self> {
        let definitions = host.list_if_allowed(FEDERATED_DEFINITION).await?.unwrap_or_default();
        let mut inputs = Self::new(manifests, &definitions, &host.namespace, config)?;
        let served: Vec<Resource> = definitions.iter().filter_map(|it| DefinitionView::read(it).served()).collect();
        for Source { key, stored, .. } in &mut inputs.sources {
            let own = key.is_plain().then(|| Resource::own(&key.kind().kind));
            if let Some(resource) = own.iter().chain(&served).find(|resource| resource.kind == *key.kind()) {
                let found = find(&host.client, resource.object(key.namespace(), key.name())).await;
                *stored = found.map_err(|refusal| host.refused(resource, refusal))?;
            }
        }
        for target in targets {
            let target = target.locate(&host).await?;
            ensure!(target.is_source(), "{} is not a source", target.name());
            let object = target.get(&host).await?;
            ensure!(
                inputs.library.is_source(&object),
                "{}: its definition says what it writes, and you may not list federateddefinitions on the host",
                target.name()
            );
            let (stored, templates) = (Some(object.clone()), Ok(Vec::new()));
            inputs.sources.push(Source { key: target.key, object, stored, is_live: true, templates });
        }
        ensure!(!inputs.sources.is_empty(), "the files hold no source");
        inputs.sources.sort_by(|one, other| one.key.cmp(&other.key));
        inputs.sources.dedup_by(|one, other| one.key == other.key);

        let mut on_host = HostTemplates::default();
        for Source { key, object, templates, .. } in &mut inputs.sources {
            let read = on_host.read(&host.client, key, &[object], &inputs.offline.objects).await;
            *templates = read.map(|(_, with_files)| with_files).map_err(|unread| unread.to_string());
        }
        let members = host.members().await?;
        let fleet = inputs.fleet.map(|fleet| fleet.with_discovered(members.as_deref().unwrap_or_default()));
        let fleet = fleet.or_else(|| members.as_deref().map(Clusters::of_members));
        Ok(Self { host: Some(host), fleet, members: members.unwrap_or_default(), ..inputs })
    }

    fn new(manifests: &[Manifest], definitions: &[Value], namespace: &str, config: Option<&Config>) -> Result<Self> {
        let values = || manifests.iter().map(|manifest| &manifest.value);
        let library = Library::new(values().chain(definitions));
        manifests.iter().try_for_each(|it| check(&it.value, &library).with_context(|| it.title()))?;
        let offline = Offline::new(&library, values(), namespace);
        // Of a source that comes twice, the last version counts.
        let sources = values().filter(|it| library.is_source(it)).map(|it| (library.key(it, namespace), it));
        let sources = BTreeMap::from_iter(sources).into_iter().map(|(key, object)| Source {
            key,
            object: object.clone(),
            stored: None,
            is_live: false,
            templates: Ok(offline.objects.clone()),
        });
        let (sources, fleet) = (sources.collect(), config.map(Clusters::of_config));
        Ok(Self { host: None, sources, library, offline, fleet, members: Vec::new() })
    }

    /// Without the config file, only the name of the daemon's Lease tells it.
    pub async fn federation(&self, config: Option<&Config>) -> Option<String> {
        if let Some(config) = config {
            return Some(config.federation.clone());
        }
        let leases = self.host.as_ref()?.list(&Resource::leases(), "").await.ok()?;
        let held = leases.iter().filter_map(|lease| {
            let (_, process) = lease["spec"]["holderIdentity"].as_str()?.rsplit_once('_')?;
            let federation = lease.name().strip_prefix("fedsync-").filter(|_| process.len() == 16)?;
            let renewed: Timestamp = lease["spec"]["renewTime"].as_str()?.parse().ok()?;
            (Timestamp::now().duration_since(renewed) < RUNNING).then_some((renewed, federation))
        });
        held.max().map(|(_, federation)| federation.into())
    }
}

fn check(object: &Value, library: &Library) -> Result<()> {
    if library.is_meant_for_fedsync(object) {
        if let Some(fault) = library.check_schema(object).first() {
            bail!("{fault}");
        }
    } else if kind_of(object).group.ends_with(".fedsync.io") {
        bail!(Lacking("give its definition with -f too".into()));
    }
    Ok(())
}
