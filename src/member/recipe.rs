//! A render that is too costly to be made in the worker: all that it needs, so that another thread can make it.
//!
//! It gives hashes, and no bodies. Each write has the recipe make its own, within the memory budget.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    fmt,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;

use super::{
    Known,
    found::Found,
    rendering::{Asked, Facts, Subject},
};
use crate::{
    model::{GroupKind, Hash, ObjectKey, Query, SourceKey, WeakMap, lock},
    render::{Bodies, Effort, Rendered},
    runtime::{Charge, Offload},
};

/// A write has the bodies after its own made too, until their trees add up to this.
const BATCH: usize = 4 << 20;
/// Results that are remembered for each source.
const REMEMBERED: usize = 4;

/// What all workers share for costly renders.
#[derive(Clone)]
pub struct Renders {
    offload: Offload,
    results: Arc<WeakMap<SourceKey, Results>>,
}

/// The latest results for one source, by what they were made from, so that members which are alike get one render.
type Results = Mutex<VecDeque<(Hash, Arc<Made>)>>;

pub struct Made {
    pub rendered: Rendered,
    pub asked: Asked,
}

pub struct Recipe {
    subject: Subject,
    facts: Snapshot,
    offload: Offload,
    results: Arc<Results>,
    abandoned: AtomicBool,
    made: OnceLock<Arc<Made>>,
    /// Bodies that were made ahead of their writes.
    batch: Mutex<(HashMap<ObjectKey, Bytes>, Option<Charge>)>,
}

/// The facts at one moment.
#[derive(Default)]
pub struct Snapshot {
    scopes: BTreeMap<GroupKind, Option<bool>>,
    copies: BTreeMap<ObjectKey, (Hash, Arc<[u8]>)>,
    lookups: BTreeMap<Query, Known<Found>>,
}

impl Renders {
    pub fn new(offload: Offload) -> Self {
        Self { offload, results: Arc::default() }
    }

    pub fn offload(&self) -> &Offload {
        &self.offload
    }

    pub fn recipe(&self, subject: Subject, facts: Snapshot) -> Arc<Recipe> {
        let results = self.results.get_or_insert_with(subject.source.clone(), Results::default);
        let (abandoned, made, batch) = Default::default();
        Arc::new(Recipe { subject, facts, offload: self.offload.clone(), results, abandoned, made, batch })
    }
}

impl Recipe {
    pub fn source(&self) -> &SourceKey {
        &self.subject.source
    }

    pub fn facts(&self) -> &Snapshot {
        &self.facts
    }

    /// `None` until [`Self::make`] has ended, or if it was abandoned.
    pub fn made(&self) -> Option<&Made> {
        self.made.get().map(|made| &**made)
    }

    /// Nobody waits for [`Self::make`] any more.
    pub fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }

    pub async fn make(self: &Arc<Self>) -> Option<()> {
        let id = self.id();
        let remembered = || lock(&self.results).iter().find(|(other, _)| *other == id).map(|(_, made)| made.clone());
        let _turn = if remembered().is_none() { self.offload.turn(self.source()).await } else { None };
        let made = match remembered() {
            Some(made) => made,
            None if self.abandoned.load(Ordering::Relaxed) => return None,
            None => {
                let made = Arc::new(self.render(None).await?);
                let mut results = lock(&self.results);
                results.truncate(REMEMBERED - 1);
                results.push_front((id, made.clone()));
                made
            }
        };
        self.made.set(made).ok()
    }

    /// The body for `key`, if it was made ahead.
    pub fn take_body(&self, key: &ObjectKey) -> Option<Bytes> {
        lock(&self.batch).0.remove(key)
    }

    /// Makes the body for `key`, and those of the next writes if there is room for them.
    pub async fn make_body(self: &Arc<Self>, key: &ObjectKey) -> Option<Bytes> {
        self.drop_bodies();
        let charge = self.offload.budget().try_cache(BATCH);
        let bodies = self.made()?.rendered.bodies.iter().filter(|body| !body.is_shared && body.key >= *key);
        let mut left = if charge.is_some() { BATCH } else { 0 };
        let next = BTreeMap::from_iter(bodies.map(|body| (&body.key, body))).into_values().take_while(|body| {
            left = left.saturating_sub(body.tree as usize);
            left > 0 || body.key == *key
        });
        let hashes: BTreeMap<_, _> = next.map(|body| (body.key.clone(), body.hash)).collect();
        let bodies = self.render(Some(hashes.keys().cloned().collect())).await?.rendered.bodies.into_iter();
        let as_judged = bodies.filter(|body| hashes.get(&body.key) == Some(&body.hash));
        *lock(&self.batch) = (as_judged.map(|body| (body.key, body.json)).collect(), charge);
        self.take_body(key)
    }

    pub fn drop_bodies(&self) {
        *lock(&self.batch) = Default::default();
    }

    async fn render(self: &Arc<Self>, only: Option<BTreeSet<ObjectKey>>) -> Option<Made> {
        let (recipe, limits) = (self.clone(), self.offload.budget().limits());
        let peak = self.subject.revision.peak_memory(limits) + self.facts.largest_tree();
        let work = move || {
            let bodies = only.as_ref().map_or(Bodies::Hashes, Bodies::Only);
            let mut effort = Effort { limits, bodies, abandoned: Some(&recipe.abandoned), ..Effort::default() };
            let (rendered, asked) = recipe.subject.render(&mut &recipe.facts, &mut effort);
            Some(Made { rendered: rendered?, asked })
        };
        self.offload.run(self.source().namespace(), peak, work).await
    }

    /// Of all that the result depends on.
    fn id(&self) -> Hash {
        let (subject, facts) = (&self.subject, &self.facts);
        let limits = self.offload.budget().limits();
        let settings =
            format!("{:?}", (subject.is_host, &subject.instance_kinds, &facts.scopes, &facts.lookups, limits));
        let found =
            facts.lookups.values().filter_map(|it| if let Known::Yes(it) = it { Some(it.hash()) } else { None });
        let copies = facts.copies.values().map(|(_, json)| Hash::of_bytes(json));
        let own = [subject.revision.variant(&subject.cluster, subject.share), Hash::of_bytes(settings.as_bytes())];
        Hash::of_parts(own.into_iter().chain(found).chain(copies))
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recipe({})", self.source())
    }
}

impl Snapshot {
    /// Of these kinds and copies, and of what earlier renders have `asked` for.
    pub fn take<'a>(
        facts: &mut dyn Facts,
        kinds: &[GroupKind],
        copies: impl Iterator<Item = &'a ObjectKey>,
        asked: &Asked,
    ) -> Self {
        let kinds = kinds.iter().chain(&asked.guessed).chain(asked.queries.iter().map(|query| &query.kind));
        Self {
            scopes: kinds.map(|kind| (kind.clone(), facts.scope(kind))).collect(),
            copies: copies.filter_map(|key| Some((key.clone(), facts.copy(key)?))).collect(),
            lookups: asked.queries.iter().map(|query| (query.clone(), facts.lookup(query))).collect(),
        }
    }

    /// Whether it has all that was `asked` for.
    pub fn answers(&self, asked: &Asked) -> bool {
        asked.guessed.iter().all(|kind| self.scopes.contains_key(kind))
            && asked.queries.iter().all(|query| self.lookups.contains_key(query))
    }

    /// What the next snapshot needs: what was `asked` for, and all that this one has unless that was enough.
    pub fn needs_after(&self, asked: &Asked) -> Asked {
        let earlier = self.lookups.keys().filter(|query| !self.answers(asked) && !asked.queries.contains(query));
        let kinds = BTreeSet::from_iter(self.scopes.keys().chain(&asked.guessed));
        let queries = asked.queries.iter().chain(earlier).cloned().collect();
        Asked { guessed: kinds.into_iter().cloned().collect(), queries, loading: false }
    }

    fn largest_tree(&self) -> usize {
        let trees = self.lookups.values().map(|known| if let Known::Yes(found) = known { found.tree() } else { 0 });
        trees.max().unwrap_or_default()
    }
}

impl Facts for &Snapshot {
    fn scope(&mut self, kind: &GroupKind) -> Option<bool> {
        *self.scopes.get(kind)?
    }

    fn copy(&self, key: &ObjectKey) -> Option<(Hash, Arc<[u8]>)> {
        self.copies.get(key).cloned()
    }

    fn lookup(&mut self, query: &Query) -> Known<Found> {
        self.lookups.get(query).cloned().unwrap_or(Known::Pending)
    }
}
