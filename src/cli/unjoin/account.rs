//! Removes fedsync's account from a member, and a namespace that is no longer needed.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    api::marks,
    cli::shared::{
        account::{ACCOUNT, Account, TOKEN, is_copy},
        roles::is_member_role,
        terminal::note,
    },
    model::Meta,
    runtime::{Request, Watch},
};

/// Unless it is a copy.
pub async fn delete(account: &Account, kind: &str, name: &str) -> Result<()> {
    match account.find(kind, name).await?.filter(|object| !is_copy(object)) {
        Some(object) => account.delete(&object).await,
        None => Ok(()),
    }
}

/// Takes a Role of its own namespace from the account. The Role goes with the binding of the same name.
pub async fn take_role(account: &Account, name: &str) -> Result<()> {
    match account.find("RoleBinding", name).await? {
        Some(binding) if !account.unbind(&binding).await? => Ok(()),
        _ => delete(account, "Role", name).await,
    }
}

/// With its token, its bindings and its roles.
pub async fn remove(account: &Account) -> Result<()> {
    delete(account, "Secret", TOKEN).await?;
    delete(account, "ServiceAccount", ACCOUNT).await?;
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
        let is_standard = is_member_role(role.name()) && ["", &account.namespace].contains(&role.namespace());
        let was_printed = role.label(marks::RIGHTS_OF).is_some() && removed.iter().any(binds);
        match remaining.iter().find(|binding| binds(binding)) {
            _ if is_copy(&role) || !(is_standard || was_printed) => {}
            Some(binding) => note(format!("member: the role {} stays, since {} binds it", role.name(), binding.name())),
            None => account.delete(&role).await?,
        }
    }
    Ok(())
}

/// Unless it holds more than every namespace does, and what `goes_too` accepts by its kind and metadata.
pub async fn remove_namespace(account: &Account, goes_too: impl Fn(&str, &Value) -> bool) -> Result<()> {
    let Some(namespace) = account.find("Namespace", &account.namespace).await? else { return Ok(()) };
    match why_it_stays(account, &namespace, goes_too).await.unwrap_or_else(|error| Some(format!("{error:#}"))) {
        Some(why) => account.note(format!("the namespace {} stays: {why}", account.namespace)),
        None => account.delete(&namespace).await?,
    }
    Ok(())
}

async fn why_it_stays(
    Account { admin, namespace: name, .. }: &Account,
    namespace: &Value,
    goes_too: impl Fn(&str, &Value) -> bool,
) -> Result<Option<String>> {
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
                if (!is_usual || is_copy(&object)) && !goes_too(&kind.kind, &object) {
                    return Ok(Some(format!("it holds {kind}/{}", object.name())));
                }
            }
        }
    }
    Ok(None)
}
