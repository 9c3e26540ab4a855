//! What the chart renders and what it refuses, with Helm 3 and Helm 4.

use fedsync_e2e::*;

use crate::deploy_support::*;

#[test]
fn both_helms_lint_the_chart_and_render_the_same_objects() {
    let rendered = HELMS.map(|helm| {
        let values = values_file(&everything_on());
        run(helm.command().args(["lint", "--strict"]).arg(chart()).arg("--values").arg(values)).ok();
        yaml_documents(&template(helm, &everything_on()).ok())
    });
    assert_eq!(rendered[0], rendered[1]);

    let defaults = render(json!({}));
    let optional = rendered[0].iter().filter(|object| !defaults.contains(object));
    let mut kinds: Vec<&str> = optional.map(|object| text(&object["kind"])).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["ConfigMap", "NetworkPolicy", "PrometheusRule", "ServiceMonitor"]);

    let deployment = object(&defaults, "Deployment", "fedsync");
    let service = object(&defaults, "Service", "fedsync");
    let monitor = object(&rendered[0], "ServiceMonitor", "fedsync");
    assert_selects(&service["spec"]["selector"], &deployment["spec"]["template"]);
    assert_selects(&monitor["spec"]["selector"]["matchLabels"], service);
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
}

#[test]
fn the_chart_has_the_crds_and_the_version_of_the_binary() {
    let rendered = render(json!({}));
    let printed = run(fedsync().arg("crds")).ok();
    assert!(read("charts/fedsync/files/crds.yaml") == printed, "the chart's CRDs are stale; run `make generate`");
    // Helm writes 1.0 as 1.
    let crds = yaml_documents(&printed.replace(".0\n", "\n"));
    for crd in &crds {
        let own = object(&rendered, "CustomResourceDefinition", text(&crd["metadata"]["name"]));
        assert_eq!(own["spec"], crd["spec"]);
    }
    assert_eq!(rendered.len() - render(json!({"crds": {"install": false}})).len(), crds.len());

    let container = &object(&rendered, "Deployment", "fedsync")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], format!("registry.example.com/fedsync:{}", env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_chart_adds_an_inventory_for_its_own_namespace_unless_there_is_one() {
    let (own, elsewhere) =
        (json!({"secrets": {"namespaces": ["fedsync-system"]}}), json!({"secrets": {"namespaces": ["x"]}}));
    let listing = |inventory: &Value| json!({"config": {"inventories": [inventory]}});
    let narrow = json!({"secrets": {}, "labelKeys": []});
    for (values, expected) in [
        (json!({}), json!([own])),
        (json!({"rbac": {"join": null}}), json!([own])),
        (json!({"rbac": {"join": false}}), Value::Null),
        (json!({"rbac": {"create": false}}), Value::Null),
        (listing(&narrow), json!([narrow])),
        (listing(&elsewhere), json!([elsewhere, merged(own.clone(), json!({"name": "joined"}))])),
    ] {
        let objects = render(values.clone());
        let file = text(&object(&objects, "ConfigMap", "fedsync")["data"]["config.yaml"]);
        assert_eq!(yaml_documents(file)[0]["inventories"], expected, "{values}");
        run_with_input(fedsync().args(["validate", "-"]), file.as_bytes()).ok();
        assert_eq!(objects.iter().any(|it| it["metadata"]["name"] == "fedsync-inventories"), !expected.is_null());
    }
}

#[test]
fn bad_values_are_refused_by_name() {
    let cluster = |entry: Value| json!({"config": {"clusters": [entry]}});
    let hub = json!({"name": "hub", "inCluster": true});
    let cases = [
        (json!({"replicaCount": 3}), "replicaCount"),
        (json!({"serviceMonitor": {"enable": true}}), "enable"),
        (json!({"config": {"safety": {"maxDelete": 5}}}), "maxDelete"),
        (cluster(json!({"name": "a", "inCluster": true, "lables": {}})), "lables"),
        (cluster(json!({"name": "a", "inCluster": true, "labels": {"tier": 1}})), "tier"),
        (cluster(json!({"name": "a"})), "kubeconfig"),
        (cluster(json!({"name": "EU_1", "inCluster": true})), "name"),
        (json!({"config": {"retry": {"max": "60"}}}), "max"),
        (json!({"config": {"retry": {"max": "5x"}}}), "max"),
        (json!({"config": {"clusters": [hub, hub]}}), "\"hub\" is used twice"),
        (json!({"config": {"inventories": [{"argoCD": {}}]}}), "namespaces"),
        (json!({"config": {"inventories": [{"secrets": {"namespaces": ["*"]}}]}}), "namespaces"),
        (json!({"config": {"inventories": [{"secrets": {}}, {"secrets": {}}]}}), "\"secrets\" is used twice"),
        (json!({"prometheusRule": {"alerts": {"FedsyncBlocked": {"for": "1h"}}}}), "FedsyncBlocked"),
        (json!({"rbac": {"aggregateEditorTo": ["view"]}}), "aggregateEditorTo"),
        (json!({"rbac": {"definitionGroups": ["*"]}}), "definitionGroups"),
        (json!({"listen": {"port": 70000}}), "port"),
        (json!({"image": {"repository": ""}}), "image.repository is required"),
        (json!({"serviceAccount": {"create": false}}), "serviceAccount.name is required"),
    ];
    for helm in HELMS {
        for (values, named) in &cases {
            assert_contains(&template(helm, values).err(), named);
        }
    }
}

#[test]
fn the_example_config_and_the_values_for_flux_are_accepted() {
    let config = yaml_documents(&read("config/config.example.yaml")).remove(0);
    assert_eq!(config_of(&render(json!({"config": config}))), config);

    let flux = yaml_documents(&read("config/gitops/flux.yaml"));
    render(object(&flux, "HelmRelease", "fedsync")["spec"]["values"].clone());
}

fn config_of(objects: &[Value]) -> Value {
    yaml_documents(text(&object(objects, "ConfigMap", "fedsync")["data"]["config.yaml"])).remove(0)
}

#[test]
fn text_in_values_stays_text() {
    const PLAIN: &str = "placeholder";
    let values = |text: &str| {
        let map = json!({"example.com/note": text});
        let own = json!({
            "image": {"pullSecrets": [text]},
            "config": {"clusters": [{"name": "a", "kubeconfig": text, "context": text}]},
            "log": {"level": text},
            "commonLabels": map,
            "podAnnotations": map,
            "nodeSelector": map,
            "priorityClassName": text,
            "serviceAccount": {"name": text, "annotations": map},
            "service": {"annotations": map},
            "rbac": {"templates": [{"apiGroups": [text], "resources": [text]}]},
            "initContainers": [{"name": "plugin", "args": [text]}],
            "extraEnv": [{"name": "NOTE", "value": text}],
            "prometheusRule": {"alertLabels": map},
            "dashboard": {"annotations": map, "namespace": text},
            "crds": {"install": false},
        });
        merged(everything_on(), own)
    };
    // The config file is YAML inside a string, so it is read before the comparison.
    let rendered = |helm, text: &str| {
        let mut objects = yaml_documents(&template(helm, &values(text)).ok());
        let config = config_of(&objects);
        objects.retain(|object| object["data"]["config.yaml"].is_null());
        json!([config, objects])
    };
    for helm in HELMS {
        let plain = rendered(helm, PLAIN).to_string();
        for odd in ["x\"\n---\nkind: Pod # {{ fail \"run\" }} <a> 'é' \\ \u{2028}b: c", "true", "1e3", "*a"] {
            let expected = plain.replace(&json!(PLAIN).to_string(), &json!(odd).to_string());
            assert_eq!(rendered(helm, odd).to_string(), expected);
        }
    }
}

#[test]
fn built_in_roles_gain_nothing_unless_asked() {
    let aggregated = |values| -> Vec<String> {
        let mut found = Vec::new();
        for object in render(values) {
            let labels = object["metadata"]["labels"].as_object().expect("labels").keys();
            let roles = labels.filter_map(|key| key.strip_prefix("rbac.authorization.k8s.io/aggregate-to-"));
            found.extend(roles.map(|role| format!("{} in {role}", text(&object["metadata"]["name"]))));
        }
        found
    };
    assert_eq!(aggregated(everything_on()), [""; 0]);
    let asked = json!({"rbac": {"aggregateViewerTo": ["view"], "aggregateEditorTo": ["admin"]}});
    assert_eq!(aggregated(asked), ["fedsync-viewer in view", "fedsync-editor in admin"]);
}

#[test]
fn empty_lists_grant_nothing() {
    let rendered = render(json!({
        "rbac": {"templates": [], "definitionGroups": []},
        "networkPolicy": {"enabled": true, "ingressFrom": []},
    }));
    let policy = &object(&rendered, "NetworkPolicy", "fedsync")["spec"];
    assert_eq!((&policy["policyTypes"], &policy["ingress"]), (&json!(["Ingress"]), &Value::Null));

    let rules = items(&object(&rendered, "ClusterRole", "fedsync")["rules"]);
    let foreign: Vec<&Value> = rules.iter().filter(|rule| rule["apiGroups"] != json!(["fedsync.io"])).collect();
    let granted: Value = foreign.iter().map(|rule| (text(&rule["resources"][0]), rule["verbs"].clone())).collect();
    assert_eq!(granted, json!({"events": ["create"], "customresourcedefinitions": ["get"], "namespaces": ["get"]}));
}

#[test]
fn one_replica_on_ipv6_still_elects_and_can_be_evicted() {
    let rendered = render(json!({"replicas": 1, "listen": {"host": "::", "port": 9000}}));
    let container = &object(&rendered, "Deployment", "fedsync")["spec"]["template"]["spec"]["containers"][0];
    for arg in ["--leader-elect", "--listen=[::]:9000"] {
        assert!(items(&container["args"]).contains(&json!(arg)), "{arg} is not in {container}");
    }
    assert!(rendered.iter().all(|object| object["kind"] != "PodDisruptionBudget"));
}

#[test]
fn the_command_line_takes_the_charts_values_as_its_config() {
    let s = Scenario::new(&[]);
    s.write_file("values.yaml", b"replicas: 1\nconfig:\n  clusters:\n    - {name: eu-1, secretRef: {name: eu-1}}\n");
    let spec = json!({"placement": {"clusterSelector": {}}, "resources": [config_map("settings", "v1")]});
    let source = manifest("fedsync.io/v1alpha1", "FederatedResource", "web", json!({"spec": spec}));
    s.write_file("web.json", source.to_string().as_bytes());
    assert_contains(&s.cli(&["validate", "values.yaml", "web.json"]).ok(), "the config of 1 cluster is valid");
    assert_contains(&s.cli(&["render", "--config", "values.yaml", "-f", "web.json"]).ok(), "eu-1");
}
