use std::path::Path;

use serde_json::{Value, json};

use super::{
    clusters,
    convert::{Options, sources},
    export::Export,
    placement::{KubeFedPlacement, intersect},
    report::Report,
};
use crate::{
    api::{LabelSelector, Labels},
    cli::shared::{credentials::secret_text, files},
};

const OPTIONS: Options = Options { namespace: Some("shop"), own_placement: true, keep_shares: false };

fn federated(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "types.kubefed.io/v1beta1", "kind": format!("Federated{kind}"), "metadata": {"name": name}, "spec": spec})
}

fn cluster(name: &str) -> Value {
    json!({"apiVersion": "core.kubefed.io/v1beta1", "kind": "KubeFedCluster", "metadata": {"name": name}})
}

fn export(objects: &[Value], report: &mut Report) -> Export {
    let list = json!({"kind": "List", "items": objects}).to_string();
    Export::sort(files::parse(list.as_bytes(), Path::new("f")).unwrap(), "kubefed", report).unwrap()
}

fn convert_with(options: &Options, objects: &[Value]) -> (Vec<Value>, String) {
    let mut report = Report::default();
    let export = export(objects, &mut report);
    (sources(&export, options, &mut report), report.lines.join("\n"))
}

fn convert(objects: &[Value]) -> (Vec<Value>, String) {
    convert_with(&OPTIONS, objects)
}

/// KubeFed's rule, stated directly.
fn kubefed_places(placement: &Value, name: &str, labels: &Labels) -> bool {
    match (placement["clusters"].as_array(), &placement["clusterSelector"]) {
        (Some(references), _) => references.iter().any(|reference| reference["name"] == name),
        (None, Value::Null) => false,
        (None, selector) => serde_json::from_value::<LabelSelector>(selector.clone()).unwrap().matches(labels),
    }
}

#[test]
fn every_pair_of_placements_chooses_the_clusters_that_kubefed_chose() {
    let lists = [json!(null), json!([]), json!([{"name": "a"}]), json!([{"name": "a"}, {"name": "b"}])];
    let selectors = [
        json!(null),
        json!({}),
        json!({"matchLabels": {"tier": "prod"}}),
        json!({"matchLabels": {"tier": "dev"}}),
        json!({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["dev"]}]}),
    ];
    let placements: Vec<Value> = lists
        .iter()
        .flat_map(|list| selectors.iter().map(move |selector| json!({"clusters": list, "clusterSelector": selector})))
        .collect();
    let read = |placement: &Value| KubeFedPlacement::of(&json!({"spec": {"placement": placement}})).unwrap().choice();
    for (own, outer) in placements.iter().flat_map(|own| placements.iter().map(move |outer| (own, outer))) {
        let choice = intersect(read(own), read(outer));
        assert!(choice.clusters.is_some() || choice.cluster_selector.is_some());
        for (name, tier) in ["a", "b", "c"].iter().flat_map(|name| [(name, "prod"), (name, "dev"), (name, "")]) {
            let labels: Labels = (!tier.is_empty()).then(|| ("tier".into(), tier.into())).into_iter().collect();
            let expected = kubefed_places(own, name, &labels) && kubefed_places(outer, name, &labels);
            assert_eq!(choice.matches(name, &labels), expected, "{own} within {outer} for {name} {tier}");
        }
    }
}

#[test]
fn a_federated_object_becomes_a_source_with_the_same_rendering() {
    let steps = json!([
        {"path": "/spec/paused", "value": true},
        {"path": "/spec/args/0", "value": "b"},
        {"path": "/metadata/annotations/team", "op": "add", "value": "x"},
        {"path": "/spec/replicas", "op": "remove"},
    ]);
    let spec = json!({
        "template": {"metadata": {"name": "other", "labels": {"a": "b"}, "annotations": {"c": "d"}}, "spec": {"replicas": 1, "args": ["a"]}},
        "placement": {"clusterSelector": {}},
        "overrides": [{"clusterName": "a", "clusterOverrides": steps}, {"clusterName": "b", "clusterOverrides": steps}],
    });
    let (sources, report) = convert(&[federated("Deployment", "web", spec)]);
    let expected = json!({
        "apiVersion": "fedsync.io/v1alpha1", "kind": "FederatedResource",
        "metadata": {"name": "web-deployment", "namespace": "shop"},
        "spec": {
            "adopt": true,
            "placement": {"clusterSelector": {}},
            "resources": [{
                "apiVersion": "apps/v1", "kind": "Deployment",
                "metadata": {"name": "web", "namespace": "shop", "labels": {"a": "b"}},
                "spec": {"replicas": 1, "args": ["a"]},
            }],
            "overrides": [{"clusters": ["a", "b"], "patch": [
                {"op": "add", "path": "/spec/paused", "value": true},
                {"op": "replace", "path": "/spec/args/0", "value": "b"},
                {"op": "add", "path": "/metadata/annotations", "value": {}},
                {"op": "add", "path": "/metadata/annotations/team", "value": "x"},
                {"op": "remove", "path": "/spec/replicas"},
            ]}],
        },
    });
    assert_eq!(sources, [expected]);
    assert!(
        report.contains("annotations are left out") && report.contains("is taken for apps/v1 Deployment"),
        "{report}"
    );
}

#[test]
fn nothing_is_dropped_in_silence() {
    let overriding = |overrides: Value| federated("ConfigMap", "x", json!({"overrides": overrides}));
    let preference = json!({"apiVersion": "scheduling.kubefed.io/v1alpha1", "kind": "ReplicaSchedulingPreference", "metadata": {"name": "x"}});
    for (object, why) in [
        (federated("Widget", "x", json!({})), "spec.template.apiVersion is not set"),
        (federated("ConfigMap", "", json!({})), "metadata.name is missing"),
        (
            federated("ConfigMap", "x", json!({"placement": {"clusters": ["a"]}})),
            "spec.placement.clusters[0]: expected an object",
        ),
        (federated("Secret", "x", json!({"template": "hunter2"})), "spec.template: expected a map"),
        (overriding(json!([{"clusterName": "a"}, {"clusterName": "a"}])), "cluster a is listed twice"),
        (overriding(json!([{"clusterName": "a", "clusterOverrides": [{"path": "/kind"}]}])), "/kind is overridden"),
        (json!({"apiVersion": "apps/v1", "kind": "Deployment"}), "not one of KubeFed's kinds"),
        (preference, "its target was not found"),
    ] {
        let (sources, report) = convert(&[object]);
        assert!(
            sources.is_empty() && report.starts_with("not converted: f:1") && report.contains(why),
            "{why}: {report}"
        );
        assert!(!report.contains("hunter2"));
    }
}

#[test]
fn a_placement_never_reaches_further_than_kubefed_did() {
    let mut object = federated("ConfigMap", "x", json!({"placement": {"clusterSelector": {}}}));
    let (sources, report) = convert_with(&Options { own_placement: false, ..OPTIONS }, std::slice::from_ref(&object));
    assert_eq!(sources[0]["spec"]["placement"], json!({"clusters": []}));
    assert!(report.contains("no FederatedNamespace shop"), "{report}");

    object["status"] = json!({"clusters": [{"name": "a"}, {"name": "b", "status": "ManagedLabelFalse"}]});
    let others = json!({"key": "fedsync.io/cluster", "operator": "NotIn", "values": ["b"]});
    assert_eq!(
        convert(&[object]).0[0]["spec"]["placement"],
        json!({"clusterSelector": {"matchExpressions": [others]}})
    );
}

#[test]
fn a_type_config_decides_kind_group_and_scope_and_names_stay_valid() {
    let config = json!({
        "apiVersion": "core.kubefed.io/v1beta1", "kind": "FederatedTypeConfig", "metadata": {"name": "gizmos.example.com"},
        "spec": {
            "propagation": "Disabled",
            "federatedType": {"group": "types.kubefed.io", "kind": "FederatedThing"},
            "targetType": {"version": "v2", "kind": "Gizmo", "scope": "Cluster"},
        },
    });
    let (sources, _) = convert(&[federated("Thing", "system:x", json!({})), config]);
    assert_eq!(
        (&sources[0]["kind"], &sources[0]["spec"]["suspend"]),
        (&json!("ClusterFederatedResource"), &json!(true))
    );
    assert_eq!(
        sources[0]["spec"]["resources"],
        json!([{"apiVersion": "example.com/v2", "kind": "Gizmo", "metadata": {"name": "system:x"}}])
    );
    assert!(sources[0]["metadata"]["name"].as_str().unwrap().starts_with("system-x-gizmo-"));
}

#[test]
fn a_scheduling_preference_becomes_a_split_in_place_of_the_plan_that_it_made() {
    let planned = |cluster, replicas| json!({"clusterName": cluster, "clusterOverrides": [{"path": "/spec/replicas", "value": replicas}]});
    let spec = json!({
        "template": {"spec": {"replicas": 1}},
        "placement": {"clusters": [{"name": "a"}, {"name": "b"}]},
        "overrides": [planned("a", 5), planned("b", 4)],
    });
    let preference = json!({
        "apiVersion": "scheduling.kubefed.io/v1alpha1", "kind": "ReplicaSchedulingPreference", "metadata": {"name": "web"},
        "spec": {"targetKind": "FederatedDeployment", "totalReplicas": 9, "clusters": {"*": {"weight": 1}, "a": {"weight": 2, "maxReplicas": 7}}},
    });
    let objects = [federated("Deployment", "web", spec), preference, cluster("a"), cluster("b")];
    let (sources, report) = convert(&objects);
    let spec = &sources[0]["spec"];
    assert_eq!((&spec["placement"], &spec["overrides"]), (&json!({"clusterSelector": {}}), &Value::Null));
    assert_eq!(spec["resources"][0]["spec"]["replicas"], 9);
    assert_eq!(
        spec["replicas"]["weights"],
        json!([{"clusters": ["a"], "weight": 2, "max": 7}, {"clusterSelector": {}, "weight": 1}])
    );
    assert!(report.contains("will move (a from 5 to 6, b from 4 to 3)"), "{report}");

    let (sources, _) = convert_with(&Options { keep_shares: true, ..OPTIONS }, &objects);
    let spec = &sources[0]["spec"];
    assert_eq!((&spec["replicas"], &spec["overrides"][1]["patch"][0]["value"]), (&Value::Null, &json!(4)));
}

#[test]
fn a_cluster_becomes_a_kubeconfig_with_its_token() {
    let mut east = cluster("east");
    east["spec"] = json!({"apiEndpoint": "east.example.com:6443", "caBundle": "Q0E=", "secretRef": {"name": "east-x"}});
    let token =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "east-x"}, "data": {"token": "dG9r"}});
    let mut report = Report::default();
    let export = export(&[east, token, cluster("west")], &mut report);
    let entries = clusters::entries(&export, "own", &mut report);
    let secrets: Vec<_> =
        entries.iter().filter_map(|(entry, cluster)| clusters::secret(&export, entry, cluster, &mut report)).collect();
    assert_eq!((entries.len(), secrets.len(), report.failures), (2, 1, 1));
    let kubeconfig: Value = serde_json::from_str(&secret_text(&secrets[0], "value").unwrap()).unwrap();
    let expected = json!({"server": "https://east.example.com:6443", "certificate-authority-data": "Q0E="});
    assert_eq!(
        (&kubeconfig["clusters"][0]["cluster"], &kubeconfig["users"][0]["user"]),
        (&expected, &json!({"token": "tok"}))
    );
}
