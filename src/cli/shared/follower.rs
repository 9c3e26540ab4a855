//! Reads members, definitions and sources from the host, and follows them if asked to.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use futures::{
    StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    host::Host,
    host_check::{HostCheck, host_checks},
    target::Located,
    terminal::note,
};
use crate::{
    api::{
        CLUSTER_FEDERATED_RESOURCE, FEDERATED_DEFINITION, FEDERATED_RESOURCE, GROUP, MEMBER_CLUSTER, MEMBER_INVENTORY,
    },
    model::{GroupKind, Resource, SourceKey},
    runtime::{Event, Watch, follow},
    source::key_of,
    view::Overview,
};

/// Changes that come this close together are shown as one.
const BATCH: Duration = Duration::from_millis(200);
/// How often a user who cannot follow the definitions looks for new kinds.
const DISCOVERY: Duration = Duration::from_secs(30);
/// Sources that are named in more places than this are followed across all namespaces.
const MOST_WATCHES: usize = 32;

/// The user may list no kind of source in the selection.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(String);

#[derive(Clone)]
pub enum Selection {
    All,
    Namespace(String),
    Named(BTreeMap<SourceKey, Located>),
}

pub struct Follower {
    pub overview: Overview,
    pub selection: Selection,
    host: Host,
    follow: bool,
    events: SelectAll<BoxStream<'static, (Arc<Watch>, Event)>>,
    watches: HashMap<Arc<Watch>, Followed>,
    /// The kinds of instances, for a user who may not list the definitions.
    discovered: Vec<Resource>,
    discovered_at: Instant,
    host_checks: BoxStream<'static, HostCheck>,
    /// Why the host does not answer.
    silence: Option<String>,
}

/// One watch's part of the picture.
struct Followed {
    /// The picture is of use without it.
    optional: bool,
    has_listed: bool,
    /// The user has not been allowed to list it so far.
    is_hidden: bool,
    /// Stands until the next complete list.
    failure: Option<String>,
    keys: HashSet<SourceKey>,
    /// The keys from before the list in progress that it has not named yet.
    unlisted: HashSet<SourceKey>,
    stop: AbortHandle,
}

impl Follower {
    /// Returns once the picture is complete.
    pub async fn start(host: Host, selection: Selection, follow: bool) -> Result<Self> {
        let (overview, events, watches, discovered, silence) = Default::default();
        let (host_checks, discovered_at) = (host_checks(host.clone()), Instant::now());
        let mut follower = Self {
            overview,
            selection,
            host,
            follow,
            events,
            watches,
            discovered,
            discovered_at,
            host_checks,
            silence,
        };
        // Its lists are the better test of the host, and say more when they fail.
        follower.overview.leader = follower.host_checks.next().await.and_then(Result::ok).unwrap_or_default();
        for kind in [MEMBER_CLUSTER, FEDERATED_DEFINITION] {
            follower.add(Watch::all(Resource::own(kind))).await?;
        }
        if !follower.overview.hides(MEMBER_CLUSTER) {
            follower.add(Watch::all(Resource::own(MEMBER_INVENTORY))).await?;
        }
        if follower.overview.hides(FEDERATED_DEFINITION) {
            follower.discovered = follower.host.instance_kinds(None).await?;
        }
        for watch in follower.source_watches() {
            follower.add(watch).await?;
        }
        if follower.watches.iter().all(|(watch, followed)| followed.is_hidden || !is_source(&watch.resource.kind)) {
            return Err(Forbidden(match &follower.selection {
                Selection::Namespace(name) => format!(
                    "you may list no kind of source in namespace {name}; name yours with -n, or ask for the right"
                ),
                _ => "you may list no kind of source across the host; name your namespace with -n".into(),
            })
            .into());
        }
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
        self.take_event().await;
        let deadline = Instant::now() + BATCH;
        // A busy fleet never pauses, so the clock is read even while events are waiting.
        while Instant::now() < deadline && tokio::time::timeout_at(deadline, self.take_event()).await.is_ok() {}

        if self.overview.hides(FEDERATED_DEFINITION)
            && self.silence.is_none()
            && self.discovered_at.elapsed() > DISCOVERY
        {
            self.discovered_at = Instant::now();
            if let Ok(Ok(kinds)) = tokio::time::timeout(BATCH * 10, self.host.instance_kinds(None)).await {
                self.discovered = kinds;
            }
        }
        let wanted = self.source_watches();
        let is_left = |watch: &Arc<Watch>, _: &mut _| watch.resource.kind.group != GROUP && !wanted.contains(&**watch);
        for (_, followed) in self.watches.extract_if(is_left) {
            followed.stop.abort();
            followed.keys.iter().chain(&followed.unlisted).for_each(|key| self.overview.remove(key));
        }
        for watch in wanted {
            if !self.watches.contains_key(&watch) {
                let _shown_as_the_outage = self.add(watch).await;
            }
        }
        self.note_hidden();
        let outage = self.silence.clone().or_else(|| self.watches.values().filter_map(|it| it.failure.clone()).min());
        if let (None, Some(why)) = (&self.overview.outage, &outage) {
            note(format!("warning: {why}; trying again"));
        }
        self.overview.outage = outage;
    }

    /// Starts a watch, and waits for its first list.
    async fn add(&mut self, watch: Watch) -> Result<()> {
        let optional = !is_source(&watch.resource.kind) || !matches!(self.selection, Selection::Named(_));
        let watch = Arc::new(watch);
        let ((keys, unlisted), stop) = (Default::default(), self.open(&watch));
        let followed = Followed { optional, has_listed: false, is_hidden: false, failure: None, keys, unlisted, stop };
        self.watches.insert(watch.clone(), followed);
        while let Some(followed) = self.watches.get(&watch).filter(|followed| !followed.has_listed) {
            if let Some(failure) = followed.failure.as_ref().or(self.silence.as_ref()) {
                bail!("{failure}");
            }
            self.take_event().await;
        }
        self.note_hidden();
        Ok(())
    }

    fn open(&mut self, watch: &Arc<Watch>) -> AbortHandle {
        let (events, stop) = abortable(follow(self.host.client.clone(), Watch::clone(watch), |_, _| {}));
        self.events.push(futures::stream::repeat(watch.clone()).zip(events).boxed());
        stop
    }

    fn note_hidden(&mut self) {
        let hidden = self.watches.iter().filter(|(_, followed)| followed.is_hidden);
        let kinds = hidden.map(|(watch, _)| watch.resource.kind.kind.as_str());
        let members_first = BTreeSet::from_iter(kinds.map(|kind| (kind != MEMBER_CLUSTER, kind)));
        self.overview.hidden = members_first.into_iter().map(|(_, kind)| kind.into()).collect();
    }

    /// A watch may have died in the silence without knowing it, so the picture is in doubt until each has listed again.
    fn take_host_check(&mut self, host_check: HostCheck) {
        let leader = match host_check {
            Ok(leader) => leader,
            Err(why) => return self.silence = Some(why),
        };
        self.overview.leader = leader;
        let Some(why) = self.silence.take() else { return };
        for watch in Vec::from_iter(self.watches.keys().cloned()) {
            let stop = self.open(&watch);
            self.watches.entry(watch).and_modify(|followed| {
                std::mem::replace(&mut followed.stop, stop).abort();
                followed.failure = Some(why.clone());
            });
        }
    }

    /// Cancelling the wait loses nothing.
    async fn take_event(&mut self) {
        let (watch, event) = tokio::select! {
            Some(next) = self.events.next() => next,
            Some(host_check) = self.host_checks.next(), if self.follow => return self.take_host_check(host_check),
            else => return std::future::pending().await,
        };
        let Some(followed) = self.watches.get_mut(&watch) else { return };
        // A definition that is being deleted loses its kind first, and the first release has no inventories.
        let may_be_unserved = watch.resource.kind.group != GROUP || watch.resource.kind.is(GROUP, MEMBER_INVENTORY);
        match event {
            Event::Listing => followed.unlisted.extend(followed.keys.drain()),
            Event::Listed(object) | Event::Changed(object) if self.selection.admits(&object) => {
                let key = key_of(&object);
                followed.unlisted.remove(&key);
                followed.keys.insert(key);
                self.overview.insert(&object);
            }
            Event::Listed(_) | Event::Changed(_) => {}
            Event::Deleted(object) => {
                let key = key_of(&object);
                followed.keys.remove(&key);
                self.overview.remove(&key);
            }
            Event::Synced => {
                followed.is_hidden = false;
                followed.complete(&mut self.overview, self.follow);
            }
            Event::Failed(refusal) => match refusal.code().filter(|_| followed.optional) {
                Some(403) if !followed.has_listed || followed.is_hidden => {
                    followed.is_hidden = true;
                    followed.complete(&mut self.overview, self.follow);
                }
                Some(404) if may_be_unserved => followed.complete(&mut self.overview, self.follow),
                _ => followed.failure = Some(format!("{:#}", self.host.refused(&watch.resource, refusal))),
            },
        }
    }

    fn source_watches(&self) -> HashSet<Watch> {
        let own = [FEDERATED_RESOURCE, CLUSTER_FEDERATED_RESOURCE].map(Resource::own);
        let served: Vec<Resource> =
            self.overview.definitions.values().filter_map(|definition| definition.served()).collect();
        let kinds = own.iter().chain(&served).chain(&self.discovered);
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
}

impl Followed {
    /// The list has ended, so what it did not name is gone.
    fn complete(&mut self, overview: &mut Overview, go_on: bool) {
        self.unlisted.drain().for_each(|key| overview.remove(&key));
        (self.has_listed, self.failure) = (true, None);
        if !go_on {
            self.stop.abort();
        }
    }
}

impl Selection {
    fn admits(&self, object: &Value) -> bool {
        let key = key_of(object);
        !matches!(self, Self::Named(named) if is_source(key.kind()) && !named.contains_key(&key))
    }
}

fn is_source(kind: &GroupKind) -> bool {
    ![MEMBER_CLUSTER, MEMBER_INVENTORY, FEDERATED_DEFINITION].iter().any(|other| kind.is(GROUP, other))
}
