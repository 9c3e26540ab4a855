//! Renders a source for the member, and notes what the result depended on.

use serde_json::Value;

use super::{Known, context::Context, inventory::Inventory, reads::Reads, state::Render};
use crate::{
    api::LabelSelector,
    model::{Failure, GroupKind, Query, SourceKey},
    render::{self, Body, Rendered, Revision},
    rules::{self, Safeguard},
};

/// Answers the renderer's questions.
pub struct Renderer<'a> {
    cx: &'a Context,
    reads: &'a mut Reads,
    inventory: &'a Inventory,
    source: &'a SourceKey,
    notes: Render,
}

impl<'a> Renderer<'a> {
    pub fn new(cx: &'a Context, reads: &'a mut Reads, inventory: &'a Inventory, source: &'a SourceKey) -> Self {
        Self { cx, reads, inventory, source, notes: Render::default() }
    }

    /// The bodies and problems, and all else that was found.
    pub fn render(mut self, revision: &Revision, share: Option<u32>) -> (Rendered, Render) {
        let cluster = &self.cx.control.cluster;
        let mut rendered = revision.render(cluster, share, &mut self);
        let own_templates = rendered.bodies.iter().filter(|body| rules::is_own_template(body, self.cx.control.is_host));
        rendered.unready.extend(own_templates.filter_map(|body| self.unready_template(body)));
        let notes = Render {
            complete: rendered.is_complete() || !Safeguard::CompleteRender.is_on(),
            waiting: rendered.waiting.first().cloned(),
            unready: rendered.unready.first().cloned(),
            warnings: std::mem::take(&mut rendered.warnings),
            outputs: rendered.outputs.take().map(Box::new),
            inputs: std::mem::take(&mut rendered.inputs),
            ..self.notes
        };
        (rendered, notes)
    }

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
        Some(format!("{}: {cause}", body.key.label_for(self.source)))
    }
}

impl render::Member for Renderer<'_> {
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool> {
        if let Known::Yes(Some(resource)) = self.reads.preferred(self.cx.now, kind) {
            return Some(resource.namespaced);
        }
        if !self.notes.guessed.contains(kind) {
            self.notes.guessed.push(kind.clone());
        }
        None
    }

    fn is_instance_kind(&mut self, kind: &GroupKind) -> bool {
        self.cx.control.instance_kinds.contains(kind)
    }

    fn copy(&mut self, body: &Body) -> Option<Value> {
        if rules::is_own_template(body, self.cx.control.is_host) {
            let query = Query {
                kind: body.key.kind().clone(),
                version: (*body.version).into(),
                namespace: body.key.namespace().into(),
                name: Some(body.key.name().into()),
                selector: LabelSelector::default(),
            };
            return self.lookup(&query).ok()??.pop();
        }
        let live = self.inventory.live(&body.key)?;
        live.stamp_of(self.source).filter(|stamp| stamp.content == body.hash && !live.terminating)?;
        serde_json::from_slice(live.body.as_ref()?).ok()
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        if !self.notes.queries.contains(query) {
            self.notes.queries.push(query.clone());
        }
        match self.reads.look_up(self.cx.now, self.source, query) {
            Known::Yes(objects) => Ok(Some(objects)),
            Known::Failed(failure) => Err(failure),
            Known::Pending => {
                self.notes.loading = true;
                Ok(None)
            }
        }
    }
}
