//! Runs a credential plugin. Unless a person is at the terminal, it has a timeout and none of its output is shown.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, process::Command, time::timeout};

use crate::{daemon::turns::Turns, model::printable};

const TIMEOUT: Duration = Duration::from_secs(20);
const OUTPUT_LIMIT: u64 = 1 << 20;

/// Cloud plugins are large programs, and all members start theirs at once.
static TURNS: Turns = Turns::new(4);

/// Which of this process's streams a plugin may share. What is not a terminal may be a log.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Terminal {
    input: bool,
    errors: bool,
}

impl Terminal {
    pub const NONE: Self = Self { input: false, errors: false };

    /// For a command that a person may have typed.
    pub fn attached() -> Self {
        let errors = io::stderr().is_terminal();
        Self { input: errors && io::stdin().is_terminal(), errors }
    }
}

/// The `exec` section of a kubeconfig's user.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    api_version: String,
    command: PathBuf,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
    provide_cluster_info: Option<bool>,
    interactive_mode: Option<String>,
    install_hint: Option<String>,
    #[serde(skip)]
    cluster: Option<Value>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Variable {
    name: String,
    value: Option<String>,
}

/// What a plugin gave: a token, a client certificate with its key, or both.
pub struct Grant {
    pub token: Option<String>,
    pub identity: Option<(String, String)>,
    pub expires: Option<Timestamp>,
}

impl Plugin {
    pub fn new(exec: &Value, directory: &Path, cluster: Value) -> Result<Self, String> {
        let mut plugin = Self::deserialize(exec)
            .map_err(|_| "exec needs an apiVersion and a command; its args and env must be lists")?;
        // A bare name is looked up in PATH.
        if plugin.command.components().count() > 1 {
            plugin.command = directory.join(&plugin.command);
        }
        plugin.cluster = (plugin.provide_cluster_info == Some(true)).then_some(cluster);
        Ok(plugin)
    }

    /// Dropping the future kills the plugin.
    pub async fn run(&self, terminal: Terminal) -> Result<Grant, String> {
        let output = match self.interactive_mode.as_deref() {
            Some("Always") if !terminal.input => Err("has `interactiveMode: Always`, but there is no terminal".into()),
            // A person may take any time over a prompt or a browser, and can interrupt.
            mode if terminal != Terminal::NONE => self.output(terminal, terminal.input && mode != Some("Never")).await,
            _ => {
                // The timeout starts with the turn.
                let output = TURNS.take(async { timeout(TIMEOUT, self.output(terminal, false)).await }).await;
                output.unwrap_or_else(|_| Err(format!("did not finish within {}s", TIMEOUT.as_secs())))
            }
        };
        output.and_then(|output| grant(&output)).map_err(|cause| format!("the exec plugin {} {cause}", self.name()))
    }

    async fn output(&self, terminal: Terminal, interactive: bool) -> Result<Vec<u8>, String> {
        let mut request =
            json!({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
        if let Some(cluster) = &self.cluster {
            request["spec"]["cluster"] = cluster.clone();
        }
        let shared_if = |shared| if shared { Stdio::inherit() } else { Stdio::null() };
        let mut command = Command::new(&self.command);
        command
            .args(self.args.iter().flatten())
            .envs(self.variables())
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(shared_if(interactive))
            .stdout(Stdio::piped())
            .stderr(shared_if(terminal.errors))
            .kill_on_drop(true);
        // Only the terminal's own process group may read from it.
        let has_own_group = terminal == Terminal::NONE;
        if has_own_group {
            command.process_group(0);
        }
        let hint = self.install_hint.as_deref().map(|hint| format!("; {}", printable(hint.trim()))).unwrap_or_default();
        let mut child = command.spawn().map_err(|error| format!("cannot be started: {error}{hint}"))?;
        let mut group = Group(child.id().filter(|_| has_own_group).and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(OUTPUT_LIMIT).read_to_end(&mut output).await.map_err(|error| format!("failed: {error}"))?;
        }
        if output.len() as u64 == OUTPUT_LIMIT {
            return Err("printed more than the limit of 1 MiB".into());
        }
        let status = child.wait().await;
        // Once the child is reaped, its id may become another process's.
        group.0 = None;
        match status {
            Ok(status) if status.success() => Ok(output),
            Ok(status) if terminal.errors => Err(format!("failed with {status}")),
            Ok(status) => Err(format!("failed with {status}; run it by hand to see its message")),
            Err(error) => Err(format!("failed: {error}")),
        }
    }

    fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.iter().flatten().map(|variable| (&*variable.name, variable.value.as_deref().unwrap_or_default()))
    }

    /// Without arguments that were put into `command` by mistake, which may be secret.
    fn name(&self) -> String {
        self.command.to_string_lossy().split_whitespace().next().unwrap_or_default().into()
    }
}

/// Kills a plugin with all that it started, since many are shell scripts.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

fn grant(output: &[u8]) -> Result<Grant, String> {
    let reply: Value = serde_json::from_slice(output).map_err(|_| "did not print an ExecCredential in JSON")?;
    let field = |name: &str| reply["status"][name].as_str().filter(|text| !text.is_empty()).map(String::from);
    // The last day of 9999 says "never", and is past what a timestamp holds.
    let expires =
        field("expirationTimestamp").filter(|time| !time.starts_with("9999-")).map(|time| time.parse()).transpose();
    let grant = Grant {
        token: field("token"),
        identity: field("clientCertificateData").zip(field("clientKeyData")),
        expires: expires.map_err(|_| "printed an expirationTimestamp that is not an RFC 3339 time")?,
    };
    if grant.token.is_none() && grant.identity.is_none() {
        return Err("printed neither a token nor a client certificate with its key".into());
    }
    Ok(grant)
}
