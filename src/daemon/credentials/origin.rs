//! Where a cluster's kubeconfig is kept, and when that has changed.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{
    profile::{Kubeconfig, Profile, Trust},
    renewal::KubeconfigSecret,
    secret::{KeyValue, SecretKey},
};
use crate::{
    config::{Credentials, KUBECONFIG_KEY, ListedKubeconfig},
    daemon::files::{Files, blocking},
    runtime::Client,
};

pub struct Origin {
    place: Place,
    context: Option<String>,
    trust: Trust,
    /// What the last read took from disk.
    files: Files,
}

enum Place {
    File(PathBuf),
    /// `server` is set by the first read.
    Host {
        paths: Vec<PathBuf>,
        server: Option<Value>,
    },
    Secret {
        secret: Box<SecretKey>,
        latest: Option<KeyValue>,
    },
    Listed {
        kubeconfig: Arc<ListedKubeconfig>,
        host: Client,
    },
}

impl Origin {
    /// None if there is no kubeconfig to read.
    pub fn new(credentials: &Credentials, host: &Client, own_namespace: &str) -> Option<Self> {
        let (place, context, trust) = match credentials {
            Credentials::InCluster | Credentials::Agent | Credentials::Awaited | Credentials::Missing(_) => {
                return None;
            }
            Credentials::Listed(kubeconfig) => {
                let trust = Trust::Entry { allow_exec: kubeconfig.allow_exec };
                (Place::Listed { kubeconfig: kubeconfig.clone(), host: host.clone() }, &None, trust)
            }
            Credentials::Kubeconfig { path, context } => (Place::File(path.clone()), context, Trust::Full),
            Credentials::Secret { namespace, name, key, context, allow_exec } => {
                let namespace = namespace.as_deref().unwrap_or(own_namespace);
                let secret = Box::new(SecretKey::new(host.clone(), namespace, name, key));
                (Place::Secret { secret, latest: None }, context, if *allow_exec { Trust::Full } else { Trust::Secret })
            }
        };
        Some(Self { place, context: context.clone(), trust, files: Files::default() })
    }

    /// The host's kubeconfigs, of which the first that has a name wins.
    pub fn host(paths: Vec<PathBuf>, context: Option<String>) -> Self {
        Self { place: Place::Host { paths, server: None }, context, trust: Trust::Full, files: Files::default() }
    }

    pub async fn read(&mut self) -> Result<Profile, String> {
        match &mut self.place {
            Place::Host { paths, .. } => {
                let paths = paths.clone();
                let name = paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ");
                let read = move |files: &mut Files| Kubeconfig::read_all(&paths, files);
                let profile = self.select(name, read).await?;
                self.stay_with_host(profile)
            }
            Place::File(path) => {
                let path = path.clone();
                self.select(path.display().to_string(), move |files| Ok(vec![Kubeconfig::read(&path, files)?])).await
            }
            Place::Secret { secret, latest } => {
                let content = match latest {
                    Some(content) => content.clone(),
                    None => latest.insert(secret.next().await).clone(),
                };
                let name = secret.name.clone();
                self.select(name.clone(), move |_| Ok(vec![Kubeconfig::parse(&content?, &name, Path::new(""))?])).await
            }
            Place::Listed { kubeconfig, .. } => {
                let kubeconfig = kubeconfig.clone();
                blocking(move || read_listed(&kubeconfig)).await
            }
        }
    }

    /// The Secret that the last read was of, if fedsync may put a renewed token into it.
    pub fn stored_in(&self) -> Option<KubeconfigSecret> {
        match &self.place {
            Place::Secret { secret, latest: Some(Ok(content)) } => Some(secret.stored_in(content.as_slice().into())),
            Place::Listed { kubeconfig, host } => {
                let ((namespace, name), content) = (kubeconfig.secret.clone()?, kubeconfig.content.clone());
                Some(KubeconfigSecret { host: host.clone(), namespace, name, key: KUBECONFIG_KEY.into(), content })
            }
            _ => None,
        }
    }

    /// Waits until another read may give something else. Cancelling the wait loses nothing.
    pub async fn changed(&mut self) {
        let Place::Secret { secret, latest } = &mut self.place else { return self.files.changed().await };
        tokio::select! {
            content = secret.next() => *latest = Some(content),
            () = self.files.changed() => {}
        }
    }

    /// Stops relying on the watch of a Secret to be alive.
    pub fn doubt(&mut self) {
        if let Place::Secret { secret, .. } = &mut self.place {
            secret.restart();
        }
    }

    /// Another host has other sources, so `kubectl config use-context` must not move a running process to it.
    fn stay_with_host(&mut self, profile: Profile) -> Result<Profile, String> {
        let (context, address) = profile.target();
        self.context = Some(context.into());
        if let Place::Host { server, .. } = &mut self.place
            && server.get_or_insert_with(|| address.clone()) != address
        {
            return Err("the kubeconfig now names another server; restart fedsync to use that".into());
        }
        Ok(profile)
    }

    async fn select(
        &mut self,
        name: String,
        kubeconfigs: impl FnOnce(&mut Files) -> Result<Vec<Kubeconfig>, String> + Send + 'static,
    ) -> Result<Profile, String> {
        let (context, trust) = (self.context.clone(), self.trust);
        let (profile, files) = blocking(move || {
            let mut files = Files::default();
            let profile = kubeconfigs(&mut files).and_then(|kubeconfigs| {
                Profile::select(&kubeconfigs, context.as_deref(), trust, &mut files)
                    .map_err(|error| format!("{name}: {error}"))
            });
            (profile, files)
        })
        .await;
        self.files = files;
        profile
    }
}

/// What is wrong with an entry's kubeconfig, as far as that shows without running or asking anything.
pub fn check_listed(kubeconfig: &ListedKubeconfig) -> Result<(), String> {
    read_listed(kubeconfig)?.check().map_err(|error| format!("{}: {error}", kubeconfig.name))
}

fn read_listed(ListedKubeconfig { name, content, allow_exec, .. }: &ListedKubeconfig) -> Result<Profile, String> {
    let (kubeconfig, trust) =
        (Kubeconfig::parse(content, name, Path::new(""))?, Trust::Entry { allow_exec: *allow_exec });
    let profile = Profile::select(&[kubeconfig], None, trust, &mut Files::default());
    let is_signed =
        |profile: Profile| if profile.is_anonymous() { Err("the user has no credentials".into()) } else { Ok(profile) };
    profile.and_then(is_signed).map_err(|error| format!("{name}: {error}"))
}
