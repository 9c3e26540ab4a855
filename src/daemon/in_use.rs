//! The config that is in use, with the providers files that it names.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::files::Files;
use crate::config::{Config, Provider, parse_providers};

/// What a providers file holds, or why it cannot be used.
pub type Providers = Result<Vec<Provider>, String>;

/// The last good config.
#[derive(Clone, PartialEq)]
pub struct InUse {
    pub config: Arc<Config>,
    pub providers: BTreeMap<PathBuf, Arc<Providers>>,
    /// Why the file as it now stands is not used.
    pub refusal: Option<String>,
}

impl InUse {
    /// It blocks, if the config names a providers file.
    pub fn read(config: Arc<Config>) -> Self {
        Self::read_with(config, &mut Files::default())
    }

    pub(super) fn read_with(config: Arc<Config>, files: &mut Files) -> Self {
        let paths = config.inventories.iter().filter_map(|inventory| inventory.providers_file.as_ref());
        let mut read = |path: &PathBuf| match &config.providers_of_chart {
            Some((written, all)) if written == path => Ok(all.clone()),
            _ => providers(path, files),
        };
        let providers = paths.map(|path| (path.clone(), Arc::new(read(path)))).collect();
        Self { config, providers, refusal: None }
    }
}

fn providers(path: &Path, files: &mut Files) -> Providers {
    let bytes = files.read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    parse_providers(&bytes, path).map_err(|error| error.to_string())
}
