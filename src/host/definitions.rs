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
    building::CompileResult,
    causes::condition,
    crd::{CrdJob, Served},
    definition_entry::{DefinitionEntry, InstanceCounts},
    events,
    kinds::{ServedKinds, SourceKind},
    nesting::Nesting,
    sources::SourceStore,
    write::{Write, WriteBody, WriteTarget},
    writer::{Lane, Writer},
};
use crate::{
    api::{FEDERATED_DEFINITION, Reason},
    model::{GroupKind, Hash, Meta, Resource, SourceKey, TreeLimits},
    plan::{Now, Unread},
    runtime::{Event, Relist},
    telemetry::{FleetSeries, Metrics},
};

#[derive(Default)]
pub struct DefinitionRegistry {
    all: BTreeMap<Arc<str>, DefinitionEntry>,
    listed: bool,
    relist: Relist<Arc<str>>,
    /// Something has happened that may let a definition go a step further.
    must_advance: bool,
    /// What instances are given may have changed.
    must_publish: bool,
    kinds_changed: bool,
    /// What the metrics were last told.
    problems: BTreeMap<Reason, i64>,
}

impl DefinitionRegistry {
    pub fn is_listed(&self) -> bool {
        self.listed
    }

    /// Whether every definition's kind is known to be served, or not to be.
    pub fn are_settled(&self) -> bool {
        self.listed && !self.must_advance && self.all.values().all(|entry| entry.is_settled() && !entry.is_in_flux())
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

    pub fn handle_event(&mut self, event: Event, limits: TreeLimits, writer: &mut Writer) {
        match event {
            Event::Listing => {
                self.relist.start(self.all.keys().cloned());
                self.all.values_mut().for_each(DefinitionEntry::start_list);
            }
            Event::Listed(object) | Event::Changed(object) => self.observe(&object, limits, writer),
            Event::Deleted(object) => self.remove(object.name(), writer),
            Event::Synced => {
                self.listed = true;
                self.relist.finish().iter().for_each(|name| self.remove(name, writer));
            }
            Event::Failed(_) => {}
        }
    }

    /// Has what has changed compiled and served, and puts it into effect. Returns all kinds, if any has changed.
    pub fn advance(&mut self, writer: &mut Writer, agenda: &mut Agenda) -> Option<ServedKinds> {
        std::mem::take(&mut self.must_advance).then_some(())?;
        let nesting = Nesting::new(&self.all);
        let plan = |(name, entry): (_, &DefinitionEntry)| {
            let related = nesting.of(name);
            (related.iter().map(|it| it.name().clone()).collect::<Vec<_>>(), entry.compile_job(&related, false))
        };
        let (related, jobs): (Vec<_>, Vec<_>) = self.all.iter().map(plan).unzip();
        let mut answered = BTreeSet::new();
        for ((name, entry), job) in self.all.iter_mut().zip(jobs) {
            if let Some(result) = entry.result_of(job, agenda) {
                entry.set_compiled(result, agenda);
                answered.extend(entry.current_answer().map(|_| name.clone()));
            }
        }
        for (name, related) in self.all.keys().cloned().collect::<Vec<_>>().into_iter().zip(related) {
            let is_ready = related.iter().all(|other| answered.contains(other));
            if self.publish(&name, &related, is_ready, agenda) == Some(true) {
                (self.must_publish, self.kinds_changed) = (true, true);
                writer.request(WriteTarget::Definition(name), Lane::Fleet);
            }
        }
        std::mem::take(&mut self.must_publish).then(|| self.served(writer))
    }

    pub fn handle_compiled(&mut self, name: &str, id: Hash, result: Option<CompileResult>) {
        self.all.get_mut(name).into_iter().for_each(|entry| entry.handle_compiled(id, result.clone()));
        self.must_advance = true;
    }

    /// Has the host's CRD checked against the definition.
    pub fn serve(&mut self, name: &str, agenda: &mut Agenda) {
        self.all.get_mut(name).into_iter().for_each(|entry| entry.serve(agenda));
    }

    pub fn handle_serve_timer(&mut self, name: &str, agenda: &mut Agenda) {
        self.all.get_mut(name).into_iter().for_each(|entry| entry.handle_serve_timer(agenda));
    }

    pub fn handle_served(&mut self, job: CrdJob, served: Served, now: Instant, agenda: &mut Agenda) {
        if let Some(entry) = self.all.get_mut(&job.definition) {
            self.must_advance |= entry.handle_served(job, served, now, agenda);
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
            writer.request(WriteTarget::Definition(name.clone()), Lane::Fleet);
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
            writer.request(WriteTarget::Definition(name), Lane::Fleet);
        }
    }

    /// What the definition needs written, now that its turn has come.
    pub fn next_write(&self, name: &Arc<str>, sources: &SourceStore, writer: &Writer, now: Now) -> Option<Write> {
        let (entry, target) = (self.all.get(name)?, WriteTarget::Definition(name.clone()));
        let (metadata, resource) = (entry.metadata(), Resource::own(FEDERATED_DEFINITION));
        let nested_by = metadata.deleting.then(|| self.nested_by(name, sources)).flatten();
        let wants_finalizer = !metadata.deleting || !self.is_spent(entry, sources) || nested_by.is_some();
        if metadata.deleting && !metadata.finalizer {
            return None;
        }
        if wants_finalizer != metadata.finalizer && writer.may_write(&target, false, now.instant) {
            return Some(Write::new(target, resource, metadata, WriteBody::Finalizer(wants_finalizer)));
        }
        if !writer.may_write(&target, true, now.instant) {
            return None;
        }
        let kind = entry.served_kind().and_then(|kind| sources.kind(kind));
        let status = entry.status(kind, self.count_instances(entry, sources), nested_by, now)?;
        let notice = events::of_conditions(&entry.stored().conditions, &status.conditions);
        Some(Write::new(target, resource, metadata, WriteBody::DefinitionStatus(status)).with_events(notice, now))
    }

    pub fn handle_written(&mut self, name: &str, write: Write, reply: &Value) {
        if let Some(entry) = self.all.get_mut(name) {
            entry.handle_written(write, reply);
        }
    }

    pub fn publish_metrics(&mut self, sources: &SourceStore, metrics: &Metrics) {
        let mut problems = BTreeMap::new();
        for reason in self.all.values().filter_map(|entry| problem(entry, sources)) {
            *problems.entry(reason).or_default() += 1;
        }
        for reason in self.problems.keys().chain(problems.keys()).filter(|_| problems != self.problems) {
            let count = problems.get(reason).copied().unwrap_or(0);
            metrics.set_fleet_series(&FleetSeries::DefinitionProblem(*reason), count);
        }
        self.problems = problems;
    }

    fn observe(&mut self, object: &Value, limits: TreeLimits, writer: &mut Writer) {
        let name: Arc<str> = object.name().into();
        self.relist.saw(&name);
        if self.all.get(&name).is_some_and(|entry| *entry.metadata().uid != *object.uid()) {
            self.remove(&name, writer);
        }
        let entry = self.all.entry(name.clone()).or_insert_with(|| DefinitionEntry::new(name.clone()));
        let before = entry.served_crd();
        if let Some(edited) = entry.observe(object, limits) {
            self.must_advance |= edited || entry.served_crd() != before;
            self.kinds_changed |= edited;
            let target = WriteTarget::Definition(name);
            writer.reset(&target);
            writer.request(target, Lane::Fleet);
        }
    }

    fn remove(&mut self, name: &str, writer: &mut Writer) {
        if let Some((name, _)) = self.all.remove_entry(name) {
            (self.must_advance, self.must_publish, self.kinds_changed) = (true, true, true);
            writer.reset(&WriteTarget::Definition(name));
        }
    }

    /// `is_ready` says that the host has answered for the CRDs of all that are `related`. True if anything is news.
    fn publish(&mut self, name: &str, related: &[Arc<str>], is_ready: bool, agenda: &mut Agenda) -> Option<bool> {
        let related: Vec<_> = related.iter().filter_map(|other| self.all.get(other)).collect();
        let meets_refusal = is_ready && related.iter().any(|it| **it.name() != *name && it.refusal().is_some());
        let job = self.all.get(name).filter(|_| meets_refusal).map(|entry| entry.compile_job(&related, true));
        let entry = self.all.get_mut(name)?;
        Some(match job.map_or(Some(None), |job| entry.result_of(job, agenda)) {
            Some(recompiled) if is_ready => entry.publish(recompiled),
            _ => entry.defer(),
        })
    }

    fn served(&self, writer: &mut Writer) -> ServedKinds {
        let mut kinds = ServedKinds::default();
        for (name, entry) in &self.all {
            kinds.served.extend(entry.given().map(|given| (given.0.kind.clone(), given.clone())));
            kinds.undecided.extend(entry.kinds().filter(|_| entry.may_carry_on()).cloned());
            // What nested it may have gone or changed.
            if entry.metadata().deleting {
                writer.request(WriteTarget::Definition(name.clone()), Lane::Fleet);
            }
        }
        kinds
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
        if self.must_advance || entry.is_in_flux() {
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

/// What holds a definition back, unless its instances or `fedsync_host_ready` show that.
fn problem(entry: &DefinitionEntry, sources: &SourceStore) -> Option<Reason> {
    let conditions = &entry.stored().conditions;
    let Some(unready) = condition(conditions, "Ready", "False") else {
        return condition(conditions, "Reconciling", "True")?.known_reason();
    };
    let is_shown = entry.served_kind().is_some_and(|kind| {
        sources.of_kind(kind).next().is_some() || sources.kind(kind).is_some_and(|kind| kind.failure().is_some())
    });
    unready.known_reason().filter(|_| !is_shown)
}
