//! How a worker keeps what it remembers in an order that repeats.

use std::{
    collections::HashMap,
    hash::{BuildHasherDefault, DefaultHasher},
};

/// A map whose order depends on its keys alone, so that a seeded simulation repeats.
pub type Map<K, V> = HashMap<K, V, BuildHasherDefault<DefaultHasher>>;
