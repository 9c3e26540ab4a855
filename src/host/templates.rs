//! Follows the host objects that sources name in `from` and `content`.
//!
//! Each kind is discovered, and has one metadata watch and one [`QueryCache`].

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    agenda::{Action, Agenda, HostFeed, Timer},
    calls::{HostCall, TemplateKind},
    refusals::host_failure,
    template_reads::{Found, KnownTemplates, Read},
};
use crate::{
    api::{LabelSelector, Reason},
    model::{Failure, ObjectKey, Query, Refusal, Resource, SourceKey},
    recovery::WatchHealth,
    runtime::{Due, Event, QueryCache, Watch},
    source::{Objects, Reference, check_scope, eligible},
};

/// How often to look again where no watch tells of a change.
const POLL: Duration = Duration::from_secs(2);
/// Lists in flight, for each kind, so that one that hangs holds up no other.
const READS: usize = 4;

#[derive(Default)]
pub struct Templates {
    kinds: BTreeMap<TemplateKind, Kind>,
    /// The sources whose templates have changed.
    changed: Vec<SourceKey>,
    /// The sources whose templates can no longer be vouched for, or can be again.
    doubted: Vec<SourceKey>,
    uids_changed: bool,
}

#[derive(Default)]
struct Kind {
    /// `None` until discovery has answered.
    resource: Option<Result<Resource, Failure>>,
    discovering: bool,
    watch_failed: bool,
    timer_set: bool,
    queries: QueryCache<Shared>,
    known: KnownTemplates,
}

#[derive(Default)]
struct Shared {
    /// `None` until it is read.
    found: Option<Result<Vec<Arc<Found>>, Failure>>,
    failed: bool,
    /// Of the reads that fail while what was last read stands.
    watch_health: WatchHealth,
}

impl Templates {
    pub fn subscribe(&mut self, user: &SourceKey, references: &[Reference], agenda: &mut Agenda) {
        for Reference { query, .. } in references {
            let id = TemplateKind::of(query);
            let kind = self.kinds.entry(id.clone()).or_default();
            kind.queries.subscribe(query, user, due(references.len()), Shared::default);
            // What was too large beside others may fit now.
            if kind.queries.get(query).is_some_and(|shared| matches!(shared.found, Some(Err(_)))) {
                kind.queries.refresh(query, due(references.len()));
            }
            if kind.resource.is_none() {
                kind.discover(&id, agenda);
            }
            kind.read(agenda);
        }
    }

    /// Drops the `old` references, apart from those among the `kept`.
    pub fn unsubscribe(&mut self, user: &SourceKey, old: &[Reference], kept: &[Reference], agenda: &mut Agenda) {
        let kept: HashSet<&Query> = kept.iter().map(|reference| &reference.query).collect();
        for query in old.iter().map(|reference| &reference.query).filter(|query| !kept.contains(query)) {
            let id = TemplateKind::of(query);
            let Some(kind) = self.kinds.get_mut(&id) else { continue };
            self.uids_changed |= kind.queries.unsubscribe(query, user);
            if kind.queries.is_empty() {
                self.kinds.remove(&id);
                agenda.push(Action::Unfollow(HostFeed::Templates(id)));
            }
        }
    }

    /// From now on the user follows `references`, in place of those that it has `followed`.
    pub fn follow(
        &mut self,
        user: &SourceKey,
        followed: &mut Vec<Reference>,
        references: Vec<Reference>,
        agenda: &mut Agenda,
    ) {
        if references != *followed {
            let new: Vec<_> = references.iter().filter(|it| !followed.contains(it)).cloned().collect();
            self.subscribe(user, &new, agenda);
            self.unsubscribe(user, followed, &references, agenda);
            *followed = references;
        }
    }

    /// The objects that a reference stands for; `None` until they have been read.
    pub fn lookup(&self, user: &SourceKey, Reference { query, .. }: &Reference) -> Result<Option<Objects>, Failure> {
        let Some(kind) = self.kinds.get(&TemplateKind::of(query)) else { return Ok(None) };
        let Some(resource) = &kind.resource else { return Ok(None) };
        check_scope(resource.as_ref().map_err(Clone::clone)?, query, !user.namespace().is_empty())?;
        let found = kind.queries.get(query).and_then(|shared| shared.found.as_ref()).map(Result::as_ref).transpose();
        Ok(found.map_err(Clone::clone)?.map(|found| found.iter().map(|found| found.object.clone()).collect()))
    }

    /// The keys of the objects that one reference stands for.
    pub fn found_keys(&self, reference: &Reference) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        let kind = self.kinds.get(&TemplateKind::of(&reference.query));
        let shared = kind.and_then(|kind| kind.queries.get(&reference.query));
        shared.into_iter().flat_map(|shared| shared.found.iter().flatten().flatten()).map(|found| found.object.key())
    }

    pub fn handle_discovery(
        &mut self,
        id: TemplateKind,
        served: Result<Vec<Resource>, Refusal>,
        now: Instant,
        agenda: &mut Agenda,
    ) {
        let Some(kind) = self.kinds.get_mut(&id) else { return };
        kind.discovering = false;
        let resource = served.map_err(|refusal| host_failure(&format!("look up {}", id.kind), &refusal));
        let resource = resource.and_then(|served| {
            let wanted = served.into_iter().find(|served| served.kind == id.kind && served.version == id.version);
            let message = format!(
                "the host does not serve {} in version {}; install it there, or correct apiVersion and kind",
                id.kind, id.version
            );
            wanted.ok_or_else(|| Failure::new(Reason::KindNotServed, message))
        });
        if resource.is_err() {
            kind.look_again(&id, now, agenda);
        }
        if kind.resource.as_ref() == Some(&resource) {
            return;
        }
        agenda.push(match &resource {
            Ok(resource) => {
                let labels = eligible(&id.kind, LabelSelector::default()).to_string();
                Action::Follow(
                    HostFeed::Templates(id),
                    Watch { labels, metadata_only: true, ..Watch::all(resource.clone()) },
                )
            }
            Err(_) => Action::Unfollow(HostFeed::Templates(id)),
        });
        kind.resource = Some(resource);
        for query in kind.queries.select(|_, _| true) {
            kind.queries.get_mut(&query).into_iter().for_each(|shared| shared.found = None);
            self.changed.extend(kind.queries.readers(&query).cloned());
        }
        kind.refresh_where(|_| true);
        kind.read(agenda);
    }

    pub fn handle_event(&mut self, id: &TemplateKind, event: Event, now: Instant, agenda: &mut Agenda) {
        let Some(kind) = self.kinds.get_mut(id) else { return };
        match event {
            Event::Listing | Event::Listed(_) => {}
            // The watch tells of changes from here on. What was read before may have missed one.
            Event::Synced => {
                kind.watch_failed = false;
                kind.refresh_where(|_| true);
            }
            Event::Changed(object) | Event::Deleted(object) => {
                let concerned = kind.queries.concerned(&id.kind, &object, false);
                concerned.iter().for_each(|query| kind.queries.refresh(query, due(concerned.len())));
            }
            Event::Failed(_) => {
                kind.watch_failed = true;
                kind.look_again(id, now, agenda);
            }
        }
        kind.read(agenda);
    }

    pub fn handle_read(&mut self, query: Query, read: Read, now: Instant, agenda: &mut Agenda) {
        let id = TemplateKind::of(&query);
        // An answer that nobody waits for belongs to a kind that was dropped since.
        let Some(kind) = self.kinds.get_mut(&id).filter(|kind| kind.queries.in_flight().contains(&query)) else {
            return;
        };
        if kind.queries.finish(&query) {
            kind.queries.refresh(&query, Due::Next);
        }
        if let Ok(Ok(found)) = &read {
            let keys = found.iter().map(|found| found.object.key());
            kind.queries.set_found(&query, keys.map(|key| (key.namespace(), key.name())));
        }
        if let Err(refusal) = &read {
            kind.look_again(&id, now, agenda);
            if refusal.code() == Some(404) {
                kind.discover(&id, agenda);
            }
        }
        if let Some(shared) = kind.queries.get_mut(&query) {
            let before: Vec<Box<str>> = shared.uids().map(Into::into).collect();
            let doubted = shared.note_outcome(&query, read.as_ref().err(), now);
            let changed = shared.take(&query, read);
            if changed {
                self.uids_changed |= shared.uids().ne(before.iter().map(|uid| &**uid));
                self.changed.extend(kind.queries.readers(&query).cloned());
            } else if doubted {
                self.doubted.extend(kind.queries.readers(&query).cloned());
            }
        }
        kind.read(agenda);
    }

    pub fn handle_timer(&mut self, id: &TemplateKind, now: Instant, agenda: &mut Agenda) {
        let Some(kind) = self.kinds.get_mut(id) else { return };
        kind.timer_set = false;
        if !matches!(kind.resource, Some(Ok(_))) {
            return kind.discover(id, agenda);
        }
        let polling = kind.watch_failed;
        if polling {
            kind.look_again(id, now, agenda);
        }
        kind.refresh_where(|shared| polling || shared.failed);
        kind.read(agenda);
    }

    pub fn take_changed(&mut self) -> Vec<SourceKey> {
        std::mem::take(&mut self.changed)
    }

    pub fn take_doubted(&mut self) -> Vec<SourceKey> {
        std::mem::take(&mut self.doubted)
    }

    /// Why one of these has not been read for too long.
    pub fn blind_for(&self, references: &[Reference]) -> Option<&Failure> {
        let mut queries = references.iter().map(|reference| &reference.query);
        queries.find_map(|query| self.kinds.get(&TemplateKind::of(query))?.queries.get(query)?.watch_health.blind())
    }

    pub fn is_loading(&self) -> bool {
        self.kinds.values().any(|kind| kind.discovering || !kind.queries.in_flight().is_empty())
    }

    /// Whether [`Self::take_uids`] may have something new.
    pub fn uids_changed(&self) -> bool {
        self.uids_changed
    }

    /// The UIDs of all templates.
    pub fn take_uids(&mut self) -> HashSet<Box<str>> {
        self.uids_changed = false;
        let shared = self.kinds.values().flat_map(|kind| kind.queries.iter());
        shared.flat_map(|(_, shared)| shared.uids()).map(Into::into).collect()
    }
}

impl Kind {
    fn discover(&mut self, id: &TemplateKind, agenda: &mut Agenda) {
        if !std::mem::replace(&mut self.discovering, true) {
            agenda.call(HostCall::Discover(id.clone()));
        }
    }

    fn look_again(&mut self, id: &TemplateKind, now: Instant, agenda: &mut Agenda) {
        if !std::mem::replace(&mut self.timer_set, true) {
            agenda.set(now + POLL, Timer::Templates(id.clone()));
        }
    }

    fn refresh_where(&mut self, test: impl Fn(&Shared) -> bool) {
        self.queries.select(|_, shared| test(shared)).iter().for_each(|query| self.queries.refresh(query, Due::Next));
    }

    fn read(&mut self, agenda: &mut Agenda) {
        let Some(Ok(resource)) = &self.resource else { return };
        while self.queries.in_flight().len() < READS
            && let Some(query) = self.queries.start(Due::Next)
        {
            if check_scope(resource, &query, false).is_ok() {
                agenda.call(HostCall::Read(query, resource.clone(), self.known.clone()));
            } else {
                self.queries.finish(&query);
            }
        }
    }
}

impl Shared {
    fn uids(&self) -> impl Iterator<Item = &str> {
        self.found.iter().flatten().flatten().map(|found| found.object.uid())
    }

    /// True if the users' status must now say that it cannot be read, or no longer.
    fn note_outcome(&mut self, query: &Query, refusal: Option<&Refusal>, now: Instant) -> bool {
        let Some(refusal) = refusal else { return std::mem::take(&mut self.watch_health).blind().is_some() };
        self.watch_health.failed(now, &unreadable(query, refusal));
        self.watch_health.tick(now)
    }

    /// True if the users must be built again.
    fn take(&mut self, query: &Query, read: Read) -> bool {
        self.failed = read.is_err();
        match (read, &self.found) {
            (Ok(Err(failure)), _) => return self.fail(failure),
            (Ok(Ok(new)), Some(Ok(old))) if new.iter().map(|it| it.id()).eq(old.iter().map(|it| it.id())) => {
                return false;
            }
            (Ok(Ok(new)), _) => self.found = Some(Ok(new)),
            // Through a passing fault of the host, what was last read is the best there is.
            (Err(refusal), Some(Ok(_))) if !matches!(refusal.code(), Some(403 | 404)) => return false,
            (Err(refusal), _) => return self.fail(unreadable(query, &refusal)),
        }
        true
    }

    /// True unless it had failed in this way already.
    fn fail(&mut self, failure: Failure) -> bool {
        !matches!(self.found.replace(Err(failure.clone())), Some(Err(earlier)) if earlier == failure)
    }
}

/// Many queries at once let those of others go first.
fn due(queries: usize) -> Due {
    if queries <= 2 * READS { Due::First } else { Due::Next }
}

fn unreadable(query: &Query, refusal: &Refusal) -> Failure {
    let failure = host_failure(&format!("list {}", query.kind), refusal);
    match refusal.code() {
        Some(403) => Failure::new(failure.reason, format!("{}; grant fedsync list and watch on it", failure.message)),
        Some(404) => Failure::new(Reason::KindNotServed, failure.message),
        _ => failure,
    }
}
