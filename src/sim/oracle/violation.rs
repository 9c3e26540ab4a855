//! The ways in which fedsync can break its promises.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Broken {
    /// An object that was not the source's was changed or deleted.
    Ownership,
    /// Something was written that no source wanted, or while it was suspended.
    UnwantedWrite,
    /// A copy was written before its member or its kind was on the source's record.
    RecordFirst,
    /// A copy was removed although it was wanted, or nothing was known.
    UnwantedRemoval,
    /// A copy that had to be orphaned was deleted, or passed to a source that may not adopt.
    OrphanPolicy,
    MaxDeletes,
    /// A copy that was held, or had to be, went without approval.
    Hold,
    /// A member was written to after its entry had vanished.
    VanishedEntry,
    /// An agent removed a copy while it was cut off from the host.
    CutOff,
    /// An agent took older orders than it had.
    Replay,
    /// A worker on the host wrote to a member whose agent had not let go.
    TwoWriters,
    Slip,
    Replacement,
    DependencyOrder,
    /// A member got a revision whose earlier stages or approvals had not passed.
    StageSkipped,
    /// A frozen member changed its revision, with no rollback or hotfix.
    FrozenChanged,
    LeakedCopy,
    StuckDeletion,
    NeedlessHold,
    FalseStatus,
    /// A source is Synced with a copy that is wrong, since the copy's kind cannot be watched.
    BlindButSynced,
    Convergence,
    WritesAtRest,
    /// A task panicked, ended, or ran without ever waiting.
    Crash,
}

#[derive(Debug, Clone)]
pub struct Violation {
    pub broken: Broken,
    pub detail: String,
}

pub type Check<T = ()> = Result<T, Violation>;

impl Broken {
    pub fn because<T>(self, detail: impl Into<String>) -> Check<T> {
        Err(Violation { broken: self, detail: detail.into() })
    }
}
