//! What a source's status says of its single objects.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Reason, is_default};

/// The most names in `status.objects`.
pub const LISTED_OBJECTS: usize = 500;
/// The most items in an entry's `problems`.
pub const LISTED_PROBLEMS: usize = 10;

/// Something that is not written, or not healthy, in one member.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectProblem {
    /// Such as ConfigMap/settings, or a definition's resource id. Absent if it is not about one object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub object: String,
    /// Why it is not written or not healthy, in one word.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The same for a person.
    #[serde(default)]
    #[schemars(with = "String")]
    pub message: Arc<str>,
    /// The copy is as the source says, and not healthy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub written: bool,
    /// Its controller has given up, so waiting is no cure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub given_up: bool,
    /// When the status first listed this object with this reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
}

/// Positions in `status.objects`, as stored: `2,5-9`, or `?` if they are not known.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Positions(Arc<String>);

impl Positions {
    pub fn unknown() -> Self {
        Self(Arc::new("?".into()))
    }

    /// `None` if there are none. They must be ascending.
    pub fn of(positions: &[usize]) -> Option<Self> {
        let runs = positions.chunk_by(|one, next| one + 1 == *next).filter_map(|run| match run {
            [only] => Some(only.to_string()),
            [first, .., last] => Some(format!("{first}-{last}")),
            [] => None,
        });
        (!positions.is_empty()).then(|| Self(Arc::new(runs.collect::<Vec<_>>().join(","))))
    }

    /// `None` if they are not known.
    pub fn read(&self) -> Option<BTreeSet<usize>> {
        let mut all = BTreeSet::new();
        for run in self.0.split(',') {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            all.extend(first.parse().ok()?..=last.parse::<usize>().ok()?.min(LISTED_OBJECTS));
        }
        Some(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_stored_as_runs_and_anything_else_reads_as_unknown() {
        let positions = Positions::of(&[0, 2, 3, 4, 9, 10]).unwrap();
        assert_eq!(serde_json::json!(positions), "0,2-4,9-10");
        assert_eq!(positions.read(), Some([0, 2, 3, 4, 9, 10].into()));
        assert_eq!((Positions::of(&[]), Positions::unknown().read()), (None, None));
        let read = |text: &str| Positions(Arc::new(text.into())).read().map(|all| all.len());
        assert_eq!([read("1,x"), read(""), read("0-99999999999")], [None, None, Some(LISTED_OBJECTS + 1)]);
    }
}
