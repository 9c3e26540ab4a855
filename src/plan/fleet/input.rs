//! What the decisions across a fleet are made from.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    api::{Reason, RolloutStatus, Settings, ShareStatus},
    model::{Cluster, SourceKey, printable},
    protocol::{Cause, MemberResult},
};

/// One source, as far as the fleet is concerned.
#[derive(Debug, Clone, Copy)]
pub struct Input<'a> {
    pub source: &'a SourceKey,
    pub settings: &'a Settings,
    pub revision: &'a str,
    /// The revision is an earlier one, which takes no stages.
    pub rolls_back: bool,
    /// The replicas to split.
    pub total: Option<u32>,
    /// The source's `fedsync.io/approve`.
    pub approval: Option<&'a str>,
    /// The members that the source is placed on, sorted by name.
    pub members: &'a [Member<'a>],
    pub reach_counts: ReachCounts,
    /// From the previous decision.
    pub rollout: Option<&'a RolloutStatus>,
    /// From the previous decision.
    pub split: &'a [ShareStatus],
    pub now: Timestamp,
}

#[derive(Debug, Clone)]
pub struct Member<'a> {
    pub cluster: &'a Cluster,
    /// The member is suspended, or the source is.
    pub suspended: bool,
    pub reach: Reach,
    /// Its answer to the current order. An answer about another revision must be left out.
    pub result: Option<&'a MemberResult>,
    /// This revision is the last that was written there in full, so there is nothing to hold back.
    pub has_revision: bool,
    /// What `dependsOn` says there, or else a freeze.
    pub dependencies: Gate,
    /// It is repaired at an earlier revision while it waits, so it can be given another share.
    pub is_repaired: bool,
    /// Its answer to that.
    pub repair_result: Option<&'a MemberResult>,
}

impl Member<'_> {
    /// A freeze keeps the revision from it.
    pub(super) fn is_frozen(&self) -> bool {
        matches!(&self.dependencies, Gate::Wait(cause) if cause.reason == Reason::Frozen)
    }
}

/// Whether a member may be written to.
#[derive(Debug, Clone, PartialEq)]
pub enum Gate {
    Open,
    /// It depends on an answer that is still to come. Hold, and leave the member's status as it is.
    Unsure,
    Wait(Cause),
}

impl Gate {
    pub fn wait(reason: Reason, message: impl AsRef<str>) -> Self {
        Self::Wait(Cause { reason, object: String::new(), message: printable(message.as_ref()).into() })
    }
}

/// Whether a member answers its health probe.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Reach {
    /// It has not been probed yet.
    #[default]
    Unknown,
    Up,
    Down,
    /// It answers, and is held down for flapping. That time does not count towards a failover.
    Flapping,
}

/// How all registered members look from the host.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ReachCounts {
    members: usize,
    down: usize,
    unknown: usize,
}

impl FromIterator<Reach> for ReachCounts {
    fn from_iter<T: IntoIterator<Item = Reach>>(reaches: T) -> Self {
        reaches.into_iter().fold(Self::default(), |counts, reach| Self {
            members: counts.members + 1,
            down: counts.down + usize::from(reach == Reach::Down),
            unknown: counts.unknown + usize::from(reach == Reach::Unknown),
        })
    }
}

impl ReachCounts {
    /// Most members are down, so the fault is probably the host's own.
    pub(super) fn is_cut_off(self) -> bool {
        self.down * 2 > self.members
    }

    pub(super) fn may_be_cut_off(self) -> bool {
        (self.down + self.unknown) * 2 > self.members
    }
}

/// The time, and the earliest deadline that somebody has asked about in vain.
pub(super) struct Clock {
    pub now: Timestamp,
    pub wake: Option<Timestamp>,
}

impl Clock {
    pub fn has_passed(&mut self, since: Timestamp, span: Duration) -> bool {
        let deadline = since.checked_add(span).unwrap_or(Timestamp::MAX);
        if deadline > self.now {
            self.wake = Some(self.wake.map_or(deadline, |wake| wake.min(deadline)));
        }
        deadline <= self.now
    }
}
