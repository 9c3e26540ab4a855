//! Gives every refused request its reason, the scope of its cause, and a message that is safe to show.
//!
//! The HTTP code misleads: policies choose their own, and many bad objects get a 500. Messages echo
//! what users wrote, so text is matched only where the server puts its own words: at the start, or
//! right after a known head, or with quoted values taken out.

mod invalid;
#[cfg(test)]
mod tests;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use regex::Regex;
use serde_json::Value;

use super::{
    messages::{Amounts, Denial, Quota, pattern, unquoted},
    redact::redact,
};
use crate::{
    api::Reason,
    model::{Access, Failure, GroupKind, Hint, Refusal, Resource, Scope, Shortage, parse_quantity, without_markup},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Apply,
    Patch,
    Create,
    Delete,
    Get,
    List,
}

/// The request that was refused.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub verb: Verb,
    pub resource: &'a Resource,
    pub namespace: &'a str,
    pub name: &'a str,
    /// The impersonated user, if any.
    pub identity: Option<&'a Arc<str>>,
    /// The body, if it may hold Secret values.
    pub sensitive: Option<&'a Value>,
}

/// `None` is no failure: the object of a get, a delete or a patch is simply absent.
pub fn classify(refusal: &Refusal, attempt: &Attempt<'_>) -> Option<Failure> {
    let (code, body, retry_after) = match refusal {
        Refusal::Transport(text) => return Some(Failure::scoped(Reason::Unreachable, Scope::Cluster, text)),
        Refusal::Timeout(_) => {
            let failure = Failure::scoped(Reason::Unreachable, Scope::Cluster, refusal.to_string());
            return Some(Failure { hint: Hint::Late, ..failure });
        }
        Refusal::Credentials(text) => {
            return Some(Failure::scoped(Reason::CredentialsUnavailable, Scope::Cluster, text));
        }
        Refusal::Http { code, body, retry_after } => (*code, body, *retry_after),
    };
    let may_be_absent = matches!(attempt.verb, Verb::Get | Verb::Delete | Verb::Patch);
    if may_be_absent && refusal.is_not_found(attempt.resource, attempt.name) {
        return None;
    }
    let reply = ErrorReply::read(code, body);
    let refuses_verb = matches!(reply.json["reason"].as_str(), Some("MethodNotAllowed" | "UnsupportedMediaType"));
    if refuses_verb && matches!(attempt.verb, Verb::Apply | Verb::List) && !reply.text.ends_with(CRD_TERMINATING) {
        return Some(unsupported(&attempt.resource.kind, &reply.text));
    }
    let (reason, scope) = if reply.is_status() { judge_status(&reply, attempt) } else { judge_other(&reply, attempt) };

    let hint = match (reason, retry_after.or(reply.retry_after())) {
        (Reason::QuotaExceeded, _) => shortages(reply.split_head().1).map(Hint::Quota).unwrap_or_default(),
        (Reason::Throttled | Reason::ServerError, Some(delay)) => Hint::RetryAfter(delay),
        (Reason::Invalid, _) if code != 422 => Hint::Malformed,
        _ => Hint::None,
    };
    Some(Failure { hint, ..Failure::scoped(reason, scope, message(&reply, reason, attempt)) })
}

/// For a kind that lacks a verb.
pub fn unsupported(kind: &GroupKind, cause: &str) -> Failure {
    let needs = "fedsync needs list, watch and server-side apply";
    let message = format!("the kind {kind} is not supported, since {needs}: {cause}");
    Failure { hint: Hint::Malformed, ..Failure::new(Reason::Invalid, message) }
}

/// Classifies a refused list, watch or other read.
pub fn read_failure(refusal: &Refusal, resource: &Resource, namespace: &str) -> Failure {
    let attempt = Attempt { verb: Verb::List, resource, namespace, name: "", identity: None, sensitive: None };
    classify(refusal, &attempt).unwrap_or_else(|| Failure::new(Reason::Unknown, refusal.to_string()))
}

/// Why a request was refused, and what else that holds back.
type Diagnosis = (Reason, Scope);

/// An error reply, from an API server or from whatever stands in front of it.
struct ErrorReply {
    code: u16,
    /// Null unless the body is JSON.
    json: Value,
    text: String,
}

impl ErrorReply {
    fn read(code: u16, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = json["message"].as_str().map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned);
        Self { code, json, text }
    }

    fn is_status(&self) -> bool {
        self.json["kind"] == "Status" || self.json["status"] == "Failure"
    }

    fn detail(&self, field: &str) -> &str {
        self.json["details"][field].as_str().unwrap_or_default()
    }

    fn causes(&self) -> &[Value] {
        self.json["details"]["causes"].as_array().map_or(&[], Vec::as_slice)
    }

    fn retry_after(&self) -> Option<Duration> {
        self.json["details"]["retryAfterSeconds"].as_u64().map(Duration::from_secs)
    }

    /// Splits after the words that name the object or the webhook, such as `pods "a" is forbidden: `.
    fn split_head(&self) -> (&str, &str) {
        static HEAD: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r"^(?:(?:[\w.\-/]*(?: QUOTED)? is )?(?:forbidden|invalid): ",
                r"|admission webhook QUOTED denied the request:? ?)"
            ))
        });
        self.text.split_at(HEAD.find(&self.text).map_or(0, |head| head.end()))
    }
}

fn object(reason: Reason) -> Diagnosis {
    (reason, Scope::Object)
}

fn kind_not_served(attempt: &Attempt<'_>) -> Diagnosis {
    (Reason::KindNotServed, Scope::Kind(attempt.resource.kind.clone()))
}

/// A reply that is no `Status` says nothing about the object, so a proxy's 404 never reads as "absent"
/// and its 400 never as "invalid".
fn judge_other(reply: &ErrorReply, attempt: &Attempt<'_>) -> Diagnosis {
    match reply.code {
        401 => (Reason::Unauthorized, Scope::Cluster),
        403 => object(Reason::Forbidden),
        404 if reply.text.trim() == "404 page not found" => kind_not_served(attempt),
        413 => object(Reason::TooLarge),
        429 => (Reason::Throttled, Scope::Cluster),
        408 | 500..=599 => object(Reason::ServerError),
        _ => object(Reason::Unknown),
    }
}

fn judge_status(reply: &ErrorReply, attempt: &Attempt<'_>) -> Diagnosis {
    let (head, rest) = reply.split_head();
    let sends_object = matches!(attempt.verb, Verb::Apply | Verb::Patch | Verb::Create);
    match reply.code {
        _ if head.starts_with("admission webhook \"") => object(Reason::PolicyDenied),
        403 => judge_forbidden(reply, attempt),
        // Only admission policies pair these words with another code.
        _ if head.ends_with("forbidden: ") => object(Reason::PolicyDenied),
        400 | 422 if !sends_object => object(Reason::Unknown),
        400 => judge_webhook(&reply.text).unwrap_or(object(Reason::Invalid)),
        404 => judge_not_found(reply, attempt),
        405 if rest.ends_with(CRD_TERMINATING) => kind_not_served(attempt),
        409 if rest.starts_with("object is being deleted: ") => object(Reason::Terminating),
        409 => object(Reason::Conflict),
        422 => object(invalid::judge(reply.causes(), rest)),
        // One kind's cache is warming up. The rest of the cluster answers as ever.
        429 if rest.starts_with("storage is (re)initializing") => object(Reason::ServerError),
        500..=599 => judge_server_error(&reply.text),
        _ => judge_other(reply, attempt),
    }
}

const CRD_TERMINATING: &str = "not allowed while custom resource definition is terminating";

fn judge_forbidden(reply: &ErrorReply, attempt: &Attempt<'_>) -> Diagnosis {
    static MISSING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:error looking up service account |pod rejected: RuntimeClass QUOTED not found",
            r"|no PriorityClass with name |no API token found for service account )"
        ))
    });
    let (head, rest) = reply.split_head();
    let escalation = || Denial::escalation_at_start(rest, &attempt.resource.plural, attempt.namespace);
    if let Some(denial) = Denial::at_start(rest).or_else(escalation) {
        (Reason::Forbidden, Scope::Access(Arc::new(missing_right(&denial, attempt))))
    } else if let Some(quota) = Quota::at_start(rest) {
        (Reason::QuotaExceeded, Scope::Quota { namespace: attempt.namespace.into(), name: quota.name.into() })
    } else if rest.starts_with("insufficient quota to ") {
        object(Reason::QuotaExceeded)
    } else if rest.starts_with("unable to create new content in namespace ")
        || reply.causes().iter().any(|cause| cause["reason"] == "NamespaceTerminating")
    {
        (Reason::NamespaceTerminating, Scope::Namespace(attempt.namespace.into()))
    } else if rest.split_once(' ').is_some_and(|(_verb, words)| words == CRD_TERMINATING) {
        kind_not_served(attempt)
    } else if MISSING.is_match(rest) {
        object(Reason::DependencyMissing)
    } else if rest.starts_with("not yet ready to handle request") {
        object(Reason::ServerError)
    } else if head.is_empty() || rest.starts_with("User \"") || matches!(attempt.verb, Verb::Get | Verb::List) {
        // An authorizer with words of its own. Reads pass no admission.
        object(Reason::Forbidden)
    } else {
        object(Reason::PolicyDenied)
    }
}

fn missing_right(denial: &Denial<'_>, attempt: &Attempt<'_>) -> Access {
    Access {
        identity: attempt.identity.filter(|_| !denial.verb.starts_with("impersonate")).cloned(),
        verb: denial.verb.into(),
        group: denial.group.into(),
        resource: denial.resource.into(),
        namespace: denial.namespace.into(),
    }
}

/// A 404 that is not about the object itself.
fn judge_not_found(reply: &ErrorReply, attempt: &Attempt<'_>) -> Diagnosis {
    static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(\S+) "(.*)" not found$"#));
    if reply.text.starts_with("the server could not find the requested resource") {
        return kind_not_served(attempt);
    }
    let named = NOT_FOUND.captures(&reply.text).map(|found| found.extract::<2>().1);
    let [resource, name] = named.unwrap_or([reply.detail("kind"), reply.detail("name")]);
    if resource == "namespaces" && !attempt.namespace.is_empty() && name == attempt.namespace {
        (Reason::NamespaceMissing, Scope::Namespace(name.into()))
    } else if name.is_empty() || !matches!(attempt.verb, Verb::Apply | Verb::Patch | Verb::Create) {
        object(Reason::Unknown)
    } else {
        object(Reason::DependencyMissing)
    }
}

fn judge_server_error(text: &str) -> Diagnosis {
    const TOO_LARGE: [&str; 3] = [
        "etcdserver: request is too large",
        "rpc error: code = ResourceExhausted desc = trying to send message larger than max",
        "rpc error: code = ResourceExhausted desc = grpc: received message larger than max",
    ];
    let text = text.strip_prefix("Internal error occurred: ").unwrap_or(text);
    if text.starts_with("failed to create typed patch object") {
        object(Reason::Invalid)
    } else if let Some(diagnosis) = judge_webhook(text) {
        diagnosis
    } else if text.starts_with("failed to convert new object") {
        object(Reason::Invalid)
    } else if TOO_LARGE.iter().any(|start| text.starts_with(start)) {
        object(Reason::TooLarge)
    } else if text.starts_with("failed to allocate a ") && text.ends_with("range is full") {
        object(Reason::AddressInUse)
    } else {
        object(Reason::ServerError)
    }
}

/// A webhook that could not be called. A conversion's failure comes wrapped in the step that needed it.
fn judge_webhook(text: &str) -> Option<Diagnosis> {
    static ADMISSION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^(?:Internal error occurred: )?failed calling (?:admission )?webhook "([^"]*)""#));
    static CONVERSION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:^|: )conversion webhook for ([^\s/]+)/\S+, Kind=(\w+) (?:failed|returned)"));
    let name = match ADMISSION.captures(text) {
        Some(found) => found[1].to_owned(),
        None => CONVERSION.captures(&unquoted(text)).map(|found| format!("converting {}.{}", &found[2], &found[1]))?,
    };
    Some((Reason::WebhookUnavailable, Scope::Webhook(name.into())))
}

fn shortages(text: &str) -> Option<Arc<[Shortage]>> {
    let shortage = |amounts: &Amounts<'_>| {
        let (requested, limit) = (parse_quantity(amounts.requested)?, parse_quantity(amounts.limit)?);
        Some(Shortage { resource: amounts.resource.into(), requested, used: parse_quantity(amounts.used)?, limit })
    };
    Quota::at_start(text).filter(|quota| !quota.amounts.is_empty())?.amounts.iter().map(shortage).collect()
}

/// The member's own words, Secret values left out.
fn message(reply: &ErrorReply, reason: Reason, attempt: &Attempt<'_>) -> String {
    let (head, rest) = reply.split_head();
    let is_secret = attempt.sensitive.is_some() || attempt.resource.kind.is("", "Secret");
    // These are made of names and amounts alone.
    let echoes_nothing = reply.is_status()
        && matches!(reason, Reason::QuotaExceeded | Reason::NamespaceMissing | Reason::NamespaceTerminating)
        || Denial::at_start(rest).is_some() && reason == Reason::Forbidden;
    let text = if is_secret && !echoes_nothing {
        format!("{head}{}", redact(rest, attempt.sensitive, reason == Reason::PolicyDenied))
    } else {
        reply.text.clone()
    };

    if reason == Reason::KindNotServed && reply.code == 404 {
        let resource = attempt.resource;
        format!("{} {} is not served: {text}", resource.api_version(), resource.kind.kind)
    } else if reply.is_status() && !text.is_empty() {
        text
    } else {
        format!("HTTP {}: {}", reply.code, without_markup(&text))
    }
}
