//! One member: passes on what its worker and its `MemberCluster` must know of each other, and sums both up for planning.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    agenda::{Agenda, Timer},
    calls::HostCall,
    former_agent::{FormerAgent, Question},
    freezes::Freezes,
    pauses::Pauses,
    stored_member::StoredMember,
    worker_handle::{ControlInputs, HostFacts, WorkerHandle},
    write::{Write, WriteBody, WriteTarget},
    writer::Writer,
};
use crate::{
    api::{FreezeStatus, Labels, MemberOrigin, MemberStatus, Reason, RecordedKind},
    config::ClusterConfig,
    plan::{self, ClusterClaim, Enrolled, Now, fleet::Reach},
    protocol::{Admission, AgentRecord, Summary},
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
    pub stored: StoredMember,
    first_labels: Option<Labels>,
    /// The last one, also of a worker that has stopped.
    summary: Option<Summary>,
    /// A chart is placed on it.
    pub wants_apis: bool,
    /// It is the one that tells why the config file is refused.
    config_refused: Option<String>,
    /// It has left, and its cluster was deleted.
    is_destroyed: bool,
    /// It has left, and an heir has been looked for.
    has_handed_over: bool,
    /// Those of the cluster's former name, until its worker is started.
    inherited_kinds: Vec<RecordedKind>,
    freeze: Option<Arc<FreezeStatus>>,
    /// It counts while no agent is configured.
    pub former_agent: FormerAgent,
}

/// What a member that has just left passes on to the inventory's entry that has its cluster now.
pub struct Handover {
    origin: Option<Arc<MemberOrigin>>,
    uid: String,
    pauses: Pauses,
    kinds: Vec<RecordedKind>,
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
        self.worker.is_none() && self.stored.object().is_none()
    }

    /// An object without a status has no origin yet, so it may be of an inventory that has not been listed.
    pub fn is_known_to_have_left(&self) -> bool {
        self.worker.is_none() && !self.stored.status().conditions.is_empty()
    }

    /// Whether its worker runs, in a cluster that is the host or cannot be told from it.
    pub fn may_be_host(&self, host_uid: &str) -> bool {
        // A worker writes nothing until it has reported the cluster that it found. So far, the stored UID will do.
        let has_looked =
            self.summary.as_ref().is_some_and(|summary| summary.failure.is_none() || !summary.uid.is_empty());
        let uid = if has_looked { self.uid() } else { &self.stored.status().uid };
        self.started().is_some() && (self.is_host(host_uid) || host_uid.is_empty() || uid.is_empty() || uid == host_uid)
    }

    /// True if that is news for the roster or the status.
    pub fn register(&mut self, config: &ClusterConfig, link: Link, config_refused: Option<String>) -> bool {
        let (config, tells_other) = (config.clone(), self.config_refused != config_refused);
        (self.config_refused, self.is_destroyed, self.has_handed_over) = (config_refused, false, false);
        if let Some(worker) = &mut self.worker {
            return !std::mem::replace(&mut worker.config, config).is_placed_like(&worker.config) || tells_other;
        }
        if config.has_agent() {
            self.former_agent = FormerAgent::default();
        }
        // What the last worker recorded may not have reached the host yet.
        if let Some(summary) = self.summary.take().filter(|summary| summary.kinds_version > 0) {
            self.stored.replace_kinds(summary.kinds);
        }
        self.worker = Some(WorkerHandle::new(link, config));
        true
    }

    pub fn unregister(&mut self) -> Option<WorkerId> {
        self.stored.drop_inherited_pauses();
        self.worker.take().map(|worker| worker.link.id)
    }

    /// True if it has left, and its cluster is among the `destroyed`. There are then no copies to tell of.
    pub fn note_destroyed(&mut self, destroyed: &[MemberOrigin]) -> bool {
        let origin = self.stored.status().origin.as_ref().filter(|_| self.worker.is_none());
        self.is_destroyed |= origin.is_some_and(|origin| destroyed.iter().any(|it| it.is_same_object(origin)));
        self.is_destroyed
    }

    /// Once, if it has left and the host has not stored that yet.
    pub fn take_handover(&mut self) -> Option<Handover> {
        let object = self.stored.object().filter(|_| self.worker.is_none() && !self.has_handed_over)?;
        self.has_handed_over = true;
        let MemberStatus { origin, uid, kinds, .. } = self.stored.status();
        let handover = || Handover {
            origin: origin.clone(),
            uid: uid.clone(),
            pauses: object.pauses.clone(),
            kinds: kinds.clone(),
        };
        self.stored.says_registered()?.then(handover)
    }

    /// True if it is the heir: the same entry under a new name, or another entry for the same cluster.
    pub fn inherit(&mut self, handover: &Handover) -> bool {
        let has_cluster = !handover.uid.is_empty() && self.uid() == handover.uid;
        let Some(worker) = &mut self.worker else { return false };
        let Some(origin) = &worker.config.origin else { return false };
        let is_renamed = handover.origin.as_ref().is_some_and(|former| former.is_same_object(origin));
        if matches!(worker.admission(), Admission::Duplicate { .. }) || !(is_renamed || has_cluster) {
            return false;
        }
        if !worker.add_kinds(&handover.kinds) {
            self.inherited_kinds.extend_from_slice(&handover.kinds);
        }
        self.stored.inherit_pauses(&handover.pauses);
        true
    }

    /// Notes the labels that the last process stored, before this one stores its own.
    pub fn remember_labels(&mut self) {
        let Some(worker) = &self.worker else { return };
        let stored = Some(&self.stored.status().labels).filter(|labels| !labels.is_empty());
        self.first_labels.get_or_insert_with(|| stored.unwrap_or(&worker.config.cluster.labels).clone());
    }

    pub fn follow_freezes(&mut self, freezes: &mut Freezes, agenda: &mut Agenda, now: Now) {
        let by_hand = self.stored.pauses().find_map(|pauses| pauses.freeze.as_ref());
        self.freeze = self.worker.as_ref().and_then(|worker| freezes.of(&worker.config.cluster, by_hand, agenda, now));
    }

    /// `had_predecessor` is set for the members that are there at the start, if the host shows signs of an earlier process.
    pub fn start(&mut self, on_record: impl FnOnce() -> Vec<RecordedKind>, had_predecessor: bool, now: Instant) {
        let is_lost = self.stored.is_lost();
        let Some(worker) = &mut self.worker else { return };
        let kinds = if is_lost { on_record() } else { self.stored.status().kinds.clone() };
        // The record of an agent is lost with the `MemberCluster`. An inventory lists no member with an agent.
        let may_have_been_served = !kinds.is_empty() || (had_predecessor && worker.config.origin.is_none());
        if is_lost && may_have_been_served && !worker.config.has_agent() {
            self.former_agent.suspect();
        }
        worker.start(&kinds, &std::mem::take(&mut self.inherited_kinds), self.stored.status(), now);
    }

    /// True if the worker has found another cluster than it last reported.
    pub fn handle_summary(&mut self, summary: Summary, now: Instant) -> bool {
        let another = self.summary.as_ref().is_none_or(|old| old.uid != summary.uid);
        self.summary = Some(summary);
        self.stored.note_change(now);
        another
    }

    /// Takes the `MemberCluster`. False if this version is known already.
    pub fn observe(&mut self, value: &Value) -> bool {
        let had_agent = self.stored.status().agent.is_some();
        let is_news = self.stored.observe(value);
        // A host that was restored may offer the agent its old orders again.
        if !had_agent && self.stored.status().agent.is_some() {
            self.former_agent.recall();
        }
        is_news
    }

    pub fn claim(&self, now: Instant) -> ClusterClaim<'_> {
        let held = match self.worker.as_ref().map(WorkerHandle::admission) {
            None => &self.stored.status().uid,
            Some(Admission::Granted { uid }) => uid,
            Some(Admission::Duplicate { .. }) => "",
            // One that comes back does not displace whoever has managed the cluster meanwhile.
            _ if self.stored.says_registered() == Some(false) => "",
            _ => &self.stored.status().uid,
        };
        let awaited = self.summary.is_none() && self.started().is_none_or(|at| now < at + ADMISSION_WAIT);
        ClusterClaim { name: &self.name, found: self.uid(), held, awaited }
    }

    /// It has left, and its agent may still be at work in the cluster.
    pub fn lingers(&self) -> bool {
        self.worker.is_none() && self.agent_record() != AgentRecord::None
    }

    /// Asks a former agent to let go, if that is due.
    pub fn dismiss_agent(&mut self, agenda: &mut Agenda, now: Instant) {
        let removed = self.stored.object().and_then(|object| object.agent_removed.as_deref());
        let has_agent = self.has_agent();
        match (!has_agent).then(|| self.former_agent.poll(self.stored.status().agent.as_ref(), removed, now)).flatten()
        {
            Some(Question::Now { ticket, is_first }) => {
                agenda.call(HostCall::Dismiss(self.name.clone(), ticket, is_first))
            }
            Some(Question::At(at)) => agenda.set(at, Timer::Member(self.name.clone())),
            None => {}
        }
    }

    /// True if that is news.
    pub fn admit(&mut self, admission: Admission) -> bool {
        self.worker.as_mut().is_some_and(|worker| worker.admit(admission))
    }

    /// `None` if it is not registered.
    pub fn enrolled(&self) -> Option<Enrolled> {
        let worker = self.worker.as_ref()?;
        let duplicate = worker.duplicate();
        let reach = match &self.summary {
            None => Reach::Unknown,
            Some(Summary { held_down: true, .. }) => Reach::Flapping,
            Some(Summary { failure: Some(why), .. }) if why.reason == Reason::Unreachable => Reach::Down,
            Some(_) => Reach::Up,
        };
        let is_duplicate =
            duplicate.is_some() || (*worker.admission() == Admission::Pending && self.stored.says_duplicate());
        Some(Enrolled {
            cluster: worker.config.cluster.clone(),
            suspended: self.is_suspended(worker),
            is_suspending: worker.config.has_agent()
                && self.is_suspended(worker)
                && !self.summary.as_ref().map_or(self.stored.status().suspended, |summary| summary.suspended),
            drained: worker.config.drain || self.stored.pauses().any(|pauses| pauses.drain),
            origin: worker.config.origin.clone(),
            stands_by: worker.config.origin.is_some() && is_duplicate && self.stored.status().kinds.is_empty(),
            freeze: self.freeze.clone(),
            labels_input: labels_input(&worker.config.cluster),
            relabelled: self.first_labels.as_ref().is_some_and(|first| *first != worker.config.cluster.labels),
            unused: duplicate.is_some() && self.stored.status().kinds.is_empty(),
            duplicate,
            reach,
            has_agent: worker.config.has_agent(),
            is_out_of_reach: worker.config.has_agent() && self.summary.as_ref().is_some_and(|it| it.failure.is_some()),
        })
    }

    /// A suspension ends only if `may_resume`. Returns whether one waits for that.
    pub fn send_control(&self, host: &HostFacts, may_resume: bool) -> bool {
        let Some(worker) = &self.worker else { return false };
        let inputs = ControlInputs {
            object: self.stored.object(),
            is_suspended: self.is_suspended(worker),
            is_host: self.is_host(&host.uid),
            may_be_host: self.may_be_host(&host.uid),
            wants_apis: self.wants_apis,
            agent: self.agent_record(),
        };
        worker.send_control(inputs, host, may_resume)
    }

    /// Asks for a turn to write, now or after a while, if the object is not as it should be. `fleet` is
    /// the number of members.
    pub fn consider_write(&mut self, fleet: usize, writer: &mut Writer, agenda: &mut Agenda, now: Now) {
        let target = WriteTarget::Member(self.name.clone());
        let wanted = self.wanted_status(now).filter(|_| self.stored.has_status());
        let kinds_are_stored = wanted.as_ref().is_some_and(|wanted| wanted.kinds == self.stored.status().kinds);
        if let (Some(worker), Some(summary)) = (&mut self.worker, &self.summary)
            && kinds_are_stored
            && !writer.is_writing(&target)
        {
            worker.kinds_stored = summary.kinds_version;
        }
        let due = self.stored.due(&self.name, wanted.as_ref(), fleet, now.instant);
        self.stored.schedule(&self.name, due, writer, agenda, now.instant);
    }

    /// What the `MemberCluster` needs written, now that its turn has come.
    pub fn next_write(&self, now: Now) -> Option<Write> {
        let version = self.summary.as_ref().map_or(0, |summary| summary.kinds_version);
        self.stored.next_write(&self.name, self.wanted_status(now), version, self.worker.is_some(), now)
    }

    /// Takes the reply to a write that has landed. True if that was the object's creation.
    pub fn handle_written(&mut self, write: Write, reply: &Value) -> bool {
        if let (WriteBody::MemberStatus(_, version), Some(worker)) = (&write.change, &mut self.worker)
            && self.stored.object().is_some()
            // The version may be one of an earlier worker's.
            && self.summary.as_ref().is_some_and(|summary| summary.kinds_version >= *version)
        {
            worker.kinds_stored = worker.kinds_stored.max(*version);
        }
        self.stored.handle_written(write, reply)
    }

    fn has_agent(&self) -> bool {
        self.worker.as_ref().is_some_and(|worker| worker.config.has_agent())
    }

    fn agent_record(&self) -> AgentRecord {
        match &self.stored.status().agent {
            stored if !self.has_agent() => self.former_agent.record(stored.as_ref()),
            Some(agent) if !agent.id.is_empty() => AgentRecord::Stored,
            _ => AgentRecord::None,
        }
    }

    fn uid(&self) -> &str {
        self.summary.as_ref().map_or("", |summary| &summary.uid)
    }

    fn started(&self) -> Option<Instant> {
        self.worker.as_ref()?.started()
    }

    fn is_suspended(&self, worker: &WorkerHandle) -> bool {
        worker.config.suspend || self.stored.pauses().any(|pauses| pauses.suspend)
    }

    fn is_host(&self, host_uid: &str) -> bool {
        self.worker.as_ref().is_some_and(WorkerHandle::is_in_cluster)
            || (!host_uid.is_empty() && self.uid() == host_uid)
    }

    /// `None` if the object should not exist.
    fn wanted_status(&self, now: Now) -> Option<MemberStatus> {
        let heard = self.summary.as_ref().and_then(|summary| summary.agent.clone());
        let agent = match self.has_agent() {
            true => Some(heard.or(self.stored.status().agent.clone()).unwrap_or_default()),
            false => self.former_agent.status(self.stored.status().agent.as_ref()),
        };
        match self.worker.as_ref().zip(self.enrolled()) {
            Some((worker, enrolled)) => {
                let mut status = plan::member_status(
                    self.stored.status(),
                    &enrolled,
                    self.summary.as_ref(),
                    worker.admission(),
                    now,
                );
                status.agent = agent;
                status.config_refused.clone_from(&self.config_refused);
                let is_first_version = self.summary.as_ref().is_none_or(|summary| summary.kinds_version == 0);
                if let Some(kinds) = worker.first_kinds().filter(|_| is_first_version) {
                    status.kinds = kinds.to_vec();
                }
                Some(status)
            }
            None if self.is_destroyed => None,
            None => plan::unregistered_status(
                &MemberStatus { agent, ..self.stored.status().clone() },
                self.summary.as_ref(),
                now,
            ),
        }
    }
}
