//! Looks over the whole member a moment after anything changed: totals for the status and the
//! metrics, and an end to the watches and reviews that nothing needs any more.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Worker,
    decide::autoscalers,
    state::{Phase, Role, Tracked, Trouble},
};
use crate::{
    api::{BlockerStatus, Counts, Reason},
    member::{feeds::Purpose, job::Output},
    model::{Access, Failure, GroupKind, ObjectKey, Scope, SourceKey},
    protocol::{MemberTotals, Summary},
    telemetry::MemberGauges,
};

const LEAST_SPACING: Duration = Duration::from_millis(100);
/// Larger members are swept less often, which keeps the sweep a small share of the work.
const SPACING_PER_OBJECT: Duration = Duration::from_micros(100);
const BLOCKERS_LISTED: usize = 50;
const SOURCES_LISTED: usize = 5;

/// Everything that one cause holds back.
struct Tally {
    objects: u32,
    sources: BTreeSet<SourceKey>,
    since: Instant,
    /// The newest words, and when they were taken.
    message: (Instant, Arc<str>),
}

/// What the tasks need, and what holds them.
#[derive(Default)]
struct Survey {
    tallies: BTreeMap<(Reason, Scope, Box<str>), Tally>,
    /// One failure, with its object, for each signal that may be needed.
    failures: Vec<(Option<ObjectKey>, Failure)>,
    unresolved: BTreeSet<(GroupKind, Box<str>)>,
    kinds: BTreeSet<GroupKind>,
    unready: u32,
    queued: usize,
    /// Something is still being looked for.
    searching: bool,
}

impl Worker {
    pub(super) fn sweep_soon(&mut self) {
        let spacing = LEAST_SPACING.max(SPACING_PER_OBJECT * self.slots.len() as u32);
        self.sweep_due.get_or_insert(self.now + spacing);
    }

    pub(super) fn sweep(&mut self) {
        self.sweep_due = None;
        let survey = self.survey();
        let caught_up = self.online && !self.is_rendering() && !self.progressed && self.gaps_are_settled();
        let (approval, prune) = (self.control.approve_deletes.clone(), self.control.prune.clone());
        let held_deletes = self.offer(false, approval.as_deref().filter(|_| caught_up));
        let strays = self.offer(true, prune.as_deref().filter(|_| caught_up));
        if caught_up {
            self.release_unused(&survey);
        }

        let mut blocked: BTreeMap<Reason, (u32, Instant)> = BTreeMap::new();
        for ((reason, ..), tally) in &survey.tallies {
            let (objects, since) = blocked.entry(*reason).or_insert((0, tally.since));
            (*objects, *since) = (*objects + tally.objects, tally.since.min(*since));
        }
        self.metrics.set(&MemberGauges {
            ready: self.outage.is_none() && self.identity.is_some(),
            blocked: blocked
                .iter()
                .map(|(reason, (objects, since))| (*reason, *objects, self.timestamp(*since)))
                .collect(),
            backoff: self.blockers.longest_delay(),
            unready: survey.unready,
            queue_depth: survey.queued,
            held_deletes: held_deletes.as_ref().map_or(0, |set| set.count),
            strays: strays.as_ref().map_or(0, |set| set.count),
        });

        let settled = caught_up && survey.queued == 0 && !survey.searching;
        let overdue = caught_up && self.now - self.started.0 > Duration::from_secs(30);
        if self.inventory.is_none() && !(settled || overdue || self.outage.is_some()) {
            return;
        }
        let copies =
            self.slots.values().filter(|slot| slot.live.as_ref().is_some_and(|live| live.owner().is_some())).count()
                as u32;
        let counts =
            Counts { copies, blocked: blocked.values().map(|(objects, _)| objects).sum(), unready: survey.unready };
        let mut blockers: Vec<BlockerStatus> =
            survey.tallies.into_iter().map(|(cause, tally)| self.describe(cause, tally)).collect();
        blockers.sort_by_key(|blocker| std::cmp::Reverse(blocker.objects));
        blockers.truncate(BLOCKERS_LISTED);
        self.listed |= caught_up;
        self.inventory = Some(MemberTotals { counts, blockers, strays, held_deletes, listed: self.listed });
        self.summary_is_stale = true;
    }

    /// Sends the summary if it has changed.
    pub(super) fn summarize(&mut self) {
        let failure = self.outage.as_ref().map(|(failure, _)| failure);
        let identity = self.identity.as_ref();
        if failure.is_none() && identity.is_none() {
            return;
        }
        let (uid, version) = identity.map_or(("", ""), |identity| (&identity.uid, &identity.version));
        let unchanged = |sent: &Summary| {
            (sent.failure.as_ref(), &*sent.uid, &*sent.version, sent.kinds_version)
                == (failure, uid, version, self.kinds.version())
                && (!self.summary_is_stale || sent.totals == self.inventory)
        };
        if !self.summary.as_ref().is_some_and(unchanged) {
            let summary = Summary {
                failure: failure.cloned(),
                uid: uid.into(),
                version: version.into(),
                totals: self.inventory.clone(),
                kinds: self.kinds.to_status(),
                kinds_version: self.kinds.version(),
            };
            self.outputs.push(Output::Summary(Box::new(summary.clone())));
            self.summary = Some(summary);
        }
        self.summary_is_stale = false;
    }

    fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        if let Some((failure, since)) = &self.outage {
            let trouble = Trouble { failure: failure.clone(), since: *since, updated: *since, current: true };
            survey.tally(None, "", &trouble, 0);
            for source in self.sources.values().filter(|source| !source.finished) {
                survey.tally(Some(&source.key), "", &trouble, outstanding(source));
            }
            return survey;
        }
        for source in self.sources.values() {
            survey.searching |= source.render.loading || matches!(source.role, Role::Unknown);
            for query in &source.render.queries {
                survey.kinds.insert(query.kind.clone());
                survey.unresolved.insert((query.kind.clone(), query.version.clone()));
            }
            survey.kinds.extend(source.render.guessed.iter().cloned());
            if let Role::Remove { kinds } = &source.role {
                survey.kinds.extend(kinds.iter().cloned());
            }
            for (_, trouble) in &source.render.problems {
                survey.tally(Some(&source.key), source.key.namespace(), trouble, 1);
                survey.failures.push((None, trouble.failure.clone()));
            }
            survey.unready += u32::from(source.render.unready.is_some() && matches!(source.role, Role::Apply { .. }));
            for (key, task) in source.active_tasks() {
                survey.queued += usize::from(task.is_first_attempt() && task.is_under_way());
                survey.unready += u32::from(self.unhealthy(key, task).is_some());
                if let Some(want) = task.want.as_ref().filter(|_| matches!(task.phase, Phase::Pending | Phase::Barred))
                {
                    survey.unresolved.insert((key.kind().clone(), (*want.version).into()));
                }
                if task.reads_autoscalers {
                    let query = autoscalers(key.namespace());
                    survey.kinds.insert(query.kind.clone());
                    survey.unresolved.insert((query.kind, query.version));
                }
                if let Some(trouble) = task.current_trouble()
                    && (survey.tally(Some(&source.key), key.namespace(), trouble, 1)
                        || trouble.failure.scope == Scope::Object)
                {
                    survey.failures.push((Some(key.clone()), trouble.failure.clone()));
                }
            }
        }
        survey
    }

    fn release_unused(&mut self, survey: &Survey) {
        let sources = &self.sources;
        self.lookups.retain(|reader, query| {
            sources.get(reader).is_some_and(|source| {
                source.render.queries.contains(query)
                    || source
                        .tasks
                        .iter()
                        .any(|(key, task)| task.reads_autoscalers && autoscalers(key.namespace()) == *query)
            })
        });
        let mut signals: BTreeSet<(GroupKind, Box<str>)> = BTreeSet::new();
        let mut rights: BTreeSet<Arc<Access>> = self.gaps.iter().filter_map(|gap| gap.missing_right()).collect();
        let mut wanted = self
            .lookups
            .iter()
            .map(|(query, resource)| (resource.clone(), query.namespace.clone()))
            .collect::<Vec<_>>();
        for (key, failure) in &survey.failures {
            if let Scope::Access(access) = &failure.scope {
                rights.insert(access.clone());
            }
            wanted.extend(self.signals_for(key.as_ref(), failure));
        }
        for (resource, namespace) in wanted {
            // This also starts the watches by namespace once the one across the cluster is refused.
            if signals.insert((resource.kind.clone(), namespace.clone())) {
                self.feeds.cover(self.now, Purpose::Changes, &resource, &namespace);
            }
            signals.insert((resource.kind, "".into()));
        }
        let removing = self.sources.values().any(|source| matches!(source.role, Role::Remove { .. }));
        if !removing {
            self.reviews.retain(&rights);
        }

        // Unlike `collect`, this does not first sort all the repeats.
        let mut used: BTreeSet<(&GroupKind, &str)> = BTreeSet::new();
        used.extend(self.slots.keys().map(|key| (key.kind(), key.namespace())));
        used.extend(used.iter().map(|(kind, _)| (*kind, "")).collect::<Vec<_>>());
        // A kind leaves the record only when it is known to have no copy, and none can still land.
        if self.doubt.is_none_or(|until| until <= self.now) {
            self.kinds.retain(|kind, namespace| {
                used.contains(&(kind, namespace)) || self.gaps.iter().any(|gap| gap.is(kind, namespace))
            });
        }
        for (kind, namespace) in self.kinds.iter() {
            used.extend([(kind, &**namespace), (kind, "")]);
        }
        self.feeds.retain(|feed, _| match feed.purpose {
            Purpose::Copies => removing || used.contains(&(&feed.kind, &*feed.namespace)),
            Purpose::Changes => signals.contains(&(feed.kind.clone(), feed.namespace.clone())),
        });
        self.signals.retain(|kind| signals.contains(&(kind.clone(), "".into())));
        let kinds = used.iter().map(|(kind, _)| *kind).chain(&survey.kinds).cloned().collect();
        self.catalog.retain(&kinds, &survey.unresolved);
    }

    fn describe(&self, (reason, scope, namespace): (Reason, Scope, Box<str>), tally: Tally) -> BlockerStatus {
        let scope = match scope {
            Scope::Object if namespace.is_empty() => "objects".to_owned(),
            Scope::Object => format!("objects in {namespace}"),
            scope => scope.to_string(),
        };
        BlockerStatus {
            reason,
            scope: crate::model::printable(&scope),
            message: tally.message.1.to_string(),
            objects: tally.objects,
            sources: tally.sources.iter().map(ToString::to_string).collect(),
            since: self.timestamp(tally.since),
        }
    }
}

impl Survey {
    /// Returns whether this is the first of its cause. Object-scoped failures count by namespace.
    fn tally(&mut self, source: Option<&SourceKey>, namespace: &str, trouble: &Trouble, objects: u32) -> bool {
        let Failure { reason, scope, message, .. } = &trouble.failure;
        let namespace = if *scope == Scope::Object { namespace } else { "" };
        let words = (trouble.updated, message.clone());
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

/// Roughly how many of a source's objects wait for a member that is down. Nothing is rendered for it.
fn outstanding(source: &Tracked) -> u32 {
    let unfinished = source.tasks.values().filter(|task| task.phase != Phase::Done).count();
    let objects = match &source.role {
        Role::Apply { revision, .. } if source.needs_render => revision.size(),
        Role::Apply { .. } | Role::Remove { .. } => unfinished,
        _ => return 0,
    };
    objects.max(1) as u32
}
