//! Finds the objects that were deleted while no watch ran: those that were known, and that a new list does not name.

use std::{borrow::Borrow, collections::BTreeSet};

/// While a list is under way, it holds the keys that the list has not named yet.
pub struct Relist<K>(Option<BTreeSet<K>>);

impl<K> Default for Relist<K> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K: Ord> Relist<K> {
    /// At `Event::Listing`.
    pub fn start(&mut self, known: impl IntoIterator<Item = K>) {
        self.0 = Some(known.into_iter().collect());
    }

    /// The object exists.
    pub fn saw<Q: Ord + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        if let Some(unseen) = &mut self.0 {
            unseen.remove(key);
        }
    }

    /// At `Event::Synced`. Returns those that are gone.
    pub fn finish(&mut self) -> BTreeSet<K> {
        self.0.take().unwrap_or_default()
    }

    pub fn is_under_way(&self) -> bool {
        self.0.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_last_list_has_not_named_is_gone() {
        let mut relist = Relist::default();
        relist.start(["a", "b"]);
        relist.saw("a");
        relist.start(["a", "b"]);
        relist.saw("b");
        assert!(relist.is_under_way());
        assert_eq!(relist.finish(), ["a"].into());
        assert!(!relist.is_under_way() && relist.finish().is_empty());
    }
}
