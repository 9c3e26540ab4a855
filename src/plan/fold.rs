//! Stores the entries that `status.clusters` does not list in `status.folded`, at seven bytes each.
//!
//! What the next deletion depends on is in those entries, so it must not be lost with them. In memory a status
//! always has all its entries, and those that are stored folded are marked.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use compact_str::ToCompactString;

use super::severity::urgency;
use crate::{
    api::{ClusterStatus, FoldedClusters, Positions, SourceStatus, State},
    config::StatusDetail,
    model::{Hash, Inputs},
    rules::labels_name,
};

/// The start of the hash of a member's name. It is stored, so the method never changes.
type Tag = [u8; 3];

/// The names that a folded entry may be about, sorted by tag.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tags(Arc<[(Tag, Arc<str>)]>);

impl FromIterator<Arc<str>> for Tags {
    fn from_iter<I: IntoIterator<Item = Arc<str>>>(names: I) -> Self {
        let mut all: Vec<_> = names.into_iter().map(|name| (tag(&name), name)).collect();
        all.sort();
        Self(all.into())
    }
}

impl Tags {
    fn names(&self, tag: Tag) -> impl Iterator<Item = &Arc<str>> {
        let from = self.0.partition_point(|(other, _)| *other < tag);
        self.0.iter().skip(from).take_while(move |(other, _)| *other == tag).map(|(_, name)| name)
    }

    /// Whether its tag stands for this name and no other.
    fn tells_apart(&self, name: &str) -> bool {
        self.names(tag(name)).map(|other| &**other).eq([name])
    }
}

/// Folds what `detail` leaves out, and what does not fit into `room` bytes of JSON.
pub(super) fn fold(status: &mut SourceStatus, detail: StatusDetail, tags: &Tags, room: usize) {
    let (revision, clusters) = (&status.target_revision().to_owned(), &mut status.clusters);
    for entry in clusters.iter_mut() {
        entry.is_folded = detail == StatusDetail::Troubled && is_well(entry, revision) && tags.tells_apart(&entry.name);
        if entry.is_folded && entry.omitted_objects.is_some() {
            entry.omitted_objects = Some(Positions::unknown());
        }
    }
    status.folded = groups(clusters.iter().filter(|entry| entry.is_folded));
    let listed = clusters.iter().filter(|entry| !entry.is_folded);
    let mut total = listed.map(size).sum::<usize>() + size(&status.folded);
    // Every member's own cause is worth more than any member's further problems.
    for entry in clusters.iter_mut().rev().filter(|entry| entry.problems.is_some()) {
        if total > room {
            total -= size(entry);
            entry.problems = None;
            total += size(entry);
        }
    }
    if total > room {
        cut(status, tags, room);
    }
    status.clusters.shrink_to_fit();
}

/// Held deletions are listed first, then failures.
fn cut(status: &mut SourceStatus, tags: &Tags, room: usize) {
    let clusters = &mut status.clusters;
    let for_folded = size(&groups(clusters.iter())).min(room / 2);
    let mut left = room - for_folded;
    clusters.sort_by_key(|entry| (entry.held_deletes == 0 && entry.source_hold.is_none(), urgency(entry)));
    clusters.retain_mut(|entry| {
        if !entry.is_folded && size(entry) > left {
            entry.outputs = None;
            entry.warnings.clear();
        }
        entry.is_folded = entry.is_folded || left.checked_sub(size(entry)).map(|rest| left = rest).is_none();
        !entry.is_folded || tags.tells_apart(&entry.name)
    });
    clusters.sort_by(|a, b| a.name.cmp(&b.name));
    let mut folded = groups(clusters.iter().filter(|entry| entry.is_folded));
    left += for_folded;
    folded.retain(|group| left.checked_sub(size(group)).map(|rest| left = rest).is_some());
    clusters.retain(|entry| !entry.is_folded);
    status.folded = folded;
    unfold(status, tags, |_| true);
}

/// Gives a status that was read from the host all its entries.
pub fn unfold(status: &mut SourceStatus, tags: &Tags, is_recorded: impl Fn(&str) -> bool) {
    for group in &status.folded {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(&group.members).unwrap_or_default();
        let common: Option<Inputs> = group.pruned_inputs.parse().ok();
        for [a, b, c, labels @ ..] in bytes.as_chunks::<7>().0 {
            // A healthy member is always on record, so a namesake by tag that has taken its place is not taken for it.
            let is_possible = |name: &&Arc<str>| !group.ready || is_recorded(name);
            let names: Vec<_> = tags.names([*a, *b, *c]).filter(is_possible).collect();
            let [name] = names[..] else { continue };
            let own = common.clone().map(|common| common.with_word(labels_name(), u32::from_be_bytes(*labels)));
            status.clusters.push(ClusterStatus {
                name: (**name).into(),
                state: group.state,
                ready: group.ready,
                revision: group.revision.clone(),
                reason: group.reason,
                replicas: group.replicas,
                pruned_generation: group.pruned_generation,
                pruned_inputs: own.map_or_else(|| group.pruned_inputs.clone(), |own| own.to_compact_string()),
                pruned_missing: group.pruned_missing.clone(),
                hooks: group.hooks.clone(),
                held_deletes: group.held_deletes,
                omitted_objects: group.omits_objects.then(Positions::unknown),
                is_folded: true,
                ..ClusterStatus::default()
            });
        }
    }
    status.clusters.sort_by(|a, b| a.name.cmp(&b.name));
    status.clusters.dedup_by(|a, b| a.name == b.name);
}

/// The status as the host is to store it.
pub fn as_stored(status: &SourceStatus) -> SourceStatus {
    let mut stored = status.clone();
    stored.clusters.retain(|entry| !entry.is_folded);
    stored
}

/// Ready at the current revision, with nothing else to show.
fn is_well(entry: &ClusterStatus, revision: &str) -> bool {
    (entry.state, entry.ready, entry.reason, entry.held_deletes) == (State::Synced, true, None, 0)
        && entry.revision == revision
        && entry.outputs.is_none()
        && entry.warnings.is_empty()
        && entry.source_hold.is_none()
}

/// Entries that differ only in their name and their member's labels make one group.
fn groups<'a>(entries: impl Iterator<Item = &'a ClusterStatus>) -> Vec<FoldedClusters> {
    let mut groups: BTreeMap<FoldedClusters, Vec<u8>> = BTreeMap::new();
    for entry in entries {
        let (common, labels) = match entry.pruned_inputs.parse().map(|it: Inputs| it.without_word(labels_name())) {
            Ok((common, labels)) => (common.to_compact_string(), labels),
            Err(()) => (entry.pruned_inputs.clone(), 0),
        };
        let group = FoldedClusters {
            state: entry.state,
            ready: entry.ready,
            revision: entry.revision.clone(),
            reason: entry.reason,
            replicas: entry.replicas,
            pruned_generation: entry.pruned_generation,
            pruned_inputs: common,
            pruned_missing: entry.pruned_missing.clone(),
            hooks: entry.hooks.clone(),
            held_deletes: entry.held_deletes,
            omits_objects: entry.omitted_objects.is_some(),
            members: String::new(),
        };
        groups.entry(group).or_default().extend(tag(&entry.name).into_iter().chain(labels.to_be_bytes()));
    }
    let with_members = |(group, members)| FoldedClusters { members: BASE64_URL_SAFE_NO_PAD.encode(members), ..group };
    groups.into_iter().map(with_members).collect()
}

fn tag(name: &str) -> Tag {
    let [a, b, c, _] = Hash::of_bytes(name.as_bytes()).prefix().to_be_bytes();
    [a, b, c]
}

/// As JSON, with a comma.
pub(super) fn size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len() + 1)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;
    use crate::api::Reason;

    fn well(name: &str) -> ClusterStatus {
        let mut inputs = Inputs::default();
        inputs.add(labels_name(), Hash::of_bytes(name.as_bytes()));
        inputs.mark(Hash::of_bytes(b"placement"));
        let (state, revision, pruned_inputs) = (State::Synced, "r2".into(), inputs.to_compact_string());
        let blank = ClusterStatus::default();
        ClusterStatus { name: name.into(), state, ready: true, revision, pruned_generation: 2, pruned_inputs, ..blank }
    }

    fn status(clusters: Vec<ClusterStatus>) -> (SourceStatus, Tags) {
        let tags = clusters.iter().map(|entry| entry.name.as_str().into()).collect();
        (SourceStatus { revision: "r2".into(), clusters, ..SourceStatus::default() }, tags)
    }

    fn read_back(status: &SourceStatus, tags: &Tags) -> SourceStatus {
        let mut read = serde_json::from_slice(&serde_json::to_vec(&as_stored(status)).unwrap()).unwrap();
        unfold(&mut read, tags, |_| true);
        read
    }

    #[test]
    fn a_thousand_healthy_members_take_under_ten_kilobytes() {
        let (mut status, tags) = status((0..1000).map(|n| well(&format!("member-{n:05}"))).collect());
        fold(&mut status, StatusDetail::Troubled, &tags, usize::MAX);
        assert_eq!((as_stored(&status).clusters.len(), size(&as_stored(&status)) / 100), (0, 94));
        assert_eq!(read_back(&status, &tags), status);
    }

    #[test]
    fn what_safety_needs_is_read_back_however_little_is_listed() {
        for seed in 0..200 {
            let mut rng = SmallRng::seed_from_u64(seed);
            let entry = |n| match (well(&format!("m{n:03}")), rng.random_range(0..8)) {
                (entry, 0) => ClusterStatus { revision: "r1".into(), pruned_generation: 1, ..entry },
                (entry, 1) => ClusterStatus { warnings: vec!["w".repeat(300)], replicas: Some(2), ..entry },
                (entry, 2) => ClusterStatus { held_deletes: 3, pruned_inputs: "".into(), ..entry },
                (entry, 3) => {
                    let (state, reason, message) = (State::Retrying, Some(Reason::Forbidden), "m".repeat(500));
                    ClusterStatus { state, reason, message, ready: false, pruned_missing: "AAAAAQ".into(), ..entry }
                }
                (entry, _) => entry,
            };
            let (full, tags) = status((0..100).map(entry).collect());
            let detail = if seed % 2 == 0 { StatusDetail::Full } else { StatusDetail::Troubled };
            let (mut folded, room) = (full.clone(), rng.random_range(4_000..40_000));
            fold(&mut folded, detail, &tags, room);
            assert!(size(&as_stored(&folded)) <= room + 100, "seed {seed}");
            assert_eq!(read_back(&folded, &tags), folded, "seed {seed}");
            let needed = |status: &SourceStatus| {
                let without_words =
                    |it| ClusterStatus { message: String::new(), warnings: Vec::new(), is_folded: false, ..it };
                status.clusters.iter().cloned().map(without_words).collect::<Vec<_>>()
            };
            assert_eq!(needed(&folded), needed(&full), "seed {seed}");
        }
    }

    #[test]
    fn names_that_share_a_tag_are_listed_and_never_taken_for_each_other() {
        let mut seen = BTreeMap::new();
        let mut names = (0..).map(|n| format!("m{n}"));
        let (one, other) = names.find_map(|name| Some((seen.insert(tag(&name), name.clone())?, name))).unwrap();
        let (mut both, tags) = status(vec![well(&one), well(&other)]);
        fold(&mut both, StatusDetail::Troubled, &tags, usize::MAX);
        assert_eq!(as_stored(&both).clusters.len(), 2);

        let (mut alone, before) = status(vec![well(&one)]);
        fold(&mut alone, StatusDetail::Troubled, &before, usize::MAX);
        assert_eq!(read_back(&alone, &tags).clusters, []);
        let mut read = as_stored(&alone);
        unfold(&mut read, &tags, |name| name == one);
        assert_eq!(read, alone);
    }
}
