//! Puts the host's refusals into words for a status.

use crate::{
    api::Reason,
    model::{Failure, Hint, Refusal},
    recovery::refused_on_host,
};

/// `doing` reads like "read the CRD".
pub fn host_failure(doing: &str, refusal: &Refusal) -> Failure {
    let text = refusal.to_string();
    let reason = match refusal.code() {
        _ if text.starts_with("admission webhook") || text.contains("ValidatingAdmissionPolicy") => {
            Reason::PolicyDenied
        }
        None => Reason::Unreachable,
        Some(401) => Reason::Unauthorized,
        Some(403) => Reason::Forbidden,
        Some(429) => Reason::Throttled,
        Some(500..) => Reason::ServerError,
        Some(_) => Reason::Unknown,
    };
    let hint = if matches!(refusal, Refusal::Timeout(_)) { Hint::Late } else { Hint::None };
    Failure { hint, ..Failure::new(reason, refused_on_host(doing, &text)) }
}
