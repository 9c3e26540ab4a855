//! Renews an agent's token for the host, and keeps the latest in a Secret in the member.
//!
//! The kubeconfig file is never written. The kept token counts for as long as the file has the one that it descends from,
//! so joining again replaces it.

use std::{
    convert::Infallible,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::json;

use super::{
    host::self_contained,
    renewal::{Claims, LEAST_USE, TokenGrant, request_token},
};
use crate::{
    agent::safe_message,
    api::agent::KEPT_BY,
    daemon::files::{Files, blocking},
    model::{Hash, Resource},
    runtime::{Client, Request},
    source::data,
    telemetry::Metrics,
};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(10);
const TOKEN: &str = "token";
const DESCENDS_FROM: &str = "descends-from";

pub struct AgentToken {
    name: String,
    file: PathBuf,
    host: Client,
    member: Client,
    namespace: String,
    metrics: Metrics,
    in_use: Option<InUse>,
    next_renewal: Instant,
}

struct InUse {
    /// The file's text, and its token.
    kubeconfig: String,
    first: String,
    ttl: Duration,
    latest: String,
    /// What the client signed in with once it had the latest. The file's own loader may replace that.
    applied: Option<Arc<kube::Config>>,
}

impl AgentToken {
    pub fn new(
        name: &str,
        (file, host): (PathBuf, Client),
        (member, namespace): (Client, &str),
        metrics: Metrics,
    ) -> Self {
        let (name, namespace) = (name.into(), namespace.into());
        Self { name, file, host, member, namespace, metrics, in_use: None, next_renewal: Instant::now() }
    }

    pub async fn run(&mut self) -> Infallible {
        let mut logged = None;
        loop {
            let outcome = match self.follow_file().await {
                Ok(()) if Instant::now() < self.next_renewal => logged.clone().map_or(Ok(()), Err),
                Ok(()) => self.renew().await,
                failed => failed,
            };
            self.metrics.set_renewal_failing(&self.name, outcome.is_err());
            if let Some(error) = outcome.as_ref().err().filter(|error| logged.as_ref() != Some(*error)) {
                tracing::warn!(error, "cannot renew the token for the host; once it has expired, join again");
            }
            logged = outcome.err();
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Has the host's client sign in with the latest token that descends from the file's.
    pub async fn follow_file(&mut self) -> Result<(), String> {
        let file = self.file.clone();
        // Its loader tells what is wrong with the file.
        let Ok(bytes) = blocking(move || Files::default().read(&file)).await else { return Ok(()) };
        if self.in_use.as_ref().is_none_or(|in_use| in_use.kubeconfig.as_bytes() != bytes) {
            self.in_use = None;
            let Some(TokenGrant { token: Some(first), token_ttl: Some(ttl), .. }) = TokenGrant::of(&bytes) else {
                return Ok(());
            };
            let kubeconfig = String::from_utf8(bytes).ok().filter(|text| text.contains(&first));
            let kubeconfig = kubeconfig.ok_or("the kubeconfig does not hold the token in one piece, in UTF-8")?;
            let latest = self.kept(&first).await?.unwrap_or(first.clone());
            (self.in_use, self.next_renewal) =
                (Some(InUse { kubeconfig, first, ttl, latest, applied: None }), Instant::now());
        }
        let is_applied =
            |it: &InUse| it.applied.as_ref().map(Arc::as_ptr) == self.host.config().as_ref().map(Arc::as_ptr);
        if let Some(in_use) = self.in_use.as_mut().filter(|it| it.latest != it.first && !is_applied(it)) {
            let kubeconfig = in_use.kubeconfig.replace(&in_use.first, &in_use.latest);
            self.host.take_credentials(&self_contained(kubeconfig.as_bytes()).await?);
            in_use.applied = self.host.config();
        }
        Ok(())
    }

    async fn kept(&self, first: &str) -> Result<Option<String>, String> {
        let found = self.member.find(Request::get(self.path()), &Resource::secrets(), &self.secret_name()).await;
        let found =
            found.map_err(|refusal| format!("cannot read the one that was kept: {}", safe_message(&refusal)))?;
        let Some(secret) = found else { return Ok(None) };
        let text = |key| String::from_utf8(data(&secret, key)?).ok();
        Ok(text(TOKEN).filter(|token| Claims::of(token).is_some() && text(DESCENDS_FROM) == Some(lineage(first))))
    }

    /// A token is kept before it is used, so none is in use that a restart would lose.
    async fn renew(&mut self) -> Result<(), String> {
        let Some(InUse { first, ttl, latest, .. }) = &self.in_use else { return Ok(()) };
        let claims = Claims::of(latest).filter(|it| it.expires() && it.until_due(Timestamp::now()).is_none());
        let Some(claims) = claims else { return Ok(()) };
        self.next_renewal = Instant::now() + RETRY_AFTER;
        let (namespace, account) = claims.account().ok_or("the token is not a ServiceAccount's")?;
        let new = request_token(&self.host, namespace, account, *ttl).await;
        let new = new.map_err(|refusal| format!("the host issues none: {refusal}"))?;
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": self.secret_name(), "labels": {KEPT_BY: self.name}},
            "data": {TOKEN: BASE64_STANDARD.encode(&new), DESCENDS_FROM: BASE64_STANDARD.encode(lineage(first))},
        });
        let kept = self.member.send(Request::apply(self.path(), &secret).metadata_only()).await;
        kept.map_err(|refusal| {
            format!("cannot keep it in the namespace {}: {}", self.namespace, safe_message(&refusal))
        })?;
        tracing::info!("renewed the token for the host");
        self.in_use.iter_mut().for_each(|in_use| (in_use.latest, in_use.applied) = (new.clone(), None));
        self.next_renewal = Instant::now() + LEAST_USE;
        self.follow_file().await
    }

    fn secret_name(&self) -> String {
        format!("fedsync-agent-{}.token", self.name)
    }

    fn path(&self) -> String {
        Resource::secrets().object(&self.namespace, &self.secret_name())
    }
}

fn lineage(first: &str) -> String {
    Hash::of_bytes(first.as_bytes()).to_string()
}
