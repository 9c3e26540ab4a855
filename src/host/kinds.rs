//! One kind of source: how far its list has come, its definition, and whether it is being uninstalled.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    agenda::{Action, Agenda, HostFeed, Timer},
    calls::HostCall,
    refusals::host_failure,
};
use crate::{
    api::{DeletionPolicy, Reason},
    model::{Failure, GroupKind, Refusal, Resource, SourceKey},
    plan::Lifecycle,
    runtime::Watch,
    source::{Cleanup, Compiled},
};

/// Between attempts to read a CRD that deletions wait for.
const RETRY: Duration = Duration::from_secs(1);

pub struct SourceKind {
    resource: Resource,
    /// A list has been completed, so a source that is not known does not exist.
    listed: bool,
    /// Counts lists. A source that the latest one did not name is gone.
    epoch: u32,
    /// Why the watch is down.
    failure: Option<Failure>,
    /// `None` for the two plain kinds.
    config: Option<InstanceConfig>,
    /// Deleted sources that wait for the next read of the CRD.
    unchecked: Vec<SourceKey>,
    /// Those that the read in flight is for. It is empty while a failed read waits to be tried again.
    checking: Option<Vec<SourceKey>>,
}

/// What the instances of one definition share.
#[derive(Clone)]
pub struct InstanceConfig {
    /// `None` once it is gone.
    pub definition: Option<Arc<str>>,
    pub compiled: Result<Arc<Compiled>, Failure>,
    pub cleanup: Cleanup,
}

/// The kinds that definitions serve.
#[derive(Default)]
pub struct ServedKinds {
    pub served: BTreeMap<GroupKind, (Resource, InstanceConfig)>,
    /// Those of definitions that have not been in effect yet, and may be about to.
    pub undecided: BTreeSet<GroupKind>,
}

impl SourceKind {
    pub fn follow(resource: Resource, config: Option<InstanceConfig>, agenda: &mut Agenda) -> Self {
        agenda.push(watch(&resource));
        Self { resource, listed: false, epoch: 0, failure: None, config, unchecked: Vec::new(), checking: None }
    }

    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    pub fn is_listed(&self) -> bool {
        self.listed
    }

    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    pub fn config(&self) -> Option<&InstanceConfig> {
        self.config.as_ref()
    }

    pub fn definition(&self) -> Option<&Arc<str>> {
        self.config.as_ref()?.definition.as_ref()
    }

    pub fn start_list(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    pub fn finish_list(&mut self) {
        (self.listed, self.failure) = (true, None);
    }

    /// True if the refusal is news worth showing. Once the kind is listed, only a lost right is.
    pub fn fail_list(&mut self, refusal: &Refusal) -> bool {
        let failure = Some(host_failure(&format!("list and watch {}", self.resource.kind), refusal));
        let shown = !self.listed || refusal.code() == Some(403);
        shown && std::mem::replace(&mut self.failure, failure) != self.failure
    }

    /// Takes what the definitions serve as this kind, if anything. True if its instances must be built again.
    pub fn configure(&mut self, served: Option<(Resource, InstanceConfig)>, agenda: &mut Agenda) -> bool {
        let Some(old) = &self.config else { return false };
        let (resource, config) = served.unwrap_or_else(|| (self.resource.clone(), old.without_definition()));
        if resource != self.resource {
            agenda.push(watch(&resource));
            self.resource = resource;
        }
        let changed = !old.is_like(&config);
        if changed {
            self.config = Some(config);
        }
        changed
    }

    /// Queues a source whose deletion has just been seen. A read that began earlier may have missed the uninstall.
    pub fn check_uninstall(&mut self, key: SourceKey, agenda: &mut Agenda) {
        self.unchecked.push(key);
        self.read_crd(agenda);
    }

    /// Takes whether the CRD is being deleted. Returns the sources that waited for that, and what it means for them.
    pub fn handle_uninstall(
        &mut self,
        going: Result<bool, Refusal>,
        now: Instant,
        agenda: &mut Agenda,
    ) -> (Vec<SourceKey>, Lifecycle) {
        let keys = self.checking.take().unwrap_or_default();
        let life = match going {
            Ok(true) => Lifecycle::Uninstalling,
            Ok(false) => Lifecycle::Deleting,
            Err(refusal) => {
                self.unchecked.extend(keys.iter().cloned());
                self.checking = Some(Vec::new());
                agenda.set(now + RETRY, Timer::Uninstall(self.resource.kind.clone()));
                let failure = host_failure("tell a deletion from an uninstall by reading the CRD", &refusal);
                Lifecycle::CheckingUninstall(Some(Box::new(failure)))
            }
        };
        self.read_crd(agenda);
        (keys, life)
    }

    pub fn retry_uninstall(&mut self, still_waits: impl FnMut(&SourceKey) -> bool, agenda: &mut Agenda) {
        self.checking.take_if(|keys| keys.is_empty());
        self.unchecked.retain(still_waits);
        self.read_crd(agenda);
    }

    fn read_crd(&mut self, agenda: &mut Agenda) {
        if self.checking.is_none() && !self.unchecked.is_empty() {
            self.checking = Some(std::mem::take(&mut self.unchecked));
            agenda.call(HostCall::Uninstalling(self.resource.clone()));
        }
    }
}

impl InstanceConfig {
    pub fn is_like(&self, other: &Self) -> bool {
        let print = |config: &Self| config.compiled.as_ref().map(|compiled| compiled.fingerprint).map_err(Clone::clone);
        self.definition == other.definition && self.cleanup == other.cleanup && print(self) == print(other)
    }

    /// What instances fall back on when no definition serves their kind any more.
    fn without_definition(&self) -> Self {
        let failure = Failure::new(Reason::DefinitionInvalid, "no definition serves this kind");
        let cleanup = Cleanup { policy: DeletionPolicy::Orphan, ..self.cleanup.clone() };
        Self { definition: None, compiled: Err(failure), cleanup }
    }
}

fn watch(resource: &Resource) -> Action {
    Action::Follow(HostFeed::Sources(resource.kind.clone()), Watch::all(resource.clone()))
}
