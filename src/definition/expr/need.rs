//! Works out how much of its variables decides a given part of an expression's result.
//!
//! Unlike [`super::reads`], it follows a value through filters, conditions and fallbacks, so that
//! `pods.filter(p, p.spec.nodeName == 'a')[0].metadata.name` needs two fields and not every Pod whole.
//! Where it cannot follow, it needs the whole value.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::node::{Accessor, Fold, Loop, Node};
use super::operators::Operator;
use super::value::Val;

/// Nested macros can double a need at each level. One with more parts than this becomes the whole.
const MOST_PARTS: usize = 256;

/// The part of a value that matters. The default is only whether it is there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Need {
    whole: bool,
    /// The keys of a map, the length of a list, or all of a scalar.
    shape: bool,
    fields: BTreeMap<Box<str>, Need>,
    /// Of each element, if it is a list.
    items: Option<Box<Need>>,
    /// Of each value, if it is a map.
    values: Option<Box<Need>>,
}

/// What is needed of each variable.
pub type Needs<'a> = BTreeMap<&'a str, Need>;

impl Need {
    pub fn whole() -> Self {
        Self { whole: true, ..Self::default() }
    }

    /// `need` of what lies at `path`.
    pub fn at(path: &[&str], need: Self) -> Self {
        path.iter().rfold(need, |need, key| Self { fields: [((*key).into(), need)].into(), ..Self::default() })
    }

    /// `need` of each element of a list.
    pub fn each(need: Self) -> Self {
        Self { items: Some(need.into()), ..Self::default() }
    }

    fn shape() -> Self {
        Self { shape: true, ..Self::default() }
    }

    pub fn add(&mut self, other: Self) {
        self.merge(other);
        if self.parts() > MOST_PARTS {
            *self = Self::whole();
        }
    }

    /// What is needed of one field of a map; `None` if not even whether it is there.
    pub fn field(&self, key: &str) -> Option<Self> {
        let mut needs = self.fields.get(key).into_iter().chain(self.values.as_deref()).cloned();
        let mut need = needs.next().or_else(|| (self.whole || self.shape).then(Self::default))?;
        needs.for_each(|other| need.merge(other));
        need.whole |= self.whole;
        Some(need)
    }

    /// What is needed of each element of a list.
    pub fn item(&self) -> Self {
        let item = self.items.as_deref().cloned().unwrap_or_default();
        Self { whole: self.whole || item.whole, ..item }
    }

    /// Whether some expression spells out this path, as opposed to taking all that is around it.
    pub fn names(&self, path: &[&str]) -> bool {
        let Some((key, rest)) = path.split_first() else { return true };
        self.fields.get(*key).into_iter().any(|need| need.names(rest))
            || self.items.as_ref().is_some_and(|item| item.names(path))
    }

    /// Whether it needs nothing that `other` does not.
    pub fn is_within(&self, other: &Self) -> bool {
        other.whole
            || !(self.whole || self.shape || self.items.is_some() || self.values.is_some())
                && self.fields.iter().all(|(key, need)| other.fields.get(key).is_some_and(|more| need.is_within(more)))
    }

    /// The needed part of `value`. What counts only by being there becomes `true`.
    pub fn select(&self, value: &Value) -> Value {
        match value {
            _ if self.whole => value.clone(),
            Value::Null => Value::Null,
            _ if *self == Self::default() => true.into(),
            Value::Array(items) => {
                let need = self.item();
                items.iter().map(|item| need.select(item)).collect()
            }
            Value::Object(map) => {
                let needed = map.iter().filter_map(|(key, value)| Some((key.clone(), self.field(key)?.select(value))));
                needed.collect::<Map<_, _>>().into()
            }
            scalar => scalar.clone(),
        }
    }

    fn merge(&mut self, other: Self) {
        self.whole |= other.whole;
        self.shape |= other.shape;
        for (key, need) in other.fields {
            self.fields.entry(key).or_default().merge(need);
        }
        for (own, more) in [(&mut self.items, other.items), (&mut self.values, other.values)] {
            if let Some(more) = more {
                own.get_or_insert_default().merge(*more);
            }
        }
    }

    fn parts(&self) -> usize {
        let inner = self.fields.values().chain(self.items.as_deref()).chain(self.values.as_deref());
        1 + inner.map(Self::parts).sum::<usize>()
    }
}

/// Adds to `needs` what it takes to know `need` of the result of `root`.
pub fn trace<'a>(root: &'a Node, need: Need, needs: &mut Needs<'a>) {
    Tracer { needs, locals: Vec::new() }.visit(root, need);
}

struct Tracer<'a, 'b> {
    needs: &'b mut Needs<'a>,
    /// What has been needed so far of each name that a macro binds.
    locals: Vec<Need>,
}

impl<'a> Tracer<'a, '_> {
    fn visit_all(&mut self, nodes: &'a [Node], need: &Need) {
        nodes.iter().for_each(|node| self.visit(node, need.clone()));
    }

    fn visit(&mut self, node: &'a Node, need: Need) {
        match node {
            Node::Literal(_) => {}
            Node::Variable(name) => self.needs.entry(name).or_default().add(need),
            Node::Local(_, slot) => self.locals.get_mut(*slot).into_iter().for_each(|local| local.add(need.clone())),
            Node::Access(Accessor::Test, operands) => self.visit_access(operands, Need::default()),
            Node::Access(_, operands) => self.visit_access(operands, need),
            Node::List(elements) => elements.iter().for_each(|element| self.visit(&element.content, need.item())),
            Node::Map(elements) => elements.iter().for_each(|element| match &element.content {
                [Node::Literal(Val::Text(key)), value] => {
                    need.field(key).into_iter().for_each(|need| self.visit(value, need));
                }
                entry => self.visit_all(entry, &Need::whole()),
            }),
            // The sum is used as a list, so each element comes from one of the two.
            Node::Binary(Operator::Add, lists) if need.items.is_some() => self.visit_all(&**lists, &need),
            Node::Binary(Operator::In, operands) => {
                let [element, container] = &**operands;
                self.visit(element, Need::whole());
                self.visit(container, Need { shape: true, ..Need::each(Need::whole()) });
            }
            Node::Binary(_, operands) | Node::Logic(_, operands) => self.visit_all(&**operands, &Need::whole()),
            Node::Conditional(operands) => {
                let [test, branches @ ..] = &**operands;
                self.visit(test, Need::whole());
                self.visit_all(branches, &need);
            }
            Node::Fallback { operands, .. } => self.visit_all(&**operands, &need),
            Node::Call(function, args) => match function.name {
                "size" => self.visit_all(args, &Need::shape()),
                "hasValue" => self.visit_all(args, &Need::default()),
                "value" => self.visit_all(args, &need),
                _ => self.visit_all(args, &Need::whole()),
            },
            Node::Search(_, _, args) => self.visit_all(args, &Need::whole()),
            Node::Bind(_, operands) => {
                let [value, body] = &**operands;
                self.locals.push(Need::default());
                self.visit(body, need);
                let local = self.locals.pop().unwrap_or_default();
                self.visit(value, local);
            }
            Node::Loop(comprehension) => self.visit_loop(comprehension, &need),
        }
    }

    fn visit_access(&mut self, [operand, key]: &'a [Node; 2], need: Need) {
        self.visit(key, Need::whole());
        let mut outer = Need::default();
        // `add` keeps a chain of accesses from growing without bound.
        outer.add(match key {
            Node::Literal(Val::Text(field)) => Need::at(&[field], need),
            _ => Need { values: Some(need.clone().into()), ..Need::each(need) },
        });
        self.visit(operand, outer);
    }

    fn visit_loop(&mut self, Loop { fold, range, pairs, filter, body }: &'a Loop, need: &Need) {
        let outer = self.locals.len();
        self.locals.resize(outer + 1 + usize::from(*pairs), Need::default());
        self.visit_all(filter.as_slice(), &Need::whole());
        self.visit(body, if *fold == Fold::List { need.item() } else { Need::whole() });
        let mut element = self.locals.pop().unwrap_or_default();
        self.locals.truncate(outer);
        if matches!(fold, Fold::Filter | Fold::SortBy) {
            element.add(need.item());
        }
        // With one variable, a loop over a map sees only its keys.
        let values = pairs.then(|| element.clone().into());
        self.visit(range, Need { shape: true, values, ..Need::each(element) });
    }
}
