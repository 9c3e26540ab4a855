//! What the page is drawn from.

use jiff::Timestamp;
use maud::Markup;

use super::query::Query;
use crate::view::{Audience, Overview, SourceView, explain::ExplainInputs};

#[derive(Clone)]
pub struct Scene {
    /// What to call the host.
    pub host: String,
    /// The flags that a suggested command needs to reach it.
    pub host_flags: String,
    /// Set if the sources are those of one namespace.
    pub namespace: Option<String>,
    pub picture: LoadState,
}

#[derive(Clone)]
pub enum LoadState {
    Loading,
    /// The host has never been read, for this cause.
    Unread(String),
    /// The user may list no source.
    Forbidden,
    Read(Overview),
}

/// What one view is drawn from.
pub struct Context<'a> {
    pub scene: &'a Scene,
    pub overview: &'a Overview,
    pub query: &'a Query,
    pub now: Timestamp,
}

/// One view, without its frame.
pub struct View {
    pub title: String,
    pub body: Markup,
    /// False if what the URL names does not exist.
    pub is_found: bool,
}

impl View {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), body, is_found: true }
    }
}

impl Context<'_> {
    pub fn around(&self, source: &SourceView) -> ExplainInputs<'_> {
        ExplainInputs {
            definition: self.overview.definition_of(&source.key),
            members: Some(&self.overview.members).filter(|_| self.overview.audience() == Audience::Operator),
            config: None,
            host_flags: &self.scene.host_flags,
        }
    }
}
