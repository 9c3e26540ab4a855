//! What may be written in a member that is to stay at the revision that it runs.
//!
//! Some of its copies may be of a later revision, whose writing was cut short. A repair neither takes those back nor
//! brings back what that revision has deleted.

use crate::{
    model::{Hash, Stamp},
    render::{Body, Coming},
};

/// Whether the source's copy with this `stamp` was written for a later revision than `want` is of. `generation` is
/// the last one of the source that is known to have had that revision.
pub fn is_of_later_revision(want: Option<&Body>, stamp: &Stamp, generation: i64) -> bool {
    // It was handed over, and holds nothing of this source's yet.
    if stamp.content == Hash::default() {
        return false;
    }
    match want {
        Some(want) if want.traits().runnable_hook().is_some() => false,
        Some(want) if want.coming == Coming::Only => true,
        Some(want) if want.hash == stamp.content => false,
        // A Secret's data and a share of replicas change within one revision.
        Some(want) if want.sensitive || want.split => {
            stamp.generation > generation || (want.split && want.coming == Coming::Other(stamp.content.prefix()))
        }
        _ => true,
    }
}

/// Whether a repair may put `want` into the source's copy with this `stamp`.
pub fn may_rewrite(want: &Body, stamp: &Stamp, generation: i64) -> bool {
    [want.hash, Hash::default()].contains(&stamp.content)
        || (want.split && !is_of_later_revision(Some(want), stamp, generation))
}
