//! What is read alike from every kind of host object.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    api::Reason,
    model::{Failure, Meta, SourceKey, kind_of},
};

pub fn key_of(object: &Value) -> SourceKey {
    SourceKey::new(kind_of(object), object.namespace(), object.name())
}

/// A status that cannot be read counts as none, so one odd object hides no other.
pub fn status_of<T: DeserializeOwned + Default>(object: &Value) -> T {
    T::deserialize(&object["status"]).unwrap_or_default()
}

/// Reads a spec, naming the field that is at fault.
pub(super) fn parse<T: DeserializeOwned>(raw: &Value) -> Result<T, Failure> {
    serde_path_to_error::deserialize(raw).map_err(|error| Failure::new(Reason::Invalid, error.to_string()))
}
