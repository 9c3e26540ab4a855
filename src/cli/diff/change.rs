//! What would happen to each copy of one source in one member.

use serde::Serialize;
use serde_json::Value;

use super::{edits::Edit, fields::Field};
use crate::{
    api::{DeletionPolicy, Reason},
    cli::preview::describe,
    model::{Failure, ObjectKey, deletion_policy, own_policy},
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
    #[serde(skip)]
    pub key: Option<ObjectKey>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Refused {
    pub reason: Reason,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub source: String,
    pub member: String,
    /// The member's share, and what it would wait for.
    pub terms: Vec<String>,
    pub changes: Vec<Change>,
    /// What could not be foretold.
    pub notes: Vec<String>,
}

impl Change {
    pub fn new(action: Action, edit: &Edit, key: &ObjectKey, fields: Vec<Field>) -> Self {
        Self { action, object: key.label_for(&edit.key), fields, refusal: None, warning: None, key: Some(key.clone()) }
    }

    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        let refusal = Some(Refused { reason, message: message.into() });
        Self { action: Action::Fail, object: String::new(), fields: Vec::new(), refusal, warning: None, key: None }
    }

    pub fn refused(self, failure: Option<Failure>) -> Self {
        Self {
            refusal: failure.map(|failure| Refused { reason: failure.reason, message: failure.message.to_string() }),
            ..self
        }
    }

    /// What happens to a copy that is no longer wanted.
    pub fn removal(edit: &Edit, key: &ObjectKey, copy: &Value, policy: DeletionPolicy) -> Self {
        let deletes = deletion_policy(key.kind(), own_policy(copy), policy) == DeletionPolicy::Delete;
        Self::new(if deletes { Action::Delete } else { Action::Orphan }, edit, key, Vec::new())
    }

    pub fn is_removal(&self) -> bool {
        matches!(self.action, Action::Delete | Action::Orphan)
    }
}

impl Section {
    pub fn new(edit: &Edit, member: &str, suspended: bool) -> Self {
        let placement = edit.new.as_ref().ok().and_then(|new| new.placement(member));
        let mut terms = placement.map(|placement| placement.terms.clone()).unwrap_or_default();
        terms.extend(suspended.then(|| "once the member is resumed".into()));
        if edit.old.as_ref().is_some_and(|old| old.draft.suspended)
            && !edit.new.as_ref().is_ok_and(|new| new.draft.suspended)
        {
            terms.push("the source is suspended on the host".into());
        }
        let failure = edit.new.as_ref().err().map(|failure| Change::failed(failure.reason, &*failure.message));
        Self {
            source: full_name(&edit.key),
            member: member.into(),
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

/// An object that one source lets go of and another wants passes over, and is not deleted.
pub fn pass_over(sections: &mut [Section]) {
    let keys = |wanted: fn(&Change) -> bool| -> std::collections::HashSet<ObjectKey> {
        let changes = sections.iter().flat_map(|section| &section.changes);
        changes.filter(|change| wanted(change)).filter_map(|change| change.key.clone()).collect()
    };
    let passing = &keys(Change::is_removal) & &keys(|change| !change.is_removal());
    for section in sections {
        let passes = |change: &Change| change.key.as_ref().is_some_and(|key| passing.contains(key));
        section.changes.retain(|change| !(change.is_removal() && passes(change)));
        for change in section.changes.iter_mut().filter(|change| passes(change)) {
            change.action = Action::Adopt;
            change.refusal.take_if(|refusal| refusal.reason == Reason::NotOwned);
        }
    }
}
