//! What the coordinator wants done: now by the driver, or later by itself.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use super::{
    calls::{HostCall, TemplateKind},
    write::WriteTarget,
};
use crate::{
    model::{GroupKind, SourceKey},
    runtime::Watch,
};

/// Names one watch.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HostFeed {
    Sources(GroupKind),
    Definitions,
    Members,
    Templates(TemplateKind),
    /// The Secrets that hold stored revisions.
    Revisions,
}

pub enum Action {
    /// Replaces any watch of that name. The driver starts it again whenever it fails.
    Follow(HostFeed, Watch),
    Unfollow(HostFeed),
    Call(HostCall),
}

/// A reason to look again. A timer that has lost its point does no harm.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Plan(SourceKey),
    /// A plan that was put off, since the source has many members.
    Deferred(SourceKey),
    Status(SourceKey),
    Write(WriteTarget),
    Uninstall(GroupKind),
    Templates(TemplateKind),
    Downloads,
    Charts(SourceKey),
    Serve(Arc<str>),
    Count(Arc<str>),
    Member(Arc<str>),
    Admission,
    Freezes,
    History,
    HostUid,
    /// Workers start, even if some templates or instances have not been read.
    Start,
}

#[derive(Default)]
pub struct Agenda {
    actions: VecDeque<Action>,
    timers: BTreeSet<(Instant, Timer)>,
}

impl Agenda {
    pub fn push(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub fn call(&mut self, call: HostCall) {
        self.push(Action::Call(call));
    }

    pub fn pop(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn set(&mut self, at: Instant, timer: Timer) {
        self.timers.insert((at, timer));
    }

    pub fn cancel(&mut self, at: Instant, timer: Timer) {
        self.timers.remove(&(at, timer));
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Timer> {
        self.next_timer().filter(|at| *at <= now)?;
        self.timers.pop_first().map(|(_, timer)| timer)
    }
}
