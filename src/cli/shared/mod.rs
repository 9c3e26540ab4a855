//! What several subcommands need: the host, names for its objects, files, and the terminal.

pub mod account;
pub mod agent;
pub mod copies;
pub mod credentials;
pub mod files;
pub mod follower;
pub mod host;
pub mod host_check;
pub mod instance_kinds;
pub mod kinds;
pub mod roles;
pub mod service;
pub mod sources;
pub mod target;
pub mod terminal;
