//! The channels between the coordinator and one member's worker.

use tokio::sync::watch;

use super::Mailbox;
use crate::{
    model::SourceKey,
    protocol::{Control, Instruction, Report, Summary},
};

/// Names one worker. A member that leaves and joins again gets a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(pub u64);

/// Where all workers answer.
#[derive(Clone, Default)]
pub struct Inbox {
    pub reports: Mailbox<(WorkerId, SourceKey), Report>,
    pub summaries: Mailbox<WorkerId, Summary>,
}

/// One worker's channels. The coordinator and the worker each hold a clone.
#[derive(Clone)]
pub struct Link {
    pub id: WorkerId,
    pub assignments: Mailbox<SourceKey, Instruction>,
    pub control: watch::Sender<Option<Control>>,
    pub inbox: Inbox,
}

impl Link {
    pub fn new(id: WorkerId, inbox: Inbox) -> Self {
        Self { id, assignments: Mailbox::default(), control: watch::Sender::new(None), inbox }
    }
}
