//! Reads Kubernetes quantities such as `500m`, `1.5Gi` and `2e3`.

/// A quantity of 1. Amounts are in billionths, which is the finest that Kubernetes keeps.
pub const UNIT: i128 = 1_000_000_000;

/// The amount, rounded away from zero as Kubernetes does. `None` if it is malformed or too large.
pub fn parse_quantity(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (twos, tens) = powers(suffix)?;
    let amount = scale_decimal(number, 1 << twos, i64::from(tens) + 9)?;
    Some(if text.starts_with('-') { -amount } else { amount })
}

/// A quantity such as `512Mi`, in whole bytes.
pub fn parse_size(text: &str) -> Option<usize> {
    usize::try_from(parse_quantity(text)? / UNIT).ok()
}

/// `number × factor × 10^tens`, rounded up, for a decimal `number` without a sign.
pub fn scale_decimal(number: &str, factor: u128, tens: i64) -> Option<i128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat().parse::<u128>().ok()?.checked_mul(factor)?;
    let tens = tens.checked_sub(fraction.len().try_into().ok()?)?;
    let power = u32::try_from(tens.unsigned_abs()).ok().and_then(|power| 10u128.checked_pow(power));
    let scaled = if tens >= 0 { digits.checked_mul(power?)? } else { digits.div_ceil(power.unwrap_or(u128::MAX)) };
    scaled.try_into().ok()
}

/// The powers of two and of ten that a suffix stands for.
fn powers(suffix: &str) -> Option<(u32, i32)> {
    Some(match suffix {
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "" => (0, 0),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_billionths_rounded_up() {
        for (text, amount) in [
            ("0", 0),
            ("2", 2 * UNIT),
            ("+.5", UNIT / 2),
            ("5.", 5 * UNIT),
            ("-1.5", -1_500_000_000),
            ("100m", UNIT / 10),
            ("1n", 1),
            ("1.1n", 2),
            ("1001u", 1_001_000),
            ("1k", 1000 * UNIT),
            ("1.5Ki", 1536 * UNIT),
            ("5Gi", (5 * UNIT) << 30),
            ("8Ei", (8 * UNIT) << 60),
            ("1E", 10i128.pow(27)),
            ("12e3", 12_000 * UNIT),
            ("1E-2", UNIT / 100),
            ("1e-2000000000", 1),
        ] {
            assert_eq!(parse_quantity(text), Some(amount), "{text}");
        }
    }

    #[test]
    fn malformed_and_huge_quantities_are_refused() {
        for text in ["", ".", "m", "1K", "1.2.3", "1 Gi", "--1", "1e", "1e2147483647", "1é", &"9".repeat(60)] {
            assert_eq!(parse_quantity(text), None, "{text}");
        }
    }
}
