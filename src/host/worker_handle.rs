//! The coordinator's end of one member's worker: what it was started with, and the `Control` that it is sent.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Instant,
};

use super::member_object::MemberObject;
use crate::{
    api::{MemberStatus, Reason, RecordedKind},
    config::{ClusterConfig, Credentials},
    model::{Failure, GroupKind},
    protocol::{Admission, AgentRecord, Control},
    runtime::Link,
};

pub struct WorkerHandle {
    pub link: Link,
    pub config: ClusterConfig,
    /// `None` until it has been sent its first orders.
    start: Option<WorkerStart>,
    /// The last `Summary::kinds_version` whose kinds the host has stored.
    pub kinds_stored: u64,
    admission: Admission,
}

/// When a worker was started, and what the host had stored then.
struct WorkerStart {
    at: Instant,
    kinds: Arc<[RecordedKind]>,
    held_id: Option<String>,
    strays_id: Option<String>,
}

/// What a worker is told of the host, in case its member is the host.
#[derive(Default)]
pub struct HostFacts {
    /// Of the host's `kube-system`; empty if it cannot be read.
    pub uid: String,
    pub templates: Arc<HashSet<Box<str>>>,
    pub instance_kinds: Arc<BTreeSet<GroupKind>>,
}

/// What a `Control` says that neither the handle nor the host's facts do.
pub struct ControlInputs<'a> {
    pub object: Option<&'a MemberObject>,
    pub is_suspended: bool,
    pub is_host: bool,
    pub may_be_host: bool,
    pub wants_apis: bool,
    pub agent: AgentRecord,
}

impl WorkerHandle {
    pub fn new(link: Link, config: ClusterConfig) -> Self {
        Self { link, config, start: None, kinds_stored: 0, admission: Admission::Pending }
    }

    /// It starts from these `kinds`, those that it has `inherited`, and the holds that the host has `stored`.
    pub fn start(&mut self, kinds: &[RecordedKind], inherited: &[RecordedKind], stored: &MemberStatus, now: Instant) {
        self.start = Some(WorkerStart {
            at: now,
            kinds: union(kinds, inherited),
            held_id: stored.held_deletes.as_ref().map(|set| set.id.clone()),
            strays_id: stored.strays.as_ref().map(|set| set.id.clone()),
        });
    }

    pub fn started(&self) -> Option<Instant> {
        self.start.as_ref().map(|start| start.at)
    }

    /// Those that it was told may have copies, once it is started.
    pub fn first_kinds(&self) -> Option<&[RecordedKind]> {
        self.start.as_ref().map(|start| &*start.kinds)
    }

    /// False if it is not started yet.
    pub fn add_kinds(&mut self, kinds: &[RecordedKind]) -> bool {
        self.start.as_mut().map(|start| start.kinds = union(&start.kinds, kinds)).is_some()
    }

    pub fn is_in_cluster(&self) -> bool {
        self.config.credentials == Credentials::InCluster
    }

    pub fn admission(&self) -> &Admission {
        &self.admission
    }

    /// True if that is news.
    pub fn admit(&mut self, admission: Admission) -> bool {
        admission != Admission::Pending && std::mem::replace(&mut self.admission, admission) != self.admission
    }

    /// Why it is refused, if its cluster is another member's.
    pub fn duplicate(&self) -> Option<Failure> {
        let Admission::Duplicate { other, .. } = &self.admission else { return None };
        let message = format!("this cluster is already registered as {other}; remove one of the two entries");
        Some(Failure::new(Reason::DuplicateCluster, message))
    }

    /// A suspension ends only if `may_resume`. Returns whether one waits for that.
    pub fn send_control(&self, inputs: ControlInputs<'_>, host: &HostFacts, may_resume: bool) -> bool {
        let Some(start) = &self.start else { return false };
        let ControlInputs { object, is_suspended, is_host, may_be_host, wants_apis, agent } = inputs;
        let was_suspended = self.link.control.borrow().as_ref().is_some_and(|sent| sent.suspended);
        let waits = was_suspended && !is_suspended && !may_resume;
        let control = Control {
            cluster: self.config.cluster.clone(),
            suspended: is_suspended || waits,
            admission: self.admission.clone(),
            is_host,
            templates: host.templates.clone(),
            instance_kinds: if may_be_host { host.instance_kinds.clone() } else { Arc::default() },
            kinds: start.kinds.clone(),
            kinds_stored: self.kinds_stored,
            held_id: start.held_id.clone(),
            strays_id: start.strays_id.clone(),
            wants_apis,
            retry: object.and_then(|object| object.retry.clone()),
            approve_deletes: object.and_then(|object| object.approve_deletes.clone()),
            prune: object.and_then(|object| object.prune.clone()),
            agent,
            cut_off: false,
        };
        self.link.control.send_if_modified(|sent| {
            let changed = sent.as_ref() != Some(&control);
            *sent = Some(control);
            changed
        });
        waits
    }
}

/// The first as it is, if the second adds nothing.
fn union(kinds: &[RecordedKind], further: &[RecordedKind]) -> Arc<[RecordedKind]> {
    if further.is_empty() {
        kinds.into()
    } else {
        BTreeSet::from_iter(kinds.iter().chain(further)).into_iter().cloned().collect()
    }
}
