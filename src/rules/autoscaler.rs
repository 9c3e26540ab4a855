//! Whether a workload's `spec.replicas` is an autoscaler's to set.

use serde_json::Value;

use super::LiveCopy;
use crate::{
    api::Reason,
    model::{Failure, GroupKind, Query, scales},
    render::Body,
};

pub fn autoscalers(namespace: &str) -> Query {
    Query::all(GroupKind::new("autoscaling", "HorizontalPodAutoscaler"), "v1", namespace)
}

/// Whether the live value stands. `found` answers [`autoscalers`], and is `None` if they cannot be read.
pub fn keeps_replicas(want: &Body, live: Option<&LiveCopy>, found: Option<&[Value]>) -> Result<bool, Failure> {
    let autoscaled = match found {
        Some(found) => found.iter().any(|autoscaler| scales(autoscaler, &want.key)),
        // The one that is built in leaves its name on what it scales.
        None => !want.split && live.is_some_and(|live| live.scaled_by_autoscaler),
    };
    if autoscaled && want.split {
        let message = "replicas: a HorizontalPodAutoscaler targets this workload, so its replicas cannot be split";
        return Err(Failure::new(Reason::NotAllowed, message));
    }
    Ok(autoscaled)
}

/// Whether writing a manifest that sets no replicas would take the live value away.
pub fn may_reset_replicas(want: &Body, live: &LiveCopy, strict: bool) -> bool {
    want.replicas.is_none() && live.replicas.is_some() && (live.values.owns_replicas || strict)
}
