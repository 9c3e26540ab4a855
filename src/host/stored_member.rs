//! One member's `MemberCluster`: what the host stores, and when and how it is written next.

use std::{sync::Arc, time::Instant};

use serde::Deserialize;
use serde_json::Value;

use super::{
    agenda::{Agenda, Timer},
    events,
    member_lag::Lag,
    member_object::MemberObject,
    metadata::Metadata,
    pauses::Pauses,
    write::{Write, WriteBody, WriteTarget},
    writer::{Lane, Writer},
};
use crate::{
    api::{MEMBER_CLUSTER, MemberStatus, Reason, RecordedKind},
    model::Resource,
    plan::{self, Now},
};

#[derive(Default)]
pub struct StoredMember {
    object: Option<MemberObject>,
    /// The last status that the host stored. It outlives a deleted object.
    status: MemberStatus,
    /// Those of the cluster's former name, until they are on its own object.
    inherited_pauses: Option<Box<Pauses>>,
    lag: Lag,
    /// When its timer is set for.
    timer: Option<Instant>,
}

impl StoredMember {
    pub fn object(&self) -> Option<&MemberObject> {
        self.object.as_ref()
    }

    pub fn status(&self) -> &MemberStatus {
        &self.status
    }

    /// Whether [`Self::status`] is what the object says now.
    pub fn has_status(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.has_status)
    }

    /// The version is stored once a worker has seen the member. Without it, no kinds does not mean no copies.
    pub fn is_lost(&self) -> bool {
        self.status.kinds.is_empty() && self.status.version.is_empty()
    }

    /// Whether the status says that the member is registered. `None` if it says neither.
    pub fn says_registered(&self) -> Option<bool> {
        plan::ready_condition(&self.status).map(|ready| ready.reason != plan::UNREGISTERED)
    }

    pub fn says_duplicate(&self) -> bool {
        plan::ready_condition(&self.status).is_some_and(|it| it.known_reason() == Some(Reason::DuplicateCluster))
    }

    /// Takes kinds that the host may not have yet, and has the status written again.
    pub fn replace_kinds(&mut self, kinds: Vec<RecordedKind>) {
        self.status.kinds = kinds;
        self.object.iter_mut().for_each(|object| object.has_status = false);
    }

    /// They count from now on, and are written to the object unless it has them.
    pub fn inherit_pauses(&mut self, pauses: &Pauses) {
        let is_there = self.object.as_ref().is_some_and(|object| object.pauses.includes(pauses));
        if !is_there && !pauses.annotations.is_empty() {
            self.inherited_pauses = Some(pauses.clone().into());
        }
    }

    pub fn drop_inherited_pauses(&mut self) {
        self.inherited_pauses = None;
    }

    /// What the status should say may have changed.
    pub fn note_change(&mut self, now: Instant) {
        self.lag.note_change(now);
    }

    pub fn handle_timer(&mut self) {
        self.timer = None;
    }

    pub fn start_list(&mut self) {
        self.object.iter_mut().for_each(|object| object.metadata.start_list());
    }

    /// Takes the object from the watch. False if this version is known already.
    pub fn observe(&mut self, value: &Value) -> bool {
        let object = self.object.get_or_insert_default();
        if !object.observe(value) {
            return false;
        }
        self.inherited_pauses.take_if(|inherited| object.pauses.includes(inherited));
        let status = MemberStatus::deserialize(&value["status"]).ok().filter(|status| !status.conditions.is_empty());
        object.has_status = status.is_some();
        if let Some(status) = status {
            self.status = status;
        }
        true
    }

    pub fn lose_object(&mut self) {
        self.object = None;
    }

    /// When the status is to become `wanted`, unless it is that already. `fleet` is the number of members.
    pub fn due(&self, name: &str, wanted: Option<&MemberStatus>, fleet: usize, now: Instant) -> Option<Instant> {
        match wanted.filter(|_| self.has_status() && self.inherited_pauses.is_none()) {
            Some(wanted) => {
                (*wanted != self.status).then(|| self.lag.end(name, fleet, &self.status, wanted).unwrap_or(now))
            }
            None => Some(now),
        }
    }

    /// Asks for a turn to write if that is `due`, or sets a timer for then.
    pub fn schedule(
        &mut self,
        name: &Arc<str>,
        due: Option<Instant>,
        writer: &mut Writer,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        match due {
            Some(at) if at > now => {
                if self.timer.is_none_or(|set| at < set) {
                    self.timer = Some(at);
                    agenda.set(at, Timer::Member(name.clone()));
                }
            }
            Some(_) => {
                self.lag = Lag::default();
                writer.request(WriteTarget::Member(name.clone()), Lane::Fleet);
            }
            None => self.lag = Lag::default(),
        }
    }

    /// The write that brings the object closer to the `wanted` status, or deletes it if there is none.
    pub fn next_write(
        &self,
        name: &Arc<str>,
        wanted: Option<MemberStatus>,
        kinds_version: u64,
        is_registered: bool,
        now: Now,
    ) -> Option<Write> {
        let write = |metadata: &Metadata, change| {
            Write::new(WriteTarget::Member(name.clone()), Resource::own(MEMBER_CLUSTER), metadata, change)
        };
        let inherited = self.inherited_pauses.as_ref().map(|pauses| pauses.annotations.clone());
        match (&self.object, wanted) {
            (None, _) => is_registered
                .then(|| write(&Metadata::default(), WriteBody::CreateMember(inherited.unwrap_or_default()))),
            (Some(object), Some(_)) if let Some(annotations) = inherited => {
                Some(write(&object.metadata, WriteBody::Annotate(annotations)))
            }
            (Some(object), None) => (!object.metadata.deleting).then(|| write(&object.metadata, WriteBody::Delete)),
            (Some(object), Some(status)) if object.has_status && status == self.status => None,
            (Some(object), Some(status)) => {
                let notice = events::of_conditions(&self.status.conditions, &status.conditions);
                Some(write(&object.metadata, WriteBody::MemberStatus(status, kinds_version)).with_events(notice, now))
            }
        }
    }

    /// Takes the reply to a write that has landed. True if that was the object's creation.
    pub fn handle_written(&mut self, write: Write, reply: &Value) -> bool {
        match (write.change, &mut self.object) {
            (WriteBody::CreateMember(_), None) => return true,
            (WriteBody::Annotate(_), Some(object)) => {
                // Otherwise the watch has told of this version, or of a later one.
                self.inherited_pauses = None;
                if object.metadata.advance(&write.guard, reply) {
                    object.pauses = Pauses::read(reply);
                }
            }
            (WriteBody::Delete, Some(object)) if object.metadata.uid == write.uid => object.metadata.deleting = true,
            (WriteBody::MemberStatus(status, _), Some(object)) => {
                let is_latest = object.metadata.advance(&write.guard, reply);
                if is_latest {
                    (self.status, object.has_status) = (status, true);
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

    /// Those that it has inherited, and then its own.
    pub fn pauses(&self) -> impl Iterator<Item = &Pauses> {
        self.inherited_pauses.as_deref().into_iter().chain(self.object.iter().map(|object| &object.pauses))
    }
}
