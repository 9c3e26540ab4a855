//! The checked form of an expression: every name in it is resolved.

use super::Val;
use super::functions::{Function, Pattern, Search};
use super::operators::Operator;
use crate::definition::excerpt;

#[derive(Debug)]
pub enum Node {
    Literal(Val),
    Variable(Box<str>),
    /// A name that a macro binds, and its place on the stack of those.
    Local(Box<str>, usize),
    /// `a.b` and `a[b]`, in each of their forms.
    Access(Accessor, Box<[Node; 2]>),
    List(Vec<Element<Node>>),
    Map(Vec<Element<[Node; 2]>>),
    Binary(Operator, Box<[Node; 2]>),
    /// `||` if the value that decides is true, `&&` if it is false.
    Logic(bool, Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    Call(&'static Function, Vec<Node>),
    /// A search with a literal pattern, and all its arguments.
    Search(Search, Box<Pattern>, Vec<Node>),
    /// `or` and `orValue`, which evaluate the fallback only when they need it.
    Fallback {
        unwrap: bool,
        operands: Box<[Node; 2]>,
    },
    /// A value, and the body that sees it as a new local.
    Bind(Binding, Box<[Node; 2]>),
    Loop(Box<Loop>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accessor {
    Plain,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Test,
}

/// An element of a literal; `optional` is the `?` before it.
#[derive(Debug)]
pub struct Element<T> {
    pub optional: bool,
    pub content: T,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Bind,
    OptMap,
    OptFlatMap,
}

/// A comprehension.
#[derive(Debug)]
pub struct Loop {
    pub fold: Fold,
    pub range: Node,
    /// Whether it binds a key or index and a value, not just one of them.
    pub pairs: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

/// What a comprehension makes of its body's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    All,
    Exists,
    ExistsOne,
    List,
    Filter,
    SortBy,
    Map,
    MapEntry,
}

impl Node {
    pub fn as_path(&self) -> Option<Vec<&str>> {
        match self {
            Self::Variable(name) => Some(vec![name]),
            Self::Access(Accessor::Plain, operands) => {
                let [operand, Self::Literal(Val::Text(field))] = &**operands else {
                    return None;
                };
                let mut path = operand.as_path()?;
                path.push(field);
                Some(path)
            }
            _ => None,
        }
    }

    /// Names a missing value by its source text. A computed key is data, and is left out.
    pub fn describe(&self) -> String {
        match self {
            Self::Variable(name) | Self::Local(name, _) => excerpt(name),
            Self::Access(_, operands) => match &**operands {
                [operand, Self::Literal(Val::Text(field))] => {
                    format!("{}.{}", operand.describe(), excerpt(field))
                }
                [operand, Self::Literal(Val::Int(index))] => format!("{}[{index}]", operand.describe()),
                [operand, _] => format!("{}[...]", operand.describe()),
            },
            _ => "(...)".to_owned(),
        }
    }
}
