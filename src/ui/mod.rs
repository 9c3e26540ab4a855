//! The web page: `view` drawn as HTML. The browser gets one view at a time, filtered here, and asks for it again.
//!
//! Every value passes through `maud`, which escapes it. The script only swaps in what has changed.

mod definition;
mod fleet;
mod frame;
mod grid;
mod inventories;
mod member;
mod pages;
mod parts;
mod query;
mod scene;
mod server;
mod source;
#[cfg(test)]
mod tests;

pub use scene::{LoadState, Scene};
pub use server::serve;
