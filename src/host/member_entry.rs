//! One member: its worker, its `MemberCluster`, and what each must be told of the other.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    agenda::{Agenda, Timer},
    calls::Call,
    events,
    former_agent::{FormerAgent, Question},
    freezes::Freezes,
    member_lag::Lag,
    member_object::MemberObject,
    metadata::Metadata,
    pauses::Pauses,
    write::{Change, Target, Write},
    writer::{Lane, Writer},
};
use crate::{
    api::{FreezeStatus, Labels, MEMBER_CLUSTER, MemberOrigin, MemberStatus, Reason, RecordedKind},
    config::{ClusterConfig, Credentials},
    model::{Failure, GroupKind, Resource},
    plan::{self, Claim, Enrolled, Now, fleet::Reach},
    protocol::{Admission, AgentRecord, Control, Summary},
    rules::labels_input,
    runtime::{Link, WorkerId},
};

/// How long a member's admission waits for those before it in the config file to report.
pub const ADMISSION_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct MemberEntry {
    name: Arc<str>,
    /// `None` if it is not registered.
    worker: Option<WorkerHandle>,
    object: Option<MemberObject>,
    /// The last status that the host stored. It outlives a deleted object.
    known: MemberStatus,
    first_labels: Option<Labels>,
    /// The last one, also of a worker that has stopped.
    summary: Option<Summary>,
    lag: Lag,
    /// When its timer is set for.
    timer: Option<Instant>,
    /// A chart is placed on it.
    pub wants_apis: bool,
    /// It is the one that tells why the config file is refused.
    config_refused: Option<String>,
    /// It has left, and its cluster was deleted.
    is_destroyed: bool,
    /// It has left, and an heir has been looked for.
    has_bequeathed: bool,
    /// Those of the cluster's former name, until they are on its own object.
    inherited_pauses: Option<Box<Pauses>>,
    /// Those of that name, until its worker is started.
    inherited_kinds: Vec<RecordedKind>,
    freeze: Option<Arc<FreezeStatus>>,
    /// It counts while no agent is configured.
    pub former_agent: FormerAgent,
}

struct WorkerHandle {
    link: Link,
    config: ClusterConfig,
    /// `None` until it has been sent its first orders.
    start: Option<WorkerStart>,
    kinds_stored: u64,
    admission: Admission,
}

/// When a worker was started, and what the host had stored then.
struct WorkerStart {
    at: Instant,
    kinds: Arc<[RecordedKind]>,
    held_id: Option<String>,
    strays_id: Option<String>,
}

/// What a member that has just left passes on to the inventory's entry that has its cluster now.
pub struct Bequest {
    origin: Option<Arc<MemberOrigin>>,
    uid: String,
    pauses: Pauses,
    kinds: Vec<RecordedKind>,
}

/// What a worker is told of the host, in case its member is the host.
#[derive(Default)]
pub struct HostFacts {
    /// Of the host's `kube-system`; empty if it cannot be read.
    pub uid: String,
    pub templates: Arc<HashSet<Box<str>>>,
    pub instance_kinds: Arc<BTreeSet<GroupKind>>,
}

impl MemberEntry {
    pub fn new(name: Arc<str>) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn link(&self) -> Option<&Link> {
        self.worker.as_ref().map(|worker| &worker.link)
    }

    /// It is neither registered nor has an object.
    pub fn is_gone(&self) -> bool {
        self.worker.is_none() && self.object.is_none()
    }

    /// An object without a status has no origin yet, so it may be of an inventory that has not been listed.
    pub fn is_known_to_have_left(&self) -> bool {
        self.worker.is_none() && !self.known.conditions.is_empty()
    }

    /// Whether its worker runs, in a cluster that is the host or cannot be told from it.
    pub fn may_be_host(&self, host_uid: &str) -> bool {
        // A worker writes nothing until it has reported the cluster that it found. So far, the stored UID will do.
        let has_looked =
            self.summary.as_ref().is_some_and(|summary| summary.failure.is_none() || !summary.uid.is_empty());
        let uid = if has_looked { self.uid() } else { &self.known.uid };
        self.started().is_some() && (self.is_host(host_uid) || host_uid.is_empty() || uid.is_empty() || uid == host_uid)
    }

    /// True if that is news for the roster or the status.
    pub fn register(&mut self, config: &ClusterConfig, link: Link, config_refused: Option<String>) -> bool {
        let (config, tells_other) = (config.clone(), self.config_refused != config_refused);
        (self.config_refused, self.is_destroyed, self.has_bequeathed) = (config_refused, false, false);
        if let Some(worker) = &mut self.worker {
            return !std::mem::replace(&mut worker.config, config).is_placed_like(&worker.config) || tells_other;
        }
        if config.has_agent() {
            self.former_agent = FormerAgent::default();
        }
        // What the last worker recorded may not have reached the host yet.
        if let Some(summary) = self.summary.take().filter(|summary| summary.kinds_version > 0) {
            self.known.kinds = summary.kinds;
            self.object.iter_mut().for_each(|object| object.has_status = false);
        }
        self.worker = Some(WorkerHandle { link, config, start: None, kinds_stored: 0, admission: Admission::Pending });
        true
    }

    pub fn unregister(&mut self) -> Option<WorkerId> {
        self.inherited_pauses = None;
        self.worker.take().map(|worker| worker.link.id)
    }

    /// True if it has left, and its cluster is among the `destroyed`. There are then no copies to tell of.
    pub fn mourn(&mut self, destroyed: &[MemberOrigin]) -> bool {
        let origin = self.known.origin.as_ref().filter(|_| self.worker.is_none());
        self.is_destroyed |= origin.is_some_and(|origin| destroyed.iter().any(|it| it.is_same_object(origin)));
        self.is_destroyed
    }

    /// Once, if it has left and the host has not stored that yet.
    pub fn take_bequest(&mut self) -> Option<Bequest> {
        let object = self.object.as_ref().filter(|_| self.worker.is_none() && !self.has_bequeathed)?;
        self.has_bequeathed = true;
        let was_registered = plan::ready_condition(&self.known).is_some_and(|ready| ready.reason != plan::UNREGISTERED);
        let (origin, uid, kinds) = (self.known.origin.clone(), self.known.uid.clone(), self.known.kinds.clone());
        was_registered.then(|| Bequest { origin, uid, pauses: object.pauses.clone(), kinds })
    }

    /// True if it is the heir: the same entry under a new name, or another entry for the same cluster.
    pub fn inherit(&mut self, bequest: &Bequest) -> bool {
        let has_cluster = !bequest.uid.is_empty() && self.uid() == bequest.uid;
        let Some(WorkerHandle { config: ClusterConfig { origin: Some(origin), .. }, start, admission, .. }) =
            &mut self.worker
        else {
            return false;
        };
        let is_renamed = bequest.origin.as_ref().is_some_and(|former| former.is_same_object(origin));
        if matches!(admission, Admission::Duplicate { .. }) || !(is_renamed || has_cluster) {
            return false;
        }
        match start {
            Some(start) => start.kinds = union(&start.kinds, &bequest.kinds),
            None => self.inherited_kinds.extend_from_slice(&bequest.kinds),
        }
        let is_there = self.object.as_ref().is_some_and(|object| object.pauses.includes(&bequest.pauses));
        if !is_there && !bequest.pauses.annotations.is_empty() {
            self.inherited_pauses = Some(bequest.pauses.clone().into());
        }
        true
    }

    /// Notes the labels that the last process stored, before this one stores its own.
    pub fn remember_labels(&mut self) {
        let Some(worker) = &self.worker else { return };
        let stored = Some(&self.known.labels).filter(|labels| !labels.is_empty());
        self.first_labels.get_or_insert_with(|| stored.unwrap_or(&worker.config.cluster.labels).clone());
    }

    pub fn follow_freezes(&mut self, freezes: &mut Freezes, agenda: &mut Agenda, now: Now) {
        let by_hand = self.pauses().find_map(|pauses| pauses.freeze.as_ref());
        self.freeze = self.worker.as_ref().and_then(|worker| freezes.of(&worker.config.cluster, by_hand, agenda, now));
    }

    /// The version is stored once a worker has seen the member. Without it, no kinds does not mean no copies.
    pub fn is_lost(&self) -> bool {
        self.known.kinds.is_empty() && self.known.version.is_empty()
    }

    /// `had_predecessor` is set for the members that are there at the start, if the host shows signs of an earlier process.
    pub fn start(&mut self, on_record: impl FnOnce() -> Vec<RecordedKind>, had_predecessor: bool, now: Instant) {
        let is_lost = self.is_lost();
        let Some(worker) = &mut self.worker else { return };
        let kinds = if is_lost { on_record() } else { self.known.kinds.clone() };
        // The record of an agent is lost with the `MemberCluster`. An inventory lists no member with an agent.
        let may_have_been_served = !kinds.is_empty() || (had_predecessor && worker.config.origin.is_none());
        if is_lost && may_have_been_served && !worker.config.has_agent() {
            self.former_agent.suspect();
        }
        worker.start = Some(WorkerStart {
            at: now,
            kinds: union(&kinds, &std::mem::take(&mut self.inherited_kinds)),
            held_id: self.known.held_deletes.as_ref().map(|set| set.id.clone()),
            strays_id: self.known.strays.as_ref().map(|set| set.id.clone()),
        });
    }

    /// True if the worker has found another cluster than it last reported.
    pub fn handle_summary(&mut self, summary: Summary, now: Instant) -> bool {
        let another = self.summary.as_ref().is_none_or(|old| old.uid != summary.uid);
        self.summary = Some(summary);
        self.lag.note_change(now);
        another
    }

    pub fn handle_timer(&mut self) {
        self.timer = None;
    }

    pub fn start_list(&mut self) {
        self.object.iter_mut().for_each(|object| object.metadata.start_list());
    }

    /// Takes the `MemberCluster`. False if this version is known already.
    pub fn observe(&mut self, value: &Value) -> bool {
        let object = self.object.get_or_insert_default();
        if !object.observe(value) {
            return false;
        }
        self.inherited_pauses.take_if(|inherited| object.pauses.includes(inherited));
        let status = MemberStatus::deserialize(&value["status"]).ok().filter(|status| !status.conditions.is_empty());
        object.has_status = status.is_some();
        if let Some(status) = status {
            // A host that was restored may offer the agent its old orders again.
            if self.known.agent.is_none() && status.agent.is_some() {
                self.former_agent.recall();
            }
            self.known = status;
        }
        true
    }

    pub fn lose_object(&mut self) {
        self.object = None;
    }

    pub fn claim(&self, now: Instant) -> Claim<'_> {
        let held = match self.worker.as_ref().map(|worker| &worker.admission) {
            None => &self.known.uid,
            Some(Admission::Granted { uid }) => uid,
            Some(Admission::Duplicate { .. }) => "",
            // One that comes back does not displace whoever has managed the cluster meanwhile.
            _ if plan::ready_condition(&self.known).is_some_and(|ready| ready.reason == plan::UNREGISTERED) => "",
            _ => &self.known.uid,
        };
        let awaited = self.summary.is_none() && self.started().is_none_or(|at| now < at + ADMISSION_WAIT);
        Claim { name: &self.name, found: self.uid(), held, awaited }
    }

    /// It has left, and its agent may still be at work in the cluster.
    pub fn lingers(&self) -> bool {
        self.worker.is_none() && self.agent_record() != AgentRecord::None
    }

    /// Asks a former agent to let go, if that is due.
    pub fn dismiss_agent(&mut self, agenda: &mut Agenda, now: Instant) {
        let removed = self.object.as_ref().and_then(|object| object.agent_removed.as_deref());
        let has_agent = self.has_agent();
        match (!has_agent).then(|| self.former_agent.poll(self.known.agent.as_ref(), removed, now)).flatten() {
            Some(Question::Now { ticket, is_first }) => agenda.call(Call::Dismiss(self.name.clone(), ticket, is_first)),
            Some(Question::At(at)) => agenda.set(at, Timer::Member(self.name.clone())),
            None => {}
        }
    }

    /// True if that is news.
    pub fn admit(&mut self, admission: Admission) -> bool {
        let worker = self.worker.as_mut().filter(|it| admission != Admission::Pending && admission != it.admission);
        worker.map(|worker| worker.admission = admission).is_some()
    }

    /// `None` if it is not registered.
    pub fn enrolled(&self) -> Option<Enrolled> {
        let worker = self.worker.as_ref()?;
        let duplicate = match &worker.admission {
            Admission::Duplicate { other, .. } => {
                let message = format!("this cluster is already registered as {other}; remove one of the two entries");
                Some(Failure::new(Reason::DuplicateCluster, message))
            }
            _ => None,
        };
        let reach = match &self.summary {
            None => Reach::Unknown,
            Some(Summary { held_down: true, .. }) => Reach::Flapping,
            Some(Summary { failure: Some(why), .. }) if why.reason == Reason::Unreachable => Reach::Down,
            Some(_) => Reach::Up,
        };
        let was_duplicate =
            plan::ready_condition(&self.known).is_some_and(|it| it.known_reason() == Some(Reason::DuplicateCluster));
        let is_duplicate = duplicate.is_some() || (worker.admission == Admission::Pending && was_duplicate);
        Some(Enrolled {
            cluster: worker.config.cluster.clone(),
            suspended: self.is_suspended(worker),
            is_suspending: worker.config.has_agent()
                && self.is_suspended(worker)
                && !self.summary.as_ref().map_or(self.known.suspended, |summary| summary.suspended),
            drained: worker.config.drain || self.pauses().any(|pauses| pauses.drain),
            origin: worker.config.origin.clone(),
            stands_by: worker.config.origin.is_some() && is_duplicate && self.known.kinds.is_empty(),
            freeze: self.freeze.clone(),
            labels_input: labels_input(&worker.config.cluster),
            relabelled: self.first_labels.as_ref().is_some_and(|first| *first != worker.config.cluster.labels),
            unused: duplicate.is_some() && self.known.kinds.is_empty(),
            duplicate,
            reach,
            has_agent: worker.config.has_agent(),
            is_out_of_reach: worker.config.has_agent() && self.summary.as_ref().is_some_and(|it| it.failure.is_some()),
        })
    }

    /// A suspension ends only if `may_resume`. Returns whether one waits for that.
    pub fn send_control(&self, host: &HostFacts, may_resume: bool) -> bool {
        let Some(worker @ WorkerHandle { start: Some(start), .. }) = &self.worker else { return false };
        let object = self.object.as_ref();
        let was_suspended = worker.link.control.borrow().as_ref().is_some_and(|sent| sent.suspended);
        let waits = was_suspended && !self.is_suspended(worker) && !may_resume;
        let control = Control {
            cluster: worker.config.cluster.clone(),
            suspended: self.is_suspended(worker) || waits,
            admission: worker.admission.clone(),
            is_host: self.is_host(&host.uid),
            templates: host.templates.clone(),
            instance_kinds: if self.may_be_host(&host.uid) { host.instance_kinds.clone() } else { Arc::default() },
            kinds: start.kinds.clone(),
            kinds_stored: worker.kinds_stored,
            held_id: start.held_id.clone(),
            strays_id: start.strays_id.clone(),
            wants_apis: self.wants_apis,
            retry: object.and_then(|object| object.retry.clone()),
            approve_deletes: object.and_then(|object| object.approve_deletes.clone()),
            prune: object.and_then(|object| object.prune.clone()),
            agent: self.agent_record(),
            cut_off: false,
        };
        worker.link.control.send_if_modified(|sent| {
            let changed = sent.as_ref() != Some(&control);
            *sent = Some(control);
            changed
        });
        waits
    }

    /// Asks for a turn to write, now or after a while, if the object is not as it should be. `fleet` is
    /// the number of members.
    pub fn consider_write(&mut self, fleet: usize, writer: &mut Writer, agenda: &mut Agenda, now: Now) {
        let target = Target::Member(self.name.clone());
        let wanted = self.wanted_status(now).filter(|_| self.object.as_ref().is_some_and(|object| object.has_status));
        let kinds_are_stored = wanted.as_ref().is_some_and(|wanted| wanted.kinds == self.known.kinds);
        if let (Some(worker), Some(summary)) = (&mut self.worker, &self.summary)
            && kinds_are_stored
            && !writer.is_writing(&target)
        {
            worker.kinds_stored = summary.kinds_version;
        }
        let due = match wanted {
            Some(wanted) if self.inherited_pauses.is_none() => (wanted != self.known)
                .then(|| self.lag.end(&self.name, fleet, &self.known, &wanted).unwrap_or(now.instant)),
            _ => Some(now.instant),
        };
        match due {
            Some(at) if at > now.instant => {
                if self.timer.is_none_or(|set| at < set) {
                    self.timer = Some(at);
                    agenda.set(at, Timer::Member(self.name.clone()));
                }
            }
            Some(_) => {
                self.lag = Lag::default();
                writer.request(target, Lane::Fleet);
            }
            None => self.lag = Lag::default(),
        }
    }

    /// What the `MemberCluster` needs written, now that its turn has come.
    pub fn next_write(&self, now: Now) -> Option<Write> {
        let write = |metadata: &Metadata, change| {
            Write::new(Target::Member(self.name.clone()), Resource::own(MEMBER_CLUSTER), metadata, change)
        };
        let inherited = self.inherited_pauses.as_ref().map(|pauses| pauses.annotations.clone());
        match (&self.object, self.wanted_status(now)) {
            (None, _) => self
                .worker
                .is_some()
                .then(|| write(&Metadata::default(), Change::CreateMember(inherited.unwrap_or_default()))),
            (Some(object), Some(_)) if let Some(annotations) = inherited => {
                Some(write(&object.metadata, Change::Annotate(annotations)))
            }
            (Some(object), None) => (!object.metadata.deleting).then(|| write(&object.metadata, Change::Delete)),
            (Some(object), Some(status)) if object.has_status && status == self.known => None,
            (Some(object), Some(status)) => {
                let notice = events::of_conditions(&self.known.conditions, &status.conditions);
                let version = self.summary.as_ref().map_or(0, |summary| summary.kinds_version);
                Some(write(&object.metadata, Change::MemberStatus(status, version)).with_events(notice, now))
            }
        }
    }

    /// Takes the reply to a write that has landed. True if that was the object's creation.
    pub fn handle_written(&mut self, write: Write, reply: &Value) -> bool {
        match (write.change, &mut self.object) {
            (Change::CreateMember(_), None) => return true,
            (Change::Annotate(_), Some(object)) => {
                // Otherwise the watch has told of this version, or of a later one.
                self.inherited_pauses = None;
                if object.metadata.advance(&write.guard, reply) {
                    object.pauses = Pauses::read(reply);
                }
            }
            (Change::Delete, Some(object)) if object.metadata.uid == write.uid => object.metadata.deleting = true,
            (Change::MemberStatus(status, version), Some(object)) => {
                // The version may be one of an earlier worker's.
                let current = self.summary.as_ref().is_some_and(|summary| summary.kinds_version >= version);
                if let Some(worker) = self.worker.as_mut().filter(|_| current) {
                    worker.kinds_stored = worker.kinds_stored.max(version);
                }
                if object.metadata.advance(&write.guard, reply) {
                    (self.known, object.has_status) = (status, true);
                }
            }
            _ => {}
        }
        false
    }

    /// The reply to a create may come after the watch has told of the object's deletion. Then only
    /// the next write finds out that the object is gone.
    pub fn handle_not_found(&mut self, uid: &str) {
        self.object.take_if(|object| *object.metadata.uid == *uid);
    }

    fn pauses(&self) -> impl Iterator<Item = &Pauses> {
        self.inherited_pauses.as_deref().into_iter().chain(self.object.iter().map(|object| &object.pauses))
    }

    fn has_agent(&self) -> bool {
        self.worker.as_ref().is_some_and(|worker| worker.config.has_agent())
    }

    fn agent_record(&self) -> AgentRecord {
        match &self.known.agent {
            stored if !self.has_agent() => self.former_agent.record(stored.as_ref()),
            Some(agent) if !agent.id.is_empty() => AgentRecord::Stored,
            _ => AgentRecord::None,
        }
    }

    fn uid(&self) -> &str {
        self.summary.as_ref().map_or("", |summary| &summary.uid)
    }

    fn started(&self) -> Option<Instant> {
        Some(self.worker.as_ref()?.start.as_ref()?.at)
    }

    fn is_suspended(&self, worker: &WorkerHandle) -> bool {
        worker.config.suspend || self.pauses().any(|pauses| pauses.suspend)
    }

    fn is_host(&self, host_uid: &str) -> bool {
        self.worker.as_ref().is_some_and(|worker| worker.config.credentials == Credentials::InCluster)
            || (!host_uid.is_empty() && self.uid() == host_uid)
    }

    /// `None` if the object should not exist.
    fn wanted_status(&self, now: Now) -> Option<MemberStatus> {
        let heard = self.summary.as_ref().and_then(|summary| summary.agent.clone());
        let agent = match self.has_agent() {
            true => Some(heard.or(self.known.agent.clone()).unwrap_or_default()),
            false => self.former_agent.status(self.known.agent.as_ref()),
        };
        match self.worker.as_ref().zip(self.enrolled()) {
            Some((worker, enrolled)) => {
                let mut status =
                    plan::member_status(&self.known, &enrolled, self.summary.as_ref(), &worker.admission, now);
                status.agent = agent;
                status.config_refused.clone_from(&self.config_refused);
                let is_first_version = self.summary.as_ref().is_none_or(|summary| summary.kinds_version == 0);
                if let Some(start) = worker.start.as_ref().filter(|_| is_first_version) {
                    status.kinds = start.kinds.to_vec();
                }
                Some(status)
            }
            None if self.is_destroyed => None,
            None => {
                plan::unregistered_status(&MemberStatus { agent, ..self.known.clone() }, self.summary.as_ref(), now)
            }
        }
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
