//! Reads the host's objects: a source into its settings and its revision, and definitions into what
//! their instances need. It is pure, and the daemon and the CLI share it, so they cannot read one differently.
//!
//! ```text
//! fr, cfr ───── Plain ─────┬────────────────────────────┬─▶ Revision
//!                          └─ Templated + Gathered ─────┤
//! instance ──── Instance ──┬────────────────────────────┘
//! definitions ─ compile ─▶ Compiled
//! ```

mod cleanup;
mod cost;
mod definitions;
mod download;
mod entries;
mod gather;
mod instance;
pub mod names;
mod object;
mod plain;
mod references;
pub mod settings;
#[cfg(test)]
mod tests;

pub use cleanup::{Cleanup, Feeds, Spared};
pub use cost::Cost;
pub use definitions::{Compiled, DefinitionInput, DefinitionTexts, compile, template_kinds};
pub use download::{Download, Fetched, Login, data, unavailable};
pub use entries::{CheckedEntry, Origin};
pub use gather::{Archive, Gathered, Objects, Supplier, Supply};
pub use instance::Instance;
pub use object::{key_of, status_of};
pub use plain::{Plain, PlainContent, Templated};
pub use references::{Reference, check_scope, eligible, not_found};
