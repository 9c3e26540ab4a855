//! Keeps one cluster's credentials current: reads them again when they change, near their expiry, or are refused.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{FutureExt, future::OptionFuture};
use jiff::Timestamp;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};

use super::{Terminal, origin::Origin, profile::Profile, renewal::Renewer};
use crate::{
    daemon::signals::Hangups,
    model::{Hash, Retry},
    recovery::Backoff,
    runtime::Client,
};

/// The bounds of the pause between loads, while a plugin fails or the cluster refuses what it gives.
const PAUSE: Retry = Retry { initial: Duration::from_secs(1), max: Duration::from_secs(30) };
/// How long before their expiry credentials are replaced.
const MARGIN: Duration = Duration::from_secs(60);

pub struct Loader<F> {
    /// For the log. The host has none.
    member: Option<String>,
    /// Notified when the cluster refuses the credentials.
    refused: Arc<Notify>,
    hangups: Hangups,
    terminal: Terminal,
    /// Takes each client that differs from the last, or the reason why there is none.
    deliver: F,
    /// The fingerprint of what was last delivered, or the error.
    given: Option<Result<Hash, String>>,
}

impl<F: FnMut(Result<Client, String>)> Loader<F> {
    pub fn new(member: Option<String>, refused: Arc<Notify>, hangups: Hangups, terminal: Terminal, deliver: F) -> Self {
        Self { member, refused, hangups, terminal, deliver, given: None }
    }

    /// Delivers a client that another keeps current.
    pub fn share(&mut self, client: &Client) {
        self.give(Ok((Hash::default(), client.clone())));
    }

    /// The next client is delivered even if it is like the last.
    pub fn forget(&mut self) {
        self.given = None;
    }

    pub async fn follow(&mut self, mut origin: Origin, mut renewer: Option<&mut Renewer>) -> Infallible {
        let mut profile = Box::pin(origin.read()).await;
        let (doubted, hangups) = (Notify::new(), self.hangups.clone());
        loop {
            let renewal = renewer.as_mut().map(|renewer| renewer.run(profile.as_ref().ok(), origin.stored_in()));
            profile = tokio::select! {
                Some(never) = OptionFuture::from(renewal) => match never {},
                next = next_profile(&mut origin, &profile, &doubted, hangups.subscribe()) => next,
                never = self.keep_loaded(&profile, &doubted) => match never {},
            };
        }
    }

    /// Loads one profile, and again when its credentials near their expiry or are refused.
    async fn keep_loaded(&mut self, profile: &Result<Profile, String>, doubted: &Notify) -> Infallible {
        let has_plugin = profile.as_ref().is_ok_and(|profile| profile.plugin.is_some());
        let mut backoff = Backoff::default();
        let mut expires = None;
        loop {
            let pause = backoff.next_delay(PAUSE);
            self.hangups = self.hangups.subscribe();
            let due = match Box::pin(self.load(profile)).await {
                Ok(expiry) => {
                    expires = expiry;
                    expires.map(|expires| time_left(expires).map_or(pause, refresh_after))
                }
                Err(error) => match expires.and_then(time_left) {
                    Some(left) => {
                        let member = &self.member;
                        tracing::warn!(member, error, "cannot refresh credentials; the old ones are still valid");
                        Some(pause.min(left))
                    }
                    None => {
                        self.give(Err(error));
                        has_plugin.then_some(pause)
                    }
                },
            };
            // A request made before now was about the credentials before these.
            self.refused.notified().now_or_never();
            let loaded = Instant::now();
            let asked = async {
                self.refused.notified().await;
                sleep_until(loaded + pause).await;
                doubted.notify_one();
            };
            tokio::select! {
                () = sleep(due.unwrap_or_default()), if due.is_some() => {}
                () = asked => {}
                () = self.hangups.next() => {}
            }
            if loaded.elapsed() > 2 * PAUSE.max {
                backoff.reset();
            }
        }
    }

    /// Returns when the credentials expire.
    async fn load(&mut self, profile: &Result<Profile, String>) -> Result<Option<Timestamp>, String> {
        let mut profile = profile.clone()?;
        let mut expires = None;
        if let Some(plugin) = &profile.plugin {
            let grant = plugin.run(self.terminal).await?;
            (profile, expires) = (profile.granted(&grant)?, grant.expires);
        }
        let fingerprint = profile.fingerprint();
        if self.given != Some(Ok(fingerprint)) {
            self.give(Ok((fingerprint, profile.client().await?)));
        }
        Ok(expires)
    }

    fn give(&mut self, loaded: Result<(Hash, Client), String>) {
        let given = Some(loaded.as_ref().map(|(fingerprint, _)| *fingerprint).map_err(String::clone));
        if given == self.given {
            return;
        }
        // Whoever takes a failure logs it.
        if self.given.is_some() && loaded.is_ok() {
            tracing::info!(member = self.member, "loaded new credentials");
        }
        self.given = given;
        (self.deliver)(loaded.map(|(_, client)| client));
    }
}

/// Waits until the origin holds something other than `current`.
async fn next_profile(
    origin: &mut Origin,
    current: &Result<Profile, String>,
    doubted: &Notify,
    mut hangups: Hangups,
) -> Result<Profile, String> {
    // A renewal names the very bytes that it replaces.
    let renews = current.as_ref().is_ok_and(|profile| profile.token_ttl.is_some());
    let renewed_content = |origin: &Origin| origin.stored_in().filter(|_| renews).map(|stored_in| stored_in.content);
    let content = renewed_content(origin);
    loop {
        tokio::select! {
            () = origin.changed() => {}
            () = doubted.notified() => {
                origin.doubt();
                continue;
            }
            () = hangups.next() => origin.doubt(),
        }
        let next = Box::pin(origin.read()).await;
        if next != *current || renewed_content(origin) != content {
            return next;
        }
    }
}

fn time_left(expires: Timestamp) -> Option<Duration> {
    Duration::try_from(expires.duration_since(Timestamp::now())).ok()
}

/// A plugin may hand out the same token until close to its expiry, so it is asked ever more often.
fn refresh_after(left: Duration) -> Duration {
    left.saturating_sub(MARGIN).max(left / 2).max(PAUSE.initial)
}
