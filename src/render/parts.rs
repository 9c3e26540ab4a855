//! What a plain source is made of besides its spec.

use std::{collections::BTreeSet, sync::Arc};

use super::{bundle::Bundle, chart::Chart, content::TemplateObject};
use crate::model::{Inputs, ObjectKey};

#[derive(Default)]
pub struct Parts {
    pub templates: Vec<Arc<TemplateObject>>,
    pub content: Content,
}

/// What `content` and `references` bring.
#[derive(Default)]
pub struct Content {
    pub bundles: Vec<Bundle>,
    pub charts: Vec<Chart>,
    /// The templates that are there only because a workload names them.
    pub referenced: BTreeSet<ObjectKey>,
    /// What decides which objects there are, and can change with no edit.
    pub inputs: Inputs,
    pub warnings: Vec<String>,
    /// The version of its first chart, or the revision of its first artifact.
    pub version: Option<String>,
}

impl Content {
    pub(super) fn is_empty(&self) -> bool {
        self.bundles.is_empty() && self.charts.is_empty() && self.referenced.is_empty() && self.inputs.is_empty()
    }
}
