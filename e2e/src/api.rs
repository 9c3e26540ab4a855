//! Reads and writes the objects of one cluster, as JSON.
//!
//! A kind is named by itself (`"Deployment"`, for the preferred version) or in full
//! (`"example.com/v1beta1/Widget"`). Namespaced objects default to the handle's namespace.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde_json::{Value, json};

use crate::http::Client;
use crate::{Metrics, Reply, items, lock, pki, text, wait_eq, wait_for};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// Kubernetes 1.29 has only the second.
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                         application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// A client for one cluster, with one identity and one default namespace.
#[derive(Clone)]
pub struct Api {
    server: Arc<Server>,
    token: String,
    /// Where namespaced objects are unless they say otherwise.
    pub namespace: String,
}

struct Server {
    client: Client,
    kinds: Mutex<HashMap<String, Resource>>,
}

#[derive(Clone)]
struct Resource {
    /// Such as `/apis/apps/v1`.
    root: String,
    plural: String,
    namespaced: bool,
}

/// Where and as whom.
impl Api {
    /// A client of any server that has the harness's certificate.
    pub fn new(address: SocketAddr, token: &str) -> Self {
        let server = Server { client: Client::https(address), kinds: Mutex::default() };
        Self { server: Arc::new(server), token: token.into(), namespace: "default".into() }
    }

    /// The same client in another namespace; `""` lists across all of them.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// The same client with another bearer token.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    /// The API server's own address.
    pub fn address(&self) -> SocketAddr {
        self.server.client.address
    }

    /// A kubeconfig with this client's address, token and namespace.
    pub fn direct_kubeconfig(&self, context: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "clusters": [{"name": context, "cluster": {
                "server": format!("https://{}", self.address()),
                "certificate-authority-data": pki::SHARED.authority_base64(),
            }}],
            "users": [{"name": context, "user": {"token": self.token}}],
            "contexts": [{"name": context, "context": {"cluster": context, "user": context, "namespace": self.namespace}}],
        })
    }

    /// Forgets connections and kinds, which a restart or a deleted CRD makes stale.
    pub fn forget(&self) {
        self.server.client.disconnect();
        lock(&self.server.kinds).clear();
    }

    /// The path of an object, or of its collection if `name` is empty.
    #[track_caller]
    pub fn path(&self, kind: &str, name: &str) -> String {
        let Resource { root: mut path, plural, namespaced } = self.resource(kind);
        if namespaced && !self.namespace.is_empty() {
            path += &format!("/namespaces/{}", self.namespace);
        }
        format!("{path}/{plural}/{name}").trim_end_matches('/').into()
    }

    #[track_caller]
    fn path_for(&self, object: &Value, name: &str) -> String {
        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        self.within(namespace).path(&kind, name)
    }

    /// Waits for the kind to be served, since a CRD may be on its way.
    #[track_caller]
    fn resource(&self, kind: &str) -> Resource {
        let known = || lock(&self.server.kinds).get(kind).cloned();
        known().unwrap_or_else(|| {
            wait_for(&format!("the kind {kind} to be served"), || {
                let kinds = self.discover()?;
                *lock(&self.server.kinds) = kinds;
                known().ok_or_else(|| "discovery does not list it".into())
            })
        })
    }

    fn discover(&self) -> Result<HashMap<String, Resource>, String> {
        let mut kinds = HashMap::new();
        for root in ["/api", "/apis"] {
            let reply = self.send("GET", root, &[("accept", DISCOVERY)], None);
            if !reply.is_ok() {
                return Err(reply.text);
            }
            for group in items(&reply.json()["items"]) {
                for version in items(&group["versions"]) {
                    let api_version = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
                    let api_version = api_version.trim_start_matches('/');
                    for entry in items(&version["resources"]) {
                        let kind = text(&entry["responseKind"]["kind"]);
                        let resource = Resource {
                            root: format!("{root}/{api_version}"),
                            plural: text(&entry["resource"]).into(),
                            namespaced: entry["scope"] == "Namespaced",
                        };
                        kinds.insert(format!("{api_version}/{kind}"), resource.clone());
                        kinds.entry(kind.to_owned()).or_insert(resource);
                    }
                }
            }
        }
        Ok(kinds)
    }
}

/// Requests. Those that return a [`Reply`] leave its judgement to the caller.
impl Api {
    /// Any request. A PATCH is a merge patch.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        let content_type = if method == "PATCH" { MERGE_PATCH } else { JSON };
        self.send(method, path, &[("content-type", content_type)], body)
    }

    /// Any request, with headers of the caller's choice.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: Option<&Value>) -> Reply {
        let authorization = format!("Bearer {}", self.token);
        let headers = [headers, &[("authorization", &authorization)]].concat();
        let body = body.map_or_else(Bytes::new, |body| body.to_string().into());
        self.server.client.send(method, path, &headers, body)
    }

    /// Server-side apply, forced, as the field manager `e2e`.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.try_apply_as("e2e", object).ok()
    }

    /// [`Self::apply`] for an object that may be refused.
    #[track_caller]
    pub fn try_apply(&self, object: Value) -> Reply {
        self.try_apply_as("e2e", object)
    }

    /// [`Self::try_apply`] as another field manager.
    #[track_caller]
    pub fn try_apply_as(&self, manager: &str, object: Value) -> Reply {
        let path = self.path_for(&object, text(&object["metadata"]["name"]));
        let path = format!("{path}?fieldManager={manager}&force=true");
        self.send("PATCH", &path, &[("content-type", "application/apply-patch+yaml")], Some(&object))
    }

    /// POSTs an object.
    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.try_create(object).ok()
    }

    /// [`Self::create`] for an object that may be refused.
    #[track_caller]
    pub fn try_create(&self, object: Value) -> Reply {
        self.request("POST", &format!("{}?fieldManager=e2e", self.path_for(&object, "")), Some(&object))
    }

    /// Asks whether a create would pass.
    #[track_caller]
    pub fn dry_run(&self, object: Value) -> Reply {
        self.request("POST", &format!("{}?dryRun=All", self.path_for(&object, "")), Some(&object))
    }

    /// A JSON merge patch, as the field manager `e2e`.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.patch_as("e2e", kind, name, patch)
    }

    /// [`Self::patch`] as another field manager. `name` may end in a subresource: `web/scale`.
    #[track_caller]
    pub fn patch_as(&self, manager: &str, kind: &str, name: &str, patch: Value) -> Value {
        self.request("PATCH", &format!("{}?fieldManager={manager}", self.path(kind, name)), Some(&patch)).ok()
    }

    /// Merges `status` into the status subresource, as a controller would.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        self.patch(kind, &format!("{name}/status"), json!({"status": status}))
    }

    /// Sets an annotation, or removes it if `value` is null.
    #[track_caller]
    pub fn annotate(&self, kind: &str, name: &str, key: &str, value: Value) -> Value {
        self.patch(kind, name, json!({"metadata": {"annotations": {key: value}}}))
    }

    /// An object that must exist.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.request("GET", &self.path(kind, name), None).ok()
    }

    /// An object, or `None` if the server says that there is none.
    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        let reply = self.request("GET", &self.path(kind, name), None);
        if reply.code == 404 { None } else { Some(reply.ok()) }
    }

    /// Whether an object exists.
    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        self.find(kind, name).is_some()
    }

    /// The UID of an object that must exist.
    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> String {
        text(&self.get(kind, name)["metadata"]["uid"]).into()
    }

    /// The objects of a kind in the namespace.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.list_labelled(kind, "")
    }

    /// [`Self::list`] with a label selector such as `app=web`.
    #[track_caller]
    pub fn list_labelled(&self, kind: &str, selector: &str) -> Vec<Value> {
        let path = format!("{}?labelSelector={selector}", self.path(kind, ""));
        match self.request("GET", &path, None).ok()["items"].take() {
            Value::Array(objects) => objects,
            _ => Vec::new(),
        }
    }

    /// Asks for a deletion and does not wait for it. An object that is gone already is fine.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        let options = json!({"propagationPolicy": "Background"});
        let reply = self.request("DELETE", &self.path(kind, name), Some(&options));
        assert!(reply.is_ok() || reply.code == 404, "cannot delete {kind}/{name}: {}", reply.text);
    }

    /// Deletes an object without waiting for its finalizers.
    #[track_caller]
    pub fn force_delete(&self, kind: &str, name: &str) {
        self.delete(kind, name);
        let reply = self.request("PATCH", &self.path(kind, name), Some(&json!({"metadata": {"finalizers": null}})));
        assert!(reply.is_ok() || reply.code == 404, "cannot release {kind}/{name}: {}", reply.text);
    }

    /// The API server's own metrics.
    #[track_caller]
    pub fn server_metrics(&self) -> Metrics {
        let reply = self.request("GET", "/metrics", None);
        assert!(reply.is_ok(), "cannot read the API server's metrics: {}", reply.text);
        Metrics { text: reply.text }
    }

    /// How many writes to the resources of an API group the server has counted, from anyone, dry
    /// runs and refusals included, except refusals by RBAC. With a group of the scenario's own
    /// the count is the scenario's own.
    #[track_caller]
    pub fn counted_writes(&self, group: &str) -> u64 {
        let samples = self.server_metrics().samples("apiserver_request_total", &[("group", group)]);
        let is_read = |verb: &str| ["GET", "LIST", "WATCH"].contains(&verb);
        let writes = samples.iter().filter(|sample| !is_read(&sample.labels["verb"]));
        writes.map(|sample| sample.value as u64).sum()
    }
}

/// Waits. Each shows the object as last seen when it fails.
impl Api {
    /// Waits until an object exists and satisfies `holds`, and returns it.
    #[track_caller]
    pub fn wait(&self, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.wait_described(kind, name, "to be as expected", &holds)
    }

    #[track_caller]
    pub(crate) fn wait_described(&self, kind: &str, name: &str, what: &str, holds: &dyn Fn(&Value) -> bool) -> Value {
        let path = self.path(kind, name);
        wait_for(&format!("{kind}/{name} {what}"), || {
            let reply = self.request("GET", &path, None);
            let object = reply.json();
            match reply.is_ok() {
                true if holds(&object) => Ok(object),
                true => Err(brief(object)),
                false => Err(reply.text),
            }
        })
    }

    /// Waits until an object exists, and returns it.
    #[track_caller]
    pub fn wait_exists(&self, kind: &str, name: &str) -> Value {
        self.wait_described(kind, name, "to exist", &|_| true)
    }

    /// Waits until the field at a JSON pointer is `expected`; null stands for an absent field.
    #[track_caller]
    pub fn wait_field(&self, kind: &str, name: &str, pointer: &str, expected: Value) -> Value {
        let holds = |object: &Value| *object.pointer(pointer).unwrap_or(&Value::Null) == expected;
        self.wait_described(kind, name, &format!("to have {expected} at {pointer}"), &holds)
    }

    /// Waits until an object does not exist.
    #[track_caller]
    pub fn wait_gone(&self, kind: &str, name: &str) {
        let path = self.path(kind, name);
        wait_for(&format!("{kind}/{name} to be gone"), || {
            let reply = self.request("GET", &path, None);
            if reply.code == 404 { Ok(()) } else { Err(brief(reply.json())) }
        });
    }

    /// Waits until the namespace holds exactly `count` objects of a kind.
    #[track_caller]
    pub fn wait_count(&self, kind: &str, count: usize) {
        wait_eq(&format!("the number of {kind} objects"), json!(count), || json!(self.list(kind).len()));
    }
}

/// Set-up that returns only once it is in force.
impl Api {
    /// Creates a namespace, and returns a client for it.
    #[track_caller]
    pub fn add_namespace(&self, name: &str) -> Self {
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        self.within(name)
    }

    /// Waits until the server publishes the schemas of an `apiVersion`, which is a moment after it serves them.
    #[track_caller]
    pub fn wait_schemas(&self, api_version: &str) {
        crate::eventually("the schemas", || {
            self.request("GET", &format!("/openapi/v3/apis/{api_version}"), None).is_ok()
        });
    }

    /// Applies a CRD and waits until its kind is served.
    #[track_caller]
    pub fn install_crd(&self, crd: Value) {
        let spec = self.apply(crd)["spec"].take();
        for version in items(&spec["versions"]).iter().filter(|version| version["served"] == true) {
            let kind = format!("{}/{}/{}", text(&spec["group"]), text(&version["name"]), text(&spec["names"]["kind"]));
            let path = format!("{}?limit=1", self.path(&kind, ""));
            wait_for(&format!("{kind} to be served"), || {
                let reply = self.request("GET", &path, None);
                if reply.is_ok() { Ok(()) } else { Err(reply.text) }
            });
        }
    }
}

/// An object without what would drown a failure's message.
fn brief(mut object: Value) -> String {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    object.to_string().chars().take(4000).collect()
}
