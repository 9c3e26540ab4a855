//! Whether an edit of the placement looks mistyped, so that the members that it left keep their copies.
//!
//! Each prune is stored with marks of the placement that it was made under. Comparing those with the
//! placement as it stands tells what an edit has added, also if fedsync was down when it was made.

use super::Safeguard;
use crate::{
    api::{ClusterChoice, Reason},
    model::{Hash, Inputs},
};

/// The most unknown names that are marked. One beyond them counts as newly added by every edit.
const MARKED_NAMES: usize = 16;

/// What a placement makes of the registered clusters.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PlacementFacts {
    /// The names in it that are not registered, sorted.
    pub unknown: Vec<String>,
    pub chooses_none: bool,
    /// It says `clusters: []`.
    pub wants_none: bool,
    fingerprint: Hash,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slip {
    UnknownCluster,
    NoClusters,
}

impl PlacementFacts {
    /// `choices` are a source's placement and, for an instance that has one, its own.
    pub fn new(choices: &[&ClusterChoice], is_registered: impl Fn(&str) -> bool, chooses_none: bool) -> Self {
        let lists = || choices.iter().filter_map(|choice| choice.clusters.as_ref());
        let mut unknown: Vec<String> = lists().flatten().filter(|name| !is_registered(name)).cloned().collect();
        unknown.sort();
        unknown.dedup();
        let fingerprint = Hash::of_bytes(&serde_json::to_vec(choices).unwrap_or_default());
        Self { unknown, chooses_none, wants_none: lists().any(Vec::is_empty), fingerprint }
    }

    /// What [`judge_slip`] looks for in the inputs of a prune that was made under this placement.
    pub fn marks(&self) -> Inputs {
        let mut marks = Inputs::default();
        marks.mark(self.fingerprint);
        self.unknown.iter().take(MARKED_NAMES).for_each(|name| marks.mark(name_mark(name)));
        marks
    }
}

impl Slip {
    pub fn reason(self) -> Reason {
        match self {
            Self::UnknownCluster => Reason::UnknownCluster,
            Self::NoClusters => Reason::NoClusters,
        }
    }
}

/// Judges a member that the placement does not choose. `earlier` are the inputs of its last prune, or
/// the [`PlacementFacts::marks`] of the placement before the edit.
pub fn judge_slip(placement: &PlacementFacts, earlier: &Inputs) -> Option<Slip> {
    if earlier.contains(placement.fingerprint) || !Safeguard::PlacementSlip.is_on() {
        None
    } else if placement.unknown.iter().any(|name| !earlier.contains(name_mark(name))) {
        Some(Slip::UnknownCluster)
    } else if placement.chooses_none && !placement.wants_none {
        Some(if placement.unknown.is_empty() { Slip::NoClusters } else { Slip::UnknownCluster })
    } else {
        None
    }
}

fn name_mark(name: &str) -> Hash {
    Hash::of_parts(["unknown", name])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::Labels;

    /// Over the clusters `a` and `b`, both labelled `tier: prod`.
    fn facts(placement: &Value) -> PlacementFacts {
        let choice: ClusterChoice = serde_json::from_value(placement.clone()).unwrap();
        let labels = Labels::from([("tier".into(), "prod".into())]);
        let chooses_none = !["a", "b"].iter().any(|name| choice.matches(name, &labels));
        PlacementFacts::new(&[&choice], |name| ["a", "b"].contains(&name), chooses_none)
    }

    #[test]
    fn only_an_edit_that_adds_an_unknown_name_or_chooses_nothing_is_a_slip() {
        let names = |names: &[&str]| json!({"clusters": names});
        let selector = |key: &str| json!({"clusterSelector": {"matchLabels": {key: "prod"}}});
        for (before, after, slip) in [
            (names(&["a", "b"]), names(&["a"]), None),
            (names(&["a", "b"]), names(&[]), None),
            (names(&["a", "b"]), names(&["a", "bb"]), Some(Slip::UnknownCluster)),
            (names(&["a", "b", "later"]), names(&["a", "later"]), None),
            (names(&["a", "b", "later"]), names(&["a", "bb", "later"]), Some(Slip::UnknownCluster)),
            (names(&["b", "later"]), names(&["later"]), Some(Slip::UnknownCluster)),
            (selector("tier"), selector("teir"), Some(Slip::NoClusters)),
            (selector("tier"), names(&["a"]), None),
            // No edit: the clusters' labels have changed under it.
            (selector("teir"), selector("teir"), None),
        ] {
            assert_eq!(judge_slip(&facts(&after), &facts(&before).marks()), slip, "{before} to {after}");
        }
    }
}
