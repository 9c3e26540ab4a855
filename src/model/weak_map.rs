//! Finds a shared value by its key, for as long as somebody holds the value.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, Weak},
};

use super::lock::lock;

pub struct WeakMap<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K: Eq + Hash, V> WeakMap<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        lock(&self.0).get(key)?.upgrade()
    }

    pub fn insert(&self, key: K, value: &Arc<V>) {
        put(&mut lock(&self.0), key, value);
    }

    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut all = lock(&self.0);
        all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let value = Arc::new(make());
            put(&mut all, key, &value);
            value
        })
    }

    /// False does not show that any value is still held.
    pub fn is_unused(&self) -> bool {
        lock(&self.0).is_empty()
    }
}

fn put<K: Eq + Hash, V>(all: &mut HashMap<K, Weak<V>>, key: K, value: &Arc<V>) {
    if all.len() == all.capacity() {
        all.retain(|_, value| value.strong_count() > 0);
    }
    all.insert(key, Arc::downgrade(value));
}

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
