//! What may be said of a refused request on a Secret that holds orders, reports or a token.

use crate::{api::Reason, model::Refusal};

/// The server's own words may quote the Secret, so only those about rights and quotas are shown.
pub fn safe_message(refusal: &Refusal) -> String {
    let text = refusal.to_string();
    let is_plain =
        text.contains("is forbidden: User") || text.contains("exceeded quota") || text.ends_with("not found");
    match refusal.code() {
        Some(401) => "the credentials are refused".into(),
        Some(code) if !is_plain => format!("HTTP {code}"),
        _ => text,
    }
}

/// Why orders could not be written, on the host or in the member.
pub fn reason_of(refusal: &Refusal) -> Reason {
    match refusal.code() {
        _ if safe_message(refusal).contains("exceeded quota") => Reason::QuotaExceeded,
        None => Reason::Unreachable,
        Some(401) => Reason::Unauthorized,
        Some(403) => Reason::Forbidden,
        Some(_) => Reason::ServerError,
    }
}
