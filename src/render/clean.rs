//! Removes from a manifest what a server, a controller or a deployment tool put there.
//!
//! Someone who writes a `nodePort` by hand means it. The same field in an object that was read from
//! a cluster is that cluster's choice, so such objects, known by their UID or version, lose more.

use serde_json::Value;

use super::json::{items, items_mut, remove, remove_items, text};
use crate::{
    api::marks,
    model::{Meta, kind_of},
};

/// Left in a body, these get the write refused or, worse, the copy deleted.
const SERVER_FIELDS: &[&str] = &[
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "ownerReferences",
    "selfLink",
];

/// Labels and annotations that only fedsync, or someone at the live copy, may set.
pub(super) const OWN_MARKS: &[&str] = &[
    marks::FEDERATION,
    marks::OWNER,
    marks::STAMP,
    marks::ORPHANED_FROM,
    marks::SUSPEND,
    marks::HOOK_RUN,
    marks::GENERATED,
    marks::EARLIER_CONTENT,
    marks::TAKEN_OVER,
];

/// Nobody writes these by hand.
const GENERATED_ANNOTATIONS: &[&str] = &[
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
];

/// With these on a copy, a tool in the member would take it for its own, and prune it.
const TRACKING_LABELS: &[&str] = &[
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "applyset.kubernetes.io/",
    "kapp.k14s.io/",
    marks::EXPORT,
];
const TRACKING_ANNOTATIONS: &[&str] = &[
    "meta.helm.sh/",
    "helm.sh/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "applyset.kubernetes.io/",
    "kapp.k14s.io/",
    "config.k8s.io/owning-inventory",
    marks::MEMBERS,
    marks::KINDS,
    marks::DEPENDS_ON,
];

/// Cleans a manifest that may have been written by hand or pasted from a cluster.
pub(super) fn clean_manifest(object: &mut Value) {
    if object.uid().is_empty() && object.resource_version().is_empty() {
        clean_any(object);
    } else {
        clean_live(object);
    }
}

/// Cleans an object that was read from a cluster.
pub(super) fn clean_live(object: &mut Value) {
    remove_tracking(object);
    remove_allocations(object);
    remove(object, "/metadata", &["finalizers", "generateName"]);
    clean_any(object);
}

pub(super) fn remove_server_fields(object: &mut Value) {
    remove(object, "/metadata", SERVER_FIELDS);
}

fn clean_any(object: &mut Value) {
    // Only the token controller sets the account's UID, so the token beside it is some cluster's.
    if is_token(object) && object.annotation("kubernetes.io/service-account.uid").is_some() {
        remove_token(object);
    }
    remove(object, "", &["status"]);
    remove_server_fields(object);
    remove_marks(object, "/metadata", "labels", OWN_MARKS);
    remove_marks(object, "/metadata", "annotations", OWN_MARKS);
    remove_marks(object, "/metadata", "annotations", GENERATED_ANNOTATIONS);
}

/// Removes labels or annotations, and their map if that empties it. A name that ends in `/` is a prefix.
fn remove_marks(object: &mut Value, metadata: &str, map: &str, names: &[&str]) {
    let Some(marks) = object.pointer_mut(metadata).and_then(|metadata| metadata.get_mut(map)?.as_object_mut()) else {
        return;
    };
    let before = marks.len();
    marks.retain(|key, _| !names.iter().any(|name| key == name || name.ends_with('/') && key.starts_with(name)));
    if marks.is_empty() && before > 0 {
        remove(object, metadata, &[map]);
    }
}

fn remove_tracking(object: &mut Value) {
    // Without its annotation, Argo CD tracks by a label that is otherwise the author's own.
    let managers = items(&object["metadata"]["managedFields"]);
    if managers.iter().any(|entry| text(&entry["manager"]).starts_with("argocd"))
        && object.annotation("argocd.argoproj.io/tracking-id").is_none()
    {
        remove_marks(object, "/metadata", "labels", &["app.kubernetes.io/instance"]);
    }
    if object.label("app.kubernetes.io/managed-by") == Some("Helm") {
        remove_marks(object, "/metadata", "labels", &["app.kubernetes.io/managed-by", "helm.sh/chart"]);
    }
    remove_marks(object, "/metadata", "labels", TRACKING_LABELS);
    remove_marks(object, "/metadata", "annotations", TRACKING_ANNOTATIONS);
}

fn remove_allocations(object: &mut Value) {
    let kind = kind_of(object);
    match (&*kind.group, &*kind.kind) {
        ("", "Service") => clean_service(object),
        ("", "PersistentVolumeClaim") => clean_claim(object),
        ("", "PersistentVolume") => {
            remove(object, "/spec/claimRef", &["uid", "resourceVersion"]);
            remove_marks(object, "/metadata", "annotations", &["pv.kubernetes.io/bound-by-controller"]);
        }
        ("", "ServiceAccount") => clean_account(object),
        ("", "Secret") if is_token(object) => remove_token(object),
        ("", "Pod") => clean_pod(object),
        ("", "Namespace") => {
            remove(object, "", &["spec"]);
            remove_marks(object, "/metadata", "labels", &["kubernetes.io/metadata.name"]);
        }
        ("batch", "Job") => clean_job(object),
        _ if has_injected_ca(object) => remove_ca_bundles(object, |_| true),
        _ => {}
    }
}

fn clean_service(service: &mut Value) {
    if service["spec"]["clusterIP"] != "None" {
        remove(service, "/spec", &["clusterIP"]);
    }
    remove(service, "/spec", &["clusterIPs", "ipFamilies", "healthCheckNodePort"]);
    for port in items_mut(service, "/spec/ports") {
        remove(port, "", &["nodePort"]);
    }
}

fn clean_claim(claim: &mut Value) {
    let is_bound = claim["status"]["phase"] == "Bound"
        || ["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller"]
            .iter()
            .any(|key| claim.annotation(key).is_some());
    if is_bound {
        remove(claim, "/spec", &["volumeName"]);
    }
    let binding = ["pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner"];
    remove_marks(claim, "/metadata", "annotations", &binding);
}

fn clean_account(account: &mut Value) {
    let generated = ["token", "dockercfg"].map(|kind| format!("{}-{kind}-", account.name()));
    for list in ["secrets", "imagePullSecrets"] {
        remove_items(account, "", list, |secret| {
            generated.iter().any(|start| text(&secret["name"]).starts_with(start))
        });
    }
}

fn is_token(object: &Value) -> bool {
    object["kind"] == "Secret" && object["type"] == "kubernetes.io/service-account-token"
}

fn remove_token(secret: &mut Value) {
    remove(secret, "", &["data"]);
    remove_marks(secret, "/metadata", "annotations", &["kubernetes.io/service-account.uid"]);
    let usage = ["kubernetes.io/legacy-token-last-used", "kubernetes.io/legacy-token-invalid-since"];
    remove_marks(secret, "/metadata", "labels", &usage);
}

fn clean_pod(pod: &mut Value) {
    let is_token_volume = |item: &Value| text(&item["name"]).starts_with("kube-api-access-");
    remove(pod, "/spec", &["nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers"]);
    remove_items(pod, "/spec", "volumes", is_token_volume);
    for list in ["/spec/containers", "/spec/initContainers"] {
        items_mut(pod, list)
            .iter_mut()
            .for_each(|container| remove_items(container, "", "volumeMounts", is_token_volume));
    }
}

fn clean_job(job: &mut Value) {
    remove_marks(job, "/metadata", "annotations", &["batch.kubernetes.io/job-tracking"]);
    if job["spec"]["manualSelector"] == true {
        return;
    }
    remove(job, "/spec", &["selector"]);
    let generated =
        ["controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];
    for metadata in ["/metadata", "/spec/template/metadata"] {
        remove_marks(job, metadata, "labels", &generated);
    }
}

fn has_injected_ca(object: &Value) -> bool {
    let mut annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.any(|(key, _)| key.starts_with("cert-manager.io/inject-") || key.ends_with("/inject-cabundle"))
}

/// Removes each unwanted `caBundle` from the kinds that have one.
pub(super) fn remove_ca_bundles(object: &mut Value, unwanted: impl Fn(&Value) -> bool) {
    let remove_at = |value: &mut Value, pointer: &str| {
        if value.pointer(pointer).and_then(|config| config.get("caBundle")).is_some_and(&unwanted) {
            remove(value, pointer, &["caBundle"]);
        }
    };
    match &*kind_of(object).group {
        "admissionregistration.k8s.io" => {
            items_mut(object, "/webhooks").iter_mut().for_each(|webhook| remove_at(webhook, "/clientConfig"));
        }
        "apiextensions.k8s.io" => remove_at(object, "/spec/conversion/webhook/clientConfig"),
        "apiregistration.k8s.io" => remove_at(object, "/spec"),
        _ => {}
    }
}

#[cfg(test)]
mod tests;
