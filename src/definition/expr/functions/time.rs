//! Timestamps and durations. There is no clock, and time zones are those built in, so that every process gives the same.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::{Args, Evaluated, Fault, Function, Meter, Val, function, method};
use crate::model::{scale_decimal, time_zone};

const SECOND: i128 = 1_000_000_000;
/// What it costs to read the rules of a named time zone.
const ZONE_STEPS: usize = 500;

pub const FUNCTIONS: &[Function] = &[
    function("timestamp", (1, 1), |args, _| {
        let time = match args.get(0) {
            Val::Timestamp(time) => Ok(*time),
            Val::Int(seconds) => Timestamp::from_second(*seconds),
            _ => args.text(0)?.parse(),
        };
        time.ok().and_then(Val::timestamp).ok_or_else(|| Fault::invalid("not an RFC 3339 time in range"))
    }),
    function("duration", (1, 1), |args, meter| match args.get(0) {
        Val::Duration(span) => Ok(Val::Duration(*span)),
        _ => {
            meter.pay(args.text(0)?.len())?;
            let span = parse_duration(args.text(0)?).map(Val::Duration);
            span.ok_or_else(|| Fault::invalid("the string is not a duration such as 1h30m"))
        }
    }),
    method("getFullYear", (0, 1), |args, meter| part(args, meter, |time| time.year())),
    method("getMonth", (0, 1), |args, meter| part(args, meter, |time| (time.month() - 1).into())),
    method("getDate", (0, 1), |args, meter| part(args, meter, |time| time.day().into())),
    method("getDayOfMonth", (0, 1), |args, meter| part(args, meter, |time| (time.day() - 1).into())),
    method("getDayOfYear", (0, 1), |args, meter| part(args, meter, |time| time.day_of_year() - 1)),
    method("getDayOfWeek", (0, 1), |args, meter| {
        part(args, meter, |time| time.weekday().to_sunday_zero_offset().into())
    }),
    method("getHours", (0, 1), |args, meter| count(args, meter, 3600 * SECOND, |time| time.hour().into())),
    method("getMinutes", (0, 1), |args, meter| count(args, meter, 60 * SECOND, |time| time.minute().into())),
    method("getSeconds", (0, 1), |args, meter| count(args, meter, SECOND, |time| time.second().into())),
    method("getMilliseconds", (0, 1), |args, meter| count(args, meter, SECOND / 1000, |time| time.millisecond())),
];

/// A duration in whole units, or a part of a timestamp.
fn count(args: Args<'_>, meter: &mut Meter, unit: i128, pick: fn(DateTime) -> i16) -> Evaluated {
    match args.get(0) {
        Val::Duration(span) if !args.has(1) => {
            i64::try_from(span.as_nanos() / unit).map(Val::Int).map_err(|_| Fault::overflow())
        }
        _ => part(args, meter, pick),
    }
}

fn part(args: Args<'_>, meter: &mut Meter, pick: fn(DateTime) -> i16) -> Evaluated {
    let Val::Timestamp(time) = args.get(0) else {
        return Err(Fault::expected("a timestamp", args.get(0)));
    };
    let name = if args.has(1) { args.text(1)? } else { "UTC" };
    let zone = match parse_offset(name) {
        Some(offset) => Some(offset.to_time_zone()),
        None => {
            meter.pay(ZONE_STEPS)?;
            time_zone(name)
        }
    };
    let zone = zone.ok_or_else(|| {
        Fault::invalid("a time zone must be a name such as Europe/Paris, or an offset such as +02:00")
    })?;
    Ok(Val::Int(pick(zone.to_datetime(*time)).into()))
}

fn parse_offset(zone: &str) -> Option<Offset> {
    if zone == "UTC" {
        return Some(Offset::UTC);
    }
    let (sign, digits) = zone.strip_prefix('-').map_or((1, zone), |digits| (-1, digits));
    let (hours, minutes) = digits.split_once(':')?;
    let minutes = i32::from(hours.parse::<u8>().ok()?) * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Offset::from_seconds(sign * minutes * 60).ok()
}

fn parse_duration(text: &str) -> Option<SignedDuration> {
    let (sign, mut rest) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    if rest == "0" {
        return Some(SignedDuration::ZERO);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0i128;
    loop {
        let (number, tail) = rest.split_at_checked(rest.find(|c| !numeric(c))?)?;
        let (unit, tail) = tail.split_at_checked(tail.find(numeric).unwrap_or(tail.len()))?;
        let unit = match unit {
            "h" => 3600 * SECOND,
            "m" => 60 * SECOND,
            "s" => SECOND,
            "ms" => 1_000_000,
            "us" | "µs" => 1000,
            "ns" => 1,
            _ => return None,
        };
        nanos = nanos.checked_add(scale_decimal(number, i128::unsigned_abs(unit), 0)?)?;
        rest = tail;
        if rest.is_empty() {
            return i64::try_from(sign * nanos).ok().map(SignedDuration::from_nanos);
        }
    }
}
