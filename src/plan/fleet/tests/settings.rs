use super::*;

#[test]
fn bad_settings_are_refused_by_the_name_of_the_field() {
    let stages = |stages: Value| json!({"rollout": {"stages": stages}});
    let weights = |weights: Value| json!({"replicas": {"target": {}, "weights": weights}});
    let failover = |after: &str| json!({"replicas": {"target": {}, "failoverAfter": after}});
    let selector = json!({"matchExpressions": [{"key": "tier", "operator": "In"}]});
    for (fields, expected) in [
        (stages(json!([{"name": "a"}, {"name": "a"}])), "rollout.stages[1].name: an earlier stage is also called"),
        (stages(json!([{"name": ""}])), "rollout.stages[0].name: "),
        (stages(json!([{"name": "(rest)"}])), "rollout.stages[0].name: "),
        (stages(json!([{"name": "a@b"}])), "rollout.stages[0].name: "),
        (stages(json!([{"name": "a", "soak": "soon"}])), "rollout.stages[0].soak: "),
        (stages(json!([{"name": "a", "soak": "-5m"}])), "rollout.stages[0].soak: "),
        (stages(json!([{"name": "a", "maxConcurrent": 0}])), "rollout.stages[0].maxConcurrent: "),
        (stages(json!([{"name": "a", "clusterSelector": selector}])), "rollout.stages[0].clusterSelector: "),
        (weights(json!([{"weight": 0}, {"weight": 0}])), "replicas.weights: at least one weight"),
        (weights(json!([{}, {"min": 3, "max": 2}])), "replicas.weights[1].min: 3 is above max, 2"),
        (weights(json!([{"clusterSelector": selector}])), "replicas.weights[0].clusterSelector: "),
        (failover("0s"), "replicas.failoverAfter: "),
        (failover("120"), "replicas.failoverAfter: "),
        (json!({"dependsOn": [{"name": "a"}, {"name": "other/a"}]}), "dependsOn[1].name: "),
        (json!({"dependsOn": [{"name": "a", "kind": ""}]}), "dependsOn[0].kind: "),
        (json!({"dependsOn": [{"name": "a", "namespace": "bank"}]}), "dependsOn[0].namespace: "),
        (json!({"dependsOn": vec![json!({"name": "a"}); 65]}), "dependsOn: at most 64"),
    ] {
        let failure = check_fleet(&SourceKey::plain("shop", "web"), &settings(fields)).unwrap_err();
        assert!(failure.message.starts_with(expected), "{expected} / {}", failure.message);
    }
}

#[test]
fn a_cluster_scoped_source_names_the_namespace_of_a_namespaced_dependency() {
    let check = |entry| check_fleet(&SourceKey::plain("", "base"), &settings(json!({"dependsOn": [entry]})));
    assert_eq!(check(json!({"kind": "FederatedResource", "namespace": "shop", "name": "web"})), Ok(()));
    let failure = check(json!({"kind": "FederatedResource", "name": "web"})).unwrap_err();
    assert!(failure.message.starts_with("dependsOn[0].namespace: "));
}
