//! The `KIND/NAME` by which a command names a source, a member or a definition.

use std::{str::FromStr, time::Duration};

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::host::Host;
use crate::{
    api::{FEDERATED_DEFINITION, GROUP, MEMBER_CLUSTER},
    model::{Meta, Refusal, Resource, SourceKey, is_path_segment},
    runtime::Request,
    view::{
        names::{SHORT_NAMES, short_name},
        text::some_of,
    },
};

/// How long a command waits for the daemon to take up what it has asked for.
pub const ANSWER_TIME: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(100);

/// As typed: `fr/web`, `webapps.apps.fedsync.io/web`, or an owner, `FederatedResource/shop/web`.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    kind: String,
    namespace: Option<String>,
    name: String,
}

/// A target whose kind the host is known to serve.
#[derive(Debug, Clone, PartialEq)]
pub struct Located {
    pub resource: Resource,
    pub key: SourceKey,
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<&str> = text.split('/').collect();
        let well_formed = parts.iter().all(|part| is_path_segment(part));
        let (kind, namespace, name) = match parts[..] {
            [kind, name] if well_formed => (kind, None, name),
            [kind, namespace, name] if well_formed => (kind, Some(namespace.into()), name),
            _ => return Err("use KIND/NAME, such as fr/web, cfr/base, webapp/shop or mc/eu-1".into()),
        };
        Ok(Self { kind: kind.to_lowercase(), namespace, name: name.into() })
    }
}

impl Target {
    /// A label of a member, as a flag has it.
    pub fn label(text: &str) -> Result<(String, String), &'static str> {
        text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("use KEY=VALUE")
    }

    /// For commands that take only members, where `mc/` may be left out.
    pub fn member(text: &str) -> Result<String, String> {
        let name = match text.parse::<Self>() {
            Ok(target) if target.own_kind().is_some_and(|own| &*own.kind.kind == MEMBER_CLUSTER) => target.name,
            _ => text.into(),
        };
        if is_path_segment(&name) { Ok(name) } else { Err("use mc/NAME or NAME".into()) }
    }

    pub async fn locate(&self, host: &Host) -> Result<Located> {
        let resource = match self.own_kind() {
            Some(resource) => resource,
            None => self.instance_kind(host).await?,
        };
        Ok(Located::new(resource, self.namespace.as_ref().unwrap_or(&host.namespace), &self.name))
    }

    fn own_kind(&self) -> Option<Resource> {
        let mut kinds = SHORT_NAMES.iter().map(|(short, kind)| (short, Resource::own(kind)));
        kinds.find(|(short, resource)| self.kind == **short || self.names(resource)).map(|(_, resource)| resource)
    }

    async fn instance_kind(&self, host: &Host) -> Result<Resource> {
        let kinds = host.instance_kinds(self.kind.split_once('.').map(|(_, group)| group)).await?;
        match kinds.iter().filter(|resource| self.names(resource)).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            [] => {
                let own = SHORT_NAMES.iter().map(|(short, _)| short.to_string());
                let known = own.chain(kinds.iter().map(|resource| resource.kind.kind.as_str().to_lowercase()));
                bail!("{:?} is not a kind that fedsync knows; it knows {}", self.kind, some_of(known, 20))
            }
            ref several => {
                let choices = several.iter().map(|resource| resource.kind.to_string().to_lowercase());
                bail!("{:?} is served in several groups; use one of {}", self.kind, some_of(choices, 20))
            }
        }
    }

    fn names(&self, resource: &Resource) -> bool {
        let (kind, group) = self.kind.split_once('.').unwrap_or((&self.kind, &resource.kind.group));
        group == &*resource.kind.group && (kind.eq_ignore_ascii_case(&resource.kind.kind) || kind == &*resource.plural)
    }
}

impl Located {
    pub fn new(resource: Resource, namespace: &str, name: &str) -> Self {
        let namespace = if resource.namespaced { namespace } else { "" };
        Self { key: SourceKey::new(resource.kind.clone(), namespace, name), resource }
    }

    pub fn member(name: &str) -> Self {
        Self::new(Resource::own(MEMBER_CLUSTER), "", name)
    }

    pub fn is_member(&self) -> bool {
        self.resource.kind.is(GROUP, MEMBER_CLUSTER)
    }

    pub fn is_definition(&self) -> bool {
        self.resource.kind.is(GROUP, FEDERATED_DEFINITION)
    }

    pub fn is_source(&self) -> bool {
        !self.is_member() && !self.is_definition()
    }

    pub fn name(&self) -> String {
        short_name(&self.key)
    }

    pub fn path(&self) -> String {
        self.resource.object(self.key.namespace(), self.key.name())
    }

    pub async fn get(&self, host: &Host) -> Result<Value> {
        self.send(host, Request::get(self.path())).await
    }

    pub async fn patch(&self, host: &Host, patch: &Value) -> Result<Value> {
        self.send(host, Request::merge_patch(self.path(), patch)).await
    }

    /// Sets an annotation, or removes it.
    pub async fn annotate(&self, host: &Host, key: &str, value: Option<&str>) -> Result<Value> {
        self.patch(host, &json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Reads the object until `look` finds something in it; `None` if that takes longer than `patience`.
    pub async fn wait_for<T>(
        &self,
        host: &Host,
        patience: Duration,
        look: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let began = tokio::time::Instant::now();
        loop {
            match look(&self.get(host).await?) {
                None if began.elapsed() < patience => tokio::time::sleep(POLL.max(began.elapsed() / 50)).await,
                found => return Ok(found),
            }
        }
    }

    async fn send(&self, host: &Host, request: Request) -> Result<Value> {
        match host.client.json(request).await {
            Ok(object) => Ok(object),
            // A kind that is not served gives a 404 that names no object.
            Err(Refusal::Http { code: 404, body, .. }) if names_an_object(&body) => Err(self.not_found(host).await),
            Err(refusal) => Err(host.refused(&self.resource, refusal)),
        }
    }

    /// The usual cause is a forgotten `-n`, so this looks in the other namespaces.
    pub async fn not_found(&self, host: &Host) -> anyhow::Error {
        if !self.resource.namespaced {
            return anyhow!("{} not found", self.name());
        }
        let mut query = super::host::everything(&self.resource, "");
        query.name = Some(self.key.name().into());
        let elsewhere = host.client.list(&self.resource, &query).await.unwrap_or_default();
        let hint = match some_of(elsewhere.iter().map(Meta::namespace), 5) {
            namespaces if namespaces.is_empty() => namespaces,
            namespaces => format!("; there is one in {namespaces} (use -n)"),
        };
        anyhow!("{} not found in namespace {}{hint}", self.name(), self.key.namespace())
    }
}

fn names_an_object(status: &[u8]) -> bool {
    serde_json::from_slice::<Value>(status).is_ok_and(|status| status["details"]["name"].is_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::FEDERATED_RESOURCE;

    #[test]
    fn a_kind_is_found_by_every_name_that_kubectl_accepts() {
        for text in
            ["fr/a", "FR/a", "FederatedResource/shop/a", "federatedresources/a", "federatedresource.fedsync.io/a"]
        {
            let target: Target = text.parse().unwrap();
            assert_eq!((target.own_kind(), &*target.name), (Some(Resource::own(FEDERATED_RESOURCE)), "a"), "{text}");
        }
        assert_eq!("federatedresource.example.com/a".parse::<Target>().unwrap().own_kind(), None);
        for text in ["a", "fr/", "/a", "fr/../a", "fr/a/b/c", "fr/a%2f"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
        assert_eq!([Target::member("mc/a"), Target::member("a")], [Ok("a".into()), Ok("a".into())]);
        assert!(Target::member("fr/a").is_err());
    }
}
