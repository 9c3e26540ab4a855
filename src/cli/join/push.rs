//! Joins a member that the host reaches: the account's token goes into a Secret on the host.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    address::Address,
    args::Args,
    arrival,
    rights::{self, Credential},
    token::{self, in_words},
};
use crate::{
    api::marks,
    cli::shared::{
        account::{ACCOUNT, TOKEN, TOKEN_TTL},
        agent::JoinedAgent,
        credentials::{ConfigEntry, JOINED_SERVER, JoinedSecret, OWN_NAMESPACE, secret_text},
        host::{Host, HostFlags, find},
        terminal::{Format, note},
    },
    config::parse_duration,
    model::{Meta, Resource},
    runtime::Request,
    view::MemberView,
};

pub async fn run(args: Args, flags: HostFlags) -> Result<()> {
    let namespace = flags.namespace.as_deref().unwrap_or(OWN_NAMESPACE);
    let entry = ConfigEntry::new(&args.name, namespace, args.labels.iter().cloned().collect())?;
    let host = flags.connect().await?;
    let (admin, uid) = args.member.connect(&flags).await?;
    let address = Address::of_member(&admin)?;

    // Members may be joined before fedsync is installed.
    let members = host.members().await.ok().flatten().unwrap_or_default();
    let secret = JoinedSecret::read(&host, &entry, &members).await?;
    let registers = registers(&args, &secret);
    check_host(&host, &args, &secret, &members, &uid).await?;
    let earlier = secret.grant().filter(|_| secret.cluster_uid() == Some(&uid)).unwrap_or_default();
    // Who joins a member this way need not be allowed into an agent's namespace.
    let of_agent = JoinedAgent::read(&host, &args.name).await.ok().and_then(|agent| agent.namespace_in(&uid));
    let account = args.account(admin, earlier.account_namespace.or(of_agent)).await?;
    let noted = account.find("ServiceAccount", ACCOUNT).await?;
    let noted = noted.and_then(|it| parse_duration(it.annotation(TOKEN_TTL)?).ok());
    let ttl = args.token_ttl.or(earlier.token_ttl).or(noted).filter(|ttl| !ttl.is_zero());
    let credential = if ttl.is_some() { Credential::Bound } else { Credential::Lasting };
    let rights = args.rights(credential, args.token_ttl.map(|ttl| !ttl.is_zero()));
    rights::grant(&account, &rights).await?;
    if noted != ttl
        && let Some(identity) = account.find("ServiceAccount", ACCOUNT).await?
    {
        account.patch(&identity, &json!({"metadata": {"annotations": {TOKEN_TTL: ttl.map(in_words)}}})).await?;
    }
    let token = token::get(&account, ttl).await?;
    token::check(&entry.kubeconfig(&address.fields, &token), &account.namespace, ttl).await?;
    if earlier.token.is_none() {
        rights.advise();
    }

    let cluster = address.at(args.server.clone().or(secret.chosen_server().filter(|_| earlier.token.is_some())));
    let kubeconfig = token::renewed(entry.kubeconfig(&cluster, &token), ttl);
    let mut wanted = entry.secret(&kubeconfig);
    wanted["metadata"]["name"] = json!(secret.name);
    wanted["metadata"]["annotations"] = json!({marks::JOINED_CLUSTER: uid});
    if args.server.is_some() || earlier.token.is_none() {
        wanted["metadata"]["annotations"][JOINED_SERVER] = json!(args.server);
    }
    if registers {
        wanted["metadata"]["labels"] = json!(entry.labels);
        wanted["metadata"]["labels"][marks::MEMBER] =
            json!(secret.listed_name().filter(|_| !args.register || secret.is_renamed).unwrap_or(&args.name));
    }
    store(&host, &secret, wanted).await?;

    if let Some(ttl) = ttl {
        note(format!(
            "host: the token lives {}; fedsync renews it, and must be able to patch that Secret",
            in_words(ttl)
        ));
        // Only the one that this host has used. Another may be another host's.
        let lasting = account.find("Secret", TOKEN).await?;
        if let Some(lasting) = lasting.filter(|it| earlier.token.is_some() && secret_text(it, "token") == earlier.token)
        {
            account.delete(&lasting).await?;
        }
    }
    if registers {
        arrival::report(&host, &secret).await?;
    } else {
        note(
            "Add this to `clusters` in fedsync's config file (the chart's `config.clusters`), or join with --register:",
        );
        Format::Yaml.print(&[entry])?;
    }
    Ok(())
}

/// A Secret that was registered stays so without the flag.
fn registers(args: &Args, secret: &JoinedSecret) -> bool {
    args.register || secret.is_registered()
}

/// Everything that can be refused on the host is refused before the member is touched.
async fn check_host(host: &Host, args: &Args, secret: &JoinedSecret, members: &[MemberView], uid: &str) -> Result<()> {
    let (namespace, name) = (&secret.namespace, &args.name);
    // Who may write Secrets in a namespace need not be allowed to read the namespace itself.
    let is_missing = matches!(find(&host.client, Resource::namespaces().object("", namespace)).await, Ok(None));
    ensure!(!is_missing, "the host has no namespace {namespace}; give the one that fedsync runs in with -n");
    ensure!(
        args.overwrite || secret.object.is_none() || secret.cluster_uid() == Some(uid),
        "the host's {secret} was not made for this cluster; --overwrite replaces it"
    );
    let registers = registers(args, secret);
    if let Some((key, _)) = args.labels.iter().find(|(key, _)| registers && key.starts_with("fedsync.io/")) {
        bail!("the label {key} would be dropped: an inventory takes none that starts with fedsync.io/");
    }
    let others = members.iter().filter(|member| member.is_registered() && !secret.is_origin_of(member));
    for member @ MemberView { name: other, status, .. } in others {
        args.check_is_not(member, uid)?;
        let is_another_cluster = !status.uid.is_empty() && status.uid != uid && secret.object.is_none();
        match &status.origin {
            _ if other != name || !args.register => {}
            Some(origin) => bail!("the name {name} belongs to {origin}, of the inventory {}", origin.inventory),
            None => ensure!(!is_another_cluster, "the name {name} belongs to another cluster, in the config file"),
        }
    }
    Ok(())
}

/// Labels and keys that are not given stay as they are.
async fn store(host: &Host, secret: &JoinedSecret, mut wanted: Value) -> Result<()> {
    let secrets = Resource::secrets();
    let request = match &secret.object {
        Some(stored) => {
            wanted["metadata"]["uid"] = json!(stored.uid());
            wanted["metadata"]["annotations"][marks::UNJOINED] = Value::Null;
            Request::merge_patch(secret.path(), &wanted)
        }
        None => {
            let mut created = json!({});
            json_patch::merge(&mut created, &wanted);
            Request::post(secrets.collection(&secret.namespace), &created)
        }
    };
    host.client.send(request.metadata_only()).await.map_err(|refusal| host.refused(&secrets, refusal))?;
    note(format!("host: {secret} holds the kubeconfig"));
    Ok(())
}
