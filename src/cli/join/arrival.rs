//! Says whether a registered Secret has become a member.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{
    cli::shared::{credentials::JoinedSecret, host::Host, terminal::note},
    config::InventoryType,
    view::MemberView,
};

const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(250);

/// Members may be joined before fedsync is installed, so nothing here is a failure.
pub async fn report(host: &Host, secret: &JoinedSecret) -> Result<()> {
    let namespace = &secret.namespace;
    let inventories = host.inventories().await.ok().flatten().unwrap_or_default();
    if !inventories.iter().any(|it| it.r#type == InventoryType::Secrets.key() && it.namespaces.contains(namespace)) {
        note(format!(
            "warning: no inventory is seen to follow the Secrets in {namespace}. The chart sets one up for its own \
             namespace; a config file needs `inventories: [{{secrets: {{namespaces: [{namespace}]}}}}]`"
        ));
        return Ok(());
    }
    let (started, mut has_waited) = (Instant::now(), false);
    loop {
        let members = host.members().await.ok().flatten().unwrap_or_default();
        let is_it =
            |it: &&MemberView| secret.is_origin_of(it) || (it.name == secret.member && it.status.origin.is_none());
        let member = members.iter().filter(|member| member.is_registered()).find(is_it);
        match member.map(|member| (member, member.outage())) {
            Some((MemberView { name, status, .. }, _)) if status.origin.is_none() && !status.conditions.is_empty() => {
                note(format!("host: {name} is also under `clusters` in the config file, which wins; remove it there"));
            }
            // Its status may be of the credentials before these.
            Some((MemberView { name, .. }, None)) if secret.is_registered() && !has_waited => {
                note(format!(
                    "host: {name} is a member; `fedsync status{}` shows whether the new credentials work",
                    host.flags
                ));
            }
            Some((member, None)) if !member.status.conditions.is_empty() => {
                note(format!("host: {} is a member, and {}", member.name, member.severity().1));
            }
            _ if started.elapsed() < PATIENCE => {
                has_waited = true;
                tokio::time::sleep(POLL).await;
                continue;
            }
            Some((MemberView { name, .. }, Some(ready))) => {
                note(format!("warning: {name} is a member, but is {}: {}", ready.reason, ready.message));
            }
            _ => note(format!("warning: it is not a member yet; `fedsync status{}` says why", host.flags)),
        }
        return Ok(());
    }
}
