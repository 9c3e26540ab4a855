//! One source, built as the daemon builds it, and the members that it would go to.

use std::{cell::OnceCell, sync::Arc};

use serde_json::Value;

use super::{
    library::{Library, Role},
    nulls::without_nulls,
    offline::Offline,
    scalars::check_scalars,
};
use crate::{
    api::{ClusterChoice, Reason, Settings, ShareStatus},
    cli::shared::kinds,
    config::{Config, Tenancy},
    daemon::memory::stated_limit,
    model::{Cluster, Failure, Inputs, Meta, Resource, SourceKey, TreeLimits, kind_of},
    plan::{self, Chooser, Survey, Verdict},
    render::{Effort, Member, Problem, Rendered, Revision, TemplateObject},
    source::{self, Cleanup, Instance, Plain, PlainContent, Reference},
    view::{MemberView, explain::empty_stage, text::count},
};

/// What an expression sees as the UID of an instance that the host has not stored yet.
const NO_UID: &str = "00000000-0000-0000-0000-000000000000";

pub struct Draft {
    pub key: SourceKey,
    /// Without what only rendering needs.
    pub settings: Settings,
    pub revision: Revision,
    pub suspended: bool,
    /// It is an instance of a definition that writes or reads a Secret.
    pub handles_secrets: bool,
    /// The entries of `from` that found nothing, each as the daemon would report it.
    pub missing: Vec<Failure>,
    /// What it takes from its definition or its templates that decides the set of copies.
    pub inputs: Inputs,
    pub cleanup: Cleanup,
    narrowed: Option<ClusterChoice>,
    limits: TreeLimits,
}

/// The registered members, from the config file or from the host.
#[derive(Default)]
pub struct Clusters {
    /// Sorted by name, each with whether it is drained.
    clusters: Vec<(Arc<Cluster>, bool)>,
    pub tenancy: Option<Tenancy>,
}

/// A member that a source is placed on.
#[derive(Clone)]
pub struct Placement {
    pub cluster: Arc<Cluster>,
    pub share: Option<u32>,
    /// Its share and what it would wait for, in words.
    pub terms: Vec<String>,
}

impl Clusters {
    pub fn of_config(config: &Config) -> Self {
        let mut clusters: Vec<_> = config.clusters.iter().map(|entry| (entry.cluster.clone(), entry.drain)).collect();
        clusters.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
        Self { clusters, tenancy: config.tenancy.clone() }
    }

    pub fn of_members(members: &[MemberView]) -> Self {
        let clusters = members
            .iter()
            .filter(|member| member.is_registered())
            .map(|member| (Arc::new(member.cluster()), member.status.drained));
        Self { clusters: clusters.collect(), tenancy: None }
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.clusters.iter().map(|(cluster, _)| cluster)
    }
}

impl Draft {
    /// `objects` are those that may serve as templates; `namespace` is for manifests that name none.
    pub fn new(object: &Value, namespace: &str, library: &Library, objects: &[Value]) -> Result<Self, Failure> {
        let key = library.key(object, namespace);
        // The limit of this process's own cgroup says nothing of the daemon's.
        let limits = TreeLimits::new(stated_limit().map_err(|why| Failure::new(Reason::Invalid, why.to_string()))?);
        source::Cost::of(&object["spec"], limits)?;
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
                    revision: instance.revision(&key, &served.compiled)?,
                    suspended: settings.suspend || own.suspend,
                    handles_secrets: served.handles_secrets,
                    missing: Vec::new(),
                    inputs: plan::definition_inputs(served.compiled.fingerprint),
                    narrowed: own.placement,
                    cleanup: Cleanup::read(&serde_json::json!(settings)),
                    settings,
                    key,
                    limits,
                }
            }
            _ => {
                let (spec, generation) = (without_nulls(&object["spec"]), object.generation().max(1));
                let plain = Plain::read(&spec);
                let settings = plain.settings()?;
                let (revision, missing, inputs) = match plain.content(&key, generation)? {
                    PlainContent::Inline(revision) => (revision, Vec::new(), Inputs::default()),
                    PlainContent::Templated(templated) => {
                        let (found, missing) = templates(templated.references(), &key, objects)?;
                        let keys = found.iter().map(|templates| templates.iter().map(|template| template.key()));
                        let inputs = plan::template_inputs(templated.references().iter().zip(keys));
                        (templated.revision(&key, generation, &found.concat())?, missing, inputs)
                    }
                };
                Self {
                    revision,
                    suspended: settings.suspend,
                    handles_secrets: false,
                    missing,
                    inputs,
                    narrowed: None,
                    cleanup: Cleanup::read(&object["spec"]),
                    settings,
                    key,
                    limits,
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
    pub fn render(&self, cluster: &Cluster, share: Option<u32>, mut offline: &Offline) -> Rendered {
        let mut rendered = self.render_for(cluster, share, &mut offline);
        check_scalars(&mut rendered, &self.key);
        rendered
    }

    pub fn render_for(&self, cluster: &Cluster, share: Option<u32>, member: &mut dyn Member) -> Rendered {
        let mut effort = Effort { limits: self.limits, ..Effort::default() };
        self.revision.render_within(cluster, share, member, &mut effort).unwrap_or_default()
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
        let shares = match self.settings.replicas.as_ref().zip(self.revision.total_replicas()?) {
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
        let unknown = chooser.unknown(|name| fleet.clusters().any(|cluster| cluster.name == name));
        let mut warnings: Vec<String> =
            unknown.iter().map(|name| format!("UnknownCluster: no cluster {name} is registered")).collect();
        let verdicts = || fleet.clusters.iter().map(|(cluster, drained)| (cluster, chooser.verdict(cluster, *drained)));
        let denied = verdicts().filter(|(_, verdict)| *verdict == Verdict::Denied);
        let why = "no tenancy rule lets the source's namespace reach it";
        warnings.extend(denied.map(|(cluster, _)| format!("{}: {why}", cluster.name)));
        let chosen: Vec<_> = verdicts().filter(|(_, verdict)| *verdict == Verdict::Chosen).collect();
        let facts = chooser.survey(fleet.clusters.iter().map(|(cluster, drained)| (&**cluster, *drained))).facts;
        if facts.chooses_none && !facts.wants_none {
            warnings.push("NoClusters: the placement chooses no cluster".into());
        }
        if let Some(rollout) = self.settings.rollout.as_ref().filter(|_| !chosen.is_empty()) {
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

/// What one entry of `from` found.
type Found = Vec<Arc<TemplateObject>>;

fn templates(
    references: &[Reference],
    key: &SourceKey,
    objects: &[Value],
) -> Result<(Vec<Found>, Vec<Failure>), Failure> {
    let (mut templates, mut missing) = (Vec::new(), Vec::new());
    // Many entries may find the same large object.
    let objects: Vec<_> = objects.iter().map(|object| (object, OnceCell::new())).collect();
    for (index, Reference { query, optional }) in references.iter().enumerate() {
        let in_entry = |failure: Failure| source::in_entry(index, &failure);
        if let Some(namespaced) = kinds::is_namespaced(&query.kind) {
            let resource = Resource::new(&query.kind.group, &query.version, &query.kind.kind, "", namespaced);
            source::check_scope(&resource, query, !key.namespace().is_empty()).map_err(in_entry)?;
        }
        let is_template = |object: &Value| {
            kind_of(object) == query.kind && query.matches(object.namespace(), object.name(), &object.labels())
        };
        let found = objects.iter().filter(|(object, _)| is_template(object));
        let found: Found =
            found.map(|(it, made)| made.get_or_init(|| Arc::new(TemplateObject::new(it))).clone()).collect();
        if found.is_empty() && !optional {
            missing.push(in_entry(source::missing(query)));
        }
        templates.push(found);
    }
    Ok((templates, missing))
}
