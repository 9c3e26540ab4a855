//! `fedsync unjoin`: takes back what `join` gave. No copy goes, and nothing that another may still need.
//!
//! The host's Secrets go last, since they tell which cluster is meant. So a run that was cut short can be repeated.

mod account;
mod agent;
mod push;

use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};

use super::shared::{
    account::{Account, MemberFlags},
    agent::{AGENT_ROLE, JoinedAgent},
    credentials::{ConfigEntry, JoinedSecret, OWN_NAMESPACE},
    host::{Host, HostFlags},
    terminal::{note, say},
};
use crate::{
    api::agent::check_name,
    model::Refusal,
    view::{MemberView, text::count},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
It needs an administrator's rights in the member, whose context is NAME unless a flag says otherwise.
The copies stay. To have them deleted, first annotate the MemberCluster with fedsync.io/drain=true.

Examples:
  fedsync unjoin eu-1 --member-context eu-admin
  fedsync unjoin eu-1 --host-only   # the cluster is gone
  fedsync unjoin eu-1 --only push   # its agent has taken over")]
pub struct Args {
    /// The name that it was joined under
    name: String,
    #[command(flatten)]
    member: MemberFlags,
    /// Remove only what is on the host, and leave the account in the member
    #[arg(long, conflicts_with_all = ["member_context", "member_kubeconfig", "member_namespace"])]
    host_only: bool,
    /// Remove just this way in, and keep the account and its roles for the other
    #[arg(long, value_name = "WAY")]
    only: Option<Way>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Way {
    /// The agent, and its token for the host
    Agent,
    /// The host's Secret, and its token for the member
    Push,
}

/// The accounts in the member that the two ways use. They are mostly the same one.
#[derive(Default)]
struct Accounts {
    of_agent: Option<Account>,
    of_push: Option<Account>,
}

pub async fn run(mut args: Args, flags: HostFlags) -> Result<ExitCode> {
    let (name, namespace) = (args.name.clone(), flags.namespace.as_deref().unwrap_or(OWN_NAMESPACE));
    let (entry, host) = (ConfigEntry::new(&name, namespace, Default::default())?, flags.connect().await?);
    let members = host.members().await.ok().flatten().unwrap_or_default();
    let named = members.iter().find(|it| it.name == name);
    let secret = JoinedSecret::read(&host, &entry, &members).await?;
    let (agent, is_on_host) = find_agent(&args, &host, named).await?.unzip();
    let is_on_host = is_on_host == Some(true);
    let has_agent = is_on_host || (agent.is_some() && named.is_some_and(|it| it.status.agent.is_some()));
    let is_pushed = args.only != Some(Way::Agent) && (secret.object.is_some() || !has_agent);
    let member = if is_pushed { pushed_member(&args, &secret, &members)? } else { named };

    let mut accounts = Accounts::default();
    if !args.host_only {
        if args.member.member_kubeconfig.is_none() {
            args.member.member_context.get_or_insert(name.clone());
        }
        let cluster = args.member.connect(&flags).await.map_err(|error| {
            anyhow!("{error:#}; name it with --member-context or, if the cluster is gone, use --host-only")
        })?;
        if let Some(agent) = &agent {
            accounts.of_agent = agent::account(&args.member, &cluster, &host, agent, named).await?;
        }
        // With nothing else to go by, an account that is left is treated like one whose Secret is lost.
        let is_bare = args.only.is_none() && accounts.of_agent.is_none() && !has_agent;
        if (is_pushed && secret.object.is_some()) || is_bare {
            accounts.of_push = push::account(&args.member, &cluster, &secret, member).await?;
        }
    }

    if is_pushed {
        push::announce(&host, &secret).await?;
    }
    leave_member(&args, &flags, &accounts, &secret).await?;
    let mut had_agent = accounts.of_agent.is_some();
    if let Some(agent) = agent.as_ref().filter(|_| has_agent) {
        agent::revoke_on_host(agent).await?;
        had_agent |= agent.mark_removed(true).await? || is_on_host;
        agent::clear_host(agent).await?;
    }
    if is_pushed {
        push::delete_secret(&host, &secret).await?;
    }

    match &accounts.of_agent {
        Some(account) => note(format!("member: to uninstall the agent, run `{}`", uninstall(&args, &flags, account))),
        None if had_agent => note(
            "warning: an agent that still runs goes on repairing from its last orders until it is uninstalled in the member",
        ),
        None => {}
    }
    // The token that it was meant to revoke would go on working.
    ensure!(
        args.only != Some(Way::Push) || secret.object.is_some(),
        "the host has no {secret}, so no token was revoked; -n gives another namespace"
    );
    let has_changed = had_agent || accounts.of_push.is_some() || (is_pushed && secret.object.is_some());
    conclude(&args, member, has_changed).map(|()| ExitCode::SUCCESS)
}

/// The host's side of an agent, and whether anything is there. `None` if no agent is to be looked for.
async fn find_agent(args: &Args, host: &Host, member: Option<&MemberView>) -> Result<Option<(JoinedAgent, bool)>> {
    if args.only == Some(Way::Push) || check_name(&args.name).is_err() {
        return Ok(None);
    }
    let read = async {
        let agent = JoinedAgent::read(host, &args.name).await?;
        agent::is_on_host(&agent).await.map(|is_there| Some((agent, is_there)))
    };
    // Who removes a member without an agent need not be allowed into an agent's namespace.
    let is_expected = args.only.is_some() || member.is_some_and(|it| it.status.agent.is_some());
    match read.await {
        Err(error) if !is_expected && error.downcast_ref().and_then(Refusal::code) == Some(403) => Ok(None),
        read => read,
    }
}

/// The member that the host's Secret is for.
fn pushed_member<'a>(args: &Args, secret: &JoinedSecret, members: &'a [MemberView]) -> Result<Option<&'a MemberView>> {
    let name = &args.name;
    let member = members.iter().find(|it| secret.is_origin_of(it)).or(members.iter().find(|it| it.name == *name));
    // A member of that name may be another's, whose Secret must then not be taken for this one's.
    let other =
        member.filter(|it| it.is_registered() && !secret.is_origin_of(it)).and_then(|it| it.status.origin.as_ref());
    let is_joined = secret.cluster_uid().is_some();
    if let Some(origin) = other.filter(|_| !is_joined) {
        bail!(
            "{name} was not joined: it is {origin}, of the inventory {}, and leaves five minutes after that is gone",
            origin.inventory
        );
    }
    let member = member.filter(|_| other.is_none());
    ensure!(!args.host_only || secret.object.is_some(), "the host has no {secret}; -n gives another namespace");
    ensure!(
        !args.host_only || is_joined || member.is_some(),
        "the host's {secret} is no member's; kubectl can delete it"
    );
    Ok(member)
}

async fn leave_member(
    args: &Args,
    flags: &HostFlags,
    Accounts { of_agent, of_push }: &Accounts,
    secret: &JoinedSecret,
) -> Result<()> {
    let mut going = Vec::from_iter(of_agent.iter().chain(of_push).filter(|_| args.only.is_none()));
    going.dedup_by_key(|account| &account.namespace);
    if let Some(account) = of_agent {
        agent::stop(account).await?;
    }
    for account in &going {
        account::remove(account).await?;
    }
    if let Some(account) = of_agent {
        if args.only.is_some() {
            agent::await_silence(account, &args.name, &uninstall(args, flags, account)).await?;
        }
        agent::clear_member(account, &args.name).await?;
    }
    if let Some(account) = of_push.as_ref().filter(|_| args.only.is_some()) {
        push::revoke(account, secret).await?;
    }
    for account in going {
        account::remove_namespace(account, |_, _| false).await?;
    }
    Ok(())
}

fn uninstall(args: &Args, flags: &HostFlags, account: &Account) -> String {
    format!("helm uninstall {AGENT_ROLE}{}", args.member.helm_words(flags, account))
}

fn conclude(Args { name, only, .. }: &Args, member: Option<&MemberView>, has_changed: bool) -> Result<()> {
    let changed = match only {
        None => "is unjoined",
        Some(Way::Agent) => "has no agent any more",
        Some(Way::Push) => "has no Secret on the host any more",
    };
    if !has_changed {
        let unchanged = if only.is_some() { "has no agent" } else { "is not joined" };
        return say(format!("{name} {unchanged}; nothing was changed"));
    }
    match member.filter(|it| it.is_registered() && it.status.origin.is_none()).map(|it| (only, &it.status.agent)) {
        Some((None, _)) => {
            note(format!("warning: {name} is still under `clusters` in fedsync's config file; remove it there"))
        }
        Some((Some(Way::Push), None)) => note(format!("warning: the entry of {name} does not say `agent: true` yet")),
        Some((Some(Way::Agent), Some(_))) => {
            note(format!("If the entry of {name} still says `agent: true`, give it credentials in place of that."))
        }
        _ => {}
    }
    let copies = member.map(|it| it.status.counts.copies as usize).filter(|copies| *copies > 0);
    let left =
        copies.map_or("no copy was deleted".into(), |copies| format!("it keeps {}", count(copies, "federated object")));
    say(format!("{name} {changed}; {left}"))
}
