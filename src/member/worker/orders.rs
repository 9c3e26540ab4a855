//! Takes in assignments and renders them into tasks.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use serde_json::Value;

use super::{
    RENDERS_PER_STEP, Worker,
    state::{Clearance, Phase, Render, Role, Task, Tracked, Trouble},
};
use crate::{
    api::LabelSelector,
    member::{Known, feeds::Purpose, fingerprint},
    model::{Failure, GroupKind, ObjectKey, Query, SourceKey},
    protocol::{ApplyOptions, Assignment, Instruction, Order},
    render::{self, Body, Rendered},
};

impl Worker {
    pub fn handle_assignment(&mut self, now: Instant, key: SourceKey, assignment: Instruction) {
        self.now = now;
        self.sources.entry(key.clone()).or_insert_with(|| Box::new(Tracked::new(key.clone())));
        self.with_source(&key, |worker, source| {
            let haunted = matches!(source.role, Role::Remove { .. } | Role::Ghost)
                && source.doubt.is_some_and(|until| now < until);
            match assignment {
                Instruction::Order(order) => worker.take_order(source, order),
                _ if haunted => source.role = Role::Ghost,
                Instruction::SourceMissing => worker.disown(source, Role::Stray),
                Instruction::Withdraw => worker.disown(source, Role::Unknown),
            }
            if source.revision().is_some() {
                worker.queue_render(source);
            } else if !matches!(source.role, Role::Hold { .. }) {
                worker.want(source, Rendered::default());
                source.render = Render::default().shared();
            }
        });
        self.review_source(&key, |_, _| true);
    }

    fn take_order(&mut self, source: &mut Tracked, order: Order) {
        let Order { seq, assignment: intent, options: terms, bulk, seen, .. } = order;
        let was_ordered = source.seq != 0 && source.terms.uid == terms.uid;
        let rights =
            |terms: &ApplyOptions| (terms.identity.clone(), terms.adopt, terms.create_namespace, terms.deletion_policy);
        if rights(&source.terms) != rights(&terms) || !was_ordered {
            for (key, task) in &mut source.tasks {
                self.restart(&source.key, key, task);
            }
        }
        if !was_ordered {
            source.tasks.iter_mut().for_each(|(_, task)| task.clearance = Clearance::Unexamined);
        }
        let retry = was_ordered && terms.retry.is_some() && terms.retry != source.terms.retry;
        source.role = match intent {
            Assignment::Apply { revision, share } => Role::Apply { revision, share },
            Assignment::Hold { revision, recorded } => Role::Hold { revision, recorded },
            Assignment::Remove { kinds, .. } => Role::Remove { kinds },
        };
        (source.seq, source.terms, source.bulk) = (seq, terms, bulk);
        (source.change, source.finished, source.failing_since) = (Some((seen, false)), false, None);
        // Others that want the same objects decide by this source's role.
        self.touched.extend(source.tasks.keys().cloned());
        if retry {
            self.retry_source(source);
        }
    }

    /// The source no longer has a say here.
    pub(super) fn disown(&mut self, source: &mut Tracked, role: Role) {
        (source.role, source.seq, source.terms, source.reported) = (role, 0, Arc::default(), None);
        for (key, task) in &mut source.tasks {
            self.restart(&source.key, key, task);
            task.clearance = Clearance::Unexamined;
            self.touched.push(key.clone());
        }
    }

    /// Makes a task fresh: it leaves its blocker, and is tried at once.
    pub(super) fn restart(&mut self, source: &SourceKey, key: &ObjectKey, task: &mut Task) {
        if let Some(trouble) = &mut task.trouble {
            trouble.current = false;
        }
        self.blockers.leave(&(source.clone(), key.clone()));
        (task.phase, task.stale, task.conflicts, task.stopped_at) = (Phase::Pending, true, 0, None);
    }

    pub(super) fn queue_render(&mut self, source: &mut Tracked) {
        source.only_probed = false;
        // A single edit of a source that waits in the bulk queue is queued again, ahead of it.
        if !std::mem::replace(&mut source.needs_render, true) || !source.bulk {
            self.to_render[usize::from(source.bulk)].push_back(source.key.clone());
        }
    }

    pub(super) fn render_where(&mut self, chosen: impl Fn(&Tracked) -> bool) {
        let sources = self
            .sources
            .values()
            .filter(|source| source.revision().is_some() && !source.needs_render && chosen(source));
        for key in sources.map(|source| source.key.clone()).collect::<Vec<_>>() {
            self.render_again(&key);
        }
    }

    pub(super) fn render_again(&mut self, key: &SourceKey) {
        self.with_source(key, |worker, source| {
            if source.revision().is_some() && !source.needs_render {
                worker.queue_render(source);
            }
        });
    }

    pub(super) fn render_some(&mut self) {
        for _ in 0..RENDERS_PER_STEP {
            let Some(key) = self.to_render.iter_mut().find_map(|queue| queue.pop_front()) else { return };
            self.with_source(&key, |worker, source| {
                if source.needs_render {
                    worker.render(source);
                }
            });
            self.spread_touches();
            self.settle(&key);
        }
    }

    /// Brings the source's tasks in line with its revision, and gives each its body.
    pub(super) fn render(&mut self, source: &mut Tracked) {
        source.needs_render = false;
        let Some((revision, share)) = source.revision().map(|(revision, share)| (revision.clone(), share)) else {
            return;
        };
        let cluster = self.control.cluster.clone();
        let mut view = View { worker: self, source: &source.key, render: Render::default() };
        let mut rendered = revision.render(&cluster, share, &mut view);
        let mut render = view.render;

        render.complete = rendered.is_complete();
        render.waiting = rendered.waiting.first().cloned();
        render.unready = rendered.unready.first().cloned();
        render.warnings = std::mem::take(&mut rendered.warnings);
        render.outputs = rendered.outputs.take().map(Box::new);
        // A source on hold is rendered only for its claims, and its failures are not shown.
        for problem in rendered.problems.iter().filter(|_| matches!(source.role, Role::Apply { .. })) {
            let earlier = source
                .render
                .problems
                .iter()
                .find(|(object, known)| *object == problem.object && known.failure == problem.failure);
            let trouble = earlier.map(|(_, known)| known.clone()).unwrap_or_else(|| {
                self.metrics.error(problem.failure.reason);
                super::outcomes::log_failure(&source.key, &problem.object, &problem.failure);
                Trouble::renew(None, &problem.failure, self.now).0
            });
            self.start_signal(None, &problem.failure);
            render.problems.push((problem.object.clone(), trouble));
        }
        source.render = render.shared();
        self.want(source, rendered);
    }

    fn want(&mut self, source: &mut Tracked, rendered: Rendered) {
        let complete = rendered.is_complete();
        let wanted: BTreeSet<ObjectKey> = rendered.bodies.iter().map(|body| body.key.clone()).collect();
        for (key, task) in source.tasks.iter_mut().filter(|(key, _)| !wanted.contains(*key)) {
            if complete && task.want.take().is_some() {
                self.restart(&source.key, key, task);
                (task.landed, task.drift, task.warnings) = (false, None, Box::default());
                self.touched.push(key.clone());
            }
            task.dormant = !complete;
            task.stale = true;
        }
        for mut body in rendered.bodies {
            body.key = self.enter(&source.key, &body.key);
            let key = body.key.clone();
            let task = source.tasks.entry(key.clone()).or_insert_with(|| Box::new(Task::new(&key)));
            if task.want.as_ref().is_none_or(|known| (known.hash, &known.version) != (body.hash, &body.version)) {
                self.restart(&source.key, &key, task);
                (task.landed, task.drift, task.clearance) = (false, None, Clearance::Unexamined);
                if self.slots.get(&key).is_some_and(|slot| slot.users.len() > 1) {
                    self.touched.push(key);
                }
            }
            // A corrected `createOnly` value leaves the hash as it is, but may cure a failed create.
            let seeds = if body.keep.is_empty() { 0 } else { fingerprint(&body.json) };
            if std::mem::replace(&mut task.seeds, seeds) != seeds && task.phase != Phase::Done {
                self.restart(&source.key, &body.key, task);
            }
            (task.want, task.dormant, task.stale) = (Some(body), false, true);
        }
    }

    /// The result of a query, which is kept up to date for `reader` from now on.
    pub(super) fn look_up(&mut self, reader: &SourceKey, query: &Query) -> Known<Vec<Value>> {
        match self.catalog.resolve(self.now, &query.kind, &query.version) {
            Known::Yes(resource) => {
                self.feeds.cover(self.now, Purpose::Changes, &resource, &query.namespace);
                self.lookups.read(self.now, reader, query, &resource)
            }
            Known::Pending => Known::Pending,
            Known::Failed(failure) => Known::Failed(failure),
        }
    }
}

/// Answers the renderer's questions, and notes what the answers depended on.
struct View<'a> {
    worker: &'a mut Worker,
    source: &'a SourceKey,
    render: Render,
}

impl render::Member for View<'_> {
    fn namespaced(&mut self, kind: &GroupKind) -> Option<bool> {
        if let Known::Yes(Some(resource)) = self.worker.catalog.preferred(self.worker.now, kind) {
            return Some(resource.namespaced);
        }
        if !self.render.guessed.contains(kind) {
            self.render.guessed.push(kind.clone());
        }
        None
    }

    fn copy(&mut self, body: &Body) -> Option<Value> {
        if body.is_template && self.worker.control.is_host {
            let (kind, version, selector) = (body.key.kind().clone(), (*body.version).into(), LabelSelector::default());
            let query = Query {
                kind,
                version,
                namespace: body.key.namespace().into(),
                name: Some(body.key.name().into()),
                selector,
            };
            return self.lookup(&query).ok()??.pop();
        }
        let live = self.worker.slots.get(&body.key)?.live.as_ref()?;
        live.stamp_of(self.source).filter(|stamp| stamp.content == body.hash && !live.terminating)?;
        serde_json::from_slice(live.body.as_ref()?).ok()
    }

    fn lookup(&mut self, query: &Query) -> Result<Option<Vec<Value>>, Failure> {
        if !self.render.queries.contains(query) {
            self.render.queries.push(query.clone());
        }
        match self.worker.look_up(self.source, query) {
            Known::Yes(objects) => Ok(Some(objects)),
            Known::Failed(failure) => Err(failure),
            Known::Pending => {
                self.render.loading = true;
                Ok(None)
            }
        }
    }
}
