//! Turns a source's `content` into objects: fetches it, unpacks it, and has helm render it. The daemon and the CLI
//! share all of it.
//!
//! ```text
//! repository, registry, Flux ─ fetch ─┐            ┌─ manifests ─▶ Bundle ─┐
//!                                     ├─▶ Files ───┤                       ├─▶ Revision
//! ConfigMaps, Secrets ────────────────┘            └─ chart ─────▶ Chart ──┘      │
//!                                      for each set of values and APIs: helm, twice ─▶ Bundle
//! ```

mod archive;
mod build;
mod digest;
mod fetch;
mod helm;
mod layout;
mod oci;
mod package;
mod print;
mod repository;
mod restore;
mod sandbox;
mod schema;
mod session;
mod stored;
#[cfg(test)]
mod tests;

pub use archive::{ARCHIVE_LIMIT, Files, UNPACKED_LIMIT};
pub use build::revision;
pub use digest::sha256;
pub use fetch::{FetchRequest, fetch};
pub use helm::Helm;
pub use layout::is_manifest;
pub use print::{Printer, Printing};
pub use restore::{Blueprints, CurrentSettings, RestoreInputs, Restored, restore};
pub use stored::{Material, RevisionIdentity, StoredRevision};
