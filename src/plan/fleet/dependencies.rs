//! Which sources depend on which, and what that means in one member: a source is written after
//! those that it depends on, and removed before them.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::input::Gate;
use crate::{
    api::{CLUSTER_FEDERATED_RESOURCE, Dependency, FEDERATED_RESOURCE, GROUP, INSTANCE_GROUP, Reason},
    model::{GroupKind, SourceKey},
};

/// What is known about the other sources.
pub trait Sources {
    fn exists(&self, source: &SourceKey) -> bool;
    fn presence(&self, source: &SourceKey, member: &str) -> Presence;
    /// Whether the member may hold copies of the source.
    fn occupies(&self, source: &SourceKey, member: &str) -> bool;
}

/// Where an existing source stands in one member, at its current revision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    NotPlaced,
    /// The member's answer is still to come.
    Unknown,
    NotReady,
    /// Ready at an earlier revision: it waits, or was rolled back.
    Behind,
    Ready,
}

/// The `dependsOn` of all sources. One that has none and is named by none takes no room.
#[derive(Debug, Default)]
pub struct Dependencies {
    needs: HashMap<SourceKey, Vec<Need>>,
    needed_by: HashMap<SourceKey, BTreeSet<SourceKey>>,
}

/// One entry of `dependsOn`: the keys that it may mean. There are two where it takes the
/// definition to tell whether the kind is namespaced, and then at most one of them exists.
#[derive(Debug, PartialEq)]
struct Need {
    key: SourceKey,
    cluster_scoped: Option<SourceKey>,
}

/// The sources that the `dependsOn` of `source` names.
pub fn dependency_keys(source: &SourceKey, entries: &[Dependency]) -> Vec<SourceKey> {
    let key = |entry: &Dependency| {
        let kind = match entry.kind.as_deref().map(|kind| kind.split_once('.').ok_or(kind)) {
            Some(Ok((kind, group))) => GroupKind::new(group, kind),
            Some(Err(kind @ (FEDERATED_RESOURCE | CLUSTER_FEDERATED_RESOURCE))) => GroupKind::new(GROUP, kind),
            Some(Err(kind)) if kind != &*source.kind().kind => GroupKind::new(INSTANCE_GROUP, kind),
            _ => source.kind().clone(),
        };
        let namespace = entry.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(source.namespace());
        let is_cluster_scoped = kind.is(GROUP, CLUSTER_FEDERATED_RESOURCE);
        may_name(source, namespace)
            .then(|| SourceKey::new(kind, if is_cluster_scoped { "" } else { namespace }, &entry.name))
    };
    entries.iter().filter_map(key).collect()
}

/// An entry that reaches into another namespace is refused, and must not be able to hold up a deletion there either.
fn may_name(source: &SourceKey, namespace: &str) -> bool {
    source.namespace().is_empty() || namespace.is_empty() || namespace == source.namespace()
}

impl Need {
    fn new(key: &SourceKey) -> Self {
        let in_doubt = !key.namespace().is_empty() && !key.is_plain();
        Self { key: key.clone(), cluster_scoped: in_doubt.then(|| SourceKey::new(key.kind().clone(), "", key.name())) }
    }

    fn keys(&self) -> impl Iterator<Item = &SourceKey> {
        [&self.key].into_iter().chain(&self.cluster_scoped)
    }
}

impl Dependencies {
    /// Records what a source depends on; an empty list forgets the source. Returns the sources to plan
    /// again: those that it named or now names, and those that may have entered or left a cycle.
    pub fn set(&mut self, source: &SourceKey, keys: &[SourceKey]) -> Vec<SourceKey> {
        let needs: Vec<Need> = keys.iter().filter(|key| may_name(source, key.namespace())).map(Need::new).collect();
        if self.needs.get(source).map_or(needs.is_empty(), |known| *known == needs) {
            return Vec::new();
        }
        let mut affected: Vec<SourceKey> = self.dependencies(source).cloned().collect();
        for key in &affected {
            if let Some(dependents) = self.needed_by.get_mut(key) {
                dependents.remove(source);
                if dependents.is_empty() {
                    self.needed_by.remove(key);
                }
            }
        }
        for key in needs.iter().flat_map(Need::keys) {
            self.needed_by.entry(key.clone()).or_default().insert(source.clone());
        }
        if needs.is_empty() {
            self.needs.remove(source);
        } else {
            self.needs.insert(source.clone(), needs);
        }
        affected.extend(self.dependencies(source).chain(self.all_dependents(source)).cloned());
        affected
    }

    /// Whether `source` names any other.
    pub fn has_any(&self, source: &SourceKey) -> bool {
        self.needs.contains_key(source)
    }

    /// The sources that `source` names. They need not exist.
    pub fn dependencies(&self, source: &SourceKey) -> impl Iterator<Item = &SourceKey> + use<'_> {
        self.needs.get(source).into_iter().flatten().flat_map(Need::keys)
    }

    /// The sources that name `source`.
    pub fn dependents(&self, source: &SourceKey) -> impl Iterator<Item = &SourceKey> + use<'_> {
        self.needed_by.get(source).into_iter().flatten()
    }

    /// Whether `source` may be written in each of `members`, given as a name and whether it has the
    /// source's revision already. Such a member is not closed again by a dependency's ups and downs.
    pub fn gates<'a>(
        &self,
        source: &SourceKey,
        members: impl Iterator<Item = (&'a str, bool)>,
        sources: &impl Sources,
    ) -> Vec<Gate> {
        let resolved = self.resolve(source, sources);
        let gate = |(member, has_revision)| match &resolved {
            Ok(keys) => gate(keys, member, has_revision, sources),
            Err(fault) => fault.clone(),
        };
        members.map(gate).collect()
    }

    /// Whether all that `source` depends on is Ready in `member`, at whatever revision.
    pub fn are_there(&self, source: &SourceKey, member: &str, sources: &impl Sources) -> bool {
        let is_there = |key: &&SourceKey| matches!(sources.presence(key, member), Presence::Ready | Presence::Behind);
        self.resolve(source, sources).is_ok_and(|keys| keys.iter().all(is_there))
    }

    /// Whether the copies of `source` may be removed from `member`.
    pub fn removal(&self, source: &SourceKey, member: &str, sources: &impl Sources) -> Gate {
        let mut staying = self.dependents(source).filter(|dependent| sources.occupies(dependent, member));
        // The members of a cycle would wait for each other for ever.
        match staying.find(|dependent| self.path(source, dependent).is_none()) {
            Some(dependent) => Gate::wait(
                Reason::DependentsRemain,
                format!("is removed after {}, which depends on it", name_for(source, dependent)),
            ),
            None => Gate::Open,
        }
    }

    /// The existing sources that `source` names, or else the fault that closes every member.
    fn resolve(&self, source: &SourceKey, sources: &impl Sources) -> Result<Vec<&SourceKey>, Gate> {
        let Some(needs) = self.needs.get(source) else { return Ok(Vec::new()) };
        if let Some(path) = self.path(source, source) {
            let names: Vec<String> = path.iter().map(|key| name_for(source, key)).collect();
            return Err(Gate::wait(Reason::DependencyCycle, format!("dependsOn: a cycle: {}", names.join(" -> "))));
        }
        let missing = |key| Gate::wait(Reason::DependencyMissing, format!("dependsOn: {key} does not exist"));
        needs.iter().map(|need| need.keys().find(|key| sources.exists(key)).ok_or_else(|| missing(&need.key))).collect()
    }

    /// A shortest chain of one or more dependencies, with both its ends.
    fn path<'a>(&'a self, from: &'a SourceKey, to: &'a SourceKey) -> Option<Vec<&'a SourceKey>> {
        self.needed_by.get(to)?;
        let mut reached_from = HashMap::new();
        let mut queue = VecDeque::from([from]);
        while !reached_from.contains_key(to) {
            let key = queue.pop_front()?;
            for next in self.dependencies(key) {
                reached_from.entry(next).or_insert_with(|| {
                    queue.push_back(next);
                    key
                });
            }
        }
        let mut path = vec![to];
        while path.len() == 1 || path.last() != Some(&from) {
            path.push(reached_from.get(path.last()?)?);
        }
        path.reverse();
        Some(path)
    }

    fn all_dependents<'a>(&'a self, source: &'a SourceKey) -> BTreeSet<&'a SourceKey> {
        let (mut found, mut stack) = (BTreeSet::new(), vec![source]);
        while let Some(key) = stack.pop() {
            stack.extend(self.dependents(key).filter(|dependent| found.insert(*dependent)));
        }
        found
    }
}

/// Names the first dependency that is not Ready, so the words stay the same while the others' answers come in.
fn gate(keys: &[&SourceKey], member: &str, has_revision: bool, sources: &impl Sources) -> Gate {
    let verdict = |key: &&SourceKey| match sources.presence(key, member) {
        Presence::NotPlaced => {
            Some(Gate::wait(Reason::DependencyMissing, format!("dependsOn: {key} is not placed on this cluster")))
        }
        _ if has_revision => None,
        Presence::Ready => None,
        Presence::Unknown => Some(Gate::Unsure),
        Presence::NotReady | Presence::Behind => {
            Some(Gate::wait(Reason::DependencyNotReady, format!("waits for {key} to be Ready in this cluster")))
        }
    };
    keys.iter().find_map(verdict).unwrap_or(Gate::Open)
}

/// How the status of `reader` may speak of `key`.
fn name_for(reader: &SourceKey, key: &SourceKey) -> String {
    if reader.namespace().is_empty() || key.namespace().is_empty() || key.namespace() == reader.namespace() {
        key.to_string()
    } else {
        "a source in another namespace".to_owned()
    }
}
