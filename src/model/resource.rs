//! Where an API server serves a kind, and which of its objects a reader wants.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::GroupKind;
use crate::api::{GROUP, LabelSelector, Labels, VERSION};

/// One version of one kind, as discovery lists it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Resource {
    pub kind: GroupKind,
    pub version: Box<str>,
    pub plural: Box<str>,
    pub namespaced: bool,
    /// Some kinds can only be created, such as reviews. No copy of one can exist.
    pub listable: bool,
}

impl Resource {
    pub fn new(group: &str, version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        Self {
            kind: GroupKind::new(group, kind),
            version: version.into(),
            plural: plural.into(),
            namespaced,
            listable: true,
        }
    }

    /// One of fedsync's own kinds.
    pub fn own(kind: &str) -> Self {
        let singular = kind.to_lowercase();
        let plural = singular.strip_suffix('y').map_or_else(|| format!("{singular}s"), |stem| format!("{stem}ies"));
        Self::new(GROUP, VERSION, kind, &plural, kind == crate::api::FEDERATED_RESOURCE)
    }

    pub fn namespaces() -> Self {
        Self::new("", "v1", "Namespace", "namespaces", false)
    }

    pub fn secrets() -> Self {
        Self::new("", "v1", "Secret", "secrets", true)
    }

    pub fn leases() -> Self {
        Self::new("coordination.k8s.io", "v1", "Lease", "leases", true)
    }

    pub fn quotas() -> Self {
        Self::new("", "v1", "ResourceQuota", "resourcequotas", true)
    }

    pub fn crds() -> Self {
        Self::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", false)
    }

    pub fn api_version(&self) -> String {
        if self.kind.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.kind.group, self.version)
        }
    }

    /// The URL path of the objects in `namespace`; empty means all.
    pub fn collection(&self, namespace: &str) -> String {
        let mut path = format!("{}/{}", group_path(&self.kind.group), encode(&self.version));
        if self.namespaced && !namespace.is_empty() {
            path += &format!("/namespaces/{}", encode(namespace));
        }
        format!("{path}/{}", encode(&self.plural))
    }

    /// The URL path of one object.
    pub fn object(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), encode(name))
    }
}

/// The URL path under which a group lists its versions.
pub fn group_path(group: &str) -> String {
    if group.is_empty() { "/api".into() } else { format!("/apis/{}", encode(group)) }
}

/// Escapes text for a URL path or query.
pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Objects that are read but not owned: templates, external references, namespaces.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub kind: GroupKind,
    pub version: Box<str>,
    /// Empty for a cluster-scoped kind, or for all namespaces.
    pub namespace: Box<str>,
    pub name: Option<Box<str>>,
    pub selector: LabelSelector,
    /// All that is read is which objects match and are not being deleted.
    pub names_only: bool,
}

impl Query {
    /// Whole objects, whatever their names and labels.
    pub fn all(kind: GroupKind, version: &str, namespace: &str) -> Self {
        let (version, namespace) = (version.into(), namespace.into());
        Self { kind, version, namespace, name: None, selector: LabelSelector::default(), names_only: false }
    }

    pub fn matches(&self, namespace: &str, name: &str, labels: &Labels) -> bool {
        (self.namespace.is_empty() || &*self.namespace == namespace)
            && self.name.as_deref().is_none_or(|wanted| wanted == name)
            && self.selector.matches(labels)
    }
}
