//! The flags of `join`, and what they mean with and without an agent alike.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::{
    daemon::DaemonFlags,
    rights::{Credential, Rights, Role},
};
use crate::{
    cli::shared::{
        account::{ACCOUNT, Account, MEMBER_NAMESPACE, MemberFlags},
        target::Target,
        terminal::note,
    },
    config::parse_duration,
    daemon::credentials::SHORTEST_TTL,
    runtime::Client,
    view::MemberView,
};

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("member_context", |arg| arg.required_unless_present("member_kubeconfig")),
    after_help = "\
It needs an administrator's rights in the member. The Secret goes into the host's namespace
fedsync-system unless -n says otherwise. Without --register, the config entry is printed on standard output.
With --agent it needs an administrator's rights on the host too, and -n is where fedsync runs. The host
need not reach the member: only this machine has to reach both.

Examples:
  fedsync join eu-1 --member-context eu-admin --register --label region=eu
  fedsync join eu-1 --member-context eu-admin --register --role apps --token-ttl 24h
  fedsync join dev --member-context kind-dev --server https://dev-control-plane:6443
  fedsync join edge-1 --member-context edge-admin --agent --server https://host.example.com:6443"
)]
pub struct Args {
    /// The member's name in fedsync
    pub name: String,
    #[command(flatten)]
    pub member: MemberFlags,
    /// Label the Secret, so that a `secrets` inventory makes it a member with no edit of the config
    #[arg(long)]
    pub register: bool,
    /// Set up an agent in the member, which fetches its orders; the host gets no credentials
    #[arg(long, conflicts_with = "register")]
    pub agent: bool,
    /// A label of the member; may be repeated
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_parser = Target::label, value_delimiter = ',')]
    pub labels: Vec<(String, String)>,
    /// What fedsync may write there [default: workloads; for a member that was joined before, what it has]
    #[arg(long, value_name = "ROLE", conflicts_with = "cluster_role")]
    pub role: Option<Role>,
    /// Bind this existing ClusterRole in place of a --role
    #[arg(long, value_name = "NAME")]
    pub cluster_role: Option<String>,
    /// Also let fedsync create namespaces, for sources with `createNamespace`
    #[arg(long)]
    pub create_namespaces: bool,
    /// Use a token that lives this long and that fedsync renews, from 10m; 0 is one that does not expire [default with --agent: 30d]
    #[arg(long, value_name = "DURATION", value_parser = ttl)]
    pub token_ttl: Option<Duration>,
    /// The member's address as fedsync will reach it; with --agent, the host's as the agent will [default: as when it was joined, or the kubeconfig's]
    #[arg(long, value_name = "URL", value_parser = server)]
    pub server: Option<String>,
    /// Replace a Secret on the host that was not made for this cluster; with --agent, also another agent's place on either side
    #[arg(long)]
    pub overwrite: bool,
    #[command(flatten)]
    pub daemon: DaemonFlags,
}

impl Args {
    pub fn rights(&self, credential: Credential, renews: Option<bool>) -> Rights<'_> {
        let (cluster_role, create_namespaces) = (self.cluster_role.as_deref(), self.create_namespaces);
        Rights { role: self.role, cluster_role, create_namespaces, renews, credential }
    }

    /// The account in the member. `earlier` is the namespace that it was joined with.
    pub async fn account(&self, admin: Client, earlier: Option<String>) -> Result<Account> {
        let namespace = self.member.member_namespace.clone().or(earlier.clone());
        let account = Account::in_member(admin, namespace.unwrap_or_else(|| MEMBER_NAMESPACE.into()));
        if let Some(namespace) = earlier.filter(|used| *used != account.namespace) {
            self.check_move(&Account::in_member(account.admin.clone(), namespace)).await?;
        }
        Ok(account)
    }

    /// A new account would get the default rights, whatever the old one was confined to.
    async fn check_move(&self, old: &Account) -> Result<()> {
        if old.find("ServiceAccount", ACCOUNT).await?.is_some() {
            let joined = format!("it was joined with the account in {}", old.namespace);
            ensure!(
                self.role.is_some() || self.cluster_role.is_some(),
                "{joined}; for another, give --role, or unjoin it first"
            );
            note(format!(
                "warning: {joined}, which stays with its token and rights; delete that ServiceAccount to revoke them"
            ));
        }
        Ok(())
    }

    /// Refuses the cluster `uid` if it is this member, under another name.
    pub fn check_is_not(&self, member: &MemberView, uid: &str) -> Result<()> {
        let other = &member.name;
        ensure!(*other == self.name || member.status.uid != uid, "this cluster is already the member {other}");
        Ok(())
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
