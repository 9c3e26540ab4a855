//! Finds the kinds that an API server serves, one group at a time, so a broken group hurts no other.
//!
//! Copies of a kind that is not served count as gone. A gateway can answer 404 to anything, so a 404
//! is believed only when a document of the server itself leaves that group or version out.

use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Value, json};

use crate::{
    model::{Refusal, Resource, encode, group_path, is_path_segment},
    rules::Safeguard,
};

/// While a CRD comes or goes, the server's documents disagree for a moment. They are read again after these waits.
const REREADS: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(250)];

/// What one pass over a group's documents gave.
enum Listing {
    Complete(Vec<Resource>),
    /// The server lists this path, yet it answers 404.
    Contradicted(String),
}

/// Reads the JSON at a path.
type Get<'a> = dyn Fn(String) -> BoxFuture<'a, Result<Value, Refusal>> + Sync + 'a;

pub(super) async fn discover(get: &Get<'_>, group: &str) -> Result<Vec<Resource>, Refusal> {
    let mut waits = REREADS.into_iter();
    loop {
        match (read_group(get, group).await?, waits.next()) {
            (Listing::Complete(resources), _) => return Ok(resources),
            (Listing::Contradicted(_), Some(wait)) => tokio::time::sleep(wait).await,
            (Listing::Contradicted(path), None) => return Err(contradiction(&path)),
        }
    }
}

async fn read_group(get: &Get<'_>, group: &str) -> Result<Listing, Refusal> {
    if group.is_empty() {
        let core = required(get, "/api/v1", RESOURCES).await?;
        return Ok(Listing::Complete(resources("", "v1", &core).collect()));
    }
    if !is_path_segment(group) {
        return Ok(Listing::Complete(Vec::new()));
    }
    let path = group_path(group);
    let Some(document) = optional(get, &path, VERSIONS).await? else {
        let is_contradicted = Safeguard::OwnDiscovery.is_on()
            && entries(&required(get, "/apis", GROUPS).await?, GROUPS).any(|listed| listed["name"] == group);
        return Ok(if is_contradicted { Listing::Contradicted(path) } else { Listing::Complete(Vec::new()) });
    };
    let mut versions: Vec<&str> = entries(&document, VERSIONS).filter_map(|entry| entry["version"].as_str()).collect();
    versions.sort_by_key(|version| document["preferredVersion"]["version"] != **version);
    let mut found = Vec::new();
    for version in versions {
        let path = format!("{path}/{}", encode(version));
        match optional(get, &path, RESOURCES).await? {
            Some(document) => found.extend(resources(group, version, &document)),
            None if Safeguard::OwnDiscovery.is_on() => return Ok(Listing::Contradicted(path)),
            None => {}
        }
    }
    Ok(Listing::Complete(found))
}

/// How to tell one sort of discovery document.
#[derive(Clone, Copy)]
struct Form {
    kind: &'static str,
    list: &'static str,
}

const GROUPS: Form = Form { kind: "APIGroupList", list: "groups" };
const VERSIONS: Form = Form { kind: "APIGroup", list: "versions" };
const RESOURCES: Form = Form { kind: "APIResourceList", list: "resources" };

/// `None` for a 404, whoever sent it.
async fn optional(get: &Get<'_>, path: &str, form: Form) -> Result<Option<Value>, Refusal> {
    let document = match get(path.into()).await {
        Err(refusal) if refusal.code() == Some(404) => return Ok(None),
        reply => reply?,
    };
    // Some aggregated servers leave `kind` out, and write an empty list as null.
    let is_named = document["kind"] == form.kind || form.kind == RESOURCES.kind && document["groupVersion"].is_string();
    if is_named && matches!(document.get(form.list), Some(Value::Array(_) | Value::Null)) {
        Ok(Some(document))
    } else {
        Err(Refusal::Transport(format!("the reply to {path} is not a discovery document")))
    }
}

/// A document that every API server has.
async fn required(get: &Get<'_>, path: &str, form: Form) -> Result<Value, Refusal> {
    let missing = || Refusal::Transport(format!("{path} answers 404, so the reply is not the API server's"));
    optional(get, path, form).await?.ok_or_else(missing)
}

fn entries(document: &Value, form: Form) -> impl Iterator<Item = &Value> {
    document[form.list].as_array().into_iter().flatten()
}

fn resources(group: &str, version: &str, document: &Value) -> impl Iterator<Item = Resource> {
    let found = entries(document, RESOURCES).filter_map(move |entry| {
        let plural = entry["name"].as_str().filter(|name| !name.contains('/'))?;
        let listable = entry["verbs"].as_array().is_none_or(|verbs| verbs.iter().any(|verb| verb == "list"));
        let resource = Resource::new(group, version, entry["kind"].as_str()?, plural, entry["namespaced"] == true);
        Some(Resource { listable, ..resource })
    });
    // One kind may have several resources, as OpenShift's Template has. The one that stores it counts.
    let (stored, others): (Vec<_>, Vec<_>) = found.partition(|resource| resource.listable);
    let others: Vec<_> = others.into_iter().filter(|other| stored.iter().all(|it| it.kind != other.kind)).collect();
    stored.into_iter().chain(others)
}

/// Passed on as a 404, it would be classified as a kind that is not served.
fn contradiction(path: &str) -> Refusal {
    let message = format!("the API server lists {path}, but it answers 404");
    let status = json!({"kind": "Status", "status": "Failure", "message": message});
    Refusal::Http { code: 503, body: status.to_string().into(), retry_after: None }
}
