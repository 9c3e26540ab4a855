//! Finds all that an API server serves. A group that cannot be listed does not fail the rest.

use std::collections::BTreeSet;

use futures::{StreamExt, future::BoxFuture};
use serde_json::Value;

use super::request::Request;
use crate::model::{Apis, Refusal, Served, encode, group_path, split_api_version};

/// Requests in flight to a server that must be asked about each group.
const AT_ONCE: usize = 4;

type Send<'a> = dyn Fn(Request) -> BoxFuture<'a, Result<Value, Refusal>> + Sync + 'a;

pub(super) async fn read_apis(send: &Send<'_>) -> Result<Apis, Refusal> {
    let version = match send(Request::get("/version")).await {
        Err(refusal) if matches!(refusal.code(), Some(403 | 404)) => Value::Null,
        reply => reply?,
    };
    let core = kinds(&send(Request::get("/api/v1")).await?).ok_or_else(|| not_discovery("/api/v1"))?;
    let groups = send(Request::get("/apis").aggregated().compressed()).await?;
    let mut served = match groups["kind"].as_str() {
        Some("APIGroupDiscoveryList") => aggregated(&groups),
        Some("APIGroupList") => one_by_one(send, &groups).await,
        _ => return Err(not_discovery("/apis")),
    };
    served.insert("v1".into(), Some(core));
    Ok(Apis::new(version["gitVersion"].as_str().unwrap_or_default(), served))
}

fn aggregated(document: &Value) -> Served {
    let mut served = Served::new();
    for group in items(&document["items"]) {
        for version in items(&group["versions"]) {
            let kinds = items(&version["resources"]).filter_map(|it| it["responseKind"]["kind"].as_str());
            let kinds: BTreeSet<String> = kinds.map(Into::into).collect();
            let is_known = version["freshness"] != "Stale" || !kinds.is_empty();
            let name = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
            served.insert(name, is_known.then_some(kinds));
        }
    }
    served
}

async fn one_by_one(send: &Send<'_>, document: &Value) -> Served {
    let mut names = Vec::new();
    for group in items(&document["groups"]) {
        names.extend(items(&group["versions"]).map(|it| format!("{}/{}", text(&group["name"]), text(&it["version"]))));
    }
    let read = |name: String| {
        let (group, version) = split_api_version(&name);
        let reply = send(Request::get(format!("{}/{}", group_path(group), encode(version))));
        async move { (name, reply.await.ok().and_then(|document| kinds(&document))) }
    };
    futures::stream::iter(names).map(read).buffer_unordered(AT_ONCE).collect().await
}

/// Those of an `APIResourceList`, without subresources.
fn kinds(document: &Value) -> Option<BTreeSet<String>> {
    let whole = items(document.get("resources")?).filter(|resource| !text(&resource["name"]).contains('/'));
    Some(whole.map(|resource| text(&resource["kind"]).into()).collect())
}

fn not_discovery(path: &str) -> Refusal {
    Refusal::Transport(format!("the reply to {path} is not a discovery document"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn both_forms_of_discovery_give_the_same_and_a_broken_group_is_unlisted() {
        let group =
            |name: &str, versions: Value| json!({"name": name, "metadata": {"name": name}, "versions": versions});
        let apps = group("apps", json!([{"version": "v1", "resources": [{"responseKind": {"kind": "Deployment"}}]}]));
        let groups = json!([apps, group("metrics", json!([{"version": "v1", "freshness": "Stale"}]))]);
        for kind in ["APIGroupDiscoveryList", "APIGroupList", "Status"] {
            let answer = |request: Request| {
                let list = |kind| json!({"resources": [{"name": "all", "kind": kind}, {"name": "all/scale", "kind": "Scale"}]});
                let reply = match request.path.as_str() {
                    "/version" => Ok(json!({"gitVersion": "v1.29.1"})),
                    "/api/v1" => Ok(list("Pod")),
                    "/apis" => Ok(json!({"kind": kind, "items": groups, "groups": groups})),
                    "/apis/apps/v1" => Ok(list("Deployment")),
                    _ => Err(Refusal::Transport("down".into())),
                };
                futures::future::ready(reply).boxed()
            };
            let found = read_apis(&answer).await.ok().map(|apis| {
                format!("{} {:?} {:?}", apis.version(), Vec::from_iter(apis.names()), Vec::from_iter(apis.unlisted()))
            });
            let expected = r#"v1.29.1 ["apps/v1", "apps/v1/Deployment", "metrics/v1", "v1", "v1/Pod"] ["metrics/v1"]"#;
            assert_eq!(found.as_deref(), (kind != "Status").then_some(expected));
        }
    }
}
