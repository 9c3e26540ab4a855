//! One `FederatedDefinition`: its spec, what the host says of its CRD, and what its instances were given.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    agenda::{Agenda, Timer},
    building::{Compile, CompileInput, CompileResult},
    compilations::Compilations,
    crd::{self, CrdJob, Served},
    crd_tracker::CrdTracker,
    kinds::{InstanceConfig, SourceKind},
    metadata::Metadata,
    write::{Write, WriteBody},
};
use crate::{
    api::{Class, DefinitionStatus, DeletionPolicy, Reason, marks},
    definition::{crd_name, kind_of},
    model::{Failure, GroupKind, Hash, Meta, Resource, SourceKey, TreeLimits, canonical},
    plan::{Conditions, Now, Unread, Why},
    source::{Cleanup, Compiled, Cost, status_of, template_kinds},
};

/// How long instance counts may lag.
const COUNT_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct DefinitionEntry {
    name: Arc<str>,
    metadata: Metadata,
    generation: i64,
    created: String,
    /// As JSON. Of one that is too large, only what names its kind.
    spec: Arc<[u8]>,
    spec_hash: Hash,
    /// The memory that compiling it takes.
    peak: usize,
    too_large: Option<Failure>,
    /// The CRD that the spec names; empty if none.
    crd: String,
    /// The kind that the spec names.
    kind: Option<GroupKind>,
    /// The kinds of its templates, among which may be those of other definitions, each with the name of its CRD then.
    uses: Vec<(GroupKind, String)>,
    cleanup: Cleanup,
    allow_breaking: bool,
    stored: DefinitionStatus,
    compiled: Option<Result<Arc<Compiled>, Failure>>,
    crd_tracker: CrdTracker,
    /// Where its instances are.
    resource: Option<Resource>,
    /// What its instances were last given, and for which generation.
    published: Option<(i64, Result<Arc<Compiled>, Failure>)>,
    given: Option<(Resource, InstanceConfig)>,
    compilations: Compilations,
    /// A change is on its way to its instances.
    in_flux: bool,
    count_due: bool,
}

/// How many instances a definition has, and how many of them are Synced at the current revision.
#[derive(Debug, Clone, Copy, Default)]
pub struct InstanceCounts {
    pub all: u32,
    pub updated: u32,
}

impl DefinitionEntry {
    pub fn new(name: Arc<str>) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    pub fn stored(&self) -> &DefinitionStatus {
        &self.stored
    }

    /// The kind that the host serves for it.
    pub fn served_kind(&self) -> Option<&GroupKind> {
        self.resource.as_ref().map(|resource| &resource.kind)
    }

    /// The CRD that has served it so far; empty if none.
    pub fn served_crd(&self) -> String {
        self.resource.as_ref().map_or_else(|| self.stored.crd.clone(), crd::name)
    }

    /// The CRD that its spec names; empty if none.
    pub fn crd(&self) -> &str {
        &self.crd
    }

    /// The CRDs that would serve the kinds of its templates, if definitions did.
    pub fn nested_crds(&self) -> impl Iterator<Item = &str> {
        self.uses.iter().map(|(_, crd)| &**crd)
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn is_in_flux(&self) -> bool {
        self.in_flux
    }

    /// Whether instances of its kind keep what they have, since it may be about to serve them. If it says
    /// `Orphan` they do not: what they have may be the policy of a definition that it has replaced.
    pub fn may_carry_on(&self) -> bool {
        (self.in_flux || !self.is_settled()) && self.cleanup.policy == DeletionPolicy::Delete
    }

    pub fn kinds(&self) -> impl Iterator<Item = &GroupKind> {
        self.kind.iter().chain(self.served_kind())
    }

    /// Whether it may have instances that have not been listed. `kind` is the one that it serves.
    pub fn unread_instances(&self, kind: Option<&SourceKind>) -> Option<Unread<'_>> {
        let (unread, stuck) = match kind {
            Some(kind) => (!kind.is_listed(), kind.failure().is_some()),
            None if self.resource.is_some() => (true, false),
            None => (!self.is_settled() && !self.stored.crd.is_empty(), self.crd_tracker.last_answer().is_some()),
        };
        unread.then_some(Unread { definition: &self.name, stuck })
    }

    /// While it is not in effect, its instances go by their records, which may name any source.
    pub fn may_depend_on(&self, key: &SourceKey) -> bool {
        let Some((_, Ok(compiled))) = &self.published else { return true };
        compiled.settings.depends_on.iter().any(|entry| entry.name == key.name())
    }

    pub fn nests(&self, kind: &GroupKind) -> bool {
        self.uses.iter().any(|(used, _)| used == kind)
    }

    /// Whether its kind is known to be served, or not to be.
    pub fn is_settled(&self) -> bool {
        self.crd_tracker.last_answer().is_some_and(|served| served.known)
    }

    /// The host's answer about the CRD as it should be now.
    pub fn current_answer(&self) -> Option<&Served> {
        self.crd_tracker.current_answer()
    }

    /// Why a spec that compiles is not in effect.
    pub fn refusal(&self) -> Option<&Failure> {
        self.current_answer()?.failure.as_ref().filter(|_| matches!(self.compiled, Some(Ok(_))))
    }

    /// Of two definitions of one kind, the lower keeps it: the one that serves it, or else the older.
    pub fn rank(&self) -> (bool, &str) {
        (self.served_crd() != self.crd, &self.created)
    }

    /// The job that compiles it along with `related`. `refusals` says whether the host's refusals of the others count.
    pub fn compile_job(&self, related: &[&Self], refusals: bool) -> Compile {
        let refused =
            |it: &Self| it.too_large.is_some() || (refusals && it.name != self.name && it.refusal().is_some());
        let input = |it: &&Self| CompileInput {
            name: it.name.clone(),
            spec: it.spec.clone(),
            served_crd: it.served_crd(),
            refused: refused(it),
            peak: it.peak,
        };
        let inputs: Vec<_> = related.iter().map(input).collect();
        // Being served by the CRD that it names changes nothing.
        let part = |(it, input): (&&Self, &CompileInput)| {
            let other_crd = if input.served_crd == it.crd { "" } else { &input.served_crd };
            [it.name.as_bytes(), it.spec_hash.as_ref(), other_crd.as_bytes(), &[input.refused.into()]].join(&b'/')
        };
        Compile { definition: self.name.clone(), id: Hash::of_parts(related.iter().zip(&inputs).map(part)), inputs }
    }

    /// The job's result if it is known. Otherwise the job is started, once no other of this definition's runs.
    pub fn result_of(&mut self, job: Compile, agenda: &mut Agenda) -> Option<Option<CompileResult>> {
        if let Some(failure) = &self.too_large {
            return Some(Some(Err(Failure::new(Reason::DefinitionInvalid, &failure.message))));
        }
        self.compilations.result_of(job, agenda)
    }

    pub fn handle_compiled(&mut self, id: Hash, result: Option<CompileResult>) {
        self.compilations.finish(id, result);
    }

    pub fn start_list(&mut self) {
        self.metadata.start_list();
    }

    /// Returns whether it must be compiled again; `None` if this version is known already.
    pub fn observe(&mut self, object: &Value, limits: TreeLimits) -> Option<bool> {
        if !self.metadata.observe(object) {
            return None;
        }
        self.stored = status_of(object);
        let allow_breaking = object.annotation(marks::ALLOW_BREAKING_CHANGES) == Some("true");
        let (spec, text) = (&object["spec"], canonical(&object["spec"]));
        let hash = Hash::of_bytes(&text);
        // After the host was restored, an edit may bring back a generation that stood for another spec.
        if (self.generation, self.allow_breaking, self.spec_hash) == (object.generation(), allow_breaking, hash) {
            return Some(false);
        }
        (self.generation, self.allow_breaking) = (object.generation(), allow_breaking);
        self.created = object.meta("creationTimestamp").into();
        let cost = Cost::of(spec, limits);
        let outline = ["apiVersion", "kind", "group", "scope"].map(|field| (field, spec["schema"][field].as_str()));
        let outline = || canonical(&json!({"schema": Value::from_iter(outline)}));
        (self.spec, self.spec_hash) = (if cost.is_ok() { text } else { outline() }.into(), hash);
        (self.peak, self.too_large) = cost.map_or_else(|failure| (0, Some(failure)), |cost| (cost.peak, None));
        let kind = kind_of(spec).ok();
        self.crd = kind.as_ref().map(|kind| kind.crd_name()).unwrap_or_default();
        self.kind = kind.map(|kind| GroupKind::new(&kind.group, &kind.kind));
        let with_crd = |kind: GroupKind| (kind.clone(), crd_name(&kind.group, &kind.kind));
        self.uses = BTreeSet::from_iter(template_kinds(spec)).into_iter().map(with_crd).collect();
        self.cleanup = Cleanup::read(&spec["federation"]);
        Some(true)
    }

    pub fn set_compiled(&mut self, compiled: Option<Result<Arc<Compiled>, Failure>>, agenda: &mut Agenda) {
        let job = CrdJob {
            definition: self.name.clone(),
            previous: String::new(),
            name: self.crd.clone(),
            wanted: compiled.iter().flatten().next().map(|compiled| compiled.crd.clone()),
            allow_breaking: self.allow_breaking,
            create: !self.metadata.deleting,
        };
        self.compiled = compiled;
        if self.crd_tracker.want(job) {
            self.serve(agenda);
        }
    }

    /// Has the host's CRD checked against the definition, unless that is under way.
    pub fn serve(&mut self, agenda: &mut Agenda) {
        self.crd_tracker.ask(self.served_crd(), agenda);
    }

    pub fn handle_serve_timer(&mut self, agenda: &mut Agenda) {
        self.crd_tracker.handle_timer(self.served_crd(), agenda);
    }

    /// True if the answer is news.
    pub fn handle_served(&mut self, job: CrdJob, served: Served, now: Instant, agenda: &mut Agenda) -> bool {
        if served.known {
            self.resource = served.resource.clone();
        }
        self.crd_tracker.handle_answer(job, served, self.served_crd(), now, agenda)
    }

    /// What its instances have.
    pub fn given(&self) -> Option<&(Resource, InstanceConfig)> {
        self.given.as_ref()
    }

    /// A change of it cannot take effect yet. What is to become of copies does all the same. True if that is news.
    pub fn defer(&mut self) -> bool {
        let given = self.given.as_mut().filter(|(_, config)| config.cleanup != self.cleanup);
        let is_cleaned_otherwise = given.map(|(_, config)| config.cleanup = self.cleanup.clone()).is_some();
        !std::mem::replace(&mut self.in_flux, true) || is_cleaned_otherwise
    }

    /// Puts the spec into effect. `recompiled` is what became of it once the definitions that the host refuses
    /// were left out. True if that is news.
    pub fn publish(&mut self, recompiled: Option<CompileResult>) -> bool {
        let was_in_flux = std::mem::take(&mut self.in_flux);
        let Some(result) = self.refusal().cloned().map(Err).or(recompiled).or(self.compiled.clone()) else {
            return was_in_flux;
        };
        let (name, earlier) = (&self.name, self.published.as_ref().and_then(|(_, result)| result.as_ref().err()));
        if let Some(failure) = result.as_ref().err().filter(|failure| earlier != Some(failure)) {
            let (reason, error) = (failure.reason.as_str(), &*failure.message);
            tracing::warn!(definition = &**name, reason, error, "the definition is not in effect");
        }
        let is_same = |(generation, old): &(i64, CompileResult)| {
            *generation == self.generation && old.as_ref().map(Arc::as_ptr) == result.as_ref().map(Arc::as_ptr)
        };
        let is_published = self.published.as_ref().is_some_and(is_same);
        self.published = Some((self.generation, result.clone()));
        let compiled = result.map_err(|why| Failure::new(why.reason, format!("definition {name}: {}", why.message)));
        let config = InstanceConfig { definition: Some(name.clone()), compiled, cleanup: self.cleanup.clone() };
        let is_given = match (&self.given, &self.resource) {
            (Some((given, old)), Some(resource)) => given == resource && old.is_like(&config),
            (given, resource) => given.is_none() && resource.is_none(),
        };
        self.given = self.resource.clone().map(|resource| (resource, config));
        was_in_flux || !is_published || !is_given
    }

    pub fn count_later(&mut self, now: Instant, agenda: &mut Agenda) {
        if !std::mem::replace(&mut self.count_due, true) {
            agenda.set(now + COUNT_DELAY, Timer::Count(self.name.clone()));
        }
    }

    pub fn handle_count_timer(&mut self) {
        self.count_due = false;
    }

    pub fn handle_written(&mut self, write: Write, reply: &Value) {
        if self.metadata.advance(&write.guard, reply) {
            match write.change {
                WriteBody::Finalizer(wanted) => self.metadata.finalizer = wanted,
                WriteBody::DefinitionStatus(status) => self.stored = status,
                _ => {}
            }
        }
    }

    /// `None` if there is nothing new to say. `nested_by` is a definition that keeps this one from being deleted.
    pub fn status(
        &self,
        kind: Option<&SourceKind>,
        counts: Option<InstanceCounts>,
        nested_by: Option<&str>,
        now: Now,
    ) -> Option<DefinitionStatus> {
        let stored = &self.stored;
        let (generation, result) = self.published.as_ref().filter(|(at, _)| *at == self.generation)?;
        // Ready promises that instances are looked after, so it waits for their list.
        if kind.is_some_and(|kind| !kind.is_listed() && kind.failure().is_none()) {
            return None;
        }
        let failure = result.as_ref().err().or(kind.and_then(SourceKind::failure));
        let maker = Conditions { stored: &stored.conditions, generation: *generation, now };
        let objection = failure.map(|failure| Why::new(failure.reason, &failure.message));
        let mut conditions = vec![maker.unless("Ready", objection.clone())];
        if let Some((failure, why)) = failure.zip(objection) {
            let name = if failure.reason.class() == Class::Terminal { "Stalled" } else { "Reconciling" };
            conditions.push(maker.make(name, "True", why));
        } else if self.metadata.deleting {
            let message = match nested_by {
                Some(outer) => format!("nested by {outer}; it is deleted once no definition nests it"),
                None => "the definition is deleted once it has no instances".into(),
            };
            conditions.push(maker.make("Reconciling", "True", Why::new(Reason::DependentsRemain, message)));
        }
        let compiled = result.as_ref().ok();
        let revision = compiled.map_or(stored.revision.as_str(), |compiled| compiled.blueprint.id());
        let only_counts = stored.revision == revision && stored.conditions == conditions;
        // Counts alone wait for their timer, by when every instance has been planned.
        let counts = counts.filter(|_| !only_counts || !self.count_due);
        let status = DefinitionStatus {
            observed_generation: *generation,
            revision: revision.into(),
            conditions,
            crd: self.served_crd(),
            topological_order: compiled.map_or(&stored.topological_order, |compiled| &compiled.order).clone(),
            instances: counts.map_or(stored.instances, |counts| counts.all),
            updated_instances: counts.map_or(stored.updated_instances, |counts| counts.updated),
        };
        (status != *stored).then_some(status)
    }
}
