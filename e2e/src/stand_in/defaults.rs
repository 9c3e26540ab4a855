//! Makes an applied object about as large and as complete as a real cluster would hold it.

use serde_json::{Map, Value, json};

use crate::{merged, text};

const TIME: &str = "2026-01-01T00:00:00Z";

pub(super) fn complete(mut body: Value, generation: u64) -> Value {
    let entry = |manager: &str, operation: &str, fields: Value| {
        json!({
            "manager": manager, "operation": operation, "apiVersion": body["apiVersion"], "time": TIME,
            "fieldsType": "FieldsV1", "fieldsV1": fields,
        })
    };
    let names = json!({"name": null, "namespace": null, "uid": null, "resourceVersion": null});
    let applied = merged(body.clone(), json!({"apiVersion": null, "kind": null, "metadata": names}));
    let (own, mut others) = (entry("fedsync", "Apply", fields(&applied)), entry("controller", "Update", Value::Null));
    body["metadata"]["creationTimestamp"] = json!(TIME);
    body["metadata"]["managedFields"] = json!([own]);
    match text(&body["kind"]) {
        "Namespace" => {
            body["metadata"]["labels"]["kubernetes.io/metadata.name"] = body["metadata"]["name"].clone();
            merged(body, json!({"spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}}))
        }
        "Deployment" => {
            let mut object = merged(deployment_defaults(generation), body);
            for container in object["spec"]["template"]["spec"]["containers"].as_array_mut().into_iter().flatten() {
                let defaults = json!({
                    "imagePullPolicy": "IfNotPresent", "resources": {},
                    "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
                });
                *container = merged(defaults, container.take());
            }
            object["status"] = rolled_out(&object);
            others["fieldsV1"] = json!({"f:status": fields(&object["status"])});
            others["subresource"] = json!("status");
            object["metadata"]["managedFields"] = json!([own, others]);
            object
        }
        _ => body,
    }
}

fn deployment_defaults(generation: u64) -> Value {
    json!({"metadata": {"generation": generation}, "spec": {
        "progressDeadlineSeconds": 600, "revisionHistoryLimit": 10,
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
        "template": {"spec": {
            "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
            "securityContext": {}, "terminationGracePeriodSeconds": 30,
        }},
    }})
}

/// As `managedFields` names them.
fn fields(value: &Value) -> Value {
    let entries: Map<String, Value> = match value {
        Value::Object(map) if !map.contains_key("matchLabels") => {
            map.iter().map(|(key, value)| (format!("f:{key}"), fields(value))).collect()
        }
        Value::Array(items) => {
            let keyed = |item: &Value| {
                let key = ["name", "type"].into_iter().find(|key| item[key].is_string())?;
                Some((format!("k:{}", json!({key: item[key]})), merged(fields(item), json!({".": {}}))))
            };
            items.iter().filter_map(keyed).collect()
        }
        _ => Map::new(),
    };
    entries.into()
}

/// The status that the Deployment controller would give `deployment` once all its pods are up.
fn rolled_out(deployment: &Value) -> Value {
    let replicas = &deployment["spec"]["replicas"];
    json!({
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": replicas,
        "updatedReplicas": replicas,
        "readyReplicas": replicas,
        "availableReplicas": replicas,
        "conditions": [
            {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    })
}
