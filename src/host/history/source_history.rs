//! One source's dealings with its stored revisions: those that wait to be stored, and those that are loaded.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use compact_str::CompactString;

use super::{
    index::Index,
    jobs::{HistoryTask, Load, Loaded, Snapshot},
    secrets::{RevisionSecret, RevisionStore},
};
use crate::{
    api::Reason,
    content::{Blueprints, CurrentSettings, Material, RevisionIdentity},
    host::templates::Templates,
    model::{Failure, Hash, SourceKey},
    plan::{self, Built, Content, PastRevision, Record, Source},
    runtime::Charge,
    source::{Objects, Reference, not_found},
};

#[derive(Default)]
pub struct SourceHistory {
    /// By revision.
    unstored: BTreeMap<CompactString, Unstored>,
    loads: BTreeMap<CompactString, Loading>,
    /// The Secrets that it follows for those.
    pub followed: Vec<Reference>,
}

struct Unstored {
    snapshot: Arc<Snapshot>,
    state: Attempt,
    /// Of the last attempt.
    failure: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    Due,
    UnderWay,
    Over,
}

#[derive(Default)]
struct Loading {
    needs: Vec<Reference>,
    /// What the last load was started with. Another is needed once any of it has changed.
    basis: Option<(RevisionSecret, CurrentSettings, Vec<Hash>)>,
    /// Of the load that is awaited.
    ticket: Option<Arc<()>>,
    /// It has failed in a way that may pass.
    may_pass: bool,
    _charge: Option<Charge>,
}

/// What one source's history looks at.
pub struct HistoryContext<'a> {
    pub revision_store: &'a RevisionStore,
    pub index: &'a Index,
    pub templates: &'a Templates,
    pub blueprints: &'a Blueprints,
}

impl SourceHistory {
    pub fn is_idle(&self) -> bool {
        self.unstored.is_empty() && self.loads.is_empty()
    }

    pub fn is_storing(&self) -> bool {
        !self.unstored.is_empty()
    }

    pub fn needs(&self) -> Vec<Reference> {
        self.loads.values().flat_map(|loading| loading.needs.clone()).collect()
    }

    /// Returns the stores that are due, and tells the source how that of its own revision stands.
    pub fn store(
        &mut self,
        source: &mut Source,
        material: Option<&Arc<Material>>,
        shared: &HistoryContext<'_>,
    ) -> Vec<HistoryTask> {
        let is_stored = |id: &str| shared.index.find(&source.uid, &shared.revision_store.name(&source.uid, id)).is_ok();
        let own = source.spec.own.revision().zip(material).filter(|_| !source.is_deleting());
        if let Some((own, material)) =
            own.filter(|(own, _)| !self.unstored.contains_key(own.id()) && !is_stored(own.id()))
        {
            let (generation, inputs) = (source.spec.generation, source.spec.own.inputs.clone());
            let (label, essence, material) = (label(source, own.id()), own.essence(), material.clone());
            let snapshot = Arc::new(Snapshot { label, essence, generation, inputs, material });
            self.unstored.insert(own.id().into(), Unstored { snapshot, state: Attempt::Due, failure: None });
        }
        let (own, unlisted) =
            (own.map(|(own, _)| own.id()), shared.index.listed.as_ref().and_then(|it| it.as_ref().err()));
        // One that has failed is tried again only while it is the source's own, or they would pile up in memory.
        self.unstored.retain(|id, it| {
            let has_failed = it.failure.is_some() || unlisted.is_some();
            it.state == Attempt::UnderWay || !(is_stored(id) || (has_failed && own != Some(id)))
        });
        let present = || {
            shared
                .index
                .secrets(&source.uid)
                .iter()
                .flat_map(|it| it.items.keys().filter(|name| !it.leaving.contains(*name)))
                .cloned()
                .collect()
        };
        let due =
            self.unstored.values_mut().filter(|it| it.state == Attempt::Due && shared.index.listed == Some(Ok(())));
        let tasks = due.map(|it| {
            it.state = Attempt::UnderWay;
            HistoryTask::Store(it.snapshot.clone(), present())
        });
        let tasks = tasks.collect();
        let own = own.and_then(|id| self.unstored.get(id));
        let failure = own.and_then(|own| own.failure.as_ref().or(unlisted)).cloned();
        let is_storing =
            own.is_some() || (source.spec.own.revision().is_none() && source.spec.revisions_kept() > Some(0));
        let past = source.spec.past.get_or_insert_default();
        (past.is_storing, past.store_failure) = (is_storing, failure);
        tasks
    }

    /// Returns whether a failure is news.
    pub fn handle_stored(&mut self, snapshot: &Arc<Snapshot>, failure: Option<Failure>) -> bool {
        let id = snapshot.label.revision.as_str();
        let Some(own) = self.unstored.get_mut(id).filter(|own| Arc::ptr_eq(&own.snapshot, snapshot)) else {
            return false;
        };
        let is_news = failure.is_some() && failure != own.failure;
        (own.state, own.failure) = (Attempt::Over, failure);
        if own.failure.is_none() {
            self.unstored.remove(id);
        }
        is_news
    }

    /// Returns the loads that are due, and tells the source of each wanted revision that cannot be had.
    pub fn load(
        &mut self,
        source: &mut Source,
        current_settings: &Result<CurrentSettings, Failure>,
        shared: &HistoryContext<'_>,
    ) -> Vec<HistoryTask> {
        let wanted: Vec<CompactString> = plan::wanted_revisions(source).into_iter().map(Into::into).collect();
        let mut revisions = std::mem::take(&mut source.spec.past.get_or_insert_default().revisions);
        self.loads.retain(|id, _| wanted.contains(id));
        revisions.retain(|id, _| wanted.contains(id));
        let mut tasks = Vec::new();
        for id in wanted {
            let is_on_its_way = self.unstored.get(&id).is_some_and(|it| it.failure.is_none());
            let (loading, past) = (self.loads.entry(id.clone()).or_default(), revisions.entry(id.clone()).or_default());
            let label = label(source, &id);
            match loading.inputs(&source.key, &label, current_settings, is_on_its_way, shared) {
                Ok(Some((item, current_settings, secrets))) => {
                    let basis =
                        (item.clone(), current_settings.clone(), secrets.iter().map(|secret| secret.stored).collect());
                    if loading.basis.replace(basis.clone()) != Some(basis) {
                        // A failure that is tried again stays on show.
                        if !std::mem::take(&mut loading.may_pass) {
                            *past = PastRevision::default();
                        }
                        let (ticket, blueprints) =
                            (Arc::downgrade(loading.ticket.insert(Arc::default())), shared.blueprints.clone());
                        tasks.push(HistoryTask::Load(
                            Load { label, ticket, current_settings, secrets, blueprints }.into(),
                        ));
                    }
                }
                lacking => {
                    (loading.basis, loading.ticket, *past) = Default::default();
                    past.built.content = lacking.map_or_else(Content::failed, |_| Content::Unknown);
                }
            }
        }
        source.spec.past.get_or_insert_default().revisions = revisions;
        tasks
    }

    /// Returns whether it has failed in a way that may pass.
    pub fn handle_loaded(
        &mut self,
        source: &mut Source,
        ticket: &Weak<()>,
        result: Result<Loaded, Failure>,
    ) -> Option<bool> {
        let is_awaited =
            |loading: &Loading| loading.ticket.as_ref().is_some_and(|own| Arc::as_ptr(own) == ticket.as_ptr());
        let (id, loading) = self.loads.iter_mut().find(|(_, loading)| is_awaited(loading))?;
        let past = source.spec.past.as_mut()?.revisions.get_mut(id)?;
        loading.ticket = None;
        match result {
            Ok(Loaded::Needs(secrets)) => {
                (loading.needs, loading.basis) = (secrets.iter().map(|key| Reference::to(key, false)).collect(), None);
            }
            Ok(Loaded::Built { restored, generation, inputs }) => {
                let kinds = restored.revision.kinds().into_iter().filter(Record::is_recordable).collect();
                let built = Built { content: Ok(restored.revision).into(), charted: None, inputs, kinds };
                *past = PastRevision { built, generation, has_older_definition: restored.has_older_definition };
                loading._charge = restored.charge;
            }
            Err(failure) => {
                // The watch tells when what is stored changes.
                loading.may_pass = !matches!(failure.reason, Reason::ContentUnavailable | Reason::RenderFailed);
                past.built.content = Content::failed(failure);
            }
        }
        Some(loading.may_pass)
    }

    /// What has failed is due again.
    pub fn retry(&mut self) {
        self.unstored.values_mut().filter(|it| it.state == Attempt::Over).for_each(|it| it.state = Attempt::Due);
        self.loads.values_mut().filter(|loading| loading.may_pass).for_each(|loading| loading.basis = None);
    }
}

impl Loading {
    /// What a load would be started with; `None` while some of that is on its way.
    fn inputs(
        &self,
        source: &SourceKey,
        label: &RevisionIdentity,
        current_settings: &Result<CurrentSettings, Failure>,
        is_on_its_way: bool,
        HistoryContext { revision_store, index, templates, .. }: &HistoryContext<'_>,
    ) -> Result<Option<(RevisionSecret, CurrentSettings, Objects)>, Failure> {
        let Some(()) = index.listed.clone().transpose()? else { return Ok(None) };
        let name = revision_store.name(&label.uid, &label.revision);
        let item = match index.find(&label.uid, &name) {
            Ok(item) => item.clone(),
            Err(_) if is_on_its_way => return Ok(None),
            Err(name) => return Err(revision_store.absent(name)),
        };
        // While the settings or the definition cannot be read, those that last could stand.
        let current_settings = current_settings
            .clone()
            .or_else(|failure| self.basis.as_ref().map(|basis| basis.1.clone()).ok_or(failure))?;
        let mut secrets = Vec::new();
        for reference in &self.needs {
            let Some(mut found) = templates.lookup(source, reference)? else { return Ok(None) };
            secrets
                .push(found.pop().ok_or_else(|| Failure::new(Reason::TemplateMissing, not_found(&reference.query)))?);
        }
        Ok(Some((item, current_settings, secrets)))
    }
}

fn label(source: &Source, revision: &str) -> RevisionIdentity {
    RevisionIdentity { source: source.key.to_string(), uid: source.uid.to_string(), revision: revision.into() }
}
