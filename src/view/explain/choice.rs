//! Puts into words why a choice of clusters takes a member or leaves it out, and what an override does.

use serde_json::Value;

use crate::{
    api::{ClusterChoice, LabelSelector, Override, Target},
    model::Cluster,
    plan::{Chooser, Verdict},
    view::text::some_of,
};

/// The daemon's `verdict` in words. `field` is what to call the chooser's `placement`.
pub fn in_words(field: &str, chooser: &Chooser<'_>, verdict: Verdict, cluster: &Cluster) -> String {
    const OWN: &str = "federation.placement";
    match (verdict, chooser.narrowed) {
        (Verdict::Chosen, narrowed) => {
            let own = narrowed.into_iter().flat_map(|narrowed| why(OWN, narrowed));
            why(field, chooser.placement).chain(own).collect::<Vec<_>>().join(", and ")
        }
        (Verdict::NarrowedOut, Some(narrowed)) => why_not(OWN, narrowed, cluster),
        (Verdict::NotNamed | Verdict::NotSelected | Verdict::NarrowedOut, _) => {
            why_not(field, chooser.placement, cluster)
        }
        (Verdict::Denied, _) => format!("no tenancy rule lets namespace {} reach it", chooser.namespace),
        (Verdict::Drained, _) => "it is drained".into(),
    }
}

fn why(field: &str, choice: &ClusterChoice) -> impl Iterator<Item = String> {
    let listed = choice.clusters.as_ref().map(|_| format!("{field}.clusters lists it"));
    let selected = choice.cluster_selector.as_ref().map(|selector| match selector.to_string() {
        text if text.is_empty() => format!("{field}.clusterSelector takes every member"),
        text => format!("its labels match {field}.clusterSelector ({text})"),
    });
    listed.into_iter().chain(selected)
}

fn why_not(field: &str, choice: &ClusterChoice, Cluster { name, labels }: &Cluster) -> String {
    let is_listed = choice.clusters.as_ref().is_none_or(|names| names.contains(name));
    match choice.cluster_selector.iter().flat_map(terms).find(|(_, term)| !term.matches(labels)) {
        Some((key, term)) if is_listed => {
            let has = labels.get(key).map_or_else(|| format!("no label {key}"), |value| format!("{key}={value}"));
            format!("{field}.clusterSelector wants {term}, and it has {has}")
        }
        _ => format!("{field}.clusters does not list it"),
    }
}

/// Each requirement as a selector of its own, with the label that it is about.
fn terms(selector: &LabelSelector) -> impl Iterator<Item = (&String, LabelSelector)> {
    let equalities = selector.match_labels.iter().map(|(key, value)| {
        (key, LabelSelector { match_labels: [(key.clone(), value.clone())].into(), ..LabelSelector::default() })
    });
    let expressions = selector.match_expressions.iter().map(|requirement| {
        (&requirement.key, LabelSelector { match_expressions: vec![requirement.clone()], ..LabelSelector::default() })
    });
    equalities.chain(expressions)
}

/// Names the paths that an override changes. Values are left out: they may be a Secret's.
pub fn describe(index: usize, change: &Override) -> String {
    let mut steps = Vec::new();
    if let Some(merge) = &change.merge {
        leaves(merge, "merge ".into(), &mut steps);
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    steps.extend(change.patch.iter().map(|step| format!("{} {}", text(&step["op"]), text(&step["path"]))));
    format!("overrides[{index}] on {}: {}", target(&change.target), some_of(steps, 4))
}

pub fn empty_stage(name: &str) -> String {
    format!("rollout stage {name} matches no cluster that is placed and not in an earlier stage, so it is skipped")
}

pub fn target(target: &Target) -> String {
    match (&target.kind, &target.name) {
        (Some(kind), Some(name)) => format!("{kind}/{name}"),
        (Some(kind), None) => format!("each {kind}"),
        (None, Some(name)) => format!("each object named {name}"),
        (None, None) if *target == Target::default() => "each object".into(),
        (None, None) => "each object that its target matches".into(),
    }
}

fn leaves(value: &Value, path: String, found: &mut Vec<String>) {
    match value.as_object().filter(|fields| !fields.is_empty()) {
        Some(fields) => fields.iter().for_each(|(key, value)| leaves(value, format!("{path}/{key}"), found)),
        None => found.push(path),
    }
}
