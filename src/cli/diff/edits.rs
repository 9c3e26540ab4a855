//! Finds the sources that some manifests would change, and builds each as it is and as it would be.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{
        self, CLUSTER_FEDERATED_RESOURCE, FEDERATED_DEFINITION, FEDERATED_RESOURCE, Reason, SourceStatus, TemplateRef,
        marks,
    },
    cli::{
        preview::{Clusters, Draft, Library, Offline, Placement, Role},
        shared::{
            files::Manifest,
            host::{Host, everything, find},
        },
    },
    definition::breaking_changes,
    model::{Failure, GroupKind, Meta, Query, Resource, SourceKey, kind_of},
    render::Blueprint,
    source::{key_of, references},
    view::{DefinitionView, SourceView, names::full_name},
};

/// A source, and where it goes.
pub struct Placed {
    pub draft: Draft,
    placements: Vec<Placement>,
}

pub struct Edit {
    pub key: SourceKey,
    /// `None` if the host has no such source, or one that does not build.
    pub old: Option<Placed>,
    pub new: Result<Placed, Failure>,
    /// The members that may hold its copies.
    holders: Vec<String>,
    pub status: SourceStatus,
}

pub struct Edits {
    pub list: Vec<Edit>,
    pub fleet: Clusters,
    pub offline: Offline,
    pub warnings: Vec<String>,
}

impl Placed {
    pub fn placement(&self, member: &str) -> Option<&Placement> {
        self.placements.iter().find(|placement| placement.cluster.name == member)
    }
}

impl Edit {
    pub fn held_in(&self, member: &str) -> bool {
        self.holders.iter().any(|holder| holder == member)
    }

    pub fn concerns(&self, member: &str) -> bool {
        self.held_in(member) || self.new.as_ref().map_or(true, |new| new.placement(member).is_some())
    }

    /// Values that the old definition took from a Secret may stand in any of its copies.
    pub fn may_expose_old_secrets(&self) -> bool {
        let fingerprint = self.new.as_ref().ok().map(|new| new.draft.revision.fingerprint());
        self.old
            .as_ref()
            .is_some_and(|old| old.draft.handles_secrets && Some(old.draft.revision.fingerprint()) != fingerprint)
    }
}

/// The host's objects, and the same with the manifests applied.
struct Worlds<'a> {
    host: &'a Host,
    definitions: Vec<DefinitionView>,
    before: Library,
    after: Library,
    offline: Offline,
    /// The host's answers to the queries for templates.
    templates: HashMap<Query, Vec<Value>>,
}

impl Edits {
    pub async fn gather(host: &Host, manifests: &[Manifest], fleet: Clusters) -> Result<Self> {
        let stored = host.list_if_allowed(FEDERATED_DEFINITION).await?.unwrap_or_default();
        let values = || manifests.iter().map(|manifest| &manifest.value);
        let after = Library::new(values().chain(&stored));
        let mut worlds = Worlds {
            host,
            definitions: stored.iter().map(DefinitionView::read).collect(),
            before: Library::new(&stored),
            offline: Offline::new(&after, values(), &host.namespace),
            after,
            templates: HashMap::new(),
        };
        manifests.iter().try_for_each(|manifest| worlds.check(manifest).with_context(|| manifest.title()))?;

        let followers = worlds.followers().await?.into_iter();
        let mut pairs: BTreeMap<SourceKey, _> =
            followers.map(|object| (key_of(&object), (Some(object.clone()), object))).collect();
        for object in values().filter(|object| worlds.after.is_source(object)) {
            let key = worlds.after.key(object, &host.namespace);
            let stored = worlds.stored(&key).await?;
            let applied = applied(object, stored.as_ref());
            pairs.insert(key, (stored, applied));
        }
        let has_definition = values().any(|object| matches!(worlds.after.role(object), Role::Definition));
        ensure!(
            has_definition || !pairs.is_empty(),
            "the files hold no source, no definition, and no template of a source"
        );

        let (mut list, mut warnings) = (Vec::new(), Vec::new());
        for (key, (stored, object)) in pairs {
            let edit = worlds.edit(key, stored.as_ref(), &object, &fleet).await?;
            let found = edit.new.iter().flat_map(|new| new.draft.placement_warnings(&fleet));
            warnings.extend(found.map(|warning| format!("{}: {warning}", full_name(&edit.key))));
            // Otherwise the failure is shown for each member.
            if let (Err(failure), None) = (&edit.new, fleet.clusters().next()) {
                bail!("{}: {}", full_name(&edit.key), failure.message);
            }
            list.push(edit);
        }
        Ok(Self { list, fleet, offline: worlds.offline, warnings })
    }
}

/// The manifest as the host would store it.
fn applied(manifest: &Value, stored: Option<&Value>) -> Value {
    let mut object = manifest.clone();
    if let (Some(stored), Some(metadata)) = (stored, object.get_mut("metadata").and_then(Value::as_object_mut)) {
        metadata.insert("uid".into(), stored.uid().into());
        metadata
            .insert("generation".into(), (stored.generation() + i64::from(stored["spec"] != manifest["spec"])).into());
    }
    object
}

/// What a source asks of the host as templates; nothing if its `from` is at fault.
fn queries(source: &Value, key: &SourceKey) -> Vec<Query> {
    let from = Vec::<TemplateRef>::deserialize(&source["spec"]["from"]).ok().filter(|_| key.is_plain());
    let references = references(key, &from.unwrap_or_default()).unwrap_or_default();
    references.into_iter().map(|reference| reference.query).collect()
}

fn blueprint<'a>(library: &'a Library, name: &str) -> Option<&'a Blueprint> {
    Some(&library.definition(name)?.as_ref().ok()?.compiled.blueprint)
}

impl Worlds<'_> {
    /// Refuses what the host would refuse.
    fn check(&self, manifest: &Manifest) -> Result<()> {
        let object = &manifest.value;
        if !self.after.is_meant_for_fedsync(object) {
            ensure!(
                !kind_of(object).group.ends_with(".fedsync.io"),
                "its definition is neither in the files nor readable on the host"
            );
            return Ok(());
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

    /// The host's sources whose definition or templates the manifests change.
    async fn followers(&self) -> Result<Vec<Value>> {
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
                Err(refusal) if refusal.code() == Some(403) && namespace.is_empty() => Vec::new(),
                listed => listed.map_err(|refusal| self.host.refused(&resource, refusal))?,
            };
            // Labels are left aside, since the manifest may be taking its object out of a selector.
            followers.extend(sources.into_iter().filter(|source| {
                queries(source, &key_of(source)).into_iter().any(|query| {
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

    async fn stored(&self, key: &SourceKey) -> Result<Option<Value>> {
        let mut served = self.definitions.iter().filter_map(DefinitionView::served);
        let resource = if key.is_plain() {
            Some(Resource::own(&key.kind().kind))
        } else {
            served.find(|found| found.kind == *key.kind())
        };
        let Some(resource) = resource else { return Ok(None) };
        let found = find(&self.host.client, resource.object(key.namespace(), key.name())).await;
        found.map_err(|refusal| self.host.refused(&resource, refusal))
    }

    async fn edit(&mut self, key: SourceKey, stored: Option<&Value>, object: &Value, fleet: &Clusters) -> Result<Edit> {
        let mut on_host = Vec::new();
        for query in stored.into_iter().chain([object]).flat_map(|source| queries(source, &key)) {
            on_host.extend(self.read_templates(query).await?);
        }
        let identity = |object: &Value| (kind_of(object), object.namespace().to_owned(), object.name().to_owned());
        let replaced: BTreeSet<(GroupKind, String, String)> = self.offline.objects.iter().map(identity).collect();
        let kept = on_host.iter().filter(|object| !replaced.contains(&identity(object)));
        let with_files: Vec<Value> = kept.chain(&self.offline.objects).cloned().collect();

        let status = stored.map(|stored| SourceView::read(stored).status).unwrap_or_default();
        let place = |object, library, templates: &[Value]| {
            let draft = Draft::new(object, key.namespace(), library, templates)?.complete()?;
            Ok::<_, Failure>(Placed { placements: draft.placements(fleet, &status.split)?, draft })
        };
        let old = stored.and_then(|stored| place(stored, &self.before, &on_host).ok());
        let new = place(object, &self.after, &with_files);
        let recorded = stored.and_then(|stored| stored.annotation(marks::MEMBERS)).unwrap_or_default().split(',');
        let listed = status
            .clusters
            .iter()
            .filter(|entry| entry.reason != Some(Reason::UnknownCluster) && !entry.revision.is_empty());
        let holders = recorded.map(String::from).chain(listed.map(|entry| entry.name.to_string())).collect();
        Ok(Edit { key, old, new, holders, status })
    }

    async fn read_templates(&mut self, query: Query) -> Result<Vec<Value>> {
        if let Some(known) = self.templates.get(&query) {
            return Ok(known.clone());
        }
        let failed = |refusal| anyhow!("cannot read the templates of kind {} from the host: {refusal}", query.kind);
        let resources = self.host.client.discover(&query.kind.group).await.map_err(failed)?;
        let found =
            match resources.iter().find(|resource| resource.kind == query.kind && resource.version == query.version) {
                Some(resource) => self.host.client.list(resource, &query).await.map_err(failed)?,
                None => Vec::new(),
            };
        self.templates.insert(query, found.clone());
        Ok(found)
    }
}
