//! Follows every kind of source, and keeps all sources as the host stores them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Weak},
    time::Instant,
};

use serde_json::Value;

use super::{
    agenda::{Action, Agenda, HostFeed},
    history::History,
    kinds::{ServedKinds, SourceKind},
    source_entry::{SharedParts, SourceEntry},
    status_counts::StatusCounts,
    supplies::Supplies,
    templates::Templates,
};
use crate::{
    api::{CLUSTER_FEDERATED_RESOURCE, FEDERATED_RESOURCE, Reason, SourceStatus},
    content::CurrentSettings,
    model::{Failure, GroupKind, Meta, Refusal, Resource, SourceKey},
    plan::{self, Lifecycle, Source, Tags},
    render::Revision,
    runtime::{Event, Offload},
    source::{Reference, status_of},
    telemetry::Metrics,
};

pub struct SourceStore {
    kinds: BTreeMap<GroupKind, SourceKind>,
    entries: HashMap<SourceKey, Box<SourceEntry>>,
    sorted: BTreeSet<SourceKey>,
    status_counts: StatusCounts,
    shared: SharedParts,
    tags: Tags,
}

/// What the other parts must hear of.
pub enum SourceChange {
    /// A new version of the source's object. `listed` says that it came with a list.
    Observed {
        key: SourceKey,
        edited: bool,
        listed: bool,
    },
    /// It is gone from the host.
    Dropped(Box<Source>),
    /// The kind's list is complete.
    Listed(GroupKind),
    ListFailed(GroupKind),
    /// The host answers 404 for the kind of this definition.
    NotServed(Arc<str>),
}

impl SourceStore {
    pub fn new(offload: Offload, agenda: &mut Agenda) -> Self {
        let plain = [FEDERATED_RESOURCE, CLUSTER_FEDERATED_RESOURCE].map(Resource::own);
        let kinds = plain.map(|resource| (resource.kind.clone(), SourceKind::follow(resource, None, agenda))).into();
        let (entries, sorted, status_counts, tags) = Default::default();
        Self { kinds, entries, sorted, status_counts, shared: SharedParts::new(offload), tags }
    }

    /// The registered members, by which a stored status is unfolded.
    pub fn set_tags(&mut self, tags: Tags) {
        self.tags = tags;
    }

    /// Whether some revision is being built on another thread.
    pub fn is_building(&self) -> bool {
        self.entries.values().any(|entry| entry.is_building())
    }

    pub fn get(&self, key: &SourceKey) -> Option<&Source> {
        self.entries.get(key).map(|entry| &entry.source)
    }

    pub fn get_mut(&mut self, key: &SourceKey) -> Option<&mut Source> {
        self.entries.get_mut(key).map(|entry| &mut entry.source)
    }

    pub fn entry_mut(&mut self, key: &SourceKey) -> Option<(&mut SourceEntry, &Resource)> {
        Some((self.entries.get_mut(key)?, self.kinds.get(key.kind())?.resource()))
    }

    pub fn references(&self, key: &SourceKey) -> &[Reference] {
        self.entries.get(key).map_or(&[], |entry| entry.references())
    }

    pub fn keys(&self) -> impl Iterator<Item = &SourceKey> {
        self.sorted.iter()
    }

    /// In no order.
    pub fn all(&self) -> impl Iterator<Item = &Source> {
        self.entries.values().map(|entry| &entry.source)
    }

    /// In no order.
    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Source> {
        self.entries.values_mut().map(|entry| &mut entry.source)
    }

    pub fn of_kind<'a>(&'a self, kind: &'a GroupKind) -> impl Iterator<Item = &'a SourceEntry> {
        let onwards = self.sorted.range(SourceKey::new(kind.clone(), "", "")..);
        onwards.take_while(move |key| key.kind() == kind).filter_map(|key| Some(&**self.entries.get(key)?))
    }

    pub fn kind(&self, kind: &GroupKind) -> Option<&SourceKind> {
        self.kinds.get(kind)
    }

    pub fn is_listed(&self) -> bool {
        self.kinds.values().all(SourceKind::is_listed)
    }

    pub fn handle_event(
        &mut self,
        id: &GroupKind,
        event: Event,
        templates: &mut Templates,
        agenda: &mut Agenda,
    ) -> Vec<SourceChange> {
        let mut changes = Vec::new();
        let Some(kind) = self.kinds.get_mut(id) else { return changes };
        let key = |object: &Value| SourceKey::new(id.clone(), object.namespace(), object.name());
        match &event {
            Event::Listing => {
                kind.start_list();
                let entries = self.entries.values_mut().filter(|entry| entry.source.key.kind() == id);
                entries.for_each(|entry| entry.metadata.start_list());
            }
            Event::Listed(object) | Event::Changed(object) => {
                let key = key(object);
                let listed = matches!(event, Event::Listed(_));
                if self.entries.get(&key).is_some_and(|entry| !entry.continues_in(object, listed)) {
                    changes.extend(self.remove(&key, templates, agenda));
                }
                changes.extend(self.observe(key, object, listed, templates, agenda));
            }
            Event::Deleted(object) => changes.extend(self.remove(&key(object), templates, agenda)),
            Event::Synced => {
                kind.finish_list();
                let epoch = kind.epoch();
                let missing = self.of_kind(id).filter(|entry| entry.epoch != epoch);
                let missing: Vec<_> = missing.map(|entry| entry.source.key.clone()).collect();
                changes.extend(missing.iter().filter_map(|key| self.remove(key, templates, agenda)));
                changes.push(SourceChange::Listed(id.clone()));
            }
            // A new CRD answers 404 for a moment. One that was deleted is noticed by serving it again.
            Event::Failed(refusal) if refusal.code() == Some(404) => {
                changes.extend(kind.definition().cloned().map(SourceChange::NotServed));
            }
            Event::Failed(refusal) => {
                changes.extend(kind.fail_list(refusal).then(|| SourceChange::ListFailed(id.clone())));
            }
        }
        self.retire_if_empty(id, agenda);
        changes
    }

    /// Takes the kinds that definitions serve. Returns the instances whose definition has changed.
    pub fn set_instance_kinds(
        &mut self,
        ServedKinds { mut served, undecided }: ServedKinds,
        agenda: &mut Agenda,
    ) -> Vec<SourceKey> {
        let mut redefined = Vec::new();
        let decided = |id: &&GroupKind| served.contains_key(id) || !undecided.contains(id);
        for id in self.kinds.keys().filter(decided).cloned().collect::<Vec<_>>() {
            if self.kinds.get_mut(&id).is_some_and(|kind| kind.configure(served.remove(&id), agenda)) {
                redefined.extend(self.of_kind(&id).map(|entry| entry.source.key.clone()));
            }
            self.retire_if_empty(&id, agenda);
        }
        for (id, (resource, config)) in served {
            self.kinds.insert(id, SourceKind::follow(resource, Some(config), agenda));
        }
        redefined
    }

    /// Takes whether the kind's CRD is being deleted. Returns the sources for which that is news.
    pub fn handle_uninstall(
        &mut self,
        id: &GroupKind,
        going: Result<bool, Refusal>,
        now: Instant,
        agenda: &mut Agenda,
    ) -> Vec<SourceKey> {
        let Some(kind) = self.kinds.get_mut(id) else { return Vec::new() };
        let (mut keys, life) = kind.handle_uninstall(going, now, agenda);
        keys.retain(|key| {
            let source = self.get_mut(key);
            let waiting = source.filter(|it| matches!(it.life, Lifecycle::CheckingUninstall(_)) && it.life != life);
            waiting.map(|source| source.life = life.clone()).is_some()
        });
        keys
    }

    pub fn retry_uninstall(&mut self, id: &GroupKind, agenda: &mut Agenda) {
        if let Some(kind) = self.kinds.get_mut(id) {
            kind.retry_uninstall(|key| self.entries.get(key).is_some_and(|entry| entry.source.is_deleting()), agenda);
        }
    }

    /// Has the revision built again by the next [`Self::build`].
    pub fn mark_stale(&mut self, key: &SourceKey) {
        self.entries.get_mut(key).into_iter().for_each(|entry| entry.mark_stale());
    }

    /// Builds the source's revision if one of its inputs has changed.
    pub fn build(&mut self, key: &SourceKey, supplies: &mut Supplies<'_>, metrics: &Metrics) {
        let (config, entry) = (self.kinds.get(key.kind()).and_then(SourceKind::config), self.entries.get_mut(key));
        let cause = entry.and_then(|entry| entry.build(config, supplies, &mut self.shared));
        cause.inspect(|cause| metrics.repropagation(cause, 1));
    }

    /// Gives the source what is known of its stored revisions.
    pub fn resolve_history(
        &mut self,
        key: &SourceKey,
        history: &mut History,
        templates: &mut Templates,
        agenda: &mut Agenda,
    ) {
        let Some(SourceEntry { source, material, .. }) = self.entries.get_mut(key).map(|entry| &mut **entry) else {
            return;
        };
        let frame = |source: &Source| {
            let compiled =
                self.kinds.get(key.kind()).and_then(SourceKind::config).map(|it| it.compiled.clone()).transpose()?;
            let unread = || Failure::new(Reason::Invalid, "the source's settings cannot be read");
            Ok(CurrentSettings::new(
                source.spec.settings.as_deref().ok_or_else(unread)?,
                compiled.as_ref().map(|it| &*it.blueprint),
            ))
        };
        history.resolve(source, material.as_ref(), frame, templates, agenda);
    }

    pub fn handle_built(
        &mut self,
        (key, ticket): (&SourceKey, &Weak<()>),
        built: Result<Revision, Failure>,
        templates: &Templates,
        metrics: &Metrics,
    ) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let is_read = !built.as_ref().is_err_and(|failure| failure.reason == Reason::ContentUnavailable);
        (0..entry.archives()).for_each(|_| metrics.content_fetched("archive", is_read));
        let cause = entry.handle_built(ticket, built, templates, &mut self.shared);
        cause.inspect(|cause| metrics.repropagation(cause, 1));
    }

    /// Takes the status that the host stores.
    pub fn set_status(&mut self, key: &SourceKey, mut status: SourceStatus) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        status.clusters.shrink_to_fit();
        status.conditions.shrink_to_fit();
        self.status_counts.replace(key.kind(), Some(&entry.source.status), Some(&status));
        entry.source.status = status;
    }

    pub fn publish_metrics(&mut self, metrics: &Metrics) {
        self.status_counts.publish(metrics);
    }

    fn observe(
        &mut self,
        key: SourceKey,
        object: &Value,
        listed: bool,
        templates: &mut Templates,
        agenda: &mut Agenda,
    ) -> Option<SourceChange> {
        let kind = self.kinds.get_mut(key.kind())?;
        let entry = self.entries.entry(key.clone()).or_insert_with(|| {
            self.sorted.insert(key.clone());
            self.status_counts.replace(key.kind(), None, Some(&SourceStatus::default()));
            Box::new(SourceEntry::new(key, object.uid()))
        });
        entry.epoch = kind.epoch();
        let update = entry.observe(object, kind.config(), &mut self.shared, templates, agenda)?;
        // The stored key, so that queues share its memory.
        let key = entry.source.key.clone();
        if update.deleted {
            kind.check_uninstall(key.clone(), agenda);
        }
        let (mut status, record) = (status_of(object), entry.source.record.stored());
        plan::unfold(&mut status, &self.tags, |name| record.members.is_empty() || record.has_member(name));
        self.set_status(&key, status);
        Some(SourceChange::Observed { key, edited: update.edited, listed })
    }

    fn remove(&mut self, key: &SourceKey, templates: &mut Templates, agenda: &mut Agenda) -> Option<SourceChange> {
        let entry = self.entries.remove(key)?;
        self.sorted.remove(key);
        self.status_counts.replace(key.kind(), Some(&entry.source.status), None);
        templates.unsubscribe(key, entry.references(), &[], agenda);
        Some(SourceChange::Dropped(Box::new(entry.source)))
    }

    /// A kind that no definition serves is followed until its last instance goes, so no finalizer is stranded.
    fn retire_if_empty(&mut self, id: &GroupKind, agenda: &mut Agenda) {
        let config = self.kinds.get(id).and_then(SourceKind::config);
        if config.is_some_and(|config| config.definition.is_none()) && self.of_kind(id).next().is_none() {
            self.kinds.remove(id);
            agenda.push(Action::Unfollow(HostFeed::Sources(id.clone())));
            self.status_counts.forget_kind(id);
        }
    }
}
