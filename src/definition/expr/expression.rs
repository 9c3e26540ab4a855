//! A compiled expression, and all that can be asked of it.

use super::need::{self, Need, Needs};
use super::node::Node;
use super::parse::{self, parse};
use super::reads::{self, Read};
use super::scope::{Allowance, CompileError, Scope};
use super::{Fault, Meter, Val, Variables, eval, lower};
use crate::definition::{Error, excerpt, limits};

/// A compiled expression.
#[derive(Debug)]
pub struct Expression {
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

    fn lower(source: &str, scope: Scope<'_>, allowance: &mut Allowance) -> Result<Node, CompileError> {
        allowance.bytes += source.len();
        if allowance.bytes > limits::TOTAL_EXPRESSION_BYTES && source.len() <= limits::EXPRESSION_BYTES {
            let limit = limits::TOTAL_EXPRESSION_BYTES;
            return Err(CompileError::new(format!("all expressions together are longer than {limit} bytes")));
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
