//! One CEL expression: parsed by the `cel` crate, then checked and run here.
//!
//! That crate's own evaluator has no cost limit, iterates maps in a random order and quotes values
//! in its errors. This one pays a [`Meter`] for all it does, keeps maps sorted, and names only
//! types and source text when it fails.

mod eval;
mod expression;
mod functions;
mod lower;
mod meter;
mod need;
mod node;
mod operators;
mod parse;
mod reads;
mod scan;
mod scope;
mod value;

pub(super) use expression::Expression;
pub(super) use functions::Pattern;
#[cfg(test)]
pub(super) use functions::{function_calls, function_names};
pub(super) use meter::Meter;
pub(super) use need::{Need, Needs};
pub(super) use parse::{RESERVED, parse};
pub(super) use reads::Read;
pub(super) use scan::{Piece, scan};
pub(super) use scope::{Allowance, Scope};
pub(super) use value::{Fault, Val, Variables, json_size};
