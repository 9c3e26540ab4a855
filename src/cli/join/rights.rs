//! Creates the account in the member, with the rights that are asked for. They are the objects that people apply by hand.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    cli::shared::{
        account::{ACCOUNT, Account, MEMBER_NAMESPACE},
        roles::{APPS, NAMESPACE_CREATOR, OBSERVER, RENEWER, WRITER},
        terminal::note,
    },
    config::input::documents,
    model::{Meta, is_path_segment},
};

const IDENTITY: &str = include_str!("../../../config/member/account.yaml");
const AGENT: &str = include_str!("../../../config/agent/member.yaml");
const ADMIN: &str = "cluster-admin";
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Role {
    /// ConfigMaps, Services, Ingresses and workloads
    Workloads,
    /// Also Secrets, accounts, Roles, claims, autoscalers, disruption budgets and network policies
    Apps,
    /// cluster-admin
    Admin,
}

/// What the flags ask for.
pub struct Rights<'a> {
    pub role: Option<Role>,
    pub cluster_role: Option<&'a str>,
    pub create_namespaces: bool,
    /// Whether the account renews its own token. `None` leaves that as it is.
    pub renews: Option<bool>,
    pub credential: Credential,
}

/// How the account signs in.
#[derive(Clone, Copy, PartialEq)]
pub enum Credential {
    /// With a token that does not expire.
    Lasting,
    Bound,
    /// As the agent's pod.
    Pod,
}

impl Rights<'_> {
    /// For a first join.
    pub fn advise(&self) {
        if self.cluster_role.is_none() && self.role != Some(Role::Admin) && !self.create_namespaces {
            note("member: for sources with `createNamespace`, join again with --create-namespaces");
        }
    }
}

/// An account that is there, or that something binds, gets only the rights that are asked for.
pub async fn grant(account: &Account, rights: &Rights<'_>) -> Result<()> {
    if let Some(role) = rights.cluster_role {
        let exists = is_path_segment(role) && account.find("ClusterRole", role).await?.is_some();
        ensure!(exists, "the member has no ClusterRole {role:?}");
    }
    await_old_namespace(account).await?;
    let (bindings, is_new) = (account.bindings().await?, account.find("ServiceAccount", ACCOUNT).await?.is_none());
    let is_first = is_new && bindings.iter().all(|binding| account.others_in(binding).is_none());
    let role = rights.role.or((is_first && rights.cluster_role.is_none()).then_some(Role::Workloads));
    let existing = rights.cluster_role.or((role == Some(Role::Admin)).then_some(ADMIN));

    let [namespace, identity, token] = <[Value; 3]>::try_from(read(IDENTITY)?).unwrap_or_default();
    // The rights come before the account, so that a join which is cut short leaves no account without them.
    let mut objects = vec![namespace];
    objects.extend(existing.map(binding_to).transpose()?);
    for (is_wanted, granted) in [
        (matches!(role, Some(Role::Workloads | Role::Apps)), WRITER),
        (role == Some(Role::Apps), APPS),
        (role.is_some() || existing.is_some(), OBSERVER),
        (rights.create_namespaces, NAMESPACE_CREATOR),
        (rights.renews.unwrap_or(is_new && rights.credential == Credential::Bound), RENEWER),
    ] {
        objects.extend(if is_wanted { read(granted.manifest)? } else { Vec::new() });
    }
    objects.extend([identity].into_iter().chain((rights.credential == Credential::Lasting).then_some(token)));
    let objects = Vec::from_iter(objects.into_iter().map(|object| placed(object, &account.namespace)));
    for object in &objects {
        account.create(object).await?;
    }
    // Last, or a first join that was cut short here would be taken for one that has its rights.
    for object in if rights.credential == Credential::Pod { read(AGENT)? } else { Vec::new() } {
        account.put(&placed(object, &account.namespace)).await?;
    }
    if role.is_none() && existing.is_none() {
        note("member: it was joined before, so its rights stay as they are; --role sets them");
    }

    let mut wider = Vec::new();
    wider.extend(if rights.role.is_some_and(|role| role < Role::Admin) { Some(binding_to(ADMIN)?) } else { None });
    wider.extend(if rights.role == Some(Role::Workloads) { read(APPS.manifest)? } else { Vec::new() });
    wider.extend(if rights.renews == Some(false) { read(RENEWER.manifest)? } else { Vec::new() });
    let wider = Vec::from_iter(wider.into_iter().map(|object| placed(object, &account.namespace)));
    for object in &wider {
        let is_it = |it: &&Value| {
            (&it["kind"], it.namespace(), it.name()) == (&object["kind"], object.namespace(), object.name())
        };
        if let Some(binding) = bindings.iter().find(is_it) {
            account.unbind(binding).await?;
        }
    }
    let is_further = |binding: &&Value| {
        let is_handled =
            objects.iter().chain(&wider).any(|it| (&it["kind"], it.name()) == (&binding["kind"], binding.name()));
        binding.namespace().is_empty() && account.others_in(binding).is_some() && !is_handled
    };
    for binding in bindings.iter().filter(is_further).filter(|_| role.is_some() || existing.is_some()) {
        let (name, role) = (binding.name(), binding["roleRef"]["name"].as_str().unwrap_or_default());
        note(format!(
            "warning: the account also keeps the role {role}; to take it away, delete the ClusterRoleBinding {name}"
        ));
    }
    Ok(())
}

/// Nothing can be created in a namespace that `unjoin` has just deleted.
pub async fn await_old_namespace(account: &Account) -> Result<()> {
    let started = Instant::now();
    while account.find("Namespace", &account.namespace).await?.is_some_and(|it| it.is_deleting()) {
        ensure!(
            started.elapsed() < PATIENCE,
            "the {}'s namespace {} is being deleted; try again when it is gone",
            account.side,
            account.namespace
        );
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}

pub fn read(text: &str) -> Result<Vec<Value>> {
    Ok(documents(text.as_bytes(), "config")?.into_iter().map(|document| document.value).collect())
}

/// Binds a ClusterRole that the member has.
fn binding_to(role: &str) -> Result<Value> {
    let mut binding = read(WRITER.manifest)?.pop().unwrap_or_default();
    (binding["metadata"]["name"], binding["roleRef"]["name"]) = (json!(format!("fedsync-{role}")), json!(role));
    Ok(binding)
}

/// The object for an account in `namespace`.
fn placed(mut object: Value, namespace: &str) -> Value {
    match object["kind"].as_str() {
        Some("Namespace") => object["metadata"]["name"] = json!(namespace),
        // Each account has its own bindings, so two hosts can share a member.
        Some("ClusterRoleBinding") if namespace != MEMBER_NAMESPACE => {
            object["metadata"]["name"] = json!(format!("{}-{namespace}", object.name()));
        }
        Some("ClusterRole" | "ClusterRoleBinding") => {}
        _ => object["metadata"]["namespace"] = json!(namespace),
    }
    if let Some(subject) = object.pointer_mut("/subjects/0") {
        subject["namespace"] = json!(namespace);
    }
    object
}
