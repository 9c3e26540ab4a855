//! Tells apart the failures that an API server reports as validation errors.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{
    api::Reason,
    recovery::messages::{pattern, unquoted},
};

/// The reason for a 422. `text` is the message after its head, for servers that list no causes.
pub(super) fn judge(causes: &[Value], text: &str) -> Reason {
    let mut reasons: Vec<Reason> = causes
        .iter()
        .map(|cause| (cause["field"].as_str().unwrap_or_default(), cause["message"].as_str().unwrap_or_default()))
        .filter(|(_, message)| !message.contains("some validation rules were not checked"))
        .map(|(field, message)| judge_cause(field, message))
        .collect();
    if reasons.is_empty() {
        let (field, message) = text.split_once(": ").unwrap_or_default();
        reasons.push(judge_cause(field, message));
    }
    // With the wrong object in place, the other causes mean nothing. After that, what a retry or a
    // recreation cannot cure goes first.
    [
        Reason::Conflict,
        Reason::Terminating,
        Reason::TooLarge,
        Reason::Invalid,
        Reason::Immutable,
        Reason::Forbidden,
        Reason::AddressInUse,
    ]
    .into_iter()
    .find(|reason| reasons.contains(reason))
    .unwrap_or(Reason::Invalid)
}

fn judge_cause(field: &str, message: &str) -> Reason {
    static IMMUTABLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)\bimmutable\b|\b(?:may not|cannot|can not|can't|must not) (?:change|be (?:changed|updated|modified))\b",
            r"|^updates to .* are forbidden"
        ))
    });
    let (problem, rest) = message.split_once(": ").unwrap_or((message, ""));
    let words = unquoted(rest);
    let words = if problem == "Invalid value" { after_value(&words) } else { &words };
    // A diff of the object may follow on further lines.
    let words = words.lines().next().unwrap_or_default();

    match problem {
        "Invalid value" if field == "metadata.uid" => Reason::Conflict,
        "Forbidden" if words.starts_with("no new finalizers can be added") => Reason::Terminating,
        // OpenShift checks the right to `routes/custom-host` during validation.
        "Invalid value" | "Forbidden" if words.starts_with("you do not have permission to ") => Reason::Forbidden,
        "Too long" if matches!(field, "" | "[]" | "data" | "metadata.annotations") => Reason::TooLarge,
        "Invalid value" if words.ends_with("is already allocated") || words.ends_with("range is full") => {
            Reason::AddressInUse
        }
        "Invalid value" | "Forbidden" if IMMUTABLE.is_match(words) => Reason::Immutable,
        _ => Reason::Invalid,
    }
}

/// What follows the echoed value, in text whose strings are already emptied.
fn after_value(text: &str) -> &str {
    let mut depth = 0usize;
    for (index, c) in text.char_indices() {
        match c {
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            ':' if depth == 0 => return text[index + 1..].trim_start(),
            _ => {}
        }
    }
    text
}
