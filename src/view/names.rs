//! How the host's objects are named to people, in forms that commands accept.

use crate::model::SourceKey;
pub use crate::source::names::{SHORT_NAMES, arguments, short_name};

/// [`short_name`] with the namespace, in a form that commands accept: `fr/shop/web`.
pub fn full_name(key: &SourceKey) -> String {
    match key.namespace() {
        "" => short_name(key),
        namespace => short_name(key).replacen('/', &format!("/{namespace}/"), 1),
    }
}

/// The namespace of a status entry's `object`, which names it only outside the source's own.
pub fn namespace_of<'a>(object: &'a str, source_namespace: &'a str) -> &'a str {
    match object.split('/').collect::<Vec<_>>()[..] {
        [_, namespace, _] => namespace,
        _ => source_namespace,
    }
}
