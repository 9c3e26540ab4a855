//! All that this module knows of single kinds. Everything else it learns from the object or asks the server.

use serde_json::Value;

use super::path::{Path, Step};
use crate::{model::kind_of, render::Tier};

type Patterns = &'static [&'static [&'static str]];

struct Row {
    group: &'static str,
    kinds: &'static [&'static str],
    /// The member fills these in, and would choose another value, or none, if asked again.
    allocated: Patterns,
    /// These hold any JSON, in which a null is a value.
    free_form: Patterns,
    at_creation: &'static [AtCreation],
    /// The row holds only for a manifest with this field.
    only_with: Option<&'static str>,
}

/// A field that gets its default only at creation. When a manifest drops it, the member keeps it or leaves it unset.
pub struct AtCreation {
    pub path: [&'static str; 2],
    /// The values that are not what a creation would give; any, if there are none.
    values: &'static [&'static str],
    /// It cannot be set to that later.
    pub is_immutable: bool,
}

const fn allocates(group: &'static str, kinds: &'static [&'static str], allocated: Patterns) -> Row {
    Row { group, kinds, allocated, free_form: &[], at_creation: &[], only_with: None }
}

const KINDS: &[Row] = &[
    Row {
        at_creation: &[
            AtCreation { path: ["spec", "clusterIP"], values: &["None"], is_immutable: true },
            AtCreation {
                path: ["spec", "ipFamilyPolicy"],
                values: &["PreferDualStack", "RequireDualStack"],
                is_immutable: false,
            },
        ],
        ..allocates(
            "",
            &["Service"],
            &[
                &["spec", "clusterIP"],
                &["spec", "clusterIPs"],
                &["spec", "ipFamilies"],
                &["spec", "healthCheckNodePort"],
                &["spec", "ports", "*", "nodePort"],
            ],
        )
    },
    allocates(
        "",
        &["PersistentVolumeClaim"],
        &[&["spec", "volumeName"], &["spec", "storageClassName"], &["metadata", "annotations", "pv.kubernetes.io/"]],
    ),
    allocates("", &["PersistentVolume"], &[&["spec", "claimRef"], &["metadata", "annotations", "pv.kubernetes.io/"]]),
    allocates("", &["ServiceAccount"], &[&["secrets"]]),
    Row {
        at_creation: &[AtCreation { path: ["spec", "ingressClassName"], values: &[], is_immutable: false }],
        ..allocates("networking.k8s.io", &["Ingress"], &[&["spec", "ingressClassName"]])
    },
    Row {
        only_with: Some("aggregationRule"),
        ..allocates("rbac.authorization.k8s.io", &["ClusterRole"], &[&["rules"]])
    },
    allocates("apiregistration.k8s.io", &["APIService"], &[&["spec", "caBundle"]]),
    allocates(
        "admissionregistration.k8s.io",
        &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"],
        &[&["webhooks", "*", "clientConfig", "caBundle"]],
    ),
    Row {
        group: "apiextensions.k8s.io",
        kinds: &["CustomResourceDefinition"],
        allocated: &[&["spec", "conversion", "webhook", "clientConfig", "caBundle"]],
        free_form: &[&["spec", "versions", "*", "schema"]],
        at_creation: &[],
        only_with: None,
    },
    Row { free_form: &[&["data"]], ..allocates("apps", &["ControllerRevision"], &[]) },
    Row {
        group: "resource.k8s.io",
        kinds: &["DeviceClass", "ResourceClaim", "ResourceClaimTemplate"],
        allocated: &[],
        at_creation: &[],
        only_with: None,
        free_form: &[
            &["spec", "config", "*", "opaque", "parameters"],
            &["spec", "devices", "config", "*", "opaque", "parameters"],
            &["spec", "spec", "devices", "config", "*", "opaque", "parameters"],
        ],
    },
];

/// In any kind, an autoscaler may have chosen it.
const REPLICAS: &[&str] = &["spec", "replicas"];

/// In any kind, these stay unless fedsync's own manifest set them.
const PROTECTED: Patterns = &[
    &["metadata", "finalizers"],
    &["metadata", "ownerReferences"],
    &["metadata", "labels", "fedsync.io/"],
    &["metadata", "annotations", "fedsync.io/"],
    &["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"],
];

impl AtCreation {
    /// Those that `manifest` does not set.
    pub fn left_out_of(manifest: &Value) -> impl Iterator<Item = &'static Self> {
        Kind::of(manifest).row.into_iter().flat_map(|row| row.at_creation).filter(|it| it.find(manifest).is_null())
    }

    /// Whether `object` has a value there that a creation would not give.
    pub fn is_off_in(&self, object: &Value) -> bool {
        self.find(object).as_str().is_some_and(|value| self.values.is_empty() || self.values.contains(&value))
    }

    fn find<'a>(&self, object: &'a Value) -> &'a Value {
        &object[self.path[0]][self.path[1]]
    }
}

/// What is known of one kind.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    /// The server reads it into Go types, where a null or an empty list is the same as none.
    pub is_built_in: bool,
    row: Option<&'static Row>,
}

impl Kind {
    pub fn of(manifest: &Value) -> Self {
        let kind = kind_of(manifest);
        let row = KINDS.iter().find(|row| row.group == &*kind.group && row.kinds.contains(&&*kind.kind));
        let row = row.filter(|row| row.only_with.is_none_or(|field| !manifest[field].is_null()));
        Self { is_built_in: Tier::of(&kind) != Tier::Custom, row }
    }

    pub fn is_allocated(&self, path: &Path) -> bool {
        self.allocated().any(|pattern| path.is_within(pattern))
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        PROTECTED.iter().any(|pattern| path.is_within(pattern))
    }

    /// Whether something allocated or protected may lie inside.
    pub fn may_hold_either(&self, path: &Path) -> bool {
        self.allocated().chain(PROTECTED.iter().copied()).any(|pattern| path.leads_to(pattern))
    }

    /// Whether a null here is known to mean "absent". For a custom kind, only the server can tell.
    pub fn drops_null(&self, path: &Path) -> bool {
        let is_free_form = self.row.iter().flat_map(|row| row.free_form).any(|pattern| path.is_within(pattern));
        path.is_within(&["metadata"]) || (self.is_built_in && !is_free_form)
    }

    /// What a list item has for a key that it leaves out, if that is known.
    pub fn default_of_key(&self, key: &str) -> Option<&'static str> {
        (self.is_built_in && key == "protocol").then_some("TCP")
    }

    /// Whether `value` at this place is known to mean "absent": a null, or an empty key that has a default.
    pub fn drops(&self, path: &Path, value: &Value) -> bool {
        let is_key =
            matches!(&path.0[..], [.., Step::Item { .. }, Step::Field(key)] if self.default_of_key(key).is_some());
        (value.is_null() || (is_key && *value == "")) && self.drops_null(path)
    }

    /// The field of which this one is the deprecated twin.
    pub fn successor_of(&self, field: &str) -> Option<&'static str> {
        (self.is_built_in && field == "serviceAccount").then_some("serviceAccountName")
    }

    fn allocated(&self) -> impl Iterator<Item = &'static [&'static str]> {
        self.row.into_iter().flat_map(|row| row.allocated).copied().chain([REPLICAS])
    }
}
