//! `fedsync unjoin`: takes back what `join` gave. No copy goes, and nothing that another may still need.
//!
//! The host's Secret goes last, since it tells which cluster is meant. So a run that was cut short can be repeated.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::shared::{
    account::{ACCOUNT, Account, MEMBER_NAMESPACE, MemberFlags, TOKEN, is_copy},
    credentials::{ConfigEntry, JoinedSecret, OWN_NAMESPACE},
    host::{Host, HostFlags},
    terminal::{note, say},
};
use crate::{
    api::marks,
    model::{Meta, Resource},
    runtime::{Request, Watch},
    view::{MemberView, text::count},
};

/// Those of `config/member`.
const ROLES: [&str; 6] = [
    "fedsync-writer",
    "fedsync-observer",
    "fedsync-apps",
    "fedsync-namespace-creator",
    "fedsync-impersonator",
    "fedsync-token-renewer",
];

#[derive(Debug, clap::Args)]
#[command(after_help = "\
It needs an administrator's rights in the member, whose context is NAME unless a flag says otherwise.
The copies stay. To have them deleted, first annotate the MemberCluster with fedsync.io/drain=true.

Examples:
  fedsync unjoin eu-1 --member-context eu-admin
  fedsync unjoin eu-1 --host-only   # the cluster is gone")]
pub struct Args {
    /// The name that it was joined under
    name: String,
    #[command(flatten)]
    member: MemberFlags,
    /// Remove only the host's Secret, and leave the account in the member
    #[arg(long, conflicts_with_all = ["member_context", "member_kubeconfig", "member_namespace"])]
    host_only: bool,
}

pub async fn run(mut args: Args, flags: HostFlags) -> Result<ExitCode> {
    let (name, namespace) = (args.name.clone(), flags.namespace.as_deref().unwrap_or(OWN_NAMESPACE));
    let (entry, host) = (ConfigEntry::new(&name, namespace, Default::default())?, flags.connect().await?);
    let members = host.members().await.ok().flatten().unwrap_or_default();
    let secret = JoinedSecret::read(&host, &entry, &members).await?;
    let member = members.iter().find(|it| secret.is_origin_of(it)).or(members.iter().find(|it| it.name == name));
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

    if args.member.member_kubeconfig.is_none() {
        args.member.member_context.get_or_insert(name.clone());
    }
    let account = if args.host_only { None } else { account(&args.member, &flags, &secret, member).await? };
    if account.is_none() && secret.object.is_none() {
        say(format!("{name} is not joined; nothing was changed"))?;
        return Ok(ExitCode::SUCCESS);
    }
    change_secret(&host, &secret, |path, uid| {
        Request::merge_patch(path, &json!({"metadata": {"uid": uid, "annotations": {marks::UNJOINED: "true"}}}))
    })
    .await?;
    if let Some(account) = &account {
        remove(account).await?;
    }
    change_secret(&host, &secret, |path, uid| Request::delete(path, &json!({"preconditions": {"uid": uid}}))).await?;
    secret.object.iter().for_each(|_| note(format!("host: {secret} deleted")));

    if member.is_some_and(|it| it.is_registered() && it.status.origin.is_none()) {
        note(format!("warning: {name} is still under `clusters` in fedsync's config file; remove it there"));
    }
    let copies = member.map(|it| it.status.counts.copies as usize).filter(|copies| *copies > 0);
    let left =
        copies.map_or("no copy was deleted".into(), |copies| format!("it keeps {}", count(copies, "federated object")));
    say(format!("{name} is unjoined; {left}"))?;
    Ok(ExitCode::SUCCESS)
}

/// The account, once it is sure that the cluster is the one that was joined. `None` if nothing is left of either.
async fn account(
    own: &MemberFlags,
    flags: &HostFlags,
    secret: &JoinedSecret,
    member: Option<&MemberView>,
) -> Result<Option<Account>> {
    let (admin, uid) = own.connect(flags).await.map_err(|error| {
        anyhow::anyhow!("{error:#}; name it with --member-context or, if the cluster is gone, use --host-only")
    })?;
    let used = secret.grant().and_then(|grant| grant.account_namespace);
    if let Some((given, used)) = own.member_namespace.as_ref().zip(used.as_ref()) {
        ensure!(given == used, "the host's {secret} is for the account in {used}, not in {given}");
    }
    let namespace = own.member_namespace.clone().or(used).unwrap_or_else(|| MEMBER_NAMESPACE.into());
    let account = Account { admin, namespace };
    let name = &secret.member;
    match secret.cluster_uid().or(member.map(|it| it.status.uid.as_str()).filter(|uid| !uid.is_empty())) {
        Some(joined) => {
            ensure!(joined == uid, "this is not the cluster that was joined as {name}; nothing was changed")
        }
        None if secret.object.is_some() => {
            bail!("the host's {secret} was not made by `fedsync join`; nothing was changed")
        }
        None => {}
    }
    if secret.object.is_some() {
        return Ok(Some(account));
    }
    // Without the Secret, the account that is there may be another host's.
    let exists = account.find("ServiceAccount", ACCOUNT).await?.is_some();
    ensure!(
        !exists || (member.is_some() && own.member_namespace.is_some()),
        "the host has no {secret}, so the account in {} may be another member's; nothing was changed. \
         -n gives another namespace; if the Secret is lost and the MemberCluster is not, --member-namespace names the account",
        account.namespace
    );
    Ok(exists.then_some(account))
}

async fn change_secret(host: &Host, secret: &JoinedSecret, request: impl Fn(String, &str) -> Request) -> Result<()> {
    let Some(object) = &secret.object else { return Ok(()) };
    let reply = host.client.send(request(secret.path(), object.uid()).metadata_only()).await;
    reply.map(drop).map_err(|refusal| host.refused(&Resource::secrets(), refusal))
}

async fn remove(account: &Account) -> Result<()> {
    for (kind, name) in [("Secret", TOKEN), ("ServiceAccount", ACCOUNT)] {
        if let Some(object) = account.find(kind, name).await?.filter(|object| !is_copy(object)) {
            account.delete(&object).await?;
        }
    }
    let (mut removed, mut remaining) = (Vec::new(), Vec::new());
    for binding in account.bindings().await? {
        (if account.unbind(&binding).await? { &mut removed } else { &mut remaining }).push(binding);
    }
    for role in [account.list("ClusterRole").await?, account.list("Role").await?].concat() {
        let binds = |binding: &Value| {
            let to = &binding["roleRef"];
            to["kind"] == role["kind"]
                && to["name"] == role.name()
                && ["", binding.namespace()].contains(&role.namespace())
        };
        let is_standard = ROLES.contains(&role.name()) && ["", &account.namespace].contains(&role.namespace());
        let was_printed = role.label(marks::RIGHTS_OF).is_some() && removed.iter().any(binds);
        match remaining.iter().find(|binding| binds(binding)) {
            _ if is_copy(&role) || !(is_standard || was_printed) => {}
            Some(binding) => note(format!("member: the role {} stays, since {} binds it", role.name(), binding.name())),
            None => account.delete(&role).await?,
        }
    }
    let Some(namespace) = account.find("Namespace", &account.namespace).await? else { return Ok(()) };
    match why_it_stays(account, &namespace).await.unwrap_or_else(|error| Some(format!("{error:#}"))) {
        Some(why) => note(format!("member: the namespace {} stays: {why}", account.namespace)),
        None => account.delete(&namespace).await?,
    }
    Ok(())
}

/// `None` if the namespace holds only what every namespace does.
async fn why_it_stays(Account { admin, namespace: name }: &Account, namespace: &Value) -> Result<Option<String>> {
    if is_copy(namespace) || name == "default" || name.starts_with("kube-") || namespace.is_deleting() {
        return Ok(Some("it is not fedsync's to delete".into()));
    }
    let groups = admin.json(Request::get("/apis")).await.context("its kinds cannot be listed")?;
    let groups = groups["groups"].as_array().context("its kinds cannot be listed")?;
    for group in std::iter::once("").chain(groups.iter().filter_map(|group| group["name"].as_str())) {
        let mut resources =
            admin.discover(group).await.with_context(|| format!("the API group {group} does not answer"))?;
        resources.retain(|it| it.namespaced && it.listable && &*it.kind.kind != "Event");
        resources.sort_by(|one, other| one.plural.cmp(&other.plural));
        resources.dedup_by(|one, other| one.plural == other.plural);
        for resource in resources {
            let kind = resource.kind.clone();
            let mut list = admin.list_each(
                Watch { namespace: name.as_str().into(), metadata_only: true, ..Watch::all(resource) },
                None,
            );
            while let Some(object) = list.next().await.with_context(|| format!("{kind} cannot be listed"))? {
                let is_usual = matches!(
                    (&*kind.group, &*kind.kind, object.name()),
                    ("", "ServiceAccount", "default") | ("", "ConfigMap", "kube-root-ca.crt")
                );
                if !is_usual || is_copy(&object) {
                    return Ok(Some(format!("it holds {kind}/{}", object.name())));
                }
            }
        }
    }
    Ok(None)
}
