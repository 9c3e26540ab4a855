//! Takes back the host's way into a member: its Secret, and the token in that.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::account::{delete, take_role};
use crate::{
    api::marks,
    cli::shared::{
        account::{ACCOUNT, Account, MEMBER_NAMESPACE, MemberFlags, TOKEN, TOKEN_TTL},
        credentials::JoinedSecret,
        host::Host,
        roles::RENEWER,
        terminal::note,
    },
    model::{Meta, Resource},
    runtime::{Client, Request},
    view::MemberView,
};

/// The account, once it is sure that the cluster is the one that was joined. `None` if nothing is left of either.
pub async fn account(
    own: &MemberFlags,
    (admin, uid): &(Client, String),
    secret: &JoinedSecret,
    member: Option<&MemberView>,
) -> Result<Option<Account>> {
    let used = secret.grant().and_then(|grant| grant.account_namespace);
    if let Some((given, used)) = own.member_namespace.as_ref().zip(used.as_ref()) {
        ensure!(given == used, "the host's {secret} is for the account in {used}, not in {given}");
    }
    let namespace = own.member_namespace.clone().or(used).unwrap_or_else(|| MEMBER_NAMESPACE.into());
    let account = Account::in_member(admin.clone(), namespace);
    let name = &secret.member;
    match secret.cluster_uid().or(member.map(|it| it.status.uid.as_str()).filter(|uid| !uid.is_empty())) {
        Some(joined) => {
            ensure!(joined == uid, "this is not the cluster that was joined as {name}; nothing was changed")
        }
        None if secret.object.is_some() => {
            bail!(
                "the host's {secret} was not made by `fedsync join`, and fedsync has never reached {name}, so this may be \
                 another cluster; nothing was changed. Delete that Secret and its account yourself"
            )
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

/// Revokes the host's token, as far as that can be done to an account that stays.
pub async fn revoke(account: &Account, secret: &JoinedSecret) -> Result<()> {
    delete(account, "Secret", TOKEN).await?;
    take_role(account, RENEWER.name).await?;
    let Some(identity) = account.find("ServiceAccount", ACCOUNT).await? else { return Ok(()) };
    let has_noted_ttl = identity.annotation(TOKEN_TTL).is_some();
    if has_noted_ttl || secret.grant().is_some_and(|grant| grant.token_ttl.is_some()) {
        note(format!(
            "warning: the host's bound token works until it expires. To revoke it now, delete the ServiceAccount \
             {}/{ACCOUNT}, join again with --agent, and restart the agent",
            account.namespace
        ));
    }
    if has_noted_ttl {
        account.patch(&identity, &json!({"metadata": {"annotations": {TOKEN_TTL: null}}})).await?;
    }
    Ok(())
}

/// A member that the Secret has registered then leaves at once.
pub async fn announce(host: &Host, secret: &JoinedSecret) -> Result<()> {
    change_secret(host, secret, |path, uid| {
        Request::merge_patch(path, &json!({"metadata": {"uid": uid, "annotations": {marks::UNJOINED: "true"}}}))
    })
    .await
}

pub async fn delete_secret(host: &Host, secret: &JoinedSecret) -> Result<()> {
    change_secret(host, secret, |path, uid| Request::delete(path, &json!({"preconditions": {"uid": uid}}))).await?;
    secret.object.iter().for_each(|_| note(format!("host: {secret} deleted")));
    Ok(())
}

async fn change_secret(host: &Host, secret: &JoinedSecret, request: impl Fn(String, &str) -> Request) -> Result<()> {
    let Some(object) = &secret.object else { return Ok(()) };
    let reply = host.client.send(request(secret.path(), object.uid()).metadata_only()).await;
    reply.map(drop).map_err(|refusal| host.refused(&Resource::secrets(), refusal))
}
