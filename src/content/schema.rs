//! Refuses a `values.schema.json` that would have helm read a file or ask a server.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::archive::refused;
use crate::model::Failure;

/// The dialects that helm has built in. It would fetch any other.
static DIALECT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^https?://json-schema\.org/(draft-0[467]/|draft/20(19-09|20-12)/)?schema#?$")
        .expect("the pattern is valid")
});

pub(super) fn check(name: &str, bytes: &[u8]) -> Result<(), Failure> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let schema: Value = serde_json::from_slice(json)
        .map_err(|error| refused(name, &format!("is not valid JSON, at line {}", error.line())))?;
    // A pointer can make a schema of any part, so every part counts.
    let mut pending = vec![&schema];
    while let Some(value) = pending.pop() {
        pending.extend(value.as_array().into_iter().flatten());
        for (key, inner) in value.as_object().into_iter().flatten() {
            let leaves = match (key.as_str(), inner.as_str()) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) => !target.starts_with('#'),
                ("$schema", Some(dialect)) => !DIALECT.is_match(dialect),
                _ => false,
            };
            if leaves {
                return Err(refused(
                    name,
                    &format!("has a {key} that leaves the file, and fedsync lets helm read no other"),
                ));
            }
            pending.push(inner);
        }
    }
    Ok(())
}
