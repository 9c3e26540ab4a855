//! Decides when each member may get a source's revision, and with how many replicas.
//!
//! Nothing is remembered here. All that must outlast a call, or a restart, is handed back to be
//! stored in the source's status, and a member that has not answered yet changes none of it.

mod dependencies;
mod failover;
mod input;
mod rollout;
mod split;
mod stages;
#[cfg(test)]
mod tests;
mod verdict;

pub use dependencies::{Dependencies, Presence, Sources, dependency_keys};
pub use failover::{asked, shares};
use input::Clock;
pub use input::{Gate, Input, Member, Reach};
use jiff::Timestamp;
pub use stages::{SKIP, by_stage, nobody_judges, stage_of};
pub use verdict::stop_counting;

use crate::{
    api::{RolloutStatus, ShareStatus},
    model::Failure,
    source::settings::check_fleet,
};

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
    check_fleet(input.source, input.settings)?;
    let mut clock = Clock { now: input.now, wake: None };
    let mut gates: Vec<Gate> = input.members.iter().map(|member| member.dependencies.clone()).collect();
    let rollout = match input.settings.rollout.as_ref().filter(|_| !input.rolls_back) {
        Some(rollout) => Some(rollout::advance(input, rollout, &mut gates, &mut clock)?),
        None => None,
    };
    let split = match input.settings.replicas.as_ref().zip(input.total) {
        Some((replicas, total)) => failover::advance(input, replicas, total, &gates, &mut clock)?,
        None => Vec::new(),
    };
    Ok(Decision { gates, rollout, split, wake: clock.wake })
}
