//! Reads members, definitions and sources from the host, and follows them if asked to.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    api::{CLUSTER_FEDERATED_RESOURCE, FEDERATED_DEFINITION, FEDERATED_RESOURCE, GROUP, MEMBER_CLUSTER},
    cli::shared::{host::Host, target::Located, terminal::note},
    model::{Resource, SourceKey},
    runtime::{Event, Watch},
    source::key_of,
    view::{DefinitionView, Overview},
};

/// Changes that come this close together are shown as one.
const BATCH: Duration = Duration::from_millis(200);
/// Sources that are named in more places than this are followed across all namespaces.
const MOST_WATCHES: usize = 32;
const RECONNECT: Duration = Duration::from_secs(1);

pub enum Selection {
    All,
    Namespace(String),
    Named(BTreeMap<SourceKey, Located>),
}

type Events = SelectAll<BoxStream<'static, Event>>;

pub struct Follower {
    pub overview: Overview,
    pub selection: Selection,
    host: Host,
    follow: bool,
    events: Events,
    /// The kinds of instances that are followed.
    kinds: HashSet<Resource>,
}

impl Follower {
    /// Returns once the picture is complete.
    pub async fn start(host: Host, selection: Selection, follow: bool) -> Result<Self> {
        let mut follower = Self {
            overview: Overview::default(),
            selection,
            host,
            follow,
            events: Events::new(),
            kinds: HashSet::new(),
        };
        follower.load().await?;
        if let Some(missing) = follower.missing() {
            return Err(missing.not_found(&follower.host).await);
        }
        Ok(follower)
    }

    /// A source that was asked for by name and does not exist.
    pub fn missing(&self) -> Option<&Located> {
        let Selection::Named(named) = &self.selection else { return None };
        named.values().find(|target| !self.overview.sources.contains_key(&target.key))
    }

    /// Returns after the next change. A lost connection is one: it sets [`Overview::outage`].
    pub async fn change(&mut self) {
        if self.overview.outage.is_some() {
            tokio::time::sleep(RECONNECT).await;
            return self.reload().await;
        }
        let mut next = self.events.next().await;
        let deadline = Instant::now() + BATCH;
        loop {
            match next {
                Some(Event::Changed(object)) if self.selection.admits(&object) => self.overview.insert(&object),
                Some(Event::Changed(_)) => {}
                Some(Event::Deleted(object)) => self.overview.remove(&object),
                _ => return self.reload().await,
            }
            // A busy fleet never pauses, so the clock is read even while events are waiting.
            if Instant::now() >= deadline {
                break;
            }
            let Ok(event) = tokio::time::timeout_at(deadline, self.events.next()).await else { break };
            next = event;
        }
        if self.overview.definitions.values().filter_map(DefinitionView::served).any(|kind| !self.kinds.contains(&kind))
        {
            self.reload().await;
        }
    }

    async fn reload(&mut self) {
        // The old watches are dropped first, so a failure here must lead to another load.
        self.events.clear();
        let was_down = self.overview.outage.replace("reconnecting".into()).is_some();
        if let Err(error) = self.load().await {
            if !was_down {
                note(format!("warning: {error:#}; trying again"));
            }
            self.overview.outage = Some(format!("{error:#}"));
        }
    }

    /// Replaces the picture only if all of it could be read.
    async fn load(&mut self) -> Result<()> {
        let (mut overview, mut events) = (Overview::default(), Events::new());
        for kind in [MEMBER_CLUSTER, FEDERATED_DEFINITION] {
            events.extend(self.list(&mut overview, Watch::all(Resource::own(kind)), true).await?);
        }
        let mut kinds: HashSet<Resource> = overview.definitions.values().filter_map(DefinitionView::served).collect();
        if overview.hidden.iter().any(|kind| &**kind == FEDERATED_DEFINITION) {
            kinds.extend(self.host.instance_kinds(None).await?);
        }
        for watch in self.watches(&kinds) {
            let optional =
                !matches!(self.selection, Selection::Named(_)) && !watch.resource.kind.is(GROUP, FEDERATED_RESOURCE);
            events.extend(self.list(&mut overview, watch, optional).await?);
        }
        (self.overview, self.events, self.kinds) = (overview, events, kinds);
        Ok(())
    }

    fn watches(&self, instance_kinds: &HashSet<Resource>) -> HashSet<Watch> {
        let own = [FEDERATED_RESOURCE, CLUSTER_FEDERATED_RESOURCE].map(Resource::own);
        let kinds = own.iter().chain(instance_kinds);
        let within = |resource: &Resource, namespace: &str| Watch {
            namespace: namespace.into(),
            ..Watch::all(resource.clone())
        };
        match &self.selection {
            Selection::All => kinds.map(|resource| within(resource, "")).collect(),
            Selection::Namespace(namespace) => {
                kinds.filter(|resource| resource.namespaced).map(|resource| within(resource, namespace)).collect()
            }
            Selection::Named(named) => {
                let name = named.keys().next().filter(|_| named.len() == 1).map(|only| only.name().into());
                let watches = named.values().map(|target| within(&target.resource, target.key.namespace()));
                let watches: HashSet<_> = watches.map(|watch| Watch { name: name.clone(), ..watch }).collect();
                if watches.len() <= MOST_WATCHES {
                    watches
                } else {
                    watches.into_iter().map(|watch| Watch::all(watch.resource)).collect()
                }
            }
        }
    }

    /// Lists into `overview`, one object at a time, and returns what follows the list.
    async fn list(
        &self,
        overview: &mut Overview,
        watch: Watch,
        optional: bool,
    ) -> Result<Option<BoxStream<'static, Event>>> {
        let mut events = self.host.client.watch(&watch);
        while let Some(event) = events.next().await {
            match event {
                Event::Listed(object) if self.selection.admits(&object) => overview.insert(&object),
                Event::Synced => return Ok(self.follow.then_some(events)),
                Event::Failed(refusal) if optional && refusal.code() == Some(403) => {
                    overview.hidden.push(watch.resource.kind.kind.into());
                    return Ok(None);
                }
                // A definition that is being deleted loses its kind first.
                Event::Failed(refusal)
                    if optional && refusal.code() == Some(404) && &*watch.resource.kind.group != GROUP =>
                {
                    return Ok(None);
                }
                Event::Failed(refusal) => return Err(self.host.refused(&watch.resource, refusal)),
                _ => {}
            }
        }
        Err(anyhow!("the list of {} ended early", watch.resource.plural))
    }
}

impl Selection {
    fn admits(&self, object: &Value) -> bool {
        let key = key_of(object);
        let is_source = !key.kind().is(GROUP, MEMBER_CLUSTER) && !key.kind().is(GROUP, FEDERATED_DEFINITION);
        !matches!(self, Self::Named(named) if is_source && !named.contains_key(&key))
    }
}
