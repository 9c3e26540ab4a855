//! Puts into words why a choice of clusters takes a member or leaves it out, and what an override does.

use serde_json::Value;

use crate::{
    api::{ClusterChoice, LabelSelector, Override, Target},
    view::{MemberView, text::some_of},
};

/// Why the member is chosen, or why it is not. `field` is where the choice is written.
pub fn judge(field: &str, choice: &ClusterChoice, member: &MemberView) -> Result<String, String> {
    let mut because = Vec::new();
    if let Some(names) = &choice.clusters {
        if !names.contains(&member.name) {
            return Err(format!("{field}.clusters does not list it"));
        }
        because.push(format!("{field}.clusters lists it"));
    }
    if let Some(selector) = &choice.cluster_selector {
        let labels = &member.status.labels;
        if let Some((key, term)) = terms(selector).find(|(_, term)| !term.matches(labels)) {
            let has = labels.get(key).map_or_else(|| format!("no label {key}"), |value| format!("{key}={value}"));
            return Err(format!("{field}.clusterSelector wants {term}, and it has {has}"));
        }
        because.push(match selector.to_string() {
            text if text.is_empty() => format!("{field}.clusterSelector takes every member"),
            text => format!("its labels match {field}.clusterSelector ({text})"),
        });
    }
    Ok(because.join(", and "))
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
