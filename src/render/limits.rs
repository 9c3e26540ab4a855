//! The bounds on a source. `docs/reference/api.md` states them for users.

use crate::{
    api::Reason,
    model::{Extent, Failure},
};

const MIB: usize = 1 << 20;

/// Bytes of one object, which is all that an API server accepts.
pub(super) const OBJECT_BYTES: usize = 3 * MIB;
/// Levels of lists and maps in one object. `serde_json` reads no more than 128.
pub(super) const DEPTH: usize = 100;
/// Objects of one source in one member.
pub(super) const OBJECTS: usize = 20_000;
/// Bytes that one render may produce, counting each use of an override as well.
pub(super) const RENDER_BYTES: usize = 256 * MIB;
/// Entries in each of `overrides`, `createOnly` and `health`, and operations in one patch.
pub(super) const RULES: usize = 1000;

pub(super) fn too_large(message: impl AsRef<str>) -> Failure {
    Failure::new(Reason::TooLarge, message)
}

pub(super) fn check_rules(field: &str, count: usize) -> Result<(), Failure> {
    if count > RULES { Err(too_large(format!("{field}: has {count} entries; the limit is {RULES}"))) } else { Ok(()) }
}

/// Refuses an object that no API server would take.
pub(super) fn check_object(extent: Extent) -> Result<Extent, Failure> {
    if extent.depth > DEPTH {
        Err(too_large(format!("the object is nested more than {DEPTH} levels deep")))
    } else if extent.bytes > OBJECT_BYTES {
        Err(too_large(format!("the object is larger than {} MiB", OBJECT_BYTES / MIB)))
    } else {
        Ok(extent)
    }
}

/// Refuses a `tree` that this process can never hold. `what` reads like "the object".
pub fn check_memory(what: &str, tree: usize, limit: usize) -> Result<(), Failure> {
    if tree <= limit {
        return Ok(());
    }
    let (needed, limit) = (tree.div_ceil(MIB), limit / MIB);
    Err(too_large(format!(
        "{what} would take {needed} MiB of memory or more, and the limit is {limit} MiB; \
         use fewer maps and lists, or raise fedsync's memory limit"
    )))
}

/// Refuses a source that has grown past the limits.
pub(super) fn check_total(objects: usize, bytes: usize) -> Result<(), Failure> {
    if objects > OBJECTS {
        Err(too_large(format!("the source has more than {OBJECTS} objects for one member")))
    } else if bytes > RENDER_BYTES {
        Err(too_large(format!("the source renders to more than {} MiB for one member", RENDER_BYTES / MIB)))
    } else {
        Ok(())
    }
}
