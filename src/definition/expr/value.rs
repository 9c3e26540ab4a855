//! The values that expressions work on, their way from and to JSON, and why there may be none.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Number, Value};

use crate::definition::limits::{STEP_BYTES, VALUE_DEPTH};

/// A value. Cloning never copies content.
#[derive(Clone, Debug)]
pub enum Val {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Double(f64),
    Text(Arc<str>),
    Bytes(Arc<[u8]>),
    List(Arc<Measured<Vec<Val>>>),
    Map(Arc<Measured<Entries>>),
    Optional(Option<Arc<Measured<Val>>>),
    Timestamp(Timestamp),
    Duration(SignedDuration),
    Type(&'static str),
    /// In billionths.
    Quantity(Arc<i128>),
    Url(Arc<str>),
    Ip(IpAddr),
    Cidr(IpAddr, u8),
    Semver(Arc<semver::Version>),
    /// The result of `omit()`.
    Omit,
}

/// The values of the variables. One that is absent is missing data.
pub type Variables<'a> = BTreeMap<&'a str, Val>;

/// A map's content. It is sorted, which is what makes iteration deterministic.
pub type Entries = BTreeMap<Key, Val>;

/// A map key. Equal numbers are one key, whatever their type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Bool(bool),
    Int(i64),
    /// Only above `i64::MAX`.
    UInt(u64),
    Text(Arc<str>),
}

/// A container that knows its full size and depth, so that limits cost nothing to check.
#[derive(Debug)]
pub struct Measured<T> {
    pub content: T,
    size: usize,
    depth: usize,
}

/// The size and depth of a container of `values`.
fn measure<'a>(values: impl IntoIterator<Item = &'a Val>) -> (usize, usize) {
    values
        .into_iter()
        .fold((1, 1), |(size, depth), value| (size.saturating_add(value.size()), depth.max(value.depth() + 1)))
}

impl Val {
    pub fn text(text: impl Into<Arc<str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn count(count: usize) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }

    /// `None` before the year 1, where CEL's range begins.
    pub fn timestamp(time: Timestamp) -> Option<Self> {
        (time >= Timestamp::constant(-62_135_596_800, 0)).then_some(Self::Timestamp(time))
    }

    pub fn list(content: Vec<Val>) -> Self {
        let (size, depth) = measure(&content);
        Self::List(Arc::new(Measured { content, size, depth }))
    }

    pub fn map(content: Entries) -> Self {
        let (size, depth) = measure(content.values());
        let size = content.keys().map(Key::text_size).fold(size, usize::saturating_add);
        Self::Map(Arc::new(Measured { content, size, depth }))
    }

    pub fn optional(content: Option<Val>) -> Self {
        Self::Optional(content.map(|content| {
            let (size, depth) = measure([&content]);
            Arc::new(Measured { content, size, depth })
        }))
    }

    /// What an optional holds; any other value is itself.
    pub fn present(&self) -> Option<&Val> {
        match self {
            Self::Optional(content) => content.as_ref().map(|held| &held.content),
            other => Some(other),
        }
    }

    /// The steps that it takes to read the whole of it.
    pub fn size(&self) -> usize {
        match self {
            Self::List(list) => list.size,
            Self::Map(map) => map.size,
            Self::Optional(Some(held)) => held.size,
            other => 1 + other.text_size(),
        }
    }

    /// The steps that it takes to build it from parts that exist.
    pub fn own_size(&self) -> usize {
        match self {
            Self::List(list) => list.content.len(),
            // A tree's nodes are large, however few entries they hold.
            Self::Map(map) => 8 + 2 * map.content.len(),
            other => other.text_size(),
        }
    }

    /// The steps that it takes to read it, if it is some kind of text.
    pub fn text_size(&self) -> usize {
        let bytes = match self {
            Self::Text(text) | Self::Url(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Semver(version) => version.pre.len() + version.build.len(),
            _ => 0,
        };
        bytes / STEP_BYTES
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::List(list) => list.depth,
            Self::Map(map) => map.depth,
            Self::Optional(Some(held)) => held.depth,
            _ => 0,
        }
    }

    /// What `type()` gives.
    pub fn cel_type(&self) -> &'static str {
        match self {
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            other => other.type_name(),
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::UInt(_) => "uint",
            Self::Double(_) => "double",
            Self::Text(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Timestamp(_) => "timestamp",
            Self::Duration(_) => "duration",
            Self::Type(_) => "type",
            Self::Quantity(_) => "quantity",
            Self::Url(_) => "url",
            Self::Ip(_) => "ip",
            Self::Cidr(..) => "cidr",
            Self::Semver(_) => "semver",
            Self::Omit => "omit()",
        }
    }

    pub fn from_json(json: &Value) -> Result<Self, Fault> {
        Self::from_json_within(json, VALUE_DEPTH)
    }

    fn from_json_within(json: &Value, levels: usize) -> Result<Self, Fault> {
        let inner = |json| Self::from_json_within(json, levels.checked_sub(1).ok_or_else(too_deep)?);
        Ok(match json {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => Self::Int(whole),
                None => Self::Double(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => Self::text(text.as_str()),
            Value::Array(items) => {
                let mut list = Vec::with_capacity(items.len());
                for item in items {
                    list.push(inner(item)?);
                }
                Self::list(list)
            }
            Value::Object(fields) => {
                let mut entries = Entries::new();
                for (name, field) in fields {
                    entries.insert(Key::Text(name.as_str().into()), inner(field)?);
                }
                Self::map(entries)
            }
        })
    }

    /// The caller pays [`Self::size`] first.
    pub fn to_json(&self) -> Result<Value, Fault> {
        Ok(match self {
            Self::Null | Self::Optional(None) => Value::Null,
            Self::Optional(Some(held)) => held.content.to_json()?,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(whole) => Value::from(*whole),
            Self::UInt(whole) => Value::from(*whole),
            Self::Double(number) => double_to_json(*number)?,
            Self::List(list) => {
                let mut items = Vec::with_capacity(list.content.len());
                for item in list.content.iter().filter(|item| !matches!(item, Self::Omit)) {
                    items.push(item.to_json()?);
                }
                Value::Array(items)
            }
            Self::Map(map) => entries_to_json(&map.content)?,
            Self::Bytes(_) => {
                return Err(Fault::invalid("bytes are not JSON; use base64.encode() or string()"));
            }
            other => Value::String(other.to_text()?),
        })
    }

    /// What `string()` gives.
    pub fn to_text(&self) -> Result<String, Fault> {
        Ok(match self {
            Self::Bool(flag) => flag.to_string(),
            Self::Int(whole) => whole.to_string(),
            Self::UInt(whole) => whole.to_string(),
            Self::Double(number) => number.to_string(),
            Self::Text(text) | Self::Url(text) => text.to_string(),
            Self::Bytes(bytes) => {
                String::from_utf8(bytes.to_vec()).map_err(|_| Fault::invalid("the bytes are not UTF-8"))?
            }
            Self::Timestamp(time) => time.to_string(),
            Self::Duration(span) => format!("{}s", billionths(span.as_nanos())),
            Self::Quantity(amount) => billionths(**amount),
            Self::Ip(address) => address.to_string(),
            Self::Cidr(address, prefix) => format!("{address}/{prefix}"),
            Self::Semver(version) => version.to_string(),
            other => return Err(Fault::invalid(format!("{} has no text form", other.type_name()))),
        })
    }
}

fn entries_to_json(entries: &Entries) -> Result<Value, Fault> {
    let mut fields = serde_json::Map::new();
    for (key, value) in entries.iter().filter(|(_, value)| !matches!(value, Val::Omit)) {
        let Key::Text(name) = key else {
            return Err(Fault::expected("string keys", &key.to_val()));
        };
        fields.insert(name.to_string(), value.to_json()?);
    }
    Ok(Value::Object(fields))
}

/// A whole double is written as an integer, as Go writes it, so it fits an integer field.
fn double_to_json(number: f64) -> Result<Value, Fault> {
    if number.fract() == 0.0 && number.abs() < 9e15 {
        return Ok(Value::from(number as i64));
    }
    Number::from_f64(number).map(Value::Number).ok_or_else(|| Fault::invalid("the number is not finite"))
}

/// A count of billionths as an exact decimal.
fn billionths(count: i128) -> String {
    let sign = if count < 0 { "-" } else { "" };
    let (whole, part) = (count.unsigned_abs() / 1_000_000_000, count.unsigned_abs() % 1_000_000_000);
    format!("{sign}{whole}.{part:09}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// What [`Val::size`] would be. The caller has checked the depth.
pub fn json_size(json: &Value) -> usize {
    1 + match json {
        Value::String(text) => text.len() / STEP_BYTES,
        Value::Array(items) => items.iter().map(json_size).sum(),
        Value::Object(fields) => fields.iter().map(|(name, field)| name.len() / STEP_BYTES + json_size(field)).sum(),
        _ => 0,
    }
}

impl Key {
    pub fn of(value: &Val) -> Result<Self, Fault> {
        match value {
            Val::Bool(flag) => Ok(Self::Bool(*flag)),
            Val::Int(whole) => Ok(Self::Int(*whole)),
            Val::UInt(whole) => Ok(i64::try_from(*whole).map_or(Self::UInt(*whole), Self::Int)),
            Val::Text(text) => Ok(Self::Text(text.clone())),
            other => Err(Fault::expected("a string, int or bool as key", other)),
        }
    }

    pub fn to_val(&self) -> Val {
        match self {
            Self::Bool(flag) => Val::Bool(*flag),
            Self::Int(whole) => Val::Int(*whole),
            Self::UInt(whole) => Val::UInt(*whole),
            Self::Text(text) => Val::Text(text.clone()),
        }
    }

    fn text_size(&self) -> usize {
        match self {
            Self::Text(text) => text.len() / STEP_BYTES,
            _ => 0,
        }
    }
}

/// Why there is no value. The text names types and source text, never a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A field, key or index is not there, but may be later.
    Missing(String),
    Invalid(String),
    /// A limit was passed. Unlike the others, `||` and `&&` never absorb this.
    Limit(String),
}

impl Fault {
    pub fn invalid(problem: impl Into<String>) -> Self {
        Self::Invalid(problem.into())
    }

    pub fn expected(wanted: &str, found: &Val) -> Self {
        Self::Invalid(format!("expected {wanted}, found {}", found.type_name()))
    }

    pub fn overflow() -> Self {
        Self::invalid("the result is out of range")
    }

    pub fn at(self, place: &str) -> Self {
        match self {
            Self::Missing(text) => Self::Missing(format!("{place}: {text}")),
            Self::Invalid(text) => Self::Invalid(format!("{place}: {text}")),
            Self::Limit(text) => Self::Limit(format!("{place}: {text}")),
        }
    }

    pub fn into_text(self) -> String {
        let (Self::Missing(text) | Self::Invalid(text) | Self::Limit(text)) = self;
        text
    }
}

impl From<Fault> for crate::definition::Error {
    fn from(fault: Fault) -> Self {
        Self { message: fault.into_text() }
    }
}

pub(super) fn too_deep() -> Fault {
    Fault::Limit(format!("the value is more than {VALUE_DEPTH} levels deep"))
}
