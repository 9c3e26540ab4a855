//! Joins a member that reaches the host: it gets a namespace there, and a token for that goes into the member.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    address::Address,
    args::Args,
    rights::{self, Credential, await_old_namespace},
    token::{self, in_words},
};
use crate::{
    api::{
        Labels,
        agent::{AGENT, JOINED, PART, check_name},
        marks,
    },
    cli::shared::{
        account::Account,
        agent::{ACCOUNT_NAMESPACE, AGENT_ROLE, DAEMON_ROLE, HOST_SECRET, HostIdentity, JoinedAgent, MADE_FOR},
        credentials::{ConfigEntry, JOINED_SERVER, JoinedSecret, OWN_NAMESPACE, secret_text},
        host::HostFlags,
        terminal::{Format, note},
    },
    daemon::credentials::TokenGrant,
    model::Meta,
    view::{MemberView, text::quoted},
};

const ON_HOST: &str = include_str!("../../../config/agent/host.yaml");
const DEFAULT_TTL: Duration = Duration::from_secs(30 * 24 * 3600);
/// In the member's Secret.
const KEY: &str = "kubeconfig";

/// An item of the config file's `clusters`.
#[derive(Serialize)]
struct AgentEntry<'a> {
    name: &'a str,
    agent: bool,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    labels: Labels,
}

pub async fn run(args: Args, flags: HostFlags) -> Result<()> {
    let (name, namespace) = (&args.name, flags.namespace.as_deref().unwrap_or(OWN_NAMESPACE));
    let entry = ConfigEntry::new(name, namespace, args.labels.iter().cloned().collect())?;
    check_name(name).map_err(|why| anyhow!(why))?;
    ensure!(args.token_ttl != Some(Duration::ZERO), "an agent's token must expire; give --token-ttl 10m or more");
    let host = flags.connect().await?;
    let (admin, uid) = args.member.connect(&flags).await?;
    let address = Address::of_host(&host.client)?;

    // Members may be joined before fedsync is installed.
    let mut members = host.members().await.ok().flatten().unwrap_or_default();
    members.retain(MemberView::is_registered);
    members.iter().try_for_each(|member| args.check_is_not(member, &uid))?;
    let member = members.iter().find(|member| member.name == *name);
    let (agent, pushed) = (JoinedAgent::read(&host, name).await?, JoinedSecret::read(&host, &entry, &members).await?);
    if !args.overwrite {
        let of_member = member.map(|it| it.status.uid.as_str()).filter(|uid| !uid.is_empty());
        let taken = agent.cluster_uid().or(pushed.cluster_uid()).or(of_member).is_some_and(|other| other != uid);
        ensure!(!taken, "the name {name} belongs to another cluster; --overwrite gives it to this one");
        check_namespace(&agent.account).await?;
    }
    let of_push = pushed.grant().filter(|_| pushed.cluster_uid() == Some(&uid)).and_then(|it| it.account_namespace);
    let account = args.account(admin, agent.namespace_in(&uid).or(of_push)).await?;
    let identity = HostIdentity::read(&host).await;
    let earlier = earlier_secret(&args, &account, &identity).await?;
    await_old_namespace(&agent.account).await?;

    let rights = args.rights(Credential::Pod, None);
    rights::grant(&account, &rights).await?;
    if earlier.is_none() && pushed.object.is_none() {
        rights.advise();
    }
    let daemon = args.daemon.subjects(&host, namespace, agent.account.find("RoleBinding", DAEMON_ROLE).await?).await;
    prepare_host(&agent, &uid, &account.namespace, &daemon).await?;

    let grant = earlier.as_ref().and_then(|it| TokenGrant::of(secret_text(it, KEY)?.as_bytes()));
    let ttl = args.token_ttl.or(grant.and_then(|it| it.token_ttl)).unwrap_or(DEFAULT_TTL);
    let token = token::of_agent(&agent.account, ttl, |token| entry.kubeconfig(&address.fields, token)).await?;
    note(format!("host: the agent's token works; it lives up to {}, and the agent renews it", in_words(ttl)));
    let server = args.server.clone().or(earlier.and_then(|it| it.annotation(JOINED_SERVER).map(String::from)));
    let mut annotations = identity.annotations(name);
    annotations[JOINED_SERVER] = json!(server);
    let kubeconfig = token::renewed(entry.kubeconfig(&address.at(server), &token), Some(ttl));
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": HOST_SECRET, "namespace": account.namespace, "annotations": annotations},
        "data": {KEY: BASE64_STANDARD.encode(kubeconfig.to_string())},
    });
    account.put(&secret).await?;
    agent.mark_removed(false).await?;

    note("Install the agent in the member from the release's files, unless it runs there:");
    note(format!(
        "  helm upgrade --install {AGENT_ROLE} {AGENT_ROLE}-{}.tgz{} --set-string name={name}",
        env!("CARGO_PKG_VERSION"),
        args.member.helm_words(&flags, &account)
    ));
    if pushed.object.is_some() {
        note(format!("The host keeps its {pushed}. Once the agent has taken over, remove that:"));
        note(format!(
            "  fedsync unjoin {name} --only push{} -n {}{}",
            args.member.words(),
            quoted(namespace),
            host.flags
        ));
    }
    note("Put this into `clusters` in fedsync's config file (the chart's `config.clusters`):");
    // Without the labels that it has, the member would lose what selectors have placed there.
    let mut labels = member.map(|it| it.status.labels.clone()).unwrap_or_default();
    labels.remove(marks::CLUSTER);
    labels.extend(entry.labels);
    Format::Yaml.print(&[AgentEntry { name, agent: true, labels }])
}

/// An agent reads every Secret of its namespace, which someone may have made for something else.
async fn check_namespace(account: &Account) -> Result<()> {
    let namespace = account.find("Namespace", &account.namespace).await?;
    let is_new = account.find("Secret", JOINED).await?.is_none();
    if is_new
        && namespace.is_some_and(|it| it.annotation(MADE_FOR).is_none())
        && let Some(secret) = account.secrets().await?.iter().find(|it| it.label(PART).is_none())
    {
        bail!(
            "the agent could read the host's Secret {}/{}; move that elsewhere, or give --overwrite",
            account.namespace,
            secret.name()
        );
    }
    Ok(())
}

/// The member's Secret from when it was last joined to this host.
async fn earlier_secret(args: &Args, account: &Account, host: &HostIdentity) -> Result<Option<Value>> {
    let secret = account.find("Secret", HOST_SECRET).await?;
    let Some(other) = secret.as_ref().and_then(|it| host.other_owner(it, &args.name)) else { return Ok(secret) };
    ensure!(
        args.overwrite,
        "the member's Secret {}/{HOST_SECRET} is for {other}; --member-namespace gives this agent another place, \
         and --overwrite replaces it",
        account.namespace
    );
    Ok(None)
}

async fn prepare_host(agent: &JoinedAgent, uid: &str, member_namespace: &str, daemon: &[Value]) -> Result<()> {
    let account = &agent.account;
    // Before the name changes hands, so that a join which is cut short leaves the former agent no token.
    if agent.cluster_uid() != Some(uid) && account.purge("ServiceAccount", AGENT).await? {
        note("host: the former agent's token is revoked; if that agent still runs, uninstall it");
    }
    for mut object in rights::read(&ON_HOST.replace("MEMBER_NAME", &agent.member))? {
        match (object["kind"].as_str().unwrap_or_default(), object.name()) {
            // One that is there is not marked as join's.
            ("Namespace", _) => {
                account.create(&object).await?;
                continue;
            }
            ("Secret", JOINED) => {
                object["metadata"]["annotations"] =
                    json!({marks::JOINED_CLUSTER: uid, ACCOUNT_NAMESPACE: member_namespace});
            }
            ("RoleBinding", DAEMON_ROLE) => object["subjects"] = json!(daemon),
            _ => {}
        }
        account.put(&object).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::agent::{REPORTS, namespace_of};

    #[test]
    fn the_manifests_use_the_names_that_the_code_does() {
        let objects = rights::read(&ON_HOST.replace("MEMBER_NAME", "007")).unwrap();
        let [namespace, joined, account, role, binding, daemon_role, daemon_binding] = &objects[..] else { panic!() };
        assert_eq!((namespace.name(), namespace.annotation(MADE_FOR)), (&*namespace_of("007"), Some("007")));
        assert!(objects[1..].iter().all(|object| object.namespace() == namespace.name()));
        assert_eq!([joined.name(), joined.label(PART).unwrap(), account.name()], [JOINED, JOINED, AGENT]);
        assert_eq!([role, binding].map(Meta::name), [AGENT_ROLE; 2]);
        assert_eq!([daemon_role, daemon_binding].map(Meta::name), [DAEMON_ROLE; 2]);
        assert_eq!(role["rules"][1]["resourceNames"], json!(REPORTS));
    }
}
