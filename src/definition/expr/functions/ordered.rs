//! Quantities and semantic versions, which share their comparison methods.

use std::cmp::Ordering;
use std::sync::Arc;

use semver::Version;

use super::{Args, Evaluated, Fault, Function, Val, function, method};
use crate::definition::expr::operators::compare;
use crate::model::{UNIT, parse_quantity};

pub const FUNCTIONS: &[Function] = &[
    function("quantity", (1, 1), |args, _| {
        let amount = parse_quantity(args.text(0)?).map(|amount| Val::Quantity(Arc::new(amount)));
        amount.ok_or_else(|| Fault::invalid("the string is not a quantity"))
    }),
    function("isQuantity", (1, 1), |args, _| Ok(Val::Bool(parse_quantity(args.text(0)?).is_some()))),
    function("sign", (1, 1), |args, _| sign(args)),
    method("sign", (0, 0), |args, _| sign(args)),
    method("isInteger", (0, 0), |args, _| Ok(Val::Bool(integer(amount(args.get(0))?).is_some()))),
    method("asInteger", (0, 0), |args, _| {
        integer(amount(args.get(0))?).map(Val::Int).ok_or_else(|| Fault::invalid("the quantity is not an int"))
    }),
    method("asApproximateFloat", (0, 0), |args, _| Ok(Val::Double(amount(args.get(0))? as f64 / 1e9))),
    method("add", (1, 1), |args, _| combine(args, i128::checked_add)),
    method("sub", (1, 1), |args, _| combine(args, i128::checked_sub)),
    method("isLessThan", (1, 1), |args, _| Ok(Val::Bool(order(args)?.is_lt()))),
    method("isGreaterThan", (1, 1), |args, _| Ok(Val::Bool(order(args)?.is_gt()))),
    method("compareTo", (1, 1), |args, _| Ok(Val::Int(order(args)? as i64))),
    function("semver", (1, 2), |args, _| {
        let version = parse_version(args)?.map(|version| Val::Semver(Arc::new(version)));
        version.ok_or_else(|| Fault::invalid("the string is not a semantic version"))
    }),
    function("isSemver", (1, 2), |args, _| Ok(Val::Bool(parse_version(args)?.is_some()))),
    method("major", (0, 0), |args, _| version_part(args, |version| version.major)),
    method("minor", (0, 0), |args, _| version_part(args, |version| version.minor)),
    method("patch", (0, 0), |args, _| version_part(args, |version| version.patch)),
];

fn order(args: Args<'_>) -> Result<Ordering, Fault> {
    match args.get(0) {
        left @ (Val::Quantity(_) | Val::Semver(_)) => {
            compare(left, args.get(1)).ok_or_else(|| Fault::expected(left.type_name(), args.get(1)))
        }
        other => Err(Fault::expected("a quantity or semver", other)),
    }
}

fn amount(value: &Val) -> Result<i128, Fault> {
    match value {
        Val::Quantity(amount) => Ok(**amount),
        other => Err(Fault::expected("a quantity", other)),
    }
}

fn sign(args: Args<'_>) -> Evaluated {
    Ok(Val::Int(amount(args.get(0))?.cmp(&0) as i64))
}

fn integer(amount: i128) -> Option<i64> {
    i64::try_from(amount / UNIT).ok().filter(|_| amount % UNIT == 0)
}

fn combine(args: Args<'_>, operation: fn(i128, i128) -> Option<i128>) -> Evaluated {
    let right = match args.get(1) {
        Val::Int(whole) => i128::from(*whole) * UNIT,
        other => amount(other)?,
    };
    let result = operation(amount(args.get(0))?, right).ok_or_else(Fault::overflow)?;
    Ok(Val::Quantity(Arc::new(result)))
}

fn parse_version(args: Args<'_>) -> Result<Option<Version>, Fault> {
    let text = args.text(0)?;
    match args.0.get(1) {
        None | Some(Val::Bool(false)) => Ok(text.parse().ok()),
        Some(Val::Bool(true)) => Ok(normalize(text).and_then(|text| text.parse().ok())),
        Some(other) => Err(Fault::expected("a bool", other)),
    }
}

/// Drops a leading `v` and leading zeros, and fills in a missing minor or patch.
fn normalize(text: &str) -> Option<String> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, suffix) = text.split_at_checked(text.find(['-', '+']).unwrap_or(text.len()))?;
    let mut parts = core.splitn(3, '.').map(|part| part.parse::<u64>().ok());
    let mut next = || parts.next().unwrap_or(Some(0));
    Some(format!("{}.{}.{}{suffix}", next()?, next()?, next()?))
}

fn version_part(args: Args<'_>, pick: fn(&Version) -> u64) -> Evaluated {
    match args.get(0) {
        Val::Semver(version) => i64::try_from(pick(version)).map(Val::Int).map_err(|_| Fault::overflow()),
        other => Err(Fault::expected("a semver", other)),
    }
}
