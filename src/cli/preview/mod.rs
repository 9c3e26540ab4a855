//! What the daemon would make of some manifests, by the daemon's own code. `validate`, `render`,
//! `diff` and `rbac` all start here.

mod clusters;
mod contents;
mod draft;
mod labels;
mod library;
mod mask;
mod nulls;
mod offline;
mod scalars;
mod schema;
mod size;
mod templates;

pub use clusters::Clusters;
pub use contents::{ContentFlags, Contents, queries};
pub use draft::{Draft, Placement, describe, missing_hint};
pub use labels::{LabelUse, chooses, unlabelled};
pub use library::{Library, Role};
pub use mask::{MASK, masked};
pub use offline::Offline;
pub use scalars::check_scalars;
pub use size::{ANNOTATIONS_LIMIT, needs_server_side, too_large};
pub use templates::{HostTemplates, Unread};
