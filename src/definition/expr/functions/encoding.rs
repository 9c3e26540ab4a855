//! Base64, JSON, hashes, and the "random" values that follow from a seed.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use md5::Md5;
use sha2::{Digest, Sha256};

use super::{Args, Evaluated, Fault, Function, Meter, Val, function};

pub const FUNCTIONS: &[Function] = &[
    function("base64.encode", (1, 1), |args, _| Ok(Val::text(STANDARD.encode(args.bytes(0)?)))),
    function("base64.decode", (1, 1), |args, _| {
        let bytes = STANDARD_NO_PAD.decode(args.text(0)?.trim_end_matches('='));
        Ok(Val::Bytes(bytes.map_err(|_| Fault::invalid("the string is not base64"))?.into()))
    }),
    function("json.marshal", (1, 1), |args, meter| {
        meter.pay(args.get(0).size().saturating_mul(2))?;
        Ok(Val::text(args.get(0).to_json()?.to_string()))
    }),
    function("json.unmarshal", (1, 1), |args, meter| {
        let text = args.text(0)?;
        // Dense JSON holds a value every two bytes, and each is built twice.
        meter.pay(text.len())?;
        Val::from_json(&serde_json::from_str(text).map_err(|_| Fault::invalid("the string is not JSON"))?)
    }),
    function("hash.sha256", (1, 1), digest::<Sha256>),
    function("hash.md5", (1, 1), digest::<Md5>),
    function("hash.fnv64a", (1, 1), |args, _| {
        let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        Ok(Val::Bytes(args.bytes(0)?.iter().fold(0xcbf2_9ce4_8422_2325, mix).to_be_bytes().into()))
    }),
    function("random.seededInt", (3, 3), seeded_int),
    function("random.seededString", (2, 2), seeded_string),
];

/// Hashing a block takes several times as long as copying it.
fn hash<D: Digest>(bytes: &[u8], meter: &mut Meter) -> Result<Vec<u8>, Fault> {
    meter.pay(8 + bytes.len() / 8)?;
    Ok(D::digest(bytes).to_vec())
}

fn digest<D: Digest>(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    Ok(Val::Bytes(hash::<D>(args.bytes(0)?, meter)?.into()))
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).fold(0, |word, byte| word << 8 | u64::from(*byte))
}

fn seeded_int(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let (min, max) = (args.int(0)?, args.int(1)?);
    if min >= max {
        return Err(Fault::invalid("min must be less than max"));
    }
    let word = big_endian(&hash::<Sha256>(args.bytes(2)?, meter)?);
    Ok(Val::Int(min.saturating_add_unsigned(word % max.abs_diff(min))))
}

fn seeded_string(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let length = args.natural(0)?;
    meter.pay(length)?;
    let hash = hash::<Sha256>(args.bytes(1)?, meter)?;
    let letters = hash.chunks(4).filter_map(|word| char::from_digit((big_endian(word) % 36) as u32, 36));
    Ok(Val::text(letters.cycle().take(length).collect::<String>()))
}
