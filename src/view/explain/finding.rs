//! One thing that is wrong with its fix, as `explain` prints it and gives it as JSON.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::{
    api::Reason,
    view::{Severity, text::quoted},
};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub reason: Reason,
    /// The object, or the scope of a blocker.
    pub subject: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub holds: String,
    pub message: String,
    pub since: Option<Timestamp>,
    pub retry: &'static str,
    pub fix: Vec<String>,
    /// To run against the member.
    pub member_commands: Vec<String>,
    /// To run against the host.
    pub host_commands: Vec<String>,
    #[serde(skip)]
    pub severity: Severity,
    /// As [`crate::view::troubles::Trouble::scope`].
    #[serde(skip)]
    pub scope: String,
    /// What `member_commands` do, for putting several findings' together.
    #[serde(skip)]
    pub(super) remedy: Option<Remedy>,
}

#[derive(Debug, Clone)]
pub(super) enum Remedy {
    Raise(Raise),
    /// `namespace` may have to be made first. `sources` are arguments of `fedsync rbac`, if some are known.
    Grant {
        namespace: Option<String>,
        sources: Vec<String>,
    },
}

/// Limits of one quota that would be enough.
#[derive(Debug, Clone)]
pub(super) struct Raise {
    pub namespace: String,
    pub name: String,
    pub hard: BTreeMap<String, String>,
}

impl Raise {
    pub fn command(&self) -> String {
        let patch = json!({"spec": {"hard": self.hard}}).to_string();
        let [namespace, name, patch] = [&self.namespace, &self.name, &patch].map(|word| quoted(word));
        format!("kubectl --namespace={namespace} patch resourcequota {name} --type=merge -p {patch}")
    }
}

/// Members that fail alike are shown together, though they began moments apart.
impl PartialEq for Finding {
    fn eq(&self, other: &Self) -> bool {
        let minute = |finding: &Self| finding.since.map(|since| since.as_second() / 60);
        (self.reason, &self.subject, &self.message, &self.fix, &self.member_commands, &self.host_commands, minute(self))
            == (
                other.reason,
                &other.subject,
                &other.message,
                &other.fix,
                &other.member_commands,
                &other.host_commands,
                minute(other),
            )
    }
}
