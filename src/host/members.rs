//! The registered members: their `MemberCluster` objects, their admission, and each worker's `Control`.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Registration,
    agenda::Timer,
    calls::{Change, Write},
    coordinator::Coordinator,
    events,
    planning::Pace,
    remote::Remote,
    writer::{Lane, Target},
};
use crate::{
    api::{MEMBER_CLUSTER, MemberStatus, Reason, RecordedKind, marks},
    config::{ClusterConfig, Credentials},
    model::{Failure, Meta, Resource, SourceKey},
    plan::{self, Claim, Enrolled, Now, Roster, fleet::Reach},
    protocol::{Admission, Control, Instruction, Summary},
    runtime::{Event, Link, WorkerId},
};

/// A change of counts alone is written after this much quiet, or at the latest after [`LONGEST_LAG`].
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_LAG: Duration = Duration::from_secs(30);
/// How long a member's admission waits for those before it in the config file to report.
const ADMISSION_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Members {
    pub roster: Roster,
    pub listed: bool,
    /// The UID of the host's `kube-system`: `None` until asked, empty if it cannot be read.
    pub host_uid: Option<String>,
    /// Those that are registered or have an object.
    all: BTreeMap<Arc<str>, Membership>,
    /// The registered, in the order of the config file.
    order: Vec<Arc<str>>,
    names: HashMap<WorkerId, Arc<str>>,
    unseen: BTreeSet<Arc<str>>,
    templates: Arc<HashSet<Box<str>>>,
    /// Those whose roster entry, control or status may be out of date.
    touched: BTreeSet<Arc<str>>,
    /// Those whose workers have not been started.
    waiting: BTreeSet<Arc<str>>,
    must_admit: bool,
}

#[derive(Default)]
struct Membership {
    worker: Option<Worker>,
    object: Option<Object>,
    /// The last status that the host stored. It outlives a deleted object.
    known: MemberStatus,
    /// The last one, also of a worker that has stopped.
    summary: Option<Summary>,
    /// When the numbers first and last changed without being written.
    lag: Option<(Instant, Instant)>,
    timer_set: bool,
}

struct Worker {
    link: Link,
    config: ClusterConfig,
    started: Option<Instant>,
    first_kinds: Arc<[RecordedKind]>,
    /// Of the held deletions and the strays, as stored when it started.
    first_ids: [Option<String>; 2],
    kinds_stored: u64,
    admission: Admission,
}

#[derive(Default)]
struct Object {
    remote: Remote,
    has_status: bool,
    suspend: bool,
    retry: Option<String>,
    approve_deletes: Option<String>,
    prune: Option<String>,
}

impl Members {
    pub fn name_of(&self, worker: WorkerId) -> Option<Arc<str>> {
        self.names.get(&worker).cloned()
    }

    pub fn send(&self, member: &str, key: SourceKey, assignment: Instruction) {
        if let Some(worker) = self.all.get(member).and_then(|member| member.worker.as_ref()) {
            worker.link.assignments.send(key, assignment);
        }
    }

    pub fn touch(&mut self, name: &Arc<str>) {
        self.touched.insert(name.clone());
    }

    pub fn handle_timer(&mut self, name: &Arc<str>) {
        self.all.entry(name.clone()).and_modify(|member| member.timer_set = false);
        self.touch(name);
    }

    pub fn readmit(&mut self) {
        self.must_admit = true;
    }

    /// Whether some member at work is the host, or cannot be told from it, and so could hold a template.
    pub fn may_include_host(&self) -> bool {
        let host = self.host_uid.as_deref().unwrap_or_default();
        let started = |member: &Membership| member.worker.as_ref().is_some_and(|worker| worker.started.is_some());
        let unsure = |member: &Membership| host.is_empty() || member.uid().is_empty();
        self.all.values().any(|member| started(member) && (member.is_host(host) || unsure(member)))
    }

    pub fn set_templates(&mut self, uids: HashSet<Box<str>>) {
        if *self.templates != uids {
            self.templates = Arc::new(uids);
            self.touched.extend(self.order.iter().cloned());
        }
    }

    pub fn has_waiting_workers(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn admit(&mut self, now: Instant) {
        let registered: Vec<_> = self.order.iter().filter_map(|name| Some((name, self.all.get(name)?))).collect();
        let claims: Vec<_> = registered.iter().map(|(name, member)| member.claim(name, now)).collect();
        for (name, admission) in self.order.iter().zip(plan::admit(&claims)) {
            let Some(worker) = self.all.get_mut(name).and_then(|member| member.worker.as_mut()) else { continue };
            if admission != Admission::Pending && admission != worker.admission {
                worker.admission = admission;
                self.touched.insert(name.clone());
            }
        }
    }
}

impl Membership {
    fn uid(&self) -> &str {
        self.summary.as_ref().map_or("", |summary| &summary.uid)
    }

    fn is_host(&self, host_uid: &str) -> bool {
        self.worker.as_ref().is_some_and(|worker| worker.config.credentials == Credentials::InCluster)
            || (!host_uid.is_empty() && self.uid() == host_uid)
    }

    fn claim<'a>(&'a self, name: &'a str, now: Instant) -> Claim<'a> {
        let held = match self.worker.as_ref().map(|worker| &worker.admission) {
            Some(Admission::Granted { uid }) => uid,
            Some(Admission::Duplicate { .. }) => "",
            // One that comes back does not displace whoever has managed the cluster meanwhile.
            _ if plan::ready_condition(&self.known).is_some_and(|ready| ready.reason == plan::UNREGISTERED) => "",
            _ => &self.known.uid,
        };
        let started = self.worker.as_ref().and_then(|worker| worker.started);
        let awaited = self.summary.is_none() && started.is_none_or(|at| now < at + ADMISSION_WAIT);
        Claim { name, found: self.uid(), held, awaited }
    }

    fn enrolled(&self) -> Option<Enrolled> {
        let worker = self.worker.as_ref()?;
        let duplicate = match &worker.admission {
            Admission::Duplicate { other, .. } => {
                let message = format!("this cluster is already registered as {other}; remove one of the two entries");
                Some(Failure::new(Reason::DuplicateCluster, message))
            }
            _ => None,
        };
        let unreachable =
            |summary: &Summary| summary.failure.as_ref().is_some_and(|why| why.reason == Reason::Unreachable);
        let reach = match self.summary.as_ref().map(unreachable) {
            None => Reach::Unknown,
            Some(false) => Reach::Up,
            Some(true) => Reach::Down,
        };
        Some(Enrolled {
            cluster: worker.config.cluster.clone(),
            suspended: worker.config.suspend || self.object.as_ref().is_some_and(|object| object.suspend),
            drained: worker.config.drain,
            unused: duplicate.is_some() && self.known.kinds.is_empty(),
            duplicate,
            reach,
        })
    }

    /// `None` if the object should not exist.
    fn wanted(&self, enrolled: Option<&Enrolled>, now: Now) -> Option<MemberStatus> {
        match self.worker.as_ref().zip(enrolled) {
            Some((worker, enrolled)) => {
                Some(plan::member_status(&self.known, enrolled, self.summary.as_ref(), &worker.admission, now))
            }
            None => plan::unregistered_status(&self.known, self.summary.as_ref(), now),
        }
    }

    fn is_stored(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.has_status)
    }

    fn control(&self, enrolled: &Enrolled, members: &Members) -> Option<Control> {
        let worker = self.worker.as_ref().filter(|worker| worker.started.is_some())?;
        let object = self.object.as_ref();
        Some(Control {
            cluster: enrolled.cluster.clone(),
            suspended: enrolled.suspended,
            admission: worker.admission.clone(),
            is_host: self.is_host(members.host_uid.as_deref().unwrap_or_default()),
            templates: members.templates.clone(),
            instance_kinds: Arc::default(),
            kinds: worker.first_kinds.clone(),
            kinds_stored: worker.kinds_stored,
            held_id: worker.first_ids[0].clone(),
            strays_id: worker.first_ids[1].clone(),
            retry: object.and_then(|object| object.retry.clone()),
            approve_deletes: object.and_then(|object| object.approve_deletes.clone()),
            prune: object.and_then(|object| object.prune.clone()),
        })
    }
}

impl Coordinator {
    pub fn handle_registration(&mut self, now: Now, registration: Registration) {
        self.clock = now;
        let Registration { config, mut links } = registration;
        let members = &mut self.members;
        for name in std::mem::take(&mut members.order) {
            let Some(member) = members.all.get_mut(&name) else { continue };
            let replaced = |worker: &mut Worker| links.get(&*name).is_none_or(|link| link.id != worker.link.id);
            if let Some(worker) = member.worker.take_if(replaced) {
                members.names.remove(&worker.link.id);
                members.waiting.remove(&name);
                members.roster.members.remove(&name);
                self.sources.all_mut().for_each(|entry| entry.source.forget(&name));
                self.planning.forget_member(&name);
            }
            members.touched.insert(name);
        }
        for config in &config.clusters {
            let Some(link) = links.remove(&config.cluster.name) else { continue };
            let name: Arc<str> = config.cluster.name.as_str().into();
            let member = members.all.entry(name.clone()).or_default();
            if let Some(worker) = &mut member.worker {
                worker.config = config.clone();
            } else {
                members.names.insert(link.id, name.clone());
                members.waiting.insert(name.clone());
                // What the last worker recorded may not have reached the host yet.
                if let Some(summary) = member.summary.take().filter(|summary| summary.kinds_version > 0) {
                    member.known.kinds = summary.kinds;
                    member.object.iter_mut().for_each(|object| object.has_status = false);
                }
                let (config, first_kinds, admission) = (config.clone(), Arc::default(), Admission::Pending);
                member.worker = Some(Worker {
                    link,
                    config,
                    started: None,
                    first_kinds,
                    first_ids: [None, None],
                    kinds_stored: 0,
                    admission,
                });
            }
            members.touched.insert(name.clone());
            members.order.push(name);
        }
        members.roster.tenancy = config.tenancy.clone();
        members.must_admit = true;
        self.replan_all();
    }

    pub fn handle_summary(&mut self, now: Now, worker: WorkerId, summary: Summary) {
        let Some(name) = self.members.name_of(worker) else { return };
        let Some(member) = self.members.all.get_mut(&name) else { return };
        self.members.must_admit |= member.summary.as_ref().is_none_or(|old| old.uid != summary.uid);
        member.summary = Some(summary);
        member.lag = Some((member.lag.map_or(now.instant, |(first, _)| first), now.instant));
        self.members.touch(&name);
    }

    pub(super) fn handle_member_event(&mut self, event: Event) {
        match event {
            Event::Listing => self.members.unseen = self.members.all.keys().cloned().collect(),
            Event::Listed(object) | Event::Changed(object) => self.observe_member(&object),
            Event::Deleted(object) => self.lose_member_object(object.name().into()),
            Event::Synced => {
                self.members.listed = true;
                std::mem::take(&mut self.members.unseen).into_iter().for_each(|name| self.lose_member_object(name));
            }
            Event::Failed(_) => {}
        }
    }

    pub(super) fn advance_members(&mut self, now: Now) {
        if std::mem::take(&mut self.members.must_admit) {
            self.members.admit(now.instant);
        }
        let mut replan = false;
        for name in std::mem::take(&mut self.members.touched) {
            replan |= self.enrol(&name);
            self.consider_member_write(now, &name);
            self.send_control(&name);
        }
        if replan {
            self.replan_all();
        }
    }

    /// Starts the workers that wait. Each has been sent its first assignments.
    pub(super) fn start_workers(&mut self, now: Now) {
        for name in std::mem::take(&mut self.members.waiting) {
            let Some(member) = self.members.all.get_mut(&name) else { continue };
            if let Some(worker) = &mut member.worker {
                worker.started = Some(now.instant);
                worker.first_kinds = member.known.kinds.as_slice().into();
                worker.first_ids =
                    [&member.known.held_deletes, &member.known.strays].map(|set| Some(set.as_ref()?.id.clone()));
            }
            self.send_control(&name);
        }
        self.agenda.set(now.instant + ADMISSION_WAIT, Timer::Admission);
    }

    pub(super) fn member_write(&mut self, now: Now, name: &Arc<str>) -> Option<Write> {
        let (member, target, resource) =
            (self.members.all.get_mut(name)?, Target::Member(name.clone()), Resource::own(MEMBER_CLUSTER));
        let wanted = member.wanted(self.members.roster.members.get(name), now);
        let write = match (&member.object, wanted) {
            (None, _) if member.worker.is_none() => return None,
            (None, _) => {
                Write::new(target, resource.collection(""), &Remote::default(), Change::CreateMember(name.clone()))
            }
            (Some(object), None) if object.remote.deleting => return None,
            (Some(object), None) => Write::new(target, resource.object("", name), &object.remote, Change::Delete),
            (Some(object), Some(status)) if object.has_status && status == member.known => return None,
            (Some(object), Some(status)) => {
                let notice = events::of_conditions(&member.known.conditions, &status.conditions);
                let version = member.summary.as_ref().map_or(0, |summary| summary.kinds_version);
                let change = Change::MemberStatus(status, version);
                let mut write = Write::new(target, resource.object("", name), &object.remote, change);
                write.events.extend(notice.map(|notice| notice.event(&resource, "", name, &object.remote.uid, now)));
                write
            }
        };
        self.writer.may_write(&write.target, write.is_status(), now.instant).then_some(write)
    }

    pub(super) fn member_written(&mut self, name: &Arc<str>, write: Write, reply: &Value) {
        let Some(member) = self.members.all.get_mut(name) else { return };
        match (write.change, &mut member.object) {
            (Change::CreateMember(_), None) => self.observe_member(reply),
            (Change::Delete, Some(object)) if object.remote.uid == write.uid => object.remote.deleting = true,
            (Change::MemberStatus(status, version), Some(object)) => {
                // The version may be one of an earlier worker's.
                let current = member.summary.as_ref().is_some_and(|summary| summary.kinds_version >= version);
                if let Some(worker) = member.worker.as_mut().filter(|_| current) {
                    worker.kinds_stored = worker.kinds_stored.max(version);
                }
                if object.remote.advance(&write.guard, reply) {
                    (member.known, object.has_status) = (status, true);
                }
            }
            _ => {}
        }
    }

    /// The reply to a create may come after the watch has told of the object's deletion.
    pub(super) fn member_missing(&mut self, name: &str, uid: &str) {
        if let Some(member) = self.members.all.get_mut(name) {
            member.object.take_if(|object| *object.remote.uid == *uid);
        }
    }

    fn observe_member(&mut self, value: &Value) {
        let name: Arc<str> = value.name().into();
        self.members.unseen.remove(&name);
        let member = self.members.all.entry(name.clone()).or_default();
        let object = member.object.get_or_insert_default();
        if !object.remote.observe(value) {
            return;
        }
        let annotation = |key| value.annotation(key).map(String::from);
        object.suspend = value.annotation(marks::SUSPEND) == Some("true");
        object.retry = annotation(marks::RETRY);
        object.approve_deletes = annotation(marks::APPROVE_DELETES);
        object.prune = annotation(marks::PRUNE);
        let status = MemberStatus::deserialize(&value["status"]).ok().filter(|status| !status.conditions.is_empty());
        object.has_status = status.is_some();
        if let Some(status) = status {
            member.known = status;
        }
        self.members.touch(&name);
        self.writer.reset(&Target::Member(name));
    }

    fn lose_member_object(&mut self, name: Arc<str>) {
        self.members.all.entry(name.clone()).and_modify(|member| member.object = None);
        self.members.touch(&name);
        self.writer.reset(&Target::Member(name));
    }

    /// Brings the member's roster entry up to date. True if every source must be planned again.
    fn enrol(&mut self, name: &Arc<str>) -> bool {
        let members = &mut self.members;
        let Some(new) = members.all.get(name).and_then(|member| member.enrolled()) else { return false };
        let Some(old) = members.roster.members.insert(name.clone(), new.clone()) else { return true };
        if old.cluster != new.cluster {
            let concerned = self.sources.all_mut().map(|entry| entry.source.relabelled(name)).filter(|there| *there);
            self.metrics.repropagation("cluster", concerned.count() as u64);
        }
        if let Some(failure) = new.duplicate.as_ref().filter(|_| old.duplicate != new.duplicate) {
            tracing::warn!(member = &**name, error = &*failure.message, "the member is refused");
        }
        if old.reach != new.reach {
            self.sources.health_readers.clone().iter().for_each(|key| self.replan(key, Pace::Bulk));
        }
        Enrolled { reach: new.reach, ..old } != new
    }

    fn consider_member_write(&mut self, now: Now, name: &Arc<str>) {
        let (target, members) = (Target::Member(name.clone()), &mut self.members);
        let Some(member) = members.all.get_mut(name) else { return };
        if member.worker.is_none() && member.object.is_none() {
            members.all.remove(name);
            return;
        }
        let wanted = member.wanted(members.roster.members.get(name), now).filter(|_| member.is_stored());
        let kinds_are_stored = wanted.as_ref().is_some_and(|wanted| wanted.kinds == member.known.kinds);
        if let (Some(worker), Some(summary)) = (&mut member.worker, &member.summary)
            && kinds_are_stored
            && !self.writer.is_writing(&target)
        {
            worker.kinds_stored = summary.kinds_version;
        }
        let due = match (wanted, member.lag) {
            (Some(wanted), _) if wanted == member.known => None,
            (Some(wanted), Some((first, last))) if !plan::differs_in_kind(&member.known, &wanted) => {
                Some((last + QUIET).min(first + LONGEST_LAG))
            }
            _ => Some(now.instant),
        };
        match due {
            Some(at) if at > now.instant => {
                if !std::mem::replace(&mut member.timer_set, true) {
                    self.agenda.set(at, Timer::Member(name.clone()));
                }
            }
            Some(_) => {
                member.lag = None;
                self.writer.request(target, Lane::Fleet);
            }
            None => member.lag = None,
        }
    }

    fn send_control(&self, name: &str) {
        let members = &self.members;
        if let (Some(member), Some(enrolled)) = (members.all.get(name), members.roster.members.get(name))
            && let (Some(worker), Some(control)) = (&member.worker, member.control(enrolled, members))
        {
            worker.link.control.send_if_modified(|sent| {
                let changed = sent.as_ref() != Some(&control);
                *sent = Some(control);
                changed
            });
        }
    }
}
