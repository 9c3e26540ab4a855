//! fedsync's account in a member, as an administrator of that member sees it.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::{
    host::{self, HostFlags, everything, find},
    terminal::note,
};
use crate::{
    api::marks,
    daemon::credentials::{HostAccess, Terminal},
    model::{Meta, Resource, kind_of},
    runtime::{Client, Request},
};

pub const MEMBER_NAMESPACE: &str = "fedsync-member";
pub const ACCOUNT: &str = "fedsync";
/// The Secret with the token that does not expire.
pub const TOKEN: &str = "fedsync-token";
const RBAC: &str = "rbac.authorization.k8s.io";

// A doc comment here would become the help of each command.
#[derive(Debug, clap::Args)]
pub struct MemberFlags {
    /// The member's context in the kubeconfig
    #[arg(long, value_name = "NAME")]
    pub member_context: Option<String>,
    /// The member's kubeconfig [default: the host's]
    #[arg(long, value_name = "FILE")]
    pub member_kubeconfig: Option<PathBuf>,
    /// The namespace of the ServiceAccount in the member, if it was not joined with another [default: fedsync-member]
    #[arg(long, value_name = "NAME", value_parser = host::namespace)]
    pub member_namespace: Option<String>,
}

impl MemberFlags {
    /// A client with the administrator's rights, and the UID of the cluster's `kube-system`.
    pub async fn connect(&self, host: &HostFlags) -> Result<(Client, String)> {
        let path = self.member_kubeconfig.as_deref().or(host.kubeconfig.as_deref());
        let admin = HostAccess::connect(path, self.member_context.as_deref(), Terminal::attached()).await;
        let admin = admin.map_err(|error| anyhow!("cannot load the member's credentials: {error}"))?.client;
        let kube_system = admin.json(Request::get(Resource::namespaces().object("", "kube-system"))).await;
        let uid = kube_system.context("cannot read the member")?.uid().to_owned();
        Ok((admin, uid))
    }
}

pub struct Account {
    pub admin: Client,
    pub namespace: String,
}

/// Right for the few kinds in `config/member`.
pub fn resource(kind: &str) -> Resource {
    let group = if kind.contains("Role") { RBAC } else { "" };
    let is_namespaced = kind != "Namespace" && !kind.starts_with("Cluster");
    Resource::new(group, "v1", kind, &format!("{}s", kind.to_lowercase()), is_namespaced)
}

/// Whether some source has written it.
pub fn is_copy(object: &Value) -> bool {
    object.label(marks::FEDERATION).is_some()
}

fn title(object: &Value) -> String {
    let place = if object.namespace().is_empty() { String::new() } else { format!(" in {}", object.namespace()) };
    format!("{}/{}{place}", kind_of(object).kind, object.name())
}

fn path(object: &Value) -> String {
    resource(&kind_of(object).kind).object(object.namespace(), object.name())
}

impl Account {
    /// An object of the account's namespace, or of the cluster.
    pub async fn find(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        let found = find(&self.admin, resource(kind).object(&self.namespace, name)).await;
        found.with_context(|| format!("cannot read {kind}/{name} in the member"))
    }

    /// Every object of a kind, in all namespaces.
    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let resource = resource(kind);
        let listed = self.admin.list(&resource, &everything(&resource, "")).await;
        listed.with_context(|| format!("cannot list {} in the member", resource.plural))
    }

    /// All of the member's bindings, whoever they are for.
    pub async fn bindings(&self) -> Result<Vec<Value>> {
        Ok([self.list("ClusterRoleBinding").await?, self.list("RoleBinding").await?].concat())
    }

    /// The binding's other subjects, if it names the account and is no copy.
    pub fn others_in(&self, binding: &Value) -> Option<Vec<Value>> {
        let user = format!("system:serviceaccount:{}:{ACCOUNT}", self.namespace);
        let is_own = |subject: &Value| match subject["kind"].as_str() {
            Some("ServiceAccount") => {
                subject["name"] == ACCOUNT
                    && subject["namespace"].as_str().unwrap_or(binding.namespace()) == self.namespace
            }
            kind => kind == Some("User") && subject["name"] == user,
        };
        let (own, others): (Vec<_>, _) = binding["subjects"].as_array()?.iter().cloned().partition(is_own);
        (!own.is_empty() && !is_copy(binding)).then_some(others)
    }

    /// Leaves one that exists as it is.
    pub async fn create(&self, object: &Value) -> Result<()> {
        let (kind, name) = (kind_of(object).kind.clone(), object.name());
        if self.find(&kind, name).await?.is_some() {
            note(format!("member: {kind}/{name} exists, left as it is"));
        } else {
            let created = self.admin.send(Request::post(resource(&kind).collection(&self.namespace), object)).await;
            created.with_context(|| format!("cannot create {kind}/{name} in the member"))?;
            note(format!("member: {kind}/{name} created"));
        }
        Ok(())
    }

    pub async fn patch(&self, object: &Value, patch: &Value) -> Result<()> {
        let patched = self.admin.send(Request::merge_patch(path(object), patch).metadata_only()).await;
        patched.map(drop).with_context(|| format!("cannot change {} in the member", title(object)))
    }

    /// Deletes the object as it was read.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        let options = json!({"preconditions": {"uid": object.uid(), "resourceVersion": object.resource_version()}});
        match self.admin.send(Request::delete(path(object), &options)).await {
            Err(refusal) if refusal.code() != Some(404) => {
                Err(refusal).with_context(|| format!("cannot delete {} in the member", title(object)))
            }
            _ => {
                note(format!("member: {} deleted", title(object)));
                Ok(())
            }
        }
    }

    /// Takes the account out of the binding, which goes if it was for nobody else. Returns whether it is gone.
    pub async fn unbind(&self, binding: &Value) -> Result<bool> {
        let Some(others) = self.others_in(binding) else { return Ok(false) };
        if others.is_empty() {
            return self.delete(binding).await.map(|()| true);
        }
        let patch = json!({"metadata": {"resourceVersion": binding.resource_version()}, "subjects": others});
        self.patch(binding, &patch).await?;
        note(format!("member: {} no longer names the account", title(binding)));
        Ok(false)
    }
}
