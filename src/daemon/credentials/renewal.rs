//! Renews a bound token with itself, and stores the new one in the Secret that the old one came from.
//!
//! The new token comes back by that Secret's watch like any other credential, so none is used that a restart would lose.

use std::{convert::Infallible, path::Path, sync::Arc, time::Duration};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;

use super::profile::{Kubeconfig, Profile, Trust};
use crate::{
    daemon::files::Files,
    model::{Refusal, Resource, Retry},
    recovery::Backoff,
    runtime::{Client, Request},
    telemetry::Metrics,
};

/// API servers issue no token for less.
pub const SHORTEST_TTL: Duration = Duration::from_secs(600);
const PAUSE: Retry = Retry { initial: Duration::from_secs(1), max: Duration::from_secs(30) };
/// However wrong a clock is, a token that was just renewed is kept this long.
pub(super) const LEAST_USE: Duration = Duration::from_secs(60);
/// A timer does not count the time in which the machine sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// One key of a Secret on the host, and the kubeconfig that it was seen to hold.
pub struct KubeconfigSecret {
    pub host: Client,
    pub namespace: String,
    pub name: String,
    pub key: String,
    pub content: Arc<[u8]>,
}

/// Renews one member's tokens.
pub struct Renewer {
    member: String,
    metrics: Metrics,
    renewed: Option<tokio::time::Instant>,
}

/// What a ServiceAccount's token says of itself. Only its server can tell whether that is true.
#[derive(Deserialize)]
pub(super) struct Claims {
    sub: String,
    #[serde(default)]
    iat: i64,
    exp: Option<i64>,
}

impl Renewer {
    pub fn new(member: String, metrics: Metrics) -> Self {
        Self { member, metrics, renewed: None }
    }

    /// Renews the profile's token once, if it asks for that, when a third of its life is over.
    pub async fn run(&mut self, profile: Option<&Profile>, stored_in: Option<KubeconfigSecret>) -> Infallible {
        self.metrics.set_renewal_failing(&self.member, false);
        if let Some(((profile, ttl), stored_in)) = profile.and_then(|it| Some((it, it.token_ttl?))).zip(stored_in) {
            Box::pin(self.renew(profile, ttl, &stored_in)).await;
        }
        std::future::pending().await
    }

    async fn renew(&mut self, profile: &Profile, ttl: Duration, stored_in: &KubeconfigSecret) {
        let member = self.member.clone();
        // One that does not expire needs nothing.
        let Some((token, claims)) = profile.token().and_then(|token| Some((token, Claims::of(token)?))) else { return };
        let Some(expires) = claims.exp else { return };
        sleep(self.renewed.map_or(Duration::ZERO, |at| LEAST_USE.saturating_sub(at.elapsed()))).await;
        while let Some(wait) = claims.until_due(Timestamp::now()) {
            sleep(wait.min(LONGEST_SLEEP)).await;
        }
        let (mut backoff, mut last_error) = (Backoff::default(), None);
        loop {
            // Before the write, since its echo may come before its reply and end this call.
            self.renewed = Some(tokio::time::Instant::now());
            let Err(error) = exchange(profile, (token, &claims), ttl, stored_in).await else { break };
            self.metrics.set_renewal_failing(&member, true);
            if last_error.as_ref() != Some(&error) {
                let expires = Timestamp::from_second(expires).unwrap_or(Timestamp::MAX);
                tracing::warn!(member, error, %expires, "cannot renew the token; once it has expired, join again");
                last_error = Some(error);
            }
            sleep(backoff.next_delay(PAUSE)).await;
        }
        self.metrics.set_renewal_failing(&member, false);
    }
}

impl Drop for Renewer {
    fn drop(&mut self) {
        self.metrics.set_renewal_failing(&self.member, false);
    }
}

impl Claims {
    pub fn of(token: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
    }

    /// Its namespace and name.
    pub fn account(&self) -> Option<(&str, &str)> {
        self.sub.strip_prefix("system:serviceaccount:")?.split_once(':')
    }

    pub fn expires(&self) -> bool {
        self.exp.is_some()
    }

    /// `None` once it is due.
    pub fn until_due(&self, now: Timestamp) -> Option<Duration> {
        let due = self.iat.saturating_add(self.exp?.saturating_sub(self.iat) / 3);
        u64::try_from(due.saturating_sub(now.as_second())).ok().filter(|left| *left > 0).map(Duration::from_secs)
    }
}

/// What the kubeconfig that `join` wrote says of its token.
#[derive(Default)]
pub struct TokenGrant {
    pub token: Option<String>,
    /// That of its ServiceAccount.
    pub account_namespace: Option<String>,
    pub token_ttl: Option<Duration>,
}

impl TokenGrant {
    pub fn of(kubeconfig: &[u8]) -> Option<Self> {
        let kubeconfig = Kubeconfig::parse(kubeconfig, "", Path::new("")).ok()?;
        let profile = Profile::select(&[kubeconfig], None, Trust::Secret, &mut Files::default()).ok()?;
        let claims = profile.token().and_then(Claims::of);
        let account = claims.as_ref().and_then(Claims::account).filter(|(_, name)| *name == "fedsync");
        let account_namespace = account.map(|(namespace, _)| namespace.into());
        Some(Self { token: profile.token().map(String::from), account_namespace, token_ttl: profile.token_ttl })
    }
}

/// A new token of a ServiceAccount. The server may give it a shorter life.
pub async fn request_token(client: &Client, namespace: &str, account: &str, ttl: Duration) -> Result<String, Refusal> {
    let path = Resource::new("", "v1", "ServiceAccount", "serviceaccounts", true).object(namespace, account) + "/token";
    let request = json!({"spec": {"expirationSeconds": ttl.max(SHORTEST_TTL).as_secs()}});
    let reply = client.json(Request::post(path, &request)).await?;
    // It goes into a kubeconfig's text, in place of the old one.
    let is_plain = |token: &&str| token.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let token = reply["status"]["token"]
        .as_str()
        .filter(is_plain)
        .filter(|token| Claims::of(token).is_some_and(|it| it.expires()));
    token.map(String::from).ok_or_else(|| Refusal::Transport("the reply holds no token that expires".into()))
}

async fn exchange(
    profile: &Profile,
    (old, claims): (&str, &Claims),
    ttl: Duration,
    stored_in: &KubeconfigSecret,
) -> Result<(), String> {
    let (namespace, account) = claims.account().ok_or("the token is not a ServiceAccount's")?;
    let text = str::from_utf8(&stored_in.content).ok().filter(|text| text.contains(old));
    let text = text.ok_or("the kubeconfig does not hold the token in one piece, in UTF-8")?;
    let new = request_token(&profile.clone().client().await?, namespace, account, ttl).await;
    let new = new.map_err(|refusal| format!("the member issues none: {refusal}"))?;
    let field = format!("/data/{}", stored_in.key);
    let patch = json!([
        {"op": "test", "path": field, "value": BASE64_STANDARD.encode(text)},
        {"op": "replace", "path": field, "value": BASE64_STANDARD.encode(text.replace(old, &new))},
    ]);
    let request = Request::json_patch(Resource::secrets().object(&stored_in.namespace, &stored_in.name), &patch);
    // A refusal by a webhook could quote the patch.
    stored_in.host.send(request.metadata_only()).await.map(drop).map_err(|refusal| {
        let why = refusal.code().map_or_else(|| refusal.to_string(), |code| format!("HTTP {code}"));
        format!("cannot patch the Secret {}/{} on the host: {why}", stored_in.namespace, stored_in.name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_due_after_a_third_of_its_life_whatever_it_claims() {
        let due = |iat: i64, exp: i64, now: i64| {
            let payload = BASE64_URL_SAFE_NO_PAD.encode(json!({"sub": "s", "iat": iat, "exp": exp}).to_string());
            let claims = Claims::of(&format!("h.{payload}.s")).unwrap();
            claims.until_due(Timestamp::from_second(now).unwrap()).map(|left| left.as_secs())
        };
        assert_eq!([1000, 1199, 1200, 5000].map(|now| due(1000, 1600, now)), [Some(200), Some(1), None, None]);
        assert_eq!([due(i64::MIN, i64::MAX, 0), due(1000, 0, 1000)], [None, None]);
        assert!(due(i64::MAX, i64::MAX, -1).is_some());
        assert!(["", "plain", "a.b.c"].iter().all(|token| Claims::of(token).is_none()));
    }
}
