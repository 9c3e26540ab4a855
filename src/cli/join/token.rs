//! Gets an account's token, and tries it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::{
    api::marks,
    cli::shared::{
        account::{ACCOUNT, Account, TOKEN},
        credentials::secret_text,
        terminal::note,
    },
    daemon::credentials::{request_token, self_contained},
    model::Resource,
    runtime::{Client, Request},
    view::text::some_of,
};

/// How long the member may take to issue the token, and to honour it.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

/// One that lives for `ttl`, or else the one in the account's Secret.
pub async fn get(Account { admin, namespace, .. }: &Account, ttl: Option<Duration>) -> Result<String> {
    if let Some(ttl) = ttl {
        return request_token(admin, namespace, ACCOUNT, ttl).await.context("the member issues no token");
    }
    let started = Instant::now();
    loop {
        let secret = admin.json(Request::get(Resource::secrets().object(namespace, TOKEN))).await;
        if let Some(token) = secret_text(&secret.context("cannot read the token")?, "token") {
            ensure!(
                token.chars().all(|c| c.is_ascii_graphic()),
                "the member's Secret {namespace}/{TOKEN} holds no token"
            );
            return Ok(token);
        }
        ensure!(
            started.elapsed() < PATIENCE,
            "the member has put no token into its Secret {namespace}/{TOKEN}; is its kube-controller-manager running?"
        );
        tokio::time::sleep(POLL).await;
    }
}

/// A token of the agent's account on the host, with which it can read its orders and get the next one.
pub async fn of_agent(account: &Account, ttl: Duration, kubeconfig: impl Fn(&str) -> Value) -> Result<String> {
    let Account { admin, namespace, name, .. } = account;
    let attempt = async || {
        let token = request_token(admin, namespace, name, ttl).await.context("the host issues no token")?;
        let client = self_contained(kubeconfig(&token).to_string().as_bytes()).await.map_err(|error| anyhow!(error))?;
        let orders = Request::get(Resource::secrets().collection(namespace) + "?limit=1");
        client.send(orders).await.context("the new token cannot read the agent's orders")?;
        request_token(&client, namespace, name, ttl).await.context("the new token cannot be renewed")?;
        Ok(token)
    };
    let started = Instant::now();
    // Bindings take a moment to count, and a token may be signed for an account that has just been replaced.
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < PATIENCE / 3 => tokio::time::sleep(POLL).await,
            outcome => return outcome,
        }
    }
}

/// The kubeconfig, which with a `ttl` asks for its token to be renewed.
pub fn renewed(mut kubeconfig: Value, ttl: Option<Duration>) -> Value {
    if let Some(ttl) = ttl {
        let extension = json!({"name": marks::RENEW_TOKEN, "extension": {"ttl": in_words(ttl)}});
        kubeconfig["users"][0]["user"]["extensions"] = json!([extension]);
    }
    kubeconfig
}

pub fn in_words(ttl: Duration) -> String {
    jiff::SignedDuration::try_from(ttl).map(|ttl| format!("{ttl:#}").replace(' ', "")).unwrap_or_default()
}

/// Signs in as fedsync will. Says what the account may write, and whether it can renew a token that needs it.
pub async fn check(kubeconfig: &Value, namespace: &str, ttl: Option<Duration>) -> Result<()> {
    let client = self_contained(kubeconfig.to_string().as_bytes()).await.map_err(|error| anyhow!(error))?;
    check_rights(&client, namespace).await?;
    let started = Instant::now();
    while let Some(ttl) = ttl
        && let Err(refusal) = request_token(&client, namespace, ACCOUNT, ttl).await
    {
        ensure!(
            started.elapsed() < PATIENCE / 10,
            "the token could not be renewed; --token-ttl grants that right: {refusal}"
        );
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

async fn check_rights(client: &Client, namespace: &str) -> Result<()> {
    let review = json!({"spec": {"namespace": namespace}});
    let started = Instant::now();
    loop {
        let reply = client.json(Request::post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review)).await;
        let problem = match reply.map(|reply| (writable(&reply), reply["status"]["incomplete"] == true)) {
            Ok((resources, _)) if !resources.is_empty() => {
                note(format!("member: the token works, and may write {}", some_of(resources, 20)));
                return Ok(());
            }
            Ok((_, true)) => {
                note("member: the token works; the member does not say what it may write");
                return Ok(());
            }
            // Bindings take a moment to count. Ones that someone has confined to namespaces never show here.
            Ok(_) if started.elapsed() > PATIENCE / 10 => {
                note("warning: the token works, but may write nothing across the cluster; --role would let it");
                return Ok(());
            }
            Ok(_) => "no rights yet".into(),
            Err(refusal) => refusal.to_string(),
        };
        ensure!(started.elapsed() < PATIENCE, "the member does not accept the new token: {problem}");
        tokio::time::sleep(POLL).await;
    }
}

fn writable(review: &Value) -> Vec<String> {
    let words = |list: &Value| {
        list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect::<Vec<_>>()
    };
    let rules = review["status"]["resourceRules"].as_array().into_iter().flatten();
    let writing = rules.filter(|rule| words(&rule["verbs"]).iter().any(|verb| verb == "patch" || verb == "*"));
    writing.flat_map(|rule| words(&rule["resources"])).collect()
}
