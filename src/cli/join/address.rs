//! How fedsync is to reach and trust a member, or an agent the host, taken from the administrator's kubeconfig.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use crate::{cli::shared::terminal::note, runtime::Client};

pub struct Address {
    /// Those of a kubeconfig's cluster, as the administrator reaches it.
    pub fields: Value,
    side: &'static str,
}

impl Address {
    pub fn of_member(admin: &Client) -> Result<Self> {
        Self::of(admin, "member", "fedsync")
    }

    pub fn of_host(admin: &Client) -> Result<Self> {
        Self::of(admin, "host", "the agent")
    }

    fn of(admin: &Client, side: &'static str, user: &str) -> Result<Self> {
        let config = admin.config().with_context(|| format!("the {side} has no address"))?;
        Ok(Self { fields: cluster_fields(&config, side, user)?, side })
    }

    /// The fields with the server that was chosen, if one was.
    pub fn at(self, server: Option<String>) -> Value {
        let Self { mut fields, side } = self;
        match server {
            Some(server) if fields["server"] == server.trim_end_matches('/') => {}
            Some(server) => {
                note(format!("{side}: checked through the kubeconfig's address, not through {server}"));
                fields["server"] = json!(server);
            }
            None if is_loopback(&fields["server"]) => note(format!(
                "warning: the {side}'s address is a loopback one, which a pod cannot reach; --server gives another"
            )),
            None => {}
        }
        fields
    }
}

/// The fields of a kubeconfig's cluster, with no reference to a local file.
fn cluster_fields(config: &kube::Config, side: &str, user: &str) -> Result<Value> {
    let mut fields = Map::new();
    fields.insert("server".into(), config.cluster_url.to_string().trim_end_matches('/').into());
    let authority = match (&config.root_cert, &config.root_cert_file) {
        _ if config.accept_invalid_certs => None,
        (Some(certificates), _) => Some(certificates.iter().map(|der| pem(der)).collect::<String>().into_bytes()),
        (None, Some(path)) => Some(std::fs::read(path).with_context(|| path.display().to_string())?),
        (None, None) => None,
    };
    fields.extend(authority.map(|pem| ("certificate-authority-data".into(), BASE64_STANDARD.encode(pem).into())));
    fields.extend(config.tls_server_name.iter().map(|name| ("tls-server-name".into(), json!(name))));
    if let Some(proxy) = &config.proxy_url {
        note(format!("warning: the {side} is reached through a proxy from here, so {user} will use that proxy too"));
        fields.insert("proxy-url".into(), proxy.to_string().into());
    }
    if config.accept_invalid_certs {
        note(format!("warning: the kubeconfig does not verify the {side}'s certificate, so {user} will not either"));
        fields.insert("insecure-skip-tls-verify".into(), true.into());
    }
    Ok(fields.into())
}

fn pem(der: &[u8]) -> String {
    let lines: Vec<String> = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

fn is_loopback(server: &Value) -> bool {
    let url = server.as_str().and_then(|url| url.parse::<http::Uri>().ok());
    let host = url.as_ref().and_then(http::Uri::host).unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
