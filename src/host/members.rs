//! The registered members: the roster that sources are planned by, admission, and the way to each worker.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    agenda::{Agenda, Timer},
    freezes::Freezes,
    member_entry::{ADMISSION_WAIT, MemberEntry},
    registration::Registration,
    worker_handle::HostFacts,
    write::{Write, WriteTarget},
    writer::Writer,
};
use crate::{
    agent::Dismissed,
    api::RecordedKind,
    config::Config,
    model::{GroupKind, Meta, Refusal, SourceKey},
    plan::{self, Enrolled, Now, Roster, UnreadInventory},
    protocol::{Instruction, Summary},
    runtime::{Event, Relist, WorkerId},
};

/// Admission goes over all members, so it is done once in this time for each hundred of them.
const ADMISSION_SPACING: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct MemberRegistry {
    roster: Roster,
    /// That of the last registration.
    config: Option<Arc<Config>>,
    listed: bool,
    host: HostFacts,
    /// The host has been asked for its UID, and has answered.
    knows_host: bool,
    /// Those that are registered or have an object.
    all: BTreeMap<Arc<str>, MemberEntry>,
    /// The registered, in the order of the config file and its inventories.
    order: Vec<Arc<str>>,
    names: HashMap<WorkerId, Arc<str>>,
    relist: Relist<Arc<str>>,
    /// Those whose roster entry, control or status may be out of date.
    outdated: BTreeSet<Arc<str>>,
    /// Those whose workers have not been started.
    waiting: BTreeSet<Arc<str>>,
    /// Those whose suspension is over, and whose workers have not been told.
    resuming: BTreeSet<Arc<str>>,
    /// Those that may be the host, as of their last turn in [`Self::advance`].
    hosts: BTreeSet<Arc<str>>,
    freezes: Freezes,
    must_admit: bool,
    next_admission: Option<Instant>,
}

pub struct Registered {
    /// The members whose workers are gone.
    pub left: Vec<Arc<str>>,
    /// More has changed than [`MemberRegistry::advance`] will tell.
    pub concerns_all: bool,
}

#[derive(Default)]
pub struct RosterChanges {
    /// A member has joined, or has changed in a way that may concern any source.
    pub placement: bool,
    pub relabelled: Vec<Arc<str>>,
    /// Those whose name another entry of an inventory has now.
    pub taken_over: Vec<Arc<str>>,
    /// A member has gone down or come back.
    pub reach: bool,
    /// Those that are suspended or frozen now and were not, or the other way round.
    pub paused: Vec<Arc<str>>,
}

impl MemberRegistry {
    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    /// Whether all `MemberCluster`s have been read, and the host's own UID.
    pub fn is_listed(&self) -> bool {
        self.listed && self.knows_host
    }

    pub fn name_of(&self, worker: WorkerId) -> Option<Arc<str>> {
        self.names.get(&worker).cloned()
    }

    pub fn is_registered(&self, name: &str) -> bool {
        self.all.get(name).and_then(MemberEntry::link).is_some()
    }

    pub fn has_waiting_workers(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether some member at work is the host, or cannot be told from it, and so could hold a template.
    pub fn may_include_host(&self) -> bool {
        let mut outdated = self.outdated.iter().filter_map(|name| self.all.get(name));
        !self.hosts.is_empty() || outdated.any(|member| member.may_be_host(&self.host.uid))
    }

    pub fn send(&self, member: &str, key: SourceKey, instruction: Instruction) {
        if let Some(link) = self.all.get(member).and_then(MemberEntry::link) {
            link.assignments.send(key, instruction);
        }
    }

    /// Empty if it cannot be read.
    pub fn set_host_uid(&mut self, uid: String) {
        (self.host.uid, self.knows_host) = (uid, true);
    }

    pub fn set_templates(&mut self, uids: HashSet<Box<str>>) {
        if *self.host.templates != uids {
            self.host.templates = Arc::new(uids);
            self.outdated.extend(self.order.iter().cloned());
        }
    }

    pub fn set_wants_apis(&mut self, name: Arc<str>, is_wanted: bool) {
        self.all.get_mut(&name).into_iter().for_each(|member| member.wants_apis = is_wanted);
        self.outdated.insert(name);
    }

    pub fn set_instance_kinds(&mut self, kinds: BTreeSet<GroupKind>) {
        if *self.host.instance_kinds != kinds {
            self.host.instance_kinds = Arc::new(kinds);
            self.outdated.extend(self.order.iter().cloned());
        }
    }

    /// It touches only the members that have changed, and new credentials are no change.
    pub fn handle_registration(&mut self, registration: Registration) -> Registered {
        let Registration { config, discovery, mut links, mut refusal } = registration;
        let before = std::mem::take(&mut self.order);
        let is_replaced = |name: &&Arc<str>| {
            self.all.get(*name).and_then(MemberEntry::link).map(|it| it.id) != links.get(&***name).map(|it| it.id)
        };
        let left: Vec<Arc<str>> = before.iter().filter(is_replaced).cloned().collect();
        left.iter().for_each(|name| self.unregister(name));
        for config in discovery.after(&config) {
            let Some(link) = links.remove(&config.cluster.name) else { continue };
            let known = self.all.get_key_value(config.cluster.name.as_str());
            let name = known.map_or_else(|| config.cluster.name.as_str().into(), |(name, _)| name.clone());
            if self.names.insert(link.id, name.clone()).is_none() {
                self.waiting.insert(name.clone());
            }
            if self.entry(&name).register(config, link, refusal.take()) {
                self.outdated.insert(name.clone());
            }
            self.order.push(name);
        }
        for (name, member) in self.all.iter_mut().filter(|_| !discovery.destroyed.is_empty()) {
            self.outdated.extend(member.note_destroyed(&discovery.destroyed).then(|| name.clone()));
        }
        if self.order != before || !left.is_empty() {
            self.roster.tags = self.order.iter().cloned().collect();
            self.must_admit = true;
        }
        let is_reconfigured = self.config.as_ref().is_none_or(|old| !Arc::ptr_eq(old, &config));
        if is_reconfigured {
            self.roster.tenancy = config.tenancy.clone();
            self.roster.status_detail = config.status_detail;
            self.freezes.configure(&config.freezes);
            self.outdated.extend(self.order.iter().cloned());
            self.config = Some(config);
        }
        let has_turned = self.follow_unread(discovery.unread.clone(), &left);
        Registered { concerns_all: is_reconfigured || has_turned || !left.is_empty(), left }
    }

    pub fn handle_summary(&mut self, worker: WorkerId, summary: Summary, now: Instant) {
        let Some(name) = self.name_of(worker) else { return };
        self.must_admit |= self.entry(&name).handle_summary(summary, now);
        self.outdated.insert(name);
    }

    pub fn handle_event(&mut self, event: Event, writer: &mut Writer) {
        match event {
            Event::Listing => {
                self.relist.start(self.all.keys().cloned());
                self.all.values_mut().for_each(|member| member.stored.start_list());
            }
            Event::Listed(object) | Event::Changed(object) => self.observe(&object, writer),
            Event::Deleted(object) => self.lose_object(object.name().into(), writer),
            Event::Synced => {
                self.listed = true;
                self.relist.finish().into_iter().for_each(|name| self.lose_object(name, writer));
            }
            Event::Failed(_) => {}
        }
    }

    pub fn handle_timer(&mut self, name: Arc<str>) {
        self.all.get_mut(&name).into_iter().for_each(|member| member.stored.handle_timer());
        self.outdated.insert(name);
    }

    pub fn handle_dismissed(
        &mut self,
        name: Arc<str>,
        ticket: &Weak<()>,
        answer: Result<Dismissed, Refusal>,
        now: Instant,
    ) {
        if let Some(member) = self.all.get_mut(&name) {
            self.must_admit |= member.lingers();
            member.former_agent.handle_answer(ticket, answer, now);
            self.outdated.insert(name);
        }
    }

    pub fn handle_admission_timer(&mut self) {
        self.must_admit = true;
    }

    pub fn handle_freeze_timer(&mut self) {
        self.freezes.handle_timer();
    }

    /// Brings the roster and each worker's `Control` up to date, and asks for the writes that are due.
    pub fn advance(&mut self, writer: &mut Writer, agenda: &mut Agenda, now: Now) -> RosterChanges {
        let handovers = Vec::from_iter(self.outdated.iter().filter_map(|name| self.all.get_mut(name)?.take_handover()));
        // Whoever is admitted in the place of one that has left inherits from it before it writes anything.
        match self.next_admission.filter(|next| now.instant < *next && handovers.is_empty()) {
            _ if !self.must_admit => {}
            Some(next) => agenda.set(next, Timer::Admission),
            None => self.admit(now.instant),
        }
        for handover in handovers {
            let heir = self.order.iter().find(|name| self.all.get_mut(*name).is_some_and(|it| it.inherit(&handover)));
            self.outdated.extend(heir.cloned());
        }
        if self.freezes.advance(agenda, now) {
            self.outdated.extend(self.order.iter().cloned());
        }
        let mut changes = RosterChanges::default();
        for name in std::mem::take(&mut self.outdated) {
            self.hosts.remove(&name);
            let Some(member) = self.all.get_mut(&name) else { continue };
            if let Some(unread) = self.roster.unread.as_mut().filter(|_| member.is_known_to_have_left()) {
                unread.removed.insert(name.clone());
            }
            self.hosts.extend(member.may_be_host(&self.host.uid).then(|| name.clone()));
            if member.is_gone() {
                if member.lingers() {
                    agenda.set(now.instant, Timer::Admission);
                }
                self.all.remove(&name);
                continue;
            }
            let lingered = member.lingers();
            member.dismiss_agent(agenda, now.instant);
            if lingered && !member.lingers() {
                agenda.set(now.instant, Timer::Admission);
            }
            member.remember_labels();
            member.follow_freezes(&mut self.freezes, agenda, now);
            member.consider_write(self.order.len(), writer, agenda, now);
            if member.send_control(&self.host, false) {
                self.resuming.insert(name.clone());
            }
            if let Some(enrolled) = member.enrolled() {
                self.enrol(name, enrolled, &mut changes);
            }
        }
        changes
    }

    /// Whether some `MemberCluster` shows that a worker has seen its member.
    pub fn has_stored_members(&self) -> bool {
        self.all.values().any(|member| !member.stored.is_lost())
    }

    /// Starts the workers that wait. Each has been sent its first orders. `on_record` gives the kinds
    /// that the sources' records have for a member, in case its `MemberCluster` was lost.
    pub fn start_workers(
        &mut self,
        on_record: impl Fn(&str) -> Vec<RecordedKind>,
        had_predecessor: bool,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        for name in std::mem::take(&mut self.waiting) {
            if let Some(member) = self.all.get_mut(&name) {
                member.start(|| on_record(&name), had_predecessor, now);
                member.send_control(&self.host, false);
                self.outdated.insert(name);
            }
        }
        agenda.set(now + ADMISSION_WAIT, Timer::Admission);
    }

    /// Every order is up to date. Until then, a worker whose suspension is over could carry out a removal that the same
    /// change of the config has called off.
    pub fn resume_workers(&mut self) {
        for member in std::mem::take(&mut self.resuming).iter().filter_map(|name| self.all.get(name)) {
            member.send_control(&self.host, true);
        }
    }

    pub fn next_write(&self, name: &str, writer: &Writer, now: Now) -> Option<Write> {
        let write = self.all.get(name)?.next_write(now)?;
        writer.may_write(&write.target, write.is_status(), now.instant).then_some(write)
    }

    pub fn handle_written(
        &mut self,
        name: Arc<str>,
        write: Write,
        reply: &Result<Value, Refusal>,
        writer: &mut Writer,
    ) {
        let Some(member) = self.all.get_mut(&name) else { return };
        match reply {
            Ok(reply) => {
                if member.handle_written(write, reply) {
                    self.observe(reply, writer);
                }
            }
            Err(refusal) if write.finds_nothing(refusal) => member.stored.handle_not_found(&write.uid),
            Err(_) => {}
        }
        self.outdated.insert(name);
    }

    fn unregister(&mut self, name: &Arc<str>) {
        if let Some(worker) = self.all.get_mut(name).and_then(MemberEntry::unregister) {
            self.names.remove(&worker);
        }
        self.waiting.remove(name);
        self.roster.members.remove(name);
        self.outdated.insert(name.clone());
    }

    /// Returns whether another inventory is unread now, or none.
    fn follow_unread(&mut self, inventory: Option<String>, left: &[Arc<str>]) -> bool {
        let before = self.roster.unread.take();
        let has_turned = before.as_ref().map(|it| &it.name) != inventory.as_ref();
        let mut removed = before.map(|it| it.removed).unwrap_or_default();
        removed.extend(left.iter().cloned());
        self.roster.unread = inventory.map(|name| UnreadInventory { name, removed });
        has_turned
    }

    fn entry(&mut self, name: &Arc<str>) -> &mut MemberEntry {
        self.all.entry(name.clone()).or_insert_with(|| MemberEntry::new(name.clone()))
    }

    fn observe(&mut self, object: &Value, writer: &mut Writer) {
        let name: Arc<str> = object.name().into();
        self.relist.saw(&name);
        if self.entry(&name).observe(object) {
            self.outdated.insert(name.clone());
            writer.reset(&WriteTarget::Member(name));
        }
    }

    fn lose_object(&mut self, name: Arc<str>, writer: &mut Writer) {
        self.all.get_mut(&name).into_iter().for_each(|member| member.stored.lose_object());
        self.outdated.insert(name.clone());
        writer.reset(&WriteTarget::Member(name));
    }

    fn admit(&mut self, now: Instant) {
        (self.must_admit, self.next_admission) =
            (false, Some(now + ADMISSION_SPACING * (self.order.len() / 100) as u32));
        let lingering = self.all.values().filter(|member| member.lingers());
        let claims = self.order.iter().filter_map(|name| self.all.get(name)).chain(lingering);
        let claims: Vec<_> = claims.map(|member| member.claim(now)).collect();
        for (name, admission) in self.order.iter().zip(plan::admit(&claims)) {
            if self.all.get_mut(name).is_some_and(|member| member.admit(admission)) {
                self.outdated.insert(name.clone());
            }
        }
    }

    fn enrol(&mut self, name: Arc<str>, new: Enrolled, changes: &mut RosterChanges) {
        let old = self.roster.members.insert(name.clone(), new.clone());
        let pauses = |it: &Enrolled| (it.suspended, it.freeze.is_some());
        changes.paused.extend((old.as_ref().map(pauses).unwrap_or_default() != pauses(&new)).then(|| name.clone()));
        let Some(old) = old else {
            changes.placement = true;
            return;
        };
        if let Some(failure) = new.duplicate.as_ref().filter(|_| old.duplicate != new.duplicate) {
            tracing::warn!(member = &*name, error = &*failure.message, "the member is refused");
        }
        if old.origin.as_ref().zip(new.origin.as_ref()).is_some_and(|(old, new)| !old.is_same_object(new)) {
            changes.taken_over.push(name.clone());
        }
        if old.cluster != new.cluster {
            changes.relabelled.push(name);
        }
        changes.reach |= old.reach != new.reach;
        changes.placement |= Enrolled { reach: new.reach, ..old } != new;
    }
}
