//! Whether a source's own copy holds what the source wants.

use serde_json::Value;

use super::{DriftCheck, LiveCopy};
use crate::{
    model::{REPLICAS, Stamp},
    render::{self, Body},
};

/// A source as the host has it now.
#[derive(Debug, Clone, Copy)]
pub struct Owner<'a> {
    pub uid: &'a str,
    pub generation: i64,
}

impl Owner<'_> {
    /// The copy knows more than the host does: the host was restored from a backup, or the source was made anew.
    pub fn is_behind(&self, stamp: &Stamp) -> bool {
        *stamp.owner_uid != *self.uid || stamp.generation > self.generation
    }

    /// Whether the copy was last written with `want`. After a restore of the host, its stamp is written afresh.
    pub fn wrote(&self, stamp: &Stamp, want: &Body) -> bool {
        stamp.content == want.hash && !self.is_behind(stamp)
    }
}

/// How a copy differs from what is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Difference {
    pub fields: bool,
    /// Kept apart, since an autoscaler may be entitled to it.
    pub replicas: bool,
    /// The copy was written as it is wanted, so any difference is somebody else's doing.
    pub is_drift: bool,
}

/// Compares the fields that we still manage, given as `fieldsV1`, with those that the body sets.
pub fn check_drift(fields: &[u8], want: &Body, live_replicas: Option<i64>) -> DriftCheck {
    let body: Value = serde_json::from_slice(&want.json).unwrap_or_default();
    let fields: Value = serde_json::from_slice(fields).unwrap_or_default();
    // Replicas are compared by value, since an autoscaler takes the field over.
    let skipped: Vec<String> = want.keep.iter().cloned().chain(want.replicas.map(|_| REPLICAS.to_owned())).collect();
    if !render::covers(&fields, &body, &skipped) {
        DriftCheck::Drifted
    } else if want.replicas.is_some() && want.replicas != live_replicas {
        DriftCheck::OtherReplicas
    } else {
        DriftCheck::Intact
    }
}

/// `None` if it takes [`check_drift`] to tell.
pub fn difference(live: &LiveCopy, stamp: &Stamp, want: &Body, owner: Owner<'_>) -> Option<Difference> {
    let is_drift = owner.wrote(stamp, want);
    if is_drift && matches!(live.drift, DriftCheck::Unchecked(_)) {
        return None;
    }
    let intact = is_drift && live.drift == DriftCheck::Intact;
    Some(Difference {
        fields: !is_drift || !live.watched || live.drift == DriftCheck::Drifted,
        replicas: want.replicas.is_some() && want.replicas != live.replicas && !intact,
        is_drift,
    })
}
