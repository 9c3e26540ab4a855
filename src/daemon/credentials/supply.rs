//! Keeps one worker supplied with a client, and gives it a new one only if the credentials differ.

use std::sync::Arc;

use tokio::sync::{Notify, watch};

use super::{HostAccess, Terminal, loader::Loader, origin::Origin, renewal::Renewer};
use crate::{
    api::Reason,
    config::{ClusterConfig, Credentials},
    daemon::signals::Hangups,
    member::MemberAccess,
    model::{Failure, Scope},
    runtime::Client,
    telemetry::Metrics,
};

/// The channels between the fleet, a member's credentials task and its worker. Clones share them.
#[derive(Clone)]
pub struct Supply {
    entry: watch::Sender<ClusterConfig>,
    access: watch::Sender<Option<MemberAccess>>,
    reload: Arc<Notify>,
}

impl Supply {
    pub fn new(entry: &ClusterConfig) -> Self {
        Self { entry: watch::Sender::new(entry.clone()), access: watch::Sender::new(None), reload: Arc::default() }
    }

    pub fn access(&self) -> watch::Receiver<Option<MemberAccess>> {
        self.access.subscribe()
    }

    pub fn reload(&self) -> Arc<Notify> {
        self.reload.clone()
    }

    /// New tuning reaches the worker without a new epoch.
    pub fn configure(&self, entry: &ClusterConfig) {
        if *self.entry.borrow() == *entry {
            return;
        }
        self.entry.send_replace(entry.clone());
        self.access.send_if_modified(|access| {
            let stale = access.as_mut().filter(|access| access.tuning != entry.tuning);
            stale.map(|access| access.tuning = entry.tuning.clone()).is_some()
        });
    }

    /// Runs until it is aborted.
    pub async fn run(self, host: HostAccess, hangups: Hangups, metrics: Metrics) {
        let mut entry = self.entry.subscribe();
        let name = entry.borrow().cluster.name.clone();
        let unavailable = |why| Failure::scoped(Reason::CredentialsUnavailable, Scope::Cluster, why);
        let deliver = |client: Result<Client, String>| self.give(client.map_err(unavailable), &host.client);
        let mut renewer = Renewer::new(name.clone(), metrics);
        let mut loader = Loader::new(Some(name), self.reload(), hangups, Terminal::NONE, deliver);
        loop {
            let credentials = entry.borrow_and_update().credentials.clone();
            let follow = async {
                match (Origin::new(&credentials, &host.client, &host.namespace), &credentials) {
                    (Some(origin), _) => return loader.follow(origin, Some(&mut renewer)).await,
                    (None, Credentials::Missing(failure)) => {
                        loader.forget();
                        self.give(Err(Failure::clone(failure)), &host.client);
                    }
                    (None, Credentials::InCluster) => loader.share(&host.client),
                    (None, _) => {}
                }
                renewer.run(None, None).await
            };
            tokio::select! {
                never = follow => match never {},
                _ = entry.wait_for(|entry| entry.credentials != credentials) => {}
            }
        }
    }

    fn give(&self, client: Result<Client, Failure>, host: &Client) {
        let is_shared = client.as_ref().is_ok_and(|client| client.is(host));
        self.access.send_modify(|access| {
            let epoch = access.as_ref().map_or(1, |access| access.epoch + 1);
            *access = Some(MemberAccess { client, epoch, is_shared, tuning: self.entry.borrow().tuning.clone() });
        });
    }
}
