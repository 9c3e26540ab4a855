//! Identities of objects and sources. They are cheap to clone and never hold a version.

use std::{
    fmt,
    hash::{Hash, Hasher},
    str::FromStr,
    sync::Arc,
};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::hash::fingerprint;
use crate::api::{CLUSTER_FEDERATED_RESOURCE, FEDERATED_RESOURCE, GROUP};

/// A kind, whatever its version. The core group is empty.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupKind {
    pub group: CompactString,
    pub kind: CompactString,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        &*self.group == group && &*self.kind == kind
    }

    /// Deleting one of these takes data with it, so its copies are orphaned by default.
    pub fn holds_data(&self) -> bool {
        self.is_crd()
            || (self.group.is_empty()
                && matches!(&*self.kind, "Namespace" | "PersistentVolumeClaim" | "PersistentVolume"))
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

/// `ConfigMap`, `Deployment.apps`.
impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.group.is_empty() { f.write_str(&self.kind) } else { write!(f, "{}.{}", self.kind, self.group) }
    }
}

/// Splits `apps/v1` into group and version.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Whether `text` can be one segment of an API path, and so cannot reach another object's URL.
pub fn is_path_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '%'])
}

/// The identity of an object in a cluster.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey(Arc<Parts>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Parts {
    kind: GroupKind,
    namespace: CompactString,
    name: CompactString,
    /// Of the rest. Keys are looked up far more often than they are made.
    hash: u64,
}

impl Hash for Parts {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl ObjectKey {
    /// `namespace` is empty for a cluster-scoped object.
    pub fn new(kind: GroupKind, namespace: &str, name: &str) -> Self {
        let hash = fingerprint((&kind, namespace, name));
        Self(Arc::new(Parts { kind, namespace: namespace.into(), name: name.into(), hash }))
    }

    pub fn kind(&self) -> &GroupKind {
        &self.0.kind
    }

    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// How the status of `source` names this object: `ConfigMap/settings`, or
    /// `ConfigMap/shop/settings` outside the source's namespace.
    pub fn label_for(&self, source: &SourceKey) -> String {
        if self.namespace().is_empty() || self.namespace() == source.namespace() {
            format!("{}/{}", self.kind().kind, self.name())
        } else {
            format!("{}/{}/{}", self.kind().kind, self.namespace(), self.name())
        }
    }

    fn write_after_kind(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace().is_empty() {
            write!(f, "/{}", self.namespace())?;
        }
        write!(f, "/{}", self.name())
    }
}

/// `Deployment.apps/shop/web`, `Namespace/shop`.
impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind())?;
        self.write_after_kind(f)
    }
}

impl Serialize for ObjectKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.kind(), self.namespace(), self.name()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ObjectKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (kind, namespace, name): (_, String, String) = Deserialize::deserialize(deserializer)?;
        Ok(Self::new(kind, &namespace, &name))
    }
}

impl fmt::Debug for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The identity of a source in the host.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceKey(pub ObjectKey);

impl SourceKey {
    pub fn new(kind: GroupKind, namespace: &str, name: &str) -> Self {
        Self(ObjectKey::new(kind, namespace, name))
    }

    /// A `FederatedResource`, or a `ClusterFederatedResource` if `namespace` is empty.
    pub fn plain(namespace: &str, name: &str) -> Self {
        let kind = if namespace.is_empty() { CLUSTER_FEDERATED_RESOURCE } else { FEDERATED_RESOURCE };
        Self::new(GroupKind::new(GROUP, kind), namespace, name)
    }

    /// False for an instance of a definition.
    pub fn is_plain(&self) -> bool {
        self.kind().is(GROUP, FEDERATED_RESOURCE) || self.kind().is(GROUP, CLUSTER_FEDERATED_RESOURCE)
    }
}

impl std::ops::Deref for SourceKey {
    type Target = ObjectKey;

    fn deref(&self) -> &ObjectKey {
        &self.0
    }
}

/// The value of `fedsync.io/owner`: `FederatedResource/shop/web`,
/// `ClusterFederatedResource/base`, `WebApp.apps.fedsync.io/shop/web`.
impl fmt::Display for SourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_plain() {
            return self.0.fmt(f);
        }
        f.write_str(&self.kind().kind)?;
        self.write_after_kind(f)
    }
}

impl FromStr for SourceKey {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (kind, rest) = text.split_once('/').ok_or(())?;
        let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
        let (kind, group) = kind.split_once('.').unwrap_or((kind, GROUP));
        if kind.is_empty() || !is_path_segment(name) {
            return Err(());
        }
        Ok(Self::new(GroupKind::new(group, kind), namespace, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_annotation_keeps_its_stored_form() {
        let instance = SourceKey::new(GroupKind::new("apps.fedsync.io", "WebApp"), "shop", "web");
        for (key, text) in [
            (SourceKey::plain("shop", "web"), "FederatedResource/shop/web"),
            (SourceKey::plain("", "base.v2"), "ClusterFederatedResource/base.v2"),
            (instance, "WebApp.apps.fedsync.io/shop/web"),
        ] {
            assert_eq!(key.to_string(), text);
            assert_eq!(text.parse(), Ok(key));
        }
        for text in ["", "web", "/web", "FederatedResource/", "FederatedResource/a/b/c"] {
            assert_eq!(text.parse::<SourceKey>(), Err(()), "{text}");
        }
    }
}
