//! How long a `MemberCluster`'s status may lag behind.

use std::time::{Duration, Instant};

use crate::{api::MemberStatus, model::fingerprint, plan};

/// A change of numbers alone is written after this much quiet, or at the latest after [`LONGEST_LAG`].
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_LAG: Duration = Duration::from_secs(30);
/// With more members than this, one new source would cause a burst of writes. So `counts` alone wait for
/// [`LONGEST_LAG`], and each member for up to this much more for each member that there is.
const FEW_MEMBERS: usize = 16;
const SPREAD_PER_MEMBER: Duration = Duration::from_millis(50);

/// When the numbers first and last changed without being written.
#[derive(Default)]
pub struct Lag(Option<(Instant, Instant)>);

impl Lag {
    pub fn note_change(&mut self, now: Instant) {
        self.0 = Some((self.0.map_or(now, |(first, _)| first), now));
    }

    /// When `wanted` is to replace `stored`, if not at once. `fleet` is the number of members.
    pub fn end(&self, member: &str, fleet: usize, stored: &MemberStatus, wanted: &MemberStatus) -> Option<Instant> {
        let (first, last) = self.0?;
        if fleet > FEW_MEMBERS && plan::differs_in_counts_only(stored, wanted) {
            return Some(first + LONGEST_LAG + SPREAD_PER_MEMBER * (fingerprint(member) % fleet as u64) as u32);
        }
        (!plan::differs_in_kind(stored, wanted)).then(|| (last + QUIET).min(first + LONGEST_LAG))
    }
}
