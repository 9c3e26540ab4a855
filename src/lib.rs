//! The insides of the `fedsync` binary. No Rust API is offered: anything here may change.
//!
//! ```text
//! config, host watches ─▶ coordinator ── Assignment ─▶ worker ◀─▶ member API
//!    host API ◀─ writer ◀──┘   ▲──────── Report ─────────┘ (one per member)
//! ```
#![doc(hidden)]

pub mod api;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod definition;
pub mod host;
pub mod member;
pub mod model;
pub mod plan;
pub mod protocol;
pub mod recovery;
pub mod render;
pub mod rules;
pub mod runtime;
#[cfg(test)]
mod sim;
pub mod source;
pub mod telemetry;
pub mod view;
