use std::path::Path;

use super::Validation;

const CONFIG: &str = "clusters: [{name: a, inCluster: true, labels: {tier: prod}}, {name: b, kubeconfig: b}]";
const DEFINITION: &str = "
apiVersion: fedsync.io/v1alpha1
kind: FederatedDefinition
metadata: {name: banner}
spec:
  schema: {apiVersion: v1, kind: Banner, spec: {size: integer | maximum=9}}
  resources: [{id: text, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${schema.metadata.name}'}}}]
  federation: {placement: {clusterSelector: {}}}";

fn validate(files: &[&str]) -> Validation {
    let mut validation = Validation::default();
    files.iter().for_each(|text| validation.read(text.as_bytes(), Path::new("f")));
    validation.check("default", super::ContentFlags::default().open(None).unwrap());
    validation
}

fn source(spec: &str) -> String {
    format!("{{apiVersion: fedsync.io/v1alpha1, kind: FederatedResource, metadata: {{name: web}}, spec: {{{spec}}}}}")
}

fn placed(spec: &str) -> String {
    source(&format!("placement: {{clusterSelector: {{}}}}, {spec}"))
}

#[track_caller]
fn assert_refused(files: &[&str], expected: &str) {
    let errors = validate(files).errors;
    assert!(errors.len() == 1 && errors[0].starts_with("f:") && errors[0].contains(expected), "{expected}: {errors:?}");
}

#[test]
fn a_fault_in_a_source_is_refused_by_the_name_of_its_field() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: 1234}}";
    let object = |kind: &str, rest: &str| placed(&format!("resources: [{{{kind}, metadata: {{name: x}}, {rest}}}]"));
    let workload = |spec: &str| object("apiVersion: apps/v1, kind: Deployment", &format!("spec: {{{spec}}}"));
    for (text, expected) in [
        (object("apiVersion: v1, kind: ConfigMap", "data: {port: 80}"), "ConfigMap/x: data.port must be a string"),
        (workload("replicas: '3'"), "spec.replicas must be a number"),
        (
            workload("template: {spec: {containers: [{env: [{name: DEBUG, value: yes}]}]}}"),
            r#"variable "DEBUG" must be"#,
        ),
        (placed("from: [{apiVersion: v1, kind: Namespace, name: x}]"), "from[0]: Namespace is cluster-scoped"),
        (source(""), "spec.placement: is required"),
        (source("placement: {clusterSelector: null}"), "placement: give clusters or clusterSelector"),
        (
            source("placement: {cluster_selector: {}}"),
            "spec.placement.cluster_selector: unknown field; did you mean clusterSelector?",
        ),
        (source("placement: {clusterSelector: {tier: prod}}"), "spec.placement.clusterSelector.tier: unknown field"),
        (source("placement: {clusters: a}"), "spec.placement.clusters: expected a list, found a string"),
        (placed("override: []"), "did you mean overrides?"),
        (placed("adopt: 'true'"), "spec.adopt: expected true or false"),
        (placed("deletionPolicy: orphan"), r#"spec.deletionPolicy: must be one of "Delete", "Orphan""#),
        (placed("from: [{apiVersion: v1, kind: ConfigMap}]"), "from[0]: give either name or selector"),
        (placed("rollout: {stages: [{name: a}, {name: a}]}"), "rollout.stages[1].name"),
        (placed("rollout: {stages: [{name: a, maxConcurrent: 0}]}"), "maxConcurrent: must be at least 1"),
        (placed("rollout: {stages: [{name: a, soak: soon}]}"), "rollout.stages[0].soak"),
        (placed("replicas: {target: {kind: Deployment}}"), "replicas.target: matches no object"),
        (placed("resources: [{apiVersion: v1, kind: Namespace, metadata: {name: n1}}]"), "is cluster-scoped"),
        (placed(&format!("resources: [{secret}], overrides: [{{merge: {{}}}}]")), "stringData.pin must be a string"),
        (placed("").replace("v1alpha1", "v1"), "apiVersion: must be fedsync.io/v1alpha1"),
        (placed("").replace("FederatedResource", "FederatedResorce"), "kind: fedsync.io/v1alpha1 has only"),
        (placed("").replace("web", "Web"), "metadata.name: must be"),
    ] {
        assert_refused(&[&text], expected);
    }
}

#[test]
fn fields_left_empty_read_as_absent() {
    let validation = validate(&[&placed(
        "overrides: null, from: null, suspend: null, rollout: {stages: [{name: a, approval: null}]}",
    )]);
    assert_eq!((validation.errors, validation.passed.len()), (vec![], 1));
    let definition = DEFINITION.replace("federation: {", "federation: {overrides: null, ");
    let instance =
        "{apiVersion: apps.fedsync.io/v1, kind: Banner, metadata: {name: x}, spec: {federation: {suspend: null}}}";
    let validation = validate(&[&definition, instance]);
    assert_eq!((validation.errors, validation.passed.len()), (vec![], 2));
}

#[test]
fn with_a_config_each_cluster_is_rendered_for() {
    let resource = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {tier: '${cluster.labels.tier}'}}";
    let text = placed(&format!("expand: true, resources: [{resource}]"));
    assert_eq!(validate(&[&text]).errors, [""; 0]);
    assert_refused(&[&text, CONFIG], "for b: ");
    assert_refused(&["clusters: [{name: a, kubeconfg: x}]"], "kubeconfg");
    assert!(validate(&[&source("placement: {clusters: [a, c]}"), CONFIG]).warnings[0].contains("no cluster c"));
}

#[test]
fn an_instance_is_checked_against_its_definition() {
    let instance =
        |spec: &str| format!("{{apiVersion: apps.fedsync.io/v1, kind: Banner, metadata: {{name: x}}, spec: {spec}}}");
    assert_eq!(validate(&[&instance("{size: 9}"), DEFINITION, CONFIG]).passed.len(), 3);
    assert_refused(&[&instance("{size: 10}"), DEFINITION], "spec.size: must be at most 9");
    assert_refused(&[&instance("{colour: red}"), DEFINITION], "spec.colour: unknown field");
    assert_refused(&[&DEFINITION.replace("schema.metadata", "missing.metadata")], "missing");
}

#[test]
fn every_keyword_of_a_schema_is_checked_as_the_host_would() {
    let fields = r#"name: 'string | pattern=^[a-z]+$ minLength=2', tags: '[]string | uniqueItems=true maxItems=2',
        sizes: 'map[string]integer', ratio: float, free: object, owner: {team: 'string | required=true'}"#;
    let definition = DEFINITION.replace("size: integer | maximum=9", fields);
    let instance = |spec: &str| {
        format!("{{apiVersion: apps.fedsync.io/v1, kind: Banner, metadata: {{name: x}}, spec: {{{spec}}}}}")
    };
    let sound = instance("name: ab, tags: [a, b], sizes: {a: 1, b: null}, ratio: 1, free: {a: [1]}, owner: {team: x}");
    assert_eq!(validate(&[&sound, &definition]).errors, [""; 0]);
    for (spec, expected) in [
        ("name: AB", "spec.name: must match ^[a-z]+$"),
        ("name: a", "spec.name: must have at least 2 characters"),
        ("name: 7", "spec.name: expected a string, found a number; put it in quotes"),
        ("tags: [a, a]", "spec.tags[1]: repeats item 0"),
        ("tags: [a, b, c]", "spec.tags: must have at most 2 items"),
        ("tags: [null]", "spec.tags[0]: expected a string, found nothing"),
        ("sizes: {a: 1.5}", "spec.sizes.a: expected a whole number, found a number"),
        ("free: []", "spec.free: expected an object, found a list"),
        ("owner: {team: null}", "spec.owner.team: is required"),
    ] {
        let owner = if spec.starts_with("owner") { "" } else { ", owner: {team: x}" };
        assert_refused(&[&instance(&format!("{spec}{owner}")), &definition], expected);
    }
    assert_refused(&[&placed("rollout: {stages: [{name: a, maxNotReady: 3000000000}]}")], "at most 2147483647");
}

#[test]
fn the_annotations_of_the_record_and_of_an_approval_are_known() {
    for (name, is_known) in
        [("kinds", true), ("depends-on", true), ("approve-deletes", true), ("approve-delete", false)]
    {
        let copy = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c, annotations: {{fedsync.io/{name}: x}}}}}}"
        );
        let validation = validate(&[&placed(&format!("resources: [{copy}]")), CONFIG]);
        let is_doubted = validation.warnings.iter().any(|warning| warning.contains("means nothing to fedsync"));
        assert_eq!((validation.errors, !is_doubted), (vec![], is_known), "{name}");
    }
}

#[test]
fn a_near_miss_of_a_built_in_kind_gets_a_warning() {
    for (api_version, kind, meant) in [
        ("v1", "Configmap", Some("v1 ConfigMap")),
        ("v1", "secrets", Some("v1 Secret")),
        ("v1", "Deployment", Some("apps/v1 Deployment")),
        ("batch/v1beta1", "CronJob", Some("batch/v1 CronJob")),
        ("extensions/v1beta1", "Ingress", Some("networking.k8s.io/v1 Ingress")),
        ("v1", "ConfigMap", None),
        ("autoscaling/v1", "HorizontalPodAutoscaler", None),
        ("serving.knative.dev/v1", "Service", None),
    ] {
        let object = format!("apiVersion: {api_version}, kind: {kind}");
        for text in [
            placed(&format!("resources: [{{{object}, metadata: {{name: x}}}}]")),
            placed(&format!("from: [{{{object}, name: x}}]")),
            DEFINITION.replace("apiVersion: v1, kind: ConfigMap", &object),
        ] {
            let warnings = validate(&[&text]).warnings;
            let found = warnings.iter().find_map(|warning| warning.split_once("did you mean ")?.1.strip_suffix('?'));
            assert_eq!(found, meant, "{text}");
        }
    }
}

#[test]
fn a_stage_that_gets_no_cluster_gets_a_warning() {
    let text = placed(
        "rollout: {stages: [{name: typo, clusterSelector: {matchLabels: {tier: prd}}}, {name: all}, {name: late, clusters: [a]}]}",
    );
    let warnings = validate(&[&text, CONFIG]).warnings;
    let stages = warnings.iter().filter_map(|warning| warning.split_once("rollout stage ")?.1.split(' ').next());
    assert_eq!(stages.collect::<Vec<_>>(), ["typo", "late"]);
}

#[test]
fn a_file_that_is_taken_for_a_config_file_says_so() {
    assert_refused(&["data: {a: b}"], "read as fedsync's config file");
}

#[test]
fn the_chart_takes_the_durations_that_the_config_file_takes() {
    let schema = include_str!("../../../charts/fedsync/values.schema.json");
    let schema: serde_json::Value = serde_json::from_str(schema).unwrap();
    let pattern = regex::Regex::new(schema["definitions"]["duration"]["pattern"].as_str().unwrap()).unwrap();
    let texts = "500ms|90s|1m30s|1m 30s|1.5h|2d|2 hours|5min|1w|10us|0|5x|5M|5S|60|s|1..5s|.5s|1.s|-1s|1m30|5mss|";
    for text in texts.split('|') {
        assert_eq!(pattern.is_match(text), crate::config::parse_duration(text).is_ok(), "{text:?}");
    }
}

#[test]
fn the_charts_values_are_read_as_the_config_that_they_hold() {
    let own = validate(&[include_str!("../../../charts/fedsync/values.yaml")]);
    assert_eq!((own.errors, own.passed), (vec![], vec!["f: the config of 0 clusters".to_owned()]));

    let values = "replicas: 1\nconfig:\n  clusters:\n    - {name: a, inCluster: true}\n";
    assert_eq!(validate(&[values]).passed, ["f: the config of 1 cluster"]);
    assert_refused(&[&format!("{values}    - {{name: b, kubeconfig: b, qps: many}}")], "f:5: config.clusters[1].qps: ");
    assert_refused(&[&format!("{values}  retries: 3")], "f:5: config.retries: unknown key");
    assert_refused(&["config: [a]"], "f:1: config: expected keys and values");
    assert_refused(&["config:\n  clusters:"], "f:2: config.clusters: no clusters are listed");
    // The chart has `clusters: []` for it.
    assert_eq!(validate(&["config: {federation: shop}"]).passed, ["f: the config of 0 clusters"]);
    let by_daemon = crate::config::parse(b"config: {clusters: []}", Path::new("f"));
    assert!(by_daemon.is_err_and(|error| error.key == "config"));
    assert_refused(
        &["config: {}\nsafety: {maxDeletes: 0}"],
        "f:2: safety: in the chart's values, this belongs under config",
    );
}
