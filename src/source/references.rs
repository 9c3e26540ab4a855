//! Checks the entries of a source's `from`, and turns them into queries.

use crate::{
    api::{LabelSelector, Operator, Reason, Requirement, TemplateRef, marks},
    model::{
        Failure, GroupKind, ObjectKey, Query, Resource, SourceKey, is_path_segment, named_by_pods, split_api_version,
    },
    render::TemplateObject,
};

/// The most entries in `from`.
pub(super) const MAX_REFERENCES: usize = 1000;

/// What every namespace has of its own.
const EVERYWHERE: [(&str, &str); 3] =
    [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"), ("ConfigMap", "openshift-service-ca.crt")];

/// Host objects that a source reads.
#[derive(Debug, Clone, PartialEq)]
pub struct Reference {
    pub query: Query,
    pub optional: bool,
    /// `references: true`.
    pub takes_named: bool,
}

impl Reference {
    /// The one object of this name, whatever it is read for.
    pub fn to(key: &ObjectKey, optional: bool) -> Self {
        let selector = eligible(key.kind(), LabelSelector::default());
        let all = Query::all(key.kind().clone(), "v1", key.namespace());
        Self { query: Query { name: Some(key.name().into()), selector, ..all }, optional, takes_named: false }
    }
}

/// What the pods of a template name, each with whether it is optional.
pub(super) fn named_by(workload: &TemplateObject) -> Result<Vec<(ObjectKey, bool)>, Failure> {
    let named = named_by_pods(&workload.object()?, workload.key().namespace()).into_iter();
    let is_own = |key: &ObjectKey| is_path_segment(key.name()) && !EVERYWHERE.contains(&(&key.kind().kind, key.name()));
    Ok(named.filter(|(key, _)| is_own(key)).map(|(key, named)| (key, named.is_optional)).collect())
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
    Ok(Reference { query, optional: entry.optional, takes_named: entry.references })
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

/// The failure of an entry of `from` that must find something and does not.
pub(super) fn missing(query: &Query) -> Failure {
    Failure::new(
        Reason::TemplateMissing,
        format!("{}, or set optional, which deletes the copies that it had", not_found(query)),
    )
}

/// Says that the host lacks what `query` asks for.
pub fn not_found(query: &Query) -> String {
    let what = match &query.name {
        Some(name) => format!("{} {name:?}", query.kind),
        None => format!("{} that matches the selector", query.kind),
    };
    let place = if query.namespace.is_empty() { String::new() } else { format!(" in namespace {}", query.namespace) };
    let label = if query.kind.is("", "Secret") { format!(" labelled {}=true", marks::EXPORT) } else { String::new() };
    let cure = if label.is_empty() { "create one" } else { "create or label one" };
    format!("the host has no {what}{place}{label}; {cure} (one that fedsync wrote does not count)")
}

/// Says which entry of `from` a failure is about.
pub(super) fn in_entry(index: usize, failure: &Failure) -> Failure {
    Failure::new(failure.reason, format!("from[{index}]: {}", failure.message))
}
