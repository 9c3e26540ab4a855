//! `math.*`, as in CEL's math extension.

use std::cmp::Ordering;

use super::{Args, Evaluated, Fault, Function, Meter, Val, function};
use crate::definition::expr::operators::{as_double, compare};

pub const FUNCTIONS: &[Function] = &[
    function("math.greatest", (1, usize::MAX), |args, meter| extreme(args, Ordering::Greater, meter)),
    function("math.least", (1, usize::MAX), |args, meter| extreme(args, Ordering::Less, meter)),
    function("math.ceil", (1, 1), |args, _| Ok(Val::Double(number(args.get(0))?.ceil()))),
    function("math.floor", (1, 1), |args, _| Ok(Val::Double(number(args.get(0))?.floor()))),
    function("math.round", (1, 1), |args, _| Ok(Val::Double(number(args.get(0))?.round()))),
    function("math.trunc", (1, 1), |args, _| Ok(Val::Double(number(args.get(0))?.trunc()))),
    function("math.sqrt", (1, 1), |args, _| Ok(Val::Double(number(args.get(0))?.sqrt()))),
    function("math.isInf", (1, 1), |args, _| Ok(Val::Bool(number(args.get(0))?.is_infinite()))),
    function("math.isNaN", (1, 1), |args, _| Ok(Val::Bool(number(args.get(0))?.is_nan()))),
    function("math.isFinite", (1, 1), |args, _| Ok(Val::Bool(number(args.get(0))?.is_finite()))),
    function("math.abs", (1, 1), |args, _| match args.get(0) {
        Val::Int(whole) => whole.checked_abs().map(Val::Int).ok_or_else(Fault::overflow),
        Val::UInt(whole) => Ok(Val::UInt(*whole)),
        other => Ok(Val::Double(number(other)?.abs())),
    }),
    function("math.sign", (1, 1), |args, _| match args.get(0) {
        Val::Int(whole) => Ok(Val::Int(whole.signum())),
        Val::UInt(whole) => Ok(Val::UInt((*whole).min(1))),
        other => number(other).map(|value| Val::Double(if value == 0.0 { 0.0 } else { value.signum() })),
    }),
    function("math.bitAnd", (2, 2), |args, _| combine(args, |a, b| a & b)),
    function("math.bitOr", (2, 2), |args, _| combine(args, |a, b| a | b)),
    function("math.bitXor", (2, 2), |args, _| combine(args, |a, b| a ^ b)),
    function("math.bitNot", (1, 1), |args, _| on_bits(args.get(0), |bits| !bits)),
    function("math.bitShiftLeft", (2, 2), |args, _| shift(args, u64::unbounded_shl)),
    function("math.bitShiftRight", (2, 2), |args, _| shift(args, u64::unbounded_shr)),
];

/// JSON does not tell 2.0 from 2, so an int may stand where a double was meant.
fn number(value: &Val) -> Result<f64, Fault> {
    as_double(value).ok_or_else(|| Fault::expected("a number", value))
}

/// Of the arguments, or of one list. The first of equal ones wins, and keeps its type.
fn extreme(args: Args<'_>, wanted: Ordering, meter: &mut Meter) -> Evaluated {
    let values = if args.has(1) { args.0 } else { args.list(0).unwrap_or(args.0) };
    meter.pay(values.len())?;
    let mut best = values.first().ok_or_else(|| Fault::invalid("the list is empty"))?;
    for value in values {
        number(value)?;
        if compare(value, best).ok_or_else(|| Fault::invalid("cannot order NaN"))? == wanted {
            best = value;
        }
    }
    Ok(best.clone())
}

fn on_bits(value: &Val, change: impl FnOnce(u64) -> u64) -> Evaluated {
    match value {
        Val::Int(whole) => Ok(Val::Int(change(whole.cast_unsigned()).cast_signed())),
        Val::UInt(whole) => Ok(Val::UInt(change(*whole))),
        other => Err(Fault::expected("an int or uint", other)),
    }
}

fn combine(args: Args<'_>, operation: fn(u64, u64) -> u64) -> Evaluated {
    let right = match (args.get(0), args.get(1)) {
        (Val::Int(_), Val::Int(whole)) => whole.cast_unsigned(),
        (Val::UInt(_), Val::UInt(whole)) => *whole,
        _ => return Err(Fault::invalid("expected two ints or two uints")),
    };
    on_bits(args.get(0), |left| operation(left, right))
}

/// Zeros come in from either side, also for a negative int.
fn shift(args: Args<'_>, operation: fn(u64, u32) -> u64) -> Evaluated {
    let places = u32::try_from(args.natural(1)?).unwrap_or(u32::MAX);
    on_bits(args.get(0), |bits| operation(bits, places))
}
