//! A source's revisions, and what became of each. All of it that matters after a restart is in the status.

use std::collections::BTreeMap;

use compact_str::CompactString;

use super::clock::Now;
use crate::{
    api::{HistoryEntry, Outcome, RollbackStatus, SourceStatus},
    model::{Failure, Hash},
};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// The newest first.
    pub entries: Vec<HistoryEntry>,
    pub stable: CompactString,
    pub rollback: Option<RollbackStatus>,
    pub spent: BTreeMap<String, String>,
    /// The source's own revision when it was last planned; empty if its spec made none.
    pub last: CompactString,
    /// The `Revision::essence` of the revision that the rollback left, if this process has built it.
    pub left_essence: Option<Hash>,
    /// Why the rollback that is asked for cannot be made.
    pub refusal: Option<Failure>,
    /// Why `fedsync.io/rollback` is ignored.
    pub warning: Option<String>,
}

impl Ledger {
    pub fn resume(status: &SourceStatus) -> Self {
        Self {
            entries: status.history.clone(),
            stable: status.stable_revision.clone(),
            rollback: status.rollback.as_deref().cloned(),
            spent: status.spent_annotations.clone(),
            last: status.revision.clone(),
            ..Self::default()
        }
    }

    pub fn entry(&self, id: &str) -> Option<&HistoryEntry> {
        self.entries.iter().find(|entry| entry.revision == id)
    }

    pub fn set_outcome(&mut self, id: &str, outcome: Outcome) {
        self.entries.iter_mut().filter(|entry| entry.revision == id).for_each(|entry| entry.set_outcome(outcome));
        if outcome == Outcome::Stable {
            self.stable = id.into();
        }
    }

    /// Puts the revision on top. One that comes back moves up.
    pub fn enter(&mut self, id: &str, version: CompactString, now: Now) {
        match self.entries.first_mut() {
            Some(top) if top.revision == id => return top.version = version,
            Some(top) if top.outcome == Outcome::Progressing => top.set_outcome(Outcome::Superseded),
            _ => {}
        }
        let was_stable = self.entry(id).is_some_and(HistoryEntry::has_been_stable);
        self.entries.retain(|entry| entry.revision != id);
        let (revision, since, outcome) = (id.into(), now.stamp(), Outcome::Progressing);
        self.entries.insert(0, HistoryEntry { revision, version, since, outcome, was_stable });
    }

    /// Keeps the newest `limit`, those that a rollback is between and, unless the limit is 0, those in use.
    pub fn trim(&mut self, limit: usize, is_run: impl Fn(&str) -> bool) {
        if limit == 0 {
            self.stable.clear();
        }
        let mut places = 0..limit;
        self.entries.retain(|HistoryEntry { revision, .. }| {
            places.next().is_some()
                || self.rollback.as_ref().is_some_and(|rollback| [&rollback.to, &rollback.from].contains(&revision))
                || (limit > 0 && (*revision == self.stable || is_run(revision)))
        });
    }

    pub fn is_spent(&self, annotation: &str) -> bool {
        self.spent.contains_key(annotation)
    }

    pub fn spend(&mut self, annotation: &str, value: &str) {
        self.spent.insert(annotation.into(), value.into());
    }

    /// Another value, or the same one after none, is a new request.
    pub fn follow_annotation(&mut self, annotation: &str, value: Option<&str>) {
        self.spent.retain(|name, spent| name != annotation || Some(spent.as_str()) == value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::rollback::{RollbackRequest, check_target, default_target};

    /// Each letter is a revision, the oldest first. A capital became stable.
    fn shipped(revisions: &str) -> Ledger {
        let now = Now { instant: std::time::Instant::now(), wall: jiff::Timestamp::UNIX_EPOCH };
        let mut ledger = Ledger::default();
        for letter in revisions.chars() {
            let id = letter.to_ascii_lowercase().to_string();
            ledger.enter(&id, "".into(), now);
            letter.is_uppercase().then(|| ledger.set_outcome(&id, Outcome::Stable));
        }
        ledger
    }

    #[test]
    fn the_limit_spares_the_stable_revision_and_those_that_members_run() {
        for (revisions, limit, run, kept) in [
            ("ABCD", 2, "", "dc"),
            ("ABcde", 2, "", "edb"),
            ("ABcde", 1, "ac", "ecba"),
            ("ABA", 5, "", "ab"),
            ("ABc", 0, "b", ""),
        ] {
            let mut ledger = shipped(revisions);
            ledger.trim(limit, |id| run.contains(id));
            assert_eq!(ledger.entries.iter().map(|entry| &*entry.revision).collect::<String>(), kept, "{revisions}");
        }
    }

    #[test]
    fn a_rollback_goes_only_to_a_revision_that_was_stable_and_by_default_to_none_that_was_left() {
        let mut ledger = shipped("ABcD");
        let default = |ledger: &Ledger| default_target(&ledger.entries, "d").map(|entry| entry.revision.to_string());
        assert_eq!(default(&ledger).as_deref(), Some("b"));
        ledger.set_outcome("b", Outcome::RolledBack);
        assert_eq!(default(&ledger).as_deref(), Some("a"));
        for (to, why) in [("a", None), ("b", None), ("c", Some("never")), ("d", Some("own")), ("x", Some("pruned"))] {
            let refusal = check_target(&ledger.entries, &RollbackRequest { to: to.into(), from: "d".into() }).err();
            assert!(refusal.zip(why).map_or(refusal == why, |(said, why)| said.contains(why)), "{to}: {refusal:?}");
        }
    }
}
