//! The sources whose renders are made on other threads, and how far each has come.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    live_facts::LiveFacts,
    recipe::{Recipe, Renders, Snapshot},
    rendering::{Asked, Subject},
};
use crate::model::{ObjectKey, SourceKey};

/// A source whose inputs never stop changing is reported after this long all the same.
const LONGEST_LAG: Duration = Duration::from_secs(5);

pub struct Offloaded {
    renders: Renders,
    sources: BTreeMap<SourceKey, Progress>,
    /// Recipes that the driver has not been given.
    started: Vec<Arc<Recipe>>,
}

#[derive(Default)]
struct Progress {
    /// What the source's tasks were made from.
    applied: Option<Arc<Recipe>>,
    running: Option<Arc<Recipe>>,
    /// Something that it reads has changed since the last snapshot.
    is_outdated: bool,
    /// Since when the tasks have been behind what they read.
    behind_since: Option<Instant>,
    needs: Asked,
}

impl Offloaded {
    pub fn new(renders: Renders) -> Self {
        Self { renders, sources: BTreeMap::new(), started: Vec::new() }
    }

    /// Starts a render from the facts as they are. `asked` adds to what earlier ones have asked for.
    pub fn start<'a>(
        &mut self,
        subject: Subject,
        mut facts: LiveFacts<'_>,
        copies: impl Iterator<Item = &'a ObjectKey>,
        asked: Asked,
    ) {
        self.abandon(&subject.source);
        let progress = self.sources.entry(subject.source.clone()).or_default();
        let new: Vec<_> = asked.queries.into_iter().filter(|query| !progress.needs.queries.contains(query)).collect();
        progress.needs.queries.extend(new);
        let snapshot = Snapshot::take(&mut facts, &subject.revision.kinds(), copies, &progress.needs);
        let recipe = self.renders.recipe(subject, snapshot);
        (progress.running, progress.is_outdated) = (Some(recipe.clone()), false);
        self.started.push(recipe);
    }

    pub fn take_started(&mut self) -> Vec<Arc<Recipe>> {
        std::mem::take(&mut self.started)
    }

    /// Takes a recipe that has been made. `None` if nobody waits for it; false if its snapshot lacked something.
    pub fn finish(&mut self, recipe: &Arc<Recipe>) -> Option<bool> {
        let progress = self.sources.get_mut(recipe.source())?;
        progress.running.take_if(|running| Arc::ptr_eq(running, recipe))?;
        let asked = &recipe.made()?.asked;
        let is_usable = recipe.facts().answers(asked);
        progress.needs = recipe.facts().needs_after(asked);
        progress.is_outdated |= !is_usable;
        if is_usable {
            progress.applied = Some(recipe.clone());
            progress.behind_since = progress.behind_since.filter(|_| progress.is_outdated);
        }
        Some(is_usable)
    }

    /// Something that the source reads has changed. False if its renders are not made here.
    pub fn outdate(&mut self, source: &SourceKey, now: Instant) -> bool {
        let Some(progress) = self.sources.get_mut(source) else { return false };
        progress.is_outdated = true;
        progress.behind_since.get_or_insert(now);
        true
    }

    /// Whether it is outdated, and no render is running. One that is running is never started over for that,
    /// or a source whose inputs keep changing would never be written.
    pub fn is_due(&self, source: &SourceKey) -> bool {
        self.sources.get(source).is_some_and(|progress| progress.is_outdated && progress.running.is_none())
    }

    pub fn is_running(&self, source: &SourceKey) -> bool {
        self.sources.get(source).is_some_and(|progress| progress.running.is_some())
    }

    /// Whether a result that is about to come makes the present one not worth reporting.
    pub fn is_catching_up(&self, source: &SourceKey, now: Instant) -> bool {
        self.sources
            .get(source)
            .and_then(|progress| progress.behind_since)
            .is_some_and(|since| now < since + LONGEST_LAG)
    }

    /// The sources for which a render is running or due.
    pub fn pending(&self) -> impl Iterator<Item = &SourceKey> {
        self.sources.iter().filter(|(_, it)| it.running.is_some() || it.is_outdated).map(|(source, _)| source)
    }

    /// What makes the bodies of the source's tasks.
    pub fn recipe(&self, source: &SourceKey) -> Option<&Arc<Recipe>> {
        self.sources.get(source)?.applied.as_ref()
    }

    /// Gives up the running render. Returns whether there was one.
    pub fn abandon(&mut self, source: &SourceKey) -> bool {
        self.sources.get_mut(source).and_then(|progress| progress.running.take()).inspect(|it| it.abandon()).is_some()
    }

    pub fn remove(&mut self, source: &SourceKey) {
        self.abandon(source);
        self.sources.remove(source);
    }
}
