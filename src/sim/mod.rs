//! The simulator: the real coordinator and workers against model API servers, in virtual time, from one seed.
//!
//! ```text
//! seed ─▶ script ─▶ people, troubles ─▶ model servers ◀─ network ◀─ fedsync
//!                         └─▶ timeline ─▶ oracle ◀─ every write, and the statuses at rest
//! ```
//!
//! It meets fedsync only at HTTP. docs/development.md says how to run it.

mod actions;
mod agents;
mod audit;
mod batch;
mod inventory;
mod links;
mod network;
mod oracle;
mod people;
mod process;
mod run;
mod server;
mod shipping;
mod specs;
mod stories;
mod tests;
mod timeline;
mod walk;
mod world;
