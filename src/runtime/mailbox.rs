//! A queue that keeps only the latest value for each key.
//!
//! Sending never waits, and a reader that stalls costs memory by key, not by event.
//! A second value for a key replaces the first and keeps its place in the queue.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::Notify;

use crate::model::lock;

/// Clones share the queue. Any number may send; one reads.
pub struct Mailbox<K, V>(Arc<Shared<K, V>>);

struct Shared<K, V> {
    queue: Mutex<Queue<K, V>>,
    filled: Notify,
}

struct Queue<K, V> {
    order: VecDeque<K>,
    values: HashMap<K, V>,
}

impl<K: Clone + Eq + Hash, V> Mailbox<K, V> {
    pub fn send(&self, key: K, value: V) {
        let mut queue = self.lock();
        if queue.values.insert(key.clone(), value).is_none() {
            queue.order.push_back(key);
        }
        self.0.filled.notify_one();
    }

    pub fn try_recv(&self) -> Option<(K, V)> {
        let mut queue = self.lock();
        let key = queue.order.pop_front()?;
        let value = queue.values.remove(&key)?;
        if queue.order.is_empty() && queue.values.capacity() > 8 {
            *queue = Queue::default();
        }
        Some((key, value))
    }

    /// Waits for the oldest entry. Cancelling the wait loses nothing.
    pub async fn recv(&self) -> (K, V) {
        loop {
            if let Some(entry) = self.try_recv() {
                return entry;
            }
            self.0.filled.notified().await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Queue<K, V>> {
        lock(&self.0.queue)
    }
}

impl<K, V> Default for Queue<K, V> {
    fn default() -> Self {
        Self { order: VecDeque::new(), values: HashMap::new() }
    }
}

impl<K, V> Default for Mailbox<K, V> {
    fn default() -> Self {
        Self(Arc::new(Shared { queue: Mutex::default(), filled: Notify::new() }))
    }
}

impl<K, V> Clone for Mailbox<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_newer_value_replaces_the_older_and_keeps_its_place() {
        let mailbox = Mailbox::default();
        for (key, value) in [("a", 1), ("b", 2), ("a", 3)] {
            mailbox.send(key, value);
        }
        assert_eq!([mailbox.recv().await, mailbox.recv().await], [("a", 3), ("b", 2)]);
        assert_eq!(mailbox.try_recv(), None);
    }
}
