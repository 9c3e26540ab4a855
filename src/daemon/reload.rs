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
    in_use::InUse,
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

impl ConfigFile {
    pub fn open(path: PathBuf) -> anyhow::Result<Self> {
        let mut files = Files::default();
        let in_use = InUse::read_with(read(&path, &mut files)?.into(), &mut files);
        Ok(Self { path, files, config: watch::Sender::new(in_use) })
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
            let (path, current) = (self.path.clone(), self.config.borrow().config.clone());
            let (in_use, files) = blocking(move || reload(&path, current)).await;
            self.files = files;
            metrics.set_reload_successful(in_use.refusal.is_none());
            let (refusal, clusters) = (in_use.refusal.clone(), in_use.config.clusters.len());
            if *self.config.borrow() != in_use {
                self.config.send_replace(in_use);
            }
            match refusal {
                None => tracing::info!(clusters, "reloaded the config"),
                Some(error) => tracing::error!(error, "keeping the last good config"),
            }
        }
    }
}

/// The providers files are read anew also if `current` stands.
fn reload(path: &Path, current: Arc<Config>) -> (InUse, Files) {
    let mut files = Files::default();
    let outcome = read(path, &mut files).and_then(|config| {
        // Under another name, every copy would be someone else's.
        ensure!(
            config.federation == current.federation,
            "{}: federation: cannot change from {:?} to {:?} while fedsync runs",
            path.display(),
            current.federation,
            config.federation,
        );
        Ok(Arc::new(config))
    });
    let refusal = outcome.as_ref().err().map(|error| printable(&format!("{error:#}")));
    (InUse { refusal, ..InUse::read_with(outcome.unwrap_or(current), &mut files) }, files)
}

fn read(path: &Path, files: &mut Files) -> anyhow::Result<Config> {
    let bytes = files.read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(config::parse(&bytes, path)?)
}
