//! Who the daemon is on the host, so that it can be let into an agent's namespace.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    cli::shared::{account::RBAC, host::Host, terminal::note},
    model::{Meta, Resource, is_dns_label, is_dns_subdomain},
};

/// The chart's name, and the account of its release `fedsync`.
const CHART: &str = "fedsync";

// A doc comment here would become the help of the command.
#[derive(Debug, clap::Args)]
pub struct DaemonFlags {
    /// The ServiceAccount that fedsync runs as on the host; may be repeated [default: as before, and the chart's]
    #[arg(long, value_name = "[NAMESPACE/]NAME", value_parser = account, requires = "agent", conflicts_with = "register")]
    daemon_account: Vec<(Option<String>, String)>,
    /// The user that fedsync runs as, if it has a kubeconfig for the host; may be repeated
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new(), requires = "agent", conflicts_with = "register")]
    daemon_user: Vec<String>,
}

fn account(text: &str) -> Result<(Option<String>, String), &'static str> {
    let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    let is_valid = namespace.is_none_or(is_dns_label) && is_dns_subdomain(name);
    is_valid.then(|| (namespace.map(String::from), name.into())).ok_or("not the name of a ServiceAccount")
}

fn service_account(namespace: &str, name: &str) -> Value {
    json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
}

impl DaemonFlags {
    /// Those that the flags name. Without any, those of the `earlier` binding and that of the chart in `namespace`.
    pub async fn subjects(&self, host: &Host, namespace: &str, earlier: Option<Value>) -> Vec<Value> {
        let accounts = self.daemon_account.iter();
        let accounts = accounts.map(|(own, name)| service_account(own.as_deref().unwrap_or(namespace), name));
        let users = self.daemon_user.iter().map(|name| json!({"apiGroup": RBAC, "kind": "User", "name": name}));
        let mut subjects = Vec::from_iter(accounts.chain(users));
        if !subjects.is_empty() {
            return subjects;
        }
        subjects.extend(earlier.and_then(|binding| binding["subjects"].as_array().cloned()).unwrap_or_default());
        let installed = installed(host, namespace).await;
        for subject in installed.iter().flatten() {
            if !subjects.contains(subject) {
                subjects.push(subject.clone());
            }
        }
        if subjects.is_empty() {
            let why =
                installed.map_or_else(|error| format!("{error:#}"), |_| "the chart is not installed there".into());
            note(format!(
                "host: fedsync is taken to run as the ServiceAccount {CHART} in {namespace} ({why}); \
                 -n, --daemon-account or --daemon-user says otherwise"
            ));
            subjects.push(service_account(namespace, CHART));
        }
        subjects
    }
}

/// The accounts of the chart's Deployments.
async fn installed(host: &Host, namespace: &str) -> Result<Vec<Value>> {
    let deployments = host.list(&Resource::new("apps", "v1", "Deployment", "deployments", true), namespace).await?;
    let own = deployments.iter().filter(|it| it.label("app.kubernetes.io/name") == Some(CHART));
    let names = own.filter_map(|it| it["spec"]["template"]["spec"]["serviceAccountName"].as_str());
    Ok(names.map(|name| service_account(namespace, name)).collect())
}
