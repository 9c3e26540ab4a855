//! SimpleSchema: the compact way in which a definition describes an instance's `spec`.

mod check;
mod field;
mod markers;
mod openapi;
mod parse;
mod rules;
mod values;

pub(super) use check::check;
pub use check::{Violation, violations};
pub(super) use parse::parse;

pub(super) use field::{Field, Shape};
use field::{LIST_KEYS, LIST_TYPE};
pub(super) use openapi::instance_schema;
pub(super) use values::{fill, unknown_key};
