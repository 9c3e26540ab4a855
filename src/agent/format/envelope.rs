//! A Secret that holds compressed JSON, and says in its metadata which edition that is.

use std::{
    fmt,
    io::{Read, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    model::{Hash, Meta},
    source::data,
};

pub const FORMAT: u32 = 1;
/// The most bytes in one Secret. The server takes 1 MiB.
pub const SECRET_LIMIT: usize = 900 << 10;
/// No count gets this far, so a number beyond it is false, and one more always fits.
pub const LARGEST_NUMBER: u64 = 1 << 52;

const FORMAT_MARK: &str = "fedsync.io/format";
const EDITION_MARK: &str = "fedsync.io/edition";
const KEY: &str = "data.gz";

/// One writing of a Secret.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Edition {
    /// Rises with each.
    pub number: u64,
    /// Of its data. A host that was restored gives a number out again.
    pub digest: u32,
}

/// Why a Secret cannot be read. It quotes none of it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is in format {0}, and this release reads format {FORMAT}")]
    Format(u32),
    #[error("it unpacks to more than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("it is damaged")]
    Damaged,
    #[error("a part of it is missing")]
    Incomplete,
}

/// The data of a Secret.
#[derive(Clone, PartialEq)]
pub struct Envelope {
    pub edition: Edition,
    pub compressed: Bytes,
}

impl Edition {
    /// It takes only the Secret's metadata.
    pub fn of(secret: &Value) -> Option<Self> {
        let (number, digest) = secret.annotation(EDITION_MARK)?.split_once('-')?;
        let number = number.parse().ok().filter(|number| *number <= 2 * LARGEST_NUMBER)?;
        Some(Self { number, digest: u32::from_str_radix(digest, 16).ok()? })
    }

    /// Whether whoever has taken this one will refuse `other`.
    pub fn outranks(self, other: Self) -> bool {
        self != other && self.number >= other.number
    }
}

impl fmt::Display for Edition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:08x}", self.number, self.digest)
    }
}

impl Envelope {
    pub fn new(number: u64, content: &impl Serialize) -> Self {
        Self::of_json(number, &serde_json::to_vec(content).unwrap_or_default())
    }

    pub fn of_json(number: u64, json: &[u8]) -> Self {
        let compressed = compress(json);
        Self { edition: Edition { number, digest: Hash::of_bytes(&compressed).prefix() }, compressed }
    }

    /// `None` if nothing has been written into the Secret.
    pub fn read(secret: &Value) -> Result<Option<Self>, Unreadable> {
        let Some(format) = secret.annotation(FORMAT_MARK) else { return Ok(None) };
        let format = format.parse().map_err(|_| Unreadable::Damaged)?;
        if format != FORMAT {
            return Err(Unreadable::Format(format));
        }
        let (edition, compressed) = Edition::of(secret).zip(data_of(secret)).ok_or(Unreadable::Damaged)?;
        let is_whole = Hash::of_bytes(&compressed).prefix() == edition.digest;
        is_whole.then_some(Some(Self { edition, compressed })).ok_or(Unreadable::Damaged)
    }

    pub fn open<T: DeserializeOwned>(&self, limit: usize) -> Result<T, Unreadable> {
        serde_json::from_slice(&decompress(&*self.compressed, limit)?).map_err(|_| Unreadable::Damaged)
    }

    /// A Secret without a name, or a patch of one.
    pub fn secret(&self) -> Value {
        let mut secret = secret_with(&self.compressed);
        secret["metadata"]["annotations"] =
            json!({FORMAT_MARK: FORMAT.to_string(), EDITION_MARK: self.edition.to_string()});
        secret
    }
}

pub fn secret_with(bytes: &[u8]) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {}, "data": {KEY: BASE64_STANDARD.encode(bytes)}})
}

pub fn data_of(secret: &Value) -> Option<Bytes> {
    data(secret, KEY).map(|bytes| bytes.into_boxed_slice().into())
}

pub fn compress(bytes: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    // Writing to memory does not fail.
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default().into_boxed_slice().into()
}

pub fn decompress(compressed: impl Read, limit: usize) -> Result<Vec<u8>, Unreadable> {
    let mut bytes = Vec::new();
    GzDecoder::new(compressed).take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|_| Unreadable::Damaged)?;
    if bytes.len() > limit { Err(Unreadable::TooLarge(limit)) } else { Ok(bytes) }
}
