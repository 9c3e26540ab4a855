//! KubeFed's placements as choices of clusters. There a list of clusters overrules the selector;
//! here a cluster must match both, which is how two placements are intersected.

use serde::Deserialize;
use serde_json::Value;

use super::fields::field;
use crate::api::{ClusterChoice, LabelSelector, Operator, Requirement, marks};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KubeFedPlacement {
    clusters: Option<Vec<Reference>>,
    cluster_selector: Option<LabelSelector>,
}

#[derive(Debug, Deserialize)]
struct Reference {
    name: String,
}

pub fn nowhere() -> ClusterChoice {
    named(Vec::new())
}

pub fn everywhere() -> ClusterChoice {
    selected(LabelSelector::default())
}

pub fn named(names: Vec<String>) -> ClusterChoice {
    ClusterChoice { clusters: Some(names), cluster_selector: None }
}

fn selected(selector: LabelSelector) -> ClusterChoice {
    ClusterChoice { clusters: None, cluster_selector: Some(selector) }
}

impl KubeFedPlacement {
    pub fn of(object: &Value) -> Result<Self, String> {
        let placement: Option<Self> = field(&object["spec"]["placement"], "spec.placement")?;
        let placement = placement.unwrap_or_default();
        let checked = placement.cluster_selector.iter().try_for_each(LabelSelector::validate);
        checked.map_err(|why| format!("spec.placement.clusterSelector: {why}"))?;
        Ok(placement)
    }

    pub fn choice(&self) -> ClusterChoice {
        match &self.clusters {
            Some(references) => named(references.iter().map(|reference| reference.name.clone()).collect()),
            None => self.selector_only(),
        }
    }

    /// As KubeFed's replica scheduler reads it.
    pub fn selector_only(&self) -> ClusterChoice {
        self.cluster_selector.clone().map_or_else(nowhere, selected)
    }
}

pub fn intersect(one: ClusterChoice, other: ClusterChoice) -> ClusterChoice {
    let clusters = match (one.clusters, other.clusters) {
        (Some(names), Some(others)) => Some(names.into_iter().filter(|name| others.contains(name)).collect()),
        (names, others) => names.or(others),
    };
    let selector = one.cluster_selector.into_iter().chain(other.cluster_selector).reduce(both);
    match clusters {
        Some(names) if names.is_empty() => nowhere(),
        Some(names) => ClusterChoice {
            cluster_selector: selector.filter(|selector| *selector != LabelSelector::default()),
            ..named(names)
        },
        None => ClusterChoice { clusters: None, cluster_selector: selector },
    }
}

/// Every cluster but these.
pub fn all_but(names: Vec<String>) -> ClusterChoice {
    let requirement = Requirement { key: marks::CLUSTER.into(), operator: Operator::NotIn, values: names };
    selected(LabelSelector { match_expressions: vec![requirement], ..LabelSelector::default() })
}

fn both(mut selector: LabelSelector, other: LabelSelector) -> LabelSelector {
    for (key, value) in other.match_labels {
        if *selector.match_labels.entry(key.clone()).or_insert(value.clone()) != value {
            selector.match_expressions.push(Requirement { key, operator: Operator::In, values: vec![value] });
        }
    }
    for requirement in other.match_expressions {
        if !selector.match_expressions.contains(&requirement) {
            selector.match_expressions.push(requirement);
        }
    }
    selector
}
