//! What compiling an expression is given, and how it fails.

use crate::definition::excerpt;

/// What the expressions of one definition or template have used up at compile time.
#[derive(Default)]
pub struct Allowance {
    pub(super) bytes: usize,
    pub(super) patterns: usize,
    /// What has compiled, and may not be what was meant.
    pub warnings: Vec<String>,
}

/// Where an expression stands.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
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
pub struct CompileError {
    pub problem: String,
    pub(super) detail: Option<String>,
}

impl CompileError {
    pub(super) fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), detail: None }
    }

    pub(super) fn detail(self, detail: &str) -> Self {
        Self { detail: Some(excerpt(detail)), ..self }
    }

    pub fn describe(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{} {detail}", self.problem),
            None => self.problem.clone(),
        }
    }
}
