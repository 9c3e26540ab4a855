//! What is to be done about one task.

use std::time::Instant;

use crate::{
    model::{Failure, Resource, SourceKey},
    rules::{Adoption, Hold, Permit},
};

#[derive(Debug)]
pub enum Verdict {
    Done,
    /// The member does not serve the kind, so the copy that was to be removed is gone.
    KindGone,
    Wait(WaitingFor),
    /// It cannot succeed, and a watch will show when that changes.
    BlockedUntilWatch(Failure),
    /// The object is somebody else's, and only another look shows when that changes.
    BlockedUntilPoll(Failure),
    /// By an annotation, with its member, or since the source is only to be repaired.
    Suspended,
    Terminating,
    AwaitingHandover,
    /// It may be passing to this source, whose content is not known.
    AwaitingSibling(SourceKey),
    AwaitingWave,
    Held(Hold),
    Act(Resource, Action),
}

/// What ends a wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitingFor {
    Event(Awaited),
    Time(Instant),
    /// The request in flight on the same object, or an order for the source that owns it. Both touch the object.
    Object,
    /// A render of its own source: the body was dropped to save memory.
    Body,
    /// First attempts at the source's new objects, each of which has the source reconciled.
    Replacements,
    /// The end of the batch in which it counts towards `safety.maxDeletes`.
    DeleteCount,
}

/// Something that happens to the member as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    /// Discovery answers, or a watch lists or fails.
    Reads,
    /// The host stores the member's kinds.
    KindsStored,
    /// No source is left to render.
    Renders,
    /// A render on another thread ends, or is given up.
    CostlyRender,
    /// A source that follows a repository or an archive gets another order.
    Siblings,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Inspect,
    /// A dry run, which shows whether a difference is the member's own doing.
    Verify {
        autoscaled: bool,
    },
    Create,
    Update {
        adoption: Option<Adoption>,
        autoscaled: bool,
        drift: bool,
    },
    Delete(Permit),
    /// Delete a hook's Job or Pod from another run, so that it can be created for this one.
    Rerun,
    Orphan(Permit),
    /// Make another source the owner.
    HandOver(SourceKey, Permit),
}

impl Action {
    pub fn applies(&self) -> bool {
        matches!(self, Self::Create | Self::Update { .. })
    }

    pub fn only_looks(&self) -> bool {
        matches!(self, Self::Inspect | Self::Verify { .. })
    }

    pub fn removes(&self) -> bool {
        matches!(self, Self::Delete(_) | Self::Rerun | Self::Orphan(_))
    }
}
