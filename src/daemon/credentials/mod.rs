//! Makes clients out of kubeconfigs, Secrets and plugins, and keeps them current.
//!
//! An error here is shown in a status, so none quotes a credential or a plugin's output.

mod agent_token;
mod connection;
mod exec;
mod host;
mod loader;
mod origin;
mod profile;
mod renewal;
mod secret;
mod supply;
#[cfg(test)]
mod tests;

pub(super) use agent_token::AgentToken;
pub use exec::Terminal;
pub use host::{HostAccess, self_contained};
pub(super) use origin::check_listed;
pub use renewal::{SHORTEST_TTL, TokenGrant, request_token};
pub(super) use supply::Supply;
