//! `"%s has %d".format([a, b])`.

use super::{Args, Evaluated, Fault, Function, Meter, Val, method};
use crate::definition::expr::operators::as_double;

const MAX_PRECISION: usize = 100;

pub const FUNCTIONS: &[Function] = &[method("format", (1, 1), format)];

fn format(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let mut rest = args.text(0)?;
    let mut values = args.list(1)?.iter();
    let mut output = String::new();
    while let Some((before, clause)) = rest.split_once('%') {
        output.push_str(before);
        let (precision, verb, after) = clause_of(clause).ok_or_else(bad_clause)?;
        rest = after;
        if verb == '%' {
            output.push('%');
            continue;
        }
        let value = values.next().ok_or_else(|| Fault::invalid("too few values"))?;
        // A double can take 300 digits.
        meter.pay(value.size().saturating_mul(5))?;
        output.push_str(&convert(verb, precision, value)?);
    }
    Ok(Val::text(output + rest))
}

/// The precision and the verb that follow a `%`, and the text after them.
fn clause_of(text: &str) -> Option<(usize, char, &str)> {
    let (precision, text) = match text.strip_prefix('.') {
        Some(text) => {
            let (digits, rest) = text.split_at_checked(text.find(|c: char| !c.is_ascii_digit())?)?;
            (digits.parse().ok().filter(|digits| *digits <= MAX_PRECISION)?, rest)
        }
        None => (6, text),
    };
    let mut chars = text.chars();
    Some((precision, chars.next()?, chars.as_str()))
}

fn bad_clause() -> Fault {
    Fault::invalid("a clause is not one of %s %d %f %e %x %X %o %b, or its precision is too large")
}

fn convert(verb: char, precision: usize, value: &Val) -> Result<String, Fault> {
    let double = || as_double(value).ok_or_else(|| Fault::expected("a number", value));
    match (verb, value) {
        ('d' | 'f' | 'e', Val::Double(number)) if number.is_infinite() => plain(value),
        ('s', _) => plain(value),
        ('d', _) => double().and_then(|_| value.to_text()),
        ('f', _) => Ok(format!("{:.precision$}", double()?)),
        ('e', _) => Ok(scientific(double()?, precision)),
        ('X', _) => Ok(convert('x', precision, value)?.to_ascii_uppercase()),
        ('x', Val::Text(text)) => Ok(hex(text.as_bytes())),
        ('x', Val::Bytes(bytes)) => Ok(hex(bytes)),
        ('b', Val::Bool(flag)) => Ok(u8::from(*flag).to_string()),
        ('x' | 'o' | 'b', Val::Int(whole)) => {
            let sign = if *whole < 0 { "-" } else { "" };
            Ok(format!("{sign}{}", convert(verb, precision, &Val::UInt(whole.unsigned_abs()))?))
        }
        ('x', Val::UInt(whole)) => Ok(format!("{whole:x}")),
        ('o', Val::UInt(whole)) => Ok(format!("{whole:o}")),
        ('b', Val::UInt(whole)) => Ok(format!("{whole:b}")),
        ('x' | 'o' | 'b', other) => Err(Fault::expected("an int", other)),
        _ => Err(bad_clause()),
    }
}

fn plain(value: &Val) -> Result<String, Fault> {
    let mut parts = Vec::new();
    match value {
        Val::Null => Ok("null".into()),
        Val::Double(f64::INFINITY) => Ok("Infinity".into()),
        Val::Double(f64::NEG_INFINITY) => Ok("-Infinity".into()),
        Val::Type(name) => Ok((*name).into()),
        Val::List(list) => {
            for item in &list.content {
                parts.push(plain(item)?);
            }
            Ok(format!("[{}]", parts.join(", ")))
        }
        Val::Map(map) => {
            for (key, value) in &map.content {
                parts.push(format!("{}: {}", plain(&key.to_val())?, plain(value)?));
            }
            Ok(format!("{{{}}}", parts.join(", ")))
        }
        other => other.to_text(),
    }
}

/// As C writes it: the exponent has a sign and at least two digits.
fn scientific(number: f64, precision: usize) -> String {
    let text = format!("{number:.precision$e}");
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}
