//! An admission webhook on loopback, bound to one namespace so that a shared member can have it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use base64::prelude::*;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::{Api, Port, Proxy, eventually, lock, pki};

type Decide = dyn Fn(&Value) -> Value + Send + Sync;

/// A webhook server. Its configurations are deleted when it is dropped.
///
/// ```no_run
/// # use fedsync_e2e::*;
/// # let b = Scenario::new(&["b"]).member("b");
/// let policy = Webhook::start(|request| match request["object"]["data"]["value"] == "bad" {
///     true => Webhook::deny(403, "not that one"),
///     false => Webhook::allow(),
/// });
/// policy.validate(&b, &["configmaps"]);
/// ```
pub struct Webhook {
    /// What the API server's calls pass: cut it to take the webhook down.
    pub proxy: Proxy,
    port: Port,
    calls: Arc<AtomicUsize>,
    server: JoinHandle<()>,
    installed: Mutex<Vec<(Api, String)>>,
}

impl Webhook {
    /// Starts a server that answers each `AdmissionReview.request` or `ConversionReview.request` with what `decide` returns.
    pub fn start(decide: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Self {
        let (port, calls) = (Port::reserve(), Arc::new(AtomicUsize::new(0)));
        let counter = calls.clone();
        let decide: Arc<Decide> = Arc::new(move |request: &Value| {
            counter.fetch_add(1, Ordering::SeqCst);
            decide(request)
        });
        Self {
            proxy: Proxy::start(port.address()),
            server: port.serve(move |stream| serve(stream, decide.clone())),
            port,
            calls,
            installed: Mutex::default(),
        }
    }

    /// The response that lets a request pass.
    pub fn allow() -> Value {
        json!({"allowed": true})
    }

    /// The response that refuses a request.
    pub fn deny(code: u16, message: &str) -> Value {
        json!({"allowed": false, "status": {"code": code, "message": message}})
    }

    /// The response that changes an object by a JSON patch.
    pub fn patch(operations: Value) -> Value {
        json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(operations.to_string())})
    }

    /// How many reviews it has decided.
    pub fn calls(&self) -> usize {
        self.calls.load(Ordering::SeqCst)
    }

    /// The `clientConfig` for a configuration of the caller's own.
    pub fn client_config(&self) -> Value {
        json!({"url": format!("https://{}/", self.proxy.address()), "caBundle": self.proxy.authority_base64()})
    }

    /// Validates creates and updates of `resources` in the client's namespace, from now on.
    pub fn validate(&self, api: &Api, resources: &[&str]) {
        self.install("ValidatingWebhookConfiguration", api, resources);
    }

    /// Mutates creates and updates of `resources` in the client's namespace, from now on.
    pub fn mutate(&self, api: &Api, resources: &[&str]) {
        self.install("MutatingWebhookConfiguration", api, resources);
    }

    fn install(&self, kind: &str, api: &Api, resources: &[&str]) {
        let name = format!("{}-{:08x}", api.namespace, rand::random::<u32>());
        let entry = |name: &str, client_config: Value, resources: &[&str]| {
            json!({
                "name": name,
                "clientConfig": client_config,
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources, "scope": "Namespaced"}],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}},
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            })
        };
        // A second entry refuses one object that nobody else makes, which shows when both are in force.
        let direct = json!({"url": format!("https://{}/probe", self.port.address()), "caBundle": pki::SHARED.authority_base64()});
        let mut probe = entry("probe.e2e.fedsync.io", direct, &["podtemplates"]);
        probe["objectSelector"] = json!({"matchLabels": {"probe": name}});
        api.apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": name},
            "webhooks": [entry("policy.e2e.fedsync.io", self.client_config(), resources), probe],
        }));
        lock(&self.installed).push((api.clone(), api.path(kind, &name)));
        let object = json!({
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": {"name": "probe", "labels": {"probe": name}},
            "template": {"spec": {"containers": [{"name": "probe", "image": "probe"}]}},
        });
        eventually("the webhook to be in force", || api.dry_run(object.clone()).text.contains("denied the request"));
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        for (api, path) in lock(&self.installed).iter() {
            api.request("DELETE", path, None);
        }
        self.server.abort();
    }
}

async fn serve(stream: TcpStream, decide: Arc<Decide>) -> Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(pki::SHARED.acceptor.accept(stream).await?);
    let service = service_fn(move |request| review(request, decide.clone()));
    Ok(http1::Builder::new().serve_connection(stream, service).await?)
}

async fn review(request: http::Request<Incoming>, decide: Arc<Decide>) -> Result<http::Response<Full<Bytes>>> {
    let is_probe = request.uri().path() == "/probe";
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let mut response = if is_probe { Webhook::deny(403, "in force") } else { decide(&review["request"]) };
    response["uid"] = review["request"]["uid"].clone();
    let body = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    Ok(http::Response::builder().header("content-type", "application/json").body(body.to_string().into())?)
}
