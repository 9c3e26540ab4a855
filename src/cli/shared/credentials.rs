//! What registers a member: a Secret with its kubeconfig, and the config entry that points at it.

use std::path::Path;

use anyhow::{Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::Labels;

/// Where the documentation installs fedsync.
pub const OWN_NAMESPACE: &str = "fedsync-system";
const KEY: &str = "value";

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
        let secret_ref = SecretRef { name: format!("{name}-kubeconfig"), namespace: namespace.into(), key: KEY };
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
            "data": {KEY: BASE64_STANDARD.encode(kubeconfig.to_string())},
        })
    }
}

/// The text under `key` in a Secret, from a cluster or from a manifest.
pub fn secret_text(secret: &Value, key: &str) -> Option<String> {
    let decoded = || String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
    secret["stringData"][key].as_str().map(Into::into).or_else(decoded).filter(|text| !text.is_empty())
}
