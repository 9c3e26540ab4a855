//! What is known of Kubernetes' own kinds when there is no cluster to ask.

use crate::{
    definition,
    model::{GroupKind, split_api_version},
};

/// An `apiVersion`, its namespaced kinds, and its cluster-scoped ones.
const KINDS: &[(&str, &str, &str)] = &[
    (
        "v1",
        "ConfigMap Endpoints LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota \
         Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration ValidatingAdmissionPolicy \
         ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "", "APIService"),
    ("apps/v1", "DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("autoscaling/v2", "HorizontalPodAutoscaler", ""),
    ("batch/v1", "CronJob Job", ""),
    ("certificates.k8s.io/v1", "", "CertificateSigningRequest"),
    ("coordination.k8s.io/v1", "Lease", ""),
    ("discovery.k8s.io/v1", "EndpointSlice", ""),
    ("flowcontrol.apiserver.k8s.io/v1", "", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io/v1", "Ingress NetworkPolicy", "IngressClass IPAddress ServiceCIDR"),
    ("node.k8s.io/v1", "", "RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget", ""),
    ("rbac.authorization.k8s.io/v1", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io/v1", "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    ("scheduling.k8s.io/v1", "", "PriorityClass"),
    (
        "storage.k8s.io/v1",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
];

/// The `apiVersion` of the kind of this name, and whether it is namespaced.
fn find(kind: &str) -> Option<(&'static str, bool)> {
    let lists = |kinds: &str| kinds.split_whitespace().any(|known| known == kind);
    let found = KINDS.iter().find(|(_, namespaced, cluster)| lists(namespaced) || lists(cluster));
    found.map(|(api_version, namespaced, _)| (*api_version, lists(namespaced)))
}

pub fn api_version(kind: &str) -> Option<&'static str> {
    find(kind).map(|(api_version, _)| api_version)
}

pub fn is_namespaced(kind: &GroupKind) -> Option<bool> {
    let found = find(&kind.kind).filter(|(api_version, _)| split_api_version(api_version).0 == &*kind.group);
    found.map(|(_, namespaced)| namespaced)
}

/// The name of a built-in kind in URLs and in RBAC.
pub fn plural(kind: &GroupKind) -> Option<String> {
    let singular = is_namespaced(kind).map(|_| kind.kind.as_str().to_lowercase())?;
    Some(if singular == "endpoints" { singular } else { definition::plural(&singular) })
}

/// The built-in `apiVersion` and kind that were probably meant, if these are not quite they.
pub fn near_miss(api_version: &str, kind: &str) -> Option<(&'static str, &'static str)> {
    let group = split_api_version(api_version).0;
    // A CRD's group has a dot, and its kinds may be named like any other.
    let is_built_in = !group.contains('.') || KINDS.iter().any(|(known, ..)| split_api_version(known).0 == group);
    let folded = |kind: &str| kind.to_lowercase().trim_end_matches('s').to_owned();
    let mut all = KINDS.iter().flat_map(|(api_version, namespaced, cluster)| {
        namespaced.split_whitespace().chain(cluster.split_whitespace()).map(|kind| (*api_version, kind))
    });
    let meant = all.find(|(_, known)| folded(known) == folded(kind)).filter(|_| is_built_in)?;
    // These groups serve several versions side by side.
    let has_versions = group == "autoscaling" || group.contains('.');
    let fits = api_version == meant.0 || (has_versions && group == split_api_version(meant.0).0);
    (!fits || kind != meant.1).then_some(meant)
}
