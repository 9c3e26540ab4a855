//! The values that all parts share: keys, hashes, stamps and failures.

mod apis;
mod extent;
mod failure;
mod hash;
mod inputs;
mod key;
mod lock;
mod name;
mod object;
mod object_list;
mod pods;
mod quantity;
mod resource;
mod share;
mod stamp;
mod uid;
mod weak_map;
mod zone;

pub use apis::*;
pub use extent::*;
pub use failure::*;
pub use hash::*;
pub use inputs::*;
pub use key::*;
pub use lock::lock;
pub use name::*;
pub use object::*;
pub use object_list::ObjectList;
pub use pods::*;
pub use quantity::*;
pub use resource::*;
pub use share::share;
pub use stamp::*;
pub use uid::*;
pub use weak_map::WeakMap;
pub use zone::time_zone;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Labels;

/// A member as selectors and expressions see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    pub name: String,
    /// Includes `fedsync.io/cluster`.
    pub labels: Labels,
}

/// The bounds of an exponential backoff.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    pub initial: Duration,
    pub max: Duration,
}

/// What the config file says about how to treat one member.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub qps: f64,
    pub burst: u32,
    pub retry: Retry,
    pub discovery_interval: Duration,
    pub max_deletes: usize,
}
