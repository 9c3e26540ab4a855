//! What every part of a worker may need to know: the member, its settings and the time.

use std::{sync::Arc, time::Instant};

use jiff::Timestamp;
use rand::rngs::SmallRng;

use crate::{
    model::{Hash, Tuning},
    protocol::Control,
    runtime::Offload,
    telemetry::MemberMetrics,
};

pub struct Context {
    pub federation: Arc<str>,
    pub control: Control,
    /// [`crate::rules::labels_input`] of the labels in `control`.
    pub labels_input: (Hash, Hash),
    pub tuning: Tuning,
    pub metrics: MemberMetrics,
    pub offload: Offload,
    /// One moment on both clocks.
    pub started: (Instant, Timestamp),
    /// The time of the call in progress.
    pub now: Instant,
    pub rng: SmallRng,
}

impl Context {
    pub fn member(&self) -> &str {
        &self.control.cluster.name
    }

    /// Wall time in whole seconds, as statuses hold it.
    pub fn timestamp(&self, instant: Instant) -> Timestamp {
        let (base, wall) = self.started;
        let moment = wall.checked_add(instant.saturating_duration_since(base)).unwrap_or(wall);
        Timestamp::from_second(moment.as_second()).unwrap_or(wall)
    }
}
