//! How much attention something needs.

use serde::Serialize;

use crate::api::{ClusterStatus, ObjectProblem, Reason, State};

/// The worst first. In JSON it is called `standing`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Severity {
    /// It is not tried again until something changes.
    Failed,
    Blocked,
    Waiting,
    Suspended,
    Ready,
}

/// The colour to show something in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Wait,
    Bad,
}

impl Severity {
    pub const ALL: [Self; 5] = [Self::Failed, Self::Blocked, Self::Waiting, Self::Suspended, Self::Ready];

    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Blocked => "blocked",
            Self::Waiting => "waiting",
            Self::Suspended => "suspended",
            Self::Ready => "ready",
        }
    }

    pub fn of_reason(reason: Reason) -> Self {
        match reason {
            Reason::Suspended => Self::Suspended,
            _ if !crate::plan::is_fault(reason) => Self::Waiting,
            _ if reason.class() == crate::api::Class::Terminal => Self::Failed,
            _ => Self::Blocked,
        }
    }

    /// A workload that has failed is no mere wait.
    pub fn of_problem(problem: &ObjectProblem) -> Self {
        if problem.given_up { Self::Blocked } else { Self::of_reason(problem.reason) }
    }

    pub fn of_entry(entry: &ClusterStatus) -> Self {
        match (entry.state, entry.reason) {
            (State::Failed, _) => Self::Failed,
            (State::Suspended, _) => Self::Suspended,
            _ if entry.problems().iter().any(|problem| problem.given_up) => Self::Blocked,
            (_, Some(reason)) => Self::of_reason(reason),
            (State::Retrying, None) => Self::Blocked,
            (State::Synced, None) if entry.ready => Self::Ready,
            _ => Self::Waiting,
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Failed | Self::Blocked => Tone::Bad,
            Self::Waiting | Self::Suspended => Tone::Wait,
            Self::Ready => Tone::Good,
        }
    }
}
