//! Numbers the lists of kinds that an agent reports, as a worker would, and knows which of them the host has stored.

use std::collections::VecDeque;

use crate::{
    api::RecordedKind,
    protocol::{Control, Summary},
};

/// The most lists that wait to be stored.
const WAITING: usize = 16;

/// Each `Summary::kinds_version` with its kinds, from the one that the host has stored on.
#[derive(Default)]
pub struct KindLists(VecDeque<(u64, Vec<RecordedKind>)>);

impl KindLists {
    /// Puts the host's own version into what the agent has `reported`.
    pub fn follow(&mut self, control: &Control, reported: &mut Summary) {
        let lists = &mut self.0;
        if lists.is_empty() {
            lists.push_back((0, control.kinds.to_vec()));
        }
        if let Some((version, _)) =
            lists.back().filter(|(_, last)| reported.kinds_version > 0 && reported.kinds != *last)
        {
            lists.push_back((version + 1, reported.kinds.clone()));
        }
        while lists.get(1).is_some_and(|(version, _)| *version <= control.kinds_stored) {
            lists.pop_front();
        }
        if lists.len() > WAITING {
            lists.remove(1);
        }
        (reported.kinds_version, reported.kinds) =
            lists.back().filter(|(version, _)| *version > 0).cloned().unwrap_or_default();
    }

    pub fn stored(&self) -> Option<&[RecordedKind]> {
        self.0.front().map(|(_, kinds)| kinds.as_slice())
    }
}
