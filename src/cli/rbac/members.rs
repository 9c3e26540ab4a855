//! The members that a source is rendered for. Where they are not known, stand-ins try each of its choices.

use std::sync::Arc;

use super::inputs::{Inputs, Source};
use crate::{
    api::{ClusterChoice, Operator},
    cli::preview::{Draft, LabelUse, unlabelled},
    model::{Cluster, Failure},
    plan::Record,
};

/// The names of stand-ins. What differs between the two depends on a member's name.
pub const NAMELESS: [&str; 2] = ["any-member", "other-member"];

/// Those that are `named`, or else those that it is placed on or has copies in. `None` if there is none to go by.
pub fn registered(
    source: &Source,
    draft: &Draft,
    inputs: &Inputs,
    named: &[String],
) -> Result<Option<Vec<Arc<Cluster>>>, Failure> {
    let Some(fleet) = inputs.fleet.as_ref().filter(|fleet| fleet.clusters().next().is_some()) else { return Ok(None) };
    let placements = draft.placements(fleet, &[])?;
    let record = source.stored.as_ref().map(Record::read).unwrap_or_default();
    let is_concerned = |cluster: &&Arc<Cluster>| match named {
        [] => record.has_member(&cluster.name) || placements.iter().any(|it| it.cluster.name == cluster.name),
        named => named.contains(&cluster.name),
    };
    let concerned: Vec<_> = fleet.clusters().filter(is_concerned).cloned().collect();
    Ok(Some(if concerned.is_empty() { fleet.clusters().cloned().collect() } else { concerned }))
}

/// For each name, one with the labels that the placement asks for, and one more for each choice in `labels`.
pub fn stand_ins(draft: &Draft, labels: &LabelUse, names: &[&str]) -> Vec<Arc<Cluster>> {
    let mut all = Vec::new();
    for name in names {
        let placed = draft.choices().fold(unlabelled(name), labelled);
        all.extend(labels.choices.iter().map(|choice| labelled(placed.clone(), choice)));
        all.push(placed);
    }
    all.sort_by(|one, other| (&one.name, &one.labels).cmp(&(&other.name, &other.labels)));
    all.dedup();
    all.into_iter().map(Arc::new).collect()
}

/// The members that the source names anywhere.
pub fn mentioned<'a>(draft: &'a Draft, labels: &'a LabelUse) -> Vec<&'a str> {
    let lists = draft.choices().chain(&labels.choices).filter_map(|choice| choice.clusters.as_ref());
    lists.flatten().map(String::as_str).collect()
}

fn labelled(mut cluster: Cluster, choice: &ClusterChoice) -> Cluster {
    let Some(selector) = &choice.cluster_selector else { return cluster };
    cluster.labels.extend(selector.match_labels.clone());
    for requirement in &selector.match_expressions {
        let key = requirement.key.clone();
        match requirement.operator {
            Operator::In | Operator::Exists => {
                cluster.labels.insert(key, requirement.values.first().cloned().unwrap_or_else(|| "any".into()))
            }
            Operator::NotIn | Operator::DoesNotExist => cluster.labels.remove(&key),
        };
    }
    cluster
}
