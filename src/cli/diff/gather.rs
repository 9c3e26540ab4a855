//! Reads from the host what it takes to build the edits.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::edits::{Edit, Edits, KnownSources, Placed};
use crate::{
    api::{self, CLUSTER_FEDERATED_RESOURCE, CopySet, FEDERATED_DEFINITION, FEDERATED_RESOURCE, Reason, marks},
    cli::{
        preview::{Clusters, Contents, Draft, Library, Offline, Role, queries, too_large},
        shared::{
            files::Manifest,
            host::{Host, everything, find},
            sources::SourceList,
        },
    },
    definition::{self, breaking_changes},
    model::{Failure, GroupKind, Meta, Query, Resource, SourceKey, kind_of},
    plan::Record,
    render::Blueprint,
    source::key_of,
    view::{DefinitionView, MemberView, SourceView, names::full_name},
};

/// The API version, kind, namespace and name.
type TemplateId = (Box<str>, GroupKind, String, String);

/// The host's objects, and the same with the manifests applied.
struct HostObjects<'a> {
    host: &'a Host,
    members: &'a [MemberView],
    contents: &'a Contents,
    definitions: Vec<DefinitionView>,
    before: Library,
    after: Library,
    offline: Offline,
    /// The host's answers to the queries for templates. Many may find the same large object.
    answers: HashMap<Query, Vec<TemplateId>>,
    templates: HashMap<TemplateId, Value>,
}

pub async fn gather(
    host: &Host,
    manifests: &[Manifest],
    fleet: Clusters,
    members: &[MemberView],
    contents: &Contents,
) -> Result<Edits> {
    let stored = host.list_if_allowed(FEDERATED_DEFINITION).await?;
    let mut sources = KnownSources { definitions_are_hidden: stored.is_none(), ..KnownSources::default() };
    let stored = stored.unwrap_or_default();
    let values = || manifests.iter().map(|manifest| &manifest.value);
    let after = Library::new(values().chain(&stored));
    let mut objects = HostObjects {
        host,
        members,
        contents,
        definitions: stored.iter().map(DefinitionView::read).collect(),
        before: Library::new(&stored),
        offline: Offline::new(&after, values(), &host.namespace),
        after,
        answers: HashMap::new(),
        templates: HashMap::new(),
    };
    manifests.iter().try_for_each(|manifest| objects.check(manifest).with_context(|| manifest.title()))?;

    let followers = objects.followers().await?.into_iter();
    let mut pairs: Vec<_> = followers.map(|object| (key_of(&object), Some(object.clone()), object)).collect();
    for object in values().filter(|object| objects.after.is_source(object)) {
        let key = objects.after.key(object, &host.namespace);
        let stored = objects.stored(&key).await?;
        let applied = applied(object, stored.as_ref());
        pairs.push((key, stored, applied));
    }
    // Of a source that comes twice, the last version counts.
    pairs.reverse();
    pairs.retain(|(key, ..)| sources.keys.insert(key.clone()));
    pairs.reverse();
    let is_definition = |object: &&Value| matches!(objects.after.role(object), Role::Definition);
    ensure!(
        values().any(|object| is_definition(&object)) || !pairs.is_empty(),
        "the files hold no source, no definition, and no template of a source"
    );
    let named = values().filter(is_definition).chain(&stored).filter_map(|it| definition::kind_of(&it["spec"]).ok());
    let instance_kinds = named.map(|kind| GroupKind::new(&kind.group, &kind.kind)).collect();

    let (mut list, mut warnings) = (Vec::new(), Vec::new());
    for (key, stored, object) in pairs {
        sources.queries.extend(queries(&object, &key, &[]));
        let edit = objects.edit(key, stored.as_ref(), &object, &fleet).await?;
        let found = edit.new.iter().flat_map(|new| new.draft.placement_warnings(&fleet));
        warnings.extend(found.map(|warning| format!("{}: {warning}", full_name(&edit.key))));
        // Otherwise the failure is shown for each member.
        if let (Err(failure), None) = (&edit.new, fleet.clusters().next()) {
            bail!("{}: {}", full_name(&edit.key), failure.message);
        }
        list.push(edit);
    }

    let (others, mut waiting) = (objects.others(&list).await?, Vec::new());
    sources.hidden = others.hidden;
    for object in &others.objects {
        let source = SourceView::read(object);
        if !sources.keys.insert(source.key.clone()) || source.deleting {
            continue;
        }
        sources.queries.extend(queries(object, &source.key, &[]));
        // One whose templates the user may not read is no reason to refuse the whole diff.
        if !source.is("Synced") {
            waiting.extend(objects.edit(source.key, Some(object), object, &fleet).await.ok());
        }
    }
    Ok(Edits { list, waiting, sources, instance_kinds, fleet, offline: objects.offline, warnings })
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

fn blueprint<'a>(library: &'a Library, name: &str) -> Option<&'a Blueprint> {
    Some(&library.definition(name)?.as_ref().ok()?.compiled.blueprint)
}

impl HostObjects<'_> {
    /// Refuses what the host would refuse.
    fn check(&self, manifest: &Manifest) -> Result<()> {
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
    async fn others(&self, edited: &[Edit]) -> Result<SourceList> {
        let kinds: Vec<Resource> = self.definitions.iter().filter_map(DefinitionView::served).collect();
        let namespaces = edited.iter().map(|edit| edit.key.namespace()).filter(|name| !name.is_empty()).collect();
        let are_confined = edited.iter().all(|edit| edit.key.is_plain() && !edit.key.namespace().is_empty());
        SourceList::read(self.host, &kinds, &namespaces, are_confined).await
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
        let mut found = BTreeSet::new();
        let mut on_host = Vec::new();
        // The second round reads what the workloads of the first one name.
        for _ in 0..2 {
            let known: Vec<Value> = on_host.into_iter().chain(self.offline.objects.iter().cloned()).collect();
            for query in stored.into_iter().chain([object]).flat_map(|source| queries(source, &key, &known)) {
                found.extend(self.read_templates(query).await?);
            }
            on_host = found.iter().filter_map(|id| self.templates.get(id)).cloned().collect();
        }
        let identity = |object: &Value| (kind_of(object), object.namespace().to_owned(), object.name().to_owned());
        let replaced: BTreeSet<(GroupKind, String, String)> = self.offline.objects.iter().map(identity).collect();
        let kept = on_host.iter().filter(|object| !replaced.contains(&identity(object)));
        let with_files: Vec<Value> = kept.chain(&self.offline.objects).cloned().collect();

        let status = stored.map(|stored| SourceView::read(stored).status).unwrap_or_default();
        let place = |object, library, templates: &[Value]| {
            let draft = Draft::new(object, key.namespace(), library, templates, self.contents)?.complete()?;
            Ok::<_, Failure>(Placed {
                placements: draft.placements(fleet, &status.split)?,
                survey: draft.survey(fleet),
                draft,
            })
        };
        let old = stored.and_then(|stored| place(stored, &self.before, &on_host).ok());
        let new = place(object, &self.after, &with_files);
        let record = stored.map(Record::read).unwrap_or_default();
        let recorded = record.members.iter().map(|name| &**name);
        let listed = status
            .clusters
            .iter()
            .filter(|entry| entry.reason != Some(Reason::UnknownCluster) && !entry.revision.is_empty());
        // A source that is made anew finds the copies that it left as strays.
        let owner = key.to_string();
        let may_list =
            |set: &CopySet| set.count as usize > set.objects.len() || set.objects.iter().any(|it| it.owner == owner);
        let with_strays = self.members.iter().filter(|member| member.status.strays.as_ref().is_some_and(may_list));
        let holders = recorded.chain(listed.map(|entry| &*entry.name)).chain(with_strays.map(|member| &*member.name));
        let holders = holders.map(String::from).collect();
        let (uid, stored_generation) = stored.map(|it| (it.uid().to_owned(), it.generation())).unwrap_or_default();
        let generation = if stored.is_some() { object.generation() } else { 1 };
        Ok(Edit { key, uid, stored_generation, generation, old, new, holders, status })
    }

    async fn read_templates(&mut self, query: Query) -> Result<Vec<TemplateId>> {
        if let Some(known) = self.answers.get(&query) {
            return Ok(known.clone());
        }
        let failed = |refusal| anyhow!("cannot read the templates of kind {} from the host: {refusal}", query.kind);
        let resources = self.host.client.discover(&query.kind.group).await.map_err(failed)?;
        let found =
            match resources.iter().find(|resource| resource.kind == query.kind && resource.version == query.version) {
                Some(resource) => self.host.client.list(resource, &query).await.map_err(failed)?,
                None => Vec::new(),
            };
        let mut ids = Vec::new();
        for object in found {
            let id = (query.version.clone(), query.kind.clone(), object.namespace().into(), object.name().into());
            self.templates.insert(id.clone(), object);
            ids.push(id);
        }
        self.answers.insert(query, ids.clone());
        Ok(ids)
    }
}
