//! The work on stored revisions that the driver does: storing, loading and deleting one.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
};

use serde_json::Value;

use super::secrets::RevisionStore;
use crate::{
    content::{
        Blueprints, CurrentSettings, Material, RestoreInputs, Restored, RevisionIdentity, StoredRevision, restore,
    },
    model::{Failure, Hash, Inputs, ObjectKey, Refusal, SourceKey},
    runtime::{Client, Offload},
    source::Objects,
};

/// About how many times its stored size a revision takes while it is packed or unpacked.
const UNPACKING: usize = 20;

/// A revision that is to be stored.
pub struct Snapshot {
    pub label: RevisionIdentity,
    pub essence: Hash,
    pub generation: i64,
    pub inputs: Inputs,
    pub material: Arc<Material>,
}

pub struct HistoryJob {
    pub revision_store: Arc<RevisionStore>,
    pub source: SourceKey,
    pub task: HistoryTask,
}

pub enum HistoryTask {
    /// With the names of the source's Secrets that exist.
    Store(Arc<Snapshot>, BTreeSet<Box<str>>),
    Load(Box<Load>),
    Delete {
        uid: Arc<str>,
        name: Box<str>,
    },
}

pub struct Load {
    pub label: RevisionIdentity,
    /// The source holds the other end for as long as it waits for this very load.
    pub ticket: Weak<()>,
    pub current_settings: CurrentSettings,
    pub secrets: Objects,
    pub blueprints: Blueprints,
}

pub enum Done {
    /// With the metadata of the Secrets.
    Stored(Arc<Snapshot>, Result<Vec<Value>, Failure>),
    Loaded(Weak<()>, Result<Loaded, Failure>),
    Deleted {
        uid: Arc<str>,
        name: Box<str>,
        result: Result<(), Refusal>,
    },
}

pub enum Loaded {
    /// It takes these Secrets, and was not given all of them.
    Needs(Vec<ObjectKey>),
    Built {
        restored: Box<Restored>,
        generation: i64,
        inputs: Inputs,
    },
}

impl HistoryJob {
    pub async fn run(self, client: &Client, offload: &Offload) -> Done {
        let Self { revision_store, source, task } = self;
        match task {
            HistoryTask::Store(snapshot, present) => {
                let (own, budget) = (snapshot.clone(), offload.budget().clone());
                let pack = move || own.material.pack(own.label.clone(), own.generation, own.inputs.clone(), &budget);
                let written = match offload.run(source.namespace(), UNPACKING * snapshot.material.bytes(), pack).await {
                    Ok(files) => {
                        revision_store.write(client, (&snapshot.label, snapshot.essence), &files, &present).await
                    }
                    Err(failure) => Err(failure),
                };
                Done::Stored(snapshot, written)
            }
            HistoryTask::Load(load) => {
                Done::Loaded(load.ticket.clone(), load.run(revision_store, source, client, offload).await)
            }
            HistoryTask::Delete { uid, name } => {
                Done::Deleted { result: revision_store.delete(client, &name).await, uid, name }
            }
        }
    }
}

impl Load {
    async fn run(
        self,
        revision_store: Arc<RevisionStore>,
        source: SourceKey,
        client: &Client,
        offload: &Offload,
    ) -> Result<Loaded, Failure> {
        let mut files = revision_store.read(client, &self.label).await?.into_iter();
        let (peak, budget) =
            (UNPACKING * files.as_slice().iter().map(Vec::len).sum::<usize>(), offload.budget().clone());
        let key = source.clone();
        let build = move || {
            let Self { label, current_settings, secrets, blueprints, .. } = &self;
            let stored = files.next().and_then(|first| StoredRevision::read(&first));
            let stored = stored.filter(|stored| stored.label == *label).ok_or_else(|| revision_store.damaged(label))?;
            let needs = stored.secrets();
            if !needs.iter().all(|key| secrets.iter().any(|secret| secret.key() == key)) {
                return Ok(Loaded::Needs(needs));
            }
            let (generation, inputs) = (stored.generation, stored.inputs.clone());
            let around = RestoreInputs { source: &source, current_settings, secrets, blueprints, budget: &budget };
            Ok(Loaded::Built { restored: restore(stored, files.collect(), &around)?.into(), generation, inputs })
        };
        offload.run(key.namespace(), peak, build).await
    }
}
