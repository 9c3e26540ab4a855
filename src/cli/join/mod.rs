//! `fedsync join`: gives fedsync an identity in a member, and its credentials to the host.
//!
//! Joining again widens no right unless a flag asks for it, and takes no label from the member.

mod address;
mod arrival;
mod rights;
mod token;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use self::{
    address::{cluster_fields, is_loopback},
    rights::{Rights, Role},
};
use super::shared::{
    account::{ACCOUNT, Account, MEMBER_NAMESPACE, MemberFlags, TOKEN},
    credentials::{ConfigEntry, JOINED_SERVER, JoinedSecret, OWN_NAMESPACE, secret_text},
    host::{Host, HostFlags, find},
    target::Target,
    terminal::{Format, note},
};
use crate::{
    api::marks,
    config::parse_duration,
    daemon::credentials::SHORTEST_TTL,
    model::{Meta, Resource},
    runtime::Request,
    view::MemberView,
};

/// On the account: the life of its tokens, in case the host's Secret is lost.
const TOKEN_TTL: &str = "fedsync.io/token-ttl";

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("member_context", |arg| arg.required_unless_present("member_kubeconfig")),
    after_help = "\
It needs an administrator's rights in the member. The Secret goes into the host's namespace
fedsync-system unless -n says otherwise. Without --register, the config entry is printed on standard output.

Examples:
  fedsync join eu-1 --member-context eu-admin --register --label region=eu
  fedsync join eu-1 --member-context eu-admin --register --role apps --token-ttl 24h
  fedsync join dev --member-context kind-dev --server https://dev-control-plane:6443"
)]
pub struct Args {
    /// The member's name in fedsync
    name: String,
    #[command(flatten)]
    member: MemberFlags,
    /// Label the Secret, so that a `secrets` inventory makes it a member with no edit of the config
    #[arg(long)]
    register: bool,
    /// A label of the member; may be repeated
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_parser = Target::label, value_delimiter = ',')]
    labels: Vec<(String, String)>,
    /// What fedsync may write there [default: workloads; for a member that was joined before, what it has]
    #[arg(long, value_name = "ROLE", conflicts_with = "cluster_role")]
    role: Option<Role>,
    /// Bind this existing ClusterRole in place of a --role
    #[arg(long, value_name = "NAME")]
    cluster_role: Option<String>,
    /// Also let fedsync create namespaces, for sources with `createNamespace`
    #[arg(long)]
    create_namespaces: bool,
    /// Use a token that lives this long and that fedsync renews, from 10m; 0 is one that does not expire
    #[arg(long, value_name = "DURATION", value_parser = ttl)]
    token_ttl: Option<Duration>,
    /// The member's address as fedsync will reach it [default: as when it was joined, or the kubeconfig's]
    #[arg(long, value_name = "URL", value_parser = server)]
    server: Option<String>,
    /// Replace a Secret on the host that was not made for this cluster
    #[arg(long)]
    overwrite: bool,
}

impl Args {
    /// A Secret that was registered stays so without the flag.
    fn registers(&self, secret: &JoinedSecret) -> bool {
        self.register || secret.is_registered()
    }
}

fn ttl(text: &str) -> Result<Duration, String> {
    let ttl = parse_duration(text)?;
    if ttl.is_zero() || ttl >= SHORTEST_TTL {
        Ok(ttl)
    } else {
        Err("API servers issue no token for less than 10m".into())
    }
}

fn server(text: &str) -> Result<String, &'static str> {
    let is_https = text.parse::<http::Uri>().is_ok_and(|url| url.scheme_str() == Some("https"));
    if is_https { Ok(text.into()) } else { Err("use a URL such as https://eu-1.example.com:6443") }
}

pub async fn run(args: Args, flags: HostFlags) -> Result<ExitCode> {
    let namespace = flags.namespace.as_deref().unwrap_or(OWN_NAMESPACE);
    let entry = ConfigEntry::new(&args.name, namespace, args.labels.iter().cloned().collect())?;
    let host = flags.connect().await?;
    let (admin, uid) = args.member.connect(&flags).await?;
    let mut cluster = cluster_fields(&*admin.config().context("the member has no address")?)?;

    // Members may be joined before fedsync is installed.
    let members = host.members().await.ok().flatten().unwrap_or_default();
    let secret = JoinedSecret::read(&host, &entry, &members).await?;
    let registers = args.registers(&secret);
    check_host(&host, &args, &secret, &members, &uid).await?;
    let earlier = secret.grant().filter(|_| secret.cluster_uid() == Some(&uid)).unwrap_or_default();
    let namespace = args.member.member_namespace.clone().or(earlier.account_namespace.clone());
    let account = Account { admin, namespace: namespace.unwrap_or_else(|| MEMBER_NAMESPACE.into()) };
    if let Some(namespace) = earlier.account_namespace.filter(|used| *used != account.namespace) {
        check_move(&args, &Account { admin: account.admin.clone(), namespace }).await?;
    }
    let noted = account.find("ServiceAccount", ACCOUNT).await?;
    let noted = noted.and_then(|it| parse_duration(it.annotation(TOKEN_TTL)?).ok());
    let ttl = args.token_ttl.or(earlier.token_ttl).or(noted).filter(|ttl| !ttl.is_zero());
    let rights = Rights {
        role: args.role,
        cluster_role: args.cluster_role.as_deref(),
        create_namespaces: args.create_namespaces,
        renews: args.token_ttl.map(|ttl| !ttl.is_zero()),
        has_lasting_token: ttl.is_none(),
    };
    rights::grant(&account, &rights).await?;
    if noted != ttl
        && let Some(identity) = account.find("ServiceAccount", ACCOUNT).await?
    {
        account.patch(&identity, &json!({"metadata": {"annotations": {TOKEN_TTL: ttl.map(in_words)}}})).await?;
    }
    let token = token::get(&account, ttl).await?;
    token::check(&entry.kubeconfig(&cluster, &token), &account.namespace, ttl).await?;
    if args.cluster_role.is_none()
        && args.role != Some(Role::Admin)
        && !args.create_namespaces
        && earlier.token.is_none()
    {
        note("member: for sources with `createNamespace`, join again with --create-namespaces");
    }

    match args.server.as_ref().or(secret.chosen_server().as_ref().filter(|_| earlier.token.is_some())) {
        Some(server) if cluster["server"] == server.trim_end_matches('/') => {}
        Some(server) => {
            cluster["server"] = json!(server);
            note(format!("member: checked through the kubeconfig's address, not through {server}"));
        }
        None if is_loopback(&cluster["server"]) => {
            note("warning: the member's address is a loopback one, which a pod cannot reach; --server gives another");
        }
        None => {}
    }
    let mut kubeconfig = entry.kubeconfig(&cluster, &token);
    if let Some(ttl) = ttl {
        let extension = json!({"name": marks::RENEW_TOKEN, "extension": {"ttl": in_words(ttl)}});
        kubeconfig["users"][0]["user"]["extensions"] = json!([extension]);
    }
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
    Ok(ExitCode::SUCCESS)
}

fn in_words(ttl: Duration) -> String {
    jiff::SignedDuration::try_from(ttl).map(|ttl| format!("{ttl:#}").replace(' ', "")).unwrap_or_default()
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
    let registers = args.registers(secret);
    if let Some((key, _)) = args.labels.iter().find(|(key, _)| registers && key.starts_with("fedsync.io/")) {
        bail!("the label {key} would be dropped: an inventory takes none that starts with fedsync.io/");
    }
    let others = members.iter().filter(|member| member.is_registered() && !secret.is_origin_of(member));
    for MemberView { name: other, status, .. } in others {
        ensure!(other == name || status.uid != uid, "this cluster is already the member {other}");
        let is_another_cluster = !status.uid.is_empty() && status.uid != uid && secret.object.is_none();
        match &status.origin {
            _ if other != name || !args.register => {}
            Some(origin) => bail!("the name {name} belongs to {origin}, of the inventory {}", origin.inventory),
            None => ensure!(!is_another_cluster, "the name {name} belongs to another cluster, in the config file"),
        }
    }
    Ok(())
}

/// A new account would get the default rights, whatever the old one was confined to.
async fn check_move(args: &Args, old: &Account) -> Result<()> {
    if old.find("ServiceAccount", ACCOUNT).await?.is_some() {
        let joined = format!("it was joined with the account in {}", old.namespace);
        ensure!(
            args.role.is_some() || args.cluster_role.is_some(),
            "{joined}; for another, give --role, or unjoin it first"
        );
        note(format!(
            "warning: {joined}, which stays with its token and rights; delete that ServiceAccount to revoke them"
        ));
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
