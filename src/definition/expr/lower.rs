//! Turns a parsed expression into [`Node`]s, refusing by name whatever is not known.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, ListExpr, LiteralValue, MapExpr, operators};

use super::functions::{self, Pattern, Search};
use super::node::{Accessor, Binding, Element, Fold, Loop, Node};
use super::operators::Operator;
use super::scope::{Allowance, CompileError, Scope};
use super::{Val, parse};
use crate::definition::{excerpt, limits};

const TYPES: &[&str] =
    &["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];

const QUALIFIED_TYPES: [&str; 2] = ["google.protobuf.Duration", "google.protobuf.Timestamp"];

/// Prefixes of functions, here or in other CEL environments.
const LIBRARIES: &[&str] = &[
    "base64", "cel", "format", "hash", "ip", "json", "lists", "math", "optional", "random", "regex", "runtime", "sets",
    "strings",
];

pub fn lower(expr: &IdedExpr, scope: Scope<'_>, allowance: &mut Allowance) -> Result<Node, CompileError> {
    Lowering { scope, allowance, locals: Vec::new(), depth: 0 }.node(expr)
}

struct Lowering<'a> {
    scope: Scope<'a>,
    allowance: &'a mut Allowance,
    locals: Vec<&'a str>,
    depth: usize,
}

type Lowered = Result<Node, CompileError>;

impl<'a> Lowering<'a> {
    fn node(&mut self, expr: &'a IdedExpr) -> Lowered {
        if self.depth == limits::EXPRESSION_DEPTH {
            return Err(parse::too_deep());
        }
        self.depth += 1;
        let node = match &expr.expr {
            Expr::Literal(value) => Ok(Node::Literal(literal(value))),
            Expr::Ident(name) => self.name(name),
            Expr::Select(select) => self.field(Accessor::Plain, &select.operand, &select.field),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Call(call) => self.call(call),
            _ => Err(CompileError::new("messages such as Type{field: value} are not supported")),
        };
        self.depth -= 1;
        node
    }

    fn pair(&mut self, left: &'a IdedExpr, right: &'a IdedExpr) -> Result<Box<[Node; 2]>, CompileError> {
        Ok(Box::new([self.node(left)?, self.node(right)?]))
    }

    fn name(&self, name: &str) -> Lowered {
        if let Some(slot) = self.locals.iter().rposition(|local| *local == name) {
            return Ok(Node::Local(name.into(), slot));
        }
        if self.scope.variables.contains(&name) {
            return Ok(Node::Variable(name.into()));
        }
        match TYPES.iter().find(|known| **known == name) {
            Some(known) => Ok(Node::Literal(Val::Type(known))),
            None => Err(CompileError::new("unknown variable")
                .detail(&format!("{name}; known here: {}", self.scope.variables.join(", ")))),
        }
    }

    fn field(&mut self, access: Accessor, operand: &'a IdedExpr, field: &str) -> Lowered {
        if let Some(name) = self.qualified_type(operand, field) {
            return Ok(Node::Literal(Val::Type(name)));
        }
        let operand = self.node(operand)?;
        // `list.spec` is a mistyped resource id, not a field of the type `list`.
        if let Node::Literal(Val::Type(name)) = operand {
            return Err(CompileError::new("unknown variable").detail(name));
        }
        Ok(Node::Access(access, Box::new([operand, Node::Literal(Val::text(field))])))
    }

    /// The type that `operand.field` names, unless a variable hides it.
    fn qualified_type(&self, operand: &IdedExpr, field: &str) -> Option<&'static str> {
        let Expr::Select(select) = &operand.expr else { return None };
        let Expr::Ident(root) = &select.operand.expr else { return None };
        let parts = [root.as_str(), &select.field, field];
        QUALIFIED_TYPES.into_iter().find(|name| name.split('.').eq(parts) && self.name(root).is_err())
    }

    fn list(&mut self, list: &'a ListExpr) -> Lowered {
        let mut elements = Vec::with_capacity(list.elements.len());
        for (index, element) in list.elements.iter().enumerate() {
            let optional = list.optional_indices.contains(&index);
            elements.push(Element { optional, content: self.node(element)? });
        }
        Ok(Node::List(elements))
    }

    fn map(&mut self, map: &'a MapExpr) -> Lowered {
        let mut elements = Vec::with_capacity(map.entries.len());
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else {
                return Err(CompileError::new("syntax error"));
            };
            let content = *self.pair(&entry.key, &entry.value)?;
            elements.push(Element { optional: entry.optional, content });
        }
        Ok(Node::Map(elements))
    }

    fn call(&mut self, call: &'a CallExpr) -> Lowered {
        let name = call.func_name.as_str();
        let Some(target) = call.target.as_deref() else {
            return self.global(name, &call.args);
        };
        if let Expr::Ident(prefix) = &target.expr {
            let qualified = format!("{prefix}.{name}");
            if qualified == "cel.bind" {
                let [local, value, body] = call.args.as_slice() else {
                    return Err(wrong_arguments(&qualified));
                };
                return self.bind(Binding::Bind, value, local, body);
            }
            let is_library = LIBRARIES.contains(&prefix.as_str()) && self.name(prefix).is_err();
            if is_library || functions::exists(&qualified) {
                return self.function(&qualified, None, &call.args);
            }
        }
        self.method(name, target, &call.args)
    }

    fn global(&mut self, name: &str, args: &'a [IdedExpr]) -> Lowered {
        if let (Some(operator), [left, right]) = (Operator::named(name), args) {
            return self.pair(left, right).map(|operands| Node::Binary(operator, operands));
        }
        let (build, left, right): (fn(_) -> Node, _, _) = match (name, args) {
            (operators::LOGICAL_OR, [a, b]) => (|pair| Node::Logic(true, pair), a, b),
            (operators::LOGICAL_AND, [a, b]) => (|pair| Node::Logic(false, pair), a, b),
            (operators::INDEX, [a, b]) => (|pair| Node::Access(Accessor::Plain, pair), a, b),
            (operators::OPT_INDEX | operators::OPT_SELECT, [a, b]) => {
                (|pair| Node::Access(Accessor::Optional, pair), a, b)
            }
            (operators::CONDITIONAL, [test, yes, no]) => return self.conditional(test, yes, no),
            ("has", [IdedExpr { expr: Expr::Select(select), .. }]) => {
                return self.field(Accessor::Test, &select.operand, &select.field);
            }
            ("has", _) => return Err(CompileError::new("has() takes one field selection, as in has(a.b)")),
            ("omit", _) if !self.scope.omit => {
                return Err(CompileError::new("omit() has no field to remove here"));
            }
            _ => return self.function(name, None, args),
        };
        self.pair(left, right).map(build)
    }

    fn conditional(&mut self, test: &'a IdedExpr, yes: &'a IdedExpr, no: &'a IdedExpr) -> Lowered {
        Ok(Node::Conditional(Box::new([self.node(test)?, self.node(yes)?, self.node(no)?])))
    }

    fn method(&mut self, name: &str, target: &'a IdedExpr, args: &'a [IdedExpr]) -> Lowered {
        if let Some((fold, locals)) = comprehension(name, args.len()) {
            return self.comprehension(fold, target, args.split_at(locals));
        }
        match (name, args) {
            ("optMap", [local, body]) => self.bind(Binding::OptMap, target, local, body),
            ("optFlatMap", [local, body]) => self.bind(Binding::OptFlatMap, target, local, body),
            ("or" | "orValue", [fallback]) => {
                let unwrap = name == "orValue";
                self.pair(target, fallback).map(|operands| Node::Fallback { unwrap, operands })
            }
            _ if is_macro(name) => Err(wrong_arguments(name)),
            _ => self.function(name, Some(target), args),
        }
    }

    fn declare(&mut self, local: &'a IdedExpr) -> Result<(), CompileError> {
        let Expr::Ident(name) = &local.expr else {
            return Err(CompileError::new("a macro's variable must be a plain name"));
        };
        self.locals.push(name);
        Ok(())
    }

    fn bind(&mut self, how: Binding, value: &'a IdedExpr, local: &'a IdedExpr, body: &'a IdedExpr) -> Lowered {
        let value = self.node(value)?;
        self.declare(local)?;
        let body = self.node(body)?;
        self.locals.pop();
        Ok(Node::Bind(how, Box::new([value, body])))
    }

    fn comprehension(
        &mut self,
        fold: Fold,
        range: &'a IdedExpr,
        (locals, steps): (&'a [IdedExpr], &'a [IdedExpr]),
    ) -> Lowered {
        let range = self.node(range)?;
        let outer = self.locals.len();
        locals.iter().try_for_each(|local| self.declare(local))?;
        let (filter, body) = match steps {
            [filter, body] => (Some(self.node(filter)?), body),
            [body] => (None, body),
            _ => return Err(CompileError::new("syntax error")),
        };
        let body = self.node(body)?;
        self.locals.truncate(outer);
        Ok(Node::Loop(Box::new(Loop { fold, range, pairs: locals.len() == 2, filter, body })))
    }

    fn function(&mut self, name: &str, target: Option<&'a IdedExpr>, args: &'a [IdedExpr]) -> Lowered {
        let Some(function) = functions::find(name, target.is_some(), args.len()) else {
            return Err(if functions::exists(name) {
                wrong_arguments(name)
            } else {
                CompileError::new(format!("unknown function {}", excerpt(name)))
            });
        };
        let mut nodes = Vec::with_capacity(args.len() + 1);
        for arg in target.into_iter().chain(args) {
            nodes.push(self.node(arg)?);
        }
        if let (Some(search), Some(Node::Literal(Val::Text(source)))) = (Search::named(name), nodes.get(1)) {
            return Ok(Node::Search(search, self.pattern(source)?, nodes));
        }
        Ok(Node::Call(function, nodes))
    }

    fn pattern(&mut self, source: &str) -> Result<Box<Pattern>, CompileError> {
        self.allowance.patterns += 1;
        if self.allowance.patterns > limits::PATTERNS {
            return Err(CompileError::new(format!("more than {} regular expressions", limits::PATTERNS)));
        }
        Pattern::new(source).map(Box::new).map_err(CompileError::new)
    }
}

/// What the macro `name` with `args` arguments does, and how many of those are variables.
fn comprehension(name: &str, args: usize) -> Option<(Fold, usize)> {
    Some(match (name, args) {
        ("all", 2 | 3) => (Fold::All, args - 1),
        ("exists", 2 | 3) => (Fold::Exists, args - 1),
        ("exists_one" | "existsOne", 2 | 3) => (Fold::ExistsOne, args - 1),
        ("map", 2 | 3) => (Fold::List, 1),
        ("filter", 2) => (Fold::Filter, 1),
        ("sortBy", 2) => (Fold::SortBy, 1),
        ("transformList", 3 | 4) => (Fold::List, 2),
        ("transformMap", 3 | 4) => (Fold::Map, 2),
        ("transformMapEntry", 3 | 4) => (Fold::MapEntry, 2),
        _ => return None,
    })
}

fn is_macro(name: &str) -> bool {
    matches!(name, "optMap" | "optFlatMap" | "or" | "orValue")
        || (2..=3).any(|args| comprehension(name, args).is_some())
}

fn wrong_arguments(name: &str) -> CompileError {
    CompileError::new(format!("{name} is called with the wrong arguments"))
}

fn literal(value: &LiteralValue) -> Val {
    match value {
        LiteralValue::Null => Val::Null,
        LiteralValue::Boolean(flag) => Val::Bool(*flag.inner()),
        LiteralValue::Int(whole) => Val::Int(*whole.inner()),
        LiteralValue::UInt(whole) => Val::UInt(*whole.inner()),
        LiteralValue::Double(number) => Val::Double(*number.inner()),
        LiteralValue::String(text) => Val::text(text.inner()),
        LiteralValue::Bytes(bytes) => Val::Bytes(bytes.inner().into()),
    }
}
