//! Everything that people have set, with every earlier version, since fedsync may still act on one.

use std::sync::Arc;

use super::specs::{Config, Id, MEMBERS, Spec};

/// Virtual milliseconds since the run began.
pub type Time = u64;
pub const SECOND: Time = 1000;

/// The versions of one thing, each with the time when it was made.
#[derive(Debug)]
pub struct History<T>(Vec<(Time, T)>);

impl<T: Default> Default for History<T> {
    fn default() -> Self {
        Self(vec![(0, T::default())])
    }
}

impl<T: PartialEq> History<T> {
    pub fn now(&self) -> &T {
        &self.0[self.0.len() - 1].1
    }

    pub fn set(&mut self, time: Time, value: T) {
        if *self.now() != value {
            self.0.push((time, value));
        }
    }

    /// The versions that were current at some moment from `from` to `to`. There is at least one.
    pub fn during(&self, from: Time, to: Time) -> &[(Time, T)] {
        let end = self.0.partition_point(|(made, _)| *made <= to);
        let start = self.0.partition_point(|(made, _)| *made < from).saturating_sub(1);
        &self.0[start.min(end - 1)..end]
    }

    pub fn since(&self, from: Time) -> impl Iterator<Item = &T> + Clone {
        self.during(from, Time::MAX).iter().map(|(_, value)| value)
    }

    pub fn changed_since(&self, from: Time) -> bool {
        self.during(from, Time::MAX).len() > 1
    }
}

/// A source or the definition, as the host stores it.
#[derive(Debug, Clone, PartialEq)]
pub struct Version {
    pub uid: String,
    pub generation: i64,
    pub deleting: bool,
    pub spec: Arc<Spec>,
}

#[derive(Debug, Default)]
pub struct Timeline {
    pub specs: [History<Option<Version>>; Id::ALL.len()],
    pub nested_is_mistyped: History<bool>,
    /// The value in the template `named`, if it exists.
    pub named: History<Option<u32>>,
    /// How many of the templates that a selector finds exist.
    pub selected: History<usize>,
    pub config: History<Config>,
    /// Whether a member's entry is missing from the inventory.
    pub vanished: [History<bool>; MEMBERS],
    /// How many of a member's namespaces have the label.
    pub labelled: [History<usize>; MEMBERS],
}

impl Timeline {
    pub fn of(&self, id: Id) -> &History<Option<Version>> {
        &self.specs[id as usize]
    }
}
