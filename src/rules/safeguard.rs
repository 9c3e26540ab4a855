//! The table of guards. The simulator takes each out in turn, to show that it would notice the loss.

macro_rules! safeguards {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Safeguard {
            $($(#[$doc])* $name,)*
        }

        #[cfg(test)]
        impl Safeguard {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

safeguards! {
    /// An object that is not the source's is written only with `adopt`, and only if no source has it.
    Ownership,
    /// A first write can only create, and a later write or a delete names the version that was judged.
    Preconditions,
    /// A copy with `fedsync.io/suspend` is neither written nor deleted.
    SuspendedCopy,
    /// A copy that holds data, or whose policy says so, is orphaned and not deleted.
    OrphanPolicy,
    /// A copy is pruned only after a render that left nothing open.
    CompleteRender,
    /// A deletion is asked for only if no other input has changed since the last finished prune.
    EditAlone,
    /// Unasked deletions past `safety.maxDeletes` wait for approval.
    MaxDeletes,
    /// A copy that is newer than the host's record of its source waits for approval.
    RestoredHost,
    /// A copy whose source does not exist is left alone until a person prunes it.
    Strays,
    /// A prune waits for the objects that were first wanted since the last one.
    Replacement,
    /// A placement that looks mistyped removes nothing.
    PlacementSlip,
    /// A copy that is held does not pass to another source either.
    HandoverHolds,
    /// A copy that would be orphaned passes only to a source that may adopt.
    HandoverTenancy,
    /// An approval releases one hold, once.
    ApprovalOnce,
    /// A member and a kind are on the source's record before a copy is written.
    RecordFirst,
    /// A removal is finished only when each of the source's kinds has been listed.
    CompleteList,
    /// A source's copies stay while those of a source that depends on it do.
    Dependents,
    /// Only the API server itself can say that a kind or an object is gone.
    OwnDiscovery,
    /// A stage counts as passed only if it has passed.
    PassedStages,
    /// A frozen member gets no new revision.
    Freeze,
    /// A repair leaves a copy of another revision as it is.
    RepairOnly,
    /// A member whose entry has vanished stays placed for five minutes.
    VanishedStays,
    /// The members of an inventory that has not been listed stay.
    UnknownInventory,
    /// Copies that a discovered member has inherited from another name go only with approval.
    Inherited,
    /// An agent that cannot tell whether its orders are the latest removes nothing.
    CutOff,
    /// An agent takes no orders that are older than those it has.
    NoReplay,
    /// A worker on the host starts only once the member's former agent has let go.
    AgentLetsGo,
}

#[cfg(test)]
thread_local! {
    static TAKEN_OUT: std::cell::Cell<Option<Safeguard>> = const { std::cell::Cell::new(None) };
}

impl Safeguard {
    /// Only a test can take a guard out.
    #[cfg(not(test))]
    pub const fn is_on(self) -> bool {
        true
    }

    #[cfg(test)]
    pub fn is_on(self) -> bool {
        TAKEN_OUT.get() != Some(self)
    }

    /// Takes one guard out for this thread, or puts it back.
    #[cfg(test)]
    pub fn take_out(guard: Option<Self>) {
        TAKEN_OUT.set(guard);
    }
}
