//! The providers file of a `clusterProfiles` inventory: the programs that give credentials for a ClusterProfile.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{
    Error,
    field::{Field, Section},
    yaml::{self, FILE_LIMIT},
};

#[derive(Debug, Clone, PartialEq)]
pub struct Provider {
    pub name: String,
    pub api_version: String,
    /// A bare name, or a path that is already joined to the file's directory.
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub provide_cluster_info: bool,
    pub install_hint: Option<String>,
    /// A profile's own arguments are added.
    pub takes_args: bool,
    pub env_policy: EnvPolicy,
}

/// What becomes of the variables that a profile asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EnvPolicy {
    Ignore,
    AppendIfNotExists,
    Replace,
}

/// Reads the content of the providers file at `path`. The providers stay in their order.
pub fn parse_providers(bytes: &[u8], path: &Path) -> Result<Vec<Provider>, Error> {
    let directory = path.parent().unwrap_or(Path::new(""));
    let all = |root: &Field| root.section(&["providers"])?.required("providers")?.list(|it| provider(it, directory));
    yaml::read(bytes, FILE_LIMIT)
        .and_then(|documents| match &documents[..] {
            [] => Err(Error::whole("the file is empty; expected a list under `providers`")),
            [document] => all(&Field::root(document)),
            [_, second, ..] => Err(Error::at(second.line, "a second document starts here; the file is only one")),
        })
        .map_err(|error| error.in_file(&path.to_string_lossy()))
}

pub(super) fn provider(field: &Field, directory: &Path) -> Result<Provider, Error> {
    const ARGS: &str = "profileSourcedCLIArgsPolicy";
    const ENV: &str = "profileSourcedEnvVarsPolicy";
    let section = field.section(&["name", "execConfig", ARGS, ENV])?;
    let used = ["apiVersion", "command", "args", "env", "provideClusterInfo", "installHint"];
    // Go writes these too. A provider never has a terminal.
    let unused = ["interactiveMode", "Config", "StdinUnavailable", "StdinUnavailableMessage", "PluginPolicy"];
    let exec = section.required("execConfig")?.section(&[&used[..], &unused].concat())?;
    let command = PathBuf::from(word(exec.required("command")?)?);
    let env_policies = [
        ("Ignore", EnvPolicy::Ignore),
        ("AppendIfNotExists", EnvPolicy::AppendIfNotExists),
        ("Replace", EnvPolicy::Replace),
    ];
    Ok(Provider {
        name: word(section.required("name")?)?,
        api_version: word(exec.required("apiVersion")?)?,
        command: if command.components().count() > 1 { directory.join(command) } else { command },
        args: exec.optional("args", |list| list.list(text))?.unwrap_or_default(),
        env: exec.optional("env", |list| list.list(variable))?.into_iter().flatten().collect(),
        provide_cluster_info: exec.flag("provideClusterInfo")?,
        install_hint: exec.optional("installHint", text)?,
        takes_args: policy(&section, ARGS, &[("Ignore", false), ("Append", true)])?.unwrap_or(false),
        env_policy: policy(&section, ENV, &env_policies)?.unwrap_or(EnvPolicy::Ignore),
    })
}

fn policy<T: Copy>(section: &Section, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
    section.get(key).filter(|field| field.text() != Ok("")).map(|field| field.choice(choices)).transpose()
}

fn variable(field: &Field) -> Result<(String, String), Error> {
    let section = field.section(&["name", "value"])?;
    Ok((word(section.required("name")?)?, section.optional("value", text)?.unwrap_or_default()))
}

fn text(field: &Field) -> Result<String, Error> {
    field.text().map(String::from)
}

fn word(field: &Field) -> Result<String, Error> {
    Some(field.text()?.trim()).filter(|it| !it.is_empty()).map(String::from).ok_or_else(|| field.error("is empty"))
}
