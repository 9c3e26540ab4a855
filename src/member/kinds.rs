//! The kinds of which a member may hold copies, and whether each has been listed.
//!
//! A kind is stored on the host before its first copy is written, so that a later process knows
//! where to look without rendering anything.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use super::{Known, reads::Reads};
use crate::{
    api::{FEDERATED_RESOURCE, GROUP, Reason, RecordedKind},
    model::{Access, Failure, GroupKind, Scope, SourceKey},
    rules::Safeguard,
};

#[derive(Default)]
pub struct RecordedKinds {
    /// Kind and namespace (empty for all), with the version that added them.
    entries: BTreeMap<(GroupKind, Box<str>), u64>,
    version: u64,
    stored: u64,
    unlisted: Vec<UnlistedKind>,
}

/// A recorded kind that has not been listed: copies may hide there.
struct UnlistedKind {
    kind: GroupKind,
    namespace: Box<str>,
    failure: Option<Failure>,
}

impl RecordedKinds {
    pub fn new(stored: &[RecordedKind]) -> Self {
        let entry =
            |kind: &RecordedKind| ((GroupKind::new(&kind.group, &kind.kind), kind.namespace.as_str().into()), 0);
        Self { entries: stored.iter().map(entry).collect(), ..Self::default() }
    }

    /// Asks for an entry. Returns whether the host has stored it.
    pub fn require(&mut self, kind: &GroupKind, namespace: &str) -> bool {
        let added = self.entries.entry((kind.clone(), namespace.into())).or_insert_with(|| {
            self.version += 1;
            self.version
        });
        *added <= self.stored || !Safeguard::RecordFirst.is_on()
    }

    /// Makes sure that a later process looks where a copy has been found. The entries that stand in for a lost
    /// `MemberCluster`'s name the sources' namespaces, and a copy may be elsewhere or in none.
    pub fn include(&mut self, kind: &GroupKind, namespace: &str) {
        if !self.entries.contains_key(&(kind.clone(), "".into())) {
            self.require(kind, namespace);
        }
    }

    /// Drops the kinds that have been listed and are not `used`.
    pub fn retain(&mut self, used: impl Fn(&(GroupKind, Box<str>)) -> bool) {
        let before = self.entries.len();
        self.entries.retain(|place @ (kind, namespace), _| {
            used(place) || self.unlisted.iter().any(|it| (&it.kind, &it.namespace) == (kind, namespace))
        });
        self.version += u64::from(self.entries.len() != before);
    }

    pub fn set_stored(&mut self, version: u64) {
        self.stored = version;
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn iter(&self) -> impl Iterator<Item = &(GroupKind, Box<str>)> {
        self.entries.keys()
    }

    pub fn to_status(&self) -> Vec<RecordedKind> {
        let record = |(kind, namespace): &(GroupKind, Box<str>)| RecordedKind {
            group: kind.group.to_string(),
            kind: kind.kind.to_string(),
            namespace: namespace.to_string(),
        };
        self.iter().map(record).collect()
    }

    /// Watches every recorded kind, and notes those that are not listed yet.
    pub fn list_all(&mut self, now: Instant, reads: &mut Reads) {
        self.unlisted.clear();
        for (kind, namespace) in self.entries.keys() {
            let failure = match reads.find_copies(now, kind, namespace) {
                Known::Yes(()) => continue,
                Known::Pending => None,
                Known::Failed(failure) => Some(failure),
            };
            self.unlisted.push(UnlistedKind { kind: kind.clone(), namespace: namespace.clone(), failure });
        }
    }

    /// Every recorded kind has been listed, or cannot be.
    pub fn are_settled(&self) -> bool {
        self.unlisted.iter().all(|unlisted| unlisted.failure.is_some())
    }

    /// The rights for lack of which kinds are not listed.
    pub fn missing_rights(&self) -> impl Iterator<Item = Arc<Access>> {
        self.unlisted.iter().filter_map(|unlisted| match &unlisted.failure.as_ref()?.scope {
            Scope::Access(access) => Some(access.clone()),
            _ => None,
        })
    }

    /// Whether every copy of `source` is known. `own` are all the kinds that it can have, if the host knows them.
    /// `search` are looked for even if this record lacks them, as it does after the host has lost it.
    pub fn cover(
        &self,
        now: Instant,
        reads: &mut Reads,
        source: &SourceKey,
        own: Option<&[GroupKind]>,
        search: &[GroupKind],
    ) -> Known<()> {
        if !Safeguard::CompleteList.is_on() {
            return Known::Yes(());
        }
        // The objects of a FederatedResource cannot be anywhere else.
        let home = source.kind().is(GROUP, FEDERATED_RESOURCE).then(|| source.namespace());
        let mut answers = Vec::new();
        for UnlistedKind { kind, namespace, failure } in &self.unlisted {
            answers.push(match (failure, home) {
                _ if own.is_some_and(|own| !own.contains(kind)) => continue,
                (_, Some(home)) if !namespace.is_empty() && **namespace != *home => continue,
                (None, _) => Known::Pending,
                (Some(failure), None) => Known::Failed(failure.clone()),
                (Some(_), Some(home)) => match reads.preferred(now, kind) {
                    Known::Yes(Some(resource)) if !resource.namespaced => continue,
                    _ => reads.find_copies(now, kind, home),
                },
            });
        }
        // Nothing is written before its kind is listed, so a kind that was never allowed has no copies.
        let never_allowed =
            |answer: &Known<()>| matches!(answer, Known::Failed(why) if why.reason == Reason::Forbidden);
        let searched = search.iter().map(|kind| reads.find_copies(now, kind, source.namespace()));
        answers.extend(searched.filter(|answer| !never_allowed(answer)));

        if answers.contains(&Known::Pending) {
            return Known::Pending;
        }
        let known = answers.into_iter().rfind(|answer| *answer != Known::Yes(())).unwrap_or(Known::Yes(()));
        if let Known::Failed(Failure { scope: Scope::Access(access), .. }) = &known {
            reads.review(now, access);
        }
        known
    }
}
