//! What a person has annotated a `MemberCluster` with to keep changes out of its cluster.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::freezes;
use crate::{
    api::{FreezeStatus, marks},
    model::Meta,
};

#[derive(Clone, Default)]
pub struct Pauses {
    pub suspend: bool,
    pub drain: bool,
    pub freeze: Option<Arc<FreezeStatus>>,
    /// The annotations that say so.
    pub annotations: Map<String, Value>,
}

impl Pauses {
    pub fn read(member: &Value) -> Self {
        let keys = [marks::SUSPEND, marks::DRAIN, marks::FREEZE_UNTIL, marks::FREEZE_NOTE];
        Self {
            suspend: member.annotation(marks::SUSPEND) == Some("true"),
            drain: member.annotation(marks::DRAIN) == Some("true"),
            freeze: freezes::by_hand(member).map(Arc::new),
            annotations: keys
                .into_iter()
                .filter_map(|key| Some((key.into(), member.annotation(key)?.into())))
                .collect(),
        }
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.annotations.iter().all(|(key, value)| self.annotations.get(key) == Some(value))
    }
}
