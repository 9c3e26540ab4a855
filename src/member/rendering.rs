//! Renders a source for the member, and notes what the result depended on.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{Known, context::Context, found::Found};
use crate::{
    api::Reason,
    model::{Cluster, Failure, GroupKind, Hash, ObjectKey, Query, SourceKey},
    render::{self, Body, Effort, Rendered, Revision},
    rules,
};

/// About how many times its text a live object takes as a tree.
const TREE_PER_BYTE: usize = 10;

/// One source in one member.
pub struct Subject {
    pub source: SourceKey,
    pub revision: Arc<Revision>,
    pub share: Option<u32>,
    pub cluster: Arc<Cluster>,
    pub is_host: bool,
    pub instance_kinds: Arc<BTreeSet<GroupKind>>,
}

/// What a render can learn of the member.
pub trait Facts {
    /// Whether the kind is namespaced; `None` if it is not known to be served.
    fn scope(&mut self, kind: &GroupKind) -> Option<bool>;
    /// The source's own copy, with the hash of what was written.
    fn copy(&self, key: &ObjectKey) -> Option<(Hash, Arc<[u8]>)>;
    fn lookup(&mut self, query: &Query) -> Known<Found>;
}

/// What a render has asked of the member.
#[derive(Clone, Default)]
pub struct Asked {
    /// The kinds whose scope was not known.
    pub guessed: Vec<GroupKind>,
    pub queries: Vec<Query>,
    /// Some query is still being read.
    pub loading: bool,
}

impl Subject {
    pub fn new(cx: &Context, source: &SourceKey, revision: &Arc<Revision>, share: Option<u32>) -> Self {
        let control = &cx.control;
        let (cluster, is_host, instance_kinds) =
            (control.cluster.clone(), control.is_host, control.instance_kinds.clone());
        Self { source: source.clone(), revision: revision.clone(), share, cluster, is_host, instance_kinds }
    }

    /// `None` if the render was given up.
    pub fn render(&self, facts: &mut dyn Facts, effort: &mut Effort<'_>) -> (Option<Rendered>, Asked) {
        let (allowance, largest) = (effort.allowance, effort.limits.object.saturating_mul(4));
        let mut renderer = Renderer { subject: self, facts, asked: Asked::default(), read: 0, allowance, largest };
        let mut rendered = self.revision.render_within(&self.cluster, self.share, &mut renderer, effort);
        if let Some(rendered) = &mut rendered {
            let own_templates = rendered.bodies.iter().filter(|body| rules::is_own_template(body, self.is_host));
            rendered.unready.extend(own_templates.filter_map(|body| renderer.unready_template(body)));
        }
        (rendered.filter(|_| effort.spend(renderer.read)), renderer.asked)
    }
}

/// Answers the renderer's questions.
struct Renderer<'a> {
    subject: &'a Subject,
    facts: &'a mut dyn Facts,
    asked: Asked,
    /// The cost of what has been read. Past the allowance nothing more is, since the render will be given up.
    read: usize,
    allowance: usize,
    /// The largest tree that one lookup may make.
    largest: usize,
}

impl Renderer<'_> {
    /// A template stands in for its copy, so its health is the copy's.
    fn unready_template(&mut self, body: &Body) -> Option<String> {
        let kind = body.key.kind();
        if body.has_health_rule || kind.is("", "ConfigMap") || kind.is("", "Secret") {
            return None;
        }
        let cause = match render::Member::copy(self, body) {
            Some(live) => render::unhealthy(kind, &live)?.message,
            None => "the template cannot be read".into(),
        };
        Some(format!("{}: {cause}", body.key.label_for(&self.subject.source)))
    }

    fn may_read(&mut self, tree: usize) -> bool {
        self.read = self.read.saturating_add(tree);
        self.read < self.allowance
    }
}

impl render::Member for Renderer<'_> {
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool> {
        let scope = self.facts.scope(kind);
        if scope.is_none() && !self.asked.guessed.contains(kind) {
            self.asked.guessed.push(kind.clone());
        }
        scope
    }

    fn is_instance_kind(&mut self, kind: &GroupKind) -> bool {
        self.subject.instance_kinds.contains(kind)
    }

    fn copy(&mut self, body: &Body) -> Option<Value> {
        let key = &body.key;
        if rules::is_own_template(body, self.subject.is_host) {
            let all = Query::all(key.kind().clone(), &body.version, key.namespace());
            return self.lookup(&Query { name: Some(key.name().into()), ..all }).ok()??.pop();
        }
        let (_, json) = self.facts.copy(key).filter(|(content, _)| *content == body.hash)?;
        self.may_read(json.len() * TREE_PER_BYTE).then(|| serde_json::from_slice(&json).ok())?
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        if !self.asked.queries.contains(query) {
            self.asked.queries.push(query.clone());
        }
        let objects = match self.facts.lookup(query) {
            Known::Yes(found) if found.tree() > self.largest => {
                let message = format!("the {} objects that are read need more memory than fedsync has", query.kind);
                return Err(Failure::new(Reason::TooLarge, message));
            }
            Known::Yes(found) => self.may_read(found.tree()).then(|| found.objects()).flatten(),
            Known::Failed(failure) => return Err(failure),
            Known::Pending => None,
        };
        self.asked.loading |= objects.is_none();
        Ok(objects)
    }
}
