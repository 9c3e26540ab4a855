//! How far a source's copies depend on the labels of members, for commands that do not know those.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::library::{Library, Role};
use crate::{
    api::{ClusterChoice, marks},
    model::Cluster,
};

pub struct LabelUse {
    /// Those of its overrides and of its charts' `clusterValues`.
    pub choices: Vec<ClusterChoice>,
    pub in_expressions: bool,
}

impl LabelUse {
    pub fn of(source: &Value, library: &Library) -> Self {
        let (settings, in_graph) = match library.role(source) {
            Role::Instance(_, Ok(served)) => {
                (&served.federation, served.compiled.blueprint.definition().reads_labels())
            }
            _ => (&source["spec"], false),
        };
        let values = items(&settings["content"]).flat_map(|entry| items(&entry["helm"]["clusterValues"]));
        let entries = items(&settings["overrides"]).chain(values);
        Self {
            choices: entries.filter_map(|entry| ClusterChoice::deserialize(entry).ok()).collect(),
            in_expressions: in_graph || (settings["expand"] == true && may_read_labels(settings)),
        }
    }

    pub fn matters_in(&self, member: &str) -> bool {
        self.in_expressions || self.choices.iter().any(|choice| chooses(choice, member).is_none())
    }
}

/// A member of which only the name is known.
pub fn unlabelled(name: &str) -> Cluster {
    Cluster { name: name.into(), labels: [(marks::CLUSTER.to_owned(), name.to_owned())].into() }
}

/// `None` if it takes the member's labels to tell.
pub fn chooses(choice: &ClusterChoice, member: &str) -> Option<bool> {
    let mut by_name = choice.clone();
    if let Some(selector) = &mut by_name.cluster_selector {
        selector.match_labels.retain(|key, _| key == marks::CLUSTER);
        selector.match_expressions.retain(|requirement| requirement.key == marks::CLUSTER);
    }
    let matches = by_name.matches(member, &unlabelled(member).labels);
    (!matches || by_name == *choice).then_some(matches)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// It errs towards true.
fn may_read_labels(value: &Value) -> bool {
    static CLUSTER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bcluster\b(\.name\b)?").expect("the pattern is a constant"));
    match value {
        Value::String(text) => text
            .split_once("${")
            .is_some_and(|(_, code)| CLUSTER.captures_iter(code).any(|found| found.get(1).is_none())),
        Value::Array(items) => items.iter().any(may_read_labels),
        Value::Object(fields) => fields.values().any(may_read_labels),
        _ => false,
    }
}
