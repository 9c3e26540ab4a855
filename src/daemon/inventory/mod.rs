//! Follows the inventories on the host, and says which clusters are members besides those of the config file.
//!
//! ```text
//! feeds ─▶ listings ─▶ sets of entries ─▶ discovered members ─▶ Membership, for the fleet
//!                                                    └────────▶ reports ─▶ MemberInventory objects
//! ```
//!
//! The registry wires these parts together. It is synchronous and is told the time. Each type of inventory has its
//! label and its reading in `formats`.

mod discovered;
mod driver;
mod entry;
mod entry_set;
mod feed;
mod formats;
mod listing;
mod membership;
mod object;
mod registry;
mod report;
mod reporter;
#[cfg(test)]
mod tests;

pub use driver::{Inventories, run, survey};
pub use membership::Membership;
