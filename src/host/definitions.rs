//! Follows `FederatedDefinition`s: compiles them, has their CRDs served, and hands them to their instances.
//!
//! A definition takes effect only once the host serves its CRD. Until then the last one stands.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use serde_json::Value;

use super::{
    agenda::Agenda,
    crd::{Job, Served},
    definition_entry::{DefinitionEntry, InstanceCounts},
    events,
    kinds::{InstanceConfig, SourceKind},
    sources::SourceStore,
    write::{Change, Target, Write},
    writer::{Lane, Writer},
};
use crate::{
    api::FEDERATED_DEFINITION,
    model::{GroupKind, Meta, Resource, SourceKey},
    plan::{Now, Unread},
    runtime::Event,
    source::{self, CompiledDefinitions},
};

#[derive(Default)]
pub struct DefinitionRegistry {
    all: BTreeMap<Arc<str>, DefinitionEntry>,
    listed: bool,
    /// While a list is under way: those that it has not named yet.
    unseen: BTreeSet<Arc<str>>,
    must_compile: bool,
    must_publish: bool,
    kinds_changed: bool,
}

impl DefinitionRegistry {
    pub fn is_listed(&self) -> bool {
        self.listed
    }

    /// Whether every definition's kind is known to be served, or not to be.
    pub fn are_settled(&self) -> bool {
        self.listed && !self.must_compile && !self.must_publish && self.all.values().all(DefinitionEntry::is_settled)
    }

    /// Instances that may depend on the source, and whose records have not been read yet.
    pub fn unread_dependents(&self, key: &SourceKey, sources: &SourceStore) -> Option<Unread<'_>> {
        let unread = self.all.values().filter_map(|entry| {
            let kind = entry.served_kind().and_then(|kind| sources.kind(kind));
            entry.unread_instances(kind).filter(|_| entry.may_depend_on(key))
        });
        unread.max_by_key(|unread| unread.stuck)
    }

    /// Every kind that a definition names or still serves, if that may have changed since the last call.
    pub fn take_kinds(&mut self) -> Option<BTreeSet<GroupKind>> {
        std::mem::take(&mut self.kinds_changed)
            .then(|| self.all.values().flat_map(DefinitionEntry::kinds).cloned().collect())
    }

    pub fn handle_event(&mut self, event: Event, writer: &mut Writer) {
        match event {
            Event::Listing => self.unseen = self.all.keys().cloned().collect(),
            Event::Listed(object) | Event::Changed(object) => self.observe(&object, writer),
            Event::Deleted(object) => self.remove(object.name(), writer),
            Event::Synced => {
                self.listed = true;
                std::mem::take(&mut self.unseen).iter().for_each(|name| self.remove(name, writer));
            }
            Event::Failed(_) => {}
        }
    }

    /// Compiles what has changed. Once the host has answered for every CRD, returns all kinds that are served.
    pub fn advance(
        &mut self,
        writer: &mut Writer,
        agenda: &mut Agenda,
    ) -> Option<BTreeMap<GroupKind, (Resource, InstanceConfig)>> {
        if std::mem::take(&mut self.must_compile) {
            let mut compiled = self.compile(|_| false);
            self.all.iter_mut().for_each(|(name, entry)| entry.set_compiled(compiled.remove(&**name), agenda));
            (self.must_publish, self.kinds_changed) = (true, true);
        }
        if !self.must_publish || self.all.values().any(|entry| entry.current_answer().is_none()) {
            return None;
        }
        (self.must_publish, self.kinds_changed) = (false, true);
        let refused = |entry: &DefinitionEntry| entry.refusal().is_some();
        let mut recompiled = if self.all.values().any(refused) { self.compile(refused) } else { BTreeMap::new() };
        let mut served = BTreeMap::new();
        for (name, entry) in &mut self.all {
            served.extend(entry.publish(recompiled.remove(&**name)).map(|it| (it.0.kind.clone(), it)));
            writer.request(Target::Definition(name.clone()), Lane::Fleet);
        }
        Some(served)
    }

    /// Has the host's CRD checked against the definition.
    pub fn serve(&mut self, name: &str, agenda: &mut Agenda) {
        self.all.get_mut(name).into_iter().for_each(|entry| entry.serve(agenda));
    }

    pub fn handle_serve_timer(&mut self, name: &str, agenda: &mut Agenda) {
        self.all.get_mut(name).into_iter().for_each(|entry| entry.handle_serve_timer(agenda));
    }

    pub fn handle_served(&mut self, job: Job, served: Served, now: Instant, agenda: &mut Agenda) {
        if let Some(entry) = self.all.get_mut(&job.definition) {
            let before = entry.served_crd();
            self.must_publish |= entry.handle_served(job, served, now, agenda);
            self.must_compile |= entry.serves_other_than(&before);
        }
    }

    /// The instances of `kind` have changed, so its definition's counts may have.
    pub fn recount(
        &mut self,
        kind: &GroupKind,
        sources: &SourceStore,
        writer: &mut Writer,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        let name = sources.kind(kind).and_then(SourceKind::definition);
        let Some(entry) = name.and_then(|name| self.all.get_mut(name)) else { return };
        if !entry.metadata().deleting || sources.of_kind(kind).next().is_some() {
            return entry.count_later(now, agenda);
        }
        // Those that it nests may have been waiting for this too.
        for (name, _) in self.all.iter().filter(|(_, entry)| entry.metadata().deleting) {
            writer.request(Target::Definition(name.clone()), Lane::Fleet);
        }
    }

    /// While sources wait to be planned, the counts would be of a passing state, so they are put off.
    pub fn handle_count_timer(
        &mut self,
        name: Arc<str>,
        planning: bool,
        writer: &mut Writer,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        let Some(entry) = self.all.get_mut(&name) else { return };
        entry.handle_count_timer();
        if planning {
            entry.count_later(now, agenda);
        } else {
            writer.request(Target::Definition(name), Lane::Fleet);
        }
    }

    /// What the definition needs written, now that its turn has come.
    pub fn next_write(&self, name: &Arc<str>, sources: &SourceStore, writer: &Writer, now: Now) -> Option<Write> {
        let (entry, target) = (self.all.get(name)?, Target::Definition(name.clone()));
        let (metadata, resource) = (entry.metadata(), Resource::own(FEDERATED_DEFINITION));
        let nested_by = metadata.deleting.then(|| self.nested_by(name, sources)).flatten();
        let wants_finalizer = !metadata.deleting || !self.is_spent(entry, sources) || nested_by.is_some();
        if metadata.deleting && !metadata.finalizer {
            return None;
        }
        if wants_finalizer != metadata.finalizer && writer.may_write(&target, false, now.instant) {
            return Some(Write::new(target, resource, metadata, Change::Finalizer(wants_finalizer)));
        }
        if !writer.may_write(&target, true, now.instant) {
            return None;
        }
        let kind = entry.served_kind().and_then(|kind| sources.kind(kind));
        let status = entry.status(kind, self.count_instances(entry, sources), nested_by, now)?;
        let notice = events::of_conditions(&entry.stored().conditions, &status.conditions);
        Some(Write::new(target, resource, metadata, Change::DefinitionStatus(status)).with_events(notice, now))
    }

    pub fn handle_written(&mut self, name: &str, write: Write, reply: &Value) {
        if let Some(entry) = self.all.get_mut(name) {
            entry.handle_written(write, reply);
        }
    }

    fn observe(&mut self, object: &Value, writer: &mut Writer) {
        let name: Arc<str> = object.name().into();
        self.unseen.remove(&name);
        if self.all.get(&name).is_some_and(|entry| *entry.metadata().uid != *object.uid()) {
            self.remove(&name, writer);
        }
        let entry = self.all.entry(name.clone()).or_insert_with(|| DefinitionEntry::new(name.clone()));
        let before = entry.served_crd();
        if let Some(edited) = entry.observe(object) {
            self.must_compile |= edited || entry.serves_other_than(&before);
            let target = Target::Definition(name);
            writer.reset(&target);
            writer.request(target, Lane::Fleet);
        }
    }

    fn remove(&mut self, name: &str, writer: &mut Writer) {
        if let Some((name, _)) = self.all.remove_entry(name) {
            self.must_compile = true;
            writer.reset(&Target::Definition(name));
        }
    }

    fn compile(&self, refused: impl Fn(&DefinitionEntry) -> bool) -> CompiledDefinitions {
        let mut all: Vec<_> = self.all.values().map(|entry| (entry, entry.served_crd())).collect();
        all.sort_by_key(|(entry, _)| entry.rank());
        source::compile(&all.iter().map(|(entry, crd)| entry.input(crd, refused(entry))).collect::<Vec<_>>())
    }

    /// Being deleted, and known to have no instances.
    fn is_spent(&self, entry: &DefinitionEntry, sources: &SourceStore) -> bool {
        entry.metadata().deleting && self.count_instances(entry, sources).is_some_and(|counts| counts.all == 0)
    }

    /// A definition in use that nests this one, however deeply. If this one went, the outer one's template
    /// would read as a plain object, and the copies that it expands to would be pruned.
    fn nested_by<'a>(&'a self, name: &'a str, sources: &SourceStore) -> Option<&'a str> {
        let (mut pending, mut seen) = (vec![name], BTreeSet::from([name]));
        while let Some(inner) = pending.pop() {
            let Some(kind) = self.all.get(inner).and_then(DefinitionEntry::served_kind) else { continue };
            for (outer, entry) in self.all.iter().filter(|(_, entry)| entry.nests(kind)) {
                if seen.insert(outer) {
                    if !self.is_spent(entry, sources) {
                        return Some(outer);
                    }
                    pending.push(outer);
                }
            }
        }
        None
    }

    /// `None` if they are not known.
    fn count_instances(&self, entry: &DefinitionEntry, sources: &SourceStore) -> Option<InstanceCounts> {
        if self.must_compile || self.must_publish {
            return None;
        }
        let Some(kind) = entry.served_kind() else {
            return entry.current_answer().is_some_and(|served| served.known).then(InstanceCounts::default);
        };
        sources.kind(kind).filter(|kind| kind.is_listed())?;
        Some(sources.of_kind(kind).fold(InstanceCounts::default(), |counts, instance| InstanceCounts {
            all: counts.all + 1,
            updated: counts.updated + u32::from(instance.is_updated()),
        }))
    }
}
