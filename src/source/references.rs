//! Checks the entries of a source's `from`, and turns them into queries.

use crate::{
    api::{LabelSelector, Operator, Reason, Requirement, TemplateRef, marks},
    model::{Failure, GroupKind, Query, Resource, SourceKey, is_path_segment, split_api_version},
};

/// The most entries in `from`.
const MAX_REFERENCES: usize = 1000;

/// One entry of `from`.
#[derive(Debug, Clone, PartialEq)]
pub struct Reference {
    pub query: Query,
    pub optional: bool,
}

/// Checks a source's `from`, and confines it.
pub fn references(owner: &SourceKey, from: &[TemplateRef]) -> Result<Vec<Reference>, Failure> {
    if from.len() > MAX_REFERENCES {
        return Err(Failure::new(
            Reason::TooLarge,
            format!("from: more than {MAX_REFERENCES} entries; use a selector"),
        ));
    }
    from.iter().enumerate().map(|(index, entry)| reference(owner, entry).map_err(|why| in_entry(index, &why))).collect()
}

fn reference(owner: &SourceKey, entry: &TemplateRef) -> Result<Reference, Failure> {
    let invalid = |message: String| Err(Failure::new(Reason::Invalid, message));
    let namespace = entry.namespace.as_deref().filter(|given| !given.is_empty()).unwrap_or(owner.namespace());
    if !owner.namespace().is_empty() && namespace != owner.namespace() {
        let message = "a FederatedResource reads templates only in its own namespace; use a ClusterFederatedResource";
        return Err(Failure::new(Reason::NotAllowed, message));
    }
    if entry.name.is_some() == entry.selector.is_some() {
        return invalid("give either name or selector".into());
    }
    let mut names = entry.name.as_deref().into_iter().chain(Some(namespace).filter(|given| !given.is_empty()));
    if let Some(name) = names.find(|name| !is_path_segment(name)) {
        return invalid(format!("{name:?} is not a name"));
    }
    let selector = entry.selector.clone().unwrap_or_default();
    if let Err(problem) = selector.validate() {
        return invalid(format!("selector: {problem}"));
    }
    let (group, version) = split_api_version(&entry.api_version);
    let kind = GroupKind::new(group, &entry.kind);
    let selector = eligible(&kind, selector);
    let name = entry.name.as_deref().map(Into::into);
    let query = Query { kind, version: version.into(), namespace: namespace.into(), name, selector, names_only: false };
    Ok(Reference { query, optional: entry.optional })
}

/// Narrows a selector to what may be a template: no copy, and no Secret that is not exported.
pub fn eligible(kind: &GroupKind, mut selector: LabelSelector) -> LabelSelector {
    let mut require = |key: &str, operator, values| {
        selector.match_expressions.push(Requirement { key: key.into(), operator, values });
    };
    require(marks::FEDERATION, Operator::DoesNotExist, Vec::new());
    if kind.is("", "Secret") {
        require(marks::EXPORT, Operator::In, vec!["true".into()]);
    }
    selector
}

/// Whether `query` suits the kind's scope. A namespaced source is `confined`.
pub fn check_scope(resource: &Resource, query: &Query, confined: bool) -> Result<(), Failure> {
    let (reason, problem) = match (resource.namespaced, query.namespace.is_empty()) {
        (false, false) if confined => (Reason::NotAllowed, "is cluster-scoped; use a ClusterFederatedResource"),
        (false, false) => (Reason::Invalid, "is cluster-scoped; leave out namespace"),
        (true, true) if query.name.is_some() => (Reason::Invalid, "is namespaced; give namespace"),
        _ => return Ok(()),
    };
    Err(Failure::new(reason, format!("{} {problem}", query.kind)))
}

/// The failure of a query that must find something and does not.
pub fn missing(query: &Query) -> Failure {
    let what = match &query.name {
        Some(name) => format!("{} {name:?}", query.kind),
        None => format!("{} that matches the selector", query.kind),
    };
    let place = if query.namespace.is_empty() { String::new() } else { format!(" in namespace {}", query.namespace) };
    let label = if query.kind.is("", "Secret") { format!(" labelled {}=true", marks::EXPORT) } else { String::new() };
    let message = format!("the host has no {what}{place}{label}; create one (a copy does not count), or set optional");
    Failure::new(Reason::TemplateMissing, message)
}

/// Says which entry of `from` a failure is about.
pub fn in_entry(index: usize, failure: &Failure) -> Failure {
    Failure::new(failure.reason, format!("from[{index}]: {}", failure.message))
}
