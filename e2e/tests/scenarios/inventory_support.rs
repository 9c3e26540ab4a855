//! Each standard's objects as its own controllers write them, and CRDs with the fields that it documents.

use base64::prelude::*;
use fedsync_e2e::*;

pub const CAPI: &str = "cluster.x-k8s.io";
pub const PROFILES: &str = "multicluster.x-k8s.io";

/// A scenario whose members are linked and not registered, with one inventory in its own namespace.
pub fn listed(kind: &str, members: &[&str]) -> Scenario {
    let s = Scenario::new(members);
    s.configure(json!({"clusters": null, "inventories": [{kind: {"namespaces": [s.id]}}]}));
    s
}

pub fn secret(name: &str, labels: Value, data: &[(&str, &str)]) -> Value {
    let data = Value::from_iter(data.iter().map(|(key, text)| (*key, BASE64_STANDARD.encode(text))));
    manifest("v1", "Secret", name, json!({"metadata": {"labels": labels}, "data": data}))
}

/// An entry of a `secrets` inventory.
pub fn entry(name: &str, kubeconfig: &Value, labels: Value) -> Value {
    let labels = merged(json!({"fedsync.io/member": name}), labels);
    secret(&format!("{name}-kubeconfig"), labels, &[("value", &kubeconfig.to_string())])
}

pub fn argo_secret(secret_name: &str, name: &str, member: &Link, credentials: Value) -> Value {
    let cluster = member.kubeconfig()["clusters"][0]["cluster"].take();
    let tls = json!({"tlsClientConfig": {"insecure": false, "caData": cluster["certificate-authority-data"]}});
    let config = merged(tls, credentials).to_string();
    let data = [("name", name), ("server", text(&cluster["server"])), ("config", &config)];
    let object = secret(secret_name, json!({"argocd.argoproj.io/secret-type": "cluster"}), &data);
    merged(object, json!({"metadata": {"annotations": {"managed-by": "argocd.argoproj.io"}}}))
}

/// One of the Secrets that a control plane provider makes: `kubeconfig`, `ca`, ...
pub fn capi_secret(cluster: &str, purpose: &str, value: &str) -> Value {
    let labels = json!({"cluster.x-k8s.io/cluster-name": cluster});
    merged(
        secret(&format!("{cluster}-{purpose}"), labels, &[("value", value)]),
        json!({"type": "cluster.x-k8s.io/secret"}),
    )
}

/// A `Cluster` that is being provisioned.
pub fn create_cluster(host: &Api, version: &str, name: &str, labels: Value) {
    let rest = json!({"metadata": {"labels": labels, "finalizers": ["cluster.cluster.x-k8s.io"]}, "spec": {}});
    host.create(manifest(&format!("{CAPI}/{version}"), "Cluster", name, rest));
    host.patch_status("Cluster", name, json!({"phase": "Provisioning"}));
}

pub fn initialize_cluster(host: &Api, version: &str, name: &str) {
    let status = match version {
        "v1beta1" => json!({"controlPlaneReady": true, "infrastructureReady": true}),
        _ => json!({"initialization": {"controlPlaneInitialized": true, "infrastructureProvisioned": true}}),
    };
    host.patch_status("Cluster", name, merged(status, json!({"phase": "Provisioned"})));
}

pub fn create_profile(host: &Api, name: &str, status: Value) {
    let metadata = json!({"labels": {"x-k8s.io/cluster-manager": "manager"}});
    let rest = json!({"metadata": metadata, "spec": {"displayName": name, "clusterManager": {"name": "manager"}}});
    host.create(manifest(&format!("{PROFILES}/v1alpha1"), "ClusterProfile", name, rest));
    host.patch_status("ClusterProfile", name, merged(json!({"version": {"kubernetes": "1.34.0"}}), status));
}

fn fields(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn of_type(name: &str) -> Value {
    json!({"type": name})
}

fn list(properties: Value) -> Value {
    json!({"type": "array", "items": fields(properties)})
}

fn standard_crd(group: &str, version: &str, kind: &str, spec: Value, status: Value) -> Value {
    let conditions = list(json!({"type": of_type("string"), "status": of_type("string")}));
    let status = merged(status, json!({"conditions": conditions}));
    let mut crd = crd(group, version, kind);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        fields(json!({"spec": fields(spec), "status": fields(status)}));
    crd
}

pub fn cluster_crd(version: &str) -> Value {
    let (flag, phase) = (of_type("boolean"), of_type("string"));
    let status = match version {
        "v1beta1" => json!({"phase": phase, "controlPlaneReady": flag, "infrastructureReady": flag}),
        _ => {
            json!({"phase": phase, "initialization": fields(json!({"controlPlaneInitialized": flag, "infrastructureProvisioned": flag}))})
        }
    };
    standard_crd(CAPI, version, "Cluster", json!({"paused": flag}), status)
}

pub fn profile_crd() -> Value {
    let word = of_type("string");
    let extensions = list(json!({"name": word, "extension": {"x-kubernetes-preserve-unknown-fields": true}}));
    let cluster = fields(json!({"server": word, "certificate-authority-data": word, "extensions": extensions}));
    let providers = list(json!({"name": word, "cluster": cluster}));
    let spec = json!({"displayName": word, "clusterManager": fields(json!({"name": word}))});
    let status = json!({"version": fields(json!({"kubernetes": word})), "accessProviders": providers, "credentialProviders": providers});
    let mut crd = standard_crd(PROFILES, "v1alpha1", "ClusterProfile", spec, status);
    crd["metadata"]["annotations"] = json!({"api-approved.kubernetes.io": "unapproved, for a test"});
    crd
}

/// Waits until `fedsync status` says this, and returns all that it says.
#[track_caller]
pub fn wait_shown(s: &Scenario, part: &str) -> String {
    wait_for(&format!("{part:?} in `fedsync status`"), || {
        let page = s.cli(&["status", "--full"]).ok();
        if page.contains(part) { Ok(page) } else { Err(page) }
    })
}

/// The requests that list a collection.
pub fn lists(member: &Link) -> Vec<Request> {
    member.proxy.matching(|request| request.method == "GET" && request.query.contains("limit="))
}
