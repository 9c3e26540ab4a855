//! What a member's last finished prune stood on, and so whether an edit alone explains a later one.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::Safeguard;
use crate::model::{Cluster, Hash, Inputs, ObjectKey, Stamp};

/// The most missing objects that are stored. After a restart, any beyond them count as newly wanted.
const MISSING_LIMIT: usize = 256;

/// The last time at which a member held no copy that its source did not want.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LastPrune {
    pub generation: i64,
    pub inputs: Inputs,
    /// Wanted then, and not there. No later prune waits for them.
    pub missing: MissingObjects,
}

/// The name and value of the input that stands for a member's labels.
///
/// The worker adds it as well as the host: it may render with new labels before the order that has them arrives.
pub fn labels_input(cluster: &Cluster) -> (Hash, Hash) {
    (labels_name(), Hash::of_parts(cluster.labels.iter().flat_map(|(key, value)| [key, value])))
}

pub fn labels_name() -> Hash {
    Hash::of_bytes(b"cluster")
}

/// Whether an edit of the source, and nothing else, made the copy with `stamp` unwanted.
pub fn edit_explains(last: Option<&LastPrune>, generation: i64, inputs: &Inputs, stamp: &Stamp) -> bool {
    let Some(last) = last else { return false };
    // A copy that was written since that prune may be due to an input that was named since, and
    // nothing recorded what that input was then.
    let unrecorded = stamp.generation > last.generation && inputs.adds_to(&last.inputs);
    let more_than_edits = (inputs.changed_since(&last.inputs) || unrecorded) && Safeguard::EditAlone.is_on();
    // A copy that this very generation wrote was wanted by it, whatever the stored prune says.
    generation > last.generation.max(stamp.generation) && !more_than_edits
}

/// Hashes of object keys, sorted. They are stored in the status, so the method never changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MissingObjects(Box<[u32]>);

impl MissingObjects {
    pub fn contains(&self, key: &ObjectKey) -> bool {
        !self.is_empty() && self.0.binary_search(&word(key)).is_ok()
    }

    pub fn includes(&self, others: &Self) -> bool {
        others.0.iter().all(|word| self.0.binary_search(word).is_ok())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn word(key: &ObjectKey) -> u32 {
    Hash::of_parts([&key.kind().group, &key.kind().kind, key.namespace(), key.name()]).prefix()
}

impl<'a> FromIterator<&'a ObjectKey> for MissingObjects {
    fn from_iter<I: IntoIterator<Item = &'a ObjectKey>>(keys: I) -> Self {
        let mut words: Vec<u32> = keys.into_iter().take(MISSING_LIMIT).map(word).collect();
        words.sort_unstable();
        Self(words.into())
    }
}

impl fmt::Display for MissingObjects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes: Vec<u8> = self.0.iter().flat_map(|word| word.to_be_bytes()).collect();
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for MissingObjects {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let decoded = BASE64_URL_SAFE_NO_PAD.decode(text).map_err(drop)?;
        let (words, []) = decoded.as_chunks::<4>() else { return Err(()) };
        Ok(Self(words.iter().map(|word| u32::from_be_bytes(*word)).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::GroupKind;

    #[test]
    fn only_an_edit_with_nothing_beside_it_asks() {
        let labelled = |value: &str| {
            let mut inputs = Inputs::default();
            for (index, value) in value.split(' ').enumerate() {
                inputs.add(Hash::of_bytes(&[index as u8]), Hash::of_bytes(value.as_bytes()));
            }
            inputs
        };
        let last = LastPrune { generation: 2, inputs: labelled("eu"), ..LastPrune::default() };
        for (last, generation, labels, written_by, asked) in [
            (Some(&last), 3, "eu", 1, true),
            (Some(&last), 2, "eu", 1, false),
            (Some(&last), 3, "us", 1, false),
            (Some(&last), 3, "eu", 3, false),
            (Some(&last), 4, "eu", 3, true),
            (Some(&last), 4, "eu selector", 2, true),
            (Some(&last), 4, "eu selector", 3, false),
            (None, 3, "eu", 1, false),
        ] {
            let stamp = format!("v1:0:0:uid:{written_by}:0").parse().unwrap();
            assert_eq!(edit_explains(last, generation, &labelled(labels), &stamp), asked, "{generation} {labels}");
        }
    }

    #[test]
    fn missing_objects_keep_their_stored_form() {
        let key = |name| ObjectKey::new(GroupKind::new("apps", "Deployment"), "shop", name);
        let missing = MissingObjects::from_iter([&key("web")]);
        assert_eq!(missing.to_string(), "l4GF8A");
        let read: MissingObjects = "l4GF8A".parse().unwrap();
        assert_eq!([key("web"), key("db")].map(|key| read.contains(&key)), [true, false]);
    }
}
