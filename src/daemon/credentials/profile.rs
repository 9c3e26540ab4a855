//! One context of a kubeconfig, with the files that it names read in.
//!
//! kube gets only what is listed here, so it reads no file and runs no program, unless a
//! profile is [`Profile::self_refreshing`].

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::exec::{Grant, Plugin};
use crate::{
    config::input,
    daemon::files::{Files, blocking},
    model::Hash,
    runtime::Client,
};

const MALFORMED_TOKEN: &str = "the token is empty, or is not one word of ASCII";
const CLUSTER_KEYS: &[&str] = &["proxy-url", "tls-server-name", "insecure-skip-tls-verify", "disable-compression"];
const USER_KEYS: &[&str] = &["token", "username", "password", "as", "as-uid", "as-groups", "as-user-extra"];

/// A parsed kubeconfig.
pub struct Kubeconfig {
    value: Value,
    /// What its relative paths start from.
    directory: PathBuf,
}

/// All that it takes to reach one cluster. Equal profiles make equal clients.
#[derive(Clone, PartialEq)]
pub struct Profile {
    cluster: Map<String, Value>,
    user: Map<String, Value>,
    namespace: Option<String>,
    /// Where `token` came from.
    token_file: Option<PathBuf>,
    /// To be run for the credentials.
    pub plugin: Option<Plugin>,
}

/// A cluster or a user of a kubeconfig.
#[derive(Clone, Copy)]
struct Stanza<'a> {
    fields: &'a Value,
    directory: &'a Path,
}

impl Kubeconfig {
    pub fn read(path: &Path, files: &mut Files) -> Result<Self, String> {
        let bytes = files.read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Self::parse(&bytes, &path.to_string_lossy(), path.parent().unwrap_or(Path::new("")))
    }

    pub fn parse(bytes: &[u8], name: &str, directory: &Path) -> Result<Self, String> {
        let value = input::kubeconfig(bytes, name).map_err(|error| error.to_string())?;
        Ok(Self { value, directory: directory.into() })
    }
}

impl Profile {
    /// Of several kubeconfigs, the first that has a name wins. Unless they are `trusted`, they may
    /// run nothing and read no file.
    pub fn select(
        kubeconfigs: &[Kubeconfig],
        context: Option<&str>,
        trusted: bool,
        files: &mut Files,
    ) -> Result<Self, String> {
        let context = find(kubeconfigs, "context", context.map_or_else(|| current_context(kubeconfigs), Ok)?)?;
        let cluster = find(kubeconfigs, "cluster", context.text("cluster").ok_or("the context names no cluster")?)?;
        let user = match context.text("user") {
            Some(name) => find(kubeconfigs, "user", name)?,
            None => Stanza { fields: &Value::Null, ..context },
        };
        if !trusted {
            cluster.refuse(&["certificate-authority"])?;
            user.refuse(&["exec", "auth-provider", "tokenFile", "client-certificate", "client-key"])?;
        }
        let mut profile = Self {
            cluster: cluster.only(CLUSTER_KEYS),
            user: user.only(USER_KEYS),
            namespace: context.text("namespace").map(String::from),
            token_file: user.text("tokenFile").map(|path| user.directory.join(path)),
            plugin: None,
        };
        profile.read_cluster(cluster, files)?;
        profile.read_user(user, files)?;
        // As in kubectl, credentials that are written out win over a plugin.
        let written = ["token", "password", "client-key-data"].iter().any(|key| profile.user.contains_key(*key));
        if let Some(exec) = user.get("exec").filter(|_| !written) {
            profile.plugin = Some(Plugin::new(exec, user.directory, profile.cluster_info(cluster))?);
        }
        Ok(profile)
    }

    /// The profile with what its plugin gave.
    pub fn granted(&self, grant: &Grant) -> Result<Self, String> {
        let mut profile = Self { plugin: None, ..self.clone() };
        if let Some(token) = &grant.token {
            profile.set_token(token)?;
        }
        if let Some((certificate, key)) = &grant.identity {
            profile.user.insert("client-certificate-data".into(), BASE64_STANDARD.encode(certificate).into());
            profile.user.insert("client-key-data".into(), BASE64_STANDARD.encode(key).into());
        }
        Ok(profile)
    }

    /// Leaves the token file and the plugin to kube, for a client that cannot be replaced.
    pub fn self_refreshing(mut self) -> Self {
        if let Some(path) = &self.token_file {
            self.user.remove("token");
            self.user.insert("tokenFile".into(), path.to_string_lossy().into());
        }
        if let Some(plugin) = self.plugin.take() {
            self.user.insert("exec".into(), plugin.for_kube());
        }
        self
    }

    /// In memory only.
    pub fn fingerprint(&self) -> Hash {
        Hash::of_json(&json!([self.cluster, self.user]))
    }

    pub async fn client(self) -> Result<Client, String> {
        blocking(move || client(self.config()?)).await
    }

    fn config(self) -> Result<kube::Config, String> {
        use kube::config::KubeconfigError::{LoadCertificateAuthority, ParseCertificates, ParseClusterUrl};
        let kubeconfig = json!({
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only", "namespace": self.namespace}}],
            "clusters": [{"name": "only", "cluster": self.cluster}],
            "users": [{"name": "only", "user": self.user}],
        });
        let kubeconfig: kube::config::Kubeconfig = serde_path_to_error::deserialize(kubeconfig).map_err(|error| {
            let path = error.path().to_string();
            format!("{} has the wrong type", path.split_once('.').map_or(&*path, |(_, field)| field))
        })?;
        let config = kube::Config::try_from(kubeconfig).map_err(|error| match error {
            ParseClusterUrl(_) => "server is not a URL",
            LoadCertificateAuthority(_) | ParseCertificates(_) => "the certificate authority is not valid PEM",
            _ => "the proxy settings are not valid",
        })?;
        if config.root_cert.as_ref().is_some_and(Vec::is_empty) {
            return Err("the certificate authority holds no certificate".into());
        }
        Ok(config)
    }

    fn read_cluster(&mut self, cluster: Stanza, files: &mut Files) -> Result<(), String> {
        let server = cluster.text("server").ok_or("the cluster has no server")?;
        let scheme = if server.contains("://") { "" } else { "https://" };
        self.cluster.insert("server".into(), format!("{scheme}{server}").into());
        self.cluster.extend(cluster.pem("certificate-authority", files)?);
        Ok(())
    }

    fn read_user(&mut self, user: Stanza, files: &mut Files) -> Result<(), String> {
        self.user.extend(user.pem("client-certificate", files)?);
        self.user.extend(user.pem("client-key", files)?);
        if self.user.contains_key("client-certificate-data") != self.user.contains_key("client-key-data") {
            return Err("the user needs both a client certificate and its key".into());
        }
        if let Some(provider) = user.get("auth-provider") {
            let token = provider["config"]["id-token"].as_str();
            return self.set_token(token.ok_or("an auth-provider works only with an id-token; use an exec plugin")?);
        }
        let token = user.file("tokenFile", files)?;
        token.as_deref().or(user.text("token")).map_or(Ok(()), |token| self.set_token(token))
    }

    /// kube panics on a token that cannot be a header.
    fn set_token(&mut self, token: &str) -> Result<(), String> {
        let token = token.trim();
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(MALFORMED_TOKEN.into());
        }
        self.user.insert("token".into(), token.into());
        Ok(())
    }

    /// What a plugin with `provideClusterInfo` is told.
    fn cluster_info(&self, cluster: Stanza) -> Value {
        let mut info = self.cluster.clone();
        let mut extensions = cluster.fields["extensions"].as_array().into_iter().flatten();
        if let Some(entry) = extensions.find(|entry| entry["name"] == "client.authentication.k8s.io/exec") {
            info.insert("config".into(), entry["extension"].clone());
        }
        info.into()
    }
}

/// It blocks. kube's own messages may quote a key, a proxy's password or a plugin's output.
pub fn client(config: kube::Config) -> Result<Client, String> {
    use kube::{Error, client::RustlsTlsError as Tls};
    // kube panics on a plugin's token that cannot be a header.
    let built = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| Client::new(config)));
    built.map_err(|_| MALFORMED_TOKEN)?.map_err(|error| {
        String::from(match error {
            Error::RustlsTls(Tls::NoValidNativeRootCA(_)) => {
                "no certificate authority is given, and the system has none"
            }
            Error::RustlsTls(Tls::AddRootCertificate(_)) => "the certificate authority is not a valid certificate",
            Error::RustlsTls(Tls::InvalidServerName(_)) => "tls-server-name is not a valid name",
            Error::RustlsTls(_) => "the client certificate or its key is not valid",
            Error::ProxyProtocolUnsupported { .. } | Error::ProxyProtocolDisabled { .. } => {
                "the proxy's protocol is not supported"
            }
            Error::Auth(_) => "the exec plugin or the token file gave no credentials",
            _ => "the kubeconfig's settings are not valid",
        })
    })
}

/// A kubeconfig with a single context need not choose it.
fn current_context(kubeconfigs: &[Kubeconfig]) -> Result<&str, &'static str> {
    let mut chosen = kubeconfigs.iter().filter_map(|kubeconfig| kubeconfig.value["current-context"].as_str());
    let all: Vec<_> =
        kubeconfigs.iter().filter_map(|kubeconfig| kubeconfig.value["contexts"].as_array()).flatten().collect();
    let only = if let [only] = all[..] { only["name"].as_str() } else { None };
    chosen.find(|name| !name.is_empty()).or(only).ok_or("the kubeconfig has no current-context")
}

fn find<'a>(kubeconfigs: &'a [Kubeconfig], kind: &str, name: &str) -> Result<Stanza<'a>, String> {
    let found = kubeconfigs.iter().find_map(|kubeconfig| {
        let entry = kubeconfig.value[format!("{kind}s")].as_array()?.iter().find(|entry| entry["name"] == name)?;
        Some(Stanza { fields: &entry[kind], directory: &kubeconfig.directory })
    });
    found.ok_or_else(|| format!("the kubeconfig has no {kind} {name:?}"))
}

impl<'a> Stanza<'a> {
    /// Tools write `""` and `null` for what is not set.
    fn get(self, key: &str) -> Option<&'a Value> {
        self.fields.get(key).filter(|value| !value.is_null() && **value != "")
    }

    fn text(self, key: &str) -> Option<&'a str> {
        self.get(key)?.as_str()
    }

    fn only(self, keys: &[&str]) -> Map<String, Value> {
        keys.iter().filter_map(|&key| Some((key.into(), self.get(key)?.clone()))).collect()
    }

    fn refuse(self, keys: &[&str]) -> Result<(), String> {
        keys.iter().find(|key| self.get(key).is_some()).map_or(Ok(()), |key| {
            Err(format!("a kubeconfig from a Secret may use {key} only if the cluster's entry says `allowExec: true`"))
        })
    }

    /// The field `<key>-data`, as written or from the file that `key` names.
    fn pem(self, key: &str, files: &mut Files) -> Result<Option<(String, Value)>, String> {
        let data_key = format!("{key}-data");
        let Some(data) = self.text(&data_key) else {
            return Ok(self.file(key, files)?.map(|pem| (data_key, BASE64_STANDARD.encode(pem).into())));
        };
        let data: String = data.split_whitespace().collect();
        BASE64_STANDARD.decode(&data).map_err(|_| format!("{data_key} is not base64"))?;
        Ok(Some((data_key, data.into())))
    }

    /// The path is not shown, since people put the credential itself there by mistake.
    fn file(self, key: &str, files: &mut Files) -> Result<Option<String>, String> {
        let Some(path) = self.text(key) else { return Ok(None) };
        let name = format!("the file that {key} names");
        let bytes = files.read(&self.directory.join(path)).map_err(|error| format!("cannot read {name}: {error}"))?;
        input::text(&bytes, &name).map(Some).map_err(|error| error.to_string())
    }
}
