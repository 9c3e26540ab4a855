//! The names by which the daemon, `join` and an agent find each other's objects. They are stored, so they never change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NAMESPACE_PREFIX: &str = "fedsync-member-";

/// In the member's namespace on the host: the agent's ServiceAccount, and the Lease that is its heartbeat.
pub const AGENT: &str = "agent";
/// There too: the Secret on which `join` notes the cluster that it has joined.
pub const JOINED: &str = "joined";
/// And the only Secrets that the agent may write. The first is about the member as a whole.
pub const REPORTS: [&str; 9] =
    ["summary", "report-0", "report-1", "report-2", "report-3", "report-4", "report-5", "report-6", "report-7"];

/// Label on each Secret there: `orders`, `report` or `joined`.
pub const PART: &str = "fedsync.io/agent-part";
/// Label on what an agent keeps in its own cluster: the member's name.
pub const KEPT_BY: &str = "fedsync.io/agent";

/// The namespace on the host through which a member's orders and reports pass.
pub fn namespace_of(member: &str) -> String {
    format!("{NAMESPACE_PREFIX}{member}")
}

/// Whether some agent may write objects there, so that nothing in it can be believed.
pub fn is_agents_namespace(namespace: &str) -> bool {
    namespace.starts_with(NAMESPACE_PREFIX)
}

/// `member` is a valid name of a member.
pub fn check_name(member: &str) -> Result<(), String> {
    let limit = 63 - NAMESPACE_PREFIX.len();
    if member.len() > limit || member.contains('.') {
        return Err(format!(
            "{member:?} cannot have an agent: its name is part of the namespace {NAMESPACE_PREFIX}<name>, \
             so use at most {limit} characters and no '.'"
        ));
    }
    Ok(())
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentStatus {
    /// The UID of its Lease. Absent until it has been heard from, and so has been given no orders.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// Its version of fedsync.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
}
