//! Decides when each member may get a source's revision, and with how many replicas.
//!
//! Nothing is remembered here. All that must outlast a call, or a restart, is handed back to be
//! stored in the source's status, and a member that has not answered yet changes none of it.

mod dependencies;
mod failover;
mod rollout;
mod settings;
mod split;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

pub use dependencies::{Dependencies, Presence, Sources};
pub use failover::{Census, Reach};
pub use settings::validate;
pub use split::shares;

use crate::{
    api::{Reason, RolloutStatus, Settings, ShareStatus},
    model::{Cluster, Failure, SourceKey, printable},
    protocol::{Cause, MemberResult},
};

/// One source, as far as the fleet is concerned.
#[derive(Debug, Clone, Copy)]
pub struct Input<'a> {
    pub source: &'a SourceKey,
    pub settings: &'a Settings,
    pub revision: &'a str,
    /// The replicas to split.
    pub total: Option<u32>,
    /// The source's `fedsync.io/approve`.
    pub approval: Option<&'a str>,
    /// The members that the source is placed on, sorted by name.
    pub members: &'a [Member<'a>],
    pub census: Census,
    /// From the previous [`Decision`].
    pub rollout: Option<&'a RolloutStatus>,
    /// From the previous [`Decision`].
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
    pub standing: Option<&'a MemberResult>,
    /// This revision is the last that was written there in full, so there is nothing to hold back.
    pub has_revision: bool,
    /// What `dependsOn` says there.
    pub dependencies: Gate,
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
    fn wait(reason: Reason, message: impl AsRef<str>) -> Self {
        Self::Wait(Cause { reason, object: String::new(), message: printable(message.as_ref()).into() })
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Decision {
    /// One for each member, in order.
    pub gates: Vec<Gate>,
    pub rollout: Option<RolloutStatus>,
    /// One for each member, in order; empty unless a workload is split.
    pub split: Vec<ShareStatus>,
    /// When to decide again even if nothing has happened.
    pub wake: Option<Timestamp>,
}

impl Decision {
    /// The replicas that the member at `index` is asked to run.
    pub fn share(&self, index: usize) -> Option<u32> {
        self.split.get(index).map(failover::asked)
    }
}

/// An error names the field at fault, and means that nothing may be written.
pub fn decide(input: &Input<'_>) -> Result<Decision, Failure> {
    validate(input.source, input.settings)?;
    let mut clock = Clock { now: input.now, wake: None };
    let mut gates: Vec<Gate> = input.members.iter().map(|member| member.dependencies.clone()).collect();
    let rollout = match &input.settings.rollout {
        Some(rollout) => Some(rollout::advance(input, rollout, &mut gates, &mut clock)?),
        None => None,
    };
    let split = match input.settings.replicas.as_ref().zip(input.total) {
        Some((replicas, total)) => failover::advance(input, replicas, total, &gates, &mut clock)?,
        None => Vec::new(),
    };
    Ok(Decision { gates, rollout, split, wake: clock.wake })
}

/// The time, and the earliest deadline that somebody has asked about in vain.
struct Clock {
    now: Timestamp,
    wake: Option<Timestamp>,
}

impl Clock {
    fn has_passed(&mut self, since: Timestamp, span: Duration) -> bool {
        let deadline = since.checked_add(span).unwrap_or(Timestamp::MAX);
        if deadline > self.now {
            self.wake = Some(self.wake.map_or(deadline, |wake| wake.min(deadline)));
        }
        deadline <= self.now
    }
}
