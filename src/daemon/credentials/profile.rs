//! One context of a kubeconfig, with the files that it names read in.
//!
//! kube gets only what is listed here, so it reads no file and runs no program.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::{
    connection,
    exec::{Grant, Plugin},
};
use crate::{
    api::marks,
    config::{input, parse_duration},
    daemon::files::{Files, blocking},
    model::Hash,
    runtime::Client,
};

const CLUSTER_KEYS: &[&str] = &["proxy-url", "tls-server-name", "insecure-skip-tls-verify", "disable-compression"];
const CREDENTIAL_KEYS: &[&str] = &["token", "password", "client-key-data"];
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
    context: String,
    cluster: Map<String, Value>,
    user: Map<String, Value>,
    namespace: Option<String>,
    /// To be run for the credentials.
    pub plugin: Option<Plugin>,
    /// Set if the token is to be renewed, for this long.
    pub token_ttl: Option<Duration>,
}

/// What a kubeconfig may do besides naming a server and holding credentials.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trust {
    /// It may run programs and name files.
    Full,
    /// It is in a Secret that the config file names, and may do neither.
    Secret,
    /// It is an inventory's, which never names a file.
    Entry { allow_exec: bool },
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

    /// As in kubectl, an empty file among several is passed over.
    pub fn read_all(paths: &[PathBuf], files: &mut Files) -> Result<Vec<Self>, String> {
        let is_empty =
            |read: &Result<Self, String>| read.as_ref().is_err_and(|it| it.ends_with(input::EMPTY_KUBECONFIG));
        paths.iter().map(|path| Self::read(path, files)).filter(|read| paths.len() == 1 || !is_empty(read)).collect()
    }

    pub fn parse(bytes: &[u8], name: &str, directory: &Path) -> Result<Self, String> {
        let value = input::kubeconfig(bytes, name).map_err(|error| error.to_string())?;
        Ok(Self { value, directory: directory.into() })
    }
}

impl Profile {
    /// Of several kubeconfigs, the first that has a name wins.
    pub fn select(
        kubeconfigs: &[Kubeconfig],
        context: Option<&str>,
        trust: Trust,
        files: &mut Files,
    ) -> Result<Self, String> {
        let name = context.map_or_else(|| current_context(kubeconfigs), Ok)?;
        let context = find(kubeconfigs, "context", name)?;
        let cluster = find(kubeconfigs, "cluster", context.text("cluster").ok_or("the context names no cluster")?)?;
        let user = match context.text("user") {
            Some(name) => find(kubeconfigs, "user", name)?,
            None => Stanza { fields: &Value::Null, ..context },
        };
        trust.check(cluster, user)?;
        let mut profile = Self {
            context: name.into(),
            cluster: cluster.only(CLUSTER_KEYS),
            user: user.only(USER_KEYS),
            namespace: context.text("namespace").map(String::from),
            plugin: None,
            token_ttl: user.extension(marks::RENEW_TOKEN).map(token_ttl).transpose()?,
        };
        profile.read_cluster(cluster, files)?;
        profile.read_user(user, files)?;
        // As in kubectl, credentials that are written out win over a plugin.
        let written = CREDENTIAL_KEYS.iter().any(|key| profile.user.contains_key(*key));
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

    /// The context's name, and its cluster's address.
    pub fn target(&self) -> (&str, &Value) {
        (&self.context, &self.cluster["server"])
    }

    pub fn is_anonymous(&self) -> bool {
        self.plugin.is_none() && !CREDENTIAL_KEYS.iter().any(|key| self.user.contains_key(*key))
    }

    pub fn token(&self) -> Option<&str> {
        self.user.get("token")?.as_str()
    }

    /// Finds what [`Self::client`] would refuse, without reading the system's authorities.
    pub fn check(self) -> Result<(), String> {
        let mut config = connection::config(self.cluster, self.user)?;
        config.root_cert.get_or_insert_default();
        connection::client(config).map(drop)
    }

    /// In memory only.
    pub fn fingerprint(&self) -> Hash {
        Hash::of_json(&json!([self.cluster, self.user]))
    }

    pub async fn client(self) -> Result<Client, String> {
        let mut config = connection::config(self.cluster, self.user)?;
        config.default_namespace = self.namespace.unwrap_or(config.default_namespace);
        blocking(move || connection::client(config)).await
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
        let key = self.user.get("client-key-data").and_then(|key| BASE64_STANDARD.decode(key.as_str()?).ok());
        if key.is_some_and(|pem| String::from_utf8_lossy(&pem).contains("ENCRYPTED")) {
            return Err("the client key is encrypted; store it without a passphrase, or use an exec plugin".into());
        }
        if let Some(name) = ["as", "as-uid", "as-groups"].iter().find(|it| !user.fields[it].to_string().is_ascii()) {
            return Err(format!("{name} is not ASCII; impersonate a name that is"));
        }
        if self.user.contains_key("username")
            && ["token", "tokenFile", "exec", "auth-provider"].iter().all(|key| user.get(key).is_none())
        {
            self.user.entry("password").or_insert("".into());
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
            return Err("the token is empty, or is not one word of ASCII".into());
        }
        self.user.insert("token".into(), token.into());
        Ok(())
    }

    /// What a plugin with `provideClusterInfo` is told.
    fn cluster_info(&self, cluster: Stanza) -> Value {
        let mut info = self.cluster.clone();
        info.extend(cluster.extension("client.authentication.k8s.io/exec").map(|it| ("config".into(), it.clone())));
        info.into()
    }
}

impl Trust {
    fn check(self, cluster: Stanza, user: Stanza) -> Result<(), String> {
        let program = user.any_of(&["exec", "auth-provider"]);
        let file = cluster.any_of(&["certificate-authority"]);
        let file = file.or(user.any_of(&["tokenFile", "client-certificate", "client-key"]));
        match (self, program, file) {
            (Self::Secret, Some(key), _) | (Self::Secret, _, Some(key)) => Err(format!(
                "a kubeconfig from a Secret may use {key} only if the cluster's entry says `allowExec: true`"
            )),
            (Self::Entry { .. }, _, Some(key)) => {
                Err(format!("{key} names a file, which an inventory's entry may not; put the content in its place"))
            }
            (Self::Entry { allow_exec: false }, Some(key), _) => {
                Err(format!("an inventory's entry may use {key} only if the inventory says `allowExec: true`"))
            }
            _ => Ok(()),
        }
    }
}

fn token_ttl(extension: &Value) -> Result<Duration, String> {
    let ttl = extension["ttl"].as_str().and_then(|text| parse_duration(text).ok());
    ttl.ok_or_else(|| format!("the extension {} needs a ttl such as 24h", marks::RENEW_TOKEN))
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

    fn any_of(self, keys: &[&'static str]) -> Option<&'static str> {
        keys.iter().copied().find(|key| self.get(key).is_some())
    }

    fn extension(self, name: &str) -> Option<&'a Value> {
        Some(&self.fields["extensions"].as_array()?.iter().find(|entry| entry["name"] == name)?["extension"])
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
