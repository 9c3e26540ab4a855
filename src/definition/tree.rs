//! A JSON tree whose strings may hold expressions.

use serde_json::{Map, Value};

use super::expr::{Allowance, Expression, Fault, Meter, Need, Needs, Piece, Scope, Val, Variables, json_size, scan};
use super::{Error, fields, limits};

#[derive(Debug)]
pub(super) enum Tree {
    /// A subtree without expressions. As JSON text it takes a fraction of a `Value`'s memory.
    Literal {
        json: Box<str>,
        size: usize,
    },
    /// A string that is one expression, whose result keeps its type.
    Whole(Expression),
    Joined(Vec<Part>),
    List(Vec<Tree>),
    Map(Vec<(Box<str>, Tree)>),
}

#[derive(Debug)]
pub(super) enum Part {
    Text(Box<str>),
    Code(Expression),
}

/// An expression in a tree.
pub(super) struct Site<'a> {
    /// The keys that lead to it; lists are left out.
    pub path: Vec<&'a str>,
    pub expression: &'a Expression,
    pub in_string: bool,
}

impl Tree {
    pub fn compile(value: &Value, field: &str, scope: Scope<'_>, allowance: &mut Allowance) -> Result<Self, Error> {
        let tree = Self::dynamic(value, field, scope, allowance, limits::VALUE_DEPTH)?;
        Ok(tree.unwrap_or_else(|| Self::literal(value)))
    }

    fn literal(value: &Value) -> Self {
        Self::Literal { json: value.to_string().into(), size: json_size(value) }
    }

    /// `None` if `value` holds no expression.
    fn dynamic(
        value: &Value,
        field: &str,
        scope: Scope<'_>,
        allowance: &mut Allowance,
        levels: usize,
    ) -> Result<Option<Self>, Error> {
        let too_deep = || Error::at(super::excerpt(field), format!("more than {} levels deep", limits::VALUE_DEPTH));
        let mut children = Vec::new();
        match value {
            Value::String(text) => return Self::string(text, field, scope, allowance),
            Value::Array(items) => {
                let levels = levels.checked_sub(1).ok_or_else(too_deep)?;
                for (index, item) in items.iter().enumerate() {
                    children.push(Self::dynamic(item, &format!("{field}[{index}]"), scope, allowance, levels)?);
                }
            }
            Value::Object(map) => {
                let levels = levels.checked_sub(1).ok_or_else(too_deep)?;
                let secret = map.get("kind").is_some_and(|kind| kind == "Secret");
                for (key, child) in map {
                    let confidential = scope.confidential || secret && (key == "data" || key == "stringData");
                    let scope = Scope { confidential, ..scope };
                    children.push(Self::dynamic(child, &fields::join(field, key), scope, allowance, levels)?);
                }
            }
            _ => {}
        }
        Ok(children.iter().any(Option::is_some).then(|| Self::container(value, children)))
    }

    fn container(value: &Value, children: Vec<Option<Self>>) -> Self {
        let or_literal = |tree: Option<Self>, value| tree.unwrap_or_else(|| Self::literal(value));
        match value {
            Value::Array(items) => {
                Self::List(children.into_iter().zip(items).map(|(tree, item)| or_literal(tree, item)).collect())
            }
            Value::Object(map) => Self::Map(
                children
                    .into_iter()
                    .zip(map)
                    .map(|(tree, (key, child))| (key.as_str().into(), or_literal(tree, child)))
                    .collect(),
            ),
            other => Self::literal(other),
        }
    }

    fn string(text: &str, field: &str, scope: Scope<'_>, allowance: &mut Allowance) -> Result<Option<Self>, Error> {
        let pieces = scan(text).map_err(|problem| Error::at(field, problem))?;
        if matches!(pieces.last(), Some(Piece::Text(rest)) if rest.contains("${")) {
            let hint = r#"a double quote in an expression must be in a "..." literal"#;
            allowance.warnings.push(format!("{field}: a `${{` is never closed, so it is copied as text; {hint}"));
        }
        match pieces.as_slice() {
            [] | [Piece::Text(_)] => return Ok(None),
            [Piece::Code(code)] => return Ok(Some(Self::Whole(Expression::compile(code, field, scope, allowance)?))),
            _ => {}
        }
        let scope = Scope { omit: false, ..scope };
        let parts = pieces.into_iter().map(|piece| match piece {
            Piece::Text(text) => Ok(Part::Text(text.into())),
            Piece::Code(code) => Expression::compile(code, field, scope, allowance).map(Part::Code),
        });
        Ok(Some(Self::Joined(parts.collect::<Result<_, _>>()?)))
    }

    pub fn sites(&self) -> Vec<Site<'_>> {
        let mut sites = Vec::new();
        self.find_sites(&mut Vec::new(), &mut sites);
        sites
    }

    fn find_sites<'a>(&'a self, path: &mut Vec<&'a str>, sites: &mut Vec<Site<'a>>) {
        match self {
            Self::Literal { .. } => {}
            Self::Whole(expression) => sites.push(Site { path: path.clone(), expression, in_string: false }),
            Self::Joined(parts) => sites.extend(parts.iter().filter_map(|part| match part {
                Part::Code(expression) => Some(Site { path: path.clone(), expression, in_string: true }),
                Part::Text(_) => None,
            })),
            Self::List(items) => items.iter().for_each(|item| item.find_sites(path, sites)),
            Self::Map(entries) => {
                for (key, child) in entries {
                    path.push(key);
                    child.find_sites(path, sites);
                    path.pop();
                }
            }
        }
    }

    /// Adds to `needs` what it takes to know `need` of the rendered tree.
    pub fn trace<'a>(&'a self, need: &Need, needs: &mut Needs<'a>) {
        match self {
            Self::Literal { .. } => {}
            Self::Whole(expression) => expression.trace(need.clone(), needs),
            Self::Joined(_) => self.sites().iter().for_each(|site| site.expression.trace(Need::whole(), needs)),
            Self::List(items) => items.iter().for_each(|item| item.trace(&need.item(), needs)),
            Self::Map(entries) => {
                for (key, child) in entries {
                    need.field(key).iter().for_each(|need| child.trace(need, needs));
                }
            }
        }
    }

    /// The tree with every expression evaluated; null if the whole of it is omitted.
    pub fn render(&self, variables: &Variables<'_>, meter: &mut Meter) -> Result<Value, Fault> {
        Ok(Renderer { variables, meter, size: 0 }.tree(self)?.unwrap_or_default())
    }

    /// One field, if it is there and resolves.
    pub fn render_at(&self, path: &[&str], variables: &Variables<'_>, meter: &mut Meter) -> Option<Value> {
        if let (Self::Map(entries), [key, rest @ ..]) = (self, path) {
            return entries.iter().find(|entry| &*entry.0 == *key)?.1.render_at(rest, variables, meter);
        }
        if let (Self::List(items), [index, rest @ ..]) = (self, path) {
            return items.get(index.parse::<usize>().ok()?)?.render_at(rest, variables, meter);
        }
        let whole = self.render(variables, meter).ok()?;
        let pointer: String = path.iter().flat_map(|step| ["/", step]).collect();
        whole.pointer(&pointer).filter(|value| !value.is_null()).cloned()
    }

    /// The fields that resolve. One that lacks data is left out; other faults are collected too.
    pub fn render_available(
        &self,
        variables: &Variables<'_>,
        meter: &mut Meter,
        errors: &mut Vec<Error>,
    ) -> Option<Value> {
        Renderer { variables, meter, size: 0 }.available(self, errors)
    }
}

/// The one expression that `text` must be.
pub(super) fn standalone(
    text: &str,
    field: &str,
    scope: Scope<'_>,
    allowance: &mut Allowance,
) -> Result<Expression, Error> {
    match scan(text.trim()).map_err(|problem| Error::at(field, problem))?.as_slice() {
        [Piece::Code(code)] => Expression::compile(code, field, scope, allowance),
        _ => Err(Error::at(field, format!("must be one ${{...}} expression, not `{}`", super::excerpt(text)))),
    }
}

struct Renderer<'a> {
    variables: &'a Variables<'a>,
    meter: &'a mut Meter,
    /// The size of the output so far.
    size: usize,
}

impl Renderer<'_> {
    fn tree(&mut self, tree: &Tree) -> Result<Option<Value>, Fault> {
        self.meter.output(1, &mut self.size)?;
        Ok(Some(match tree {
            Tree::Literal { json, size } => {
                self.meter.output(*size, &mut self.size)?;
                serde_json::from_str(json).map_err(|_| Fault::invalid("the template is not JSON"))?
            }
            Tree::Whole(expression) => return self.whole(expression),
            Tree::Joined(parts) => Value::String(self.joined(parts)?),
            Tree::List(trees) => {
                let mut items = Vec::with_capacity(trees.len());
                for tree in trees {
                    items.extend(self.tree(tree)?);
                }
                Value::Array(items)
            }
            Tree::Map(entries) => {
                let mut map = Map::new();
                for (key, tree) in entries {
                    self.meter.output(key.len() / limits::STEP_BYTES, &mut self.size)?;
                    map.extend(self.tree(tree)?.map(|value| (key.to_string(), value)));
                }
                Value::Object(map)
            }
        }))
    }

    fn result(&mut self, expression: &Expression) -> Result<Val, Fault> {
        let value = expression.evaluate(self.variables, self.meter)?;
        self.meter.output(value.size(), &mut self.size).map_err(|fault| expression.blame(fault))?;
        Ok(value)
    }

    fn whole(&mut self, expression: &Expression) -> Result<Option<Value>, Fault> {
        match self.result(expression)? {
            Val::Omit => Ok(None),
            value => value.to_json().map(Some).map_err(|fault| expression.blame(fault)),
        }
    }

    fn joined(&mut self, parts: &[Part]) -> Result<String, Fault> {
        let mut joined = String::new();
        for part in parts {
            match part {
                Part::Text(text) => {
                    self.meter.output(text.len() / limits::STEP_BYTES, &mut self.size)?;
                    joined.push_str(text);
                }
                Part::Code(expression) => match self.result(expression)?.present() {
                    Some(Val::Text(text)) => joined.push_str(text),
                    Some(other) => {
                        let wanted = "a string (wrap the expression in string())";
                        return Err(expression.blame(Fault::expected(wanted, other)));
                    }
                    None => return Err(expression.blame(Fault::Missing("the optional is empty".into()))),
                },
            }
        }
        Ok(joined)
    }

    fn available(&mut self, tree: &Tree, errors: &mut Vec<Error>) -> Option<Value> {
        if let Tree::Map(entries) = tree {
            let mut map = Map::new();
            for (key, tree) in entries {
                map.extend(self.available(tree, errors).map(|value| (key.to_string(), value)));
            }
            return (!map.is_empty()).then_some(Value::Object(map));
        }
        match self.tree(tree) {
            Ok(value) => value.filter(|value| !value.is_null()),
            Err(Fault::Missing(_)) => None,
            Err(fault) => {
                errors.push(fault.into());
                None
            }
        }
    }
}
