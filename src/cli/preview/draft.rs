//! One source, built as the daemon builds it, and the members that it would go to.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde_json::Value;

use super::{
    clusters::Clusters,
    contents::Contents,
    library::{Library, Role},
    nulls::without_nulls,
    offline::{Offline, scope_of},
    scalars::check_scalars,
};
use crate::{
    api::{ClusterChoice, Reason, Settings, ShareStatus},
    config::{Tenancy, allowed_charts},
    content::{self, Printer, Printing},
    model::{Apis, Cluster, Failure, GroupKind, Inputs, Meta, Query, SourceKey, lock},
    plan::{self, Chooser, Survey, Verdict},
    render::{Body, Effort, Member, Problem, Rendered, Revision},
    source::{self, Cleanup, Instance, Plain, PlainContent},
    view::{explain::empty_stage, text::count},
};

/// What an expression sees as the UID of an instance that the host has not stored yet.
const NO_UID: &str = "00000000-0000-0000-0000-000000000000";

pub struct Draft {
    pub key: SourceKey,
    /// Without what only rendering needs.
    pub settings: Settings,
    pub revision: Arc<Revision>,
    pub suspended: bool,
    /// It is an instance of a definition that writes or reads a Secret, or a Secret feeds its content.
    pub handles_secrets: bool,
    /// The host objects that were not found, each as the daemon would report it.
    pub missing: Vec<Failure>,
    /// What it takes from its definition or its templates that decides the set of copies.
    pub inputs: Inputs,
    pub cleanup: Cleanup,
    narrowed: Option<ClusterChoice>,
    printing: Printing,
    printer: Mutex<Printer>,
    tenancy: Option<Tenancy>,
}

/// A member that a source is placed on.
#[derive(Clone)]
pub struct Placement {
    pub cluster: Arc<Cluster>,
    pub share: Option<u32>,
    /// Its share and what it would wait for, in words.
    pub terms: Vec<String>,
}

impl Draft {
    /// `objects` are those that may serve as templates; `namespace` is for manifests that name none.
    pub fn new(
        object: &Value,
        namespace: &str,
        library: &Library,
        objects: &[Value],
        contents: &Contents,
    ) -> Result<Self, Failure> {
        let key = library.key(object, namespace);
        let (printing, printer, tenancy) = (contents.printing.clone(), Mutex::default(), contents.tenancy.clone());
        source::Cost::of(&object["spec"], printing.budget.limits())?;
        let draft = match library.role(object) {
            Role::Instance(name, Err(why)) => {
                return Err(Failure::new(
                    Reason::DefinitionInvalid,
                    format!("its definition {name} is invalid: {why}"),
                ));
            }
            Role::Instance(_, Ok(served)) => {
                let instance = Instance::read(&as_stored(object, &key));
                let own = instance.federation().cloned().unwrap_or_default();
                let settings = Settings::clone(&served.compiled.settings);
                Self {
                    revision: instance.revision(&key, &served.compiled)?.into(),
                    suspended: settings.suspend || own.suspend,
                    handles_secrets: served.handles_secrets,
                    missing: Vec::new(),
                    inputs: plan::definition_inputs(served.compiled.fingerprint),
                    narrowed: own.placement,
                    cleanup: Cleanup::read(&serde_json::json!(settings)),
                    settings,
                    key,
                    printing,
                    printer,
                    tenancy,
                }
            }
            _ => {
                let (spec, generation) = (without_nulls(&object["spec"]), object.generation().max(1));
                let plain = Plain::read(&spec);
                let settings = plain.settings()?;
                let (revision, missing, inputs) = match plain.content(&key, generation)? {
                    PlainContent::Inline(revision) => (revision, Vec::new(), Inputs::default()),
                    PlainContent::Templated(templated) => {
                        let gathered = contents.gather(&key, &templated, objects);
                        gathered.failure.clone().map_or(Ok(()), Err)?;
                        let revision = content::revision(&templated, (&key, generation), &gathered, &printing.budget)?;
                        let keys = gathered.found.iter().map(|found| found.iter().map(|template| template.key()));
                        let inputs = plan::template_inputs(templated.from().iter().zip(keys));
                        let inputs = plan::with_content_inputs(inputs, Some(&revision));
                        (revision, gathered.missing, inputs)
                    }
                };
                Self {
                    handles_secrets: revision.has_secret_content(),
                    revision: revision.into(),
                    suspended: settings.suspend,
                    missing,
                    inputs,
                    narrowed: None,
                    cleanup: Cleanup::read(&object["spec"]),
                    settings,
                    key,
                    printing,
                    printer,
                    tenancy,
                }
            }
        };
        source::settings::check_placement(&draft.settings.placement.choice, draft.narrowed.as_ref())?;
        source::settings::check_fleet(&draft.key, &draft.settings)?;
        draft.identity(None)?;
        Ok(draft)
    }

    /// Fails as the daemon does while a template is missing.
    pub fn complete(self) -> Result<Self, Failure> {
        match self.missing.first() {
            Some(failure) => Err(failure.clone()),
            None => Ok(self),
        }
    }

    /// What a member that cannot be asked would get.
    pub fn render(
        &self,
        cluster: &Cluster,
        share: Option<u32>,
        mut offline: &Offline,
        apis: Option<&Apis>,
    ) -> Rendered {
        let mut rendered = self.render_for(cluster, share, &mut offline, apis);
        check_scalars(&mut rendered, &self.key);
        rendered
    }

    pub fn render_for(
        &self,
        cluster: &Cluster,
        share: Option<u32>,
        member: &mut dyn Member,
        apis: Option<&Apis>,
    ) -> Rendered {
        let revision = match self.revision_for(cluster, apis) {
            Ok(revision) => revision,
            Err(failure) => return Rendered::failed(failure),
        };
        let mut member = WithCrds { member, scopes: revision.bundled_crds().map(|crd| scope_of(&crd)).collect() };
        let mut effort = Effort { limits: self.printing.budget.limits(), ..Effort::default() };
        revision.render_within(cluster, share, &mut member, &mut effort).unwrap_or_default()
    }

    pub fn has_charts(&self) -> bool {
        !self.revision.charts().is_empty()
    }

    /// With its charts rendered. Without `apis`, helm takes its own idea of a cluster.
    fn revision_for(&self, cluster: &Cluster, apis: Option<&Apis>) -> Result<Arc<Revision>, Failure> {
        if !self.has_charts() {
            return Ok(self.revision.clone());
        }
        let allowed = allowed_charts(self.tenancy.as_ref(), &self.key, Some(cluster));
        self.revision.charts().iter().try_for_each(|chart| chart.check_origin(&allowed))?;
        lock(&self.printer).revision(&self.printing, &self.revision, (cluster, apis), &|| true).map(Arc::new)
    }

    /// Its placement, and an instance's own. A member must match each.
    pub fn choices(&self) -> impl Iterator<Item = &ClusterChoice> {
        [&self.settings.placement.choice].into_iter().chain(&self.narrowed)
    }

    /// Puts these members in the place of [`Self::choices`].
    pub fn place_on(&mut self, members: Vec<String>) {
        self.settings.placement.choice = ClusterChoice { clusters: Some(members), cluster_selector: None };
        self.narrowed = None;
    }

    /// The user that it impersonates in members.
    pub fn identity(&self, tenancy: Option<&Tenancy>) -> Result<Option<Arc<str>>, Failure> {
        plan::identity(self.key.namespace(), &self.cleanup, tenancy)
    }

    /// `stored` is the source's `status.split`, if the host has it.
    pub fn placements(&self, fleet: &Clusters, stored: &[ShareStatus]) -> Result<Vec<Placement>, Failure> {
        let chooser = self.chooser(fleet.tenancy.as_ref());
        let chosen =
            fleet.clusters.iter().filter(|(cluster, drained)| chooser.verdict(cluster, *drained) == Verdict::Chosen);
        let chosen: Vec<&Arc<Cluster>> = chosen.map(|(cluster, _)| cluster).collect();
        let total = match chosen.first().filter(|_| self.settings.replicas.is_some()) {
            Some(cluster) => self.revision_for(cluster, None)?.total_replicas()?,
            None if self.has_charts() => None,
            None => self.revision.total_replicas()?,
        };
        let shares = match self.settings.replicas.as_ref().zip(total) {
            Some((split, total)) if !chosen.is_empty() => {
                let placed: Vec<&Cluster> = chosen.iter().map(|cluster| &***cluster).collect();
                plan::fleet::shares(&self.key, split, total, &placed, stored)?
            }
            _ => Vec::new(),
        };
        let placements = chosen.into_iter().enumerate().map(|(index, cluster)| {
            let share = shares.get(index).copied();
            Placement { cluster: cluster.clone(), share, terms: self.terms(cluster, share) }
        });
        Ok(placements.collect())
    }

    /// What keeps the source from clusters that it asks for, and the stages that get none.
    pub fn placement_warnings(&self, fleet: &Clusters) -> Vec<String> {
        let chooser = self.chooser(fleet.tenancy.as_ref());
        let unknown = chooser.unknown(|name| fleet.is_partial || fleet.clusters().any(|cluster| cluster.name == name));
        let mut warnings: Vec<String> =
            unknown.iter().map(|name| format!("UnknownCluster: no cluster {name} is registered")).collect();
        let verdicts = || fleet.clusters.iter().map(|(cluster, drained)| (cluster, chooser.verdict(cluster, *drained)));
        let denied = verdicts().filter(|(_, verdict)| *verdict == Verdict::Denied);
        let why = "no tenancy rule lets the source's namespace reach it";
        warnings.extend(denied.map(|(cluster, _)| format!("{}: {why}", cluster.name)));
        let chosen: Vec<_> = verdicts().filter(|(_, verdict)| *verdict == Verdict::Chosen).collect();
        let facts = chooser.survey(fleet.clusters.iter().map(|(cluster, drained)| (&**cluster, *drained))).facts;
        if facts.chooses_none && !facts.wants_none && !fleet.is_partial {
            warnings.push("NoClusters: the placement chooses no cluster".into());
        }
        if let Some(rollout) = self.settings.rollout.as_ref().filter(|_| !chosen.is_empty() && !fleet.is_partial) {
            let stages = rollout.stages.iter().zip(plan::fleet::by_stage(rollout, chosen, |(cluster, _)| cluster));
            warnings
                .extend(stages.filter(|(_, members)| members.is_empty()).map(|(stage, _)| empty_stage(&stage.name)));
        }
        warnings
    }

    /// What its placement makes of each cluster, in the order of [`Clusters::clusters`].
    pub fn survey(&self, fleet: &Clusters) -> Survey {
        let clusters = fleet.clusters.iter().map(|(cluster, drained)| (&**cluster, *drained));
        self.chooser(fleet.tenancy.as_ref()).survey(clusters)
    }

    fn chooser<'a>(&'a self, tenancy: Option<&'a Tenancy>) -> Chooser<'a> {
        let (placement, narrowed) = (&self.settings.placement.choice, self.narrowed.as_ref());
        Chooser { placement, narrowed, namespace: self.key.namespace(), tenancy }
    }

    fn terms(&self, cluster: &Cluster, share: Option<u32>) -> Vec<String> {
        let mut terms: Vec<String> =
            share.iter().map(|share| format!("a share of {}", count(*share as usize, "replica"))).collect();
        if let Some(rollout) = &self.settings.rollout {
            terms.push(match rollout.stages.get(plan::fleet::stage_of(rollout, cluster)) {
                Some(stage) if stage.approval => format!("in stage {}, after approval", stage.name),
                Some(stage) => format!("in stage {}", stage.name),
                None => "after all stages".into(),
            });
        }
        terms.extend(
            self.settings.depends_on.iter().map(|dependency| format!("once {} is Ready there", dependency.name)),
        );
        terms.extend(self.suspended.then(|| "once the source is resumed".into()));
        terms
    }
}

/// What to do, with no cluster, about an object that the host would have to have.
pub fn missing_hint(failure: &Failure) -> &'static str {
    if failure.message.contains(".flux: ") {
        " (here, give its files with --artifact)"
    } else {
        " (here, give it with -f)"
    }
}

pub fn describe(Problem { object, failure }: &Problem) -> String {
    if object.is_empty() { failure.message.to_string() } else { format!("{object}: {}", failure.message) }
}

/// An instance with the identity that the host would give it.
fn as_stored(instance: &Value, key: &SourceKey) -> Value {
    let mut stored = instance.clone();
    if let Some(metadata) = stored.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.entry("uid").or_insert(NO_UID.into());
        metadata.remove("namespace");
        if !key.namespace().is_empty() {
            metadata.insert("namespace".into(), key.namespace().into());
        }
    }
    if let Some(own) = stored.pointer_mut("/spec/federation") {
        *own = without_nulls(own);
    }
    stored
}

/// A member that knows the scope of the kinds that a source's content brings, before it serves them.
struct WithCrds<'a> {
    member: &'a mut dyn Member,
    scopes: HashMap<GroupKind, bool>,
}

impl Member for WithCrds<'_> {
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool> {
        self.member.namespaced(kind).or_else(|| self.scopes.get(kind).copied())
    }

    fn is_instance_kind(&mut self, kind: &GroupKind) -> bool {
        self.member.is_instance_kind(kind)
    }

    fn copy(&mut self, body: &Body) -> Option<Value> {
        self.member.copy(body)
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        self.member.lookup(query)
    }
}
