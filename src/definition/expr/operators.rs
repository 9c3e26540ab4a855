//! Arithmetic, equality and order.

use std::cmp::Ordering;

use cel::common::ast::operators as names;

use super::value::Key;
use super::{Fault, Meter, Val};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
}

/// Each operator with its name in a parsed expression and its symbol.
const OPERATORS: [(Operator, &str, &str); 12] = [
    (Operator::Add, names::ADD, "+"),
    (Operator::Subtract, names::SUBSTRACT, "-"),
    (Operator::Multiply, names::MULTIPLY, "*"),
    (Operator::Divide, names::DIVIDE, "/"),
    (Operator::Modulo, names::MODULO, "%"),
    (Operator::Equal, names::EQUALS, "=="),
    (Operator::NotEqual, names::NOT_EQUALS, "!="),
    (Operator::Less, names::LESS, "<"),
    (Operator::LessOrEqual, names::LESS_EQUALS, "<="),
    (Operator::Greater, names::GREATER, ">"),
    (Operator::GreaterOrEqual, names::GREATER_EQUALS, ">="),
    (Operator::In, names::IN, "in"),
];

impl Operator {
    pub fn named(name: &str) -> Option<Self> {
        OPERATORS.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    pub fn apply(self, left: &Val, right: &Val, meter: &mut Meter) -> Result<Val, Fault> {
        let holds: fn(Ordering) -> bool = match self {
            Self::Equal => return equal(left, right, meter).map(Val::Bool),
            Self::NotEqual => return equal(left, right, meter).map(|same| Val::Bool(!same)),
            Self::In => return self.contains(left, right, meter).map(Val::Bool),
            Self::Less => Ordering::is_lt,
            Self::LessOrEqual => Ordering::is_le,
            Self::Greater => Ordering::is_gt,
            Self::GreaterOrEqual => Ordering::is_ge,
            _ => return self.arithmetic(left, right).and_then(|result| meter.admit(result)),
        };
        meter.pay(left.text_size().min(right.text_size()))?;
        match compare(left, right) {
            Some(order) => Ok(Val::Bool(holds(order))),
            // Only NaN gets here.
            None if as_double(left).and(as_double(right)).is_some() => Ok(Val::Bool(false)),
            None => Err(self.mismatch(left, right)),
        }
    }

    fn mismatch(self, left: &Val, right: &Val) -> Fault {
        let symbol = OPERATORS.iter().find(|entry| entry.0 == self).map_or("", |entry| entry.2);
        Fault::invalid(format!("cannot compute {} {symbol} {}", left.type_name(), right.type_name()))
    }

    fn contains(self, item: &Val, container: &Val, meter: &mut Meter) -> Result<bool, Fault> {
        match container {
            Val::List(list) => Ok(position(list.content.iter(), item, meter)?.is_some()),
            Val::Map(map) => {
                meter.pay(item.text_size())?;
                Ok(map.content.contains_key(&Key::of(item)?))
            }
            _ => Err(self.mismatch(item, container)),
        }
    }

    fn arithmetic(self, left: &Val, right: &Val) -> Result<Val, Fault> {
        use Val::{Bytes, Double, Duration, Int, List, Text, Timestamp, UInt};
        let result = match (self, left, right) {
            (Self::Divide | Self::Modulo, Int(_), Int(0)) | (Self::Divide | Self::Modulo, UInt(_), UInt(0)) => {
                return Err(Fault::invalid("division by zero"));
            }
            (_, Int(a), Int(b)) => self.whole((*a).into(), (*b).into()).map(Int),
            (_, UInt(a), UInt(b)) => self.whole((*a).into(), (*b).into()).map(UInt),
            (Self::Add, Text(a), Text(b)) => Some(Val::text([&**a, &**b].concat())),
            (Self::Add, Bytes(a), Bytes(b)) => Some(Bytes([&**a, &**b].concat().into())),
            (Self::Add, List(a), List(b)) => Some(Val::list(a.content.iter().chain(&b.content).cloned().collect())),
            (Self::Add, Duration(a), Duration(b)) => a.checked_add(*b).map(Duration),
            (Self::Subtract, Duration(a), Duration(b)) => a.checked_sub(*b).map(Duration),
            (Self::Add, Timestamp(time), Duration(span)) | (Self::Add, Duration(span), Timestamp(time)) => {
                time.checked_add(*span).ok().and_then(Val::timestamp)
            }
            (Self::Subtract, Timestamp(time), Duration(span)) => time.checked_sub(*span).ok().and_then(Val::timestamp),
            (Self::Subtract, Timestamp(a), Timestamp(b)) => Some(Duration(a.duration_since(*b))),
            // JSON does not tell 2.0 from 2, so an int may stand where a double was meant.
            _ => match (
                self,
                as_double(left),
                as_double(right),
                matches!((left, right), (Double(_), _) | (_, Double(_))),
            ) {
                (Self::Add, Some(a), Some(b), true) => Some(Double(a + b)),
                (Self::Subtract, Some(a), Some(b), true) => Some(Double(a - b)),
                (Self::Multiply, Some(a), Some(b), true) => Some(Double(a * b)),
                (Self::Divide, Some(a), Some(b), true) => Some(Double(a / b)),
                _ => return Err(self.mismatch(left, right)),
            },
        };
        result.ok_or_else(Fault::overflow)
    }

    fn whole<T: TryFrom<i128>>(self, a: i128, b: i128) -> Option<T> {
        let result = match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            _ => a.checked_rem(b),
        };
        result?.try_into().ok()
    }
}

pub fn as_double(value: &Val) -> Option<f64> {
    match value {
        Val::Int(whole) => Some(*whole as f64),
        Val::UInt(whole) => Some(*whole as f64),
        Val::Double(number) => Some(*number),
        _ => None,
    }
}

/// The order of two values, if they have one.
pub fn compare(left: &Val, right: &Val) -> Option<Ordering> {
    match (left, right) {
        (Val::Int(a), Val::Int(b)) => Some(a.cmp(b)),
        (Val::UInt(a), Val::UInt(b)) => Some(a.cmp(b)),
        (Val::Int(a), Val::UInt(b)) => Some(i128::from(*a).cmp(&i128::from(*b))),
        (Val::UInt(a), Val::Int(b)) => Some(i128::from(*a).cmp(&i128::from(*b))),
        (Val::Bool(a), Val::Bool(b)) => Some(a.cmp(b)),
        (Val::Text(a), Val::Text(b)) => Some(a.cmp(b)),
        (Val::Bytes(a), Val::Bytes(b)) => Some(a.cmp(b)),
        (Val::Timestamp(a), Val::Timestamp(b)) => Some(a.cmp(b)),
        (Val::Duration(a), Val::Duration(b)) => Some(a.cmp(b)),
        (Val::Quantity(a), Val::Quantity(b)) => Some(a.cmp(b)),
        (Val::Semver(a), Val::Semver(b)) => Some(a.cmp_precedence(b)),
        _ => as_double(left)?.partial_cmp(&as_double(right)?),
    }
}

pub fn equal(left: &Val, right: &Val, meter: &mut Meter) -> Result<bool, Fault> {
    meter.pay(left.size().min(right.size()))?;
    Ok(same(left, right))
}

/// Where `wanted` first stands among `items`.
pub fn position<'a>(
    items: impl Iterator<Item = &'a Val>,
    wanted: &Val,
    meter: &mut Meter,
) -> Result<Option<usize>, Fault> {
    for (index, item) in items.enumerate() {
        if equal(item, wanted, meter)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn same(left: &Val, right: &Val) -> bool {
    match (left, right) {
        (Val::List(a), Val::List(b)) => {
            a.content.len() == b.content.len() && a.content.iter().zip(&b.content).all(|(a, b)| same(a, b))
        }
        (Val::Map(a), Val::Map(b)) => {
            a.content.len() == b.content.len()
                && a.content.iter().zip(&b.content).all(|(a, b)| a.0 == b.0 && same(a.1, b.1))
        }
        (Val::Optional(Some(a)), Val::Optional(Some(b))) => same(&a.content, &b.content),
        (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => true,
        (Val::Type(a), Val::Type(b)) => a == b,
        (Val::Url(a), Val::Url(b)) => a == b,
        (Val::Ip(a), Val::Ip(b)) => a == b,
        (Val::Cidr(a, a_prefix), Val::Cidr(b, b_prefix)) => (a, a_prefix) == (b, b_prefix),
        _ => compare(left, right) == Some(Ordering::Equal),
    }
}
