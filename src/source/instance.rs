//! An instance of a definition.

use serde_json::Value;

use super::{definitions::Compiled, object::parse};
use crate::{
    api::InstanceFederation,
    model::{Failure, SourceKey, canonical},
    render::{Revision, visible_part},
};

/// All that an instance's author decides. Two versions of an object that read as equal differ only
/// in status or bookkeeping, and call for no new revision.
#[derive(Debug, Clone, PartialEq)]
pub struct Instance {
    /// What expressions see of it, as JSON.
    visible: Box<[u8]>,
    federation: Result<Option<Box<InstanceFederation>>, Box<Failure>>,
}

impl Instance {
    pub fn read(object: &Value) -> Self {
        let named = |failure: Failure| Failure::new(failure.reason, format!("spec.federation: {}", failure.message));
        Self {
            visible: canonical(&visible_part(object)).into(),
            federation: parse(&object["spec"]["federation"]).map_err(|failure| Box::new(named(failure))),
        }
    }

    /// For one whose spec is not even read.
    pub fn refused(failure: Failure) -> Self {
        Self { visible: Box::default(), federation: Err(failure.into()) }
    }

    /// Its own `spec.federation`. One that cannot be read is `None`, and fails [`Self::revision`].
    pub fn federation(&self) -> Option<&InstanceFederation> {
        self.federation.as_ref().ok()?.as_deref()
    }

    pub fn revision(&self, key: &SourceKey, definition: &Compiled) -> Result<Revision, Failure> {
        if let Err(failure) = &self.federation {
            return Err(Failure::clone(failure));
        }
        Revision::instance(key, &definition.blueprint, &self.visible())
    }

    /// What expressions see of it.
    pub fn visible(&self) -> Value {
        serde_json::from_slice(&self.visible).unwrap_or_default()
    }
}
