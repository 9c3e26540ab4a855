//! Names a source's objects once, from the lists of its members, and says which of them each member lacks.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use compact_str::CompactString;

use super::{member_placement::MemberPlacement, source::Source};
use crate::{
    api::{ClusterStatus, LISTED_OBJECTS, Positions},
    model::{ObjectKey, ObjectList, printable},
};

/// The most bytes of names, so that very long ones leave room for the members.
const NAMES_LIMIT: usize = 96 << 10;

/// `status.objects` and `status.objectCount`.
pub(super) type Names = (Box<[CompactString]>, u32);

/// A member that has not named all its objects, as after a restart, takes none away.
pub(super) fn names(source: &Source) -> Names {
    if source.members.iter().all(MemberPlacement::is_gone) {
        return Names::default();
    }
    let stored = || (source.status.objects.clone(), source.status.object_count);
    let mut seen = HashSet::new();
    let lists: Vec<&ObjectList> =
        source.members.iter().filter_map(list).filter(|list| seen.insert(Arc::as_ptr(list))).map(|it| &**it).collect();
    let (names, count) = union(source, &lists);
    let mut placed = source.members.iter().filter(|member| member.placed);
    if !lists.is_empty() && placed.all(|member| list(member).is_some_and(|list| list.is_whole)) {
        return (names, count);
    }
    let revision = source.spec.revision();
    let is_same = revision.is_none_or(|revision| revision.id() == source.status.target_revision());
    // After a render that stopped short, nothing is pruned.
    let is_kept = is_same || lists.iter().any(|list| !list.is_whole);
    if !is_kept || source.status.objects.is_empty() {
        let evident = || union(source, &Vec::from_iter(revision.map(|it| it.evident_objects()).as_ref()));
        let (names, count) = if names.is_empty() { evident() } else { (names, count) };
        return if names.is_empty() { stored() } else { (names, count) };
    }
    let known: HashSet<&CompactString> = source.status.objects.iter().collect();
    if names.iter().all(|name| known.contains(name)) {
        return (source.status.objects.clone(), count.max(source.status.object_count));
    }
    let reported: HashSet<&CompactString> = names.iter().collect();
    let others = source.status.objects.iter().filter(|name| !reported.contains(name));
    bounded(names.iter().chain(others).cloned(), count.max(source.status.object_count))
}

/// Sets `omitted_objects` of each entry.
pub(super) fn mark_omitted(source: &Source, names: &[CompactString], entries: &mut [ClusterStatus]) {
    let (mut known, have_moved) = (HashMap::new(), names != &*source.status.objects);
    for entry in entries {
        let member = source.member(&entry.name);
        // Without an answer it is the stored entry, which is about the stored names.
        let is_unsure = have_moved || member.is_some_and(|member| member.result().is_some());
        match member.and_then(list) {
            Some(list) => {
                let omitted = known.entry(Arc::as_ptr(list)).or_insert_with(|| omitted(source, names, list));
                entry.omitted_objects.clone_from(omitted);
            }
            None if is_unsure && (entry.ready || entry.problems.is_some()) => {
                entry.omitted_objects = Some(Positions::unknown())
            }
            None => {}
        }
    }
}

/// What the member has named in answer to its present order.
fn list(member: &MemberPlacement) -> Option<&Arc<ObjectList>> {
    member.objects.as_ref().filter(|_| member.note.is_none() && member.result().is_some())
}

fn union(source: &Source, lists: &[&ObjectList]) -> Names {
    let keys: BTreeSet<&ObjectKey> = lists.iter().flat_map(|list| &list.keys).collect();
    let most = lists.iter().map(|list| list.count).max().unwrap_or_default();
    bounded(keys.iter().map(|key| label(source, key)), most)
}

/// `at_least` is how many objects there are known to be.
fn bounded(names: impl Iterator<Item = CompactString>, at_least: u32) -> Names {
    let mut names: Vec<CompactString> = names.collect();
    let count = at_least.max(u32::try_from(names.len()).unwrap_or(u32::MAX));
    let mut left = NAMES_LIMIT;
    let fits = |name: &&CompactString| left.checked_sub(name.len()).map(|rest| left = rest).is_some();
    let listed = names.iter().take(LISTED_OBJECTS).take_while(fits).count();
    names.truncate(listed);
    (names.into(), count)
}

fn omitted(source: &Source, names: &[CompactString], list: &ObjectList) -> Option<Positions> {
    let own: HashSet<CompactString> = list.keys.iter().map(|key| label(source, key)).collect();
    let lacking: Vec<usize> = (0..).zip(names).filter(|(_, name)| !own.contains(*name)).map(|(at, _)| at).collect();
    Positions::of(&lacking)
}

fn label(source: &Source, key: &ObjectKey) -> CompactString {
    printable(&key.label_for(&source.key)).as_str().into()
}
