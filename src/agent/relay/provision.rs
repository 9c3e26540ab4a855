//! Makes the objects that an agent may write but not create.

use serde_json::{Value, json};

use crate::{
    agent::format::REPORT,
    api::agent::{AGENT, PART},
    model::{Refusal, Resource},
    runtime::{Client, Request},
};

/// Creates these `secrets` for reports, and the Lease if it lacks that. Returns what was refused.
pub async fn provision(
    client: Client,
    namespace: String,
    secrets: Vec<&'static str>,
    lacks_lease: bool,
) -> Option<Refusal> {
    let create = |resource: Resource, name: &str, labels: Value| {
        let metadata = json!({"name": name, "labels": labels});
        let object = json!({"apiVersion": resource.api_version(), "kind": resource.kind.kind, "metadata": metadata});
        client.send(Request::post(resource.collection(&namespace), &object).metadata_only())
    };
    let mut requests =
        Vec::from_iter(secrets.iter().map(|name| create(Resource::secrets(), name, json!({PART: REPORT}))));
    requests.extend(lacks_lease.then(|| create(Resource::leases(), AGENT, json!({}))));
    let mut refusals = futures::future::join_all(requests).await.into_iter().filter_map(Result::err);
    refusals.find(|refusal| refusal.code() != Some(409))
}
