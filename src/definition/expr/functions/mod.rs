//! The functions that expressions may call.
//!
//! The caller pays for reading text arguments and for the result. A function pays for anything
//! more, and does so first wherever its result can be much larger than its arguments.

mod collections;
mod convert;
mod encoding;
mod format;
mod function;
mod library;
mod math;
mod network;
mod ordered;
mod pattern;
mod strings;
mod time;

pub use collections::sort_by_key;
pub use function::Function;
use function::{Args, Evaluated, function, method, out_of_range};
pub use library::*;
pub use pattern::{Pattern, Search};

use super::value::Entries;
use super::{Fault, Meter, Val};
