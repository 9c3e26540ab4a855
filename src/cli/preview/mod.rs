//! What the daemon would make of some manifests, by the daemon's own code. `validate`, `render`
//! and `diff` all start here.

mod draft;
mod library;
mod mask;
mod nulls;
mod offline;
mod scalars;
mod schema;

pub use draft::{Clusters, Draft, Placement, describe};
pub use library::{Library, Role};
pub use mask::{MASK, masked};
pub use offline::Offline;
pub use scalars::check_scalars;
