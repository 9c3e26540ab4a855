//! Reads one object of a list or a watch, however deeply it is nested.
//!
//! An API server stores 10,000 levels, and serde_json reads 128. Such an object must fail alone, and
//! a source among them still needs its metadata, to get a status and to be deleted. So only the deep
//! part is dropped. The rest is still past fedsync's own limit, and is refused as too large.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Below serde_json's 128, and above the 100 of a manifest plus what holds it in a source.
const DEPTH: usize = 120;

/// What lies below [`DEPTH`] reads as null.
pub(super) fn truncate_depth(object: &[u8]) -> serde_json::Result<Value> {
    // One check of the whole is quicker than one for each string.
    let text = std::str::from_utf8(object).map_err(serde::de::Error::custom)?;
    Levels(DEPTH).deserialize(&mut serde_json::Deserializer::from_str(text))
}

/// Reads a value, down to this many levels.
#[derive(Clone, Copy)]
struct Levels(usize);

impl<'de> DeserializeSeed<'de> for Levels {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.0.checked_sub(1) {
            Some(levels) => deserializer.deserialize_any(Self(levels)),
            // serde_json skips a value without recursion, so at any depth.
            None => deserializer.deserialize_ignored_any(IgnoredAny).map(|_| Value::Null),
        }
    }
}

impl<'de> Visitor<'de> for Levels {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key()? {
            map.insert(key, entries.next_value_seed(self)?);
        }
        Ok(map.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}
