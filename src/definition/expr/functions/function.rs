//! What a function is, and how it reads its arguments.

use crate::definition::expr::{Fault, Meter, Val, value::Entries};

pub(super) type Evaluated = Result<Val, Fault>;
pub(super) type Implementation = fn(Args<'_>, &mut Meter) -> Evaluated;

/// A function. A method's receiver is its argument 0, but is not counted in `args`.
#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub(super) method: bool,
    /// The fewest and the most arguments.
    pub(super) args: (usize, usize),
    body: Implementation,
}

pub(super) const fn function(name: &'static str, args: (usize, usize), body: Implementation) -> Function {
    Function { name, method: false, args, body }
}

pub(super) const fn method(name: &'static str, args: (usize, usize), body: Implementation) -> Function {
    Function { name, method: true, args, body }
}

impl Function {
    pub fn call(&self, args: &[Val], meter: &mut Meter) -> Evaluated {
        (self.body)(Args(args), meter).map_err(|fault| fault.at(self.name))
    }
}

/// The arguments of one call, read by position and type.
#[derive(Clone, Copy)]
pub(super) struct Args<'a>(pub &'a [Val]);

impl<'a> Args<'a> {
    pub(super) fn get(self, index: usize) -> &'a Val {
        self.0.get(index).unwrap_or(&Val::Null)
    }

    pub(super) fn has(self, index: usize) -> bool {
        index < self.0.len()
    }

    pub(super) fn text(self, index: usize) -> Result<&'a str, Fault> {
        match self.get(index) {
            Val::Text(text) => Ok(text),
            other => Err(Fault::expected("a string", other)),
        }
    }

    pub(super) fn bytes(self, index: usize) -> Result<&'a [u8], Fault> {
        match self.get(index) {
            Val::Bytes(bytes) => Ok(bytes),
            Val::Text(text) => Ok(text.as_bytes()),
            other => Err(Fault::expected("bytes or a string", other)),
        }
    }

    pub(super) fn int(self, index: usize) -> Result<i64, Fault> {
        match self.get(index) {
            Val::Int(whole) => Ok(*whole),
            other => Err(Fault::expected("an int", other)),
        }
    }

    /// An index or a count.
    pub(super) fn natural(self, index: usize) -> Result<usize, Fault> {
        usize::try_from(self.int(index)?).map_err(|_| Fault::invalid("the number is negative"))
    }

    /// An optional count, where a negative one means no bound too.
    pub(super) fn bound(self, index: usize) -> Result<usize, Fault> {
        if !self.has(index) {
            return Ok(usize::MAX);
        }
        Ok(usize::try_from(self.int(index)?).unwrap_or(usize::MAX))
    }

    pub(super) fn list(self, index: usize) -> Result<&'a [Val], Fault> {
        match self.get(index) {
            Val::List(list) => Ok(&list.content),
            other => Err(Fault::expected("a list", other)),
        }
    }

    pub(super) fn map(self, index: usize) -> Result<&'a Entries, Fault> {
        match self.get(index) {
            Val::Map(map) => Ok(&map.content),
            other => Err(Fault::expected("a map", other)),
        }
    }
}

pub(super) fn out_of_range() -> Fault {
    Fault::invalid("the index is out of range")
}
