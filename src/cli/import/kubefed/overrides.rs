//! KubeFed's overrides as RFC 6902 patches that give the same object.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{fields::field, placement::named};
use crate::{api::Override, model::REPLICAS};

const FORBIDDEN: [&str; 4] = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/generateName"];

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterOverrides {
    cluster_name: String,
    cluster_overrides: Option<Vec<Step>>,
}

#[derive(Debug, Deserialize)]
struct Step {
    op: Option<String>,
    path: String,
    #[serde(default)]
    value: Value,
}

#[derive(Debug)]
pub struct Overrides(Vec<ClusterOverrides>);

impl ClusterOverrides {
    fn steps(&self) -> &[Step] {
        self.cluster_overrides.as_deref().unwrap_or_default()
    }
}

impl Overrides {
    /// What is refused here made KubeFed fail the object in every cluster.
    pub fn of(object: &Value) -> Result<Self, String> {
        let list: Option<Vec<ClusterOverrides>> = field(&object["spec"]["overrides"], "spec.overrides")?;
        let mut clusters = HashSet::new();
        for (index, entry) in list.iter().flatten().enumerate() {
            let refuse = |why: String| Err(format!("spec.overrides[{index}]: {why}, which KubeFed refuses too"));
            if !clusters.insert(&entry.cluster_name) {
                return refuse(format!("cluster {} is listed twice", entry.cluster_name));
            }
            let mut paths = HashSet::new();
            for Step { op, path, .. } in entry.steps() {
                if FORBIDDEN.contains(&path.as_str()) {
                    return refuse(format!("{path} is overridden"));
                } else if !paths.insert(path) {
                    return refuse(format!("{path} is listed twice"));
                } else if !matches!(op.as_deref(), None | Some("" | "add" | "remove" | "replace")) {
                    return refuse(format!("the op for {path} is not add, remove or replace"));
                }
            }
        }
        Ok(Self(list.unwrap_or_default()))
    }

    /// Each cluster whose replicas are overridden, with the value.
    pub fn replicas(&self) -> Vec<(&str, &Value)> {
        let steps = self.0.iter().flat_map(|entry| entry.steps().iter().map(move |step| (&*entry.cluster_name, step)));
        steps.filter(|(_, step)| step.path == REPLICAS).map(|(cluster, step)| (cluster, &step.value)).collect()
    }

    pub fn drop_replicas(&mut self) {
        let lists = self.0.iter_mut().filter_map(|entry| entry.cluster_overrides.as_mut());
        lists.for_each(|steps| steps.retain(|step| step.path != REPLICAS));
    }

    /// Clusters with the same patch share one override.
    pub fn convert(&self, manifest: &Value, warnings: &mut Vec<String>) -> Vec<Override> {
        let mut overrides: Vec<Override> = Vec::new();
        for entry in self.0.iter().filter(|entry| !entry.steps().is_empty()) {
            let (name, patch) = (entry.cluster_name.clone(), patch(entry, manifest.clone(), warnings));
            match overrides.iter_mut().find(|known| known.patch == patch) {
                Some(known) => known.choice.clusters.get_or_insert_default().push(name),
                None => overrides.push(Override { choice: named(vec![name]), patch, ..Override::default() }),
            }
        }
        overrides
    }
}

/// Plays the steps on `object`, because what a step means depends on what it finds.
fn patch(entry: &ClusterOverrides, mut object: Value, warnings: &mut Vec<String>) -> Vec<Value> {
    let mut patch = Vec::new();
    for Step { op, path, value } in entry.steps() {
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        // Under KubeFed these maps came from the live copy, so a template could do without them.
        if matches!(parent, "/metadata/annotations" | "/metadata/labels") && object.pointer(parent).is_none() {
            let operation = json!({"op": "add", "path": parent, "value": {}});
            apply(&mut object, &operation);
            patch.push(operation);
        }
        let operation = match op.as_deref() {
            Some("remove") => json!({"op": "remove", "path": path}),
            Some("add") => json!({"op": "add", "path": path, "value": value}),
            // KubeFed's `replace` also creates a key, as `add` does. In a list the two differ.
            _ if object.pointer(parent).is_some_and(Value::is_object) => {
                json!({"op": "add", "path": path, "value": value})
            }
            _ => json!({"op": "replace", "path": path, "value": value}),
        };
        if !apply(&mut object, &operation) {
            let cluster = &entry.cluster_name;
            warnings
                .push(format!("the override of {path} does not fit the template, so {cluster} will show RenderFailed"));
        }
        patch.push(operation);
    }
    patch
}

fn apply(object: &mut Value, operation: &Value) -> bool {
    json_patch::PatchOperation::deserialize(operation)
        .is_ok_and(|operation| json_patch::patch(object, &[operation]).is_ok())
}
