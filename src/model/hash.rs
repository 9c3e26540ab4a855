//! Content hashes. They are stored on copies, so the method never changes.

use std::{
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The first 128 bits of a SHA-256.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Hash([u8; 16]);

impl Hash {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::finish(Sha256::new_with_prefix(bytes))
    }

    /// Hashes [`canonical`] JSON.
    pub fn of_json(value: &Value) -> Self {
        Self::of_bytes(&canonical(value))
    }

    /// Hashes a sequence, so that moving the boundary between two parts changes the result.
    pub fn of_parts<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.as_ref().len() as u64).to_be_bytes());
            hasher.update(part);
        }
        Self::finish(hasher)
    }

    /// Eight hex digits, for people to read and type.
    pub fn short(&self) -> String {
        format!("{:08x}", self.prefix())
    }

    /// The first 32 bits.
    pub fn prefix(&self) -> u32 {
        (u128::from_be_bytes(self.0) >> 96) as u32
    }

    fn finish(hasher: Sha256) -> Self {
        let digest = hasher.finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

impl AsRef<[u8]> for Hash {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl FromStr for Hash {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(|number| Self(number.to_be_bytes()))
    }
}

/// A quick hash that is only compared within this process, and never stored.
pub fn fingerprint(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Compact JSON with sorted keys. `serde_json` sorts them unless some crate turns on its
/// `preserve_order` feature, which the test below would catch.
pub fn canonical(value: &Value) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_of_known_content_never_changes() {
        let value = serde_json::from_str(r#"{"z": [1, 0.5, null], "a": {"y": "é\n", "b": true}}"#).unwrap();
        assert_eq!(canonical(&value), r#"{"a":{"b":true,"y":"é\n"},"z":[1,0.5,null]}"#.as_bytes());
        let hash = Hash::of_json(&value);
        assert_eq!(hash.to_string(), "a6b22b37936b2e3094ad17decd318614");
        assert_eq!(hash.to_string().parse(), Ok(hash));
        assert!(hash.to_string().starts_with(&hash.short()));
    }
}
