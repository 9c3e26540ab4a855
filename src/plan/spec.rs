//! What a source's author wants, whatever its kind.

use std::sync::Arc;

use crate::{
    api::{InstanceFederation, Settings},
    model::{Failure, GroupKind, Inputs},
    render::Revision,
    source::Cleanup,
};

#[derive(Debug, Default)]
pub struct Spec {
    pub generation: i64,
    /// Without what only rendering needs. An instance has its definition's. `None` if they cannot be read.
    pub settings: Option<Arc<Settings>>,
    /// An instance's own `spec.federation`.
    pub instance: Option<Box<InstanceFederation>>,
    pub cleanup: Cleanup,
    pub content: Content,
    /// What the last revision took from its templates or its definition.
    pub inputs: Inputs,
    /// Those of the last revision, sorted. For a source that is deleted before it has one, those that its spec names.
    pub kinds: Arc<[GroupKind]>,
    /// The annotations of these names.
    pub retry: Option<Arc<str>>,
    pub approve: Option<Box<str>>,
    pub approve_deletes: Option<Box<str>>,
}

#[derive(Debug, Clone, Default)]
pub enum Content {
    /// A template or the definition has not been read yet.
    #[default]
    Unknown,
    Ready(Arc<Revision>),
    Failed(Box<Failure>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Life {
    #[default]
    Live,
    /// Being deleted, and it is not known yet whether its CRD is too. Holds why, if reading that failed.
    CheckingUninstall(Option<Box<Failure>>),
    Deleting,
    /// Being deleted along with its CRD, or with `--cascade=orphan`: every copy is orphaned.
    Uninstalling,
}

impl Spec {
    pub fn revision(&self) -> Option<&Arc<Revision>> {
        match &self.content {
            Content::Ready(revision) => Some(revision),
            _ => None,
        }
    }

    pub fn is_suspended(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.suspend)
            || self.instance.as_ref().is_some_and(|instance| instance.suspend)
    }
}

impl Content {
    pub fn failed(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

impl From<Result<Revision, Failure>> for Content {
    fn from(built: Result<Revision, Failure>) -> Self {
        built.map_or_else(Self::failed, |revision| Self::Ready(Arc::new(revision)))
    }
}
