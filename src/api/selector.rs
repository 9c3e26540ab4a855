//! Label selectors, and the one way of choosing clusters.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

/// A Kubernetes label selector. An empty one matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must all have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: Labels,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The label.
    pub key: String,
    /// How it relates to the values.
    pub operator: Operator,
    /// For In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let value = labels.get(&requirement.key);
                let listed = value.is_some_and(|value| requirement.values.contains(value));
                match requirement.operator {
                    Operator::In => listed,
                    Operator::NotIn => !listed,
                    Operator::Exists => value.is_some(),
                    Operator::DoesNotExist => value.is_none(),
                }
            })
    }

    /// Refuses what Kubernetes would refuse. A selector that silently matched nothing would delete copies.
    pub fn validate(&self) -> Result<(), String> {
        for (key, value) in &self.match_labels {
            check_label(key, value)?;
        }
        for Requirement { key, operator, values } in &self.match_expressions {
            check_label(key, "")?;
            values.iter().try_for_each(|value| check_label(key, value))?;
            match (matches!(operator, Operator::In | Operator::NotIn), values.is_empty()) {
                (true, true) => return Err(format!("operator {operator:?} on {key:?} needs values")),
                (false, false) => return Err(format!("operator {operator:?} on {key:?} takes no values")),
                _ => {}
            }
        }
        Ok(())
    }
}

/// The form of the `labelSelector` query parameter.
impl std::fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let equalities = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        f.write_str(&equalities.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

/// Checks a label against the Kubernetes syntax.
pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    let is_word = |text: &str, limit: usize| {
        let alphanumeric = |c: char| c.is_ascii_alphanumeric();
        text.len() <= limit
            && text.starts_with(alphanumeric)
            && text.ends_with(alphanumeric)
            && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
    };
    let key_is_valid = match key.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(key, 63),
    };
    const RULE: &str = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
    if !key_is_valid {
        return Err(format!("{key:?} is not a label key: after an optional prefix and '/', use {RULE}"));
    }
    if !value.is_empty() && !is_word(value, 63) {
        return Err(format!("{value:?} is not a label value: use {RULE}"));
    }
    Ok(())
}

/// Chooses clusters. A cluster must match each field that is given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterChoice {
    /// Clusters by name. An empty list is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Vec<String>>,
    /// Clusters by label. An empty selector is every cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<LabelSelector>,
}

impl ClusterChoice {
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.clusters.as_ref().is_none_or(|names| names.iter().any(|listed| listed == name))
            && self.cluster_selector.as_ref().is_none_or(|selector| selector.matches(labels))
    }
}
