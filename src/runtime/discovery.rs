//! Finds the kinds that an API server serves, one group at a time, so a broken group hurts no other.
//!
//! Copies of a kind that is not served count as gone. A gateway can answer 404 to anything, so a 404
//! is believed only when a document of the server itself leaves that group or version out.

use std::time::Duration;

use serde_json::{Value, json};

use super::client::{Client, Request};
use crate::{
    model::{Refusal, Resource, encode, group_path, is_path_segment},
    rules::Safeguard,
};

/// While a CRD comes or goes, the server's documents disagree for a moment. They are read again after these waits.
const REREADS: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(250)];

/// What one reading of a group's documents gave.
enum Reading {
    Complete(Vec<Resource>),
    /// The server lists this path, yet it answers 404.
    Contradicted(String),
}

impl Client {
    /// Every kind in every version of `group`, the preferred version first. Empty if the group is
    /// not served. A partial answer is an error, never a shorter list.
    pub async fn discover(&self, group: &str) -> Result<Vec<Resource>, Refusal> {
        let mut waits = REREADS.into_iter();
        loop {
            match (read_group(self, group).await?, waits.next()) {
                (Reading::Complete(resources), _) => return Ok(resources),
                (Reading::Contradicted(_), Some(wait)) => tokio::time::sleep(wait).await,
                (Reading::Contradicted(path), None) => return Err(contradiction(&path)),
            }
        }
    }
}

async fn read_group(client: &Client, group: &str) -> Result<Reading, Refusal> {
    if group.is_empty() {
        let core = required(client, "/api/v1", RESOURCES).await?;
        return Ok(Reading::Complete(resources("", "v1", &core).collect()));
    }
    if !is_path_segment(group) {
        return Ok(Reading::Complete(Vec::new()));
    }
    let path = group_path(group);
    let Some(document) = optional(client, &path, VERSIONS).await? else {
        let is_contradicted = Safeguard::OwnDiscovery.is_on()
            && entries(&required(client, "/apis", GROUPS).await?, GROUPS).any(|listed| listed["name"] == group);
        return Ok(if is_contradicted { Reading::Contradicted(path) } else { Reading::Complete(Vec::new()) });
    };
    let mut versions: Vec<&str> = entries(&document, VERSIONS).filter_map(|entry| entry["version"].as_str()).collect();
    versions.sort_by_key(|version| document["preferredVersion"]["version"] != **version);
    let mut found = Vec::new();
    for version in versions {
        let path = format!("{path}/{}", encode(version));
        match optional(client, &path, RESOURCES).await? {
            Some(document) => found.extend(resources(group, version, &document)),
            None if Safeguard::OwnDiscovery.is_on() => return Ok(Reading::Contradicted(path)),
            None => {}
        }
    }
    Ok(Reading::Complete(found))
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
async fn optional(client: &Client, path: &str, form: Form) -> Result<Option<Value>, Refusal> {
    let document = match client.json(Request::get(path)).await {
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
async fn required(client: &Client, path: &str, form: Form) -> Result<Value, Refusal> {
    let missing = || Refusal::Transport(format!("{path} answers 404, so the reply is not the API server's"));
    optional(client, path, form).await?.ok_or_else(missing)
}

fn entries(document: &Value, form: Form) -> impl Iterator<Item = &Value> {
    document[form.list].as_array().into_iter().flatten()
}

fn resources(group: &str, version: &str, document: &Value) -> impl Iterator<Item = Resource> {
    entries(document, RESOURCES).filter_map(move |entry| {
        let plural = entry["name"].as_str().filter(|name| !name.contains('/'))?;
        Some(Resource::new(group, version, entry["kind"].as_str()?, plural, entry["namespaced"] == true))
    })
}

/// Passed on as a 404, it would be classified as a kind that is not served.
fn contradiction(path: &str) -> Refusal {
    let message = format!("the API server lists {path}, but it answers 404");
    let status = json!({"kind": "Status", "status": "Failure", "message": message});
    Refusal::Http { code: 503, body: status.to_string().into(), retry_after: None }
}
