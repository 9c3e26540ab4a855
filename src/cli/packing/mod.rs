//! Makes a source, and the host objects that hold its content. `pack` and `import helm` both print one.

mod packed;
mod placement;
mod secrets;

pub use packed::{Packed, Scope, read_chart};
pub use placement::PlacementFlags;
pub use secrets::secret_texts;
