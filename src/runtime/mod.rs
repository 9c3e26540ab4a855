//! Requests, watches and mailboxes: what the drivers are made of.

mod client;
pub mod clock;
mod discovery;
mod link;
mod mailbox;
mod shear;
#[cfg(test)]
mod tests;
mod watch;

pub use client::*;
pub use link::*;
pub use mailbox::*;
pub use watch::*;
