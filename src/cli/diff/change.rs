//! What would happen to each copy of one source in one member.

use serde::Serialize;

use super::{dry_run::MemberFacts, edits::Edit, fields::Field};
use crate::{
    api::Reason,
    cli::preview::describe,
    model::{Failure, ObjectKey},
    render::Rendered,
    view::names::full_name,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Change,
    /// An existing object becomes this source's, and keeps its UID.
    Adopt,
    Recreate,
    Delete,
    Orphan,
    /// Only with a refusal: one that goes through is the other source's `Adopt`.
    Handover,
    /// Nothing can be done: see the refusal.
    Fail,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    pub action: Action,
    pub object: String,
    pub fields: Vec<Field>,
    pub refusal: Option<Refused>,
    /// What the fields leave out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
    /// The workload's pods are replaced.
    #[serde(rename = "restartsPods", skip_serializing_if = "std::ops::Not::not")]
    pub restarts_pods: bool,
    /// The source that hands the object over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Refused {
    pub reason: Reason,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub source: String,
    /// Empty for the change of the source itself, on the host.
    pub member: String,
    /// Only then: the members that it runs in.
    #[serde(rename = "runsIn", skip_serializing_if = "Option::is_none")]
    pub runs_in: Option<Vec<String>>,
    /// The member's share, and what it would wait for.
    pub terms: Vec<String>,
    pub changes: Vec<Change>,
    /// What could not be predicted.
    pub notes: Vec<String>,
}

impl Change {
    pub fn of(action: Action, object: String) -> Self {
        Self { action, object, fields: Vec::new(), refusal: None, warning: None, restarts_pods: false, from: None }
    }

    pub fn new(action: Action, edit: &Edit, key: &ObjectKey, refusal: Option<Failure>) -> Self {
        let refusal = refusal.map(|failure| Refused { reason: failure.reason, message: failure.message.to_string() });
        Self { refusal, ..Self::of(action, key.label_for(&edit.key)) }
    }

    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self { refusal: Some(Refused { reason, message: message.into() }), ..Self::of(Action::Fail, String::new()) }
    }
}

impl Section {
    pub fn new(edit: &Edit, facts: &MemberFacts) -> Self {
        let member = &facts.cluster.name;
        let mut terms = match edit.placed().map(|new| (new, new.placement(member))) {
            Some((_, Some(placement))) => placement.terms.clone(),
            Some((new, None)) if new.draft.suspended => vec!["once the source is resumed".into()],
            _ => Vec::new(),
        };
        terms.extend(facts.suspended.then(|| "once the member is resumed".into()));
        terms.extend(facts.status.frozen.as_ref().map(|freeze| format!("once it thaws: {freeze}")));
        let failure = edit.new.as_ref().err().map(|failure| Change::failed(failure.reason, &*failure.message));
        if let Some(rollback) = &edit.status.rollback {
            let is_left = edit.placed().is_some_and(|new| new.draft.revision.id() == rollback.from);
            terms.push(match is_left {
                true => format!("not while it is rolled back to revision {}", rollback.to),
                false => format!("it is rolled back to revision {} until then", rollback.to),
            });
        }
        if edit.old.as_ref().is_some_and(|old| old.draft.suspended)
            && !edit.new.as_ref().is_ok_and(|new| new.draft.suspended)
        {
            terms.push("the source is suspended on the host".into());
        }
        Self {
            source: full_name(&edit.key),
            member: member.into(),
            runs_in: None,
            terms,
            changes: failure.into_iter().collect(),
            notes: Vec::new(),
        }
    }

    pub fn take_findings(&mut self, rendered: &Rendered) {
        self.changes
            .extend(rendered.problems.iter().map(|problem| Change::failed(problem.failure.reason, describe(problem))));
        self.notes.extend(rendered.waiting.iter().map(|line| format!("not compared, waiting: {line}")));
        self.notes.extend(rendered.warnings.iter().cloned());
    }
}
