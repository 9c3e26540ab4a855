//! What a source's author wants, whatever its kind.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use compact_str::CompactString;

use crate::{
    api::{InstanceFederation, Settings},
    model::{Failure, GroupKind, Hash, Inputs},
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
    /// What its spec makes.
    pub own: Built,
    /// `None` stands for the default.
    pub past: Option<Box<Past>>,
    /// `None` stands for the default.
    pub revision_marks: Option<Box<RevisionMarks>>,
    /// The annotations of these names.
    pub retry: Option<Arc<str>>,
    pub approve: Option<Box<str>>,
    pub approve_deletes: Option<Box<str>>,
}

/// One revision of a source, or why there is none.
#[derive(Debug, Clone, Default)]
pub struct Built {
    pub content: Content,
    /// If the revision has charts: for each member that is to get it, the revision with those rendered.
    pub charted: Option<Box<Charted>>,
    /// What the last revision took from its templates or its definition.
    pub inputs: Inputs,
    /// Those of the last revision, sorted. For a source that is deleted before it has one, those that its spec names.
    pub kinds: Arc<[GroupKind]>,
}

/// What is known of a source's stored revisions.
#[derive(Debug, Default)]
pub struct Past {
    /// Those that [`super::wanted_revisions`] has asked for.
    pub revisions: BTreeMap<CompactString, PastRevision>,
    /// The one that a rollback puts in place of the source's own.
    pub target: Option<CompactString>,
    /// The `Revision::essence` that is stored for the revision which a rollback left. `None` until that is known.
    pub left_essence: Option<Option<Hash>>,
    /// It is not known yet whether the source's own revision can be stored.
    pub is_storing: bool,
    pub store_failure: Option<Failure>,
}

#[derive(Debug, Clone, Default)]
pub struct PastRevision {
    pub built: Built,
    /// Of the source, when it was stored.
    pub generation: i64,
    pub has_older_definition: bool,
}

/// The annotations of these names.
#[derive(Debug, Default, PartialEq)]
pub struct RevisionMarks {
    pub version: Option<String>,
    pub rollback: Option<String>,
    pub ignore_freeze: Option<String>,
}

pub type Charted = BTreeMap<Arc<str>, Content>;

#[derive(Debug, Clone, Default)]
pub enum Content {
    /// A template, the content or the definition has not been read yet.
    #[default]
    Unknown,
    Ready(Arc<Revision>),
    Failed(Box<Failure>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Lifecycle {
    #[default]
    Live,
    /// Being deleted, and it is not known yet whether its CRD is too. Holds why, if reading that failed.
    CheckingUninstall(Option<Box<Failure>>),
    Deleting,
    /// Being deleted along with its CRD, or with `--cascade=orphan`: every copy is orphaned.
    Uninstalling,
}

impl Spec {
    /// What members are to get: its own revision, or the one that it is rolled back to.
    pub fn wanted(&self) -> &Built {
        static UNKNOWN: LazyLock<Built> = LazyLock::new(Built::default);
        self.target().map_or(&self.own, |id| self.stored(id).map_or(&UNKNOWN, |past| &past.built))
    }

    /// The revision of [`Self::wanted`].
    pub fn revision(&self) -> Option<&Arc<Revision>> {
        self.wanted().revision()
    }

    /// The revision that a rollback asks for.
    pub fn target(&self) -> Option<&str> {
        self.past.as_ref()?.target.as_deref()
    }

    pub fn stored(&self, id: &str) -> Option<&PastRevision> {
        self.past.as_ref()?.revisions.get(id)
    }

    /// `historyLimit`; `None` if the settings cannot be read.
    pub fn revisions_kept(&self) -> Option<usize> {
        self.settings.as_ref().map(|settings| settings.revisions_kept())
    }

    pub fn is_suspended(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.suspend)
            || self.instance.as_ref().is_some_and(|instance| instance.suspend)
    }
}

impl Built {
    pub fn revision(&self) -> Option<&Arc<Revision>> {
        self.content.revision()
    }

    /// What this member is to be given.
    pub fn content_for(&self, member: &str) -> &Content {
        match self.revision() {
            Some(revision) if !revision.charts().is_empty() => {
                self.charted.as_ref().and_then(|charted| charted.get(member)).unwrap_or(&Content::Unknown)
            }
            _ => &self.content,
        }
    }

    /// The revisions that members are to be given. Until a chart has been rendered for one, there is none.
    pub fn ready_revisions(&self) -> impl Iterator<Item = &Arc<Revision>> {
        let charted = self.charted.iter().flat_map(|charted| charted.values()).filter_map(Content::revision);
        let (own, has_charts) = (self.revision(), self.revision().is_some_and(|it| !it.charts().is_empty()));
        own.filter(|_| !has_charts).into_iter().chain(charted.filter(move |_| has_charts))
    }
}

impl Content {
    pub fn revision(&self) -> Option<&Arc<Revision>> {
        if let Self::Ready(revision) = self { Some(revision) } else { None }
    }

    pub fn failed(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

impl From<Result<Revision, Failure>> for Content {
    fn from(built: Result<Revision, Failure>) -> Self {
        built.map_or_else(Self::failed, |revision| Self::Ready(Arc::new(revision)))
    }
}
