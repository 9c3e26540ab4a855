//! What registers a member: a Secret with its kubeconfig, and the config entry that points at it.

use std::path::Path;

use anyhow::{Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use serde_json::{Value, json};

use super::host::{Host, find};
use crate::{
    api::{Labels, marks},
    config::KUBECONFIG_KEY,
    daemon::credentials::TokenGrant,
    model::{Meta, Resource},
    view::MemberView,
};

/// Where the documentation installs fedsync.
pub const OWN_NAMESPACE: &str = "fedsync-system";
/// On the host's Secret: what `join --server` said.
pub const JOINED_SERVER: &str = "fedsync.io/joined-server";

/// An item of the config file's `clusters`.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigEntry {
    pub name: String,
    pub secret_ref: SecretRef,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

#[derive(Debug, Clone, Serialize)]
pub struct SecretRef {
    pub name: String,
    pub namespace: String,
    key: &'static str,
}

impl ConfigEntry {
    /// Refuses what the config file would refuse.
    pub fn new(name: &str, namespace: &str, labels: Labels) -> Result<Self> {
        let secret_ref =
            SecretRef { name: format!("{name}-kubeconfig"), namespace: namespace.into(), key: KUBECONFIG_KEY };
        let entry = Self { name: name.into(), secret_ref, labels };
        let config = json!({"clusters": [entry]}).to_string();
        crate::config::parse(config.as_bytes(), Path::new("")).map_err(|error| anyhow!(error.message))?;
        Ok(entry)
    }

    /// `cluster` holds the fields of a kubeconfig's cluster, such as `server`.
    pub fn kubeconfig(&self, cluster: &Value, token: &str) -> Value {
        let name = &self.name;
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        })
    }

    pub fn secret(&self, kubeconfig: &Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": self.secret_ref.name, "namespace": self.secret_ref.namespace},
            "data": {KUBECONFIG_KEY: BASE64_STANDARD.encode(kubeconfig.to_string())},
        })
    }
}

/// The host's Secret of a member that `join` sets up, as it was found.
pub struct JoinedSecret {
    pub member: String,
    pub namespace: String,
    pub name: String,
    /// Its name is not the member's.
    pub is_renamed: bool,
    pub object: Option<Value>,
}

impl JoinedSecret {
    /// A member that was renamed, or has a prefix, is found by its origin.
    pub async fn read(host: &Host, entry: &ConfigEntry, members: &[MemberView]) -> Result<Self> {
        let SecretRef { name, namespace, .. } = &entry.secret_ref;
        let member = members.iter().find(|member| member.name == entry.name && member.is_registered());
        let origin = member.and_then(|member| member.status.origin.as_ref());
        if let Some(origin) = origin.filter(|it| it.kind == "Secret" && it.namespace == *namespace && it.name != *name)
        {
            let secret = Self::named(host, entry, &origin.name).await?;
            if secret.cluster_uid().is_some() {
                return Ok(Self { is_renamed: true, ..secret });
            }
        }
        Self::named(host, entry, name).await
    }

    async fn named(host: &Host, entry: &ConfigEntry, name: &str) -> Result<Self> {
        let (member, namespace) = (entry.name.clone(), entry.secret_ref.namespace.clone());
        let secret = Self { member, namespace, name: name.into(), is_renamed: false, object: None };
        let object = find(&host.client, secret.path()).await;
        Ok(Self { object: object.map_err(|refusal| host.refused(&Resource::secrets(), refusal))?, ..secret })
    }

    pub fn path(&self) -> String {
        Resource::secrets().object(&self.namespace, &self.name)
    }

    pub fn cluster_uid(&self) -> Option<&str> {
        self.object.as_ref()?.annotation(marks::JOINED_CLUSTER)
    }

    pub fn chosen_server(&self) -> Option<String> {
        self.object.as_ref()?.annotation(JOINED_SERVER).map(String::from)
    }

    /// The name under which an inventory would take it.
    pub fn listed_name(&self) -> Option<&str> {
        self.object.as_ref()?.label(marks::MEMBER)
    }

    pub fn is_registered(&self) -> bool {
        self.listed_name().is_some()
    }

    pub fn is_origin_of(&self, member: &MemberView) -> bool {
        let origin = member.status.origin.as_ref();
        origin.is_some_and(|it| (&*it.kind, &it.namespace, &it.name) == ("Secret", &self.namespace, &self.name))
    }

    pub fn grant(&self) -> Option<TokenGrant> {
        TokenGrant::of(secret_text(self.object.as_ref()?, KUBECONFIG_KEY)?.as_bytes())
    }
}

impl std::fmt::Display for JoinedSecret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Secret {}/{}", self.namespace, self.name)
    }
}

/// The text under `key` in a Secret, from a cluster or from a manifest.
pub fn secret_text(secret: &Value, key: &str) -> Option<String> {
    let decoded = || String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
    secret["stringData"][key].as_str().map(Into::into).or_else(decoded).filter(|text| !text.is_empty())
}
