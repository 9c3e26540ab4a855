//! A request that did not succeed: as it came back, and as classified.

use std::{
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{GroupKind, Resource};
use crate::api::Reason;

/// What came back in place of success.
#[derive(Debug, Clone)]
pub enum Refusal {
    /// The body is a `Status` object, or any text.
    Http { code: u16, body: Bytes, retry_after: Option<Duration> },
    /// No answer. A write may or may not have landed.
    Transport(String),
    /// The same, after this long a wait.
    Timeout(Duration),
    /// No request was made, because the credentials could not be had.
    Credentials(String),
}

impl Refusal {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Http { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// The wait that the server asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Http { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Whether the API server itself says that this very object does not exist. Any other 404 may
    /// come from a gateway or a webhook, or be about the kind, and says nothing of the object.
    pub fn is_not_found(&self, resource: &Resource, name: &str) -> bool {
        let Self::Http { code: 404, body, .. } = self else { return false };
        let status: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let detail = |field: &str| status["details"][field].as_str().unwrap_or_default();
        // Some aggregated servers name the kind in place of the resource, or leave the group out.
        let is_our_kind = (detail("kind") == &*resource.plural
            || detail("kind").eq_ignore_ascii_case(&resource.kind.kind))
            && (detail("group").is_empty() || detail("group") == resource.kind.group);
        status["kind"] == "Status" && status["reason"] == "NotFound" && is_our_kind && status["details"]["name"] == name
    }
}

/// The server's own message. It may echo what was sent: classify a member's refusal before showing it.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http { code, body, .. } => {
                let status: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
                match status["message"].as_str() {
                    Some(message) => f.write_str(&printable(message)),
                    None => write!(f, "HTTP {code}: {}", printable(&without_markup(&String::from_utf8_lossy(body)))),
                }
            }
            Self::Timeout(deadline) => write!(f, "no answer within {}s", deadline.as_secs()),
            Self::Transport(message) | Self::Credentials(message) => f.write_str(&printable(message)),
        }
    }
}

impl std::error::Error for Refusal {}

/// One cause that holds something back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: Reason,
    pub scope: Scope,
    /// One line of bounded length, free of Secret values.
    pub message: Arc<str>,
    pub hint: Hint,
}

impl Failure {
    /// A failure that concerns one object or source.
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self::scoped(reason, Scope::Object, message)
    }

    pub fn scoped(reason: Reason, scope: Scope, message: impl AsRef<str>) -> Self {
        Self { reason, scope, message: printable(message.as_ref()).into(), hint: Hint::None }
    }
}

/// What the refusal said about when a retry can pass.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Hint {
    #[default]
    None,
    RetryAfter(Duration),
    /// For each quota resource that ran out.
    Quota(Arc<[Shortage]>),
    /// These are taken, and a dry run has shown that nothing else is wrong.
    Addresses(Arc<[String]>),
    /// The request passed its deadline.
    Late,
    /// The body could not be read, so it never met the live object.
    Malformed,
    /// The member would create the object, but does not say that a field is immutable. It may be refusing a
    /// downgrade or a smaller disk, so `on-immutable: Recreate` does not apply.
    Transition,
    /// Of a copy's health: its controller has given up, so waiting is no cure.
    GivenUp,
}

/// Amounts in billionths of the resource's unit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    pub resource: String,
    pub requested: i128,
    pub used: i128,
    pub limit: i128,
}

/// Everything that one cause holds back. Failures with equal scopes share a blocker.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    Cluster,
    Quota { namespace: Box<str>, name: Box<str> },
    Access(Arc<Access>),
    Namespace(Box<str>),
    Kind(GroupKind),
    Webhook(Box<str>),
    Object,
}

/// A right that the credentials lack, in the terms of a SelfSubjectAccessReview.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Access {
    /// The impersonated user, if any.
    pub identity: Option<Arc<str>>,
    /// `escalate` or `bind` where RBAC's escalation prevention refused.
    pub verb: String,
    pub group: String,
    pub resource: String,
    /// Empty at the cluster scope.
    pub namespace: String,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("cluster"),
            Self::Quota { namespace, name } => write!(f, "quota {namespace}/{name}"),
            Self::Access(access) => access.fmt(f),
            Self::Namespace(name) => write!(f, "namespace {name}"),
            Self::Kind(kind) => write!(f, "kind {kind}"),
            Self::Webhook(name) => write!(f, "webhook {name}"),
            Self::Object => f.write_str("object"),
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        if !self.namespace.is_empty() {
            write!(f, " in {}", self.namespace)?;
        }
        self.identity.iter().try_for_each(|identity| write!(f, " as {identity}"))
    }
}

/// The longest message, in bytes.
const MESSAGE_LIMIT: usize = 1024;

/// Whether the character can move a terminal's cursor, break a line or reorder text.
pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The words of a gateway's error page. Other text stays as it is.
pub fn without_markup(text: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?is)(?:<style.*?</style>|<script.*?</script>|<[^>]*>|\s)+").expect("the pattern is valid")
    });
    if text.trim_start().starts_with('<') { MARKUP.replace_all(text, " ").trim().into() } else { text.into() }
}

/// Makes text from users or servers one bounded line that cannot steer a terminal.
/// A long text loses its middle, since API servers put the cause last.
pub fn printable(text: &str) -> String {
    let line = text.trim().replace(steers, " ");
    if line.len() <= MESSAGE_LIMIT {
        return line;
    }
    let head = line.floor_char_boundary(MESSAGE_LIMIT * 2 / 3);
    let tail = line.ceil_char_boundary(line.len() - MESSAGE_LIMIT / 4);
    format!("{} ... {}", &line[..head], &line[tail..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_one_bounded_line_that_keeps_both_ends() {
        assert_eq!(printable(" a\n\u{1b}[31mb\u{202e}c\n"), "a  [31mb c");
        let long = printable(&format!("start {} field is immutable", "é".repeat(5000)));
        assert!(long.len() <= MESSAGE_LIMIT && long.starts_with("start") && long.ends_with("is immutable"));
    }
}
