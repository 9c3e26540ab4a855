//! A fingerprint of everything besides its own spec that decides which copies a source has in a member.
//!
//! It is stored in the status, so neither the hashes nor the text form may change.

use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Hash;

/// The most inputs, and the most markers, that are stored one by one.
const LIMIT: usize = 32;
/// The name of the entry that stands for all inputs together.
const ALL: u32 = 0;
/// The value of a marker. As the value of [`ALL`], it says that the inputs are not known.
const NO_VALUE: u32 = 0;

/// Named inputs, each as a hash of its name and a hash of its value, sorted by name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Inputs(SmallVec<[(u32, u32); 2]>);

impl Inputs {
    /// Inputs that were not recorded. Any others count as changed beside them.
    pub fn unknown() -> Self {
        Self(SmallVec::from_slice(&[(ALL, NO_VALUE)]))
    }

    /// Adds an input. Neither hash may follow a Secret's data.
    pub fn add(&mut self, name: Hash, value: Hash) {
        self.insert(word(name), word(value));
    }

    /// Adds a name without a value. It never counts as a change, and [`Self::contains`] finds it again.
    pub fn mark(&mut self, name: Hash) {
        self.insert(word(name), NO_VALUE);
    }

    pub fn without_marks(mut self) -> Self {
        self.0.retain(|(name, value)| *value != NO_VALUE || *name == ALL);
        self
    }

    /// The others, and the value of this input as a word, which is 0 if there is none.
    pub fn without_word(mut self, name: Hash) -> (Self, u32) {
        let value = self.get(word(name)).unwrap_or(NO_VALUE);
        self.0.retain(|entry| *entry != (word(name), value) || value == NO_VALUE);
        (self, value)
    }

    /// Undoes [`Self::without_word`].
    pub fn with_word(mut self, name: Hash, value: u32) -> Self {
        if value != NO_VALUE {
            self.insert(word(name), value);
        }
        self
    }

    pub fn contains(&self, name: Hash) -> bool {
        self.get(word(name)).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These and `others` together, small enough to store for each member.
    pub fn joined(&self, others: &Self) -> Self {
        let mut all = self.clone();
        others.0.iter().for_each(|(name, value)| all.insert(*name, *value));
        if all.values().count() > LIMIT || all.get(ALL).is_some() {
            let total = all.total();
            all.0.retain(|(name, value)| *value == NO_VALUE && *name != ALL);
            all.insert(ALL, total);
        }
        let mut markers = 0..LIMIT;
        all.0.retain(|(_, value)| *value != NO_VALUE || markers.next().is_some());
        all.0.shrink_to_fit();
        all
    }

    /// Whether an input that both have differs. One that only one has was named or dropped by an edit.
    pub fn changed_since(&self, earlier: &Self) -> bool {
        if self.get(ALL).or(earlier.get(ALL)).is_some() {
            return self.total() == NO_VALUE || self.total() != earlier.total();
        }
        self.values().any(|(name, value)| earlier.get(*name).is_some_and(|before| before != *value))
    }

    /// Whether there is an input that `earlier` lacks.
    pub fn adds_to(&self, earlier: &Self) -> bool {
        self.values().any(|(name, _)| earlier.get(*name).is_none())
    }

    fn values(&self) -> impl Iterator<Item = &(u32, u32)> {
        self.0.iter().filter(|(_, value)| *value != NO_VALUE)
    }

    fn total(&self) -> u32 {
        match self.get(ALL) {
            Some(total) if total == NO_VALUE || self.values().count() == 1 => total,
            _ => word(Hash::of_parts(self.values().map(bytes))),
        }
    }

    fn get(&self, name: u32) -> Option<u32> {
        Some(self.0.get(self.0.binary_search_by_key(&name, |(name, _)| *name).ok()?)?.1)
    }

    fn insert(&mut self, name: u32, value: u32) {
        match self.0.binary_search_by_key(&name, |(name, _)| *name) {
            Err(index) => self.0.insert(index, (name, value)),
            // Two inputs whose names hash alike share an entry, which changes if either does.
            Ok(index) if self.0[index].1 != value => self.0[index].1 = self.0[index].1.wrapping_add(value).max(1),
            Ok(_) => {}
        }
    }
}

/// Never zero, which has a meaning of its own as a name and as a value.
fn word(hash: Hash) -> u32 {
    hash.prefix().max(1)
}

fn bytes((name, value): &(u32, u32)) -> [u8; 8] {
    (u64::from(*name) << 32 | u64::from(*value)).to_be_bytes()
}

impl fmt::Display for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(self.0.iter().flat_map(bytes).collect::<Vec<_>>()))
    }
}

impl FromStr for Inputs {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let decoded = BASE64_URL_SAFE_NO_PAD.decode(text).map_err(drop)?;
        let (entries, []) = decoded.as_chunks::<8>() else { return Err(()) };
        let entries = entries.iter().map(|entry| u64::from_be_bytes(*entry)).map(|it| ((it >> 32) as u32, it as u32));
        let inputs = Self(entries.collect());
        if inputs.0.is_sorted_by(|a, b| a.0 < b.0) { Ok(inputs) } else { Err(()) }
    }
}

impl From<Inputs> for String {
    fn from(inputs: Inputs) -> Self {
        inputs.to_string()
    }
}

/// Text that cannot be read says nothing about the inputs.
impl From<String> for Inputs {
    fn from(text: String) -> Self {
        text.parse().unwrap_or_else(|()| Self::unknown())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Entries such as `labels=eu`. One without a value is a marker.
    fn inputs(text: &str) -> Inputs {
        let hash = |text: &str| Hash::of_bytes(text.as_bytes());
        let mut inputs = Inputs::default();
        for entry in text.split_whitespace() {
            match entry.split_once('=') {
                Some((name, value)) => inputs.add(hash(name), hash(value)),
                None => inputs.mark(hash(entry)),
            }
        }
        inputs.joined(&Inputs::default())
    }

    #[test]
    fn only_an_input_that_both_have_can_have_changed() {
        let many: String = (0..40).map(|n| format!("query{n}=1 ")).collect();
        for (earlier, now, changed) in [
            ("labels=eu", "labels=eu", false),
            ("labels=eu", "labels=us", true),
            ("labels=eu old=1", "labels=eu new=2", false),
            ("labels=eu here", "labels=eu there", false),
            ("labels=eu old=1", "old=2", true),
            (&format!("{many} here"), &format!("{many} there"), false),
            (&format!("{many} labels=eu"), &format!("{many} labels=us"), true),
            (&many, "query1=2", true),
            ("query1=2", &many, true),
        ] {
            assert_eq!(inputs(now).changed_since(&inputs(earlier)), changed, "{earlier} to {now}");
        }
        assert!(inputs(&many).joined(&inputs("read=1")).changed_since(&inputs(&many).joined(&inputs("read=2"))));
        assert!(inputs("").changed_since(&Inputs::unknown()));
        assert!(Inputs::unknown().changed_since(&Inputs::unknown()));
        assert!(inputs(&format!("{many} here")).contains(Hash::of_bytes(b"here")));
        assert!(inputs(&many.replace("=1", "").repeat(2)).to_string().len() < 400);
    }

    #[test]
    fn the_stored_form_never_changes() {
        let stored = "FID7EgAAAADXcuu0TQKClA";
        assert_eq!(inputs("labels=eu placement").to_string(), stored);
        assert_eq!(stored.parse(), Ok(inputs("placement labels=eu")));
        for text in ["?", "AAAA", "AAAAAgAAAAAAAAABAAAAAA"] {
            assert_eq!(text.parse::<Inputs>(), Err(()), "{text}");
        }
    }
}
