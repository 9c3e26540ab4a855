//! The insides of the `fedsync` binary. No Rust API is offered: anything here may change.
//!
//! ```text
//! config, host watches ─▶ coordinator ──── Order ────▶ worker ◀─▶ member API
//!    host API ◀─ writer ◀──┘   ▲──────── Report ─────────┘ (one per member)
//! ```
#![doc(hidden)]

mod agent;
mod api;
pub mod cli;
mod config;
mod content;
mod daemon;
mod definition;
mod fields;
mod host;
mod member;
mod model;
mod plan;
mod protocol;
mod recovery;
mod render;
mod rules;
mod runtime;
#[cfg(test)]
mod shape;
#[cfg(test)]
mod sim;
mod source;
mod telemetry;
mod ui;
mod view;
