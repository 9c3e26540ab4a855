//! The host's objects, and the same with the manifests applied.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::edits::Edit;
use crate::{
    api::{self, CLUSTER_FEDERATED_RESOURCE, FEDERATED_RESOURCE, marks},
    cli::{
        preview::{Library, Offline, Role, queries, too_large},
        shared::{
            files::Manifest,
            host::{Host, everything, find},
            sources::SourceList,
        },
    },
    definition::breaking_changes,
    model::{Meta, Query, Resource, SourceKey, kind_of},
    render::Blueprint,
    source::key_of,
    view::DefinitionView,
};

pub struct HostObjects<'a> {
    pub host: &'a Host,
    definitions: Vec<DefinitionView>,
    pub before: Library,
    pub after: Library,
    pub offline: Offline,
}

fn blueprint<'a>(library: &'a Library, name: &str) -> Option<&'a Blueprint> {
    Some(&library.definition(name)?.as_ref().ok()?.compiled.blueprint)
}

impl<'a> HostObjects<'a> {
    /// `stored` are the host's definitions.
    pub fn new(host: &'a Host, manifests: &[&Manifest], stored: &[Value]) -> Self {
        let values = || manifests.iter().map(|manifest| &manifest.value);
        let after = Library::new(values().chain(stored));
        Self {
            host,
            definitions: stored.iter().map(DefinitionView::read).collect(),
            before: Library::new(stored),
            offline: Offline::new(&after, values(), &host.namespace),
            after,
        }
    }

    /// Refuses what the host would refuse.
    pub fn check(&self, manifest: &Manifest) -> Result<()> {
        let object = &manifest.value;
        if !self.after.is_meant_for_fedsync(object) {
            ensure!(
                !kind_of(object).group.ends_with(".fedsync.io"),
                "its definition is neither in the files nor readable on the host"
            );
            return too_large(object).map_or(Ok(()), |fault| Err(anyhow!(fault)));
        }
        if let Some(fault) = self.after.check_schema(object).first() {
            bail!("{fault}");
        }
        if matches!(self.after.role(object), Role::Definition) {
            if let Some(Err(why)) = self.after.definition(object.name()) {
                bail!("{why}");
            }
            let (federation, status) = (api::instance_federation_schema(), api::source_status_schema());
            let crd = |library| {
                Some(blueprint(library, object.name())?.definition().crd(&federation, &status, &api::source_columns()))
            };
            let breaks = crd(&self.before)
                .zip(crd(&self.after))
                .map(|(old, new)| breaking_changes(&old, &new))
                .unwrap_or_default();
            ensure!(
                breaks.is_empty() || object.annotation(marks::ALLOW_BREAKING_CHANGES) == Some("true"),
                "the change would break stored instances: {}",
                breaks.join("; ")
            );
        }
        Ok(())
    }

    /// The host's sources whose definition or templates the manifests change. `unlisted` takes the namespaces
    /// whose sources the user may not list.
    pub async fn followers(&self, unlisted: &mut BTreeSet<String>) -> Result<Vec<Value>> {
        let mut followers = Vec::new();
        for definition in &self.definitions {
            let content = |library: &Library| {
                let served = library.definition(&definition.name)?.as_ref().ok()?;
                Some(served.compiled.fingerprint)
            };
            if let Some(resource) = definition.served().filter(|_| content(&self.before) != content(&self.after)) {
                followers.extend(self.host.list(&resource, "").await?);
            }
        }
        let objects = &self.offline.objects;
        let namespaces: BTreeSet<&str> = objects.iter().map(Meta::namespace).filter(|name| !name.is_empty()).collect();
        let places = namespaces.into_iter().map(|namespace| (FEDERATED_RESOURCE, namespace));
        for (kind, namespace) in places.chain((!objects.is_empty()).then_some((CLUSTER_FEDERATED_RESOURCE, ""))) {
            let resource = Resource::own(kind);
            let sources = match self.host.client.list(&resource, &everything(&resource, namespace)).await {
                Err(refusal) if refusal.code() == Some(403) => {
                    unlisted.extend((!namespace.is_empty()).then(|| namespace.to_owned()));
                    Vec::new()
                }
                listed => listed.map_err(|refusal| self.host.refused(&resource, refusal))?,
            };
            // Labels are left aside, since the manifest may be taking its object out of a selector.
            followers.extend(sources.into_iter().filter(|source| {
                // Which objects those take is known only from the workloads.
                let mut from = source["spec"]["from"].as_array().into_iter().flatten();
                from.any(|entry| entry["references"] == true)
                    || queries(source, &key_of(source), &[]).into_iter().any(|query| {
                        let any_labels = Query { selector: Default::default(), ..query };
                        objects.iter().any(|object| {
                            kind_of(object) == any_labels.kind
                                && any_labels.matches(object.namespace(), object.name(), &object.labels())
                        })
                    })
            }));
        }
        followers.retain(|source| !source.is_deleting());
        Ok(followers)
    }

    /// The sources that could own, want or read an object of the edited ones.
    pub async fn others(&self, edited: &[Edit]) -> Result<SourceList> {
        let kinds: Vec<Resource> = self.definitions.iter().filter_map(DefinitionView::served).collect();
        let namespaces = edited.iter().map(|edit| edit.key.namespace()).filter(|name| !name.is_empty()).collect();
        let are_confined = edited.iter().all(|edit| edit.key.is_plain() && !edit.key.namespace().is_empty());
        SourceList::read(self.host, &kinds, &namespaces, are_confined).await
    }

    /// `None` if the host does not serve the source's kind yet.
    pub fn resource(&self, key: &SourceKey) -> Option<Resource> {
        let mut served = self.definitions.iter().filter_map(DefinitionView::served);
        if key.is_plain() { Some(Resource::own(&key.kind().kind)) } else { served.find(|it| it.kind == *key.kind()) }
    }

    pub async fn stored(&self, key: &SourceKey) -> Result<Option<Value>> {
        let Some(resource) = self.resource(key) else { return Ok(None) };
        let found = find(&self.host.client, resource.object(key.namespace(), key.name())).await;
        found.map_err(|refusal| self.host.refused(&resource, refusal))
    }
}
