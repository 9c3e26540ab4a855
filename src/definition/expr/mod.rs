//! One CEL expression: parsed by the `cel` crate, then checked and run here.
//!
//! That crate's own evaluator has no cost limit, iterates maps in a random order and quotes values
//! in its errors. This one pays a [`Meter`] for all it does, keeps maps sorted, and names only
//! types and source text when it fails.

mod eval;
mod functions;
mod lower;
mod meter;
mod need;
mod node;
mod operators;
mod parse;
mod reads;
mod scan;
mod value;

use std::collections::BTreeMap;

pub(super) use functions::Pattern;
#[cfg(test)]
pub(super) use functions::{function_calls, function_names};
pub(super) use meter::{Fault, Meter};
pub(super) use need::{Need, Needs};
pub(super) use parse::{RESERVED, parse};
pub(super) use reads::Read;
pub(super) use scan::{Piece, scan};
pub(super) use value::{Val, json_size};

use super::{Error, excerpt, limits};
use node::Node;

/// The values of the variables. One that is absent is missing data.
pub(super) type Variables<'a> = BTreeMap<&'a str, Val>;

/// What the expressions of one definition or template have used up at compile time.
#[derive(Default)]
pub(super) struct Allowance {
    bytes: usize,
    patterns: usize,
}

/// Where an expression stands.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub variables: &'a [&'a str],
    /// Whether `omit()` has a field to remove here.
    pub omit: bool,
    /// Whether the result goes into a Secret, so that the source text may be part of one.
    pub confidential: bool,
}

impl<'a> Scope<'a> {
    pub fn of(variables: &'a [&'a str]) -> Self {
        Self { variables, omit: false, confidential: false }
    }
}

/// Why an expression does not compile. `detail` may quote arbitrary source text.
#[derive(Debug)]
pub(super) struct Refusal {
    pub problem: String,
    detail: Option<String>,
}

impl Refusal {
    fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), detail: None }
    }

    fn detail(self, detail: &str) -> Self {
        Self { detail: Some(excerpt(detail)), ..self }
    }

    pub fn describe(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{} {detail}", self.problem),
            None => self.problem.clone(),
        }
    }
}

/// A compiled expression.
#[derive(Debug)]
pub(super) struct Expression {
    /// The field and the source text, as errors show them.
    place: Box<str>,
    root: Node,
}

impl Expression {
    /// Compiles `source`, the text between `${` and `}` in `field`.
    pub fn compile(source: &str, field: &str, scope: Scope<'_>, allowance: &mut Allowance) -> Result<Self, Error> {
        let place = if scope.confidential && parse::dotted_path(source).is_none() {
            format!("{field}: ${{...}}")
        } else {
            format!("{field}: ${{{}}}", excerpt(source.trim()))
        };
        match Self::lower(source, scope, allowance) {
            Ok(root) => Ok(Self { place: place.into(), root }),
            Err(refusal) if scope.confidential => {
                Err(Error::at(field, format_args!("{} (text meant for a Secret is not shown)", refusal.problem)))
            }
            Err(refusal) => Err(Error::at(place, refusal.describe())),
        }
    }

    fn lower(source: &str, scope: Scope<'_>, allowance: &mut Allowance) -> Result<Node, Refusal> {
        allowance.bytes += source.len();
        if allowance.bytes > limits::TOTAL_EXPRESSION_BYTES && source.len() <= limits::EXPRESSION_BYTES {
            let limit = limits::TOTAL_EXPRESSION_BYTES;
            return Err(Refusal::new(format!("all expressions together are longer than {limit} bytes")));
        }
        lower::lower(&parse(source)?, scope, allowance)
    }

    pub fn evaluate(&self, variables: &Variables<'_>, meter: &mut Meter) -> Result<Val, Fault> {
        meter.begin_expression();
        let result = eval::evaluate(&self.root, variables, meter);
        meter.end_expression();
        result.map_err(|fault| self.blame(fault))
    }

    /// Evaluates a condition. An empty optional is false.
    pub fn test(&self, variables: &Variables<'_>, meter: &mut Meter) -> Result<bool, Fault> {
        match self.evaluate(variables, meter)?.present() {
            Some(Val::Bool(holds)) => Ok(*holds),
            None => Ok(false),
            Some(other) => Err(self.blame(Fault::expected("a bool", other))),
        }
    }

    /// Says that `fault` happened in this expression.
    pub fn blame(&self, fault: Fault) -> Fault {
        fault.at(&self.place)
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::at(&self.place, problem)
    }

    pub fn place(&self) -> &str {
        &self.place
    }

    /// The parts of variables that it may read.
    pub fn reads(&self) -> Vec<Read<'_>> {
        reads::of(&self.root)
    }

    /// Adds to `needs` what it takes to know `need` of its result.
    pub fn trace<'a>(&'a self, need: Need, needs: &mut Needs<'a>) {
        need::trace(&self.root, need, needs);
    }

    /// The names in it, if it is nothing but `a.b.c`.
    pub fn as_path(&self) -> Option<Vec<&str>> {
        self.root.as_path()
    }
}
