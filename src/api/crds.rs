//! Builds the CustomResourceDefinitions from the Rust types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{
    CLUSTER_FEDERATED_RESOURCE, FederatedDefinition, FederatedResource, GROUP, MemberCluster, MemberInventory,
};

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// fedsync's CRDs.
pub fn crds() -> Vec<Value> {
    let definition_columns = json!([
        column("Kind", "string", ".spec.schema.kind"),
        condition_column("Ready", "Ready", "status"),
        column("Instances", "integer", ".status.instances"),
        column("Updated", "integer", ".status.updatedInstances"),
        column("Age", "date", ".metadata.creationTimestamp"),
        wide(condition_column("Message", "Ready", "message")),
    ]);
    let member_columns = json!([
        condition_column("Ready", "Ready", "status"),
        condition_column("Reason", "Ready", "reason"),
        column("Version", "string", ".status.version"),
        column("Copies", "integer", ".status.counts.copies"),
        column("Blocked", "integer", ".status.counts.blocked"),
        column("Age", "date", ".metadata.creationTimestamp"),
        wide(condition_column("Message", "Ready", "message")),
        wide(column("Inventory", "string", ".status.origin.inventory")),
    ]);
    vec![
        namespaced_source(),
        cluster_source(),
        finish::<FederatedDefinition>(definition_columns),
        finish::<MemberCluster>(member_columns),
        member_inventory(),
    ]
}

/// It is nothing but its status, so that is written with the object.
fn member_inventory() -> Value {
    let mut crd = finish::<MemberInventory>(json!([
        column("Type", "string", ".status.type"),
        condition_column("Ready", "Ready", "status"),
        column("Members", "integer", ".status.members"),
        column("Refused", "integer", ".status.refusedCount"),
        column("Age", "date", ".metadata.creationTimestamp"),
        wide(condition_column("Message", "Ready", "message")),
    ]));
    crd["spec"]["versions"][0]["subresources"] = json!({});
    crd
}

/// The schema of a source's `status`, for generated CRDs.
pub fn source_status_schema() -> Value {
    source_schema("/properties/status")
}

/// The schema of an instance's `spec.federation`.
pub fn instance_federation_schema() -> Value {
    let placement = source_schema("/properties/spec/properties/placement/properties");
    json!({
        "type": "object",
        "description": "How this instance is propagated.",
        "properties": {
            "placement": {
                "type": "object",
                "description": "Narrows the definition's placement.",
                "properties": {"clusters": placement["clusters"], "clusterSelector": placement["clusterSelector"]},
            },
            "suspend": source_schema("/properties/spec/properties/suspend"),
        },
    })
}

/// What `kubectl get` shows for any source.
pub fn source_columns() -> Value {
    json!([
        condition_column("Synced", "Synced", "status"),
        condition_column("Ready", "Ready", "status"),
        column("Clusters", "integer", ".status.totals.clusters"),
        condition_column("Reason", "Ready", "reason"),
        column("Age", "date", ".metadata.creationTimestamp"),
        wide(column("Revision", "string", ".status.revision")),
        wide(column("Version", "string", ".status.version")),
        wide(condition_column("Message", "Ready", "message")),
    ])
}

fn namespaced_source() -> Value {
    finish::<FederatedResource>(source_columns())
}

/// The same spec as the namespaced kind, under other names.
fn cluster_source() -> Value {
    let mut crd = namespaced_source();
    crd["metadata"]["name"] = json!(format!("clusterfederatedresources.{GROUP}"));
    crd["spec"]["scope"] = json!("Cluster");
    crd["spec"]["names"] = json!({
        "kind": CLUSTER_FEDERATED_RESOURCE,
        "plural": "clusterfederatedresources",
        "singular": "clusterfederatedresource",
        "shortNames": ["cfr"],
        "categories": ["fedsync"],
    });
    if let Some(schema) = crd.pointer_mut(SCHEMA) {
        schema["title"] = json!(CLUSTER_FEDERATED_RESOURCE);
        schema["description"] = json!("Objects of any scope to keep in member clusters.");
    }
    crd
}

fn source_schema(pointer: &str) -> Value {
    namespaced_source().pointer(&format!("{SCHEMA}{pointer}")).cloned().unwrap_or_default()
}

fn finish<K: CustomResourceExt>(columns: Value) -> Value {
    let mut crd = json!(K::crd());
    crd["spec"]["versions"][0]["additionalPrinterColumns"] = columns;
    if let Some(schema) = crd.pointer_mut(SCHEMA) {
        use_kubernetes_formats(schema);
    }
    crd
}

/// API servers warn about integer formats other than `int32` and `int64`.
fn use_kubernetes_formats(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            if fields.get("format").is_some_and(|format| format == "uint32") {
                fields.insert("format".into(), json!("int32"));
            }
            fields.values_mut().for_each(use_kubernetes_formats);
        }
        Value::Array(items) => items.iter_mut().for_each(use_kubernetes_formats),
        _ => {}
    }
}

fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path})
}

fn condition_column(name: &str, condition: &str, field: &str) -> Value {
    column(name, "string", &format!(".status.conditions[?(@.type==\"{condition}\")].{field}"))
}

fn wide(mut column: Value) -> Value {
    column["priority"] = json!(1);
    column
}
