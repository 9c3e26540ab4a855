//! Requests, watches and mailboxes: what the drivers are made of.

mod client;
pub mod clock;
mod depth;
mod discovery;
mod follow;
mod link;
mod list;
mod mailbox;
mod queries;
mod refusals;
mod request;
#[cfg(test)]
mod tests;
mod transport;
mod watch;
mod yaml;

pub use client::*;
pub use follow::follow;
pub use link::*;
pub use mailbox::*;
pub use queries::*;
pub use request::*;
pub use watch::*;
