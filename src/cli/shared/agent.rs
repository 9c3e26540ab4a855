//! What `join --agent` leaves on the host and in the member, as it is found.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    account::{Account, cluster_uid},
    host::{Host, find},
};
use crate::{
    api::{
        MEMBER_CLUSTER,
        agent::{AGENT, JOINED},
        marks,
    },
    model::{Meta, Resource},
    runtime::Request,
};

/// On both sides: the agent's Role and RoleBinding. Also its chart, and the release that is advised.
pub const AGENT_ROLE: &str = "fedsync-agent";
/// On the host: the Role and RoleBinding that let the daemon in.
pub const DAEMON_ROLE: &str = "fedsync-daemon";
/// In the member: the Secret with the host's kubeconfig.
pub const HOST_SECRET: &str = "fedsync-host";
/// Annotation on that Secret, and on a host's namespace that `join` has made: the member's name.
pub const MADE_FOR: &str = "fedsync.io/made-for";
/// On that Secret too: the host's address in the administrator's kubeconfig.
const JOINED_THROUGH: &str = "fedsync.io/joined-through";
/// On the host's Secret `joined`: where the member's account is.
pub const ACCOUNT_NAMESPACE: &str = "fedsync.io/member-namespace";

/// The host's side.
pub struct JoinedAgent {
    pub member: String,
    pub account: Account,
    pub joined: Option<Value>,
    pub has_account: bool,
}

impl JoinedAgent {
    pub async fn read(host: &Host, member: &str) -> Result<Self> {
        let account = Account::on_host(host, member);
        let joined = account.find("Secret", JOINED).await?;
        let has_account = account.find("ServiceAccount", AGENT).await?.is_some();
        Ok(Self { member: member.into(), account, joined, has_account })
    }

    pub fn cluster_uid(&self) -> Option<&str> {
        self.joined.as_ref()?.annotation(marks::JOINED_CLUSTER)
    }

    /// That of the account in the member, if that is the cluster `uid`.
    pub fn namespace_in(&self, uid: &str) -> Option<String> {
        let joined = self.joined.as_ref().filter(|_| self.cluster_uid() == Some(uid))?;
        joined.annotation(ACCOUNT_NAMESPACE).map(String::from)
    }

    /// Says on the `MemberCluster` whether the agent in its status is gone. Returns whether that was news.
    pub async fn mark_removed(&self, is_removed: bool) -> Result<bool> {
        let (admin, name) = (&self.account.admin, &self.member);
        let path = Resource::own(MEMBER_CLUSTER).object("", name);
        let failed = || format!("cannot set {} on mc/{name}", marks::AGENT_REMOVED);
        let Some(member) = find(admin, path.clone()).await.with_context(failed)? else { return Ok(false) };
        let id = member["status"]["agent"]["id"].as_str().filter(|id| is_removed && !id.is_empty());
        if member.annotation(marks::AGENT_REMOVED) == id || (is_removed && id.is_none()) {
            return Ok(false);
        }
        let patch = json!({"metadata": {"annotations": {marks::AGENT_REMOVED: id}}});
        match admin.send(Request::merge_patch(path, &patch).metadata_only()).await {
            Err(refusal) if refusal.code() != Some(404) => Err(refusal).with_context(failed),
            _ => Ok(true),
        }
    }
}

/// Tells this host's [`HOST_SECRET`] from another's. A host that was rebuilt keeps its address, and one that moved its UID.
pub struct HostIdentity([(&'static str, Option<String>); 2]);

impl HostIdentity {
    pub async fn read(host: &Host) -> Self {
        let address = host.client.config().map(|config| config.cluster_url.to_string());
        Self([(marks::JOINED_CLUSTER, cluster_uid(&host.client).await.ok()), (JOINED_THROUGH, address)])
    }

    pub fn annotations(&self, member: &str) -> Value {
        self.0.iter().map(|(key, value)| (*key, json!(value))).chain([(MADE_FOR, json!(member))]).collect()
    }

    /// Whom the Secret is for, unless that is `member` of this host. One that was made by hand does not say.
    pub fn other_owner(&self, secret: &Value, member: &str) -> Option<String> {
        let name = secret.annotation(MADE_FOR)?;
        match self.0.iter().any(|(key, value)| value.is_some() && secret.annotation(key) == value.as_deref()) {
            true => (name != member).then(|| format!("the member {name}")),
            false => Some(format!("the member {name} of another host")),
        }
    }
}
