//! What concerns a member as a whole.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    api::{BlockerStatus, CopySet, Counts, RecordedKind, agent::AgentStatus},
    model::{Apis, Cluster, Failure, GroupKind},
};

/// What the coordinator tells a worker about the member as a whole. The first one is sent after
/// the first assignments, and starts the worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub cluster: Arc<Cluster>,
    /// By the config file or the `MemberCluster`'s annotation.
    pub suspended: bool,
    pub admission: Admission,
    /// The member is the host itself.
    pub is_host: bool,
    /// UIDs of the host's objects that serve as templates. None of them is ever adopted.
    pub templates: Arc<HashSet<Box<str>>>,
    /// The kinds that definitions serve, if the member may be the host. A confined source may not write them.
    pub instance_kinds: Arc<BTreeSet<GroupKind>>,
    /// `MemberCluster.status.kinds` as found at the start. Later ones are inherited from the cluster's former name.
    pub kinds: Arc<[RecordedKind]>,
    /// The newest [`Summary::kinds_version`] that the host is known to have stored.
    pub kinds_stored: u64,
    /// The ids in `MemberCluster.status.heldDeletes` and `status.strays`, as found at the start.
    pub held_id: Option<String>,
    pub strays_id: Option<String>,
    /// A chart is placed on the member, so [`Summary::apis`] is needed.
    pub wants_apis: bool,
    /// The `MemberCluster`'s annotations of these names.
    pub retry: Option<String>,
    pub approve_deletes: Option<String>,
    pub prune: Option<String>,
    #[serde(skip)]
    pub agent: AgentRecord,
    /// The worker's agent cannot tell that its orders are the host's latest. It removes nothing, and leaves alone what
    /// later orders have written.
    #[serde(skip)]
    pub cut_off: bool,
}

/// Whether the host has it on record that an agent may be at work in the member. An agent gets orders only then, and
/// a worker on the host writes only if not.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum AgentRecord {
    #[default]
    None,
    /// It has only just been asked to let go, if there is one.
    Asked,
    Stored,
}

/// Whether the worker may touch the cluster that it found. One whose UID is unreadable cannot be told
/// from any other, so it is used without asking.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Admission {
    #[default]
    Pending,
    Granted {
        uid: String,
    },
    /// The cluster is already registered as `other`.
    Duplicate {
        uid: String,
        other: String,
    },
}

/// What a worker knows of its member as a whole. Sent on any change, from the first probe on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Why the member is not ready.
    pub failure: Option<Failure>,
    /// It answers, and has that failure only because it flaps.
    pub held_down: bool,
    /// The UID of `kube-system`; empty until it is read, or if it cannot be.
    pub uid: String,
    pub version: String,
    /// `None` until the worker has caught up after its start: the stored values stand meanwhile.
    pub totals: Option<MemberTotals>,
    /// To be stored in `MemberCluster.status.kinds` without delay: first writes wait for it.
    pub kinds: Vec<RecordedKind>,
    /// Rises whenever `kinds` changes. Version 0 is [`Control::kinds`].
    pub kinds_version: u64,
    /// While the host wants them, and once they have been read.
    pub apis: Option<Result<Arc<Apis>, Failure>>,
    /// An agent follows a [`Control`] that suspends it.
    #[serde(default)]
    pub suspended: bool,
    /// Once the member's agent has been heard from.
    #[serde(skip)]
    pub agent: Option<AgentStatus>,
}

impl Summary {
    /// An agent is there, and has not looked at its cluster yet.
    pub fn is_only_of_agent(&self) -> bool {
        self.agent.is_some() && *self == Self { agent: self.agent.clone(), ..Self::default() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MemberTotals {
    /// False while the member has been down since the start. Only `blockers` and `counts.blocked` hold then.
    pub listed: bool,
    pub counts: Counts,
    /// `since` starts afresh with the process; the stored one stands for the same reason and scope.
    pub blockers: Vec<BlockerStatus>,
    pub strays: Option<CopySet>,
    pub held_deletes: Option<CopySet>,
}
