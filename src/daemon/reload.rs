//! Follows the config file, and keeps the last good config while the file is bad.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use tokio::sync::watch;

use super::{
    files::{Files, blocking},
    signals::Hangups,
};
use crate::{
    config::{self, Config},
    model::printable,
    telemetry::Metrics,
};

pub struct ConfigFile {
    path: PathBuf,
    files: Files,
    config: watch::Sender<InUse>,
}

/// The last good config.
#[derive(Clone, PartialEq)]
pub struct InUse {
    pub config: Arc<Config>,
    /// Why the file as it now stands is not used.
    pub refusal: Option<String>,
}

impl ConfigFile {
    pub fn open(path: PathBuf) -> anyhow::Result<Self> {
        let (config, files) = read(&path);
        Ok(Self { path, files, config: watch::Sender::new(InUse { config: Arc::new(config?), refusal: None }) })
    }

    pub fn subscribe(&self) -> watch::Receiver<InUse> {
        self.config.subscribe()
    }

    pub async fn follow(mut self, mut hangups: Hangups, metrics: &Metrics) -> Infallible {
        loop {
            tokio::select! {
                () = self.files.changed() => {}
                () = hangups.next() => {}
            }
            let outcome = self.reload().await;
            metrics.set_reload_successful(outcome.is_ok());
            let refusal = outcome.as_ref().err().map(|error| printable(&format!("{error:#}")));
            let config = outcome.as_ref().map_or_else(|_| self.config.borrow().config.clone(), Arc::clone);
            let in_use = InUse { config, refusal };
            if *self.config.borrow() != in_use {
                self.config.send_replace(in_use);
            }
            match outcome {
                Ok(config) => tracing::info!(clusters = config.clusters.len(), "reloaded the config"),
                Err(error) => tracing::error!(error = format!("{error:#}"), "keeping the last good config"),
            }
        }
    }

    async fn reload(&mut self) -> anyhow::Result<Arc<Config>> {
        let path = self.path.clone();
        let (config, files) = blocking(move || read(&path)).await;
        self.files = files;
        let (config, current) = (config?, self.config.borrow().config.clone());
        // Under another name, every copy would be someone else's.
        ensure!(
            config.federation == current.federation,
            "{}: federation: cannot change from {:?} to {:?} while fedsync runs",
            self.path.display(),
            current.federation,
            config.federation,
        );
        Ok(Arc::new(config))
    }
}

fn read(path: &Path) -> (anyhow::Result<Config>, Files) {
    let mut files = Files::default();
    let bytes = files.read(path).with_context(|| format!("cannot read {}", path.display()));
    (bytes.and_then(|bytes| Ok(config::parse(&bytes, path)?)), files)
}
