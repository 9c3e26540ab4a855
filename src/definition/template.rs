//! Expressions outside a definition: `expand: true` and `health[].readyWhen`.

use serde_json::Value;

use super::expr::{Allowance, Expression, Fault, Scope, Val, Variables};
use super::tree::{self, Tree};
use super::{Budget, Error};

/// A JSON tree whose strings may hold `${...}`.
#[derive(Debug)]
pub struct Template {
    tree: Tree,
    warnings: Box<[String]>,
}

impl Template {
    /// `field` says where `value` stands, for errors. Those leave out the text of the `data` and
    /// `stringData` of a Secret in it.
    pub fn compile(value: &Value, variables: &[&str], field: &str) -> Result<Self, Error> {
        Self::compile_in(value, Scope::of(variables), field)
    }

    /// For a value that may go into a Secret without showing it, such as an override's patch.
    pub fn compile_confidential(value: &Value, variables: &[&str], field: &str) -> Result<Self, Error> {
        Self::compile_in(value, Scope { confidential: true, ..Scope::of(variables) }, field)
    }

    fn compile_in(value: &Value, scope: Scope<'_>, field: &str) -> Result<Self, Error> {
        let scope = Scope { omit: value.is_object() || value.is_array(), ..scope };
        let mut allowance = Allowance::default();
        let tree = Tree::compile(value, field, scope, &mut allowance)?;
        Ok(Self { tree, warnings: allowance.warnings.into() })
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Missing data is an error here: there is nothing to wait for.
    pub fn evaluate(&self, variables: &[(&str, &Value)], budget: &mut Budget) -> Result<Value, Error> {
        Ok(self.tree.render(&convert(variables)?, &mut budget.0)?)
    }

    /// Whether it holds no expression, and so is the same everywhere.
    pub fn is_literal(&self) -> bool {
        matches!(self.tree, Tree::Literal { .. })
    }
}

/// One standalone boolean `${...}`.
#[derive(Debug)]
pub struct Predicate {
    text: Box<str>,
    expression: Expression,
}

impl Predicate {
    pub fn compile(text: &str, variables: &[&str], field: &str) -> Result<Self, Error> {
        let expression = tree::standalone(text, field, Scope::of(variables), &mut Allowance::default())?;
        Ok(Self { text: text.into(), expression })
    }

    /// Missing data is `Ok(false)`.
    pub fn holds(&self, variables: &[(&str, &Value)], budget: &mut Budget) -> Result<bool, Error> {
        match self.expression.test(&convert(variables)?, &mut budget.0) {
            Err(Fault::Missing(_)) => Ok(false),
            other => Ok(other?),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

fn convert<'a>(variables: &[(&'a str, &Value)]) -> Result<Variables<'a>, Fault> {
    let convert = |(name, json): &(&'a str, &Value)| Ok((*name, Val::from_json(json).map_err(|fault| fault.at(name))?));
    variables.iter().map(convert).collect()
}
