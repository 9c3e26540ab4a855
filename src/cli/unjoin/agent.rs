//! Takes back an agent's way to the host, and what it has kept on both sides.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::account::{delete, remove_namespace, take_role};
use crate::{
    api::agent::{AGENT, JOINED, KEPT_BY, PART, REPORTS},
    cli::shared::{
        account::{Account, MEMBER_NAMESPACE, MemberFlags},
        agent::{AGENT_ROLE, DAEMON_ROLE, HOST_SECRET, HostIdentity, JoinedAgent, MADE_FOR},
        host::Host,
        terminal::note,
    },
    model::Meta,
    runtime::Client,
    view::{MemberView, text::count},
};

/// How long a binding that is gone may still count.
const PATIENCE: Duration = Duration::from_secs(3);
/// A leader gives up ten seconds after its last renewal.
const SILENCE: Duration = Duration::from_secs(11);
const POLL: Duration = Duration::from_millis(250);

/// The account that the agent runs as, once it is sure that the cluster is the one that was joined.
pub async fn account(
    own: &MemberFlags,
    (admin, uid): &(Client, String),
    host: &Host,
    agent: &JoinedAgent,
    member: Option<&MemberView>,
) -> Result<Option<Account>> {
    let name = &agent.member;
    let reported = member.filter(|it| it.status.agent.is_some()).map(|it| it.status.uid.as_str());
    ensure!(
        agent.cluster_uid().or(reported).is_none_or(|joined| joined.is_empty() || joined == uid),
        "this is not the cluster whose agent was joined as {name}; nothing was changed"
    );
    let used = agent.namespace_in(uid);
    if let Some((given, used)) = own.member_namespace.as_ref().zip(used.as_ref()) {
        ensure!(given == used, "the agent of {name} was joined with the account in {used}, not in {given}");
    }
    let namespace = own.member_namespace.clone().or(used).unwrap_or_else(|| MEMBER_NAMESPACE.into());
    let account = Account::in_member(admin.clone(), namespace);
    let is_joined = agent.joined.is_some();
    let Some(secret) = account.find("Secret", HOST_SECRET).await? else { return Ok(is_joined.then_some(account)) };
    match HostIdentity::read(host).await.other_owner(&secret, name) {
        Some(other) if is_joined => note(format!("member: all in {} stays: it is now for {other}", account.namespace)),
        Some(_) => {}
        // A host that has lost its record goes by the Secret alone.
        None => return Ok((is_joined || secret.annotation(MADE_FOR).is_some()).then_some(account)),
    }
    Ok(None)
}

/// An agent that cannot hold its Lease writes nothing.
pub async fn stop(account: &Account) -> Result<()> {
    take_role(account, AGENT_ROLE).await
}

/// Waits until the agent of an account that stays has stopped writing. The roles `apps` and `admin` let it keep its Lease.
pub async fn await_silence(account: &Account, member: &str, uninstall: &str) -> Result<()> {
    let held = async || {
        let found = account.find("Lease", &lease(member)).await?;
        anyhow::Ok(found.filter(|it| it["spec"]["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty())))
    };
    let Some(mut last) = held().await? else { return Ok(()) };
    account.note("waiting for the agent to give up its Lease");
    let (started, mut renewed) = (Instant::now(), Instant::now());
    while renewed.elapsed() < SILENCE {
        tokio::time::sleep(POLL).await;
        let Some(now) = held().await? else { break };
        if now["spec"] != last["spec"] {
            ensure!(
                started.elapsed() < PATIENCE,
                "the agent still runs, since the account's other roles let it keep its Lease; \
                 run `{uninstall}`, and then this again"
            );
            (last, renewed) = (now, Instant::now());
        }
    }
    Ok(())
}

fn lease(member: &str) -> String {
    format!("{AGENT_ROLE}-{member}")
}

/// The host's kubeconfig goes last, since it tells whose agent this is.
pub async fn clear_member(account: &Account, member: &str) -> Result<()> {
    purge(account, &lease(member), |secret| secret.label(KEPT_BY) == Some(member)).await?;
    delete(account, "Secret", HOST_SECRET).await
}

/// Whether the host holds anything of the agent's.
pub async fn is_on_host(agent: &JoinedAgent) -> Result<bool> {
    let account = &agent.account;
    let namespace = account.find("Namespace", &account.namespace).await?;
    Ok(agent.joined.is_some()
        || agent.has_account
        || (namespace.is_some()
            && (account.find("Lease", AGENT).await?.is_some() || account.secrets().await?.iter().any(is_part))))
}

/// Shuts out the agent, and then the daemon, which would put back what is deleted.
pub async fn revoke_on_host(JoinedAgent { account, .. }: &JoinedAgent) -> Result<()> {
    delete(account, "ServiceAccount", AGENT).await?;
    for name in [AGENT_ROLE, DAEMON_ROLE] {
        delete(account, "RoleBinding", name).await?;
        delete(account, "Role", name).await?;
    }
    Ok(())
}

pub async fn clear_host(JoinedAgent { account, member, .. }: &JoinedAgent) -> Result<()> {
    match account.find("Namespace", &account.namespace).await? {
        Some(namespace) if namespace.is_deleting() => {}
        // First, so that nothing new can be created in it.
        Some(namespace) if namespace.annotation(MADE_FOR) == Some(member) => {
            let goes_too =
                |kind: &str, it: &Value| (kind == "Secret" && is_part(it)) || (kind, it.name()) == ("Lease", AGENT);
            remove_namespace(account, goes_too).await?;
        }
        Some(_) => account.note(format!("the namespace {} stays: `fedsync join` did not make it", account.namespace)),
        None => return Ok(()),
    }
    purge(account, AGENT, |secret| is_part(secret) && secret.name() != JOINED).await?;
    account.purge("Secret", JOINED).await.map(drop)
}

/// An agent can take the label off its reports.
fn is_part(secret: &Value) -> bool {
    secret.label(PART).is_some() || REPORTS.contains(&secret.name())
}

async fn purge(account: &Account, lease: &str, goes: impl Fn(&Value) -> bool) -> Result<()> {
    let mut deleted = usize::from(account.purge("Lease", lease).await?);
    for secret in account.secrets().await?.iter().filter(|secret| goes(secret)) {
        deleted += usize::from(account.purge("Secret", secret.name()).await?);
    }
    if deleted > 0 {
        account.note(format!("{} of the agent's in {} deleted", count(deleted, "object"), account.namespace));
    }
    Ok(())
}
