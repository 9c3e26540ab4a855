//! Where an object goes: its identity, its namespace, and what a namespaced source may not reach.
//!
//! No error here quotes a value, since an expression may have read it from a Secret.

use serde_json::Value;

use super::{failed, json::text, not_allowed};
use crate::{
    api::GROUP,
    model::{Failure, GroupKind, Meta, ObjectKey, is_path_segment, kind_of, split_api_version},
};

/// The kind of a manifest, if an API server could serve one of that name.
pub(super) fn check_kind(object: &Value) -> Result<GroupKind, Failure> {
    let is_name = |text: &str, extra: &str| {
        is_path_segment(text)
            && text.len() <= 253
            && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    let api_version = text(&object["apiVersion"]);
    let (group, version) = split_api_version(api_version);
    if !object.is_object() {
        Err(failed("must be a manifest, with apiVersion, kind and metadata"))
    } else if !is_name(version, "-") || api_version.contains('/') && !is_name(group, "-.") {
        Err(failed("apiVersion must be a version or a group and a version, such as v1 or apps/v1"))
    } else if !is_name(text(&object["kind"]), "-") {
        Err(failed("kind must be the name of a kind, such as ConfigMap"))
    } else {
        Ok(kind_of(object))
    }
}

/// The identity of a manifest as written.
pub(super) fn identify(object: &Value) -> Result<ObjectKey, Failure> {
    let kind = check_kind(object)?;
    let metadata = &object["metadata"];
    if metadata["name"].is_null() {
        return Err(failed("metadata.name is required; generateName cannot name a copy"));
    }
    check_segment("metadata.name", object.name())?;
    if !metadata["namespace"].is_null() && metadata["namespace"] != "" {
        check_segment("metadata.namespace", object.namespace())?;
    }
    Ok(ObjectKey::new(kind, object.namespace(), object.name()))
}

pub(super) fn check_segment(field: &str, text: &str) -> Result<(), Failure> {
    if is_path_segment(text) && text.len() <= 512 && !text.contains(char::is_control) {
        Ok(())
    } else {
        Err(failed(format!("{field} must be text of 1 to 512 bytes without '/' or '%', and not '.' or '..'")))
    }
}

/// Where the namespaced objects of one walk through a source belong.
#[derive(Clone, PartialEq)]
pub(super) enum Home {
    /// Where each says, or else in the source's namespace.
    Own,
    /// In this namespace, which `namespaceSelector` chose.
    Selected(String),
    /// `namespaceSelector` chose none, so no object of a namespaced kind is wanted.
    Nowhere,
}

/// What a source may write and read.
#[derive(Clone, Copy)]
pub(super) struct Confinement<'a> {
    /// Empty for a cluster-scoped source.
    pub namespace: &'a str,
    pub is_confined: bool,
}

impl Confinement<'_> {
    /// The key that `given` has in a member, or `None` if it has no home there.
    /// `namespaced` is `None` if the member is not known to serve the kind.
    pub fn place(
        &self,
        given: &ObjectKey,
        namespaced: Option<bool>,
        home: &Home,
    ) -> Result<Option<ObjectKey>, Failure> {
        self.check(given.kind(), namespaced, given.namespace())?;
        let namespace = match home {
            _ if namespaced == Some(false) => "",
            Home::Nowhere if namespaced == Some(true) => return Ok(None),
            // It may be a cluster-scoped kind, mistyped. Left out, it would be refused nowhere, and its copy pruned.
            Home::Nowhere => "",
            Home::Selected(namespace) => namespace,
            Home::Own if given.namespace().is_empty() => self.namespace,
            Home::Own => given.namespace(),
        };
        if namespace.is_empty() && namespaced == Some(true) {
            return Err(failed(
                "metadata.namespace is required, since the source itself has no namespace and no targetNamespace",
            ));
        }
        Ok(Some(if namespace == given.namespace() {
            given.clone()
        } else {
            ObjectKey::new(given.kind().clone(), namespace, given.name())
        }))
    }

    /// Whether the key of `given` would be another if its kind had another scope, or were not served.
    /// A namespaced kind in the object's own namespace is the common case, and is left out.
    pub fn scope_decides(&self, given: &ObjectKey, namespaced: Option<bool>, home: &Home) -> bool {
        let has_namespace = !(given.namespace().is_empty() && self.namespace.is_empty());
        // A group without a dot is built into the API server, so the scope of its kinds never changes.
        let may_change = namespaced.is_none() || given.kind().group.contains('.');
        may_change && !self.is_confined && (*home != Home::Own || has_namespace && namespaced != Some(true))
    }

    /// Refuses what a confined source may neither write nor read. An empty `namespace` is its own.
    pub fn check(&self, kind: &GroupKind, namespaced: Option<bool>, namespace: &str) -> Result<(), Failure> {
        let is_ours = kind.group.strip_suffix(GROUP).is_some_and(|start| start.is_empty() || start.ends_with('.'));
        if !self.is_confined {
            Ok(())
        } else if is_ours {
            Err(not_allowed(format!("{kind} is one of fedsync's own kinds, which a namespaced source may not use")))
        } else if namespaced == Some(false) {
            Err(not_allowed(format!("{kind} is cluster-scoped, which takes a cluster-scoped source")))
        } else if !namespace.is_empty() && namespace != self.namespace {
            Err(not_allowed(format!("a source in namespace {} may not reach another namespace", self.namespace)))
        } else {
            Ok(())
        }
    }
}
