//! Checks what was fetched against the digest that was published for it.

use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::{model::Failure, source::unavailable};

/// In hex.
pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// `digest` is `<algorithm>:<hex>`, or the hex of a SHA-256. `by` says who published it.
pub(super) fn check(bytes: &[u8], digest: &str, by: &str) -> Result<(), Failure> {
    let (algorithm, expected) = digest.split_once(':').unwrap_or(("sha256", digest));
    let found = match algorithm {
        "sha256" => sha256(bytes),
        "sha384" => format!("{:x}", Sha384::digest(bytes)),
        "sha512" => format!("{:x}", Sha512::digest(bytes)),
        _ => return Err(unavailable(format!("{by} gives a digest that is not sha256, sha384 or sha512"))),
    };
    if found.eq_ignore_ascii_case(expected) {
        Ok(())
    } else {
        Err(unavailable(format!(
            "the digest is wrong: {by} gives {algorithm}:{expected}, and the download has {found}"
        )))
    }
}
