//! Runs the `cel` crate's parser within bounds, and with its macros left as plain calls.

use cel::common::ast::{Expr, IdedExpr, SelectExpr};

use super::scope::CompileError;
use crate::definition::limits::{EXPRESSION_BYTES, EXPRESSION_DEPTH, PARSER_STACK};

/// The words that CEL keeps for itself.
pub const RESERVED: &[&str] = &[
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];

pub fn parse(source: &str) -> Result<IdedExpr, CompileError> {
    if source.len() > EXPRESSION_BYTES {
        return Err(CompileError::new(format!("the expression is longer than {EXPRESSION_BYTES} bytes")));
    }
    if source.trim().is_empty() {
        return Err(CompileError::new("the expression is empty"));
    }
    if let Some(path) = dotted_path(source) {
        return Ok(path);
    }
    let parsed = stacker::maybe_grow(PARSER_STACK, PARSER_STACK, || std::panic::catch_unwind(|| run_parser(source)));
    parsed.unwrap_or_else(|_| Err(CompileError::new("syntax error")))
}

fn run_parser(source: &str) -> Result<IdedExpr, CompileError> {
    let parser = cel::Env::default()
        .parser()
        .enable_ident_escape_syntax(true)
        .max_recursion_depth(EXPRESSION_DEPTH as u16)
        .error_recovery_limit(1);
    parser.parse(source).map_err(|failure| {
        if failure.errors.iter().any(|error| error.msg.to_lowercase().contains("recursion")) {
            return too_deep();
        }
        let located = failure.errors.iter().find(|error| error.pos.0 > 0);
        match located.or(failure.errors.first()) {
            Some(error) => CompileError::new(format!("syntax error at {}:{}", error.pos.0, error.pos.1))
                .detail(&format!("({})", error.msg.trim_start_matches("Syntax error: "))),
            None => CompileError::new("syntax error"),
        }
    })
}

pub(super) fn too_deep() -> CompileError {
    CompileError::new(format!("the expression is more than {EXPRESSION_DEPTH} levels deep"))
}

/// Most expressions are just `a.b.c`, which needs no parser.
pub(super) fn dotted_path(source: &str) -> Option<IdedExpr> {
    let names: Vec<&str> = source.trim().splitn(EXPRESSION_DEPTH, '.').collect();
    let is_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !RESERVED.contains(name)
    };
    let (root, fields) = names.split_first().filter(|_| names.iter().all(is_name))?;
    let root = IdedExpr { id: 0, expr: Expr::Ident(root.to_string()) };
    Some(fields.iter().fold(root, |operand, field| {
        let select = SelectExpr { operand: Box::new(operand), field: field.to_string(), test: false };
        IdedExpr { id: 0, expr: Expr::Select(select) }
    }))
}
