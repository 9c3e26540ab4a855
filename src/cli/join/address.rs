//! How fedsync is to reach and trust a member, taken from the administrator's kubeconfig.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use crate::cli::shared::terminal::note;

/// The fields of a kubeconfig's cluster, with no reference to a local file.
pub fn cluster_fields(config: &kube::Config) -> Result<Value> {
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
        note("warning: the member is reached through a proxy from here, so fedsync will use that proxy too");
        fields.insert("proxy-url".into(), proxy.to_string().into());
    }
    if config.accept_invalid_certs {
        note("warning: the kubeconfig does not verify the member's certificate, so fedsync will not either");
        fields.insert("insecure-skip-tls-verify".into(), true.into());
    }
    Ok(fields.into())
}

fn pem(der: &[u8]) -> String {
    let lines: Vec<String> = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

pub fn is_loopback(server: &Value) -> bool {
    let url = server.as_str().and_then(|url| url.parse::<http::Uri>().ok());
    let host = url.as_ref().and_then(http::Uri::host).unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
