//! Works out which parts of which variables an expression may read, erring towards more.

use super::Val;
use super::node::{Accessor, Fold, Loop, Node};

/// A part of a variable. Lists are transparent: `a[0].b` and `a.map(x, x.b)` both read `a.b`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read<'a> {
    pub variable: &'a str,
    pub path: Vec<&'a str>,
    /// False when only its presence, size or keys are used.
    pub content: bool,
}

pub fn of(root: &Node) -> Vec<Read<'_>> {
    let mut finder = Finder::default();
    finder.visit(root);
    finder.reads
}

#[derive(Default)]
struct Finder<'a> {
    reads: Vec<Read<'a>>,
    /// For each local, the part of a variable that it stands for, if that is known.
    locals: Vec<Option<Read<'a>>>,
}

impl<'a> Finder<'a> {
    /// The part of a variable that `node` is, if it is nothing else.
    fn part(&self, node: &'a Node) -> Option<Read<'a>> {
        match node {
            Node::Variable(variable) => Some(Read { variable, path: Vec::new(), content: true }),
            Node::Local(_, slot) => self.locals.get(*slot)?.clone(),
            Node::Access(access, operands) => {
                let [operand, Node::Literal(key)] = &**operands else {
                    return None;
                };
                let mut read = self.part(operand)?;
                if let Val::Text(field) = key {
                    read.path.push(field);
                }
                read.content = *access != Accessor::Test;
                Some(read)
            }
            _ => None,
        }
    }

    fn visit_all(&mut self, nodes: &'a [Node]) {
        nodes.iter().for_each(|node| self.visit(node));
    }

    /// Visits a node of which only the shape is used, and returns the part that it is.
    fn visit_shape(&mut self, node: &'a Node) -> Option<Read<'a>> {
        let part = self.part(node);
        match &part {
            Some(read) => self.reads.push(Read { content: false, ..read.clone() }),
            None => self.visit(node),
        }
        part
    }

    fn visit(&mut self, node: &'a Node) {
        if let Some(read) = self.part(node) {
            return self.reads.push(read);
        }
        match node {
            Node::Literal(_) | Node::Variable(_) | Node::Local(..) => {}
            Node::Access(_, operands)
            | Node::Binary(_, operands)
            | Node::Logic(_, operands)
            | Node::Fallback { operands, .. } => self.visit_all(&**operands),
            Node::Conditional(operands) => self.visit_all(&**operands),
            Node::List(elements) => elements.iter().for_each(|element| self.visit(&element.content)),
            Node::Map(elements) => elements.iter().for_each(|element| self.visit_all(&element.content)),
            Node::Call(function, args) if function.name == "size" => {
                for arg in args {
                    self.visit_shape(arg);
                }
            }
            Node::Call(_, args) | Node::Search(_, _, args) => self.visit_all(args),
            Node::Bind(_, operands) => {
                let [value, body] = &**operands;
                let part = self.visit_shape(value);
                self.locals.push(part);
                self.visit(body);
                self.locals.pop();
            }
            Node::Loop(comprehension) => self.visit_loop(comprehension),
        }
    }

    fn visit_loop(&mut self, comprehension: &'a Loop) {
        let outer = self.locals.len();
        // A pair's value may be any field of a map, and these folds give back whole elements.
        if comprehension.pairs || matches!(comprehension.fold, Fold::Filter | Fold::SortBy) {
            self.visit(&comprehension.range);
            self.locals.resize(outer + 1 + usize::from(comprehension.pairs), None);
        } else {
            let part = self.visit_shape(&comprehension.range);
            self.locals.push(part);
        }
        self.visit_all(comprehension.filter.as_slice());
        self.visit(&comprehension.body);
        self.locals.truncate(outer);
    }
}
