//! The objects that a source puts in one member.

use serde::{Deserialize, Serialize};

use super::ObjectKey;
use crate::api::LISTED_OBJECTS;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ObjectList {
    /// The first of them, in order.
    pub keys: Box<[ObjectKey]>,
    pub count: u32,
    /// False if rendering did not get as far as all of them.
    pub is_whole: bool,
}

impl ObjectList {
    /// `keys` must be in order.
    pub fn new<'a>(mut keys: impl Iterator<Item = &'a ObjectKey>, is_whole: bool) -> Self {
        let listed: Box<[ObjectKey]> = keys.by_ref().take(LISTED_OBJECTS).cloned().collect();
        Self { count: u32::try_from(listed.len() + keys.count()).unwrap_or(u32::MAX), keys: listed, is_whole }
    }
}
