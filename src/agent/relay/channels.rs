//! What the two halves of a relay tell each other.

use tokio::sync::watch;

use crate::{
    agent::format::{Edition, MemberSettings},
    model::{Failure, SourceKey},
    protocol::Instruction,
    runtime::Mailbox,
};

#[derive(Default)]
pub struct RelayChannels {
    pub instructions: Mailbox<SourceKey, Instruction>,
    /// `None` until the agent may be given orders.
    pub input: watch::Sender<Option<SenderInput>>,
    /// For the order with this `seq`, the id of its entry.
    pub ids: Mailbox<SourceKey, (u64, u64)>,
    /// Why the orders cannot be written.
    pub trouble: watch::Sender<Option<Failure>>,
}

#[derive(Clone, PartialEq)]
pub struct SenderInput {
    pub settings: MemberSettings,
    /// As of the agent's last heartbeat.
    pub taken: Edition,
    /// The agent has listed its member, and has found no copy without an order.
    pub has_no_strays: bool,
}
