//! What one source wants of one member.

use std::{sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};

use crate::{
    api::DeletionPolicy,
    model::{GroupKind, Hash, Inputs},
    render::Revision,
    rules::LastPrune,
    source::{Feeds, Spared},
};

/// The latest word about a source. With none, the source is unknown: nothing is written or deleted.
#[derive(Debug, Clone)]
pub enum Instruction {
    Order(Order),
    /// The answer to `Report::Unassigned` when the host's lists are complete and lack the source.
    /// Its copies are strays.
    SourceMissing,
    /// Takes the last order back.
    Withdraw,
}

#[derive(Debug, Clone)]
pub struct Order {
    /// Rises with each order, over all sources and members. Reports name the one that they answer.
    pub seq: u64,
    pub assignment: Assignment,
    pub options: Arc<ApplyOptions>,
    /// What the host knows that decides the set of copies. Rendering adds the member's own.
    pub inputs: Inputs,
    /// The kinds on the source's record, if it has them: no copy can be of another. A change alone is not sent.
    pub kinds: Option<Arc<[GroupKind]>>,
    /// The latest that the host knows of. A worker that has finished a prune since uses its own.
    pub last_prune: Option<Arc<LastPrune>>,
    /// The `HeldCopies::id` that a person has approved on the source.
    pub approved: Option<Hash>,
    /// Caused by a start, a definition, a template or the config, so single edits go first.
    pub bulk: bool,
    /// When the coordinator saw the change.
    pub seen: Instant,
}

#[derive(Debug, Clone)]
pub enum Assignment {
    /// Write these, and prune the rest. `share` is the member's part of a split workload.
    Apply { revision: Arc<Revision>, share: Option<u32> },
    /// Write and delete nothing, and send no report. The revision's objects are claimed, so
    /// one that another source lets go of passes over instead of being deleted.
    Hold {
        revision: Option<Arc<Revision>>,
        /// The member and the revision's kinds are on the source's record. Until they are, a handover waits.
        recorded: bool,
        /// The source is placed on the member. Without a revision, what it claimed before then still stands.
        placed: bool,
    },
    /// Delete or orphan every copy.
    Remove {
        kinds: Box<[GroupKind]>,
        /// `kinds` are all that the source can have copies of. Otherwise the member's recorded kinds count too.
        recorded: bool,
        /// The placement looks mistyped, so every copy is held.
        slip: bool,
    },
}

impl Assignment {
    pub fn revision(&self) -> Option<&Arc<Revision>> {
        match self {
            Self::Apply { revision, .. } => Some(revision),
            Self::Hold { revision, .. } => revision.as_ref(),
            Self::Remove { .. } => None,
        }
    }
}

/// What a worker needs to know of a source besides its content.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ApplyOptions {
    pub uid: Arc<str>,
    pub generation: i64,
    /// The user to impersonate: `system:serviceaccount:<namespace>:<name>`.
    pub identity: Option<Arc<str>>,
    /// The source says `adopt`, and tenancy lets it.
    pub adopt: bool,
    /// Tenancy would let it adopt here, whether or not it asks to.
    pub may_adopt: bool,
    pub create_namespace: bool,
    /// `drift: Strict`.
    pub strict: bool,
    pub deletion_policy: DeletionPolicy,
    pub spared: Spared,
    /// fedsync is being uninstalled, or the deletion does not cascade: no copy is deleted, whatever its own policy says.
    pub orphan_all: bool,
    /// The source is being deleted, which asks for every removal.
    pub deleting: bool,
    /// The source's status says that deletions are held here, or its copies were inherited from another name. They stay so until approved.
    pub held: bool,
    /// The source's `fedsync.io/retry`. A new value retries everything at once.
    pub retry: Option<Arc<str>>,
    /// Its copies get a `v2` stamp.
    pub is_v2: bool,
    pub feeds: Feeds,
    pub restart_on_change: bool,
    /// The member's `rules::HookRecord`, as the source's status has it stored.
    pub hooks: Option<Arc<String>>,
    pub intent: Intent,
}

/// How far an order may go. A `generation` is that of the source when it had the order's revision.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Intent {
    #[default]
    Converge,
    /// The member waits or is frozen. Its copies are repaired, and none is given other content or removed.
    Preserve { generation: i64 },
    /// The revision is an earlier one. What it lacks is asked to go, and no hook runs for it.
    RollBack { generation: i64 },
}

impl Intent {
    pub fn preserves(self) -> bool {
        matches!(self, Self::Preserve { .. })
    }

    pub fn rolls_back(self) -> bool {
        matches!(self, Self::RollBack { .. })
    }
}

impl ApplyOptions {
    /// What writes and prunes are recorded under, so that the edits which came after it still count as edits.
    pub fn content_generation(&self) -> i64 {
        match self.intent {
            Intent::Converge => self.generation,
            Intent::Preserve { generation } | Intent::RollBack { generation } => generation.min(self.generation),
        }
    }
}
