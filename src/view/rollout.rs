//! Where a rollout stands, in words.

use jiff::Timestamp;

use super::text::age;
use crate::api::{RolloutStatus, SourceStatus};

/// For a column; `None` without a rollout or a rollback.
pub fn stage(status: &SourceStatus, now: Timestamp) -> Option<String> {
    if let Some(rollback) = &status.rollback {
        return Some(format!("back at {}", rollback.to));
    }
    let rollout = status.rollout.as_ref()?;
    Some(match (&rollout.stage, rollout.soak_start) {
        _ if let Some(failure) = &rollout.failure => format!("{} (failed)", failure.stage),
        (None, _) => "done".into(),
        (Some(stage), _) if rollout.awaiting_approval => format!("{stage} (needs approval)"),
        (Some(stage), Some(start)) => format!("{stage} (soaked {})", age(start, now)),
        (Some(stage), None) => stage.clone(),
    })
}

pub fn sentence(rollout: &RolloutStatus, now: Timestamp) -> String {
    let Some(current) = &rollout.stage else {
        return format!("Rollout: revision {} has passed all its stages", rollout.revision);
    };
    let doing = match (&rollout.failure, rollout.soak_start) {
        (Some(failure), _) if failure.stage == *current => "has failed".into(),
        (Some(failure), _) => format!("waits, since stage {} has failed", failure.stage),
        _ if rollout.awaiting_approval => "waits for approval".into(),
        (None, Some(start)) => format!("has soaked for {}", age(start, now)),
        (None, None) => "is in progress".into(),
    };
    format!("Rollout of revision {}: stage {current} {doing}", rollout.revision)
}
