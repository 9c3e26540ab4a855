//! Finds what must be cleared from a copy for it to become what creating the manifest would give.
//!
//! An apply removes only what fedsync alone has set. A default that no longer fits, or another writer's field,
//! stays behind, and either gets the edit refused or silently changes its meaning. Only the server knows which do.
//! So it is asked, by dry runs that replace the whole object with the manifest and some of those leftovers.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    api::Reason,
    fields::{self, Extra, Managers, Origin, Path},
    model::{Failure, Hint},
};

/// The most dry runs for one write. Finding one leftover among a thousand takes about 25.
const DRY_RUNS: usize = 200;

/// What a write is for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Purpose {
    /// The content is new. Otherwise it is being put back.
    pub edits: bool,
    pub adopts: bool,
    /// `drift: Strict`.
    pub strict: bool,
}

/// The object that the server accepts in place of the live one.
#[derive(Debug)]
pub struct Clearing {
    pub object: Value,
    /// What the server makes of it.
    pub result: Value,
    /// An apply alone may not lead there.
    pub is_needed: bool,
    pub dropped: Vec<Path>,
    /// What other writers lose because it was in the way, each with its field manager.
    pub in_the_way: Vec<(Path, String)>,
    /// What nobody claims and stays, though a new object may have another default there.
    pub outdated: Vec<Path>,
    /// The manifest empties what an apply cannot.
    pub empties: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Disposal {
    Go,
    /// It goes if it is a default that the manifest no longer gets, or is in the way.
    Recompute,
    /// It goes only if it is in the way.
    Stay,
    Never,
}

/// What a live object holds besides a manifest.
pub struct Leftovers<'a> {
    live: &'a Value,
    body: &'a Value,
    extras: Vec<Extra<'a>>,
    empties: bool,
    purpose: Purpose,
}

/// Places in `extras`.
type Chosen = BTreeSet<usize>;

/// Whether the refusal of a body may be due to what it was merged with.
pub fn may_be_due_to_leftovers(failure: &Failure) -> bool {
    use Reason::*;
    matches!(failure.reason, Invalid | Immutable | AddressInUse | PolicyDenied) && failure.hint != Hint::Malformed
}

/// Whether another writer has filled what the manifest has empty.
pub fn is_filling(extra: &Extra<'_>) -> bool {
    extra.fills_empty && matches!(extra.origin, Origin::Person(_) | Origin::Other(_))
}

impl<'a> Leftovers<'a> {
    pub fn new(body: &'a Value, live: &'a Value, purpose: Purpose) -> Self {
        let fields::Comparison { extras, empties_own, has_unclaimed_list, .. } = fields::compare_pruned(body, live);
        // After a restore, nothing tells the last manifest's items from others.
        let is_restored = purpose.edits && !purpose.adopts && Managers::of(live).ours().is_none();
        Self { live, body, extras, empties: empties_own || (is_restored && has_unclaimed_list), purpose }
    }

    /// Whether an apply that passes may still leave the copy wrong.
    pub fn are_suspect(&self) -> bool {
        self.empties || !self.unwanted().is_empty()
    }

    /// `try_out` is a dry run of a replacement. The inner error says why the server accepts none; the outer one
    /// is any failure that says nothing about the object.
    pub async fn clear<F: Future<Output = Result<Value, Failure>>>(
        &self,
        try_out: impl Fn(Value) -> F,
    ) -> Result<Result<Clearing, Failure>, Failure> {
        let mut search = Search { leftovers: self, try_out, runs: 0, dropped: Chosen::new(), result: Value::Null };
        if let Err(refusal) = search.start().await? {
            return Ok(Err(refusal));
        }
        let missed = &self.unwanted() - &search.dropped;
        search.flip(missed).await?;
        let mut needless = &self.with(&[Disposal::Stay]) & &search.dropped;
        let (mut outdated, lost) = (search.stuck_defaults().await?, search.lost_for_good().await?);
        outdated.extend(lost.iter().filter(|at| self.extras[**at].path.find(&search.result).is_some()));
        needless.extend(lost);
        search.flip(needless).await?;

        let Search { dropped, result, .. } = search;
        let gone = || dropped.iter().map(|at| &self.extras[*at]);
        let lost = || gone().filter(|extra| extra.path.find(&result) != Some(extra.value));
        let is_overruled = |extra: &&Extra<'_>| match extra.origin {
            Origin::Other(_) => true,
            _ => self.wish(extra) == Disposal::Stay,
        };
        let in_the_way = lost().filter(is_overruled).filter_map(|extra| match extra.origin {
            Origin::Person(name) | Origin::Other(name) | Origin::ControlPlane(name) => {
                Some((extra.path.clone(), name.to_owned()))
            }
            _ => None,
        });
        Ok(Ok(Clearing {
            object: self.replacement(&dropped),
            is_needed: self.empties || lost().next().is_some(),
            dropped: gone().filter(|extra| self.wish(extra) != Disposal::Recompute).map(|it| it.path.clone()).collect(),
            in_the_way: in_the_way.collect(),
            outdated: (&outdated - &dropped).into_iter().map(|at| self.extras[at].path.clone()).collect(),
            empties: self.empties,
            result,
        }))
    }

    fn wish(&self, extra: &Extra<'_>) -> Disposal {
        let Purpose { edits, adopts, strict } = self.purpose;
        match extra.origin {
            Origin::Protected => Disposal::Never,
            Origin::Person(_) if strict => Disposal::Go,
            _ if is_filling(extra) => Disposal::Go,
            // After a restore, nothing tells the last manifest's fields from others.
            Origin::Unknown if edits && !adopts => Disposal::Go,
            Origin::Unknown | Origin::Server => Disposal::Recompute,
            Origin::Allocated | Origin::Person(_) | Origin::ControlPlane(_) | Origin::Other(_) => Disposal::Stay,
        }
    }

    fn with(&self, wishes: &[Disposal]) -> Chosen {
        (0..self.extras.len()).filter(|at| wishes.contains(&self.wish(&self.extras[*at]))).collect()
    }

    fn unwanted(&self) -> Chosen {
        let mut recomputed = self.with(&[Disposal::Recompute]);
        recomputed.retain(|at| self.purpose.edits || self.extras[*at].fills_empty);
        &recomputed | &self.with(&[Disposal::Go])
    }

    /// The manifest, with every leftover but the `dropped`.
    fn replacement(&self, dropped: &Chosen) -> Value {
        let mut object = self.body.clone();
        let kept = self.extras.iter().enumerate().filter(|(at, _)| !dropped.contains(at));
        let mut kept: Vec<_> = kept.map(|(_, extra)| extra).collect();
        kept.sort_by_key(|extra| std::cmp::Reverse(extra.path.depth()));
        for extra in kept {
            extra.path.insert(&mut object, extra.remainder());
        }
        object
    }
}

/// Once started, it always stands at a replacement that the server has accepted.
struct Search<'a, T> {
    leftovers: &'a Leftovers<'a>,
    try_out: T,
    runs: usize,
    dropped: Chosen,
    result: Value,
}

impl<F: Future<Output = Result<Value, Failure>>, T: Fn(Value) -> F> Search<'_, T> {
    /// Tries what is wished for, then keeping more, as immutable fields need, then dropping more.
    async fn start(&mut self) -> Result<Result<(), Failure>, Failure> {
        use Disposal::*;
        let others = [&[Go][..], &[Go, Recompute], &[Recompute], &[], &[Go, Recompute, Stay], &[Go, Stay]];
        let starts = [self.leftovers.unwanted()].into_iter().chain(others.map(|it| self.leftovers.with(it)));
        let (mut tried, mut refusals) = (BTreeSet::new(), Vec::new());
        for dropped in starts.collect::<Vec<_>>() {
            if tried.insert(dropped.clone()) {
                match self.attempt(dropped).await? {
                    Ok(()) => return Ok(Ok(())),
                    Err(refusal) => refusals.push(refusal),
                }
            }
        }
        // A fault of the manifest itself would show in every refusal, and hide `Immutable`.
        let telling = refusals.into_iter().min_by_key(|refusal| refusal.reason != Reason::Immutable);
        Ok(telling.map_or(Ok(()), Err))
    }

    /// Drops those of `chosen` that are kept and keeps those that are dropped, as far as the server accepts.
    async fn flip(&mut self, chosen: Chosen) -> Result<(), Failure> {
        let mut parts = vec![Vec::from_iter(chosen)];
        while let Some(mut part) = parts.pop() {
            let flipped = &self.dropped ^ &part.iter().copied().collect();
            if !part.is_empty() && self.attempt(flipped).await?.is_err() && part.len() > 1 {
                parts.extend([part.split_off(part.len() / 2), part]);
            }
        }
        Ok(())
    }

    /// The defaults of the content before that the server will not let go, as those of an immutable field.
    async fn stuck_defaults(&mut self) -> Result<Chosen, Failure> {
        let Leftovers { live, extras, .. } = self.leftovers;
        let (mut stuck, defaults) = (Chosen::new(), self.leftovers.with(&[Disposal::Recompute]));
        for at in &(&self.leftovers.unwanted() & &defaults) - &self.dropped {
            // The others go too, since a field that comes back only as the twin of another is no default.
            let mut bare = Value::clone(live);
            for other in self.dropped.intersection(&defaults).chain([&at]) {
                extras[*other].path.remove(&mut bare);
            }
            if self.run(bare).await?.is_ok_and(|refilled| extras[at].path.find(&refilled) == Some(extras[at].value)) {
                stuck.insert(at);
            }
        }
        Ok(stuck)
    }

    /// The dropped leftovers that nobody claims, and that are no defaults of the content before.
    ///
    /// A default comes back when it is taken from the object as it is. What a webhook or an admission plugin
    /// added at the creation does not, and must stay.
    async fn lost_for_good(&mut self) -> Result<Chosen, Failure> {
        let Leftovers { live, extras, purpose, .. } = self.leftovers;
        let is_in = |at: usize, object: &Value| extras[at].path.find(object) == Some(extras[at].value);
        let mut lost = &self.leftovers.with(&[Disposal::Recompute]) & &self.dropped;
        lost.retain(|at| !is_in(*at, &self.result) && !extras[*at].fills_empty);
        // Another version may have other defaults, and the old one can no longer be asked.
        let ours = Managers::of(live).ours();
        if ours.is_some_and(|ours| ours.entry["apiVersion"] != live["apiVersion"]) {
            lost.retain(|at| extras[*at].path.find(&self.result).is_none());
        }
        if purpose.edits && !lost.is_empty() {
            let mut bare = Value::clone(live);
            for at in &lost {
                extras[*at].path.remove(&mut bare);
            }
            // One default may come only with another, which the new manifest sets itself.
            let before = ours.map(|ours| fields::extract(live, ours.fields()).manifest).unwrap_or_default();
            let mut barest = bare.clone();
            for extra in fields::compare(&before, live).extras.iter().filter(|it| it.origin == Origin::Server) {
                extra.path.remove(&mut barest);
            }
            for object in [barest, bare] {
                if let Ok(refilled) = self.run(object).await? {
                    lost.retain(|at| !is_in(*at, &refilled));
                    break;
                }
            }
        }
        Ok(lost)
    }

    async fn attempt(&mut self, dropped: Chosen) -> Result<Result<(), Failure>, Failure> {
        let outcome = self.run(self.leftovers.replacement(&dropped)).await?;
        Ok(outcome.map(|result| (self.dropped, self.result) = (dropped, result)))
    }

    async fn run(&mut self, object: Value) -> Result<Result<Value, Failure>, Failure> {
        self.runs += 1;
        if self.runs > DRY_RUNS {
            let message = "too many fields that others set are in the way; remove them from the copy, or delete it";
            return Err(Failure::new(Reason::Conflict, message));
        }
        match (self.try_out)(object).await {
            Err(failure) if failure.reason != Reason::Invalid && !may_be_due_to_leftovers(&failure) => Err(failure),
            outcome => Ok(outcome),
        }
    }
}

#[cfg(test)]
mod tests;
