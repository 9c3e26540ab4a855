//! Where one source stands in one member.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{ObjectProblem, Reason, State},
    model::{Hash, ObjectList},
    rules::LastPrune,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// The member holds copies of a source for which it has no order.
    Unassigned,
    /// The answer to `Remove`: no copy is left.
    Gone { seq: u64 },
    /// Sent once first attempts are over or something has failed, and after that on any change.
    /// Results are shared among sources, and `objects` among members. A member that is down names none.
    Result { seq: u64, result: Arc<MemberResult>, objects: Option<Arc<ObjectList>> },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MemberResult {
    /// Never `Pending`. Always `Removing` in answer to `Remove`.
    pub state: State,
    /// Synced, and every copy healthy.
    pub ready: bool,
    /// Why it is not Synced, or else not ready.
    pub cause: Option<Cause>,
    /// A workload or a hook whose controller has given up.
    pub failed: Option<Box<Cause>>,
    /// The first of all that is not written or not healthy.
    pub problems: Option<Arc<Vec<ObjectProblem>>>,
    pub problem_count: u32,
    pub warnings: Vec<String>,
    pub outputs: Option<Box<Value>>,
    /// Set once the member holds no copy that this order does not want.
    pub pruned: Option<Arc<LastPrune>>,
    /// Deletions that wait for approval on the `MemberCluster`.
    pub held: u32,
    /// Every copy has been listed and judged, so `held` and `source_hold` are complete even where they are empty.
    pub counted: bool,
    pub source_hold: Option<Box<HeldCopies>>,
    /// Its `rules::HookRecord`, to be stored without delay: the hooks wait for that. `None` says that there is
    /// none only if the result is `counted`.
    pub hooks: Option<Arc<String>>,
}

impl MemberResult {
    /// What is left of it while the member cannot be seen.
    pub fn in_outage(self, state: State, cause: Cause) -> Self {
        let cause = Some(cause);
        Self { state, ready: false, cause, pruned: None, counted: false, problems: None, problem_count: 0, ..self }
    }

    /// What waiting will not cure.
    pub fn lasting_failure(&self) -> Option<&Cause> {
        self.cause.as_ref().filter(|_| self.state == State::Failed).or(self.failed.as_deref())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub reason: Reason,
    /// Such as `ConfigMap/settings`; empty if it is not about one object.
    pub object: String,
    pub message: Arc<str>,
}

/// Copies that stay because their replacement was refused, or because the placement looks mistyped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HeldCopies {
    /// Of their UIDs.
    pub id: Hash,
    pub count: u32,
    /// The first 100, such as `Deployment.apps/shop/web`.
    pub objects: Vec<String>,
    /// What they wait for.
    pub message: Arc<str>,
}
