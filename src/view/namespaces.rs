//! What a source's status proves of a namespace in a member. A refused right says nothing of it.

use super::{
    names::namespace_of,
    objects::SourceView,
    tree::{Leaf, Writing, branch},
};
use crate::{
    api::{ClusterStatus, Reason},
    recovery::Denial,
};

/// Whether it exists there; `None` if that is not known.
pub fn exists(source: &SourceView, entry: &ClusterStatus, namespace: &str) -> Option<bool> {
    let mut leaves = branch(source, entry).objects;
    leaves.retain(|leaf| {
        leaf.object == object(namespace) || namespace_of(&leaf.object, source.key.namespace()) == namespace
    });
    let is_missing = |leaf: &Leaf| {
        let may_not_create =
            || Denial::read(&leaf.message).is_some_and(|it| (it.verb, it.resource) == ("create", "namespaces"));
        leaf.reason == Some(Reason::NamespaceMissing) || may_not_create()
    };
    let is_in_it = |leaf: &Leaf| {
        leaf.state == Writing::Synced
            || matches!(leaf.reason, Some(Reason::QuotaExceeded | Reason::NotOwned | Reason::Immutable))
    };
    // A refusal may be from before it was made.
    if leaves.iter().any(is_in_it) { Some(true) } else { leaves.iter().any(is_missing).then_some(false) }
}

/// Whether it is one of the source's own objects. Made by hand, it would be another's.
pub fn is_brought(source: &SourceView, namespace: &str) -> bool {
    source.status.objects.iter().any(|name| *name == object(namespace))
}

fn object(namespace: &str) -> String {
    format!("Namespace/{namespace}")
}
