//! Asks a member whether it is up, which cluster it is, and what fedsync may do there.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    connection::PROBE_DEADLINE,
    job::{Identity, Rights},
};
use crate::{
    model::{Access, Meta, Refusal, Resource, fingerprint, printable},
    runtime::{Client, Reply, Request, clock},
};

/// A request that has no answer after this long is sent on a new connection too.
const SECOND_TRY: Duration = Duration::from_secs(2);

/// Each request has a deadline of its own, so a member that is slow at every one is still up.
pub async fn probe(client: &Client) -> Result<Identity, Refusal> {
    // Credentials that may read none of these can still write.
    let optional = async |path: String| -> Result<Value, Refusal> {
        match get(client, &path).await {
            Ok(reply) => Ok(reply.json().unwrap_or_default()),
            Err(Refusal::Http { code: 403 | 404, body, .. }) => Ok(serde_json::from_slice(&body).unwrap_or_default()),
            Err(refusal) => Err(refusal),
        }
    };
    optional("/readyz".into()).await.map_err(failed_checks)?;
    let version = optional("/version".into()).await?;
    let namespace = optional(Resource::namespaces().object("", "kube-system")).await?;
    // A gateway's refusal would read as a cluster whose UID is unreadable, which is used without admission.
    // One cluster under two names would then have two workers, and each would remove the other's copies.
    let is_the_servers = !namespace.uid().is_empty() || namespace["details"]["name"] == "kube-system";
    // A proxy with an authorizer of its own may refuse that one request in its own words.
    if !is_the_servers && optional("/api".into()).await?["kind"] != "APIVersions" {
        return Err(Refusal::Transport("the replies are not an API server's; is a gateway in the way?".into()));
    }
    Ok(Identity {
        uid: printable(namespace.uid()),
        version: printable(version["gitVersion"].as_str().unwrap_or_default()),
    })
}

/// On a slow link, large objects that are on their way stand in front of all else on their connection.
async fn get(client: &Client, path: &str) -> Result<Reply, Refusal> {
    let apart = async {
        clock::run_out(SECOND_TRY).await;
        let apart = client.apart();
        Box::pin(apart.send(Request::get(path).deadline(PROBE_DEADLINE))).await
    };
    tokio::select! {
        biased;
        reply = client.send(Request::get(path).deadline(PROBE_DEADLINE)) => reply,
        reply @ (Ok(_) | Err(Refusal::Http { .. })) = apart => {
            client.reconnect();
            reply
        }
    }
}

/// `/readyz` lists dozens of checks that passed beside the one that did not.
fn failed_checks(refusal: Refusal) -> Refusal {
    let Refusal::Http { code, body, retry_after } = &refusal else { return refusal };
    let text = String::from_utf8_lossy(body);
    let failed: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("[-]")).collect();
    if failed.is_empty() {
        return refusal;
    }
    Refusal::Http { code: *code, body: format!("not ready: {}", failed.join("; ")).into(), retry_after: *retry_after }
}

pub async fn review(client: &Client, access: &Access) -> Result<Rights, Refusal> {
    let ask = async |kind: &str, spec: Value| {
        let path = format!("/apis/authorization.k8s.io/v1/{}s", kind.to_lowercase());
        let body = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
        client.json(Request::post(path, &body).impersonate(access.identity.clone())).await
    };
    // These refusals have several cures, or are cured for one name only, so any change of the rules counts.
    if matches!(access.verb.as_str(), "escalate" | "bind" | "impersonate") {
        let namespace = if access.namespace.is_empty() { "default" } else { &access.namespace };
        let reply = ask("SelfSubjectRulesReview", json!({"namespace": namespace})).await?;
        let rules = reply["status"]["resourceRules"].as_array().into_iter().flatten();
        return Ok(Rights::Rules(rules.map(fingerprint).fold(0, u64::wrapping_add)));
    }
    let Access { verb, group, resource, namespace, .. } = access;
    let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace});
    let reply = ask("SelfSubjectAccessReview", json!({"resourceAttributes": attributes})).await?;
    Ok(if reply["status"]["allowed"] == true { Rights::Allowed } else { Rights::Denied })
}
