//! Requests, watches and mailboxes: what the drivers are made of.

mod apis;
mod budget;
mod client;
pub mod clock;
mod connector;
mod depth;
mod discovery;
mod follow;
mod incoming;
mod link;
mod list;
mod mailbox;
mod offload;
mod page;
mod pool;
pub mod proxy;
mod queries;
mod refusals;
mod relist;
mod request;
#[cfg(test)]
mod tests;
mod transport;
mod watch;
mod web;
mod yaml;

pub use budget::*;
pub use client::*;
pub use follow::follow;
pub use link::*;
pub use list::Watch;
pub use mailbox::*;
pub use offload::*;
pub use queries::*;
pub use relist::Relist;
pub use request::*;
pub use watch::*;
pub use web::{NO_TLS, WebClient};
pub use yaml::as_yaml;
