//! The coordinator against a host and workers that are played in virtual time.

mod alerts;
mod definitions;
mod deletions;
mod holds;
mod members;
mod records;
mod rig;
mod sources;
mod templates;

use serde_json::{Value, json};

use crate::{
    model::SourceKey,
    protocol::{Assignment, Instruction},
};

const NOTHING: [&str; 0] = [];

fn key(name: &str) -> SourceKey {
    SourceKey::plain("shop", name)
}

fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

/// A `FederatedResource` in `shop` with one ConfigMap, for every member, after merging `spec`.
fn source(name: &str, spec: Value) -> Value {
    let mut source = json!({
        "apiVersion": "fedsync.io/v1alpha1",
        "kind": "FederatedResource",
        "metadata": {"name": name, "namespace": "shop"},
        "spec": {"resources": [config_map(name, "v1")], "placement": {"clusterSelector": {}}},
    });
    json_patch::merge(&mut source["spec"], &spec);
    source
}

fn in_prod() -> Value {
    source("web", json!({"placement": {"clusterSelector": {"matchLabels": {"tier": "prod"}}}}))
}

fn word(assignment: &Instruction) -> &'static str {
    match assignment {
        Instruction::SourceMissing => "Absent",
        Instruction::Withdraw => "Forget",
        Instruction::Order(order) => match order.assignment {
            Assignment::Apply { .. } => "Apply",
            Assignment::Hold { .. } => "Hold",
            Assignment::Remove { .. } => "Remove",
        },
    }
}

fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

fn entry<'a>(source: &'a Value, member: &str) -> &'a Value {
    let mut entries = source["status"]["clusters"].as_array().into_iter().flatten();
    entries.find(|entry| entry["name"] == member).unwrap_or(&Value::Null)
}
