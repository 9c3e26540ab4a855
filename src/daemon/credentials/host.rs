//! Finds the host's credentials as kubectl does, and falls back to the pod's.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::{Notify, mpsc};

use super::{
    Terminal, connection,
    loader::Loader,
    origin::Origin,
    profile::{Kubeconfig, Profile, Trust},
};
use crate::{
    config::Credentials,
    daemon::{
        files::{Files, blocking},
        signals::Hangups,
    },
    runtime::Client,
};

/// The connection to the host.
#[derive(Clone)]
pub struct HostAccess {
    pub client: Client,
    /// fedsync's own namespace.
    pub namespace: String,
}

impl HostAccess {
    /// Without `kubeconfig`: `KUBECONFIG`, `~/.kube/config`, then the pod's ServiceAccount.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>, terminal: Terminal) -> Result<Self, String> {
        let paths = kubeconfig.map_or_else(default_paths, |path| vec![path.into()]);
        let client = if paths.is_empty() {
            blocking(in_cluster).await?
        } else {
            kept_current(Origin::host(paths, context.map(String::from)), terminal).await?
        };
        let namespace = env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty());
        Ok(Self { namespace: namespace.unwrap_or_else(|| client.default_namespace()), client })
    }

    /// A client for a member, loaded once by the daemon's own rules.
    pub async fn member(&self, credentials: &Credentials) -> Result<Client, String> {
        let Some(mut origin) = Origin::new(credentials, &self.client, &self.namespace) else {
            return match credentials {
                Credentials::InCluster => Ok(self.client.clone()),
                Credentials::Agent => Err("it has an agent, so the host holds no credentials for it".into()),
                Credentials::Missing(failure) => Err(failure.message.to_string()),
                _ => Err("its inventory has not answered".into()),
            };
        };
        let profile = origin.read().await?;
        match &profile.plugin {
            Some(plugin) => profile.granted(&plugin.run(Terminal::attached()).await?)?.client().await,
            None => profile.client().await,
        }
    }
}

/// A client for a kubeconfig that runs nothing and names no file.
pub async fn self_contained(kubeconfig: &[u8]) -> Result<Client, String> {
    let kubeconfig = Kubeconfig::parse(kubeconfig, "the kubeconfig", Path::new(""))?;
    Profile::select(&[kubeconfig], None, Trust::Secret, &mut Files::default())?.client().await
}

/// The first client that `origin` gives. From then on a task of its own puts new credentials into it.
async fn kept_current(origin: Origin, terminal: Terminal) -> Result<Client, String> {
    let ((sender, mut clients), refused) = (mpsc::unbounded_channel(), Arc::new(Notify::new()));
    let mut loader = Loader::new(None, refused.clone(), Hangups::none(), terminal, move |it| drop(sender.send(it)));
    let mut loading = Box::pin(async move { loader.follow(origin, None).await });
    let first = tokio::select! {
        never = &mut loading => match never {},
        Some(first) = clients.recv() => first?,
    };
    let client = first.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                never = &mut loading => match never {},
                () = client.unauthorized() => refused.notify_one(),
                Some(next) = clients.recv() => match next {
                    Ok(next) => client.take_credentials(&next),
                    Err(error) => tracing::warn!(error, "cannot load the host's credentials again; the old ones stand"),
                },
            }
        }
    });
    Ok(first)
}

/// Files in `KUBECONFIG` that do not exist are skipped, unless none does.
fn default_paths() -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<_> = env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if paths.is_empty() {
        paths.extend(env::home_dir().map(|stored_in| stored_in.join(".kube/config")).filter(|path| path.exists()));
    } else if paths.iter().any(|path| path.exists()) {
        paths.retain(|path| path.exists());
    }
    paths
}

/// kube reads the pod's token and certificate authority again as they change.
fn in_cluster() -> Result<Client, String> {
    let config = kube::Config::incluster().map_err(|error| {
        format!("found no kubeconfig (--kubeconfig, KUBECONFIG, ~/.kube/config), and this is not a pod: {error}")
    })?;
    connection::client(config)
}
