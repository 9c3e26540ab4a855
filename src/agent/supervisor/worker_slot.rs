//! The channels to the agent's present worker. New channels end that worker and start another.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::{
    member::MemberAccess,
    model::{Failure, Tuning},
    protocol::Control,
    runtime::{Client, Inbox, Link, WorkerId},
};

/// What one worker is started with.
#[derive(Clone)]
pub struct WorkerChannels {
    pub federation: Arc<str>,
    pub link: Link,
    pub access: watch::Sender<Option<MemberAccess>>,
}

pub struct WorkerSlot {
    member: Client,
    /// `None` while no worker is to run.
    current: watch::Sender<Option<WorkerChannels>>,
    /// It rises with each replacement, so that a former worker's last reports are not taken.
    id: WorkerId,
}

impl WorkerSlot {
    pub fn new(member: Client) -> Self {
        Self { member, current: watch::Sender::new(None), id: WorkerId(0) }
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<WorkerChannels>> {
        self.current.subscribe()
    }

    pub fn id(&self) -> WorkerId {
        self.id
    }

    pub fn link(&self) -> Option<Link> {
        self.current.borrow().as_ref().map(|worker| worker.link.clone())
    }

    /// Ends the worker that runs, and starts one for `federation` if there is one.
    pub fn replace(&mut self, federation: Option<&str>, inbox: &Inbox) {
        self.id.0 += 1;
        self.current.send_replace(federation.map(|federation| WorkerChannels {
            federation: federation.into(),
            link: Link::new(self.id, inbox.clone()),
            access: watch::Sender::new(None),
        }));
    }

    /// The first call also gives the worker its client.
    pub fn tune(&self, tuning: Tuning) {
        let Some(worker) = &*self.current.borrow() else { return };
        let access =
            MemberAccess { client: Ok(self.member.clone()), epoch: 0, is_shared: true, tuning: within_bounds(tuning) };
        worker.access.send_if_modified(|old| old.replace(access.clone()).is_none_or(|old| old.tuning != access.tuning));
    }

    /// Takes the worker's client away for good.
    pub fn take_offline(&self, failure: Failure) {
        let Some(worker) = &*self.current.borrow() else { return };
        worker.access.send_modify(|access| {
            access.iter_mut().for_each(|access| (access.client, access.epoch) = (Err(failure.clone()), 1));
        });
    }

    /// `change` returns whether it has changed anything.
    pub fn change_control(&self, change: impl FnOnce(&mut Control) -> bool) {
        let Some(worker) = &*self.current.borrow() else { return };
        worker.link.control.send_if_modified(|control| control.as_mut().is_some_and(change));
    }
}

/// No number from outside may make a timer overflow, or fire without a pause.
fn within_bounds(mut tuning: Tuning) -> Tuning {
    for time in [&mut tuning.retry.initial, &mut tuning.retry.max, &mut tuning.discovery_interval] {
        *time = (*time).clamp(Duration::from_millis(10), Duration::from_secs(366 * 24 * 3600));
    }
    Tuning { qps: tuning.qps.clamp(0.01, 1e6), burst: tuning.burst.min(1_000_000), ..tuning }
}
