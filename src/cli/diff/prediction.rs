//! One source in one member: what it wants there, and what is predicted for each object so far.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    change::{Action, Change, Section},
    dry_run::DryRun,
    fields, hooks,
    prune::Prune,
    removals::RemovalPrediction,
    writes::{Context, Write},
};
use crate::{
    model::{Failure, GroupKind, ObjectKey, Query},
    render::{self, Body, Rendered},
    rules::{self, Awaited, Replacements, Unwanted},
    view::names::full_name,
};

pub struct Prediction<'a> {
    pub context: Context<'a>,
    pub prune: Prune,
    rendered: Rendered,
    /// The place of each key among the rendered bodies.
    wanted: BTreeMap<ObjectKey, usize>,
    pub writes: BTreeMap<ObjectKey, Write>,
    pub unwanted: Vec<RemovalPrediction>,
    pub notes: Vec<String>,
    /// False for a source that the files leave alone, until it is handed an object.
    pub is_affected: bool,
}

/// Answers the renderer's questions. An expression that reads a copy gets the result of its dry run.
struct Renderer<'a> {
    context: &'a Context<'a>,
    member: &'a mut dyn DryRun,
    writes: BTreeMap<ObjectKey, Write>,
}

impl render::Member for Renderer<'_> {
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool> {
        self.member.scope(kind)
    }

    fn is_instance_kind(&mut self, kind: &GroupKind) -> bool {
        self.context.facts.is_host && self.context.edits.instance_kinds.contains(kind)
    }

    fn copy(&mut self, body: &Body) -> Option<Value> {
        let write = self.writes.entry(body.key.clone());
        write.or_insert_with(|| self.context.predict_write(self.member, body)).result.clone()
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        self.member.lookup(query)
    }
}

impl<'a> Prediction<'a> {
    pub fn render(context: Context<'a>, member: &mut dyn DryRun) -> Self {
        let Context { edit, placed, facts, .. } = context;
        let (draft, placement) = (&placed.draft, placed.placement(&facts.cluster.name));
        let apis = placement.filter(|_| draft.has_charts()).map(|_| member.apis()).transpose();
        let mut renderer = Renderer { context: &context, member, writes: BTreeMap::new() };
        let mut rendered = apis.map_or_else(Rendered::failed, |apis| {
            placement
                .map(|it| draft.render_for(&it.cluster, it.share, &mut renderer, apis.as_ref()))
                .unwrap_or_default()
        });
        let writes = renderer.writes;
        member.amend(&mut rendered, &edit.key);
        let prune = Prune::new(&context, &rendered.inputs);
        let wanted = rendered.bodies.iter().enumerate().map(|(index, body)| (body.key.clone(), index)).collect();
        Self { context, prune, rendered, wanted, writes, unwanted: Vec::new(), notes: Vec::new(), is_affected: false }
    }

    pub fn body(&self, key: &ObjectKey) -> Option<&Body> {
        self.rendered.bodies.get(*self.wanted.get(key)?)
    }

    /// In the order of the source.
    pub fn bodies(&self) -> &[Body] {
        &self.rendered.bodies
    }

    /// Tries every write, and finds the copies that are no longer wanted.
    pub fn examine(&mut self, member: &mut dyn DryRun) {
        if std::mem::replace(&mut self.is_affected, true) {
            return;
        }
        let context = self.context;
        let bodies = &self.rendered.bodies;
        for body in bodies.iter().filter(|body| body.traits().runnable_hook().is_none()) {
            self.writes.entry(body.key.clone()).or_insert_with(|| context.predict_write(member, body));
        }
        for body in bodies {
            if let Some(write) = hooks::predict(&context, member, body, (bodies, &self.writes)) {
                self.writes.insert(body.key.clone(), write);
            }
        }
        let copies = member.copies(context.edit, &mut self.notes).into_iter();
        let unwanted = copies.filter(|(key, _)| self.rendered.is_complete() && !self.wanted.contains_key(key));
        self.unwanted = unwanted.filter_map(|(key, stored)| RemovalPrediction::new(&context, key, stored)).collect();
    }

    /// Whether `key` is a copy of this source that it no longer wants, and still has.
    pub fn lets_go_of(&self, key: &ObjectKey) -> bool {
        self.unwanted.iter().any(|copy| copy.key == *key && !copy.is_gone())
    }

    /// `is_let_go` and `has_heir` answer for the other sources.
    pub fn replacements(
        &self,
        is_let_go: impl Fn(&ObjectKey) -> bool,
        has_heir: impl Fn(&ObjectKey) -> bool,
    ) -> Replacements {
        let (source, last) = (&self.context.edit.key, Some(&self.prune.last));
        let awaited = self.writes.iter().filter_map(|(key, write)| {
            let is_awaited = rules::is_missing(source, write.live.as_ref()) && rules::is_first_wanted(key, last);
            let refusal = write.refusal.as_ref().filter(|_| is_awaited)?;
            Some(Awaited { key, refusal: Some(refusal), let_go: is_let_go(key) })
        });
        let unwanted =
            self.unwanted.iter().filter(|copy| !copy.is_gone()).map(|RemovalPrediction { key, live, .. }| Unwanted {
                key,
                live,
                deletes: self.context.policy(key).deletes(key, live),
                has_heir: has_heir(key),
            });
        rules::judge_replacements(&awaited.collect::<Vec<_>>(), &unwanted.collect::<Vec<_>>())
    }

    /// Marks the workloads that `restartOnChange` rolls. A handover may be what changes their data.
    fn predict_restarts(&mut self) {
        for body in &self.rendered.bodies {
            let follows = body.traits().configs.iter().any(|key| self.writes.get(key).is_some_and(Write::changes_data));
            if let Some(write) = self.writes.get_mut(&body.key).filter(|write| follows && write.live.is_some()) {
                write.restarts_pods = write.refusal.is_none();
            }
        }
    }

    /// `secretive` are the objects whose former owner may have written values from a Secret into them.
    pub fn into_section(mut self, secretive: &BTreeSet<ObjectKey>) -> Section {
        self.predict_restarts();
        let Context { edit, facts, .. } = self.context;
        let mut section = Section::new(edit, facts);
        section.take_findings(&self.rendered);
        section.notes.extend(self.notes);
        for body in &self.rendered.bodies {
            let Some(mut write) = self.writes.remove(&body.key).filter(|write| !write.is_idle()) else { continue };
            // Only at the end of a render is it known that an expression has read a Secret.
            if body.sensitive || edit.may_expose_old_secrets() || secretive.contains(&body.key) {
                fields::mask(&mut write.fields);
            }
            let change = Change::new(write.action, edit, &body.key, write.refusal);
            let from = write.from.as_ref().map(full_name);
            section.changes.push(Change {
                fields: write.fields,
                warning: write.warning,
                restarts_pods: write.restarts_pods,
                from,
                ..change
            });
        }
        for RemovalPrediction { key, action, refusal, warning, .. } in self.unwanted {
            // A handover that goes through is shown once, under the source that takes the object.
            let action = action.filter(|action| *action != Action::Handover || refusal.is_some());
            section.changes.extend(action.map(|action| Change { warning, ..Change::new(action, edit, &key, refusal) }));
        }
        section
    }
}
