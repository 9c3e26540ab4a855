//! String functions. Positions count characters, not bytes.

use super::{Args, Evaluated, Fault, Function, Meter, Val, function, method, out_of_range};

pub const FUNCTIONS: &[Function] = &[
    method("contains", (1, 1), |args, _| Ok(Val::Bool(args.text(0)?.contains(args.text(1)?)))),
    method("startsWith", (1, 1), |args, _| Ok(Val::Bool(args.text(0)?.starts_with(args.text(1)?)))),
    method("endsWith", (1, 1), |args, _| Ok(Val::Bool(args.text(0)?.ends_with(args.text(1)?)))),
    method("lowerAscii", (0, 0), |args, _| Ok(Val::text(args.text(0)?.to_ascii_lowercase()))),
    method("upperAscii", (0, 0), |args, _| Ok(Val::text(args.text(0)?.to_ascii_uppercase()))),
    method("trim", (0, 0), |args, _| Ok(Val::text(args.text(0)?.trim()))),
    method("charAt", (1, 1), |args, _| {
        let (_, rest) = split_at(args.text(0)?, args.natural(1)?)?;
        Ok(Val::text(rest.chars().take(1).collect::<String>()))
    }),
    method("substring", (1, 2), substring),
    method("replace", (2, 3), replace),
    method("split", (1, 2), split),
    method("join", (0, 1), join),
    function("strings.quote", (1, 1), |args, _| Ok(Val::text(quote(args.text(0)?)))),
];

fn split_at(text: &str, position: usize) -> Result<(&str, &str), Fault> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    offsets.nth(position).and_then(|offset| text.split_at_checked(offset)).ok_or_else(out_of_range)
}

fn substring(args: Args<'_>, _: &mut Meter) -> Evaluated {
    let mut text = args.text(0)?;
    if args.has(2) {
        text = split_at(text, args.natural(2)?)?.0;
    }
    Ok(Val::text(split_at(text, args.natural(1)?)?.1))
}

pub fn index_of(args: Args<'_>) -> Evaluated {
    let start = if args.has(2) { args.natural(2)? } else { 0 };
    let (_, rest) = split_at(args.text(0)?, start)?;
    let found = rest.split_once(args.text(1)?);
    Ok(found.map_or(Val::Int(-1), |(before, _)| Val::count(start + before.chars().count())))
}

pub fn last_index_of(args: Args<'_>) -> Evaluated {
    let (mut text, wanted) = (args.text(0)?, args.text(1)?);
    if args.has(2) {
        let latest = args.natural(2)?;
        split_at(text, latest)?;
        text = split_at(text, latest + wanted.chars().count()).map_or(text, |(head, _)| head);
    }
    Ok(text.rsplit_once(wanted).map_or(Val::Int(-1), |(before, _)| Val::count(before.chars().count())))
}

/// Counts the places where `wanted` stands, paying for each.
fn count_matches(text: &str, wanted: &str, most: usize, meter: &mut Meter) -> Result<usize, Fault> {
    text.matches(wanted).take(most).try_fold(0, |count, _| meter.pay(1).map(|()| count + 1))
}

fn replace(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let (text, old, new) = (args.text(0)?, args.text(1)?, args.text(2)?);
    let count = count_matches(text, old, args.bound(3)?, meter)?;
    meter.pay_bytes(count.saturating_mul(new.len()))?;
    Ok(Val::text(text.replacen(old, new, count)))
}

fn split(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let (text, separator, most) = (args.text(0)?, args.text(1)?, args.bound(2)?);
    count_matches(text, separator, most, meter)?;
    if !separator.is_empty() {
        return Ok(Val::list(text.splitn(most, separator).map(Val::text).collect()));
    }
    let mut parts = Vec::new();
    let mut rest = text;
    while !rest.is_empty() && parts.len() < most {
        let (part, after) = if parts.len() + 1 == most { (rest, "") } else { split_at(rest, 1)? };
        parts.push(Val::text(part));
        rest = after;
    }
    Ok(Val::list(parts))
}

fn join(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let items = args.list(0)?;
    let separator = if args.has(1) { args.text(1)? } else { "" };
    meter.pay(args.get(0).size())?;
    meter.pay_bytes(items.len().saturating_mul(separator.len()))?;
    let parts: Result<Vec<&str>, Fault> = (0..items.len()).map(|index| Args(items).text(index)).collect();
    Ok(Val::text(parts?.join(separator)))
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '\x07' => quoted.push_str("\\a"),
            '\x08' => quoted.push_str("\\b"),
            '\x0b' => quoted.push_str("\\v"),
            '\x0c' => quoted.push_str("\\f"),
            '\n' | '\r' | '\t' | '\\' | '"' => quoted.extend(c.escape_default()),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
