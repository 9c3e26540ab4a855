//! Finds the objects that a workload's pods name.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{GroupKind, ObjectKey};

/// Where a Deployment, a StatefulSet or a DaemonSet has its pod template.
pub const POD_TEMPLATE: &str = "/spec/template";

/// Where each sort of volume names a Secret.
const VOLUME_SECRETS: [&str; 10] = [
    "/secret/secretName",
    "/azureFile/secretName",
    "/csi/nodePublishSecretRef/name",
    "/cephfs/secretRef/name",
    "/cinder/secretRef/name",
    "/flexVolume/secretRef/name",
    "/iscsi/secretRef/name",
    "/rbd/secretRef/name",
    "/scaleIO/secretRef/name",
    "/storageos/secretRef/name",
];

/// An object that pods name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Named {
    /// The pods start without it.
    pub is_optional: bool,
    /// Running containers see its data. A pull Secret or an account only gets them started.
    pub is_config: bool,
}

/// Whether a change of its pod template replaces a workload's pods.
pub fn rolls(kind: &GroupKind) -> bool {
    kind.group == "apps" && matches!(&*kind.kind, "Deployment" | "StatefulSet" | "DaemonSet")
}

/// Where the kinds of workload have the spec of their pods.
pub const POD_SPECS: [&str; 3] = ["/spec/jobTemplate/spec/template/spec", "/spec/template/spec", "/spec"];

/// The image of a workload's first container.
pub fn first_image(workload: &Value) -> Option<&str> {
    pod_spec(workload)?["containers"][0]["image"].as_str()
}

fn pod_spec(workload: &Value) -> Option<&Value> {
    POD_SPECS.iter().filter_map(|place| workload.pointer(place)).find(|spec| spec["containers"].is_array())
}

/// The ConfigMaps, Secrets and ServiceAccount that the pods of `workload` name, in `namespace`.
pub fn named_by_pods(workload: &Value, namespace: &str) -> BTreeMap<ObjectKey, Named> {
    let mut found = BTreeMap::new();
    let Some(pod) = pod_spec(workload) else { return found };
    let mut add = |kind: &str, name: &Value, is_optional: bool, is_config: bool| {
        if let Some(name) = name.as_str().filter(|name| !name.is_empty()) {
            let key = ObjectKey::new(GroupKind::new("", kind), namespace, name);
            let known = found.entry(key).or_insert(Named { is_optional, is_config });
            *known = Named { is_optional: known.is_optional && is_optional, is_config: known.is_config || is_config };
        }
    };
    add("ServiceAccount", pod.get("serviceAccountName").unwrap_or(&pod["serviceAccount"]), false, false);
    items(&pod["imagePullSecrets"]).for_each(|secret| add("Secret", &secret["name"], true, false));

    let mut config = |kind: &str, reference: &Value| add(kind, &reference["name"], reference["optional"] == true, true);
    for container in ["initContainers", "containers", "ephemeralContainers"].iter().flat_map(|list| items(&pod[list])) {
        for from in items(&container["envFrom"]) {
            config("ConfigMap", &from["configMapRef"]);
            config("Secret", &from["secretRef"]);
        }
        for variable in items(&container["env"]) {
            config("ConfigMap", &variable["valueFrom"]["configMapKeyRef"]);
            config("Secret", &variable["valueFrom"]["secretKeyRef"]);
        }
    }
    for volume in items(&pod["volumes"]) {
        config("ConfigMap", &volume["configMap"]);
        for source in items(&volume["projected"]["sources"]) {
            config("ConfigMap", &source["configMap"]);
            config("Secret", &source["secret"]);
        }
    }
    for volume in items(&pod["volumes"]) {
        let names = VOLUME_SECRETS.iter().filter_map(|place| volume.pointer(place));
        names.for_each(|name| add("Secret", name, volume["secret"]["optional"] == true, true));
    }
    found
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_place_counts_and_one_required_use_makes_an_object_required() {
        let pod = json!({
            "serviceAccountName": "runner",
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"envFrom": [{"configMapRef": {"name": "twice", "optional": true}}]}],
            "containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "db", "optional": true}}}, "odd"]}],
            "volumes": [
                {"configMap": {"name": "twice"}},
                {"projected": {"sources": [{"secret": {"name": "tls"}}]}},
                {"csi": {"nodePublishSecretRef": {"name": "store"}}},
            ],
        });
        let template = json!({"template": {"spec": pod}});
        for workload in
            [json!({"spec": pod}), json!({"spec": template}), json!({"spec": {"jobTemplate": {"spec": template}}})]
        {
            let found = named_by_pods(&workload, "shop").into_iter();
            let found: Vec<_> = found.map(|(key, it)| format!("{key} {} {}", it.is_optional, it.is_config)).collect();
            let expected = [
                "ConfigMap/shop/twice false true",
                "Secret/shop/db true true",
                "Secret/shop/pull true false",
                "Secret/shop/store false true",
                "Secret/shop/tls false true",
                "ServiceAccount/shop/runner false false",
            ];
            assert_eq!(found, expected);
        }
    }
}
