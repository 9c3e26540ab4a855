//! One source as the host stores it, in a compact form, with what it takes to build its revision again.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
};

use serde_json::Value;

use super::{
    agenda::Agenda, building::Build, calls::HostCall, kinds::InstanceConfig, metadata::Metadata, supplies::Supplies,
    templates::Templates,
};
use crate::{
    api::{Reason, Settings, marks},
    content::{self, Material},
    model::{Failure, GroupKind, Hash, Inputs, Meta, SourceKey, fingerprint, kind_of, printable, share},
    plan::{self, Content, Lifecycle, Record, RevisionMarks, Source, Spec},
    render::{Revision, flatten},
    runtime::{Charge, NO_ROOM, Offload},
    source::{Cost, Instance, Origin, Plain, PlainContent, Reference, Templated},
};

pub struct SourceEntry {
    pub source: Source,
    pub metadata: Metadata,
    /// The list that last named it.
    pub epoch: u32,
    /// Of a plain source's `spec`. An instance's may change with its CRD's defaults, and is compared anyway.
    spec_hash: Option<u64>,
    recipe: BuildInputs,
    /// Its revision must be built again.
    stale: bool,
    /// `fedsync.io/retry` has a value that no build has seen.
    is_retried: bool,
    costly: Option<Box<Costly>>,
    /// What its revision is built from, if it keeps a history.
    pub material: Option<Arc<Material>>,
}

/// A revision that is built on another thread.
struct Costly {
    cost: Cost,
    _charge: Option<Charge>,
    /// Of the build that is awaited.
    ticket: Option<Arc<()>>,
}

enum BuildInputs {
    /// The revision is built once for each edit.
    Inline,
    /// With the host objects that it follows, and the fingerprint of the last revision.
    Templated(Arc<Templated>, Vec<Reference>, Option<Hash>),
    /// With the fingerprint of the definition that it was last built from.
    Instance(Instance, Option<Hash>),
}

/// What a new version of a source's object has brought.
pub struct Update {
    /// Its spec differs, or an instance's labels or annotations do.
    pub edited: bool,
    /// Its deletion has begun, and waits for our finalizer.
    pub deleted: bool,
}

/// Sources tend to come in runs with equal settings, kinds and members, which then share them.
pub struct SharedParts {
    offload: Offload,
    settings: Arc<Settings>,
    kinds: Arc<[GroupKind]>,
    members: Arc<[Arc<str>]>,
}

impl SharedParts {
    pub fn new(offload: Offload) -> Self {
        Self { offload, settings: Arc::default(), kinds: Arc::default(), members: Arc::default() }
    }
}

impl SourceEntry {
    pub fn new(key: SourceKey, uid: &str) -> Self {
        let source = Source::new(key, uid);
        let (metadata, recipe) = (Metadata::default(), BuildInputs::Inline);
        let (epoch, spec_hash, stale, is_retried, costly, material) = Default::default();
        Self { source, metadata, epoch, spec_hash, recipe, stale, is_retried, costly, material }
    }

    /// Whether `object` is a later version of this source. It is not if it is a namesake, or if the host was
    /// restored: then the UID is the same, and edits since may even have brought the generation back up.
    pub fn continues_in(&self, object: &Value, listed: bool) -> bool {
        let known = self.source.spec.generation;
        let is_another_spec = || {
            listed
                && object.generation() == known
                && self.spec_hash.is_some_and(|hash| hash != fingerprint(&object["spec"]))
        };
        *self.metadata.uid == *object.uid()
            && object.generation() >= known
            && (object.is_deleting() || !self.source.is_deleting())
            && !is_another_spec()
    }

    /// Takes all of the object but its status. `None` if this version is known already.
    pub fn observe(
        &mut self,
        object: &Value,
        config: Option<&InstanceConfig>,
        shared: &mut SharedParts,
        templates: &mut Templates,
        agenda: &mut Agenda,
    ) -> Option<Update> {
        if !self.metadata.observe(object) {
            return None;
        }
        let source = &mut self.source;
        share(&mut self.metadata.uid, &mut source.uid.clone());
        let mut edited = std::mem::replace(&mut source.spec.generation, object.generation()) != object.generation();
        let deleted = object.is_deleting() && !source.is_deleting();
        if self.metadata.orphans_dependents() {
            source.life = Lifecycle::Uninstalling;
        } else if deleted {
            source.life = Lifecycle::CheckingUninstall(None);
        }
        let is_retried = source.spec.retry.as_deref() != object.annotation(marks::RETRY);
        self.read_marks(object, shared);
        // Others may have made room since.
        let has_another_try =
            matches!(&self.source.spec.own.content, Content::Failed(why) if why.reason == Reason::TooLarge);
        edited |= is_retried && has_another_try;
        self.is_retried |= is_retried || edited;
        if let Some(config) = config {
            // Its dependencies must count from now on, not from when its turn comes to be built.
            take_settings(&mut self.source.spec, config);
            edited |= self.read_instance(object, edited, &shared.offload);
        } else if edited {
            self.spec_hash = Some(fingerprint(&object["spec"]));
            self.read_plain(&object["spec"], shared, templates, agenda);
        }
        Some(Update { edited, deleted: deleted && self.metadata.finalizer })
    }

    pub fn references(&self) -> &[Reference] {
        match &self.recipe {
            BuildInputs::Templated(_, followed, _) => followed,
            _ => &[],
        }
    }

    pub fn mark_stale(&mut self) {
        self.stale = true;
    }

    /// Whether the stored status says that the current revision is Synced.
    pub fn is_updated(&self) -> bool {
        let status = &self.source.status;
        !self.stale
            && self.source.spec.own.revision().is_some_and(|revision| revision.id() == status.revision)
            && status.conditions.iter().any(|condition| condition.r#type == "Synced" && condition.status == "True")
    }

    /// Builds the revision if it is stale. If no edit is behind a change, returns what is, as the metrics call it.
    pub fn build(
        &mut self,
        config: Option<&InstanceConfig>,
        supplies: &mut Supplies<'_>,
        shared: &mut SharedParts,
    ) -> Option<&'static str> {
        let Source { key, spec, .. } = &mut self.source;
        if std::mem::take(&mut self.is_retried) {
            supplies.downloads.retry(key, supplies.agenda);
        }
        if !std::mem::take(&mut self.stale) {
            return None;
        }
        match &mut self.recipe {
            BuildInputs::Inline => {
                supplies.downloads.want(key, Vec::new(), supplies.agenda);
                None
            }
            BuildInputs::Templated(templated, followed, _) => {
                self.costly.iter_mut().for_each(|costly| costly.ticket = None);
                let gathered = Arc::new(supplies.gather(key, templated, followed));
                self.material = material(spec, || Some(Material::Plain(templated.clone(), gathered.clone())));
                let content = match (gathered.fault(), &mut self.costly) {
                    (Some(failure), _) => Content::failed(failure.clone()),
                    (None, _) if gathered.is_pending => Content::Unknown,
                    (None, None) => {
                        content::revision(templated, (key, spec.generation), &gathered, shared.offload.budget()).into()
                    }
                    (None, Some(costly)) => {
                        let (ticket, cost) = (Arc::downgrade(costly.ticket.insert(Arc::default())), costly.cost);
                        let (key, generation, spec) = (key.clone(), spec.generation, templated.clone());
                        supplies.agenda.call(HostCall::Build(Build { key, ticket, generation, spec, gathered, cost }));
                        Content::Unknown
                    }
                };
                self.set_built(content, supplies.templates, shared)
            }
            BuildInputs::Instance(instance, built_from) => {
                let config = config?;
                take_settings(spec, config);
                spec.instance = instance.federation().cloned().map(Box::new);
                self.material =
                    material(spec, || Some(Material::Instance(instance.clone(), config.compiled.clone().ok()?)));
                let definition = config.compiled.as_ref().ok().map(|compiled| compiled.fingerprint);
                let built = config.compiled.clone().and_then(|compiled| instance.revision(key, &compiled));
                set_content(spec, built.into(), definition.map(plan::definition_inputs).unwrap_or_default(), shared);
                differs(built_from, definition).then_some("definition")
            }
        }
    }

    /// How many of its entries of `content` are archives on the host.
    pub fn archives(&self) -> usize {
        let BuildInputs::Templated(templated, ..) = &self.recipe else { return 0 };
        templated.entries().iter().filter(|entry| matches!(entry.origin, Origin::Archive { .. })).count()
    }

    pub fn is_building(&self) -> bool {
        self.costly.as_ref().is_some_and(|costly| costly.ticket.is_some())
    }

    /// Takes a revision that was built on another thread, unless it is no longer awaited. Returns as [`Self::build`].
    pub fn handle_built(
        &mut self,
        ticket: &Weak<()>,
        built: Result<Revision, Failure>,
        templates: &Templates,
        shared: &mut SharedParts,
    ) -> Option<&'static str> {
        // Its inputs would be taken from templates that have changed since.
        let is_current = !self.stale;
        self.costly.as_mut()?.ticket.take_if(|own| is_current && Arc::as_ptr(own) == ticket.as_ptr())?;
        self.set_built(built.into(), templates, shared)
    }

    fn set_built(&mut self, content: Content, templates: &Templates, shared: &mut SharedParts) -> Option<&'static str> {
        let (BuildInputs::Templated(templated, _, built), spec) = (&mut self.recipe, &mut self.source.spec) else {
            return None;
        };
        let inputs = plan::template_inputs(templated.from().iter().map(|it| (it, templates.found_keys(it))));
        let inputs = plan::with_content_inputs(inputs, content.revision().map(|revision| &**revision));
        set_content(spec, content, inputs, shared);
        differs(built, spec.own.revision().map(|revision| revision.fingerprint())).then_some("template")
    }

    fn read_marks(&mut self, object: &Value, shared: &mut SharedParts) {
        let source = &mut self.source;
        source.spec.retry = object.annotation(marks::RETRY).map(Into::into);
        source.spec.approve = object.annotation(marks::APPROVE).map(Into::into);
        source.spec.approve_deletes = object.annotation(marks::APPROVE_DELETES).map(Into::into);
        let annotation = |key| object.annotation(key).map(printable).filter(|text| !text.is_empty());
        let [version, rollback, ignore_freeze] =
            [marks::VERSION, marks::ROLLBACK, marks::IGNORE_FREEZE].map(annotation);
        let given = RevisionMarks { version, rollback, ignore_freeze };
        source.spec.revision_marks = (given != RevisionMarks::default()).then(|| given.into());
        let mut record = Record::read(object);
        if let Some(kinds) = &mut record.kinds {
            share(kinds, &mut shared.kinds);
        }
        share(&mut record.members, &mut shared.members);
        source.record.set(record, self.metadata.finalizer);
    }

    /// True if its revision must be built again.
    fn read_instance(&mut self, object: &Value, edited: bool, offload: &Offload) -> bool {
        let cost = Cost::of(&object["spec"], offload.budget().limits());
        let instance = cost.map_or_else(Instance::refused, |_| Instance::read(object));
        let built_from = match &self.recipe {
            BuildInputs::Instance(known, _) if *known == instance && !edited => return false,
            BuildInputs::Instance(_, built_from) => *built_from,
            _ => None,
        };
        (self.recipe, self.stale) = (BuildInputs::Instance(instance, built_from), true);
        true
    }

    fn read_plain(&mut self, raw: &Value, shared: &mut SharedParts, templates: &mut Templates, agenda: &mut Agenda) {
        (self.costly, self.material) = (None, None);
        let (plain, source) = match Costly::admit(raw, &shared.offload).map(|costly| self.costly = costly) {
            Ok(()) => (Plain::read(raw), &mut self.source),
            Err(failure) => (Plain::refused(raw, failure), &mut self.source),
        };
        source.spec.cleanup = plain.cleanup();
        source.spec.settings = plain.settings().ok().map(Arc::new);
        if let Some(settings) = &mut source.spec.settings {
            share(settings, &mut shared.settings);
        }
        let mut recipe = BuildInputs::Inline;
        if !source.is_deleting() {
            let content = match self.costly {
                Some(_) => plain.for_later(&source.key).map(PlainContent::Templated),
                None => plain.content(&source.key, source.spec.generation),
            };
            let content = match content {
                Ok(PlainContent::Inline(revision)) => {
                    let whole = || Some(Material::Plain(plain.for_later(&source.key).ok()?.into(), Arc::default()));
                    self.material = material(&source.spec, whole);
                    Ok(revision).into()
                }
                Ok(PlainContent::Templated(templated)) => {
                    let followed = templated.references();
                    templates.subscribe(&source.key, &followed, agenda);
                    recipe = BuildInputs::Templated(templated.into(), followed, None);
                    Content::Unknown
                }
                Err(failure) => Content::failed(failure),
            };
            set_content(&mut source.spec, content, Inputs::default(), shared);
        } else if source.record.stored().kinds.is_none() && source.spec.own.revision().is_none() {
            source.spec.own.kinds = named_kinds(raw);
        }
        self.stale = matches!(recipe, BuildInputs::Templated(..)) || matches!(self.recipe, BuildInputs::Templated(..));
        if let BuildInputs::Templated(_, old, _) = std::mem::replace(&mut self.recipe, recipe) {
            templates.unsubscribe(&self.source.key, &old, self.references(), agenda);
        }
    }
}

impl Costly {
    /// A revision of at most this many bytes is never refused, or one tenant's large sources could starve all others.
    const FREE: usize = 256 << 10;

    /// `None` if the spec is cheap enough to be built on the spot.
    fn admit(spec: &Value, offload: &Offload) -> Result<Option<Box<Self>>, Failure> {
        let cost = Cost::of(spec, offload.budget().limits())?;
        let full = || Failure::new(Reason::TooLarge, NO_ROOM);
        let _charge =
            (cost.kept > Self::FREE).then(|| offload.budget().try_keep(cost.kept).ok_or_else(full)).transpose()?;
        Ok((_charge.is_some() || cost.work > offload.inline_cost() || spec["content"].is_array())
            .then(|| Box::new(Self { cost, _charge, ticket: None })))
    }
}

/// Notes the `new` fingerprint, if there is one. True if another was known.
fn differs(known: &mut Option<Hash>, new: Option<Hash>) -> bool {
    new.and_then(|new| known.replace(new)).is_some_and(|old| Some(old) != new)
}

/// While the definition is not in effect, the settings from when it last was stand.
fn take_settings(spec: &mut Spec, config: &InstanceConfig) {
    spec.cleanup = config.cleanup.clone();
    if let Ok(compiled) = &config.compiled {
        spec.settings = Some(compiled.settings.clone());
    }
}

fn material(spec: &Spec, make: impl FnOnce() -> Option<Material>) -> Option<Arc<Material>> {
    (spec.revisions_kept() > Some(0)).then(make).flatten().map(Arc::new)
}

fn set_content(spec: &mut Spec, content: Content, inputs: Inputs, shared: &mut SharedParts) {
    let spec = &mut spec.own;
    if let Content::Ready(new) = &content {
        spec.inputs = inputs;
        // Keeping the old one lets orders be compared by address.
        if spec.revision().is_some_and(|old| old.fingerprint() == new.fingerprint() && old.id() == new.id()) {
            return;
        }
        spec.kinds = new.kinds().into_iter().filter(Record::is_recordable).collect();
        share(&mut spec.kinds, &mut shared.kinds);
    }
    spec.content = content;
}

/// The kinds in a spec, however broken it is and whether or not its templates exist.
fn named_kinds(spec: &Value) -> Arc<[GroupKind]> {
    let list = |field: &str| spec[field].as_array().map_or(&[][..], Vec::as_slice);
    let named = flatten(list("resources")).into_iter().map(|(_, manifest)| manifest).chain(list("from"));
    BTreeSet::from_iter(named.map(kind_of).filter(Record::is_recordable)).into_iter().collect()
}
