//! Tells which pod template a Deployment's `ProgressDeadlineExceeded` is about.
//!
//! When a Deployment goes back to a ReplicaSet that it still has, its controller reports the new generation
//! with the old condition, until a pod comes or goes. Taken as it stands, that would fail the very revision
//! that mends a bad one. The object does not say which template missed the deadline, so this remembers it.

use serde_json::Value;

use crate::model::{GroupKind, fingerprint};

/// A missed deadline, and the pod template with which it was seen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MissedDeadline {
    /// The controller leaves the condition untouched for as long as it stands.
    condition: u64,
    template: u64,
}

impl MissedDeadline {
    pub fn of(kind: &GroupKind, object: &Value) -> Option<Self> {
        let conditions = object["status"]["conditions"].as_array().filter(|_| kind.is("apps", "Deployment"))?;
        let condition = conditions.iter().find(|it| it["reason"] == "ProgressDeadlineExceeded")?;
        Some(Self { condition: fingerprint(condition), template: fingerprint(&object["spec"]["template"]) })
    }

    /// Whether this only repeats what was said of another template.
    pub fn repeats(&self, earlier: &Self) -> bool {
        self.condition == earlier.condition && self.template != earlier.template
    }
}
