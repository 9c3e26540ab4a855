//! What one source writes and reads in its members, now or once a condition changes.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::{
    inputs::{Inputs, Lacking, Source},
    members::{self, NAMELESS},
    rule::{Delegation, Grants},
};
use crate::{
    api::Reason,
    cli::preview::{Contents, Draft, LabelUse, Offline, Role, describe, missing_hint},
    definition::{Outline, Touch, reach},
    model::{Apis, Cluster, Failure, GroupKind, Meta, Query, Resource, kind_of},
    plan::{self, Record},
    render::{Body, Member, visible_part},
    rules,
    source::Cleanup,
    view::SourceView,
};

/// Stands for each namespace that a `namespaceSelector` may find.
const SELECTED: &str = "fedsync-selected-namespace";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    /// Copies are left that must be deleted or orphaned.
    Remove,
    Write,
}

#[derive(Default)]
pub struct Uses {
    /// Each with a namespace, which is empty for all or for none.
    pub kinds: BTreeSet<(GroupKind, String, Access)>,
    pub delegations: BTreeSet<Delegation>,
    /// The namespaces that are among its objects.
    pub brought: BTreeSet<String>,
    /// The kinds that its CRDs define.
    pub defined: Vec<Resource>,
    /// The one namespace that it may reach, if it is confined.
    pub home: Option<String>,
    pub identity: Option<Arc<str>>,
    pub creates_namespaces: bool,
    pub adopts: bool,
    /// Each starts with `note: ` or `warning: `.
    pub notes: BTreeSet<String>,
}

/// A member in which `namespaceSelector` finds one namespace.
struct Selecting<'a>(&'a Offline);

impl Member for Selecting<'_> {
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool> {
        self.0.namespaced(kind)
    }

    fn copy(&mut self, body: &Body) -> Option<Value> {
        self.0.copy(body)
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        if query.names_only { Ok(Some(vec![json!({"metadata": {"name": SELECTED}})])) } else { self.0.lookup(query) }
    }
}

impl Uses {
    pub fn of(source: &Source, inputs: &Inputs, named: &[String], contents: &Contents) -> Result<Self> {
        let (key, tenancy) = (&source.key, contents.tenancy.as_ref());
        let (settings, is_confined) = match inputs.library.role(&source.object) {
            Role::Instance(_, Ok(served)) => (&served.federation, served.compiled.blueprint.is_confined()),
            Role::Instance(name, Err(why)) => bail!("its definition {name} is invalid: {why}"),
            _ => (&source.object["spec"], !key.namespace().is_empty()),
        };
        let identity = plan::identity(key.namespace(), &Cleanup::read(settings), tenancy);
        let mut uses = Self {
            home: is_confined.then(|| key.namespace().into()),
            identity: identity.map_err(|failure| anyhow!("{}", failure.message))?,
            ..Self::default()
        };
        let recorded = source.stored.as_ref().and_then(|stored| Record::read(stored).kinds).unwrap_or_default();
        let built = uses.add_content(source, inputs, named, contents);
        let has_history = source.stored.as_ref().is_some_and(|it| !SourceView::read(it).status.history.is_empty());
        // A chart may print more for the APIs that a member really has.
        let may_write = built.is_err() || has_history || settings["content"].is_array();
        match built {
            Err(error) if source.is_live && !recorded.is_empty() => {
                uses.notes.insert(format!("warning: its record stands in for it, so rights may be missing: {error}"));
            }
            built => built?,
        }
        uses.add_recorded(&recorded, if may_write { Access::Write } else { Access::Remove });
        Ok(uses)
    }

    fn add_content(&mut self, source: &Source, inputs: &Inputs, named: &[String], contents: &Contents) -> Result<()> {
        let failed = |failure: Failure| match failure.reason {
            Reason::TemplateMissing if inputs.host.is_none() => {
                anyhow!(Lacking(format!("{}{}", failure.message, missing_hint(&failure))))
            }
            _ => anyhow!("{}", failure.message),
        };
        let templates = source.templates.as_ref().map_err(|why| anyhow!("{why}"))?;
        let draft = Draft::new(&source.object, source.key.namespace(), &inputs.library, templates, contents);
        let draft = draft.and_then(Draft::complete).map_err(failed)?;
        match members::registered(source, &draft, inputs, named).map_err(failed)? {
            Some(clusters) => clusters.iter().try_for_each(|it| self.add_member(source, &draft, inputs, it))?,
            None => self.add_stand_ins(source, &draft, inputs, named)?,
        }

        (self.creates_namespaces, self.adopts) = (draft.settings.create_namespace, draft.settings.adopt);
        if draft.settings.placement.namespace_selector.is_some() {
            self.kinds.insert((Resource::namespaces().kind, String::new(), Access::Read));
        }
        // A share of replicas is written only once it is known that no autoscaler has the workload.
        if draft.settings.replicas.is_some() {
            let autoscalers = rules::autoscalers("").kind;
            self.kinds.extend(self.places().into_iter().map(|place| (autoscalers.clone(), place, Access::Read)));
        }
        if draft.has_charts() && source.stored.is_none() {
            self.notes.insert("note: a chart that asks for the member's APIs may print further kinds there".into());
        }
        Ok(())
    }

    fn add_stand_ins(&mut self, source: &Source, draft: &Draft, inputs: &Inputs, named: &[String]) -> Result<()> {
        let labels = LabelUse::of(&source.object, &inputs.library);
        let add = |uses: &mut Self, names: &[&str]| {
            let clusters = members::stand_ins(draft, &labels, names);
            match clusters.iter().try_for_each(|cluster| uses.add_member(source, draft, inputs, cluster)) {
                Err(error) if labels.in_expressions => bail!(Lacking(format!("{error} (--config gives the labels)"))),
                added => added,
            }
        };
        let mut names: Vec<&str> = named.iter().map(String::as_str).collect();
        if names.is_empty() {
            names = members::mentioned(draft, &labels);
            if draft.choices().all(|choice| choice.clusters.is_none()) || names.is_empty() {
                let [mut one, mut other] = NAMELESS.map(|_| Self { home: self.home.clone(), ..Self::default() });
                add(&mut one, &NAMELESS[..1]).and_then(|()| add(&mut other, &NAMELESS[1..]))?;
                if (one.kinds, one.delegations, one.brought) != (other.kinds, other.delegations, other.brought) {
                    bail!(Lacking("what it needs depends on the member's name; give --member or --config".into()));
                }
                names.push(NAMELESS[0]);
            }
        }
        if labels.in_expressions || labels.choices.len() > 1 {
            self.notes.insert("note: the members' labels are guessed from its selectors; --config gives them".into());
        }
        add(self, &names)
    }

    fn add_member(&mut self, source: &Source, draft: &Draft, inputs: &Inputs, cluster: &Cluster) -> Result<()> {
        let member = inputs.members.iter().find(|member| member.name == cluster.name);
        let apis = member.map(|member| Apis::new(&member.status.version, Default::default()));
        let rendered = draft.render_for(cluster, None, &mut Selecting(&inputs.offline), apis.as_ref());
        if let Some(problem) = rendered.problems.first() {
            let place = if NAMELESS.contains(&&*cluster.name) { "".into() } else { format!("for {}: ", cluster.name) };
            bail!("{place}{}", describe(problem));
        }
        for body in &rendered.bodies {
            let namespace = if body.key.namespace() == SELECTED { "" } else { body.key.namespace() };
            let object = serde_json::from_slice(&body.json).unwrap_or_default();
            self.add_written(&object, namespace, Grants::of(&object, body.sensitive));
        }
        if let Role::Instance(_, Ok(served)) = inputs.library.role(&source.object) {
            let mut instance = visible_part(&source.object);
            instance["metadata"]["namespace"] = json!(Some(source.key.namespace()).filter(|it| !it.is_empty()));
            let variable = json!({"name": cluster.name, "labels": cluster.labels});
            let selects = draft.settings.placement.namespace_selector.is_some();
            for outline in reach(served.compiled.blueprint.definition(), &instance, &variable, Grants::FIELDS) {
                self.add_outline(&outline, source.key.namespace(), selects);
            }
        }
        Ok(())
    }

    /// `own` is the instance's namespace, and `selects` says that a `namespaceSelector` stands in for it.
    fn add_outline(&mut self, Outline { touch, is_off, manifest, unknown }: &Outline, own: &str, selects: bool) {
        let (kind, given) = (kind_of(manifest), manifest.namespace());
        let is_placed = self.home.is_some() || !unknown.contains(&"namespace");
        let is_told = !Grants::FIELDS.iter().any(|field| unknown.contains(field));
        // What it would take to allow for anything is too much for a resource that is not even wanted.
        if *is_off && !(is_placed && is_told) {
            self.notes.insert(format!("note: what its {} needs is known only once it is included", kind.kind));
            if !is_placed {
                return;
            }
        }
        let namespace = match (self.home.clone(), touch) {
            (Some(home), _) => home,
            _ if !is_placed || (selects && (*touch == Touch::Writes || given.is_empty())) => String::new(),
            (None, Touch::Writes | Touch::ReadsByName) if given.is_empty() => own.into(),
            _ => given.into(),
        };
        match touch {
            Touch::Writes if is_told || *is_off => self.add_written(manifest, &namespace, Grants::of(manifest, false)),
            Touch::Writes => self.add_written(manifest, &namespace, Grants::Unknown),
            _ => drop(self.kinds.insert((kind, namespace, Access::Read))),
        }
    }

    fn add_written(&mut self, object: &Value, namespace: &str, grants: Grants) {
        let kind = kind_of(object);
        self.delegations.extend(Delegation::of(object, namespace, grants));
        self.defined.extend(defined_by(object).filter(|resource| !self.defined.contains(resource)));
        if kind.is("", "Namespace") && !["", SELECTED].contains(&object.name()) {
            self.brought.insert(object.name().into());
        }
        self.kinds.insert((kind, namespace.into(), Access::Write));
    }

    /// The record names no namespace, so its kinds are taken to be where the others are.
    fn add_recorded(&mut self, recorded: &[GroupKind], access: Access) {
        let places = self.places();
        for kind in recorded {
            if !self.kinds.iter().any(|(known, _, access)| known == kind && *access == Access::Write) {
                self.kinds.extend(places.iter().map(|place| (kind.clone(), place.clone(), access)));
            }
        }
    }

    /// The namespaces that it writes to; an empty one if it names none.
    fn places(&self) -> BTreeSet<String> {
        let written =
            self.kinds.iter().filter(|(_, namespace, access)| *access == Access::Write && !namespace.is_empty());
        let places: BTreeSet<String> = written.map(|(_, namespace, _)| namespace).chain(&self.home).cloned().collect();
        if places.is_empty() { [String::new()].into() } else { places }
    }
}

/// The kind that `object` defines, if it is a CRD.
pub fn defined_by(object: &Value) -> Option<Resource> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).filter(|_| kind_of(object).is_crd());
    let (group, kind, plural) = (text("/spec/group")?, text("/spec/names/kind")?, text("/spec/names/plural")?);
    Some(Resource::new(group, "", kind, plural, text("/spec/scope") != Some("Cluster")))
}
