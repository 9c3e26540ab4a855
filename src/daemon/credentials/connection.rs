//! Turns a profile's settings into a client, or says what is wrong with them and how to cure it.
//!
//! kube's own messages may quote a key or a proxy's password, so none is passed on.

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    InconsistentKeys,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::runtime::Client;
use crate::runtime::proxy;

/// `cluster` and `user` are a kubeconfig's, with every file read in.
pub fn config(cluster: Map<String, Value>, user: Map<String, Value>) -> Result<kube::Config, String> {
    let cluster: kube::config::Cluster = typed(cluster)?;
    let server = cluster.server.and_then(|server| server.parse().ok()).ok_or("server is not a URL")?;
    let mut config = kube::Config::new(server);
    config.proxy_url =
        proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| std::env::var(name).ok())?;
    config.root_cert = cluster.certificate_authority_data.as_deref().map(authorities).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name;
    config.auth_info = typed(user)?;
    Ok(config)
}

/// It blocks.
pub fn client(config: kube::Config) -> Result<Client, String> {
    use kube::{Error, client::RustlsTlsError as Tls};
    Client::new(config).map_err(|error| {
        String::from(match error {
            Error::RustlsTls(Tls::NoValidNativeRootCA(_)) => {
                "no certificate authority is given, and the system has none"
            }
            Error::RustlsTls(Tls::AddRootCertificate(_)) => "the certificate authority is not a valid certificate",
            Error::RustlsTls(Tls::InvalidServerName(_)) => "tls-server-name is not a valid name",
            Error::RustlsTls(Tls::InvalidPrivateKey(error)) => identity_problem(&error),
            Error::RustlsTls(_) => "the client certificate or its key is not valid",
            Error::Auth(_) => "the token file gave no credentials",
            _ => "the kubeconfig's settings are not valid",
        })
    })
}

fn identity_problem(error: &rustls::Error) -> &'static str {
    match error {
        rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
            "the client key is not that of the client certificate"
        }
        rustls::Error::InvalidCertificate(_) if error.to_string().contains("UnsupportedCertVersion") => {
            "the client certificate is X.509 version 1, and version 3 is needed; sign it again with an extension, \
             such as extendedKeyUsage=clientAuth, or use a token"
        }
        rustls::Error::InvalidCertificate(_) => "the client certificate is not valid",
        _ => {
            "the client key is damaged, or of a type that is not supported, such as P-521; make a certificate for a \
             P-256, P-384, Ed25519 or RSA key of 2,048 to 4,096 bits, or use a token"
        }
    }
}

fn authorities(data: &str) -> Result<Vec<Vec<u8>>, String> {
    let pem = BASE64_STANDARD.decode(data).unwrap_or_default();
    match CertificateDer::pem_slice_iter(&pem).map(|der| der.map(|der| der.to_vec())).collect::<Result<Vec<_>, _>>() {
        Err(_) => Err("the certificate authority is not valid PEM".into()),
        Ok(all) if all.is_empty() => Err("the certificate authority holds no certificate".into()),
        Ok(all) => Ok(all),
    }
}

fn typed<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T, String> {
    serde_path_to_error::deserialize(Value::from(fields))
        .map_err(|error| format!("{} has the wrong type", error.path()))
}
