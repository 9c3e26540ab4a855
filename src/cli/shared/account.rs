//! fedsync's account in a member, or an agent's on the host, as an administrator of that cluster sees it.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::{
    host::{self, Host, HostFlags, everything, find, path_text, words},
    terminal::note,
};
use crate::{
    api::{agent, marks},
    daemon::credentials::{HostAccess, Terminal},
    model::{Meta, Refusal, Resource, kind_of},
    runtime::{Client, Request, Watch},
};

pub const MEMBER_NAMESPACE: &str = "fedsync-member";
pub const ACCOUNT: &str = "fedsync";
/// The Secret with the token that does not expire.
pub const TOKEN: &str = "fedsync-token";
/// On the account: the life of its tokens, in case the host's Secret is lost.
pub const TOKEN_TTL: &str = "fedsync.io/token-ttl";
pub const RBAC: &str = "rbac.authorization.k8s.io";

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
        let uid = cluster_uid(&admin).await.context("cannot read the member")?;
        Ok((admin, uid))
    }

    /// These flags, for a suggested command.
    pub fn words(&self) -> String {
        words([
            ("member-kubeconfig", self.member_kubeconfig.as_deref().map(path_text)),
            ("member-context", self.member_context.clone()),
        ])
    }

    /// What Helm needs to reach the account's namespace.
    pub fn helm_words(&self, host: &HostFlags, account: &Account) -> String {
        words([
            ("kubeconfig", self.member_kubeconfig.as_deref().or(host.kubeconfig.as_deref()).map(path_text)),
            ("kube-context", self.member_context.clone()),
            ("namespace", Some(account.namespace.clone())),
        ])
    }
}

/// What a member that is this cluster shows as `status.uid`.
pub async fn cluster_uid(client: &Client) -> Result<String, Refusal> {
    Ok(client.json(Request::get(Resource::namespaces().object("", "kube-system"))).await?.uid().into())
}

pub struct Account {
    pub admin: Client,
    pub namespace: String,
    pub name: &'static str,
    /// `member` or `host`.
    pub side: &'static str,
}

/// Right for the few kinds in `config/member` and `config/agent`, and for Leases.
pub fn resource(kind: &str) -> Resource {
    if kind == "Lease" {
        return Resource::leases();
    }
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
    pub fn in_member(admin: Client, namespace: String) -> Self {
        Self { admin, namespace, name: ACCOUNT, side: "member" }
    }

    /// That of the member's agent.
    pub fn on_host(host: &Host, member: &str) -> Self {
        Self { admin: host.client.clone(), namespace: agent::namespace_of(member), name: agent::AGENT, side: "host" }
    }

    /// The name by which the API server knows it.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    pub fn note(&self, text: impl AsRef<str>) {
        note(format!("{}: {}", self.side, text.as_ref()));
    }

    fn cannot(&self, what: String) -> String {
        format!("cannot {what} {} the {}", if self.side == "host" { "on" } else { "in" }, self.side)
    }

    /// An object of the account's namespace, or of the cluster.
    pub async fn find(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        let found = find(&self.admin, resource(kind).object(&self.namespace, name)).await;
        found.with_context(|| self.cannot(format!("read {kind}/{name}")))
    }

    /// Every object of a kind, in all namespaces.
    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let resource = resource(kind);
        let listed = self.admin.list(&resource, &everything(&resource, "")).await;
        listed.with_context(|| self.cannot(format!("list {}", resource.plural)))
    }

    /// The metadata of each Secret in the account's namespace.
    pub async fn secrets(&self) -> Result<Vec<Value>> {
        let namespace = self.namespace.as_str().into();
        let mut list =
            self.admin.list_each(Watch { namespace, metadata_only: true, ..Watch::all(Resource::secrets()) }, None);
        let mut all = Vec::new();
        while let Some(secret) = list.next().await.with_context(|| self.cannot("list secrets".into()))? {
            all.push(secret);
        }
        Ok(all)
    }

    /// All of the member's bindings, whoever they are for.
    pub async fn bindings(&self) -> Result<Vec<Value>> {
        Ok([self.list("ClusterRoleBinding").await?, self.list("RoleBinding").await?].concat())
    }

    /// The binding's other subjects, if it names the account and is no copy.
    pub fn others_in(&self, binding: &Value) -> Option<Vec<Value>> {
        let user = self.user();
        let is_own = |subject: &Value| match subject["kind"].as_str() {
            Some("ServiceAccount") => {
                subject["name"] == self.name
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
            self.note(format!("{kind}/{name} exists, left as it is"));
        } else {
            let created = self.admin.send(Request::post(resource(&kind).collection(&self.namespace), object)).await;
            created.with_context(|| self.cannot(format!("create {kind}/{name}")))?;
            self.note(format!("{kind}/{name} created"));
        }
        Ok(())
    }

    /// Also restores the fields that are given, in one that exists. A null removes its field.
    pub async fn put(&self, object: &Value) -> Result<()> {
        let stored = self.find(&kind_of(object).kind, object.name()).await?;
        let mut wanted = stored.clone().unwrap_or_default();
        json_patch::merge(&mut wanted, object);
        if stored.is_none() {
            return self.create(&wanted).await;
        }
        if stored != Some(wanted) {
            self.patch(object, object).await?;
            self.note(format!("{} updated", title(object)));
        }
        Ok(())
    }

    pub async fn patch(&self, object: &Value, patch: &Value) -> Result<()> {
        let patched = self.admin.send(Request::merge_patch(path(object), patch).metadata_only()).await;
        patched.map(drop).with_context(|| self.cannot(format!("change {}", title(object))))
    }

    /// Deletes the object as it was read.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        let options = json!({"preconditions": {"uid": object.uid(), "resourceVersion": object.resource_version()}});
        match self.admin.send(Request::delete(path(object), &options)).await {
            Err(refusal) if refusal.code() != Some(404) => {
                Err(refusal).with_context(|| self.cannot(format!("delete {}", title(object))))
            }
            _ => {
                self.note(format!("{} deleted", title(object)));
                Ok(())
            }
        }
    }

    /// Deletes an object of the account's namespace, whatever an agent has written into it. Returns whether it was there.
    pub async fn purge(&self, kind: &str, name: &str) -> Result<bool> {
        let path = resource(kind).object(&self.namespace, name);
        // In this order, since an object that is being deleted takes no new finalizer.
        let delete = Request::delete(&path, &json!({"propagationPolicy": "Background"}));
        let release = Request::merge_patch(&path, &json!({"metadata": {"finalizers": null}}));
        for (request, was_there) in [(delete, false), (release, true)] {
            match self.admin.send(request.metadata_only()).await {
                Err(refusal) if refusal.code() == Some(404) => return Ok(was_there),
                reply => reply.with_context(|| self.cannot(format!("delete {kind}/{name} in {}", self.namespace)))?,
            };
        }
        Ok(true)
    }

    /// Takes the account out of the binding, which goes if it was for nobody else. Returns whether it is gone.
    pub async fn unbind(&self, binding: &Value) -> Result<bool> {
        let Some(others) = self.others_in(binding) else { return Ok(false) };
        if others.is_empty() {
            return self.delete(binding).await.map(|()| true);
        }
        let patch = json!({"metadata": {"resourceVersion": binding.resource_version()}, "subjects": others});
        self.patch(binding, &patch).await?;
        self.note(format!("{} no longer names the account", title(binding)));
        Ok(false)
    }
}
