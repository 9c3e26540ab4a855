//! Reaches the host the way kubectl would, and reads fedsync's own objects from it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::{
    api::{FEDERATED_DEFINITION, InventoryStatus, MEMBER_CLUSTER, MEMBER_INVENTORY},
    daemon::credentials::{HostAccess, Terminal},
    model::{Query, Refusal, Resource, is_path_segment},
    runtime::{Client, Request},
    source::status_of,
    view::{Audience, DefinitionView, MemberView, text::quoted},
};

// kubectl's flags for finding a cluster. A doc comment here would become the help of each command.
#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
pub struct HostFlags {
    /// The host's kubeconfig [default: $KUBECONFIG, ~/.kube/config, then the pod's own credentials]
    #[arg(long, help_heading = "Host", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The host's context in the kubeconfig [default: the current one]
    #[arg(long, help_heading = "Host", value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace on the host [default: the context's]
    #[arg(short, long, help_heading = "Host", value_name = "NAME", value_parser = namespace)]
    pub namespace: Option<String>,
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    if is_path_segment(text) { Ok(text.into()) } else { Err("not the name of a namespace") }
}

#[derive(Clone)]
pub struct Host {
    pub client: Client,
    pub namespace: String,
    /// The flags that a suggested command needs to reach this host.
    pub flags: String,
}

impl HostFlags {
    /// These flags, which followed the subcommand, completed by those that came before it.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            kubeconfig: self.kubeconfig.or(earlier.kubeconfig),
            context: self.context.or(earlier.context),
            namespace: self.namespace.or(earlier.namespace),
        }
    }

    pub async fn connect(&self) -> Result<Host> {
        let access =
            HostAccess::connect(self.kubeconfig.as_deref(), self.context.as_deref(), Terminal::attached()).await;
        let client = access.map_err(|error| anyhow!("cannot load the host's credentials: {error}"))?.client;
        let namespace = self.namespace.clone().unwrap_or_else(|| client.default_namespace());
        let flags =
            words([("kubeconfig", self.kubeconfig.as_deref().map(path_text)), ("context", self.context.clone())]);
        Ok(Host { client, namespace, flags })
    }
}

/// The flags that have a value, as they follow a suggested command.
pub fn words(flags: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    flags.into_iter().filter_map(|(flag, value)| Some(format!(" --{flag} {}", quoted(&value?)))).collect()
}

pub fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Every object of a kind in `namespace`; empty means all.
pub fn everything(resource: &Resource, namespace: &str) -> Query {
    Query::all(resource.kind.clone(), &resource.version, namespace)
}

/// The object at `path`, or `None` if the server says that there is none.
pub async fn find(client: &Client, path: String) -> Result<Option<Value>, Refusal> {
    match client.json(Request::get(path)).await {
        Ok(object) => Ok(Some(object)),
        Err(refusal) if refusal.code() == Some(404) => Ok(None),
        Err(refusal) => Err(refusal),
    }
}

impl Host {
    /// Puts a refusal in words that say what to check.
    pub fn refused(&self, resource: &Resource, refusal: Refusal) -> anyhow::Error {
        match refusal.code() {
            None => anyhow!("cannot reach the host: {refusal}"),
            Some(401) => anyhow!("the host refuses the kubeconfig's credentials"),
            Some(404) => {
                anyhow!("the cluster does not serve {}: is it the host, and are the CRDs installed?", resource.kind)
            }
            Some(_) => anyhow!("{refusal}"),
        }
    }

    pub async fn list(&self, resource: &Resource, namespace: &str) -> Result<Vec<Value>> {
        let listed = self.client.list(resource, &everything(resource, namespace)).await;
        listed.map_err(|refusal| self.refused(resource, refusal))
    }

    /// `None` if the user may not list them: a tenant often may not.
    pub async fn list_if_allowed(&self, kind: &str) -> Result<Option<Vec<Value>>> {
        let resource = Resource::own(kind);
        match self.client.list(&resource, &everything(&resource, "")).await {
            Ok(objects) => Ok(Some(objects)),
            Err(refusal) if refusal.code() == Some(403) => Ok(None),
            Err(refusal) => Err(self.refused(&resource, refusal)),
        }
    }

    /// Sorted by name; `None` if the user may not list them.
    pub async fn members(&self) -> Result<Option<Vec<MemberView>>> {
        Ok(self.list_if_allowed(MEMBER_CLUSTER).await?.map(|objects| objects.iter().map(MemberView::read).collect()))
    }

    /// `None` if the user may not list them.
    pub async fn inventories(&self) -> Result<Option<Vec<InventoryStatus>>> {
        Ok(self.list_if_allowed(MEMBER_INVENTORY).await?.map(|objects| objects.iter().map(status_of).collect()))
    }

    /// Without listing the members, of which there may be many.
    pub async fn audience(&self) -> Result<Audience> {
        let members = Resource::own(MEMBER_CLUSTER);
        match self.client.send(Request::get(format!("{}?limit=1", members.collection("")))).await {
            Err(refusal) if refusal.code() != Some(403) => Err(self.refused(&members, refusal)),
            reply => Ok(Audience::of(reply.is_ok())),
        }
    }

    /// [`Self::members`] for a command that cannot do without them.
    pub async fn required_members(&self) -> Result<Vec<MemberView>> {
        self.members().await?.context("you may not list memberclusters.fedsync.io on the host")
    }

    /// `None` if the user may not list them.
    pub async fn definitions(&self) -> Result<Option<Vec<DefinitionView>>> {
        let objects = self.list_if_allowed(FEDERATED_DEFINITION).await?;
        Ok(objects.map(|objects| objects.iter().map(DefinitionView::read).collect()))
    }

    /// The kinds that definitions serve. Without the right to list those, the kinds in `group`, if one is named.
    pub async fn instance_kinds(&self, group: Option<&str>) -> Result<Vec<Resource>> {
        match self.definitions().await? {
            Some(definitions) => Ok(definitions.iter().filter_map(DefinitionView::served).collect()),
            None if let Some(group) = group => Ok(self.client.discover(group).await?),
            None => Ok(super::instance_kinds::discover(&self.client, &self.namespace).await?),
        }
    }
}
