//! A member's Kubernetes version and all that it serves, which a chart may ask about.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Hash;

/// The kinds of each group and version, such as `apps/v1`. `None` if they could not be listed.
pub type Served = BTreeMap<String, Option<BTreeSet<String>>>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Apis {
    /// Empty if it is not known.
    version: String,
    served: Served,
    hash: Hash,
}

impl Apis {
    /// What could not be a version or an API's name is left out, since all of it goes into a command line.
    pub fn new(version: &str, mut served: Served) -> Self {
        let is_plain =
            |text: &str| text.len() <= 320 && text.chars().all(|c| c.is_ascii_alphanumeric() || "./-+_".contains(c));
        served.retain(|name, _| is_plain(name));
        served.values_mut().flatten().for_each(|kinds| kinds.retain(|kind| is_plain(kind)));
        let version = if is_plain(version) { version } else { "" };
        let hash = Hash::of_json(&serde_json::json!([version, served]));
        Self { version: version.into(), served, hash }
    }

    /// As [`Self::new`] would have made it, wherever it was read from.
    pub fn checked(&self) -> Self {
        Self::new(&self.version, self.served.clone())
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// With the `earlier` kinds of each group that could not be listed this time.
    pub fn completed_by(mut self, earlier: &Self) -> Self {
        for (name, kinds) in self.served.iter_mut().filter(|(_, kinds)| kinds.is_none()) {
            *kinds = earlier.served.get(name).cloned().flatten();
        }
        Self::new(&self.version, self.served)
    }

    /// The groups and versions whose kinds are not known.
    pub fn unlisted(&self) -> impl Iterator<Item = &str> {
        self.served.iter().filter(|(_, kinds)| kinds.is_none()).map(|(name, _)| name.as_str())
    }

    /// In both forms that a chart may ask for: `apps/v1` and `apps/v1/Deployment`.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.served.iter().flat_map(|(name, kinds)| {
            [name.clone()].into_iter().chain(kinds.iter().flatten().map(move |kind| format!("{name}/{kind}")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apis(metrics: Option<&[&str]>) -> Apis {
        let kinds = |kinds: &[&str]| kinds.iter().map(|kind| kind.to_string()).collect();
        let served = [("v1", Some(kinds(&["Pod", "a,b"]))), ("metrics/v1", metrics.map(kinds)), ("a b", None)];
        Apis::new("v1.34.3-eks+1", served.map(|(name, kinds)| (name.to_owned(), kinds)).into())
    }

    #[test]
    fn a_group_that_cannot_be_listed_is_served_with_its_last_known_kinds() {
        let (whole, broken) = (apis(Some(&["PodMetrics"])), apis(None));
        assert_eq!(Vec::from_iter(broken.names()), ["metrics/v1", "v1", "v1/Pod"]);
        assert_eq!(Vec::from_iter(broken.unlisted()), ["metrics/v1"]);
        assert_ne!(broken.hash(), whole.hash());
        assert_eq!(broken.completed_by(&whole), whole);
    }
}
