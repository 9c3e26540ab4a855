//! Finds the host's credentials as kubectl does, and falls back to the pod's.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    origin::Origin,
    profile::{self, Kubeconfig, Profile},
};
use crate::{
    config::Credentials,
    daemon::files::{Files, blocking},
    runtime::Client,
};

/// kube runs the host's plugin three times, with no timeout of its own.
const TIMEOUT: Duration = Duration::from_secs(60);

/// The connection to the host.
#[derive(Clone)]
pub struct HostAccess {
    pub client: Client,
    /// fedsync's own namespace.
    pub namespace: String,
}

impl HostAccess {
    /// Without `kubeconfig`: `KUBECONFIG`, `~/.kube/config`, then the pod's ServiceAccount.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, String> {
        let paths = kubeconfig.map_or_else(default_paths, |path| vec![path.into()]);
        let client = if paths.is_empty() {
            blocking(in_cluster).await?
        } else {
            let mut files = Files::default();
            let kubeconfigs: Result<Vec<_>, _> = paths.iter().map(|path| Kubeconfig::read(path, &mut files)).collect();
            let profile = Profile::select(&kubeconfigs?, context, true, &mut files)?.self_refreshing();
            let client = tokio::time::timeout(TIMEOUT, profile.client()).await;
            client.map_err(|_| format!("the exec plugin did not finish within {}s", TIMEOUT.as_secs()))??
        };
        let namespace = env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty());
        Ok(Self { namespace: namespace.unwrap_or_else(|| client.default_namespace().into()), client })
    }

    /// A client for a member, loaded once by the daemon's own rules.
    pub async fn member(&self, credentials: &Credentials) -> Result<Client, String> {
        let Some(mut origin) = Origin::new(credentials, &self.client, &self.namespace) else {
            return Ok(self.client.clone());
        };
        let profile = origin.read().await?;
        match &profile.plugin {
            Some(plugin) => profile.granted(&plugin.run().await?)?.client().await,
            None => profile.client().await,
        }
    }
}

/// Files in `KUBECONFIG` that do not exist are skipped, unless none does.
fn default_paths() -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<_> = env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if paths.is_empty() {
        paths.extend(env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists()));
    } else if paths.iter().any(|path| path.exists()) {
        paths.retain(|path| path.exists());
    }
    paths
}

fn in_cluster() -> Result<Client, String> {
    let config = kube::Config::incluster().map_err(|error| {
        format!("found no kubeconfig (--kubeconfig, KUBECONFIG, ~/.kube/config), and this is not a pod: {error}")
    })?;
    profile::client(config)
}
