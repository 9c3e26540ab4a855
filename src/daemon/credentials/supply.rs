//! Keeps one worker supplied with a client, and gives it a new one only if the credentials differ.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{HostAccess, origin::Origin, profile::Profile};
use crate::{
    config::{ClusterConfig, Credentials},
    daemon::signals::Hangups,
    member::Access,
    model::{Hash, Retry},
    recovery::Backoff,
    runtime::Client,
};

/// The bounds of the pause between loads, while a plugin fails or the member refuses what it gives.
const PAUSE: Retry = Retry { initial: Duration::from_secs(1), max: Duration::from_secs(30) };
/// How long before their expiry credentials are replaced.
const MARGIN: Duration = Duration::from_secs(60);

/// The channels between the fleet, a member's credentials task and its worker. Clones share them.
#[derive(Clone)]
pub struct Supply {
    entry: watch::Sender<ClusterConfig>,
    access: watch::Sender<Option<Access>>,
    reload: Arc<Notify>,
}

impl Supply {
    pub fn new(entry: &ClusterConfig) -> Self {
        Self { entry: watch::Sender::new(entry.clone()), access: watch::Sender::new(None), reload: Arc::default() }
    }

    pub fn access(&self) -> watch::Receiver<Option<Access>> {
        self.access.subscribe()
    }

    pub fn reload(&self) -> Arc<Notify> {
        self.reload.clone()
    }

    /// New tuning reaches the worker without a new epoch.
    pub fn configure(&self, entry: &ClusterConfig) {
        self.entry.send_replace(entry.clone());
        self.access.send_if_modified(|access| {
            let stale = access.as_mut().filter(|access| access.tuning != entry.tuning);
            stale.map(|access| access.tuning = entry.tuning.clone()).is_some()
        });
    }

    /// Runs until it is aborted.
    pub async fn run(self, host: HostAccess, hangups: Hangups) {
        let mut entry = self.entry.subscribe();
        let mut loader = Loader { supply: self, hangups, given: None };
        loop {
            let credentials = entry.borrow_and_update().credentials.clone();
            tokio::select! {
                never = loader.follow(&credentials, &host) => match never {},
                _ = entry.wait_for(|entry| entry.credentials != credentials) => {}
            }
        }
    }
}

struct Loader {
    supply: Supply,
    hangups: Hangups,
    /// The fingerprint of what the worker has, or the error that it was given.
    given: Option<Result<Hash, String>>,
}

impl Loader {
    async fn follow(&mut self, credentials: &Credentials, host: &HostAccess) -> Infallible {
        let Some(mut origin) = Origin::new(credentials, &host.client, &host.namespace) else {
            self.give(Ok((Hash::default(), host.client.clone())));
            return std::future::pending().await;
        };
        let mut profile = origin.read().await;
        let (doubted, hangups) = (Notify::new(), self.hangups.clone());
        loop {
            profile = tokio::select! {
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
            let due = match self.load(profile).await {
                Ok(expiry) => {
                    expires = expiry;
                    expires.map(|expires| time_left(expires).map_or(pause, refresh_after))
                }
                Err(error) => match expires.and_then(time_left) {
                    Some(left) => {
                        let member = self.name();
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
            self.supply.reload.notified().now_or_never();
            let loaded = Instant::now();
            let asked = async {
                self.supply.reload.notified().await;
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
            let grant = plugin.run().await?;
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
        // The worker logs a failure, with the rest of the member's state.
        if self.given.is_some() && loaded.is_ok() {
            tracing::info!(member = self.name(), "loaded new credentials");
        }
        self.given = given;
        self.supply.access.send_modify(|access| {
            *access = Some(Access {
                client: loaded.map(|(_, client)| client),
                epoch: access.as_ref().map_or(1, |access| access.epoch + 1),
                tuning: self.supply.entry.borrow().tuning.clone(),
            });
        });
    }

    fn name(&self) -> String {
        self.supply.entry.borrow().cluster.name.clone()
    }
}

/// Waits until the origin holds something other than `current`.
async fn next_profile(
    origin: &mut Origin,
    current: &Result<Profile, String>,
    doubted: &Notify,
    mut hangups: Hangups,
) -> Result<Profile, String> {
    loop {
        tokio::select! {
            () = origin.changed() => {}
            () = doubted.notified() => {
                origin.doubt();
                continue;
            }
            () = hangups.next() => origin.doubt(),
        }
        let next = origin.read().await;
        if next != *current {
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
