//! What an agent writes on its Lease. Every release reads this, whatever formats it speaks.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::envelope::{Edition, FORMAT, LARGEST_NUMBER};
use crate::{
    api::agent::AGENT,
    model::{Meta, Resource},
};

pub const BEAT_EVERY: Duration = Duration::from_secs(10);
/// After this long without a heartbeat, the member is `Unreachable`.
pub const SILENCE: Duration = Duration::from_secs(40);

const MARK: &str = "fedsync.io/heartbeat";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub version: String,
    /// Those that it reads. It reports in that of its orders.
    pub formats: Vec<u32>,
    /// The orders that it has stored and follows.
    pub taken: Edition,
    /// The number of its latest report. All that it had to say was on the host before this heartbeat.
    pub reported: u64,
}

impl Heartbeat {
    pub fn new(taken: Edition, reported: u64) -> Self {
        Self { version: env!("CARGO_PKG_VERSION").into(), formats: vec![FORMAT], taken, reported }
    }

    pub fn read(lease: &Value) -> Option<Self> {
        let mut beat: Self = serde_json::from_str(lease.annotation(MARK)?).ok()?;
        beat.version = beat.version.chars().filter(char::is_ascii_graphic).take(64).collect();
        beat.formats.truncate(8);
        beat.taken.number = beat.taken.number.min(LARGEST_NUMBER);
        Some(beat)
    }

    pub fn patch(&self, now: Timestamp) -> Value {
        let renewed = format!("{now:.6}");
        json!({
            "metadata": {"annotations": {MARK: json!(self).to_string()}},
            "spec": {"holderIdentity": AGENT, "leaseDurationSeconds": SILENCE.as_secs(), "renewTime": renewed},
        })
    }
}

pub fn lease_path(namespace: &str) -> String {
    Resource::leases().object(namespace, AGENT)
}
