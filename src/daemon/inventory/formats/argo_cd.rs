//! Argo CD's cluster Secrets.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    config::input,
    daemon::inventory::object::{Content, CredentialSource, Object, kubeconfig_of, secret_key},
    model::Meta,
};

pub const SELECTOR: &str = "argocd.argoproj.io/secret-type=cluster";
const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";

/// The key `config`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Connection {
    bearer_token: Option<String>,
    username: Option<String>,
    password: Option<String>,
    tls_client_config: Option<Tls>,
    exec_provider_config: Option<Exec>,
    aws_auth_config: Option<Aws>,
    proxy_url: Option<String>,
    disable_compression: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tls {
    ca_data: Option<String>,
    cert_data: Option<String>,
    key_data: Option<String>,
    insecure: Option<bool>,
    server_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exec {
    command: String,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    api_version: String,
    install_hint: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Aws {
    cluster_name: Option<String>,
    #[serde(rename = "roleARN")]
    role_arn: Option<String>,
    profile: Option<String>,
}

pub fn read(secret: &Value) -> Object {
    let name = text(secret, "name");
    let named = |why| format!("Secret {}/{} {why}", secret.namespace(), secret.name());
    let access = CredentialSource::Kubeconfig(name.clone().and_then(|_| kubeconfig(secret)).map_err(named));
    // Without a name, the Secret's own serves to report that fault.
    let object = Object::new(secret, name.as_deref().unwrap_or(secret.name()), access);
    Object { paused: secret.annotation(SKIP_RECONCILE) == Some("true"), ..object }
}

fn text(secret: &Value, key: &str) -> Result<String, String> {
    let text = input::text(&secret_key(secret, key)?, key).map_err(|error| format!("has a bad key {error}"))?;
    Ok(text.trim().into())
}

fn kubeconfig(secret: &Value) -> Content {
    let (server, config) = (text(secret, "server")?, connection(&text(secret, "config")?)?);
    let tls = config.tls_client_config.unwrap_or_default();
    // Argo CD goes by the first of these that it finds.
    let mut user = match (config.aws_auth_config.map(Exec::from).or(config.exec_provider_config), config.bearer_token) {
        (Some(exec), _) => json!({"exec": exec.into_stanza()}),
        (None, token) => json!({"token": token, "username": config.username, "password": config.password}),
    };
    (user["client-certificate-data"], user["client-key-data"]) = (tls.cert_data.into(), tls.key_data.into());
    if user.as_object().into_iter().flatten().all(|(_, value)| value.is_null() || *value == "") {
        let cure = "fedsync does not lend its own; register the host under `clusters`, with `inCluster: true`";
        return Err(format!("holds no credentials, as for the cluster that Argo CD runs in, and {cure}"));
    }
    let cluster = json!({
        "server": server,
        "certificate-authority-data": tls.ca_data,
        "insecure-skip-tls-verify": tls.insecure,
        "tls-server-name": tls.server_name,
        "proxy-url": config.proxy_url,
        "disable-compression": config.disable_compression,
    });
    Ok(kubeconfig_of(cluster, user))
}

/// serde's own messages may quote a token.
fn connection(text: &str) -> Result<Connection, String> {
    let value: Value = serde_json::from_str(text).map_err(|error| {
        format!("has a key \"config\" that is not JSON, at line {} and column {}", error.line(), error.column())
    })?;
    if !value.is_object() {
        return Err("has a key \"config\" that is not a JSON object".into());
    }
    serde_path_to_error::deserialize(value)
        .map_err(|error| format!("has a key \"config\" in which {} has the wrong type or lacks a field", error.path()))
}

impl Exec {
    fn into_stanza(self) -> Value {
        let env = self.env.into_iter().flatten().map(|(name, value)| json!({"name": name, "value": value}));
        json!({
            "apiVersion": self.api_version,
            "command": self.command,
            "args": self.args,
            "env": Value::from_iter(env),
            "installHint": self.install_hint,
        })
    }
}

impl From<Aws> for Exec {
    fn from(aws: Aws) -> Self {
        let flags = [("--cluster-name", aws.cluster_name), ("--role-arn", aws.role_arn), ("--profile", aws.profile)];
        let given =
            flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value.filter(|it| !it.is_empty())?]));
        Self {
            command: "argocd-k8s-auth".into(),
            args: Some(std::iter::once("aws".into()).chain(given.flatten()).collect()),
            env: None,
            api_version: "client.authentication.k8s.io/v1beta1".into(),
            install_hint: Some("copy it from Argo CD's image into a directory on fedsync's PATH".into()),
        }
    }
}
