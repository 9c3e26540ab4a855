//! Creates the account in the member, with the rights that are asked for. They are the objects that people apply by hand.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    cli::shared::{
        account::{ACCOUNT, Account, MEMBER_NAMESPACE},
        terminal::note,
    },
    config::input::documents,
    model::{Meta, is_path_segment},
};

const IDENTITY: &str = include_str!("../../../config/member/account.yaml");
const OBSERVER: &str = include_str!("../../../config/member/observer.yaml");
const WRITER: &str = include_str!("../../../config/member/writer.yaml");
const APPS: &str = include_str!("../../../config/member/optional/apps.yaml");
const NAMESPACE_CREATOR: &str = include_str!("../../../config/member/optional/create-namespaces.yaml");
const RENEWER: &str = include_str!("../../../config/member/optional/renew-token.yaml");
const ADMIN: &str = "cluster-admin";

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
    /// It gets a token that does not expire.
    pub has_lasting_token: bool,
}

/// An account that is there, or that something binds, gets only the rights that are asked for.
pub async fn grant(account: &Account, rights: &Rights<'_>) -> Result<()> {
    if let Some(role) = rights.cluster_role {
        let exists = is_path_segment(role) && account.find("ClusterRole", role).await?.is_some();
        ensure!(exists, "the member has no ClusterRole {role:?}");
    }
    let bindings = account.bindings().await?;
    let is_first = account.find("ServiceAccount", ACCOUNT).await?.is_none()
        && bindings.iter().all(|binding| account.others_in(binding).is_none());
    let role = rights.role.or((is_first && rights.cluster_role.is_none()).then_some(Role::Workloads));
    let existing = rights.cluster_role.or((role == Some(Role::Admin)).then_some(ADMIN));

    let [namespace, identity, token] = <[Value; 3]>::try_from(read(IDENTITY)?).unwrap_or_default();
    // The rights come before the account, so that a join which is cut short leaves no account without them.
    let mut objects = vec![namespace];
    objects.extend(existing.map(binding_to).transpose()?);
    for (is_wanted, text) in [
        (matches!(role, Some(Role::Workloads | Role::Apps)), WRITER),
        (role == Some(Role::Apps), APPS),
        (role.is_some() || existing.is_some(), OBSERVER),
        (rights.create_namespaces, NAMESPACE_CREATOR),
        (rights.renews.unwrap_or(is_first && !rights.has_lasting_token), RENEWER),
    ] {
        objects.extend(if is_wanted { read(text)? } else { Vec::new() });
    }
    objects.extend([identity].into_iter().chain(rights.has_lasting_token.then_some(token)));
    for object in objects {
        account.create(&placed(object, &account.namespace)).await?;
    }
    if role.is_none() && existing.is_none() {
        note("member: it was joined before, so its rights stay as they are; --role sets them");
    }

    let mut wider = Vec::new();
    wider.extend(if rights.role.is_some_and(|role| role < Role::Admin) { Some(binding_to(ADMIN)?) } else { None });
    wider.extend(if rights.role == Some(Role::Workloads) { read(APPS)? } else { Vec::new() });
    wider.extend(if rights.renews == Some(false) { read(RENEWER)? } else { Vec::new() });
    for object in wider.into_iter().map(|object| placed(object, &account.namespace)) {
        let is_it = |it: &&Value| {
            (&it["kind"], it.namespace(), it.name()) == (&object["kind"], object.namespace(), object.name())
        };
        if let Some(binding) = bindings.iter().find(is_it) {
            account.unbind(binding).await?;
        }
    }
    Ok(())
}

fn read(text: &str) -> Result<Vec<Value>> {
    Ok(documents(text.as_bytes(), "config/member")?.into_iter().map(|document| document.value).collect())
}

/// Binds a ClusterRole that the member has.
fn binding_to(role: &str) -> Result<Value> {
    let mut binding = read(WRITER)?.pop().unwrap_or_default();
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
