//! How the host's objects are named to people, in forms that commands accept.

use super::text::quoted;
use crate::{
    api::{CLUSTER_FEDERATED_RESOURCE, FEDERATED_DEFINITION, FEDERATED_RESOURCE, GROUP, MEMBER_CLUSTER},
    model::SourceKey,
};

pub const SHORT_NAMES: [(&str, &str); 4] = [
    ("fr", FEDERATED_RESOURCE),
    ("cfr", CLUSTER_FEDERATED_RESOURCE),
    ("mc", MEMBER_CLUSTER),
    ("fd", FEDERATED_DEFINITION),
];

/// `fr/web`, `webapp/web`.
pub fn short_name(key: &SourceKey) -> String {
    let short = SHORT_NAMES.iter().find(|(_, kind)| key.kind().is(GROUP, kind));
    format!(
        "{}/{}",
        short.map_or_else(|| key.kind().kind.as_str().to_lowercase(), |(short, _)| short.to_string()),
        key.name()
    )
}

/// What to type after a subcommand to name this object: `fr/web -n shop`.
pub fn arguments(key: &SourceKey) -> String {
    match key.namespace() {
        "" => quoted(&short_name(key)),
        namespace => format!("{} -n {}", quoted(&short_name(key)), quoted(namespace)),
    }
}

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
