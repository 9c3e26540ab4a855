//! Turns a request into a call on a stand-in's store.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::{Value, json};

use super::Stores;
use super::store::Selection;
use crate::lock;

type Body = UnsyncBoxBody<Bytes, Infallible>;

pub(super) async fn answer(request: Request<Incoming>, stores: Arc<Stores>) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
    let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let store = stores.get(header("authorization").trim_start_matches("Bearer ")).context("no such stand-in")?;
    if let Some(document) = document(head.uri.path()) {
        return reply(200, document.to_string());
    }
    let query: HashMap<_, _> = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
    let parameter = |name: &str| query.get(name).map_or("", |value| value);
    let (namespace, plural, name) =
        match head.uri.path().split_once("/v1/").unwrap_or_default().1.split('/').collect::<Vec<_>>()[..] {
            [plural] => ("", plural, ""),
            [plural, name] => ("", plural, name),
            [_, namespace, plural] => (namespace, plural, ""),
            [_, namespace, plural, name, ..] => (namespace, plural, name),
            [] => ("", "", ""),
        };
    let what = Selection {
        plural: plural.into(),
        namespace: namespace.into(),
        name: parameter("fieldSelector").strip_prefix("metadata.name=").unwrap_or(name).into(),
        label: parameter("labelSelector").into(),
        metadata_only: header("accept").contains("PartialObjectMetadata"),
    };
    let mut store = lock(store);
    store.writes += usize::from(head.method != "GET");
    store.lists += usize::from(head.uri.query().is_some_and(|query| query.starts_with("limit=")));
    let result = match head.method.as_str() {
        "GET" if !name.is_empty() => store.get(&what),
        "GET" if query.contains_key("watch") => {
            let mut events = store.watch(what, parameter("resourceVersion").parse()?);
            let end = tokio::time::sleep(Duration::from_secs(parameter("timeoutSeconds").parse()?));
            let events = futures::stream::poll_fn(move |context| events.poll_recv(context)).take_until(end);
            return Ok(Response::new(StreamBody::new(events.map(|event| Ok(Frame::data(event)))).boxed_unsync()));
        }
        "GET" => Ok(store.list(&what, parameter("limit").parse().unwrap_or(usize::MAX), parameter("continue"))),
        "PATCH" if header("content-type").contains("apply") => store.apply(&what, body, query.contains_key("dryRun")),
        "DELETE" => store.delete(&what, &body),
        _ => Err((405, "MethodNotAllowed")),
    };
    match result {
        Ok(text) => reply(200, text),
        Err((code, reason)) => {
            let (kind, name) = match head.method == "PATCH" && code == 404 {
                true => ("namespaces", namespace),
                false => (plural, name),
            };
            let status = json!({
                "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason,
                "message": format!("{kind} {name:?}: {reason}"), "details": {"kind": kind, "name": name},
            });
            reply(code, status.to_string())
        }
    }
}

fn reply(code: u16, text: String) -> Result<Response<Body>> {
    Ok(Response::builder()
        .status(code)
        .header("content-type", "application/json")
        .body(Full::from(text).boxed_unsync())?)
}

/// The answers that are the same for every stand-in.
fn document(path: &str) -> Option<Value> {
    let resources = |version: &str, kinds: &[&str]| {
        let entry = |kind: &&str| {
            let (name, verbs) = (format!("{}s", kind.to_lowercase()), ["get", "list", "watch", "patch", "delete"]);
            json!({"name": name, "kind": kind, "namespaced": *kind != "Namespace", "verbs": verbs})
        };
        json!({"kind": "APIResourceList", "groupVersion": version, "resources": Value::from_iter(kinds.iter().map(entry))})
    };
    let apps = || json!({"kind": "APIGroup", "name": "apps", "versions": [{"version": "v1"}], "preferredVersion": {"version": "v1"}});
    Some(match path {
        "/readyz" => json!("ok"),
        "/version" => json!({"gitVersion": "v1.34.0"}),
        "/api/v1" => resources("v1", &["Namespace", "ConfigMap"]),
        "/apis" => json!({"kind": "APIGroupList", "groups": [apps()]}),
        "/apis/apps" => apps(),
        "/apis/apps/v1" => resources("apps/v1", &["Deployment"]),
        _ if path.starts_with("/apis/authorization.k8s.io/") => json!({"status": {"allowed": true}}),
        _ => return None,
    })
}
