//! How a worker keeps what it remembers small, and in an order that repeats.

use std::{
    collections::HashMap,
    hash::{BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

/// A map whose order depends on its keys alone, so that a seeded simulation repeats.
pub type Map<K, V> = HashMap<K, V, BuildHasherDefault<DefaultHasher>>;

/// Lets `value` use the memory of `last` if they are equal, and makes it the last otherwise.
pub fn share<T: PartialEq + ?Sized>(value: &mut Arc<T>, last: &mut Arc<T>) {
    if value == last { *value = last.clone() } else { *last = value.clone() }
}
