//! Runs a [`Node`], paying the meter as it goes. Recursion is as deep as the expression, no more.

use super::functions::{self, Function};
use super::node::{Accessor, Binding, Element, Fold, Loop, Node};
use super::value::{Entries, Key};
use super::{Fault, Meter, Val, Variables};

type Evaluated = Result<Val, Fault>;

pub fn evaluate(root: &Node, variables: &Variables<'_>, meter: &mut Meter) -> Evaluated {
    Machine { variables, meter, locals: Vec::new() }.eval(root)
}

struct Machine<'a> {
    variables: &'a Variables<'a>,
    meter: &'a mut Meter,
    locals: Vec<Val>,
}

impl Machine<'_> {
    fn eval(&mut self, node: &Node) -> Evaluated {
        self.meter.pay(1)?;
        match node {
            Node::Literal(value) => Ok(value.clone()),
            Node::Variable(name) => self.variables.get(&**name).cloned().ok_or_else(|| self.missing(node)),
            Node::Local(_, slot) => self.locals.get(*slot).cloned().ok_or_else(|| self.missing(node)),
            Node::Access(access, operands) => self.access(node, *access, operands),
            Node::List(elements) => self.list(elements),
            Node::Map(elements) => self.map(elements),
            Node::Binary(operator, operands) => {
                let [left, right] = &**operands;
                operator.apply(&self.eval(left)?, &self.eval(right)?, self.meter)
            }
            Node::Logic(decisive, operands) => self.logic(*decisive, operands),
            Node::Conditional(operands) => {
                let [test, yes, no] = &**operands;
                if self.test(test)? { self.eval(yes) } else { self.eval(no) }
            }
            Node::Call(function, args) => self.call(function, args),
            Node::Search(search, pattern, args) => {
                let args = self.arguments(args)?;
                let found = pattern.search(*search, &args, self.meter)?;
                self.meter.admit(found)
            }
            Node::Fallback { unwrap, operands } => self.fallback(*unwrap, operands),
            Node::Bind(how, operands) => self.bind(*how, operands),
            Node::Loop(comprehension) => self.comprehension(comprehension),
        }
    }

    /// A loop can absorb this fault over and over, so its text is paid for.
    fn missing(&mut self, node: &Node) -> Fault {
        let text = format!("{} is not set", node.describe());
        self.meter.pay(text.len() / 8).err().unwrap_or(Fault::Missing(text))
    }

    fn test(&mut self, node: &Node) -> Result<bool, Fault> {
        truth(&self.eval(node)?)
    }

    fn access(&mut self, node: &Node, access: Accessor, [operand, key]: &[Node; 2]) -> Evaluated {
        let (operand, key) = (self.eval(operand)?, self.eval(key)?);
        self.meter.pay(key.text_size())?;
        let found = match operand.present() {
            Some(container) => look_up(container, &key)?.cloned(),
            None => None,
        };
        match (access, &operand) {
            (Accessor::Test, _) => Ok(Val::Bool(found.is_some())),
            (Accessor::Optional, _) | (_, Val::Optional(_)) => Ok(Val::optional(found)),
            (Accessor::Plain, _) => found.ok_or_else(|| self.missing(node)),
        }
    }

    /// The value of a literal's element; none if it is marked `?` and empty.
    fn element(&mut self, node: &Node, optional: bool) -> Result<Option<Val>, Fault> {
        match self.eval(node)? {
            value if !optional => Ok(Some(value)),
            value @ Val::Optional(_) => Ok(value.present().cloned()),
            other => Err(Fault::expected("an optional after ?", &other)),
        }
    }

    fn list(&mut self, elements: &[Element<Node>]) -> Evaluated {
        let mut items = Vec::with_capacity(elements.len());
        for element in elements {
            items.extend(self.element(&element.content, element.optional)?);
        }
        self.meter.admit(Val::list(items))
    }

    fn map(&mut self, elements: &[Element<[Node; 2]>]) -> Evaluated {
        let mut entries = Entries::new();
        for Element { optional, content: [key, value] } in elements {
            let key = self.eval(key)?;
            if let Some(value) = self.element(value, *optional)? {
                insert(&mut entries, &key, value, self.meter)?;
            }
        }
        self.meter.admit(Val::map(entries))
    }

    fn logic(&mut self, decisive: bool, operands: &[Node; 2]) -> Evaluated {
        let mut vote = Vote::new(decisive);
        for operand in operands {
            if vote.decides(self.test(operand))? {
                return Ok(Val::Bool(decisive));
            }
        }
        vote.undecided()
    }

    fn arguments(&mut self, nodes: &[Node]) -> Result<Vec<Val>, Fault> {
        let mut args = Vec::with_capacity(nodes.len());
        for node in nodes {
            let arg = self.eval(node)?;
            self.meter.pay(arg.text_size())?;
            args.push(arg);
        }
        Ok(args)
    }

    fn call(&mut self, function: &Function, args: &[Node]) -> Evaluated {
        let args = self.arguments(args)?;
        let result = function.call(&args, self.meter)?;
        self.meter.admit(result)
    }

    fn fallback(&mut self, unwrap: bool, [first, second]: &[Node; 2]) -> Evaluated {
        match self.eval(first)? {
            Val::Optional(None) => self.eval(second),
            Val::Optional(Some(held)) if unwrap => Ok(held.content.clone()),
            held @ Val::Optional(_) => Ok(held),
            other => Err(Fault::expected("an optional, such as a.?b", &other)),
        }
    }

    fn bind(&mut self, how: Binding, [value, body]: &[Node; 2]) -> Evaluated {
        let value = match (how, self.eval(value)?) {
            (Binding::Bind, value) => value,
            (_, Val::Optional(Some(held))) => held.content.clone(),
            (_, none @ Val::Optional(None)) => return Ok(none),
            (_, other) => return Err(Fault::expected("an optional", &other)),
        };
        self.locals.push(value);
        let result = self.eval(body);
        self.locals.pop();
        match how {
            Binding::OptMap => self.meter.admit(Val::optional(Some(result?))),
            Binding::Bind | Binding::OptFlatMap => result,
        }
    }

    fn comprehension(&mut self, comprehension: &Loop) -> Evaluated {
        let range = self.eval(&comprehension.range)?;
        let mut vote = Vote::new(comprehension.fold == Fold::Exists);
        let mut rounds = Vec::new();
        for (key, element) in elements(&range, comprehension.pairs)? {
            let result = self.round(comprehension, &key, &element);
            if !matches!(comprehension.fold, Fold::All | Fold::Exists) {
                rounds.extend(result?.map(|result| Round { key, element, result }));
            } else if vote.decides(result.and_then(|result| truth(&result.unwrap_or(Val::Null))))? {
                return Ok(Val::Bool(vote.decisive));
            }
        }
        match comprehension.fold {
            Fold::All | Fold::Exists => vote.undecided(),
            fold => gather(fold, rounds, self.meter).and_then(|value| self.meter.admit(value)),
        }
    }

    /// The body's value for one element, unless the filter drops it.
    fn round(&mut self, comprehension: &Loop, key: &Val, element: &Val) -> Result<Option<Val>, Fault> {
        self.meter.pay(1)?;
        let outer = self.locals.len();
        self.locals.extend(comprehension.pairs.then(|| key.clone()));
        self.locals.push(element.clone());
        let result = match comprehension.filter.as_ref().map_or(Ok(true), |filter| self.test(filter)) {
            Ok(true) => self.eval(&comprehension.body).map(Some),
            other => other.map(|_| None),
        };
        self.locals.truncate(outer);
        result
    }
}

/// CEL's `||` and `&&`: one decisive operand outweighs a fault in any other.
struct Vote {
    decisive: bool,
    fault: Option<Fault>,
}

impl Vote {
    fn new(decisive: bool) -> Self {
        Self { decisive, fault: None }
    }

    fn decides(&mut self, operand: Result<bool, Fault>) -> Result<bool, Fault> {
        match operand {
            Ok(value) => Ok(value == self.decisive),
            Err(limit @ Fault::Limit(_)) => Err(limit),
            Err(fault) => {
                self.fault.get_or_insert(fault);
                Ok(false)
            }
        }
    }

    fn undecided(self) -> Evaluated {
        self.fault.map_or(Ok(Val::Bool(!self.decisive)), Err)
    }
}

struct Round {
    key: Val,
    element: Val,
    result: Val,
}

/// Each index or key with its element. With one variable, a map's elements are its keys.
fn elements(range: &Val, pairs: bool) -> Result<Box<dyn Iterator<Item = (Val, Val)> + '_>, Fault> {
    match range {
        Val::List(list) => {
            Ok(Box::new(list.content.iter().enumerate().map(|(index, item)| (Val::count(index), item.clone()))))
        }
        Val::Map(map) => Ok(Box::new(
            map.content
                .iter()
                .map(move |(key, value)| (key.to_val(), if pairs { value.clone() } else { key.to_val() })),
        )),
        Val::Null => Err(Fault::Missing("the list or map is null".into())),
        other => Err(Fault::expected("a list or map", other)),
    }
}

fn gather(fold: Fold, rounds: Vec<Round>, meter: &mut Meter) -> Evaluated {
    let mut items = Vec::new();
    let mut keys = Vec::new();
    let mut entries = Entries::new();
    for Round { key, element, result } in rounds {
        match (fold, result) {
            (Fold::List, result) => items.push(result),
            (Fold::SortBy, result) => keys.push((result, element)),
            (Fold::Map, result) => insert(&mut entries, &key, result, meter)?,
            (Fold::MapEntry, Val::Map(map)) => {
                for (key, value) in &map.content {
                    insert(&mut entries, &key.to_val(), value.clone(), meter)?;
                }
            }
            (Fold::MapEntry, other) => return Err(Fault::expected("a map", &other)),
            (_, result) => items.extend(truth(&result)?.then_some(element)),
        }
    }
    match fold {
        Fold::ExistsOne => Ok(Val::Bool(items.len() == 1)),
        Fold::SortBy => functions::sort_by_key(keys, meter),
        Fold::Map | Fold::MapEntry => Ok(Val::map(entries)),
        _ => Ok(Val::list(items)),
    }
}

fn insert(entries: &mut Entries, key: &Val, value: Val, meter: &mut Meter) -> Result<(), Fault> {
    meter.pay(key.size())?;
    match entries.insert(Key::of(key)?, value) {
        Some(_) => Err(Fault::invalid("a map has the same key twice")),
        None => Ok(()),
    }
}

fn truth(value: &Val) -> Result<bool, Fault> {
    match value {
        Val::Bool(flag) => Ok(*flag),
        other => Err(Fault::expected("a bool", other)),
    }
}

fn look_up<'a>(container: &'a Val, key: &Val) -> Result<Option<&'a Val>, Fault> {
    match (container, Key::of(key)?) {
        (Val::Map(map), key) => Ok(map.content.get(&key)),
        (Val::List(list), Key::Int(index)) => Ok(usize::try_from(index).ok().and_then(|index| list.content.get(index))),
        // Kubernetes writes some empty structures as null.
        (Val::Null, _) => Ok(None),
        (other, _) => Err(Fault::invalid(format!("cannot look up {} in {}", key.type_name(), other.type_name()))),
    }
}
