//! Sets a manifest beside a live object, field by field: which values differ, what else is there, and whose it is.
//!
//! Values say whether a copy is right. `managedFields` only say who put a field there, and how the items of a
//! list are told apart, so no schema is needed.

mod adoption;
mod claims;
mod compare;
mod extract;
mod kinds;
mod managers;
mod nulls;
mod path;
mod set;
#[cfg(test)]
mod tests;

pub use adoption::take_over;
pub use compare::{Comparison, Extra, Origin, compare, compare_pruned, has_empty_container, may_hide_filling};
pub use extract::extract;
pub use kinds::AtCreation;
pub use managers::{Managers, Role};
pub use nulls::{drop_known_nulls, drop_pruned_nulls};
pub use path::Path;
