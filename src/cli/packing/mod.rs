//! Makes a source, and the host objects that hold its content. `pack` and `import helm` both print one.

mod packed;
mod placement;
mod secrets;
mod taint;
mod values;

pub use packed::{Installation, Origin, Packed, Scope, read_chart};
pub use placement::PlacementFlags;
