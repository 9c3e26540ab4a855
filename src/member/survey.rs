//! One look over all tasks of a member: what holds them back, and what they still need to have read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use super::{
    causes::unhealthy,
    context::Context,
    desired::Desired,
    inventory::Inventory,
    reads::Needs,
    reporter::Reporter,
    scheduler::{Phase, Trouble},
    state::{Role, SourceState, Task},
};
use crate::{
    api::{BlockerStatus, Reason},
    model::{Failure, ObjectKey, Query, Scope, SourceKey, printable},
    protocol::Assignment,
    rules::autoscalers,
};

const BLOCKERS_LISTED: usize = 50;
const SOURCES_LISTED: usize = 5;

#[derive(Default)]
pub struct Survey {
    /// By reason, scope and, for failures of single objects, namespace.
    tallies: BTreeMap<(Reason, Scope, Box<str>), Tally>,
    /// One failure, with its object, for each signal that may be needed.
    pub failures: Vec<(Option<ObjectKey>, Failure)>,
    /// Only the kinds, and those that discovery may lack.
    pub needs: Needs,
    pub unready: u32,
    pub queued: usize,
    /// Something is still being looked for.
    pub searching: bool,
}

/// Everything that one cause holds back.
struct Tally {
    objects: u32,
    sources: BTreeSet<SourceKey>,
    since: Instant,
    /// The newest words, and when they were taken if the cause is one that objects share.
    message: (Option<Instant>, Arc<str>),
}

impl Survey {
    pub fn of_tasks(desired: &Desired, inventory: &Inventory) -> Self {
        let mut survey = Self::default();
        desired.iter().for_each(|source| survey.add(source, inventory));
        survey
    }

    /// While the member is down, that is the one cause.
    pub fn of_outage((failure, since): &(Failure, Instant), desired: &Desired, reporter: &Reporter) -> Self {
        let (mut survey, trouble) = (Self::default(), Trouble::new(failure, *since));
        survey.tally(None, "", &trouble, 0);
        for source in desired.iter().filter(|source| reporter.is_unfinished(&source.key)) {
            survey.tally(Some(&source.key), "", &trouble, outstanding(source));
        }
        survey
    }

    /// For each reason: how many objects it holds back, and since when.
    pub fn by_reason(&self) -> BTreeMap<Reason, (u32, Instant)> {
        let mut blocked = BTreeMap::new();
        for ((reason, ..), tally) in &self.tallies {
            let (objects, since) = blocked.entry(*reason).or_insert((0, tally.since));
            (*objects, *since) = (*objects + tally.objects, tally.since.min(*since));
        }
        blocked
    }

    /// The largest first.
    pub fn blockers(&self, cx: &Context) -> Vec<BlockerStatus> {
        let describe = |((reason, scope, namespace), tally): (&(Reason, Scope, Box<str>), &Tally)| BlockerStatus {
            reason: *reason,
            scope: match scope {
                Scope::Object if namespace.is_empty() => "objects".to_owned(),
                Scope::Object => printable(&format!("objects in {namespace}")),
                scope => printable(&scope.to_string()),
            },
            message: tally.message.1.to_string(),
            objects: tally.objects,
            sources: tally.sources.iter().map(ToString::to_string).collect(),
            since: cx.timestamp(tally.since),
        };
        let mut blockers: Vec<_> = self.tallies.iter().map(describe).collect();
        blockers.sort_by_key(|blocker| std::cmp::Reverse(blocker.objects));
        blockers.truncate(BLOCKERS_LISTED);
        blockers
    }

    fn add(&mut self, source: &SourceState, inventory: &Inventory) {
        self.searching |= source.render.loading || matches!(source.role, Role::Unassigned);
        source.render.queries.iter().for_each(|query| self.need(query));
        self.needs.kinds.extend(source.render.guessed.iter().cloned());
        if let Role::Assigned(Assignment::Remove { kinds, .. }) = &source.role {
            self.needs.kinds.extend(kinds.iter().cloned());
        }
        for (_, trouble) in &source.render.problems {
            self.tally(Some(&source.key), source.key.namespace(), trouble, 1);
            self.failures.push((None, trouble.failure.clone()));
        }
        self.unready += u32::from(source.render.unready.is_some() && source.is_applying());
        self.unready +=
            source.tasks.iter().filter(|(key, task)| is_paused_unhealthy(source, key, task, inventory)).count() as u32;
        for (key, task) in source.active_tasks() {
            let progress = &task.progress;
            self.queued += usize::from(progress.is_first_attempt() && progress.is_under_way());
            self.unready += u32::from(unhealthy(key, task, inventory).is_some());
            if let (Some(want), Phase::Pending | Phase::Blocked) = (&task.want, progress.phase()) {
                self.needs.unresolved.insert((key.kind().clone(), (*want.version).into()));
            }
            if task.reads_autoscalers {
                self.need(&autoscalers(key.namespace()));
            }
            if let Some(trouble) = progress.trouble()
                && (self.tally(Some(&source.key), key.namespace(), trouble, 1)
                    || trouble.failure.scope == Scope::Object)
            {
                self.failures.push((Some(key.clone()), trouble.failure.clone()));
            }
        }
    }

    fn need(&mut self, query: &Query) {
        self.needs.kinds.insert(query.kind.clone());
        self.needs.unresolved.insert((query.kind.clone(), query.version.clone()));
    }

    /// Returns whether this is the first of its cause.
    fn tally(&mut self, source: Option<&SourceKey>, namespace: &str, trouble: &Trouble, objects: u32) -> bool {
        let Failure { reason, scope, message, .. } = &trouble.failure;
        let namespace = if *scope == Scope::Object { namespace } else { "" };
        // Objects that fail on their own are tried in no fixed order, so the newest would change with each restart.
        let words = ((*scope != Scope::Object).then_some(trouble.updated), message.clone());
        let fresh = || Tally { objects: 0, sources: BTreeSet::new(), since: trouble.since, message: words.clone() };
        let tally = self.tallies.entry((*reason, scope.clone(), namespace.into())).or_insert_with(fresh);
        let is_first = tally.objects == 0;
        tally.objects += objects;
        tally.since = tally.since.min(trouble.since);
        if words > tally.message {
            tally.message = words;
        }
        tally.sources.extend(source.cloned());
        if tally.sources.len() > SOURCES_LISTED {
            tally.sources.pop_last();
        }
        is_first
    }
}

/// Whether the source still reads the result of `query`.
pub fn reads(source: &SourceState, query: &Query) -> bool {
    source.render.queries.contains(query)
        || source.tasks.iter().any(|(key, task)| task.reads_autoscalers && autoscalers(key.namespace()) == *query)
}

/// Roughly how many of a source's objects wait for a member that is down. Nothing is rendered for it.
fn outstanding(source: &SourceState) -> u32 {
    let objects = match source.revision() {
        _ if !source.is_applying() && !source.is_removing() => return 0,
        Some((revision, _)) if source.needs_render => revision.size(),
        _ => source.tasks.values().filter(|task| task.progress.phase() != Phase::Done).count(),
    };
    objects.max(1) as u32
}

/// A copy that is left as it is, for a freeze, a suspension or a wait, is no healthier for that.
fn is_paused_unhealthy(source: &SourceState, key: &ObjectKey, task: &Task, inventory: &Inventory) -> bool {
    let is_held = matches!(source.role, Role::Assigned(Assignment::Hold { placed: true, .. }));
    (is_held || (source.is_applying() && task.progress.phase() == Phase::Suspended))
        && task.want.as_ref().is_none_or(|want| !want.has_health_rule && want.traits().hook.is_none())
        && inventory.live(key).is_some_and(|live| live.owner() == Some(&source.key) && live.unhealthy().is_some())
}
