//! Conversions, unary operators, `size` and optionals.

use cel::common::ast::operators::{LOGICAL_NOT, NEGATE};

use super::{Args, Evaluated, Fault, Function, Meter, Val, function, method};
use crate::definition::expr::operators::as_double;

pub const FUNCTIONS: &[Function] = &[
    function(LOGICAL_NOT, (1, 1), |args, _| match args.get(0) {
        Val::Bool(flag) => Ok(Val::Bool(!flag)),
        other => Err(Fault::expected("a bool", other)),
    }),
    function(NEGATE, (1, 1), |args, _| match args.get(0) {
        Val::Int(whole) => whole.checked_neg().map(Val::Int).ok_or_else(Fault::overflow),
        Val::Double(number) => Ok(Val::Double(-number)),
        other => Err(Fault::expected("an int or double", other)),
    }),
    function("size", (1, 1), size),
    method("size", (0, 0), size),
    function("dyn", (1, 1), |args, _| Ok(args.get(0).clone())),
    function("type", (1, 1), |args, _| Ok(Val::Type(args.get(0).cel_type()))),
    function("string", (1, 1), |args, _| args.get(0).to_text().map(Val::text)),
    function("bytes", (1, 1), |args, _| Ok(Val::Bytes(args.bytes(0)?.into()))),
    function("int", (1, 1), |args, _| whole(args.get(0)).map(Val::Int)),
    function("uint", (1, 1), |args, _| whole(args.get(0)).map(Val::UInt)),
    function("double", (1, 1), |args, _| match args.get(0) {
        Val::Text(text) => text.parse().map(Val::Double).map_err(|_| not_a("number")),
        other => as_double(other).map(Val::Double).ok_or_else(|| Fault::expected("a number", other)),
    }),
    function("bool", (1, 1), |args, _| match args.get(0) {
        Val::Bool(flag) => Ok(Val::Bool(*flag)),
        _ => match args.text(0)? {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(Val::Bool(true)),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(Val::Bool(false)),
            _ => Err(not_a("bool")),
        },
    }),
    function("omit", (0, 0), |_, _| Ok(Val::Omit)),
    function("optional.none", (0, 0), |_, _| Ok(Val::Optional(None))),
    function("optional.of", (1, 1), |args, _| Ok(Val::optional(Some(args.get(0).clone())))),
    function("optional.ofNonZeroValue", (1, 1), |args, _| {
        Ok(Val::optional(Some(args.get(0).clone()).filter(|value| !is_zero(value))))
    }),
    function("optional.unwrap", (1, 1), unwrap_all),
    method("unwrapOpt", (0, 0), unwrap_all),
    method("hasValue", (0, 0), |args, _| Ok(Val::Bool(held(args.get(0))?.is_some()))),
    method("value", (0, 0), |args, _| {
        held(args.get(0))?.cloned().ok_or_else(|| Fault::Missing("the optional is empty".into()))
    }),
];

fn size(args: Args<'_>, _: &mut Meter) -> Evaluated {
    match args.get(0) {
        Val::Text(text) => Ok(Val::count(text.chars().count())),
        Val::Bytes(bytes) => Ok(Val::count(bytes.len())),
        Val::List(list) => Ok(Val::count(list.content.len())),
        Val::Map(map) => Ok(Val::count(map.content.len())),
        other => Err(Fault::expected("a string, bytes, list or map", other)),
    }
}

fn whole<T: TryFrom<i128>>(value: &Val) -> Result<T, Fault> {
    let wide = match value {
        Val::Int(whole) => i128::from(*whole),
        Val::UInt(whole) => i128::from(*whole),
        Val::Double(number) if number.is_nan() => return Err(Fault::overflow()),
        Val::Double(number) => *number as i128,
        Val::Text(text) => text.parse().map_err(|_| not_a("whole number"))?,
        Val::Timestamp(time) => time.as_nanosecond().div_euclid(1_000_000_000),
        other => return Err(Fault::expected("a number, string or timestamp", other)),
    };
    wide.try_into().map_err(|_| Fault::overflow())
}

fn not_a(what: &str) -> Fault {
    Fault::invalid(format!("the string is not a {what}"))
}

fn held(value: &Val) -> Result<Option<&Val>, Fault> {
    match value {
        Val::Optional(_) => Ok(value.present()),
        other => Err(Fault::expected("an optional", other)),
    }
}

fn unwrap_all(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    meter.pay(args.get(0).own_size())?;
    let mut values = Vec::new();
    for item in args.list(0)? {
        values.extend(held(item)?.cloned());
    }
    Ok(Val::list(values))
}

fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Optional(None) => true,
        Val::Text(text) => text.is_empty(),
        Val::Bytes(bytes) => bytes.is_empty(),
        Val::List(list) => list.content.is_empty(),
        Val::Map(map) => map.content.is_empty(),
        Val::Duration(span) => span.is_zero(),
        other => as_double(other) == Some(0.0),
    }
}
