//! How a command line names the host's objects. Statuses quote such commands too.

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

/// `word` as one argument of a shell command, so that a pasted command does only what it shows.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
