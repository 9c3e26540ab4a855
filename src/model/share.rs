//! Keeps equal values once.

use std::sync::Arc;

/// Lets `value` use the memory of `last` if they are equal, and makes it the last otherwise.
pub fn share<T: PartialEq + ?Sized>(value: &mut Arc<T>, last: &mut Arc<T>) {
    if value == last { *value = last.clone() } else { *last = value.clone() }
}
