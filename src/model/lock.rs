//! Locks a mutex without a way to fail.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A task that panics ends the process, so poisoning has nothing to protect.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
