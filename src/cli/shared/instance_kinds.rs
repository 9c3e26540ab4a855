//! Finds the kinds that definitions serve, for a user who may not list the definitions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    api::{GROUP, INSTANCE_GROUP},
    model::{Refusal, Resource, group_path},
    runtime::{Client, Request},
};

/// Those of the default group, and of each other group in which the user has rights in `namespace`.
pub async fn discover(client: &Client, namespace: &str) -> Result<Vec<Resource>, Refusal> {
    let mut kinds = client.discover(INSTANCE_GROUP).await?;
    let review = json!({"spec": {"namespace": namespace}});
    let review = client.json(Request::post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review)).await;
    let review = review.unwrap_or_default();
    let rules = review["status"]["resourceRules"].as_array().into_iter().flatten();
    let groups = rules.flat_map(|rule| rule["apiGroups"].as_array().into_iter().flatten()).filter_map(Value::as_str);
    let is_custom =
        |group: &&str| group.contains('.') && !group.ends_with(".k8s.io") && ![GROUP, INSTANCE_GROUP].contains(group);
    for group in BTreeSet::from_iter(groups.filter(is_custom)) {
        // Another's broken API is no reason to show nothing.
        kinds.extend(among(client, &client.discover(group).await.unwrap_or_default()).await);
    }
    Ok(kinds)
}

/// Those of `resources` that are kinds of instance, by their schemas.
pub async fn among(client: &Client, resources: &[Resource]) -> Vec<Resource> {
    let path = |it: &Resource| format!("/openapi/v3{}/{}", group_path(&it.kind.group), it.version);
    let mut kinds = Vec::new();
    for document in BTreeSet::from_iter(resources.iter().map(path)) {
        let schemas = client.json(Request::get(&document)).await.unwrap_or_default();
        kinds.extend(resources.iter().filter(|it| path(it) == document && is_instance(&schemas, it)).cloned());
    }
    kinds
}

/// Every such kind has these fields from fedsync.
fn is_instance(document: &Value, resource: &Resource) -> bool {
    let mut schemas = document["components"]["schemas"].as_object().into_iter().flat_map(|all| all.values());
    schemas.any(|schema| {
        let has = |part: &str, field: &str| schema["properties"][part]["properties"][field].is_object();
        schema["x-kubernetes-group-version-kind"][0]["kind"] == *resource.kind.kind
            && has("spec", "federation")
            && has("status", "clusters")
    })
}
