//! Reads from the host what it takes to build the edits.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{
    edits::{Edit, Edits, HostEdit, KnownSources, Placed},
    hidden,
    host_objects::HostObjects,
    visibility::{self, Version, Visibility},
};
use crate::{
    api::{CopySet, FEDERATED_DEFINITION, Reason, SourceStatus},
    cli::{
        preview::{Clusters, Contents, Draft, HostTemplates, LabelUse, Role, Unread, describe, queries, unlabelled},
        shared::{files::Manifest, host::Host},
    },
    definition,
    model::{Failure, GroupKind, Meta, SourceKey},
    plan::Record,
    source::key_of,
    view::{MemberView, SourceView, names::full_name},
};

/// Makes the edit of each source.
struct Builder<'a> {
    objects: &'a HostObjects<'a>,
    members: &'a [MemberView],
    contents: &'a Contents,
    fleet: &'a Clusters,
    /// Of the members, only the names in the sources' statuses are known.
    is_blind: bool,
    templates: HostTemplates,
}

/// `fleet` and `members` are `None` if they are not known.
pub async fn gather(
    host: &Host,
    manifests: &[Manifest],
    fleet: Option<Clusters>,
    members: Option<&[MemberView]>,
    contents: &Contents,
) -> Result<Edits> {
    let stored = host.list_if_allowed(FEDERATED_DEFINITION).await?;
    let mut sources = KnownSources { definitions_are_hidden: stored.is_none(), ..KnownSources::default() };
    let (stored, mut on_host, mut known) = (stored.unwrap_or_default(), Vec::<HostEdit>::new(), Vec::new());
    for manifest in manifests {
        let instance = match sources.definitions_are_hidden {
            true => hidden::instance(host, &manifest.value).await.with_context(|| manifest.title())?,
            false => None,
        };
        on_host.retain(|earlier| instance.as_ref().is_none_or(|instance| instance.key != earlier.key));
        known.extend(instance.is_none().then_some(manifest));
        on_host.extend(instance);
    }
    let (objects, values) = (HostObjects::new(host, &known, &stored), || known.iter().map(|it| &it.value));
    known.iter().try_for_each(|manifest| objects.check(manifest).with_context(|| manifest.title()))?;

    let mut unlisted = BTreeSet::new();
    let followers = objects.followers(&mut unlisted).await?.into_iter();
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
    let templates = objects.offline.objects.iter().filter(|object| unlisted.contains(object.namespace()));
    on_host.extend(templates.map(|it| HostEdit::unfollowed(it, "you may not list the sources that could use it")));
    let definitions = values().filter(|object| is_definition(object) && sources.definitions_are_hidden);
    on_host.extend(definitions.map(|it| HostEdit::unfollowed(it, "you may not list definitions")));
    ensure!(
        values().any(|object| is_definition(&object)) || !pairs.is_empty() || !on_host.is_empty(),
        "the files hold no source, no definition, and no template of a source"
    );
    let named = values().filter(is_definition).chain(&stored).filter_map(|it| definition::kind_of(&it["spec"]).ok());
    let instance_kinds = named.map(|kind| GroupKind::new(&kind.group, &kind.kind)).collect();

    let is_blind = fleet.is_none();
    let fleet = fleet.unwrap_or_else(|| {
        let statuses = pairs.iter().filter_map(|(_, stored, _)| Some(SourceView::read(stored.as_ref()?).status));
        Clusters::of_names(&statuses.flat_map(|status| status.clusters).map(|entry| entry.name.into()).collect())
    });
    let (members_are_hidden, members) = (members.is_none(), members.unwrap_or_default());
    let templates = HostTemplates::default();
    let mut builder = Builder { objects: &objects, members, contents, fleet: &fleet, is_blind, templates };
    let (mut list, mut warnings) = (Vec::new(), Vec::new());
    for (key, stored, object) in pairs {
        sources.queries.extend(queries(&object, &key, &[]));
        let edit = builder.edit(key.clone(), stored.as_ref(), &object).await;
        if is_blind {
            let (own, edit) = builder.split(HostEdit::new(key, stored, object), edit)?;
            on_host.push(own);
            list.extend(edit);
            continue;
        }
        let edit = edit?;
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
            waiting.extend(builder.edit(source.key, Some(object), object).await.ok());
        }
    }
    let offline = objects.offline;
    Ok(Edits { list, waiting, on_host, members_are_hidden, sources, instance_kinds, fleet, offline, warnings })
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

impl Builder<'_> {
    async fn edit(&mut self, key: SourceKey, stored: Option<&Value>, object: &Value) -> Result<Edit, Unread> {
        let HostObjects { host, before, after, offline, .. } = self.objects;
        let versions: Vec<&Value> = stored.into_iter().chain([object]).collect();
        let (on_host, with_files) = self.templates.read(&host.client, &key, &versions, &offline.objects).await?;
        let draft = |object, library, templates: &[Value]| {
            Draft::new(object, key.namespace(), library, templates, self.contents)?.complete()
        };
        let mut old = stored.and_then(|stored| draft(stored, before, &on_host).ok());
        let mut new = draft(object, after, &with_files);
        let mut status = stored.map(|stored| SourceView::read(stored).status).unwrap_or_default();
        let mut holders = self.holders(&key, stored, &status);
        let mut visibility = Visibility::default();
        if let (true, Ok(draft)) = (self.is_blind, &mut new) {
            let old = old.as_mut().zip(stored).map(|(draft, it)| Version { draft, labels: LabelUse::of(it, before) });
            visibility = visibility::narrow(stored, old, Version { draft, labels: LabelUse::of(object, after) });
            holders.retain(|name| visibility.members.contains(name));
            // These follow the members' labels, which would seem to have changed.
            status.clusters.iter_mut().for_each(|entry| entry.pruned_inputs.clear());
        }
        let place = |draft: Draft| {
            let mut placements = draft.placements(self.fleet, &status.split)?;
            placements
                .iter_mut()
                .filter(|_| visibility.hides_stages)
                .for_each(|it| it.terms.push("in its stage".into()));
            Ok::<_, Failure>(Placed { placements, survey: draft.survey(self.fleet), draft })
        };
        let (old, new) = (old.and_then(|old| place(old).ok()), new.and_then(place));
        let (uid, stored_generation) = stored.map(|it| (it.uid().to_owned(), it.generation())).unwrap_or_default();
        let generation = if stored.is_some() { object.generation() } else { 1 };
        Ok(Edit { key, uid, stored_generation, generation, old, new, holders, status, gaps: visibility.gaps })
    }

    fn holders(&self, key: &SourceKey, stored: Option<&Value>, status: &SourceStatus) -> BTreeSet<String> {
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
        holders.map(String::from).collect()
    }

    /// Parts what can be said of the members from what must be said of the source itself.
    fn split(&self, mut own: HostEdit, edit: Result<Edit, Unread>) -> Result<(HostEdit, Option<Edit>)> {
        let HostObjects { after, offline, .. } = self.objects;
        own.resource = self.objects.resource(&own.key);
        own.is_secret = matches!(after.role(&own.object), Role::Instance(_, Ok(served)) if served.handles_secrets);
        let why = match edit {
            Err(unread) if unread.is_forbidden => "you may not read its templates or its content on the host".into(),
            Err(unread) => return Err(unread.into()),
            Ok(Edit { new: Err(failure), .. }) if failure.reason == Reason::ContentUnavailable => {
                failure.message.split(" (here, ").next().unwrap_or_default().to_owned()
            }
            Ok(Edit { new: Err(failure), .. }) => return Ok((HostEdit { failures: vec![failure], ..own }, None)),
            Ok(edit) => {
                // An instance's fingerprint also follows the labels that others have put on it.
                let inputs = |Placed { draft, .. }: &Placed| {
                    (draft.key.is_plain().then(|| draft.revision.fingerprint()), draft.inputs.clone())
                };
                own.has_other_inputs =
                    own.stored.is_some() && edit.old.as_ref().map(inputs) != edit.placed().map(inputs);
                own.is_secret |= !own.key.is_plain() && edit.old.as_ref().is_some_and(|old| old.draft.handles_secrets);
                // Without overrides, expressions and charts, every member gets the same.
                let spec = &own.object["spec"];
                let is_uniform = own.key.is_plain() && spec["expand"] != true && spec["overrides"][0].is_null();
                if let Some(new) =
                    edit.placed().filter(|it| is_uniform && it.placements.is_empty() && !it.draft.has_charts())
                {
                    let problems = new.draft.render(&unlabelled(""), None, offline, None).problems;
                    own.failures.extend(problems.iter().map(|it| Failure::new(it.failure.reason, describe(it))));
                }
                own.gaps.clone_from(&edit.gaps);
                return Ok((own, Some(edit)));
            }
        };
        own.gaps.push(format!("what is created, changed or deleted in members is unknown: {why}"));
        own.has_other_inputs = own.stored.is_some() && !offline.objects.is_empty();
        Ok((own, None))
    }
}
