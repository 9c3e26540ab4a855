//! Functions on lists and maps.

use std::cmp::Ordering;

use super::{Args, Entries, Evaluated, Fault, Function, Meter, Val, function, method, out_of_range, strings};
use crate::definition::expr::operators::{Operator, compare, position};

pub const FUNCTIONS: &[Function] = &[
    function("lists.range", (1, 1), |args, meter| {
        let count = args.natural(0)?;
        meter.pay(count)?;
        Ok(Val::list((0..count).map(Val::count).collect()))
    }),
    function("lists.setAtIndex", (3, 3), |args, _| splice(args, 1)),
    function("lists.insertAtIndex", (3, 3), |args, _| splice(args, 0)),
    function("lists.removeAtIndex", (2, 2), |args, _| splice(args, 1)),
    method("slice", (2, 2), |args, _| {
        let part = args.list(0)?.get(args.natural(1)?..args.natural(2)?);
        Ok(Val::list(part.ok_or_else(out_of_range)?.to_vec()))
    }),
    method("first", (0, 0), |args, _| Ok(Val::optional(args.list(0)?.first().cloned()))),
    method("last", (0, 0), |args, _| Ok(Val::optional(args.list(0)?.last().cloned()))),
    method("flatten", (0, 1), |args, meter| {
        meter.pay(args.get(0).size())?;
        let mut flat = Vec::new();
        flatten(args.list(0)?, if args.has(1) { args.natural(1)? } else { 1 }, &mut flat);
        Ok(Val::list(flat))
    }),
    method("distinct", (0, 0), distinct),
    method("reverse", (0, 0), |args, _| match args.get(0) {
        Val::Text(text) => Ok(Val::text(text.chars().rev().collect::<String>())),
        _ => Ok(Val::list(args.list(0)?.iter().rev().cloned().collect())),
    }),
    method("indexOf", (1, 2), |args, meter| match args.get(0) {
        Val::List(list) if !args.has(2) => {
            Ok(position(list.content.iter(), args.get(1), meter)?.map_or(Val::Int(-1), Val::count))
        }
        _ => strings::index_of(args),
    }),
    method("lastIndexOf", (1, 2), |args, meter| match args.get(0) {
        Val::List(list) if !args.has(2) => {
            let from_end = position(list.content.iter().rev(), args.get(1), meter)?;
            Ok(from_end.map_or(Val::Int(-1), |skipped| Val::count(list.content.len() - 1 - skipped)))
        }
        _ => strings::last_index_of(args),
    }),
    method("sort", (0, 0), |args, meter| {
        meter.pay(args.get(0).own_size())?;
        sort_by_key(args.list(0)?.iter().map(|item| (item.clone(), item.clone())).collect(), meter)
    }),
    method("isSorted", (0, 0), |args, meter| {
        meter.pay(args.get(0).size())?;
        let items = args.list(0)?;
        let mut pairs = items.iter().zip(items.iter().skip(1));
        pairs.try_fold(true, |sorted, (a, b)| Ok(sorted && order(a, b)?.is_le())).map(Val::Bool)
    }),
    method("min", (0, 0), |args, meter| extreme(args, Ordering::Less, meter)),
    method("max", (0, 0), |args, meter| extreme(args, Ordering::Greater, meter)),
    method("sum", (0, 0), sum),
    method("merge", (1, 1), |args, meter| merge(args, false, meter)),
    method("deepMerge", (1, 1), |args, meter| merge(args, true, meter)),
];

/// Takes `removed` items out of a list at an index, and puts the third argument there, if any.
fn splice(args: Args<'_>, removed: usize) -> Evaluated {
    let (before, rest) = args.list(0)?.split_at_checked(args.natural(1)?).ok_or_else(out_of_range)?;
    let after = rest.get(removed..).ok_or_else(out_of_range)?;
    Ok(Val::list(before.iter().chain(args.0.get(2)).chain(after).cloned().collect()))
}

fn flatten(items: &[Val], levels: usize, flat: &mut Vec<Val>) {
    for item in items {
        match item {
            Val::List(inner) if levels > 0 => flatten(&inner.content, levels - 1, flat),
            other => flat.push(other.clone()),
        }
    }
}

fn distinct(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let mut kept: Vec<Val> = Vec::new();
    for item in args.list(0)? {
        if position(kept.iter(), item, meter)?.is_none() {
            kept.push(item.clone());
        }
    }
    Ok(Val::list(kept))
}

fn order(a: &Val, b: &Val) -> Result<Ordering, Fault> {
    compare(a, b).ok_or_else(|| Fault::invalid(format!("cannot order {} and {}", a.type_name(), b.type_name())))
}

/// The second of each pair, in the order of the first.
pub fn sort_by_key(mut pairs: Vec<(Val, Val)>, meter: &mut Meter) -> Evaluated {
    let rounds = 1 + pairs.len().checked_ilog2().unwrap_or(0) as usize;
    // Sorting panics unless the order is total, which it is within one type and without NaN.
    for ((key, _), (next, _)) in pairs.iter().zip(pairs.iter().cycle().skip(1)) {
        meter.pay(key.size().saturating_mul(rounds))?;
        order(key, next)?;
        if key.type_name() != next.type_name() {
            return Err(Fault::expected(key.type_name(), next));
        }
    }
    pairs.sort_by(|a, b| compare(&a.0, &b.0).unwrap_or(Ordering::Equal));
    Ok(Val::list(pairs.into_iter().map(|(_, item)| item).collect()))
}

fn extreme(args: Args<'_>, wanted: Ordering, meter: &mut Meter) -> Evaluated {
    meter.pay(args.get(0).size())?;
    let (mut best, rest) = args.list(0)?.split_first().ok_or_else(|| Fault::invalid("the list is empty"))?;
    for item in rest {
        if order(item, best)? == wanted {
            best = item;
        }
    }
    Ok(best.clone())
}

fn sum(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    meter.pay(args.get(0).own_size())?;
    match args.list(0)?.split_first() {
        None => Ok(Val::Int(0)),
        Some((first @ (Val::Int(_) | Val::UInt(_) | Val::Double(_) | Val::Duration(_)), rest)) => {
            rest.iter().try_fold(first.clone(), |total, item| Operator::Add.apply(&total, item, meter))
        }
        Some((other, _)) => Err(Fault::expected("numbers or durations", other)),
    }
}

fn merge(args: Args<'_>, deep: bool, meter: &mut Meter) -> Evaluated {
    meter.pay(args.get(0).size().saturating_add(args.get(1).size()))?;
    merged(args.map(0)?, args.map(1)?, deep, meter)
}

fn merged(base: &Entries, over: &Entries, deep: bool, meter: &mut Meter) -> Evaluated {
    let mut entries = base.clone();
    for (key, value) in over {
        let value = match (base.get(key), value) {
            (Some(Val::Map(below)), Val::Map(above)) if deep => {
                let inner = merged(&below.content, &above.content, deep, meter)?;
                meter.admit(inner)?
            }
            _ => value.clone(),
        };
        entries.insert(key.clone(), value);
    }
    Ok(Val::map(entries))
}
