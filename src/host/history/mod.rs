//! Stores each source's revisions in Secrets of fedsync's namespace, loads those that its plan has a use for, and
//! deletes those that it no longer keeps.
//!
//! ```text
//! a source's own revision ─ store ─▶ Secrets ─ watch ─▶ index
//!             `Spec::past` ◀─ load ──────┘
//! ```

mod index;
mod jobs;
mod secrets;
mod source_history;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Instant,
};

pub use jobs::{Done, HistoryJob, HistoryTask};
pub use secrets::RevisionStore;

use self::{
    index::{Changed, Index},
    secrets::RevisionSecret,
    source_history::{HistoryContext, SourceHistory},
};
use super::{
    agenda::{Action, Agenda, HostFeed, Timer},
    calls::HostCall,
    templates::Templates,
};
use crate::{
    api::Reason,
    content::{Blueprints, CurrentSettings, Material},
    model::{Failure, Meta, Retry, SourceKey},
    plan::{self, Source},
    recovery::Backoff,
    runtime::Event,
    source::Reference,
};

/// Stores and deletions in flight, and loads.
const JOBS: usize = 4;
/// Ends the name under which a source follows the Secrets of its stored revisions, apart from its own templates.
const READER: &str = "/history";

pub struct History {
    revision_store: Arc<RevisionStore>,
    index: Index,
    is_following: bool,
    histories: BTreeMap<SourceKey, SourceHistory>,
    blueprints: Blueprints,
    /// Loads, and then all else.
    queues: [VecDeque<HistoryJob>; 2],
    flying: [usize; 2],
    /// The sets of Secrets that may have no source, by UID.
    doubtful: BTreeMap<Arc<str>, SourceKey>,
    /// The sources that must be planned again.
    changed: BTreeSet<SourceKey>,
    /// What is tried again when the timer is due.
    failed: Vec<Changed>,
    backoff: Backoff,
}

impl History {
    pub fn new(revision_store: RevisionStore, agenda: &mut Agenda) -> Self {
        agenda.push(Action::Follow(HostFeed::Revisions, revision_store.watch()));
        let (index, histories, blueprints, queues, flying, doubtful, changed, failed, backoff) = Default::default();
        let revision_store = Arc::new(revision_store);
        Self {
            revision_store,
            index,
            is_following: true,
            histories,
            blueprints,
            queues,
            flying,
            doubtful,
            changed,
            failed,
            backoff,
        }
    }

    /// The source for which a user of templates stands, if it stands for stored revisions.
    pub fn source_of(user: &SourceKey) -> Option<SourceKey> {
        Some(SourceKey::new(user.kind().clone(), user.namespace(), user.name().strip_suffix(READER)?))
    }

    pub fn handle_event(&mut self, event: Event, agenda: &mut Agenda) {
        let before = self.index.listed.clone();
        let changed = match &event {
            Event::Listing => return self.index.start_list(),
            Event::Listed(secret) | Event::Changed(secret) => Vec::from_iter(self.index.observe(secret)),
            Event::Deleted(secret) => Vec::from_iter(
                RevisionSecret::read(secret).and_then(|(_, uid, _)| self.index.remove(uid, secret.name())),
            ),
            Event::Synced => self.index.finish_list(),
            Event::Failed(_) if before == Some(Ok(())) => return,
            // An installation that keeps no history needs no right to Secrets.
            Event::Failed(refusal) if refusal.code() == Some(403) && self.histories.is_empty() => {
                (self.is_following, self.index.listed) = (false, None);
                return agenda.push(Action::Unfollow(HostFeed::Revisions));
            }
            Event::Failed(refusal) => {
                let failure = self.revision_store.refused("list", refusal);
                if before.is_none() && !self.histories.is_empty() {
                    tracing::warn!(error = &*failure.message, "revisions are not stored");
                }
                self.index.listed = Some(Err(failure));
                Vec::new()
            }
        };
        changed.into_iter().for_each(|changed| self.note(changed));
        if before != self.index.listed {
            self.changed.extend(self.histories.keys().cloned());
            self.index.sources().into_iter().for_each(|changed| self.note(changed));
        }
    }

    /// Call it before each plan. Gives the source what is known of its stored revisions.
    pub fn resolve(
        &mut self,
        source: &mut Source,
        material: Option<&Arc<Material>>,
        current_settings: impl FnOnce(&Source) -> Result<CurrentSettings, Failure>,
        templates: &mut Templates,
        agenda: &mut Agenda,
    ) {
        let is_concerned =
            material.is_some() || source.spec.past.is_some() || !plan::wanted_revisions(source).is_empty();
        let Some(mut history) =
            self.histories.remove(&source.key).or_else(|| is_concerned.then(SourceHistory::default))
        else {
            return;
        };
        let shared = HistoryContext {
            revision_store: &self.revision_store,
            index: &self.index,
            templates,
            blueprints: &self.blueprints,
        };
        let (stores, current_settings) = (history.store(source, material, &shared), current_settings(source));
        for task in stores.into_iter().chain(history.load(source, &current_settings, &shared)) {
            self.enqueue(&source.key, task);
        }
        let left = source.rollback().map(|rollback| self.revision_store.name(&source.uid, &rollback.from));
        let past = source.spec.past.get_or_insert_default();
        past.left_essence = match (&self.index.listed, left) {
            (Some(Ok(())), Some(name)) => Some(self.index.find(&source.uid, &name).ok().and_then(|item| item.essence)),
            (Some(Err(failure)), _) if failure.reason == Reason::Forbidden => Some(None),
            _ => None,
        };
        source.spec.past.take_if(|past| history.is_idle() && past.target.is_none() && !past.is_storing);
        let needs = history.needs();
        follow_secrets(&source.key, &mut history, needs, templates, agenda);
        if !history.is_idle() {
            self.histories.insert(source.key.clone(), history);
            if !std::mem::replace(&mut self.is_following, true) {
                agenda.push(Action::Follow(HostFeed::Revisions, self.revision_store.watch()));
            }
        }
    }

    /// Call it after each plan. Returns whether that has wanted other revisions than it was given.
    pub fn follow_plan(&mut self, source: &Source) -> bool {
        let is_storing = self.histories.get(&source.key).is_some_and(SourceHistory::is_storing);
        self.clear_out(&source.uid, |id| plan::keeps_revision(source, id), !is_storing);
        let given = source.spec.past.iter().flat_map(|past| past.revisions.keys()).map(|id| id.as_str());
        given.ne(plan::wanted_revisions(source))
    }

    pub fn handle_done(
        &mut self,
        key: SourceKey,
        done: Done,
        source: Option<&mut Source>,
        (now, retry): (Instant, Retry),
        agenda: &mut Agenda,
    ) {
        self.flying[usize::from(!matches!(done, Done::Loaded(..)))] -= 1;
        let history = self.histories.get_mut(&key);
        let (uid, has_failed): (Arc<str>, _);
        match done {
            Done::Stored(snapshot, result) => {
                (uid, has_failed) = (snapshot.label.uid.as_str().into(), result.is_err());
                if history.is_some_and(|history| history.handle_stored(&snapshot, result.as_ref().err().cloned())) {
                    let error = result.as_ref().err().map(|failure| &*failure.message);
                    tracing::warn!(source = %key, revision = snapshot.label.revision, error, "the revision is not stored");
                }
                result.iter().flatten().for_each(|secret| drop(self.index.observe(secret)));
            }
            Done::Loaded(ticket, result) => {
                let Some((history, source)) = history.zip(source) else { return };
                (uid, has_failed) = (source.uid.clone(), history.handle_loaded(source, &ticket, result) == Some(true));
            }
            Done::Deleted { uid: own, name, result } => {
                match &result {
                    Ok(()) => drop(self.index.remove(&own, &name)),
                    Err(refusal) => {
                        tracing::warn!(secret = &*name, error = %refusal, "a stored revision cannot be deleted")
                    }
                }
                (uid, has_failed) = (own, result.is_err());
            }
        }
        if has_failed {
            if self.failed.is_empty() {
                agenda.set(now + self.backoff.next_delay(retry), Timer::History);
            }
            self.failed.push((key.clone(), uid.clone()));
        } else if self.failed.is_empty() {
            self.backoff.reset();
        }
        self.note((key, uid));
    }

    pub fn handle_timer(&mut self) {
        for (key, uid) in std::mem::take(&mut self.failed) {
            self.histories.get_mut(&key).into_iter().for_each(SourceHistory::retry);
            self.index.secrets_mut(&uid).into_iter().for_each(|secrets| secrets.leaving.clear());
            self.note((key, uid));
        }
    }

    /// The source is gone from the host, or another has taken its place.
    pub fn forget_source(&mut self, source: &Source, templates: &mut Templates, agenda: &mut Agenda) {
        if let Some(mut history) = self.histories.remove(&source.key) {
            follow_secrets(&source.key, &mut history, Vec::new(), templates, agenda);
        }
        self.doubtful.insert(source.uid.clone(), source.key.clone());
    }

    /// Deletes what belongs to no source, and starts the jobs that have room. `exists` says whether the host has a
    /// source of this name and UID, if that is known. Returns the sources that must be planned again.
    pub fn advance(
        &mut self,
        exists: impl Fn(&SourceKey, &str) -> Option<bool>,
        agenda: &mut Agenda,
    ) -> BTreeSet<SourceKey> {
        for (uid, key) in std::mem::take(&mut self.doubtful) {
            match exists(&key, &uid) {
                Some(true) => {}
                Some(false) => self.clear_out(&uid, |_| false, true),
                None => drop(self.doubtful.insert(uid, key)),
            }
        }
        for (queue, flying) in self.queues.iter_mut().zip(&mut self.flying) {
            for job in queue.drain(..queue.len().min(JOBS - *flying)) {
                *flying += 1;
                agenda.call(HostCall::History(job));
            }
        }
        std::mem::take(&mut self.changed)
    }

    fn note(&mut self, (key, uid): Changed) {
        self.changed.insert(key.clone());
        self.doubtful.insert(uid, key);
    }

    fn clear_out(&mut self, uid: &Arc<str>, is_kept: impl Fn(&str) -> bool, with_parts: bool) {
        // Half a list would lack the revision that names a part.
        let is_listed = self.index.listed == Some(Ok(()));
        let Some(secrets) = self.index.secrets_mut(uid).filter(|_| is_listed) else { return };
        let key = secrets.source.clone();
        for name in secrets.clear_out(is_kept, with_parts) {
            self.enqueue(&key, HistoryTask::Delete { uid: uid.clone(), name });
        }
    }

    fn enqueue(&mut self, source: &SourceKey, task: HistoryTask) {
        let queue = &mut self.queues[usize::from(!matches!(task, HistoryTask::Load(_)))];
        queue.push_back(HistoryJob { revision_store: self.revision_store.clone(), source: source.clone(), task });
    }
}

fn follow_secrets(
    source: &SourceKey,
    history: &mut SourceHistory,
    needs: Vec<Reference>,
    templates: &mut Templates,
    agenda: &mut Agenda,
) {
    if needs != history.followed {
        let reader = SourceKey::new(source.kind().clone(), source.namespace(), &format!("{}{READER}", source.name()));
        templates.follow(&reader, &mut history.followed, needs, agenda);
    }
}
